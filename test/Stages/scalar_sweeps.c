// Scalar adjoints run without their tests for zero first, and sum in registers.
// Neither shows in the result.
// RUN: %clang -O0 -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t
// RUN: %clang -O3 -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t
// RUN: %clang -O2 -ffast-math -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t
// RUN: env MLIR_AD_OPTIONS=dump-generated %clang -I%cases -fpass-plugin=%plugin \
// RUN:   -c %s -o %t.o 2>&1 | FileCheck %s

#include "check.h"

void __enzyme_autodiff(void *, ...);

// CHECK-LABEL: define {{.*}}@springs
// CHECK: fcmp uno
// CHECK: @llvm.expect
static double springs(const double *x, const int *ends, int count) {
  double length = 0;
  for (int k = 0; k < count; ++k) {
    int i = ends[k], j = ends[k + 1];
    double a = x[2 * i] - x[2 * j], b = x[2 * i + 1] - x[2 * j + 1];
    length += sqrt(a * a + b * b);
  }
  return length;
}

static double norm(const double *x, int count) {
  if (count == 1)
    return x[0];
  double left = norm(x, count / 2),
         right = norm(x + count / 2, count - count / 2);
  return sqrt(left * left + right * right);
}

static double weighted(const double *x, const double *weight, int count) {
  double sum = 0;
  for (int i = 0; i < count; ++i)
    if (x[i] > 10)
      sum += *weight * x[i];
    else if (x[i] < -10)
      sum -= *weight * *weight;
  return sum;
}

int main(void) {
  double points[6] = {1, 2, 1, 2, 4, 6}, forces[6] = {0};
  const double pulls[6] = {0, 0, -0.6, -0.8, 0.6, 0.8};
  const int ends[3] = {0, 1, 2};
  __enzyme_autodiff((void *)springs, points, forces, enzyme_const, ends,
                    opaque_int(2));
  for (int i = 0; i < 6; ++i)
    CHECK_CLOSE(forces[i], pulls[i], 1e-15);

  double x[4] = {0, 0, 3, 4}, dx[4] = {0};
  __enzyme_autodiff((void *)norm, x, dx, opaque_int(4));
  for (int i = 0; i < 4; ++i)
    CHECK_CLOSE(dx[i], x[i] / 5, 1e-15);

  // No iteration reads the weight, so it need not exist.
  double *volatile nowhere = (double *)16, *volatile elsewhere = (double *)32;
  __enzyme_autodiff((void *)weighted, x, dx, nowhere, elsewhere, opaque_int(4));
  double y[4] = {20, 1, -30, 40}, dy[4] = {0}, weight = 3, slope = 1;
  __enzyme_autodiff((void *)weighted, y, dy, &weight, &slope, opaque_int(4));
  CHECK_CLOSE(slope, 1 + 20 - 6 + 40, 0);
  CHECK_CLOSE(dy[0] + dy[1] + dy[2] + dy[3], 6, 0);
}
