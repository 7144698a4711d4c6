// The functions of <complex.h>, on both sides of their branch cuts.
// RUN: %run-c %s --levels=O0 --flags=-fno-builtin
// RUN: %run-c %s --levels=O1

#include "Inputs/orders.h"
#include <complex.h>

static double mix(double complex z) { return creal(z) + 0.3 * cimag(z); }

#define Z COMPLEX(double, 2 * x, 1.1 - x * x * x - 2 * x)
#define W COMPLEX(double, 0.5 + x * x, x)
#define LONG COMPLEX(long double, x, 1 - x * x)
#define OF(X, f) X(f, mix(f(Z)))
#define FUNCTIONS(X)                                                           \
  X(product, mix(Z *W))                                                        \
  X(quotient, mix(Z / W))                                                      \
  X(cpow, mix(cpow(Z, W)))                                                     \
  OF(X, cexp)                                                                  \
  OF(X, clog)                                                                  \
  OF(X, csqrt)                                                                 \
  OF(X, csin)                                                                  \
  OF(X, ccos)                                                                  \
  OF(X, ctan)                                                                  \
  OF(X, csinh)                                                                 \
  OF(X, ccosh)                                                                 \
  OF(X, ctanh)                                                                 \
  OF(X, casin)                                                                 \
  OF(X, cacos)                                                                 \
  OF(X, catan)                                                                 \
  OF(X, casinh)                                                                \
  OF(X, cacosh)                                                                \
  OF(X, catanh)                                                                \
  OF(X, cproj)                                                                 \
  OF(X, conj)                                                                  \
  OF(X, cabs)                                                                  \
  OF(X, carg)                                                                  \
  X(long_double, mix(cexpl(LONG) * LONG / (LONG + 2)) + cabsl(LONG))

CHECK_ALL(FUNCTIONS, -0.8, 0.73)
