/* The distance of a product of two matrices from a third, by the textbook's
 * loops, which stride down the columns of the second factor. */
#include <math.h>
#include <stdlib.h>

enum { N = 200, M = 160, INPUTS = 2 * N * M, DATA = N * N };

static double objective(const double *x, const double *data, int n, int m) {
  const double *a = x, *b = x + n * m;
  double loss = 0;
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double dot = 0;
      for (int k = 0; k < m; k++)
        dot += a[i * m + k] * b[k * n + j];
      double residual = dot - data[i * n + j];
      loss += residual * residual;
    }
  return loss;
}

/* A row of the product at a time; each of its sums keeps its order. */
static void reference(const double *x, double *restrict dx, const double *data,
                      int n, int m) {
  const double *a = x, *b = x + n * m;
  double *da = dx, *db = dx + n * m;
  for (int i = 0; i < n; i++) {
    double row[N] = {0};
    for (int k = 0; k < m; k++)
      for (int j = 0; j < n; j++)
        row[j] += a[i * m + k] * b[k * n + j];
    for (int j = 0; j < n; j++)
      row[j] = 2 * (row[j] - data[i * n + j]);
    for (int k = 0; k < m; k++) {
#pragma clang fp reassociate(on)
      double sum = 0;
      for (int j = 0; j < n; j++) {
        sum += row[j] * b[k * n + j];
        db[k * n + j] += row[j] * a[i * m + k];
      }
      da[i * m + k] += sum;
    }
  }
}

#include "harness.h"
