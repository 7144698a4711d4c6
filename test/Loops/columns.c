// Sums down the columns of a matrix run a tile of columns at a time, in each
// sweep, unless one column depends on another.
// RUN: env MLIR_AD_OPTIONS=dump-differentiated %clang -O2 -I%cases \
// RUN:   -fpass-plugin=%plugin %s -lm -o %t 2>&1 \
// RUN:   | awk '/func.func/ { name = $3 } /step .c256/ { print name }' \
// RUN:   | FileCheck %s
// RUN: %t
// RUN: %clang -O0 -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t

#include "check.h"

extern int enzyme_const, enzyme_primal_return;
double __enzyme_autodiff(void *, ...), __enzyme_fwddiff(void *, ...);

enum { ROWS = 11, MAX_COLUMNS = 600 };

// A vector, and then a matrix.
static double x[ROWS + (ROWS * MAX_COLUMNS)], dx[sizeof x / sizeof *x];

// CHECK-DAG: @product{{.*}}.primal
// CHECK-DAG: @product{{.*}}.adjoint
// CHECK-DAG: @product{{.*}}.forward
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

// The adjoint makes the powers again.
// CHECK-DAG: @series{{.*}}.adjoint
static double series(const double *x, int terms, int points) {
  double total = 0;
  for (int j = 0; j < points; ++j) {
    double sum = 0, power = 1;
    for (int k = 0; k < terms; ++k, power *= (double)j / points)
      sum += x[k] * power;
    total += sin(sum);
  }
  return total;
}

// These weights are chaotic, so only the tape can give them again.
static double noisy(const double *x, int terms, int points) {
  double total = 0;
  for (int j = 0; j < points; ++j) {
    double sum = 0, weight = (j + 1.0) / (points + 2) / 3;
    for (int k = 0; k < terms; ++k, weight = 3.9 * weight * (1 - weight))
      sum += x[k] * weight;
    total += sin(sum);
  }
  return total;
}

#define CHECK_LAST_TERM(function)                                              \
  do {                                                                         \
    enum { TERMS = 200, POINTS = 300 };                                        \
    double *last = &x[TERMS - 1], middle = *last;                              \
    dx[TERMS - 1] = 0;                                                         \
    __enzyme_autodiff((void *)function, x, dx, enzyme_const,                   \
                      opaque_int(TERMS), enzyme_const, opaque_int(POINTS));    \
    *last = middle + 1e-5;                                                     \
    double above = function(x, TERMS, POINTS);                                 \
    *last = middle - 1e-5;                                                     \
    CHECK_CLOSE(dx[TERMS - 1], (above - function(x, TERMS, POINTS)) / 2e-5,    \
                1e-7);                                                         \
  } while (0)

int main(void) {
  const int widths[] = {0, 1, 7, 8, 255, 256, 257, MAX_COLUMNS};
  for (size_t i = 0; i < sizeof widths / sizeof *widths; ++i)
    checkProduct(widths[i]);
  CHECK_CLOSE(
      __enzyme_autodiff((void *)doubling, 3.0, enzyme_const, opaque_int(20)),
      1 << 19, 0);
  CHECK_LAST_TERM(series);
  CHECK_LAST_TERM(noisy);
}
