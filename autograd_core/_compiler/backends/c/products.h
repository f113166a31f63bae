// Matrix products. The size of a tile is a constant, so the short loops unroll and its sums live in
// registers. Other sizes and the strides are arguments, so that many products share one function.

typedef $T ag_vector$f __attribute__((vector_size($VECTOR_BYTES), aligned(1)));

// Only here may a multiplication and an addition fuse, as they do in BLAS.
#ifdef __clang__
#define ag_contracted __attribute__((noinline))
#else
#define ag_contracted __attribute__((noinline, optimize("fp-contract=fast")))
#endif

#ifdef __clang__
#define ag_fused _Pragma("clang fp contract(fast)")
#else
#define ag_fused
#endif

#define ag_unrolled _Pragma("GCC unroll 16")

#ifdef __clang__
#define ag_shuffle$f(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define ag_shuffle$f(x, y, ...) \
    __builtin_shuffle(x, y, ($INT __attribute__((vector_size($VECTOR_BYTES)))){__VA_ARGS__})
#endif

// The first `count` lanes of a vector. The others are loaded as 0, and their memory is not touched.
#if defined(__AVX512F__)
#define ag_first$f(count) ((count) < $LANES ? (1u << (count)) - 1 : -1u)
#elif defined(__AVX2__)
#define ag_first$f(count) (($INT __attribute__((vector_size(32)))){$LANE_NUMBERS} < ($INT)(count))
#endif

ag_inline ag_vector$f ag_load$f(const $T *from, long count) {
    ag_vector$f x = {0};
    if (__builtin_constant_p(count) && count >= $LANES) return *(const ag_vector$f *)from;
#if defined(__AVX512F__)
    return __builtin_ia32_loadu$p512_mask((const void *)from, x, ag_first$f(count));
#elif defined(__AVX2__)
    return __builtin_ia32_maskload$p256((const void *)from, ($X86_MASK)ag_first$f(count));
#else
    if (count >= $LANES) return *(const ag_vector$f *)from;
    ag_unrolled for (int lane = 0; lane < $LANES - 1; lane++) x[lane] = lane < count ? from[lane] : 0;
    return x;
#endif
}

ag_inline void ag_store$f($T *to, long count, ag_vector$f x) {
    if (__builtin_constant_p(count) && count >= $LANES) *(ag_vector$f *)to = x;
#if defined(__AVX512F__)
    else __builtin_ia32_storeu$p512_mask((void *)to, x, ag_first$f(count));
#elif defined(__AVX2__)
    else __builtin_ia32_maskstore$p256((void *)to, ($X86_MASK)ag_first$f(count), x);
#else
    else ag_unrolled for (int lane = 0; lane < $LANES; lane++) if (lane < count) to[lane] = x[lane];
#endif
}

// Transposes a square by interleaving its two halves, over and over.
ag_inline void ag_transpose$f(ag_vector$f *rows) {
    ag_vector$f mixed[$LANES];
    ag_unrolled for (int round = 1; round < $LANES; round *= 2) {
        ag_unrolled for (int r = 0; r < $LANES / 2; r++) {
            mixed[2 * r] = ag_shuffle$f(rows[r], rows[r + $LANES / 2], $LOW_HALVES);
            mixed[2 * r + 1] = ag_shuffle$f(rows[r], rows[r + $LANES / 2], $HIGH_HALVES);
        }
        ag_unrolled for (int r = 0; r < $LANES; r++) rows[r] = mixed[r];
    }
}

// The next three copy `depth` rows of `columns` elements into dense rows of whole vectors.
static ag_kernel void ag_pack_rows_SIZES$f(const $T *b, long b_row, long depth, long columns, $T *packed) {
    enum { width = SIZE0 };
    long rest = columns - (width - 1) * $LANES;
    for (long k = 0; k < depth; k++, b += b_row, packed += width * $LANES)
        ag_unrolled for (int v = 0; v < width; v++)
            ((ag_vector$f *)packed)[v] = ag_load$f(b + v * $LANES, v < width - 1 ? $LANES : rest);
}

// Transposes a square at a time, and writes whole squares.
static ag_kernel void ag_pack_columns_SIZES$f(const $T *b, long b_column, long depth, long columns, $T *packed) {
    enum { side = SIZE0, is_shallow = SIZE1 };  // a square has `side` columns, and may lack rows
    long width = (columns + $LANES - 1) / $LANES * $LANES;
    for (long next = 0; next < columns; next += side)
        for (long down = 0; down < depth; down += $LANES) {  // the last squares overlap those before
            long j = ag_least(next, columns - side), k = is_shallow ? down : ag_least(down, depth - $LANES);
            ag_vector$f rows[$LANES];
            const $T *from = b + j * b_column + k;
            ag_unrolled for (int r = 0; r < $LANES; r++, from += b_column)
                rows[r] = r < side ? ag_load$f(from, is_shallow ? depth - k : $LANES) : (ag_vector$f){0};
            ag_transpose$f(rows);
            $T *to = packed + k * width + j;
            ag_unrolled for (int r = 0; r < $LANES; r++, to += width) *(ag_vector$f *)to = rows[r];
        }
}

