// Helpers for elementwise code. None has a branch or calls a library, so loops over them vectorise.
// Each paragraph defines one name, and is copied only into programs that use it.

#define ag_inline static inline __attribute__((always_inline))

#define ag_kernel __attribute__((noinline))

ag_inline long ag_least(long a, long b) { return a < b ? a : b; }

#ifdef __FP_FAST_FMA
#define ag_fma$f(a, b, c) __builtin_fma$f(a, b, c)
#else
#define ag_fma$f(a, b, c) ((a) * (b) + (c))
#endif

ag_inline $INT ag_bits$f($T x) { $INT bits; __builtin_memcpy(&bits, &x, sizeof x); return bits; }

ag_inline $T ag_from_bits$f($INT bits) { $T x; __builtin_memcpy(&x, &bits, sizeof x); return x; }

// The product of the chain rule, in which 0 beats inf and NaN.
ag_inline $T ag_chain$f($T a, $T b) {
    $T product = a * b;
    return (a == 0) | (b == 0) ? 0 : product;
}

// Splits x into n log 2 + r, and gives exp(r) - 1 by its Taylor series.
ag_inline $T ag_reduced_expm1$f($T x, $INT *n) {
    $T rounded = ag_fma$f(x, 1.4426950408889634$f, $ROUNDER), whole = rounded - $ROUNDER;
    *n = ag_bits$f(rounded) - ag_bits$f($ROUNDER);
    $T r = ag_fma$f(whole, -$LOG2_LOW, ag_fma$f(whole, -$LOG2_HIGH, x));
    return ag_fma$f(r * r, $EXP_SERIES, r);
}

ag_inline $T ag_power_of_two$f($INT n) { return ag_from_bits$f((n + $BIAS) * (($INT)1 << $DIGITS)); }

// Scales in two steps, so that overflow and underflow round as they should.
ag_inline $T ag_exp$f($T x) {
    $INT n;
    $T inside = x < -$EXP_LIMIT ? 0 : x > $EXP_LIMIT ? $EXP_LIMIT : x;
    $T near_one = 1 + ag_reduced_expm1$f(inside, &n);
    $T result = near_one * ag_power_of_two$f(n >> 1) * ag_power_of_two$f(n - (n >> 1));
    return x < -$EXP_LIMIT ? 0 : result;
}

ag_inline $T ag_tanh$f($T x) {
    $INT n;
    $T size = fabs$f(x), small = ag_reduced_expm1$f(size > 20 ? 40 : 2 * size, &n);
    $T scale = ag_power_of_two$f(n), grown = ag_fma$f(small, scale, scale - 1);
    return copysign$f(grown / (grown + 2), x);
}

// x is 2^n m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
ag_inline $T ag_log$f($T x) {
    $T normal = x * (x < $TINY ? ($T)0x1p60 : 1);
    $INT n = (ag_bits$f(normal) - ag_bits$f(0.7071067811865476$f)) >> $DIGITS;
    $T excess = ag_from_bits$f(ag_bits$f(normal) - n * (($INT)1 << $DIGITS)) - 1;
    $T whole = ag_from_bits$f(n + ag_bits$f($ROUNDER)) - $ROUNDER - (x < $TINY ? ($T)60 : 0);
    $T s = excess / (2 + excess), r = s * s;
    $T small = ag_fma$f(s, ag_fma$f(r, $LOG_SERIES, -excess), whole * $LOG2_LOW) + excess;
    $T result = ag_fma$f(whole, $LOG2_HIGH, small), special = x == 0 ? -($T)INFINITY : x < 0 ? ($T)NAN : x;
    return (x > 0) & (x < ($T)INFINITY) ? result : special;
}

// The second term restores what 1 + x rounded away.
ag_inline $T ag_log1p$f($T x) {
    $T sum = 1 + x, lost = (x - (sum - 1)) / sum, result = ag_log$f(sum) + (lost == lost ? lost : 0);
    return x == 0 ? x : result;
}

