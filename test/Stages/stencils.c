// RUN: %run-c %s --levels=O0,O3
// Adjoints of stencils are gathered: with gaps, on several rows, for few or no
// iterations, and when the run shows that source and target overlap.
#include "../Memory/Inputs/gradient.h"

enum { SIZE = 24 };

static void smooth(const double *u, double *next, int count, int row) {
  for (int i = 2; i < count + 2; i++)
    next[i] =
        u[i - 2] * u[i + 1] + 0.5 * u[i] - 0.1 * u[i + row] * u[i + row + 1];
}

static double diffuse(const double *x, int n) {
  double first[SIZE], second[SIZE], sum = 0;
  for (int i = 0; i < SIZE; i++)
    first[i] = sin(i + x[i % n]), second[i] = cos(i * x[(i + 1) % n]);
  double *u = first, *next = second;
  for (int step = 0; step < 3 * n; step++) {
    smooth(u, step % 3 == 2 ? u + step % 2 : next, step * 3 / 2, n);
    double *old = u;
    u = next, next = old;
  }
  for (int i = 0; i < SIZE; i++)
    sum += (i + 1) * sin(first[i] - 0.5 * second[i]);
  return sum;
}

int main(void) { CHECK_GRADIENT(diffuse, 1e-6, 1e-6); }
