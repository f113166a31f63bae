// Functions of x + iy, with NumPy's results on branch cuts, at signed zeros and at inf and NaN. Each
// gives the real part of its result if `part` is 0, and else the imaginary one. A loop that needs both
// calls it twice, and the C compiler shares the work. None has a branch, so loops vectorise.

// An even power of two that brings the larger part into the range where its square is a normal number.
ag_inline $T ag_safe_scale$f($T x, $T y, int root) {
    $T size = ag_pick$f(fabs$f(x) > fabs$f(y), fabs$f(x), fabs$f(y));
    $T down = ag_power_of_two$f(-2 * (3 * $BIAS / 8) / root), up = ag_power_of_two$f(2 * (3 * $BIAS / 8) / root);
    $T large = ag_power_of_two$f(2 * $BIAS / 5), small = ag_power_of_two$f(-2 * $BIAS / 5);
    return ag_pick$f(size > large, down, ag_pick$f(size < small, up, 1));
}

ag_inline $T ag_unless_infinite$f($T x, $T y, $T result) {
    return ag_pick$f((fabs$f(x) == INFINITY) | (fabs$f(y) == INFINITY), INFINITY, result);
}

ag_inline $T ag_complex_absolute$f($T x, $T y) {
    $T scale = ag_safe_scale$f(x, y, 1), a = x * scale, b = y * scale;
    return ag_unless_infinite$f(x, y, sqrt$f(ag_fma$f(a, a, b * b)) * ag_safe_scale$f(x, y, -1));
}

ag_inline $T ag_complex_sign$f($T x, $T y, int part) {
    $T size = ag_complex_absolute$f(x, y), mine = part ? y : x, other = part ? x : y;
    $T on_axis = ag_pick$f(fabs$f(other) == INFINITY, NAN, copysign$f(1.0$f, mine));
    $T result = ag_pick$f((size == 0) | (fabs$f(other) == INFINITY), 0, mine / size);
    return ag_pick$f(fabs$f(mine) == INFINITY, on_axis, result);
}

// (x + iy) / (u + iv) by Smith's method, which squares nothing.
ag_inline $T ag_complex_divide$f($T x, $T y, $T u, $T v, int part) {
    $INT is_flat = fabs$f(u) >= fabs$f(v);
    $T large = ag_pick$f(is_flat, u, v), small = ag_pick$f(is_flat, v, u);
    $T ratio = small / large, scale = 1 / (large + small * ratio);
    $T along = ag_pick$f(is_flat, 1, ratio), across = ag_pick$f(is_flat, ratio, 1);
    $T sum = part ? y * along - x * across : x * along + y * across;
    return ag_pick$f((u == 0) & (v == 0), (part ? y : x) * INFINITY, sum * scale);
}

ag_inline $T ag_complex_reciprocal$f($T x, $T y, int part) {
    $INT is_flat = fabs$f(x) >= fabs$f(y);
    $T large = ag_pick$f(is_flat, x, y), small = ag_pick$f(is_flat, y, x), ratio = small / large;
    return (part ? -ag_pick$f(is_flat, ratio, 1) : ag_pick$f(is_flat, 1, ratio)) / (large + small * ratio);
}

// The part that is larger comes from a sum that cannot cancel, and the other from it.
ag_inline $T ag_complex_sqrt$f($T x, $T y, int part) {
    $T scale = ag_safe_scale$f(x, y, 1), a = x * scale, b = y * scale;
    $T larger = sqrt$f((fabs$f(a) + sqrt$f(ag_fma$f(a, a, b * b))) / 2) * ag_safe_scale$f(x, y, -2);
    larger = ag_unless_infinite$f(x, y, larger);
    $T smaller = ag_pick$f((larger == 0) | (fabs$f(y) == INFINITY), fabs$f(y), fabs$f(y) / (2 * larger));
    return part ? copysign$f(ag_pick$f(x < 0, larger, smaller), y) : ag_pick$f(x < 0, smaller, larger);
}

