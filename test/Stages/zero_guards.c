// RUN: %run-c %s --levels=O0,O3
// The tests for zero times infinity stay wherever they matter: across memory,
// calls and loops.
#include "check.h"

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

// The missing observation is multiplied, stored and never read.
static double masked(double weight, const double *data, int n) {
  double terms[3], sum = 0;
  for (int i = 0; i < n; i++)
    terms[i] = weight * data[i];
  for (int i = 0; i < n; i += 2)
    sum += terms[i];
  return sum;
}

static double squares(const double *x, int n) {
  return n == 0 ? 0 : x[n - 1] * x[n - 1] + squares(x, n - 1);
}

static double norm(const double *x, int n) { return sqrt(squares(x, n)); }

static double logistic(double x) { return 1 / (1 + exp(-x)); }

// The last product is computed, and dropped when the loop ends.
static double previous(double x, const double *data, int n) {
  double kept = 0, next = x;
  for (int i = 0; i < n; i++)
    kept = next, next = next * data[i];
  return kept;
}

static void takeRoot(double *x, int depth) {
  if (depth)
    takeRoot(x, depth - 1);
  else
    *x = sqrt(*x);
}

// An infinite slope is stored after the product, and meets it an iteration later.
static double later(double x, double zero, int n) {
  double cells[2] = {x, x}, product = 0;
  for (int i = 0; i < n; i++) {
    product = cells[0] * zero + x;
    takeRoot(cells + (n & 1), n);
  }
  return product;
}

int main(void) {
  double data[3] = {2, opaque(NAN), 5};
  CHECK_CLOSE(
      __enzyme_autodiff((void *)masked, 1.5, enzyme_const, data, opaque_int(3)),
      7, 0);
  CHECK_CLOSE(__enzyme_autodiff((void *)previous, 1.5, enzyme_const, data,
                                opaque_int(2)),
              2, 0);

  double origin[2] = {opaque(0), 0}, gradient[2] = {0}, ones[2] = {1, 1};
  __enzyme_autodiff((void *)norm, origin, gradient, opaque_int(2));
  CHECK_CLOSE(gradient[0], 0, 0);
  CHECK_CLOSE(__enzyme_fwddiff((void *)norm, origin, ones, opaque_int(2)), 0,
              0);

  CHECK_CLOSE(__enzyme_fwddiff((void *)later, opaque(0), 1.0, enzyme_const,
                               opaque(0), opaque_int(2)),
              1, 0);

  CHECK_CLOSE(__enzyme_autodiff((void *)logistic, opaque(-1000)), 0, 0);
  CHECK_CLOSE(__enzyme_fwddiff((void *)logistic, opaque(-1000), 1.0), 0, 0);
}
