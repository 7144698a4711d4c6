/* An LU factorisation in place. Entries are overwritten many times, but the
 * adjoint needs only their final values. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N = 192, M = 0, INPUTS = N * N, DATA = N * N };

/* A heavy diagonal makes pivoting unnecessary. */
static void factorise(const double *x, double *a, int n) {
  memcpy(a, x, n * n * sizeof(double));
  for (int k = 0; k < n; k++)
    a[k * n + k] += n / 8.0;
  for (int k = 0; k < n; k++)
    for (int i = k + 1; i < n; i++) {
      double factor = a[i * n + k] /= a[k * n + k];
      for (int j = k + 1; j < n; j++)
        a[i * n + j] -= factor * a[k * n + j];
    }
}

static double objective(const double *x, const double *data, int n, int m) {
  double *a = malloc(n * n * sizeof(double)), sum = 0;
  factorise(x, a, n);
  for (int k = 0; k < n; k++)
    sum += log(a[k * n + k]);
  for (int i = 0; i < n * n; i++)
    sum += data[i] * a[i];
  free(a);
  return sum;
}

/* Undoes one row's update, and gives the adjoint of its factor. */
static double unwind(const double *restrict pivots, double *restrict dpivots,
                     const double *restrict drow, double factor, int count) {
#pragma clang fp reassociate(on)
  double sum = 0;
  for (int j = 0; j < count; j++) {
    sum -= drow[j] * pivots[j];
    dpivots[j] -= factor * drow[j];
  }
  return sum;
}

static void reference(const double *x, double *restrict dx, const double *data,
                      int n, int m) {
  static double a[N * N], da[N * N];
  factorise(x, a, n);
  memcpy(da, data, n * n * sizeof(double));
  for (int k = n - 1; k >= 0; k--) {
    int pivot = k * n + k;
    double inverse = 1 / a[pivot], dpivot = inverse;
    for (int at = pivot + n; at < n * n; at += n) {
      da[at] +=
          unwind(a + pivot + 1, da + pivot + 1, da + at + 1, a[at], n - k - 1);
      da[at] *= inverse;
      dpivot -= da[at] * a[at];
    }
    da[pivot] += dpivot;
  }
  for (int i = 0; i < n * n; i++)
    dx[i] += da[i];
}

#include "harness.h"
