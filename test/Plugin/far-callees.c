// In a huge program, a small function that the caller passes in is still
// differentiated, and a large one stops the program.
// RUN: %clang -O0 -g -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t
// RUN: not %t large 2>&1 | FileCheck %s
// RUN: not %t large global 2>&1 | FileCheck %s --check-prefix=GLOBAL

#include "check.h"

double __enzyme_autodiff(void *, ...);
extern int enzyme_const;

#define TEN(step) step step step step step step step step step step
#define STEP x = (((x * x) + 0.5) * x + 0.25) * 0.5 * x + 0.125;

// NOLINTNEXTLINE(readability-function-size): its size is what is tested.
static double large(double x) {
  TEN(TEN(TEN(TEN(STEP STEP STEP))))
  return x;
}

static double small(double x) { return x * x; }

#define OTHER(name)                                                            \
  static double name(double x) { return x + 1; }                               \
  double (*name##_address)(double) = name;
#define FOUR(make, name) make(name##0) make(name##1) make(name##2) make(name##3)
#define SIXTEEN(name)                                                          \
  FOUR(OTHER, name##0)                                                         \
  FOUR(OTHER, name##1) FOUR(OTHER, name##2) FOUR(OTHER, name##3)
#define MANY(name)                                                             \
  SIXTEEN(name##0) SIXTEEN(name##1) SIXTEEN(name##2) SIXTEEN(name##3)
MANY(a);
MANY(b);
MANY(c);
MANY(d);

static double (*const table[])(double) = {small, large};

static double apply(double (*f)(double), double x) {
  // CHECK: :[[@LINE+1]]:{{.*}}active data reaches an indirect call
  return 3 * f(x);
}

static double shared;

static double share(double (*f)(double), double x) {
  shared = x;
  // GLOBAL: :[[@LINE+1]]:{{.*}}may use the global 'shared'
  return f(1.0) + shared;
}

int main(int argc, char **argv) {
  if (argc > 2)
    return __enzyme_autodiff((void *)share, enzyme_const, table[argc - 2],
                             0.5) == 0;
  CHECK_CLOSE(
      __enzyme_autodiff((void *)apply, enzyme_const, table[argc - 1], 0.5), 3,
      0);
}