static ag_kernel void ag_pack_strided$f(const $T *b, long b_row, long b_column, long depth, long columns, $T *packed) {
    long width = (columns + $LANES - 1) / $LANES * $LANES;
    for (long k = 0; k < depth; k++)
        for (long j = 0; j < columns; j++) packed[k * width + j] = b[k * b_row + j * b_column];
}

// c[first:last, :columns] = a[first:last, :depth] @ b[:depth, :columns], or += if it `adds`.
// It takes a tile of `rows` rows at a time. A row is `width` vectors, and the last may be partial.
static ag_contracted void ag_tiles_SIZES$f(const $T *a, long a_row, long a_column, const $T *b, long b_row,
                                           $T *c, long c_row, long first, long last, long depth, long columns, int adds) {
    ag_fused
    enum { rows = SIZE0, width = SIZE1, is_partial = SIZE2 };
    long rest = is_partial ? columns % $LANES : $LANES;
    for (long i = first; i < last; i += rows) {
        long top = ag_least(i, last - rows), k = depth;  // the last tile overlaps the one before
        const $T *left = a + top * a_row, *right = b;
        ag_vector$f sums[rows][width], line[width];
        ag_unrolled for (int r = 0; r < rows; r++)
            ag_unrolled for (int v = 0; v < width; v++) sums[r][v] = (ag_vector$f){0};
        do {
            ag_unrolled for (int v = 0; v < width - 1; v++) line[v] = *(const ag_vector$f *)(right + v * $LANES);
            line[width - 1] = ag_load$f(right + (width - 1) * $LANES, rest);
            ag_unrolled for (int r = 0; r < rows; r++)
                ag_unrolled for (int v = 0; v < width; v++) sums[r][v] += left[r * a_row] * line[v];
            left += a_column, right += b_row;
        } while (--k);
        $T *to = c + top * c_row;
        ag_unrolled for (int r = 0; r < rows; r++, to += c_row) {
            if (top + r < i) continue;
            ag_vector$f *whole = (ag_vector$f *)to;
            if (adds) {
                ag_unrolled for (int v = 0; v < width - 1; v++) sums[r][v] += whole[v];
                sums[r][width - 1] += ag_load$f(to + (width - 1) * $LANES, rest);
            }
            ag_unrolled for (int v = 0; v < width - 1; v++) whole[v] = sums[r][v];
            ag_store$f(to + (width - 1) * $LANES, rest, sums[r][width - 1]);
        }
    }
}

// c[first:last, :n] as the dot products of rows of a with columns of b, both dense along `depth`.
// Each has a vector of partial sums, and a vector's worth of those are added up together.
static ag_contracted void ag_dots_SIZES$f(const $T *a, long a_row, const $T *b, long b_column,
                                          $T *c, long c_row, long c_column, long first, long last, long n, long depth) {
    ag_fused
    enum { rows = SIZE0, columns = SIZE1, count = (rows * columns + $LANES - 1) / $LANES * $LANES };
    long whole = (depth - 1) / $LANES * $LANES;
    for (long i = first; i < last; i += rows)
        for (long j = 0; j < n; j += columns) {  // the last tiles overlap those before
            long top = ag_least(i, last - rows), side = ag_least(j, n - columns);
            const $T *left = a + top * a_row, *right = b + side * b_column;
            ag_vector$f sums[count];
            ag_unrolled for (int s = rows * columns; s < count; s++) sums[s] = (ag_vector$f){0};
            ag_unrolled for (int r = 0; r < rows; r++)
                ag_unrolled for (int v = 0; v < columns; v++)
                    sums[r * columns + v] = ag_load$f(left + r * a_row + whole, depth - whole) *
                                            ag_load$f(right + v * b_column + whole, depth - whole);
            for (long k = 0; k < whole; k += $LANES)
                ag_unrolled for (int r = 0; r < rows; r++)
                    ag_unrolled for (int v = 0; v < columns; v++)
                        sums[r * columns + v] += *(const ag_vector$f *)(left + r * a_row + k) *
                                                 *(const ag_vector$f *)(right + v * b_column + k);
            $T totals[count], *to = c + top * c_row + side * c_column;
            ag_unrolled for (int s = 0; s < count; s += $LANES) {
                ag_vector$f *x = sums + s;
                ag_unrolled for (int half = $LANES / 2; half; half /= 2)
                    ag_unrolled for (int r = 0; r < half; r++)
                        x[r] = ag_shuffle$f(x[r], x[r + half], $LOW_HALVES) + ag_shuffle$f(x[r], x[r + half], $HIGH_HALVES);
                *(ag_vector$f *)(totals + s) = x[0];
            }
            if (c_row == columns && (c_column == 1 || columns == 1)) {
                __builtin_memcpy(to, totals, rows * columns * sizeof *to);
            } else {
                for (int r = 0; r < rows; r++)
                    ag_unrolled for (int v = 0; v < columns; v++) to[r * c_row + v * c_column] = totals[r * columns + v];
            }
        }
}
