// Compares the derivatives of entries.mlir, at the size that is its argument.

#include "compare.h"

#define ARRAY double *, double *, long, long, long
#define PASS(data) data, data, 0, n, 1

double value(ARRAY);
void gradient(ARRAY, ARRAY);
double tangent(ARRAY, ARRAY);
void curvature(ARRAY, ARRAY);

static double f(double *x, int n) { return value(PASS(x)); }
static void primal(double *x, double *out, int n) { out[0] = f(x, n); }
static void reverse(double *x, double *out, int n) {
  gradient(PASS(x), PASS(out));
}
static void forward(double *x, double *out, int n) {
  out[0] = tangent(PASS(x), PASS(along));
}
static void second(double *x, double *out, int n) {
  curvature(PASS(x), PASS(out));
}

int main(int count, char **arguments) {
  int n = (int)strtol(arguments[count - 1], 0, 10);
  compare("value", primal, 0, n);
  compare("reverse", reverse, f, n);
  compare("forward", forward, 0, n);
  compare("second", second, 0, n);
  return failures != 0;
}
