// Helpers for elementwise code. None has a branch or calls a library, so loops over them vectorise.
// Each paragraph defines one name, and is copied only into programs that use it.

#define ag_inline static inline __attribute__((always_inline))

#define ag_kernel __attribute__((noinline))

#ifdef _WIN32
#define ag_export __declspec(dllexport)
#else
#define ag_export
#endif

typedef struct { char bytes[SIZE0]; } ag_bytes_SIZES __attribute__((unused));

ag_inline int64_t ag_least(int64_t a, int64_t b) { return a < b ? a : b; }

ag_inline int64_t ag_clamp(int64_t i, int64_t low, int64_t high) { return ag_least(i < low ? low : i, high); }

#if defined(__FP_FAST_FMA) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)  // Clang lacks the first
#define ag_fma$f(a, b, c) __builtin_fma$f(a, b, c)
#else
#define ag_fma$f(a, b, c) ((a) * (b) + (c))
#endif

ag_inline $INT ag_bits$f($T x) { union { $T number; $INT bits; } both = {x}; return both.bits; }

ag_inline $T ag_from_bits$f($INT bits) { union { $INT bits; $T number; } both = {bits}; return both.number; }

// test ? a : b, for a test of 0 or 1. The compiler would tangle a long run of ?: into branches, which
// take it long to compile and which it often cannot vectorise.
ag_inline $T ag_pick$f($INT test, $T a, $T b) {
    return ag_from_bits$f(ag_bits$f(b) ^ ((ag_bits$f(a) ^ ag_bits$f(b)) & -test));
}

// The product of the chain rule, in which 0 beats inf and NaN.
ag_inline $T ag_chain$f($T a, $T b) {
    return ag_from_bits$f(ag_bits$f(a * b) & -($INT)((a != 0) & (b != 0)));
}

// Splits x into n log 2 + r, and gives exp(r) - 1 by its Taylor series.
ag_inline $T ag_reduced_expm1$f($T x, $INT *n) {
    $T rounded = ag_fma$f(x, 1.4426950408889634$f, $ROUNDER), whole = rounded - $ROUNDER;
    *n = ag_bits$f(rounded) - ag_bits$f($ROUNDER);
    $T r = ag_fma$f(whole, -$LOG2_LOW, ag_fma$f(whole, -$LOG2_HIGH, x));
    return ag_fma$f(r * r, $EXP_SERIES, r);
}

ag_inline $T ag_power_of_two$f($INT n) { return ag_from_bits$f(((u$INT)n + $BIAS) << $DIGITS); }

// Scales in two steps, so that overflow and underflow round as they should.
ag_inline $T ag_exp$f($T x) {
    $INT n;
    $T inside = ag_pick$f(x < -$EXP_LIMIT, 0, ag_pick$f(x > $EXP_LIMIT, $EXP_LIMIT, x));
    $T near_one = 1 + ag_reduced_expm1$f(inside, &n);
    $T result = near_one * ag_power_of_two$f(n >> 1) * ag_power_of_two$f(n - (n >> 1));
    return ag_pick$f(x < -$EXP_LIMIT, 0, result);
}

// A quicker exp(rate * x), where that lies between exp(-709.4) and 1. At the lower end, its power of two
// has the exponent of a number that is not normal, and the result is 0.
ag_inline double ag_small_exp(double x, double rate) {
    int64_t n;
    double small = ag_reduced_expm1(rate * x, &n), scale = ag_power_of_two(n);
    return ag_fma(small, scale, scale);
}

// The same from exp(-88.3). The polynomial is the minimax one for 2^r, and is right to 1e-7.
ag_inline float ag_small_expf(float x, float rate) {
    float to_base_2 = rate * 1.442695f, rounder = 0x1.8p23f + 127, rounded = ag_fmaf(x, to_base_2, rounder);
    float r = ag_fmaf(x, to_base_2, rounder - rounded), square = r * r;
    float high = ag_fmaf(ag_fmaf(0.0013264727f, r, 0.009671513f), square, ag_fmaf(0.055507336f, r, 0.24022242f));
    return ag_fmaf(high, square, ag_fmaf(0.693147f, r, 1)) * ag_from_bitsf((uint32_t)ag_bitsf(rounded) << 23);
}

