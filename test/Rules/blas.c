// BLAS in each convention, against OpenBLAS, with every operand active.
// RUN: %run-c %s --levels=O1 --flags=-lopenblas
// RUN: %run-c %s --levels=O0 --flags="-DSINGLE -lopenblas"

#ifdef SINGLE
#define STEP 1e-2
#define TOLERANCE 2e-3
#define C(name) cblas_s##name
#define F(name) s##name##_
typedef float real;
#else
#define C(name) cblas_d##name
#define F(name) d##name##_
typedef double real;
#endif

#include "Inputs/orders.h"
#include <cblas.h>

real F(dot)(int *, real *, int *, real *, int *);
real F(nrm2)(int *, real *, int *);
void F(axpy)(int *, real *, real *, int *, real *, int *);
void F(scal)(int *, real *, real *, int *);
void F(copy)(int *, real *, int *, real *, int *);
void F(gemv)(char *, int *, int *, real *, real *, int *, real *, int *, real *,
             real *, int *);
void F(ger)(int *, int *, real *, real *, int *, real *, int *, real *, int *);
void F(gemm)(char *, char *, int *, int *, int *, real *, real *, int *, real *,
             int *, real *, real *, int *, long, long);

enum { M = 2, N = 3, K = 4, LD = 5, SIZE = LD * LD };
static int variant;

// The inputs are overwritten after the call, so the reverse sweep needs copies.
#define KERNEL(name, ...)                                                      \
  static double name(double x) {                                               \
    real a[SIZE], b[SIZE], c[SIZE], alpha = x * x, beta = 1 - x, r = 0;        \
    for (int i = 0; i < SIZE; i++)                                             \
      a[i] = sin(x + i), b[i] = cos(x * i / 9), c[i] = x * i / SIZE;           \
    int m = M, n = N, k = K, ld = LD, two = 2, step = variant & 1 ? -3 : 1;    \
    int order = variant & 4 ? CblasRowMajor : CblasColMajor;                   \
    int ta = variant & 1 ? CblasTrans : CblasNoTrans,                          \
        tb = variant & 2 ? CblasTrans : CblasNoTrans;                          \
    char fa = variant & 1 ? 't' : 'N', fb = variant & 2 ? 'C' : 'n';           \
    __VA_ARGS__;                                                               \
    double sum = r * r;                                                        \
    for (int i = 0; i < SIZE; i++)                                             \
      a[i] = b[i] = 0, sum += c[i] * (c[i] + i) / SIZE;                        \
    return sum + a[variant] + b[variant];                                      \
  }

KERNEL(c_level1, C(scal)(n, beta, a, two); C(axpy)(n, alpha, a, two, c, step);
       C(copy)(n, b, step, c + 9, two);
       r = C(dot)(n, a, two, b, step) + C(nrm2)(n, c, two))
KERNEL(f_level1, F(scal)(&n, &beta, a, &two);
       F(axpy)(&n, &alpha, a, &two, c, &step);
       F(copy)(&n, b, &step, c + 9, &two);
       r = F(dot)(&n, a, &two, b, &step) + F(nrm2)(&n, c, &two))
KERNEL(c_gemv, C(gemv)(order, tb, m, n, alpha, a, ld, b, two, beta, c, step))
KERNEL(f_gemv, F(gemv)(&fb, &m, &n, &alpha, a, &ld, b, &two, &beta, c, &step))
KERNEL(c_ger, C(ger)(order, m, n, alpha, a, step, b, two, c, ld))
KERNEL(f_ger, F(ger)(&m, &n, &alpha, a, &step, b, &two, c, &ld))
KERNEL(c_gemm,
       C(gemm)(order, ta, tb, m, n, k, alpha, a, ld, b, ld, beta, c, ld))
KERNEL(f_gemm, F(gemm)(&fa, &fb, &m, &n, &k, &alpha, a, &ld, b, &ld, &beta, c,
                       &ld, 1, 1))

static const real fixed[SIZE] = {1, -2, 0.5, 3, 1, 2, -1, 0.25, 1, 2,
                                 3, -1, 1,   2, 1, 1, -1, 2,    1};
KERNEL(constants,
       C(gemm)(order, ta, tb, m, n, k, 0.5, fixed, ld, b, ld, 0, c, ld);
       r = C(dot)(n, a, 1, a, 1))

#define FUNCTIONS(X)                                                           \
  X(c_level1, c_level1(x))                                                     \
  X(f_level1, f_level1(x))                                                     \
  X(c_gemv, c_gemv(x))                                                         \
  X(f_gemv, f_gemv(x))                                                         \
  X(c_ger, c_ger(x))                                                           \
  X(f_ger, f_ger(x))                                                           \
  X(c_gemm, c_gemm(x)) X(f_gemm, f_gemm(x)) X(constants, constants(x))
FUNCTIONS(DEFINE)

int main(void) {
  for (variant = 0; variant < 8; variant++) {
    double x = opaque(0.7);
    FUNCTIONS(CHECK)
  }
  return failures != 0;
}
