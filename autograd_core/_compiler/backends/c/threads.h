// One pool of threads for all compiled programs. A job is a number of independent parts, so its
// result does not depend on who runs which. The caller never waits for a thread to wake.

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { MOST_THREADS = 64 };
static const long SPIN_NS = 200000;  // how long a thread spins for the next job before it sleeps

static struct { _Alignas(64) atomic_long next; long stop; } shares[MOST_THREADS];
static struct { void (*run)(long, void **); void **arguments; } job;
static _Alignas(64) atomic_long generation;  // odd while a job is open
static _Alignas(64) atomic_long helping;
static _Alignas(64) atomic_long sleeping;
static atomic_flag taken = ATOMIC_FLAG_INIT;
static long threads = 1, started;
static atomic_long alone_until;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t alarm_clock = PTHREAD_COND_INITIALIZER;

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

// A thread starts on the same share every time, which keeps that data in its cache.
static void work(long thread) {
    for (long other = 0; other < threads; other++) {
        long share = (thread + other) % threads, part;
        while (shares[share].next < shares[share].stop && (part = shares[share].next++) < shares[share].stop)
            job.run(part, job.arguments);
    }
}

static void *serve(void *thread) {
    for (long seen = 0;;) {
        long idle_since = now();
        while (generation == seen && now() - idle_since < SPIN_NS) relax();
        if (generation == seen) {
            pthread_mutex_lock(&lock);
            sleeping++;
            while (generation == seen) pthread_cond_wait(&alarm_clock, &lock);
            sleeping--;
            pthread_mutex_unlock(&lock);
        }
        seen = generation;
        if (seen % 2) {
            helping++;
            if (generation == seen) work((long)thread);
            helping--;
        }
    }
}

static void start_threads(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 << 20);
    sigfillset(&all);  // signals stay with Python's threads
    pthread_sigmask(SIG_BLOCK, &all, &before);
    for (long number = 1; number < threads; number++) pthread_create(&thread, &attributes, serve, (void *)number);
    pthread_sigmask(SIG_SETMASK, &before, 0);
    started = 1;
}

static void after_fork(void) {
    started = sleeping = helping = generation = 0;
    atomic_flag_clear(&taken);
    pthread_mutex_init(&lock, 0);
    pthread_cond_init(&alarm_clock, 0);
}

void set_up(long count) {
    threads = count < MOST_THREADS ? count : MOST_THREADS;
    pthread_atfork(0, 0, after_fork);
}

void in_turn(void (*run)(long, void **), long parts, void **arguments) {
    for (long part = 0; part < parts; part++) run(part, arguments);
}

void in_parallel(void (*run)(long, void **), long parts, void **arguments) {
    long began = now();
    if (threads == 1 || began < alone_until || atomic_flag_test_and_set(&taken)) {
        in_turn(run, parts, arguments);
        return;
    }
    if (!started) start_threads();
    job.run = run, job.arguments = arguments;
    for (long thread = 0; thread < threads; thread++) {
        shares[thread].next = (parts * thread + threads - 1) / threads;
        shares[thread].stop = (parts * (thread + 1) + threads - 1) / threads;
    }
    generation++;
    if (sleeping) {
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&alarm_clock);
        pthread_mutex_unlock(&lock);
    }
    work(0);
    generation++;
    long finished = now();
    for (long spins = 0; helping; spins++) spins < 2000 ? relax() : (void)sched_yield();
    // A thread that was descheduled in mid-job shows that the machine is busy, so work alone for a while.
    long waited = now() - finished;
    if (waited > 1000000 && waited > 2 * (finished - began)) alone_until = finished + 20 * waited;
    atomic_flag_clear(&taken);
}
