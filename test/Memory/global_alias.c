// Globals that are reached both by name and through pointers set beforehand.
// RUN: %run-c %s --levels=O0,O2
#include "Inputs/gradient.h"

static double table[4], other[4] = {3, 4, 5, 6}, *view;
static double first[4], second[4];
static double *buffers[2] = {first, second};

static double named_and_viewed(double *x, int n) {
  for (int i = 0; i < n; i++)
    table[i] = x[i] * x[0];
  view[1] = view[2] * x[1];
  return view[n - 1] * table[1] + view[1];
}

static double through_initializer(double *x, int n) {
  for (int i = 0; i < n; i++)
    first[i] = x[i];
  for (int step = 0; step < n - 1; step++)
    for (int i = 0; i < n; i++)
      buffers[(step + 1) % 2][i] = sin(buffers[step % 2][(i + 1) % n]) * x[i];
  return second[0] * buffers[1][n - 1];
}

int main(void) {
  view = table;
  CHECK_GRADIENT(named_and_viewed, 1e-6, 1e-7);
  view = other;
  CHECK_GRADIENT(named_and_viewed, 1e-6, 1e-7);
  CHECK_GRADIENT(through_initializer, 1e-6, 1e-7);
}
