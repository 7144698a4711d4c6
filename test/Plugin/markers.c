// Every marker of the C interface, and the ways in which results come back.
// RUN: %run-c --levels=O0,O2 %s

#include "check.h"

extern int enzyme_primal_return, enzyme_const_return, enzyme_noret, enzyme_dupv;
extern int enzyme_interleave, enzyme_byref, enzyme_allocated;
extern int enzyme_runtime_activity, enzyme_strong_zero, enzyme_not_overwritten;

typedef struct {
  double a, b;
} Two;
typedef struct {
  float a, b;
} TwoFloats;
typedef struct {
  double a, b, c, d;
} Four;
typedef struct {
  void *tape;
  double *value, *shadow;
} RecordedPointer;

double __enzyme_autodiff(void *, ...);
Two __enzyme_autodiff_two(void *, ...);
Four __enzyme_autodiff_four(void *, ...);
TwoFloats __enzyme_autodiff_floats(void *, float, float);
double __enzyme_fwddiff(void *, ...);
Two __enzyme_fwddiff_two(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
RecordedPointer __enzyme_augmentfwd_pointer(void *, ...);
double __enzyme_reverse(void *, ...);
int __enzyme_augmentsize(void *, ...);
void __enzyme_free_caches(void *);
double __enzyme_call_inactive(void *, ...);
void __enzyme_double(void *, long);

static double product(double x, double y) { return x * x * y; }
static float narrow(float x, float y) { return x * x * y; }
static double cube(const double *x) {
  __enzyme_double((void *)x, sizeof *x);
  return *x * *x * *x;
}
static double squareInto(const double *x, double *y) { return *y = *x * *x; }
static double *squareInPlace(double *x) { return x[1] = x[0] * x[0], x + 1; }
static double half(double x) {
  return x * __enzyme_call_inactive(product, x, 1.0);
}

static void joined(double x, double y) {
  Two both = __enzyme_autodiff_two(product, &enzyme_primal_return, &enzyme_out,
                                   x, &enzyme_const, y);
  CHECK_CLOSE(both.a, 12, 0);
  CHECK_CLOSE(both.b, 12, 0);
  Four lanes = __enzyme_autodiff_four(product, enzyme_width, 2, x, y);
  CHECK_CLOSE(lanes.a + lanes.b, 24, 0);
  CHECK_CLOSE(lanes.c + lanes.d, 8, 0);
  TwoFloats floats = __enzyme_autodiff_floats(narrow, x, y);
  CHECK_CLOSE(floats.a, 12, 0);
  CHECK_CLOSE(floats.b, 4, 0);
  CHECK_CLOSE(__enzyme_autodiff(product, enzyme_runtime_activity,
                                enzyme_strong_zero, enzyme_byref, sizeof x,
                                enzyme_out, &x, enzyme_const, y),
              12, 0);
  CHECK_CLOSE(__enzyme_fwddiff(product, x, y, enzyme_interleave, 1.0, 10.0), 52,
              0);
  CHECK_CLOSE(__enzyme_autodiff(half, x), 4, 0);

  double directions[2] = {1, 10};
  both = __enzyme_fwddiff_two(cube, enzyme_width, 2, enzyme_dupv,
                              sizeof(double), &x, directions);
  CHECK_CLOSE(both.a, 12, 0);
  CHECK_CLOSE(both.b, 120, 0);

  double dx = 0, out, seed = 5;
  __enzyme_autodiff(squareInto, enzyme_const_return, &x, &dx, enzyme_dupnoneed,
                    &out, &seed);
  CHECK_CLOSE(dx, 20, 0);
}

static void split(double x) {
  double dx = 0;
  void *tape = __enzyme_augmentfwd(cube, enzyme_noret, enzyme_not_overwritten,
                                   enzyme_dup, &x, &dx);
  __enzyme_reverse(cube, enzyme_dup, &x, &dx, 2.0, tape);
  CHECK_CLOSE(dx, 24, 0);

  int size = __enzyme_augmentsize(cube, enzyme_dup);
  void *block = malloc(size);
  __enzyme_augmentfwd(cube, enzyme_allocated, size, enzyme_tape, block, &x,
                      &dx);
  for (int pass = 0; pass < 2; pass++)
    __enzyme_reverse(cube, enzyme_allocated, size, enzyme_tape, block,
                     enzyme_nofree, &x, &dx, 1.0);
  __enzyme_free_caches(block);
  free(block);
  CHECK_CLOSE(dx, 48, 0);

  double pair[2] = {x, 0}, shadow[2] = {0, 0};
  RecordedPointer run =
      __enzyme_augmentfwd_pointer(squareInPlace, pair, shadow);
  CHECK_CLOSE(*run.value, 4, 0);
  *run.shadow = 3;
  __enzyme_reverse(squareInPlace, pair, shadow, run.tape);
  CHECK_CLOSE(shadow[0], 12, 0);
}

int main(void) {
  joined(opaque(2), opaque(3));
  split(opaque(2));
}
