// The shadows of long local arrays are aligned and padded, on the stack and in
// the tape, and derivatives through them are right.
// RUN: env MLIR_AD_OPTIONS=dump-differentiated %clang -O0 -I%cases -fpass-plugin=%plugin %s -lm -o %t 2>&1 | FileCheck %s
// RUN: %t
// RUN: %clang -O2 -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t

#include "check.h"

double __enzyme_fwddiff(void *, ...), __enzyme_autodiff(void *, ...);

// CHECK: %[[PADDED:.*]] = arith.constant 2112 : i64
// CHECK: llvm.alloca %[[PADDED]] x i8 {alignment = 64
static double powers(double x, int n) {
  double round[256], other[200], sum = 0;
  for (int i = 0; i < n; i++)
    round[255 - i] = x * x, other[199 - i] = x;
  for (int i = 0; i < n; i++)
    sum += round[255 - i] * other[200 - n + i];
  return sum;
}

static double slope(double x, int n) { return __enzyme_autodiff(powers, x, n); }

int main(void) {
  int n = (int)opaque(200);
  CHECK_CLOSE(__enzyme_fwddiff(powers, 0.5, 1.0, n), 150, 1e-12);
  CHECK_CLOSE(slope(0.5, n), 150, 1e-12);
  CHECK_CLOSE(__enzyme_fwddiff(slope, 0.5, 1.0, n), 600, 1e-12);
  CHECK_CLOSE(__enzyme_autodiff(slope, 0.5, n), 600, 1e-12);
}
