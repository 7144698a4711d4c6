// A function that chooses its code by the processor has a derivative for all.
// RUN: %clang -O2 -fpass-plugin=%plugin -I%cases %s -lm -o %t && %t
// RUN: %clang -O2 -fpass-plugin=%plugin -I%cases %s -DINTRINSIC -c -o %t.o 2>&1 | FileCheck %s
// CHECK: warning: this derivative needs the instruction set extensions of every function

#include "check.h"
#include <immintrin.h>

double __enzyme_autodiff(void *, ...);

__attribute__((target("avx512f"))) static double wide(const double *x) {
  __m512d v = _mm512_loadu_pd(x);
#ifdef INTRINSIC
  v = _mm512_max_pd(v, -v);
#endif
  return _mm512_reduce_add_pd(v * v);
}

static double norm(const double *x, int n) {
  if (n == 8 && __builtin_cpu_supports("avx512f"))
    return wide(x);
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += x[i] * x[i];
  return sum;
}

int main(void) {
  double x[64] = {1, 2, 3}, gradient[64] = {0};
  __enzyme_autodiff(norm, x, gradient, opaque_int(8));
  __enzyme_autodiff(norm, x, gradient, opaque_int(64));
  CHECK_CLOSE(gradient[2], 12, 0);
}
