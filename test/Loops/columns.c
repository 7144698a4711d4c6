// Sums down the columns of a matrix run a tile of columns at a time, in each
// sweep, unless one column depends on another.
// RUN: env MLIR_AD_OPTIONS=dump-differentiated %clang -O2 -I%cases \
// RUN:   -fpass-plugin=%plugin %s -lm -o %t 2>&1 | FileCheck %s
// RUN: %t
// RUN: %clang -O0 -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t

#include "check.h"

extern int enzyme_const, enzyme_primal_return;
double __enzyme_autodiff(void *, ...), __enzyme_fwddiff(void *, ...);

enum { ROWS = 11, MAX_COLUMNS = 600 };

// A vector, and then a matrix.
static double x[ROWS + (ROWS * MAX_COLUMNS)], dx[sizeof x / sizeof *x];

// CHECK-LABEL: func.func private @product{{.*}}primal(
// CHECK: step %c256
// CHECK-LABEL: func.func private @product{{.*}}adjoint(
// CHECK: step %c256
static double product(const double *x, int rows, int columns) {
  double total = 0;
  for (int j = 0; j < columns; ++j) {
    double dot = 0;
    for (int k = 0; k < rows; ++k)
      dot += x[k] * x[rows + k * columns + j];
    total += sin(dot);
  }
  return total;
}

static void checkProduct(int columns) {
  for (size_t i = 0; i < sizeof x / sizeof *x; ++i)
    x[i] = sin((double)i), dx[i] = 0;
  double value =
      __enzyme_autodiff((void *)product, enzyme_primal_return, x, dx,
                        enzyme_const, opaque_int(ROWS), enzyme_const, columns);
  CHECK_CLOSE(value, product(x, ROWS, columns), 0);
  double wanted[ROWS] = {0};
  for (int j = 0; j < columns; ++j) {
    double dot = 0;
    for (int k = 0; k < ROWS; ++k)
      dot += x[k] * x[ROWS + k * columns + j];
    for (int k = 0; k < ROWS; ++k) {
      wanted[k] += cos(dot) * x[ROWS + k * columns + j];
      CHECK_CLOSE(dx[ROWS + k * columns + j], cos(dot) * x[k], 1e-13);
    }
  }
  for (int k = 0; k < ROWS; ++k)
    CHECK_CLOSE(dx[k], wanted[k], 1e-12);

  double slope = 0;
  for (size_t i = 0; i < sizeof x / sizeof *x; ++i)
    slope += dx[i] * dx[i];
  CHECK_CLOSE(__enzyme_fwddiff((void *)product, x, dx, enzyme_const,
                               opaque_int(ROWS), enzyme_const, columns),
              slope, 1e-12);
}

// Each sum reads those before it, so they double: 1, 1, 2, 4, ...
static double doubling(double first, int n) {
  double u[2 * MAX_COLUMNS] = {0};
  u[n - 1] = first;
  for (int j = 0; j < n; ++j) {
    double sum = 0;
    for (int k = 0; k < n; ++k)
      sum += u[j + k];
    u[n + j] = sum;
  }
  return u[(2 * n) - 1];
}

int main(void) {
  const int widths[] = {0, 1, 7, 8, 255, 256, 257, MAX_COLUMNS};
  for (size_t i = 0; i < sizeof widths / sizeof *widths; ++i)
    checkProduct(widths[i]);
  CHECK_CLOSE(
      __enzyme_autodiff((void *)doubling, 3.0, enzyme_const, opaque_int(20)),
      1 << 19, 0);
}
