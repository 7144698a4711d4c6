// Kinks, singular points and extreme arguments, against closed forms.
// RUN: %run-c %s --levels=O0 --flags=-fno-builtin
// RUN: %run-c %s --levels=O1 --flags=-fno-math-errno

#define TOLERANCE 1e-13
#include "Inputs/orders.h"
#include <complex.h>

// The name, the point, the first and second derivatives, and the function.
#define POINTS(X)                                                              \
  X(fabs, 0, 0, 0, fabs(x))                                                    \
  X(tie, 1, 3, 2, fmax(x, x *x) + fmin(x, x * x))                              \
  X(max_nan, 3, 12, 4, fmax(opaque(NAN), x *x) + fmin(x * x, opaque(NAN)))     \
  X(zeroth_power, 0, 0, 0, pow(x, opaque(0)))                                  \
  X(first_power, 0, 1, 0, pow(x, opaque(1)))                                   \
  X(square, 0, 0, 2, pow(x, opaque(2)))                                        \
  X(integer_powers, 0, 1, 2,                                                   \
    __builtin_powi(x, opaque_int(0)) + __builtin_powi(x, opaque_int(1)) +      \
        __builtin_powi(x, opaque_int(2)))                                      \
  X(complex_square, 0, 0, 2, creal(cpow(COMPLEX(double, x, 0), opaque(2))))    \
  X(power_of_zero, 2, 0, 0, pow(opaque(0), x))                                 \
  X(negative_base, -2, 12, -12, pow(x, opaque(3)))                             \
  X(bessel, 0, 0.5, 0, j1(x))                                                  \
  X(expm1, -50, exp(-50), exp(-50), expm1(x))                                  \
  X(asinh, 1e200, 1e-200, 0, asinh(x))                                         \
  X(atan2, 1e200, 0.5e-200, 0, atan2(x, opaque(1e200)))                        \
  X(ldexp, 1, 1, 0, ldexp(x * 0x1p-515, opaque_int(1030)) * 0x1p-515)          \
  X(fmod, 0.1, -9, 0, fmod(opaque(1), x))                                      \
  X(digamma, 1, -0.57721566490153286, M_PI *M_PI / 6, lgamma(x))

#define DEFINE_AT(name, at, first, second, ...) DEFINE(name, __VA_ARGS__)
#define CHECK_AT(name, at, first, second, ...)                                 \
  check_exact(&name##_all, opaque(at), first, second);

POINTS(DEFINE_AT)
DEFINE(norm, hypot(x, 2 * x))

int main(void) {
  POINTS(CHECK_AT)
  // The slope of a norm is zero at the origin, where its curvature is undefined.
  CHECK_CLOSE(r_norm(opaque(0)), 0, 0);
  CHECK_CLOSE(f_norm(opaque(0)), 0, 0);
  return failures != 0;
}
