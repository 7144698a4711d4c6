// Every real function, as a libm call and, without errno, as an intrinsic.
// RUN: %run-c %s --levels=O0 --flags=-fno-builtin
// RUN: %run-c %s --levels=O1 --flags=-fno-math-errno

#define _GNU_SOURCE
#include "Inputs/orders.h"

static double by_sincos(double x) {
  double s, c;
  sincos(x, &s, &c);
  return s + 2 * c;
}
static double by_frexp(double x) {
  int e;
  double m = frexp(9 * x, &e);
  return m * m * e;
}
static double by_modf(double x) {
  double w, part = modf(9 * x * x, &w);
  return part * (x + w);
}
static double by_remquo(double x) {
  int q;
  double r = remquo(9 * x, 1 + x * x, &q);
  return r * (q & 7);
}
static double by_lgamma_r(double x) {
  int sign;
  double v = lgamma_r(-x, &sign);
  return v * sign;
}

#define FUNCTIONS(X)                                                           \
  X(arithmetic, -x *(x + 2) / (3 - x))                                         \
  X(reciprocal, 2 / x)                                                         \
  X(fma, fma(x, 1 + x, x * x))                                                 \
  X(fmod, fmod(5 + x * x, x))                                                  \
  X(remainder, remainder(5 + x * x, x))                                        \
  X(fabs, fabs(x - 0.5) * x)                                                   \
  X(copysign, copysign(x *x, x - 0.5))                                         \
  X(nextafter, nextafter(x *x, x))                                             \
  X(fmax, fmax(x *x, 1 - x))                                                   \
  X(fmin, fmin(x *x, 1 - x))                                                   \
  X(fdim, fdim(x *x, 1 - x))                                                   \
  X(sqrt, sqrt(x))                                                             \
  X(cbrt, cbrt(x - 0.5))                                                       \
  X(hypot, hypot(x, 1 - 3 * x))                                                \
  X(pow, pow(x, 1 + x))                                                        \
  X(pow_base, pow(-x, opaque(3)))                                              \
  X(pow_exponent, pow(opaque(3), x))                                           \
  X(powi, __builtin_powi(x, opaque_int(-3)))                                   \
  X(ldexp, ldexp(x *x, opaque_int(3)))                                         \
  X(scalbln, scalbln(x *x, opaque_int(-5)))                                    \
  X(exp, exp(x))                                                               \
  X(exp2, exp2(x))                                                             \
  X(exp10, exp10(x))                                                           \
  X(expm1, expm1(x))                                                           \
  X(log, log(x))                                                               \
  X(log2, log2(x))                                                             \
  X(log10, log10(x))                                                           \
  X(log1p, log1p(x))                                                           \
  X(sin, sin(x))                                                               \
  X(cos, cos(x))                                                               \
  X(tan, tan(x))                                                               \
  X(asin, asin(x))                                                             \
  X(acos, acos(x))                                                             \
  X(atan, atan(x))                                                             \
  X(atan2, atan2(x - 0.5, -x * x))                                             \
  X(sinh, sinh(x))                                                             \
  X(cosh, cosh(x))                                                             \
  X(tanh, tanh(x))                                                             \
  X(asinh, asinh(x))                                                           \
  X(acosh, acosh(1 + x))                                                       \
  X(atanh, atanh(x))                                                           \
  X(erf, erf(x))                                                               \
  X(erfc, erfc(x))                                                             \
  X(tgamma, tgamma(5 * x))                                                     \
  X(tgamma_negative, tgamma(-5 * x))                                           \
  X(lgamma, lgamma(40 * x))                                                    \
  X(j0, j0(x))                                                                 \
  X(j1, j1(x))                                                                 \
  X(jn, jn(3, 5 * x))                                                          \
  X(y0, y0(x))                                                                 \
  X(y1, y1(x))                                                                 \
  X(yn, yn(2, 5 * x))                                                          \
  X(sincos, by_sincos(x))                                                      \
  X(frexp, by_frexp(x))                                                        \
  X(modf, by_modf(x))                                                          \
  X(remquo, by_remquo(x))                                                      \
  X(lgamma_r, by_lgamma_r(x))                                                  \
  X(steps, x * x *                                                             \
               (floor(x) + ceil(x) + trunc(x) + round(x) + rint(x) + logb(x) + \
                lround(x)))                                                    \
  X(long_double, tgammal(x) + powl(x, x) + j1l(x) + exp10l(x) + atan2l(x, 2))

CHECK_ALL(FUNCTIONS, 0.28, 0.73)
