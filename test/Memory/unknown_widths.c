// Where only the caller knows what its bytes are, the program stops rather than
// guess.
// RUN: %clang -O2 -g -fpass-plugin=%plugin %s -o %t
// RUN: not %t 2>&1 | FileCheck %s --check-prefix=SEEDS
// RUN: %t union
// RUN: %clang -O2 -g -fpass-plugin=%plugin -DTHIRD %s -o %t
// RUN: not %t union 2>&1 | FileCheck %s --check-prefix=UNION
#include <string.h>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

struct body {
  float position[4];
  int count;
  double velocity[4];
};

static double speed(const double *velocity, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++)
    sum += velocity[i];
  return sum;
}

static double report(const struct body *body, float *out) {
  // SEEDS: :[[@LINE+1]]:{{.*}}error: cannot add the derivatives of bytes that may hold floats or a double
  memcpy(out, body->position, sizeof body->position);
  return speed(body->velocity, body->count);
}

union cell {
  double real;
  double *pointer;
};

static double retype(double *x, volatile union cell *cell) {
  // UNION: :[[@LINE+1]]:{{.*}}error: this pointer replaces a seed
  cell->pointer = x;
  cell->real = *cell->pointer * 2;
  return 0;
}

static double slope(double x, union cell *cell, union cell *seed) {
  double dx = 0;
  __enzyme_autodiff((void *)retype, &x, &dx, cell, seed);
  return dx;
}

#ifdef THIRD
static double curvature(double x, union cell *cells) {
  double __enzyme_fwddiff_value(void *, ...);
  return __enzyme_fwddiff_value((void *)slope, x, 1.0, cells, cells + 1,
                                cells + 2, cells + 3);
}
#endif

int main(int argc, char **argv) {
  struct body body = {{1, 2, 3, 4}, argc}, dbody = {{1, 1, 1, 1}};
  float out[4], seeds[4] = {1, 1, 1, 1};
  double x = 1;
  union cell cell = {0}, seed = {1};
  if (argc > 1) {
#ifdef THIRD
    union cell cells[4] = {0}, dcells[4] = {0};
    cells[2].real = 1;
    __enzyme_fwddiff((void *)curvature, x, 1.0, cells, dcells);
#else
    return slope(x, &cell, &seed) != 2;
#endif
  } else {
    __enzyme_autodiff((void *)report, &body, &dbody, out, seeds);
  }
}
