// The gathers of AVX2, floats in integer vectors, and matrix types.
// RUN: %run-c --levels=O0,O2 "--flags=-mavx2 -fenable-matrix" %s

#include "../Memory/Inputs/gradient.h"
#include <immintrin.h>

static double sumSquares(__m256d v) {
  v *= v;
  return v[0] + 2 * v[1] + 3 * v[2] + 4 * v[3];
}

static double repeated(const double *x, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += sumSquares(_mm256_i32gather_pd(x, _mm_setr_epi32(i, 0, i, 3), 8));
  return sum;
}

// The lanes that are masked off lie far outside the array.
static double masked(const double *x, int n) {
  __m256d values = _mm256_loadu_pd(x), mask = values;
  __m256i bytes = _mm256_setr_epi64x(1L << 40, -8, 1L << 41, -(1L << 40));
  return sumSquares(_mm256_mask_i64gather_pd(values, x + n, bytes, mask, 1));
}

// Two indices fill half of the four lanes.
static double narrow(const double *x, int n) {
  float copy[4];
  for (int i = 0; i < n; i++)
    copy[i] = (float)x[i];
  __m128 v = _mm_i64gather_ps(copy, _mm_set_epi64x(n - 1, 1), 4);
  return v[0] * v[1] + v[2] + v[3];
}

static double twice(const double *x, int n) {
  int order[] = {3, 1, 1, 0};
  __m128i indices = _mm_i32gather_epi32(order, _mm_setr_epi32(1, 0, 3, 0), 4);
  return sumSquares(_mm256_i32gather_pd(x, indices, 8));
}

static double asIntegers(const double *x, int n) {
  __m256i all = _mm256_lddqu_si256((const __m256i *)x);
  __m128i middle = _mm_alignr_epi8(_mm256_extracti128_si256(all, 1),
                                   _mm256_castsi256_si128(all), 8);
  __m128d pair = _mm_castsi128_pd(middle);
  return pair[0] * pair[1] * x[0];
}

static double permuted(const double *x, int n) {
  __m128 four = _mm256_cvtpd_ps(_mm256_loadu_pd(x));
  __m256 v = _mm256_castsi256_ps(_mm256_permutevar8x32_epi32(
      _mm256_castps_si256(_mm256_set_m128(four, four * four)),
      _mm256_setr_epi32(2, 3, 0, 1, 0, 1, n + 1, 3)));
  return v[0] * v[6] + v[3];
}

#if __has_extension(matrix_types)
static double matrices(const double *x, int n) {
  typedef double Matrix __attribute__((matrix_type(2, 2)));
  Matrix a = __builtin_matrix_column_major_load(x, 2, 2, 2);
  a = a * __builtin_matrix_transpose(a);
  return a[0][1] + a[1][1];
}
#endif

int main(void) {
  CHECK_GRADIENT(repeated, 1e-6, 1e-7);
  CHECK_GRADIENT(masked, 1e-6, 1e-7);
  CHECK_GRADIENT(narrow, 1e-2, 1e-4);
  CHECK_GRADIENT(asIntegers, 1e-6, 1e-7);
  CHECK_GRADIENT(permuted, 1e-2, 1e-3);
#if __has_extension(matrix_types)
  CHECK_GRADIENT(matrices, 1e-6, 1e-7);
#endif
  CHECK_GRADIENT(twice, 1e-6, 1e-7);
}
