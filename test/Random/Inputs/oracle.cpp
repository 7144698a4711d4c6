// Prints what derivatives.c must, by running the program on hyper-dual numbers.

#include <math.h>
#include <stdio.h>

/// A value, its derivatives along two directions, and the mixed one.
struct real {
  double value, first, second, mixed;
};

/// Only the value is rounded, so that branches go the same way.
struct single {
  real wide;
};

/// Applies a function with this value, slope and curvature at `x`.
static real chain(real x, double value, double slope, double curvature) {
  return {value, slope * x.first, slope * x.second,
          slope * x.mixed + curvature * x.first * x.second};
}

#define REAL(x) (real{x, 0, 0, 0})

static real operator+(real x, real y) {
  return {x.value + y.value, x.first + y.first, x.second + y.second,
          x.mixed + y.mixed};
}
static real operator*(real x, real y) {
  return {x.value * y.value, x.first * y.value + x.value * y.first,
          x.second * y.value + x.value * y.second,
          x.mixed * y.value + x.first * y.second + x.second * y.first +
              x.value * y.mixed};
}
static real operator/(real x, real y) {
  double r = 1 / y.value;
  real quotient = x * chain(y, r, -r * r, 2 * r * r * r);
  quotient.value = x.value / y.value;
  return quotient;
}
static real operator-(real x) { return chain(x, -x.value, -1, 0); }
static real operator-(real x, real y) { return x + -y; }
static real operator+(double x, real y) { return REAL(x) + y; }
static real operator+(real x, double y) { return x + REAL(y); }
static real operator-(real x, double y) { return x - REAL(y); }
static real operator*(double x, real y) { return REAL(x) * y; }
static real operator*(real x, double y) { return x * REAL(y); }
static void operator+=(real &x, real y) { x = x + y; }
static bool operator<(real x, double y) { return x.value < y; }
static bool operator>(real x, double y) { return x.value > y; }

static real sin(real x) {
  return chain(x, sin(x.value), cos(x.value), -sin(x.value));
}
static real cos(real x) {
  return chain(x, cos(x.value), -sin(x.value), -cos(x.value));
}
static real exp(real x) {
  return chain(x, exp(x.value), exp(x.value), exp(x.value));
}
static real log(real x) {
  return chain(x, log(x.value), 1 / x.value, -1 / (x.value * x.value));
}
static real sqrt(real x) {
  double root = sqrt(x.value);
  return chain(x, root, 0.5 / root, -0.25 / (root * x.value));
}
static real fabs(real x) {
  return chain(x, fabs(x.value), (x > 0) - (x < 0), 0);
}
static real fmax(real x, real y) { return x.value > y.value ? x : y; }

static single NARROW(real x) { return {chain(x, (float)x.value, 1, 0)}; }
#define WIDEN(x) ((x).wide)
#define MULTIPLY(x, y) NARROW(WIDEN(x) * WIDEN(y))
#define BUCKET(x) ((int)((x).value * 7.3) & 3)

#include "program.h"

/// The objective, differentiated along `direction` and along input `axis`.
static real evaluate(int point, int axis) {
  real x[SIZE];
  for (int i = 0; i < SIZE; ++i)
    x[i] = {input(point, i), direction(i), i == axis ? 1.0 : 0.0, 0};
  real total = program(x);
  for (int i = 0; i < SIZE; ++i)
    total += weight(i) * x[i];
  return total;
}

int main() {
  for (int point = 0; point < POINTS; ++point) {
    real total = evaluate(point, 0);
    printf("forward %.17g\n", total.first);
    for (int i = 0; i < SIZE; ++i) {
      real partial = evaluate(point, i);
      printf("reverse %.17g\n", partial.second);
      printf("forward_over_reverse %.17g\n", partial.mixed);
      printf("reverse_over_forward %.17g\n", partial.mixed);
      printf("reverse_over_reverse %.17g\n", partial.mixed);
    }
  }
}
