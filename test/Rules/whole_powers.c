// Constant exponents, and literal zeros among the tangents.
// RUN: %clang -O0 -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t
// RUN: %clang -O2 -fno-math-errno -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t

#include "check.h"

double __enzyme_autodiff(void *, ...), __enzyme_fwddiff(void *, ...);

static double powers(double x) {
  return pow(x, 0) + pow(x, 1) + pow(x, 2) + pow(x, 7) + pow(x, 16) +
         pow(x, 17) + __builtin_powi(x, 3);
}
static double slope(double x) { return __enzyme_autodiff((void *)powers, x); }
static double others(double x) { return pow(x, 1.5) + pow(x, -2); }
static double both(double x, double y) { return pow(x, y); }

int main(void) {
  for (int step = -2; step <= 2; ++step) {
    double x = opaque(0.6 * step);
    CHECK_CLOSE(slope(x),
                1 + 2 * x + 3 * x * x + 7 * pow(x, 6) + 16 * pow(x, 15) +
                    17 * pow(x, 16),
                1e-14);
    CHECK_CLOSE(__enzyme_fwddiff((void *)slope, x, 1.0),
                2 + 6 * x + 42 * pow(x, 5) + 240 * pow(x, 14) +
                    272 * pow(x, 15),
                1e-13);
  }
  CHECK_CLOSE(__enzyme_autodiff((void *)others, opaque(4)), 3 - 2.0 / 64,
              1e-15);
  CHECK_CLOSE(__enzyme_fwddiff((void *)both, -2.0, 1.0, 3.0, 0.0), 12, 1e-15);
  CHECK_CLOSE(__enzyme_fwddiff((void *)both, 2.0, 0.0, 3.0, 1.0), 8 * log(2),
              1e-15);
  CHECK_CLOSE(__enzyme_fwddiff((void *)both, 2.0, 0.0, 3.0, 0.0), 0, 0);
}