// Where exp(x) alone could overflow, it comes as two factors.
ag_inline $T ag_complex_exp$f($T x, $T y, int part) {
    $INT is_large = x > 2 * $BIAS / 3;
    $T factor = ag_exp$f(ag_pick$f(is_large, x / 2, x)), wave = part ? ag_sin$f(y) : ag_cos$f(y);
    $T result = factor * wave * ag_pick$f(is_large, factor, 1);
    result = ag_pick$f((wave != wave) & (part ? x == -INFINITY : fabs$f(x) == INFINITY), factor, result);
    return part ? ag_pick$f(y == 0, y, result) : result;
}

// The angle is brought to within a sixteenth of a turn of 0, where the Taylor series converges quickly.
ag_inline $T ag_atan2$f($T y, $T x) {
    $INT is_steep = fabs$f(y) > fabs$f(x);
    $T large = fabs$f(ag_pick$f(is_steep, y, x)), small = fabs$f(ag_pick$f(is_steep, x, y));
    $INT is_diagonal = (small > 0.4142$f * large) | ((small == large) & (large > 0));
    $T half = ag_pick$f(large > 1, 0.5, 1), a = small * half, b = large * half;
    $T t = ag_pick$f(is_diagonal, a - b, small) / ag_pick$f(is_diagonal, a + b, large);
    t = ag_pick$f(small == large, 0, t);
    $T r = t * t, series = 0;
    _Pragma("GCC unroll 20") for (int n = $DIGITS * 2 / 5; n > 0; n--)
        series = ag_fma$f(series, r, (n % 2 ? -1 : 1) / ($T)(2 * n + 1));
    $T angle = ag_fma$f(t * r, series, t), eighths = ag_pick$f(is_diagonal, 1, 0);
    $INT is_left = ag_bits$f(x) < 0;
    eighths = ag_pick$f(is_steep, 2 - eighths, eighths), angle = ag_pick$f(is_steep ^ is_left, -angle, angle);
    eighths = ag_pick$f(is_left, 4 - eighths, eighths);
    return copysign$f(ag_fma$f(eighths, 0.7853981633974483$f, angle), y);
}

// What rounding took from x * x + y * y is added back, since it is all that is left near |z| = 1.
ag_inline $T ag_complex_log$f($T x, $T y, int part) {
    if (part) return ag_atan2$f(y, x);
    $T scale = ag_safe_scale$f(x, y, 1), a = x * scale, b = y * scale;
    $T aa = a * a, bb = b * b, sum = aa + bb, from_b = sum - aa;
    $T lost = (aa - (sum - from_b)) + (bb - from_b) + (ag_fma$f(a, a, -aa) + ag_fma$f(b, b, -bb));
    $T shift = 2 * (3 * $BIAS / 8) * 0.6931471805599453;
    $T result = (ag_log$f(sum) + ag_pick$f(sum == 0, 0, lost / sum)) / 2;
    return ag_unless_infinite$f(x, y, result + ag_pick$f(scale < 1, shift, ag_pick$f(scale > 1, -shift, 0)));
}

// cosh(x) or sinh(x), times the cosine or sine of y. A factor of exactly 0 wins over inf and NaN.
ag_inline $T ag_growing_wave$f($T x, $T y, int is_sinh, int is_sine) {
    $INT is_large = fabs$f(x) > 2 * $BIAS / 3;
    $T factor = ag_exp$f(ag_pick$f(is_large, fabs$f(x) / 2, fabs$f(x))), wave = is_sine ? ag_sin$f(y) : ag_cos$f(y);
    $T size = (factor + 1 / factor) / 2 * (is_sinh ? ag_tanh$f(x) : 1);
    $T result = size * wave * ag_pick$f(is_large, factor, 1);
    if (is_sine) result = ag_pick$f(y == 0, is_sinh ? y * copysign$f(1.0$f, x) : y, result);
    else result = ag_pick$f((wave != wave) & (fabs$f(x) == INFINITY), INFINITY, result);
    return is_sinh ? ag_pick$f((wave != wave) & (x == 0), x, result) : result;
}

ag_inline $T ag_complex_sinh$f($T x, $T y, int part) { return ag_growing_wave$f(x, y, !part, part); }

ag_inline $T ag_complex_cosh$f($T x, $T y, int part) { return ag_growing_wave$f(x, y, part, part); }

ag_inline $T ag_complex_sin$f($T x, $T y, int part) { return ag_complex_sinh$f(y, x, !part); }

