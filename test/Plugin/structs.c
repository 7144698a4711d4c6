// Structs as arguments and results, in registers and in memory.
// RUN: %run-c --levels=O0,O2 %s

#include "check.h"

extern int enzyme_primal_return;
typedef struct {
  double a, b;
} Two;
typedef struct {
  double a, b, c;
} Three;
typedef struct {
  float value;
  int count;
} Mixed;
typedef struct {
  Three value, tangent;
} Dual;

double __enzyme_autodiff(void *, ...);
Two __enzyme_autodiff_two(void *, ...);
double __enzyme_fwddiff(void *, ...);
Two __enzyme_fwddiff_two(void *, ...);
Dual __enzyme_fwddiff_dual(void *, ...);
Mixed __enzyme_fwddiff_mixed(void *, ...);

static double area(Two sides) { return sides.a * sides.b; }
static double volume(Three sides) {
  return sides.a *= sides.b, sides.a * sides.c;
}
static Two powers(double x) { return (Two){x * x, x * x * x}; }
static Three morePowers(double x) { return (Three){x, x * x, x * x * x}; }
static Mixed scale(Mixed in) {
  return (Mixed){in.value * in.value * in.count, in.count};
}

typedef struct {
  long count;
  long stride;
} Shape;
static double strided(const double *x, int first, Shape shape) {
  return x[first] * x[first + shape.stride] * shape.count;
}

int main(void) {
  double x = opaque(2);
  Two gradient = __enzyme_autodiff_two(area, (Two){x, 3});
  CHECK_CLOSE(gradient.a, 3, 0);
  CHECK_CLOSE(gradient.b, 2, 0);

  Three box = {x, 3, 5}, shadow = {0};
  __enzyme_autodiff(volume, enzyme_dup, box, &shadow);
  CHECK_CLOSE(shadow.a, 15, 0);
  CHECK_CLOSE(shadow.c, 6, 0);
  CHECK_CLOSE(__enzyme_fwddiff(volume, enzyme_dup, box, (Three){1, 0, 1}), 21,
              0);

  CHECK_CLOSE(__enzyme_autodiff(powers, x), 16, 0);
  CHECK_CLOSE(__enzyme_fwddiff_two(powers, x, 1.0).b, 12, 0);

  Three seed = {1, 10, 100};
  CHECK_CLOSE(__enzyme_autodiff(morePowers, &seed, x), 1241, 0);
  Dual dual = __enzyme_fwddiff_dual(morePowers, enzyme_primal_return, x, 1.0);
  CHECK_CLOSE(dual.value.c, 8, 0);
  CHECK_CLOSE(dual.tangent.c, 12, 0);

  CHECK_CLOSE(
      __enzyme_fwddiff_mixed(scale, enzyme_dup, (Mixed){x, 3}, (Mixed){1, 0})
          .value,
      12, 0);

  // The markers push the struct out of the registers in which `strided` takes it.
  double values[3] = {x, 0, 7}, gradients[3] = {0};
  __enzyme_autodiff(strided, enzyme_dup, values, gradients, enzyme_const, 0,
                    (Shape){3, 2});
  CHECK_CLOSE(gradients[0], 21, 0);
}
