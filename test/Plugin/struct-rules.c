// Custom rules of functions that return structs. They are wrong on purpose.
// RUN: %run-c --levels=O0,O2 %s

#include "check.h"
#include <complex.h>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

// Two registers, and a tape.
typedef struct {
  double a, b;
} Two;
typedef struct {
  Two value, tangent;
} TwoDual;
typedef struct {
  void *tape;
  Two value;
} TwoTaped;
Two two(double x) { return (Two){x, 2 * x}; }
TwoDual twoForward(double x, double dx) {
  return (TwoDual){two(x), {3 * dx, 5 * dx}};
}
TwoTaped twoAugment(double x) { return (TwoTaped){(void *)3, two(x)}; }
double twoReverse(double x, Two seed, void *tape) {
  return (double)(long)tape * seed.a + 5 * seed.b;
}
void *__enzyme_register_derivative_two[] = {two, twoForward};
void *__enzyme_register_gradient_two[] = {two, twoAugment, twoReverse};
static double usesTwo(double x, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += two(x).a * two(x + i).b + two(i).a;
  return sum;
}

// Three floats, which are shorter than their registers; and no tape.
typedef struct {
  float a, b, c;
} Floats;
typedef struct {
  Floats value, tangent;
} FloatsDual;
Floats floats(float x) { return (Floats){x, 1, 2}; }
FloatsDual floatsForward(float x, float dx) {
  return (FloatsDual){floats(x), {dx, 2 * dx, 3 * dx}};
}
Floats floatsAugment(float x) { return floats(x); }
float floatsReverse(float x, Floats seed) {
  return seed.a + 2 * seed.b + 3 * seed.c;
}
void *__enzyme_register_derivative_floats[] = {floats, floatsForward};
void *__enzyme_register_gradient_floats[] = {floats, floatsAugment,
                                             floatsReverse};
static double usesFloats(double x) {
  Floats y = floats((float)x);
  return y.a * y.c + 10 * y.b;
}

// In memory, with a tape that is a double, and three gradients.
typedef struct {
  double a, b, c;
} Three;
typedef struct {
  Three value, tangent;
} ThreeDual;
typedef struct {
  double tape;
  Three value;
} ThreeTaped;
Three three(double x, double y, double z) { return (Three){x, y, z}; }
ThreeDual threeForward(double x, double dx, double y, double dy, double z,
                       double dz) {
  return (ThreeDual){three(x, y, z), {7 * dx, dy, 0}};
}
ThreeTaped threeAugment(double x, double y, double z) {
  return (ThreeTaped){7, three(x, y, z)};
}
Three threeReverse(double x, double y, double z, Three seed, double tape) {
  return (Three){tape * seed.a, seed.b, 0};
}
void *__enzyme_register_derivative_three[] = {three, threeForward};
void *__enzyme_register_gradient_three[] = {three, threeAugment, threeReverse};
static double usesThree(double x) {
  Three y = three(x, x, x);
  return y.a + y.b * y.c;
}

// A library function that has a rule of ours too.
TwoDual csinForward(double re, double dre, double im, double dim) {
  double complex value = csin(re + im * I);
  return (TwoDual){{creal(value), cimag(value)}, {dim, 4 * dre}};
}
void *__enzyme_register_derivative_csin[] = {csin, csinForward};
static double usesComplex(double x) { return cimag(csin(x)); }

// A value before its tape, which return in the same registers either way.
typedef struct {
  double value;
  void *tape;
} Swapped;
Swapped __enzyme_augmentfwd(void *, ...);
double __enzyme_reverse(void *, ...);
double late(double x) { return x; }
Swapped lateAugment(double x) { return (Swapped){x, (void *)6}; }
double lateReverse(double x, double seed, void *tape) {
  return seed * (double)(long)tape;
}
void *__enzyme_register_gradient_late[] = {late, lateAugment, lateReverse};
static double usesLate(double x) { return x * late(x); }

int main(void) {
  double x = opaque(2);
  int n = opaque_int(2);
  CHECK_CLOSE(__enzyme_autodiff(usesTwo, x, n), 50, 0);
  CHECK_CLOSE(__enzyme_fwddiff(usesTwo, x, 1.0, n), 50, 0);
  CHECK_CLOSE(__enzyme_autodiff(usesFloats, x), 28, 0);
  CHECK_CLOSE(__enzyme_fwddiff(usesFloats, x, 1.0), 28, 0);
  CHECK_CLOSE(__enzyme_autodiff(usesThree, x), 9, 0);
  CHECK_CLOSE(__enzyme_fwddiff(usesThree, x, 1.0), 9, 0);
  CHECK_CLOSE(__enzyme_fwddiff(usesComplex, x, 1.0), 4, 0);
  Swapped first = __enzyme_augmentfwd(usesLate, x);
  CHECK_CLOSE(first.value, 4, 0);
  CHECK_CLOSE(__enzyme_reverse(usesLate, x, 1.0, first.tape), 14, 0);
}
