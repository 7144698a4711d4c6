// Single precision, whose complex numbers are passed as vectors.
// RUN: %run-c %s --levels=O1

#define _GNU_SOURCE
#define STEP 1e-2
#define TOLERANCE 1e-3
#include "Inputs/orders.h"
#include <complex.h>

static float by_sincos(float x) {
  float s, c;
  sincosf(x, &s, &c);
  return s + 2 * c;
}

#define Z COMPLEX(float, x, 1 - x * x)
#define FUNCTIONS(X)                                                           \
  X(real, erff(x) + lgammaf(x) + j0f(x) + powf(x, x) + modff(x, &(float){0}) + \
              by_sincos(x))                                                    \
  X(product, crealf(Z *COMPLEX(float, 2, x) / COMPLEX(float, x, 3)))           \
  X(functions, cimagf(cexpf(Z) + cpowf(Z, Z)) + cabsf(Z) + cargf(Z))

CHECK_ALL(FUNCTIONS, 0.4, 0.73)