// The least of |x| and `most`, by their bits. The shift makes those of NaN negative, so that it wins.
ag_inline $T ag_size_up_to$f($T x, $T most) {
    u$INT shift = ((u$INT)1 << $DIGITS) - 1;
    $INT size = ag_bits$f(fabs$f(x)) + shift, limit = ag_bits$f(most) + shift;
    return ag_from_bits$f((size < limit ? size : limit) - shift);
}

// exp(x) for x <= 0.
ag_inline $T ag_exp_to_one$f($T x) { return ag_small_exp$f(ag_size_up_to$f(x, $BIAS * 0.6931471805599453$f), -1); }

// exp(-|x|) is 1 plus what this gives, times `scale`. tanh, the sigmoid and their slopes all start
// from it, so the compiler works it out once for a function and its slope.
ag_inline $T ag_split_decay$f($T x, $T *scale) {
    $INT n;
    $T size = fabs$f(x), small = ag_reduced_expm1$f(ag_pick$f(size > $EXP_LIMIT, 0, -size), &n);
    *scale = ag_pick$f(size > $EXP_LIMIT, 0, ag_power_of_two$f(n + 60)) * 0x1p-60$f;
    return small;
}

ag_inline $T ag_decay$f($T x) {
    $T scale, small = ag_split_decay$f(x, &scale);
    return ag_fma$f(small, scale, scale);
}

ag_inline $T ag_tanh$f($T x) {
    $T scale, small = ag_split_decay$f(2 * x, &scale), shrunk = ag_fma$f(small, scale, scale - 1);
    return copysign$f(shrunk / (shrunk + 2), x);
}

// x is 2^n m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)).
ag_inline $T ag_log$f($T x) {
    $T normal = x * ag_pick$f(x < $TINY, 0x1p60, 1);
    $INT n = (ag_bits$f(normal) - ag_bits$f(0.7071067811865476$f)) >> $DIGITS;
    $T excess = ag_from_bits$f(ag_bits$f(normal) - n * (($INT)1 << $DIGITS)) - 1;
    $T whole = ag_from_bits$f(n + ag_bits$f($ROUNDER)) - $ROUNDER - ag_pick$f(x < $TINY, 60, 0);
    $T s = excess / (2 + excess), r = s * s;
    $T small = ag_fma$f(s, ag_fma$f(r, $LOG_SERIES, -excess), whole * $LOG2_LOW) + excess;
    $T result = ag_fma$f(whole, $LOG2_HIGH, small);
    $T special = ag_pick$f(x == 0, -INFINITY, ag_pick$f(x < 0, NAN, x));
    return ag_pick$f((x > 0) & (x < ($T)INFINITY), result, special);
}

// The second term restores what 1 + x rounded away.
ag_inline $T ag_log1p$f($T x) {
    $T sum = 1 + x, lost = (x - (sum - 1)) / sum, result = ag_log$f(sum) + ag_pick$f(lost == lost, lost, 0);
    return ag_pick$f(x == 0, x, result);
}

ag_inline double ag_by_size(double size, double a, double b, double c, double d) {
    return ag_pick(size < 0x1p53, a, ag_pick(size < 0x1p81, b, ag_pick(size < 0x1p109, c, d)));
}

// The sine of an angle plus `quarter` right angles, from its own sine and cosine.
ag_inline double ag_turned(double sine, double cosine, int64_t quarter) {
    return ag_from_bits(ag_bits(ag_pick(quarter & 1, cosine, sine)) ^ (uint64_t)(quarter & 2) << 62);
}

