// Custom rules with each of Enzyme's signatures. They are wrong on purpose.
// RUN: %run-c --levels=O0,O2 %s

#include "check.h"

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

// No tape, and an integer with its shadow.
double power(double x, int n) { return pow(x, n); }
double powerAugment(double x, int n, int dn) { return power(x, n); }
double powerReverse(double x, int n, int dn, double seed) {
  return seed * (n + dn);
}
void *__enzyme_register_gradient_power[] = {power, powerAugment, powerReverse};
static double usesPower(double x) { return 2 * power(x, 3); }

// A tape that is not a pointer, and a result in memory.
typedef struct {
  double a, b, c;
} Tape;
void store(const double *x, double *y) { *y = *x; }
Tape storeAugment(const double *x, double *dx, double *y, double *dy) {
  store(x, y);
  return (Tape){1, 2, *x};
}
void storeReverse(const double *x, double *dx, double *y, double *dy,
                  Tape tape) {
  *dx += *dy * (tape.b + tape.c);
  *dy = 0;
}
void storeForward(const double *x, const double *dx, double *y, double *dy) {
  *y = *x, *dy = 7 * *dx;
}
void *__enzyme_register_gradient_store[] = {store, storeAugment, storeReverse};
void *__enzyme_register_derivative_store[] = {store, storeForward};
static double usesStore(double x) {
  double y;
  store(&x, &y);
  return 3 * y;
}

// Floats, which the ABI packs into one register.
typedef struct {
  float first, second;
} Floats;
float mix(float x, float y) { return x + y; }
Floats mixAugment(float x, float y) { return (Floats){x * y, x + y}; }
Floats mixReverse(float x, float y, float seed, float tape) {
  return (Floats){seed * tape, seed};
}
Floats mixForward(float x, float dx, float y, float dy) {
  return (Floats){x + y, 2 * dx + 3 * dy};
}
void *__enzyme_register_gradient_mix[] = {mix, mixAugment, mixReverse};
void *__enzyme_register_derivative_mix[] = {mix, mixForward};
static double usesMix(double x) { return mix(x, x); }

typedef struct {
  void *tape;
  double value;
} Recorded;
double halves(double x) { return x; }
Recorded halvesAugment(double x) { return (Recorded){(void *)9, x}; }
double halvesForward(double x, double dx, void *tape) {
  return dx * (long)tape;
}
void *__enzyme_register_splitderivative_halves[] = {halves, halvesAugment,
                                                    halvesForward};

// Rules that leave the value to the function, for one that may be an intrinsic.
void floorAugment(double x) {}
double floorReverse(double x, double seed) { return seed; }
double floorForward(double x, double dx) { return dx; }
void *__enzyme_register_gradient_floor[] = {floor, floorAugment, floorReverse};
void *__enzyme_register_derivative_floor[] = {floor, floorForward};
static double usesFloor(double x) { return x * floor(x + 1.5); }

double rough(double x) { return x; }
void *__enzyme_function_like[] = {rough, "log1p"};

double lastSeen;
void *__enzyme_inactive_global = &lastSeen;
static double usesGlobal(double x) { return lastSeen = x, lastSeen * x; }

int main(void) {
  double x = opaque(2);
  CHECK_CLOSE(__enzyme_autodiff(usesPower, x), 12, 0);
  CHECK_CLOSE(__enzyme_autodiff(usesStore, x), 12, 0);
  CHECK_CLOSE(__enzyme_fwddiff(usesStore, x, 1.0), 21, 0);
  CHECK_CLOSE(__enzyme_autodiff(usesMix, x), 5, 0);
  CHECK_CLOSE(__enzyme_fwddiff(usesMix, x, 1.0), 5, 0);
  CHECK_CLOSE(__enzyme_fwddiff(halves, x, 1.0), 9, 0);
  CHECK_CLOSE(__enzyme_autodiff(usesFloor, x), 5, 0);
  CHECK_CLOSE(__enzyme_fwddiff(usesFloor, x, 1.0), 5, 0);
  CHECK_CLOSE(__enzyme_autodiff(rough, x), 1.0 / 3, 1e-15);
  CHECK_CLOSE(__enzyme_autodiff(usesGlobal, x), 2, 0);
}
