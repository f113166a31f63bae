// Matrix products. Every size and stride is a constant where these are inlined, so the short loops
// unroll and a tile's sums live in registers.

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

// Transposes a square of vectors by interleaving its two halves, over and over.
static __attribute__((noinline)) void ag_transpose$f(const $T *from, long from_row, $T *to, long to_row) {
    ag_vector$f rows[$LANES], mixed[$LANES];
    ag_unrolled for (int r = 0; r < $LANES; r++) rows[r] = *(const ag_vector$f *)(from + r * from_row);
    ag_unrolled for (int round = 1; round < $LANES; round *= 2) {
        ag_unrolled for (int r = 0; r < $LANES / 2; r++) {
            mixed[2 * r] = ag_shuffle$f(rows[r], rows[r + $LANES / 2], $LOW_HALVES);
            mixed[2 * r + 1] = ag_shuffle$f(rows[r], rows[r + $LANES / 2], $HIGH_HALVES);
        }
        ag_unrolled for (int r = 0; r < $LANES; r++) rows[r] = mixed[r];
    }
    ag_unrolled for (int r = 0; r < $LANES; r++) *(ag_vector$f *)(to + r * to_row) = rows[r];
}

// Copies `depth` rows of `columns` elements into dense rows of whole vectors, padded with zeros.
ag_inline void ag_pack$f(const $T *b, long b_row, long b_column, long depth, int columns, $T *packed) {
    int whole = columns / $LANES * $LANES, width = (columns + $LANES - 1) / $LANES * $LANES, done = 0;
    if (b_column == 1) {
        for (long k = 0; k < depth; k++)
            ag_unrolled for (int j = 0; j < whole; j += $LANES)
                *(ag_vector$f *)(packed + k * width + j) = *(const ag_vector$f *)(b + k * b_row + j);
        done = whole;
    }
    if (whole < columns)
        for (long k = 0; k < depth; k++) *(ag_vector$f *)(packed + k * width + whole) = (ag_vector$f){0};
    if (b_row == 1 && depth >= $LANES && columns >= $LANES) {
        for (int j = 0; j < columns; j += $LANES)
            for (long k = 0; k < depth; k += $LANES) {  // the last square overlaps the one before
                long down = ag_least(k, depth - $LANES), across = ag_least(j, columns - $LANES);
                ag_transpose$f(b + across * b_column + down, b_column, packed + down * width + across, width);
            }
    } else if (b_column == 1) {
        for (long k = 0; k < depth; k++)
            __builtin_memcpy(packed + k * width + done, b + k * b_row + done, (columns - done) * sizeof($T));
    } else {
        for (int j = 0; j < columns; j++)
            for (long k = 0; k < depth; k++) packed[k * width + j] = b[k * b_row + j * b_column];
    }
}

// c[first:last, :columns] = a[first:last] @ b[:, :columns], a tile of `rows` rows at a time.
ag_inline void ag_panel$f(const $T *a, long a_row, long a_column, const $T *b, long b_row, long b_column,
                          $T *c, long c_row, long first, long last, long inner, long most_depth,
                          int rows, int columns, $T *packed) {
    ag_fused
    int width = (columns + $LANES - 1) / $LANES;
    for (long start = 0; start < inner; start += most_depth) {
        long depth = inner <= most_depth ? inner : ag_least(most_depth, inner - start);
        const $T *right = b + start * b_row;
        if (packed) ag_pack$f(right, b_row, b_column, depth, columns, packed), right = packed;
        long right_row = packed ? width * $LANES : b_row;
        for (long i = first; i < last; i += rows) {
            long top = ag_least(i, last - rows);  // the last tile overlaps the one before
            const $T *left = a + top * a_row + start * a_column;
            ag_vector$f sums[12][4];
            ag_unrolled for (int r = 0; r < rows; r++)
                ag_unrolled for (int v = 0; v < width; v++) sums[r][v] = (ag_vector$f){0};
            for (long k = 0; k < depth; k++)
                ag_unrolled for (int r = 0; r < rows; r++)
                    ag_unrolled for (int v = 0; v < width; v++)
                        sums[r][v] += left[r * a_row + k * a_column] *
                                      *(const ag_vector$f *)(right + k * right_row + v * $LANES);
            ag_unrolled for (int r = 0; r < rows; r++) {
                if (top + r < i) continue;
                ag_unrolled for (int v = 0; v < width; v++) {
                    $T *to = c + (top + r) * c_row + v * $LANES;
                    long bytes = ag_least(columns - v * $LANES, $LANES) * sizeof($T);
                    ag_vector$f sum = sums[r][v], earlier = {0};
                    if (inner > most_depth && start) __builtin_memcpy(&earlier, to, bytes), sum += earlier;
                    if (bytes == sizeof sum) *(ag_vector$f *)to = sum;
                    else __builtin_memcpy(to, &sum, bytes);
                }
            }
        }
    }
}

// The same product as dot products of rows of a with columns of b, both dense along `inner`.
ag_inline void ag_dots$f(const $T *a, long a_row, const $T *b, long b_column, $T *c, long m, long n,
                         long inner, int rows, int columns, long first, long last, long from, long to) {
    ag_fused
    long whole = inner / $LANES * $LANES;
    long down = (last - first + rows - 1) / rows, across = (to - from + columns - 1) / columns;
    for (long tile = 0; tile < down * across; tile++) {  // the smaller factor is the one read again
        long i = first + rows * (n >= m ? tile % down : tile / across);
        long j = from + columns * (n >= m ? tile / down : tile % across);
        long top = ag_least(i, m - rows), side = ag_least(j, n - columns);
        const $T *left = a + top * a_row, *right = b + side * b_column;
        ag_vector$f sums[4][5], spilled[4][5];
        ag_unrolled for (int r = 0; r < rows; r++)
            ag_unrolled for (int v = 0; v < columns; v++) sums[r][v] = (ag_vector$f){0};
        for (long k = 0; k < whole; k += $LANES)
            ag_unrolled for (int r = 0; r < rows; r++)
                ag_unrolled for (int v = 0; v < columns; v++)
                    sums[r][v] += *(const ag_vector$f *)(left + r * a_row + k) *
                                  *(const ag_vector$f *)(right + v * b_column + k);
        ag_unrolled for (int r = 0; r < rows; r++)
            ag_unrolled for (int v = 0; v < columns; v++) spilled[r][v] = sums[r][v];
        for (long r = i - top; r < ag_least(rows, last - top); r++)
            for (long v = j - side; v < ag_least(columns, to - side); v++) {
                $T sum = 0, *lanes = ($T *)&spilled[r][v];
                #pragma omp simd reduction(+: sum)
                for (int lane = 0; lane < $LANES; lane++) sum += lanes[lane];
                for (long k = whole; k < inner; k++) sum += left[r * a_row + k] * right[v * b_column + k];
                c[(top + r) * n + side + v] = sum;
            }
    }
}
