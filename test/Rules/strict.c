// Strict floating point, whose primal keeps its rounding.
// RUN: %run-c --levels=O0,O2 --flags=-ffp-model=strict %s
// RUN: %run-c --levels=O2 "--flags=-frounding-math -fno-math-errno" %s

#include "../Memory/Inputs/gradient.h"
#include <fenv.h>

static double mixed(const double *x, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) {
    long double wide = x[i];
    sum += x[i] > 0 ? sqrt(x[i]) / (i + 1) : fma(x[i], x[0], floor(x[i]));
    sum += (double)(wide * wide) * sin(x[i]) - fmax(x[i], 0.5) * lround(x[3]);
    sum += pow(fabs(x[i]), 1.0 / 3) * (int)x[3] + ldexp(x[i], i);
  }
  return sum;
}

static double width(double x) {
  fesetround(FE_UPWARD);
  double high = x / 3 + 1.0 / 3;
  fesetround(FE_DOWNWARD);
  double low = x / 3 + 1.0 / 3;
  fesetround(FE_TONEAREST);
  return (high - low) * x;
}

typedef struct {
  double value, gradient;
} Both;
Both __enzyme_autodiff_both(void *, ...);
extern int enzyme_primal_return;

int main(void) {
  CHECK_GRADIENT(mixed, 1e-6, 1e-7);
  double x = opaque(1);
  Both both = __enzyme_autodiff_both(width, enzyme_primal_return, x);
  CHECK_CLOSE(both.value * 1e16, width(x) * 1e16, 0);
  CHECK_CLOSE(both.value > 0, 1, 0);
}