// sin(x + shift * pi / 2), worked out in double. 2 / pi comes in pieces of 28 bits, whose products
// with x are exact; those that would give only whole turns are skipped. So any x is in range.
ag_inline float ag_shifted_sine(float x, double shift) {
    double size = fabsf(x);
    double high = x * ag_by_size(size, 0x1.45f306cp-1, 0x1.c9c882ap-29, 0x1.4fe13a8p-59, 0x1.f47d4d0p-86);
    double middle = x * ag_by_size(size, 0x1.c9c882ap-29, 0x1.4fe13a8p-59, 0x1.f47d4d0p-86, 0x1.bb81b6cp-113);
    double low = x * ag_by_size(
        size, 0x1.4fe13abe8fa9ap-59, 0x1.f47d4d377036ep-86, 0x1.bb81b6c52b328p-113, 0x1.4acc9e21c8210p-143);
    high = ag_fma(rint(high * 0.25), -4, high), middle = ag_fma(rint(middle * 0.25), -4, middle);
    double nearest = rint(high + middle);
    double angle = (high - nearest + middle + low) * 1.5707963267948966, r = angle * angle;
    int64_t quarter = ag_bits(nearest + shift + 0x1.8p52);
    double sine = angle * $SINE_SERIES;
    double cosine = $COSINE_SERIES;
    return ag_pickf((x == 0) & (shift == 0), x, ag_turned(sine, cosine, quarter));
}

ag_inline float ag_sinf(float x) { return ag_shifted_sine(x, 0); }

ag_inline float ag_cosf(float x) { return ag_shifted_sine(x, 1); }

// What rounding took from sum = a + b.
ag_inline double ag_lost(double a, double b, double sum) {
    double from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
}

// sin(x + shift * pi / 2) for |x| < 2^40. pi / 2 comes in three pieces, and needs a true multiply-add.
ag_inline double ag_near_sine(double x, int64_t shift) {
    double rounded = ag_fma(x, 0.6366197723675814, 0x1.8p52), turns = rounded - 0x1.8p52;
    double left = ag_fma(turns, -1.5707963267948966, x), more = turns * -6.123233995736766e-17;
    double angle = left + more, r = angle * angle;
    double rest = ag_lost(left, more, angle) + ag_fma(turns, -6.123233995736766e-17, -more);
    rest = ag_fma(turns, 1.4973849048591698e-33, rest);
    double sine = ag_fma(2.8114572543455206e-15, r, -7.647163731819816e-13);
    sine = ag_fma(ag_fma(sine, r, 1.6059043836821613e-10), r, -2.505210838544172e-08);
    sine = ag_fma(ag_fma(sine, r, 2.7557319223985893e-06), r, -0.0001984126984126984);
    sine = ag_fma(ag_fma(sine, r, 0.008333333333333333), r, -0.16666666666666666);
    double cosine = ag_fma(4.779477332387385e-14, r, -1.1470745597729725e-11);
    cosine = ag_fma(ag_fma(cosine, r, 2.08767569878681e-09), r, -2.755731922398589e-07);
    cosine = ag_fma(ag_fma(cosine, r, 2.48015873015873e-05), r, -0.001388888888888889);
    cosine = ag_fma(cosine, r, 0.041666666666666664);
    double half = 0.5 * r, most = 1 - half;
    sine = angle + ag_fma(angle * r, sine, rest * most);
    cosine = most + ag_fma(r * r, cosine, ag_fma(-angle, rest, 1 - most - half));
    return ag_pick((x == 0) & (shift == 0), x, ag_turned(sine, cosine, ag_bits(rounded) + shift));
}