// sin(x + shift * pi / 2), worked out in double. 2 / pi comes in pieces of 28 bits, whose products
// with x are exact; those that would give only whole turns are skipped. So any x is in range.
ag_inline float ag_shifted_sine(float x, double shift) {
    double size = fabsf(x);
    double high = x * (size < 0x1p53 ? 0x1.45f306cp-1 : size < 0x1p81 ? 0x1.c9c882ap-29
        : size < 0x1p109 ? 0x1.4fe13a8p-59 : 0x1.f47d4d0p-86);
    double middle = x * (size < 0x1p53 ? 0x1.c9c882ap-29 : size < 0x1p81 ? 0x1.4fe13a8p-59
        : size < 0x1p109 ? 0x1.f47d4d0p-86 : 0x1.bb81b6cp-113);
    double low = x * (size < 0x1p53 ? 0x1.4fe13abe8fa9ap-59 : size < 0x1p81 ? 0x1.f47d4d377036ep-86
        : size < 0x1p109 ? 0x1.bb81b6c52b328p-113 : 0x1.4acc9e21c8210p-143);
    high = ag_fma(rint(high * 0.25), -4, high), middle = ag_fma(rint(middle * 0.25), -4, middle);
    double nearest = rint(high + middle);
    double angle = (high - nearest + middle + low) * 1.5707963267948966, r = angle * angle;
    int64_t quarter = ag_bits(nearest + shift + 0x1.8p52);
    double sine = angle * $SINE_SERIES;
    double cosine = $COSINE_SERIES;
    double result = quarter & 1 ? cosine : sine;
    return (x == 0) & (shift == 0) ? x : (float)(quarter & 2 ? -result : result);
}

ag_inline float ag_sinf(float x) { return ag_shifted_sine(x, 0); }

ag_inline float ag_cosf(float x) { return ag_shifted_sine(x, 1); }

#define ag_sin sin

#define ag_cos cos

ag_inline $T ag_sigmoid$f($T x) {
    $T small = ag_exp$f(-fabs$f(x));
    return (x < 0 ? small : 1) / (1 + small);
}

ag_inline $T ag_sigmoid_slope$f($T x) {
    $T small = ag_exp$f(-fabs$f(x));
    return small / ((1 + small) * (1 + small));
}

ag_inline $T ag_softplus$f($T x) { return (x > 0 ? x : 0) + ag_log1p$f(ag_exp$f(-fabs$f(x))); }

ag_inline $T ag_logaddexp$f($T x, $T y) {
    return (x > y ? x : y) + ag_log1p$f(ag_exp$f(x == y ? 0 : -fabs$f(x - y)));
}

// The result takes the sign of y, as in Python.
ag_inline $T ag_remainder$f($T x, $T y) {
    $T left = fmod$f(x, y);
    return left == 0 ? copysign$f(0.0$f, y) : (left < 0) != (y < 0) ? left + y : left;
}

ag_inline $T ag_floor_divide$f($T x, $T y) {
    $T left = fmod$f(x, y), quotient = (x - left) / y - (left != 0 && (left < 0) != (y < 0));
    return y == 0 ? x / y : quotient == 0 ? copysign$f(0.0$f, x / y) : rint$f(quotient);
}

// NumPy gives 0 where C would trap.
ag_inline int64_t ag_remainder_int(int64_t x, int64_t y) {
    int64_t left = y == 0 || y == -1 ? 0 : x % y;
    return left != 0 && (left < 0) != (y < 0) ? left + y : left;
}

ag_inline int64_t ag_floor_divide_int(int64_t x, int64_t y) {
    return y == 0 ? 0 : y == -1 ? -x : x / y - (x % y != 0 && (x < 0) != (y < 0));
}

// What x86 gives for NaN and values out of range. C leaves those undefined.
ag_inline int32_t ag_to_int32(double x) { return fabs(x) < 0x1p31 ? (int32_t)x : INT32_MIN; }

ag_inline int64_t ag_to_int64(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }

ag_inline void ag_restore_mode(unsigned long mode) {
#if defined(__x86_64__)
    unsigned word = mode;
    __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
}

// Gives the processor's mode as it was.
ag_inline unsigned long ag_flush_denormals(void) {
    unsigned long mode = 0;
#if defined(__x86_64__)
    unsigned word;
    __asm__ volatile("stmxcsr %0" : "=m"(word));
    ag_restore_mode((mode = word) | 0x8040);
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    ag_restore_mode(mode | 1 << 24);
#endif
    return mode;
}
