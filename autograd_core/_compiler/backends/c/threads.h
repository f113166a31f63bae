// One pool of threads for all compiled programs. A job is a number of independent parts, so its
// result does not depend on who runs which. The caller never waits for a thread to wake.

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

enum { MOST_THREADS = 64 };
// An idle thread spins, then also offers its core to others, then sleeps.
static const long SPIN_NS = 20000, AWAKE_NS = 2000000;
// If another has taken the core for this long, it goes from spinning to sleep for a while.
static const long CROWDED_FROM_NS = 200000, CROWDED_NS = 50000000;

// All that a thread needs for its share of a job is in one cache line, since passing a line to
// another core is most of what a small job costs.
static struct share {
    _Alignas(128) _Atomic uint64_t unclaimed;  // the first such part, plus 2^32 times their end
    atomic_long unfinished;
    void (*run)(long, void **);
    void **arguments;
    long size;
} shares[MOST_THREADS];

static _Alignas(128) atomic_flag taken = ATOMIC_FLAG_INIT;
static long alone_until, started;
static _Alignas(128) atomic_long sleeping;
static atomic_int callers_core = -1;
static long threads = 1;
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

static int current_core(void) {
#ifdef __linux__
    return sched_getcpu();
#else
    return -1;
#endif
}

// Linux often wakes a thread on the core of the one that woke it, and is slow to part two that spin.
static void leave_callers_core(void) {
#ifdef __linux__
    cpu_set_t allowed, others;
    int core = callers_core;
    if (core < 0 || core != current_core() || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    CPU_CLR(core, &others);
    if (CPU_COUNT(&others) && !sched_setaffinity(0, sizeof others, &others)) sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}

static int has_parts(uint64_t unclaimed) { return (uint32_t)unclaimed < unclaimed >> 32; }

// The owner takes parts from the front and the others from the back, so that a thread gets much the
// same data every time. Gives the size of the share, or 0 if no part was left.
static long work(struct share *share, int is_owner) {
    long size = 0;
    for (uint64_t seen = share->unclaimed; has_parts(seen);) {
        if (!atomic_compare_exchange_weak(&share->unclaimed, &seen, is_owner ? seen + 1 : seen - (1ull << 32))) continue;
        size = share->size;  // the job cannot end, and these cannot change, until this part is finished
        share->run(is_owner ? (uint32_t)seen : (seen >> 32) - 1, share->arguments);
        share->unfinished--;
        seen = share->unclaimed;
    }
    return size;
}

static void sleep_until_called(struct share *share) {
    pthread_mutex_lock(&lock);
    sleeping++;
    if (!has_parts(share->unclaimed)) pthread_cond_wait(&alarm_clock, &lock);
    sleeping--;
    pthread_mutex_unlock(&lock);
}

// BLAS's threads spin too. One that is given the core keeps it, and only a waking thread gets it back.
static void wait_for_parts(struct share *share, long *crowded_until) {
    for (long spins = 1, since = 0; !has_parts(share->unclaimed); spins++) {
        relax();
        if (spins % 32) continue;
        long time = now(), idle = time - (since = since ? since : time);
        if (idle < SPIN_NS) continue;
        leave_callers_core();
        if (idle > AWAKE_NS || time < *crowded_until) {
            sleep_until_called(share);
            since = 0;
        } else {
            sched_yield();
            if (now() - time > CROWDED_FROM_NS) *crowded_until = time + CROWDED_NS;
        }
    }
}

static void *serve(void *number) {
    for (long thread = (long)number, crowded_until = 0;;) {
        wait_for_parts(shares + thread, &crowded_until);
        __builtin_prefetch(shares[thread].arguments);
        leave_callers_core();
        if (work(shares + thread, 1) > 1)
            for (long other = 1; other < threads; other++) work(shares + (thread + other) % threads, 0);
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
    started = sleeping = 0;
    for (long thread = 0; thread < threads; thread++) shares[thread].unclaimed = 0;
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

static void hand_out(void (*run)(long, void **), long parts, void **arguments) {
    int core = current_core();
    if (core != callers_core) callers_core = core;
    if (!started) start_threads();
    for (long thread = threads, end = parts; thread--;) {
        struct share *share = shares + thread;
        long first = (parts * thread + threads - 1) / threads;
        share->run = run, share->arguments = arguments, share->size = end - first;
        atomic_store_explicit(&share->unfinished, end - first, memory_order_relaxed);
        atomic_store_explicit(&share->unclaimed, first + ((uint64_t)end << 32), memory_order_release);
        end = first;
    }
    atomic_thread_fence(memory_order_seq_cst);  // a thread that is not yet counted will see its parts
    if (sleeping) {
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&alarm_clock);
        pthread_mutex_unlock(&lock);
    }
}

static void join(long began) {
    long spins = 0, since = 0;
    for (long thread = 0; thread < threads; thread++) work(shares + thread, !thread);
    for (long thread = 0; thread < threads; thread++)
        while (shares[thread].unfinished) {
            if (++spins == 1000) since = now();
            since ? (void)sched_yield() : relax();
        }
    // A thread that was descheduled in mid-job shows that the machine is busy, so work alone for a while.
    long waited = since ? now() - since : 0;
    alone_until = waited > 1000000 && waited > 2 * (since - began) ? since + 3 * waited : 0;
}

void in_parallel(void (*run)(long, void **), long parts, void **arguments) {
    if (threads == 1 || atomic_flag_test_and_set(&taken)) return in_turn(run, parts, arguments);
    if (alone_until && now() < alone_until) {
        atomic_flag_clear(&taken);
        return in_turn(run, parts, arguments);
    }
    hand_out(run, parts, arguments);
    join(now());
    atomic_flag_clear_explicit(&taken, memory_order_release);
}
