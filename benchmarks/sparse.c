/* The residual of a sparse matrix times a vector, in both: rows of uneven
 * length, and indirect loads whose adjoints scatter. */
#include <math.h>
#include <stdlib.h>

/* Rows have up to M entries. The inputs are the vector, then the entries. */
enum { N = 1 << 15, M = 24, INPUTS = N + N * M, DATA = N };

static int starts[N + 1], columns[N * M];

#define SETUP
static void setup(void) {
  for (int row = 0, at = 0; row < N; starts[++row] = at)
    for (long left = 4 + lrand48() % (M - 3); left > 0; left--)
      columns[at++] = (int)((row + lrand48() % 2048) % N);
}

static double residual(const double *x, const double *data, int n, int row) {
  double sum = -data[row];
  for (int at = starts[row]; at < starts[row + 1]; at++)
    sum += x[n + at] * x[columns[at]];
  return sum;
}

static double objective(const double *x, const double *data, int n, int m) {
  double loss = 0;
  for (int row = 0; row < n; row++) {
    double r = residual(x, data, n, row);
    loss += r * r;
  }
  return loss;
}

static void reference(const double *x, double *restrict dx, const double *data,
                      int n, int m) {
  for (int row = 0; row < n; row++) {
    double seed = 2 * residual(x, data, n, row);
    for (int at = starts[row]; at < starts[row + 1]; at++) {
      dx[n + at] += seed * x[columns[at]];
      dx[columns[at]] += seed * x[n + at];
    }
  }
}

#include "harness.h"
