// Functions whose values only a derivative uses run in vectors. A value that the
// caller sees keeps its bits.
// RUN: %clang -O2 -fno-math-errno -I%cases -fpass-plugin=%plugin %s -S -o - \
// RUN:   | FileCheck %s --implicit-check-not=v_expm1
// RUN: %clang -O2 -fno-math-errno -I%cases -fpass-plugin=%plugin %s -lm -o %t
// RUN: %t

#include "check.h"

extern int enzyme_primal_return;
double __enzyme_autodiff(void *, ...);

enum { N = 100 };

// CHECK: _ZGVbN2v_erfc
static double tails(const double *x, int n) {
  double total = 0;
  for (int i = 0; i < n; ++i)
    total += x[i] * erfc(x[i]);
  return total;
}

static double growth(const double *x, int n) {
  double total = 0;
  for (int i = 0; i < n; ++i)
    total += x[i] * expm1(x[i]);
  return total;
}

int main(void) {
  double x[N], dx[N] = {0};
  int n = opaque_int(N);
  for (int i = 0; i < N; ++i)
    x[i] = 3 * sin(i);
  __enzyme_autodiff((void *)tails, x, dx, enzyme_const, n);
  for (int i = 0; i < N; ++i)
    CHECK_CLOSE(dx[i], erfc(x[i]) - (x[i] * M_2_SQRTPI * exp(-x[i] * x[i])),
                1e-14);
  CHECK_CLOSE(__enzyme_autodiff((void *)growth, enzyme_primal_return, x, dx,
                                enzyme_const, n),
              growth(x, n), 0);
}
