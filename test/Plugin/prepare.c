// Code that has to be rewritten before it is imported.
// RUN: %run-c --levels=O0,O2 %s

#include "check.h"

double __enzyme_autodiff(void *, ...);

static double interpret(double x, const char *program) {
  static void *const steps[] = {&&square, &&triple, &&stop};
  goto *steps[*program++];
square:
  x *= x;
  goto *steps[*program++];
triple:
  x *= 3;
  goto *steps[*program++];
stop:
  return x;
}

static void copyBytes(char *to, const char *from, int size) {
  while (size--)
    *to++ = *from++;
}

// The copy overlaps its source, and so repeats the first element.
static double repeat(double *x, int n) {
  copyBytes((char *)(x + 1), (char *)x, (n - 1) * sizeof *x);
  return x[n - 1] * x[1];
}

static double walk(const double *x, int n) {
  double sum = 0;
  unsigned char wraps = 250;
  for (const double *p = x + n; p != x; wraps += 3)
    sum += *--p * wraps;
  return sum;
}

int main(void) {
  CHECK_CLOSE(__enzyme_autodiff(interpret, opaque(2), enzyme_const, "\1\0\2"), 36, 0);

  double x[4] = {opaque(3), 1, 1, 1}, dx[4] = {0};
  __enzyme_autodiff(repeat, x, dx, opaque_int(4));
  CHECK_CLOSE(x[3], 3, 0);
  CHECK_CLOSE(dx[0], 6, 0);

  dx[0] = 0;
  __enzyme_autodiff(walk, x, dx, opaque_int(4));
  CHECK_CLOSE(dx[3], 250, 0);
  CHECK_CLOSE(dx[0], 3, 0);
}
