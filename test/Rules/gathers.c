// The gathers of AVX2.
// RUN: %run-c --levels=O0,O2 --flags=-mavx2 %s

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

int main(void) {
  CHECK_GRADIENT(repeated, 1e-6, 1e-7);
  CHECK_GRADIENT(masked, 1e-6, 1e-7);
  CHECK_GRADIENT(narrow, 1e-2, 1e-4);
  CHECK_GRADIENT(twice, 1e-6, 1e-7);
}
