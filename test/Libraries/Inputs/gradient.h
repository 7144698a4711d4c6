// Checks a function of an array in both modes against finite differences.

#include "check.h"

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

template <double (*F)(const double *), int N>
void checkGradient(const double (&at)[N]) {
  double x[N], gradient[N] = {}, direction[N], want, along = 0;
  for (int i = 0; i < N; i++)
    x[i] = opaque(at[i]), direction[i] = 1 - 0.3 * i;
  __enzyme_autodiff((void *)F, enzyme_dup, x, gradient);
  for (int i = 0; i < N; i++) {
    CENTRAL_DIFFERENCE(want, F(x), x[i], 1e-6);
    CHECK_CLOSE(gradient[i], want, 1e-6);
    along += want * direction[i];
  }
  CHECK_CLOSE(__enzyme_fwddiff((void *)F, enzyme_dup, x, direction), along,
              1e-6);
}
