// Lane ops, reductions, and the SSE and AVX intrinsics.
// RUN: %run-c %s --levels=O0 --flags="-mavx2 -mfma"
// RUN: %run-c %s --levels=O2 --flags="-mavx2 -mfma"

#define STEP 1e-2
#define TOLERANCE 2e-3
#include "Inputs/orders.h"
#include <immintrin.h>

static __m256d a(double x) {
  return (__m256d){x, 2 - x * x, sin(x) - 3, x * x * x};
}
static __m256d b(double x) {
  return (__m256d){4 * x * x + 1, -x, 3 * x, -1 / (1 + x)};
}
static __m128d half(__m256d v) { return _mm256_castpd256_pd128(v); }
static __m128 narrow(__m256d v) { return _mm256_cvtpd_ps(v); }
static __m256 both(double x) {
  return _mm256_set_m128(narrow(b(x)), narrow(a(x)));
}

static double sum4(__m256d v) {
  return v[0] + 0.7 * v[1] * v[1] - 0.4 * v[2] + 0.2 * v[3] * v[0];
}
static double sum2(__m128d v) { return v[0] + 0.7 * v[1] * v[1]; }
static double sumf(__m128 v) { return sum4(_mm256_cvtps_pd(v)); }
static double sum8(__m256 v) {
  return sumf(_mm256_castps256_ps128(v)) +
         0.3 * sumf(_mm256_extractf128_ps(v, 1));
}

static double dynamic_lanes(double x) {
  __m256d v = a(x);
  v[opaque_int(1)] = v[opaque_int(2)] * x;
  return sum4(v);
}

// The bits of two floats, as one lane of a vector of integers.
static double wide_lanes(double x) {
  __v2di bits = (__v2di)narrow(a(x)), other = (__v2di)narrow(b(x));
  bits[opaque_int(0)] = other[opaque_int(1)];
  return sumf((__m128)__builtin_shufflevector(bits, other, 0, 2));
}

// The lanes that are masked off lie outside the arrays.
static double masked(double x) {
  double from[3] = {x, x * x, sin(x)}, to[3] = {x, x, x};
  __m256d v = _mm256_maskload_pd(
      from, (__m256i){-1, -1, opaque_int(-1), opaque_int(0)});
  _mm256_maskstore_pd(to, (__m256i){-1, opaque_int(0), -1, 0}, v * v);
  return sum4(v) + to[0] + to[1] * to[2];
}

// Newton's method makes the estimates smooth enough for finite differences.
static double estimates(double x) {
  __m128 v = narrow(b(x) * b(x)), root = _mm_rsqrt_ps(v),
         inverse = _mm_rcp_ps(v);
  return sumf(root * (1.5f - 0.5f * v * root * root) +
              inverse * (2 - v * inverse));
}

static double assembly(double x) {
  __m256d u = a(x), v = b(x), sum = u, least;
  __m128d most = half(v);
  double y = x * x, *p = &y;
  __asm__("vfmadd231pd %[u], %[v], %[sum]"
          : [sum] "+x"(sum)
          : [u] "x"(u), [v] "x"(v));
  __asm__("vminpd %1, %2, %0" : "=x"(least) : "x"(u), "x"(v));
  __asm__("maxpd %1, %0" : "+x"(most) : "x"(half(u)));
  __asm__("" : "+x"(sum), "+r"(p));
  __asm__("" : "+g,x"(least));
  __asm__ volatile("# a comment" : "+m"(y) : "r"(p) : "memory");
  return sum4(sum) + sum4(least) + sum2(most) * *p;
}

#define A a(x)
#define B b(x)
#define FUNCTIONS(X)                                                           \
  X(shuffle, sum4(__builtin_shufflevector(A, B, 1, 1, 6, 1)))                  \
  X(dynamic_lanes, dynamic_lanes(x))                                           \
  X(wide_lanes, wide_lanes(x))                                                 \
  X(narrow_lanes, sum2((__m128d)_mm_shuffle_epi32((__m128i)half(A), 0x4e)))    \
  X(reduce, __builtin_reduce_max(A) * __builtin_reduce_min(B) +                \
                __builtin_reduce_maximum(B))                                   \
  X(assembly, assembly(x))                                                     \
  X(masked, masked(x))                                                         \
  X(estimates, estimates(x + 1))                                               \
  X(max, sum4(_mm256_max_pd(A, B)))                                            \
  X(min, sum4(_mm256_min_pd(A, B)))                                            \
  X(min_sd, sum2(_mm_min_sd(half(B), half(A))))                                \
  X(hadd, sum4(_mm256_hadd_pd(A, B)))                                          \
  X(hsub, sum8(_mm256_hsub_ps(both(x), both(x / 2))))                          \
  X(addsub, sum4(_mm256_addsub_pd(A, B)))                                      \
  X(fmaddsub, sum4(_mm256_fmaddsub_pd(A, B, A)))                               \
  X(blendv, sum4(_mm256_blendv_pd(A, B, B)))                                   \
  X(compare, sum4(_mm256_blendv_pd(A, B, _mm256_cmp_pd(A, B, _CMP_LT_OQ))) *   \
                 _mm256_movemask_pd(A))                                        \
  X(round, sum2(_mm_floor_sd(half(A), half(A))) + x * _mm_cvtsd_si32(half(A))) \
  X(dp, sum8(_mm256_dp_ps(both(x), both(x / 2), 0xb6)) +                       \
            sum2(_mm_dp_pd(half(A), half(B), 0x31)))                           \
  X(insertps, sumf(_mm_insert_ps(narrow(A), narrow(B), 0x94)))                 \
  X(permutevar,                                                                \
    sum4(_mm256_permutevar_pd(A, (__m256i){opaque_int(2), 0, 2, 2})))          \
  X(permps,                                                                    \
    sum8(_mm256_permutevar8x32_ps(                                             \
        both(x), _mm256_setr_epi32(opaque_int(7), 0, 0, 5, 2, 1, 3, 3))))      \
  X(convert,                                                                   \
    sumf(_mm_cvtpd_ps(half(A))) + sumf(_mm_cvtsd_ss(narrow(A), half(B))))

CHECK_ALL(FUNCTIONS, 0.28, 0.73)