ag_inline $T ag_complex_cos$f($T x, $T y, int part) { return ag_complex_cosh$f(-y, x, part); }

// (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), after dividing all by cosh^2 x.
ag_inline $T ag_complex_tanh$f($T x, $T y, int part) {
    $T rise = ag_tanh$f(x), slope = 4 * ag_sigmoid_slope$f(2 * x), cosine = ag_cos$f(y);
    $T result = (part ? ag_sin$f(y) * cosine * slope : rise) / (rise * rise + cosine * cosine * slope);
    $INT is_at_limit = (cosine != cosine) & (fabs$f(x) == INFINITY);
    if (part) return ag_pick$f((y == 0) | is_at_limit, copysign$f(0.0$f, y), result);
    return ag_pick$f((x == 0) | is_at_limit, rise, result);
}

ag_inline $T ag_complex_tan$f($T x, $T y, int part) { return ag_complex_tanh$f(y, x, !part); }

// The direction of an infinite number, or else the number with 0 for NaN. `x` is either of its parts.
ag_inline $T ag_heading$f($T x, $T other) {
    $T unit = copysign$f(ag_pick$f(fabs$f(x) == INFINITY, 1, 0), x);
    return ag_pick$f((fabs$f(x) == INFINITY) | (fabs$f(other) == INFINITY), unit, ag_pick$f(x == x, x, 0));
}

// The product of C99, in which an infinite factor gives an infinite result, and not NaN in both parts.
ag_inline $T ag_c99_product$f($T x, $T y, $T u, $T v, int part) {
    $T re = x * u - y * v, im = x * v + y * u;
    $T a = ag_heading$f(x, y), b = ag_heading$f(y, x), c = ag_heading$f(u, v), d = ag_heading$f(v, u);
    $INT is_lost = (re != re) & (im != im) & (ag_unless_infinite$f(x, y, ag_unless_infinite$f(u, v, 0)) > 0);
    return ag_pick$f(is_lost, INFINITY * (part ? a * d + b * c : a * c - b * d), part ? im : re);
}

// (x + iy) ** (u + iv) as exp((u + iv) log(x + iy)).
ag_inline $T ag_complex_other_power$f($T x, $T y, $T u, $T v, int part) {
    $T a = ag_complex_log$f(x, y, 0), b = ag_complex_log$f(x, y, 1);
    $T result = ag_complex_exp$f(ag_c99_product$f(u, v, a, b, 0), ag_c99_product$f(u, v, a, b, 1), part);
    return ag_pick$f((x == 0) & (y == 0), ag_pick$f(u > 0, 0, NAN), result);
}

// (x + iy) ** u for a whole u below 100, by repeated squaring. NumPy starts from 1 unless u is 1, 2 or 3.
ag_inline $T ag_complex_whole_power$f($T x, $T y, $T u, $T v, int part) {
    $T re = 1, im = 0, a = x, b = y, next, left = fabs$f(u);
    (void)v;
    _Pragma("GCC unroll 7") for (int bit = 0; bit < 7; bit++) {
        $INT is_used = (int)ag_pick$f(left < 100, left, 0) >> bit & 1, is_first = bit < 2 ? u == bit + 1 : 0;
        is_first |= (u == 3) & (bit == 0);
        next = ag_pick$f(is_first, a, ag_pick$f(is_used, re * a - im * b, re));
        im = ag_pick$f(is_first, b, ag_pick$f(is_used, re * b + im * a, im)), re = next;
        next = a * a - b * b, b = a * b + b * a, a = next;
    }
    $T result = ag_pick$f(u < 0, ag_complex_divide$f(1, 0, re, im, part), part ? im : re);
    return ag_pick$f((x == 0) & (y == 0) & (u != 0), ag_pick$f(u > 0, 0, NAN), result);
}

#include <complex.h>
#undef complex
#undef I
// One part of the result of a function from the C library. x + y * I would turn inf into NaN.
ag_inline $T ag_complex_call$f($T _Complex (*function)($T _Complex), $T x, $T y, int part) {
    union { $T parts[2]; $T _Complex whole; } z = {{x, y}};
    z.whole = function(z.whole);
    return z.parts[part];
}