// Declares `alias` as the C library's `name`, with a version for vectors that GCC finds by its symbol.
// Unlike inlined code, that can branch to the library for the rare lane that is too large.
#if defined(__x86_64__) && defined(__ELF__) && defined(__FMA__) && $LANES > 2 && !defined(__clang__)
#define ag_sine_by_lanes(alias, name, shift) \
    _Pragma("omp declare simd simdlen($LANES) notinbranch") \
    __attribute__((const)) double alias(double) __asm__(#name); \
    typedef double name##_lanes __attribute__((vector_size($VECTOR_BYTES))); \
    name##_lanes name##_of_lanes(name##_lanes) __asm__(VECTOR_SYMBOL #name); \
    __attribute__((weak, visibility("hidden"))) name##_lanes name##_of_lanes(name##_lanes x) { \
        union { name##_lanes all; double lane[$LANES]; } in = {x}, out; \
        int64_t large = 0; \
        _Pragma("omp simd") for (int i = 0; i < $LANES; i++) out.lane[i] = ag_near_sine(in.lane[i], shift); \
        for (int i = 0; i < $LANES; i++) large |= fabs(in.lane[i]) > 0x1p40; \
        for (int i = 0; large && i < $LANES; i++) \
            if (fabs(in.lane[i]) > 0x1p40) out.lane[i] = name(in.lane[i]); \
        return out.all; \
    }
#if $LANES == 8
#define VECTOR_SYMBOL "_ZGVeN8v_"
#else
#define VECTOR_SYMBOL "_ZGVdN4v_"
#endif
#else
#define ag_sine_by_lanes(alias, name, shift) ag_inline double alias(double x) { return name(x); }
#endif

#define ag_sin vector_sin
ag_sine_by_lanes(vector_sin, sin, 0)

#define ag_cos vector_cos
ag_sine_by_lanes(vector_cos, cos, 1)

ag_inline $T ag_sigmoid$f($T x) {
    $T small = ag_decay$f(x);
    return ag_pick$f(x < 0, small, 1) / (1 + small);
}

ag_inline $T ag_sigmoid_slope$f($T x) {
    $T small = ag_decay$f(x);
    return small / ((1 + small) * (1 + small));
}

ag_inline $T ag_softplus$f($T x) { return ag_pick$f(x > 0, x, 0) + ag_log1p$f(ag_exp$f(-fabs$f(x))); }

ag_inline $T ag_logaddexp$f($T x, $T y) {
    return ag_pick$f(x > y, x, y) + ag_log1p$f(ag_exp$f(ag_pick$f(x == y, 0, -fabs$f(x - y))));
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
    return y == 0 ? 0 : y == -1 ? (int64_t)-(uint64_t)x : x / y - (x % y != 0 && (x < 0) != (y < 0));
}

// C leaves the conversion of NaN and of values out of range undefined, and NumPy gives what the processor
// does. x86 gives the least integer. ARM gives the nearest one, and 0 for NaN.
#if defined(__aarch64__) || defined(__arm__) || defined(_M_ARM64)
#define ag_out_of_range(x, least) ((x) < 0 ? (least) : (x) > 0 ? ~(least) : 0)
#else
#define ag_out_of_range(x, least) (least)
#endif

ag_inline int32_t ag_to_int32(double x) { return fabs(x) < 0x1p31 ? (int32_t)x : ag_out_of_range(x, INT32_MIN); }

ag_inline int64_t ag_to_int64(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : ag_out_of_range(x, INT64_MIN); }

// Only a sum of many terms may be reordered, so that it can run in the lanes of a vector.
#if defined(__GNUC__) && !defined(__clang__)
#define ag_reordered __attribute__((noinline, optimize("O3", "associative-math", "no-signed-zeros", "no-trapping-math")))
#else
#define ag_reordered
#endif

// The greatest of sign * terms, times sign. It compares integers that are in the same order as the
// numbers, with NaN above them all.
static ag_reordered $T ag_extreme$f(const $T *terms, int64_t count, int sign) {
    $INT most = (u$INT)-1 >> 1, best = ~most, flip = sign < 0 ? ~most : 0;
    for (int64_t i = 0; i < count; i++) {
        $INT bits = ag_bits$f(terms[i]) ^ flip, key = bits ^ (bits >> (8 * sizeof bits - 1) & most);
        key = (key | -($INT)(terms[i] != terms[i])) & (most | -($INT)(terms[i] == terms[i]));
        best = key > best ? key : best;
    }
    return ag_from_bits$f((best < 0 ? best ^ most : best) ^ flip);
}

ag_inline void ag_restore_mode(uint64_t mode) {
#if defined(__x86_64__)
    unsigned word = mode;
    __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
}

// Gives the processor's mode as it was.
ag_inline uint64_t ag_flush_denormals(void) {
    uint64_t mode = 0;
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
