// BLAS on the caller's arrays: with 64-bit integers, in several directions at
// once, with an array that is active only at run time, and in split mode.
// RUN: %run-c %s --levels=O0,O2 --flags=-lopenblas64

#include "check.h"

void __enzyme_autodiff(void *, ...);
typedef struct {
  double first, second;
} Pair;
Pair __enzyme_fwddiff(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
void __enzyme_reverse(void *, ...);

double cblas_ddot(long, const double *, long, const double *, long);
void dgemv_(const char *, long *, long *, double *, const double *, long *,
            const double *, long *, double *, double *, long *);

static double form(const double *a, const double *x) {
  long n = 2, one = 1;
  double y[2], alpha = 1, beta = 0;
  dgemv_("N", &n, &n, &alpha, a, &n, x, &one, &beta, y, &one);
  return cblas_ddot(n, x, 1, y, 1);
}

static void expect(const double *got, const double *want, int n) {
  for (int i = 0; i < n; i++)
    CHECK_CLOSE(got[i], want[i], 1e-14);
}

int main(void) {
  double a[4] = {1, 2, 3, 4}, x[2] = {5, 7};
  const double by_a[4] = {25, 35, 35, 49}, by_x[2] = {45, 81};
  {
    double da[4] = {0}, dx[2] = {0};
    __enzyme_autodiff((void *)form, a, da, x, dx);
    expect(da, by_a, 4), expect(dx, by_x, 2);
  }
  {
    double dx[2] = {0}, *volatile same = a;
    __enzyme_autodiff((void *)form, a, same, x, dx);
    expect(dx, by_x, 2), expect(a, (double[]){1, 2, 3, 4}, 4);
  }
  Pair slopes =
      __enzyme_fwddiff((void *)form, enzyme_width, 2, enzyme_const, a,
                       enzyme_dup, x, (double[]){1, 0}, (double[]){0, 1});
  expect((double[]){slopes.first, slopes.second}, by_x, 2);

  double da[4] = {0}, dx[2] = {0};
  void *tape = __enzyme_augmentfwd((void *)form, a, da, x, dx);
  a[0] = x[1] = 0;
  __enzyme_reverse((void *)form, a, da, x, dx, 1.0, tape);
  expect(da, by_a, 4), expect(dx, by_x, 2);
}
