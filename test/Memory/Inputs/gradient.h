// Checks a function of four doubles in both modes against central differences.
#ifndef TEST_MEMORY_GRADIENT_H
#define TEST_MEMORY_GRADIENT_H

#include "check.h"

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

#define CHECK_GRADIENT(function, step, tolerance)                              \
  do {                                                                         \
    double x[4] = {opaque(0.7), opaque(-1.3), opaque(0.4), opaque(1.9)};       \
    double gradient[4] = {0}, direction[4] = {1, 0.5, -2, 0.25}, along = 0;    \
    int n = opaque_int(4);                                                     \
    puts(#function);                                                           \
    __enzyme_autodiff((void *)function, enzyme_dup, x, gradient, n);           \
    for (int i = 0; i < 4; i++) {                                              \
      double want;                                                             \
      CENTRAL_DIFFERENCE(want, function(x, n), x[i], step);                    \
      CHECK_CLOSE(gradient[i], want, tolerance);                               \
      along += want * direction[i];                                            \
    }                                                                          \
    CHECK_CLOSE(                                                               \
        __enzyme_fwddiff((void *)function, enzyme_dup, x, direction, n),       \
        along, tolerance);                                                     \
  } while (0)

#endif
