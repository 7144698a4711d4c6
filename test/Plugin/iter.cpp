// __enzyme_iter(a, b) grows by b with each order of derivative.
// RUN: %run-c --levels=O0,O2 %s

#include "check.h"

long __enzyme_iter(long, long);
double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

static double power(double x) {
  if (x < 0)
    throw 1;
  double product = 1;
  for (long i = 0; i < __enzyme_iter(2, 3); i++)
    product *= x;
  return product;
}
static double first(double x) { return __enzyme_autodiff((void *)power, x); }

int main() {
  double x = opaque(1);
  CHECK_CLOSE(first(x), 5, 0);
  CHECK_CLOSE(__enzyme_fwddiff((void *)first, x, 1.0), 8 * 7, 0);
  CHECK_CLOSE(__enzyme_autodiff((void *)first, x), 8 * 7, 0);
  try {
    first(-x);
  } catch (int) {
    x = 3;
  }
  CHECK_CLOSE(power(x), 9, 0);
}
