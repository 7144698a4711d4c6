// The function and the markers may arrive through wrappers, slots and choices.
// RUN: %run-c --levels=O0,O2 %s

#include "check.h"

#include <string>
#include <utility>

template <class Result, class... Arguments>
Result __enzyme_autodiff(void *, Arguments...);

static double square(double x) { return x * x; }
static double cube(double x) { return x * x * x; }
static double scaled(const double *x) { return 3 * *x; }
static double twice(double (*f)(double), double x) { return f(f(x)); }

double slope(double (*f)(double), double x) {
  return __enzyme_autodiff<double>((void *)f, x);
}

template <class F, class... Arguments>
double forwarded(F &&f, Arguments &&...arguments) {
  std::string needsCleanup(40, 'x');
  return __enzyme_autodiff<double>((void *)+f,
                                   std::forward<Arguments>(arguments)...);
}

struct Problem {
  explicit Problem(double (*f)(double)) : f(f) {}
  double at(double x) const { return slope(f, x); }
  double (*f)(double);
};

int main() {
  double x = opaque(2), dx = 0;
  CHECK_CLOSE(slope(square, x) + slope(cube, x), 16, 0);
  CHECK_CLOSE(slope(sin, x), cos(x), 1e-15);
  CHECK_CLOSE(Problem(cube).at(x), 12, 0);
  CHECK_CLOSE(forwarded([](double y) { return 5 * y; }, enzyme_out, x), 5, 0);
  CHECK_CLOSE(forwarded(twice, enzyme_const, square, x), 32, 0);
  forwarded(scaled, &enzyme_dup, &x, &dx);
  CHECK_CLOSE(dx, 3, 0);
  for (int which = 0; which < 2; which++) {
    double (*f)(double) = square;
    if (opaque_int(which))
      f = cube;
    int marker = enzyme_out;
    CHECK_CLOSE(__enzyme_autodiff<double>((void *)f, marker, x), which ? 12 : 4,
                0);
  }
}
