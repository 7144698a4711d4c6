// The report on a C program, from the plugin and from ad-opt.

// RUN: env MLIR_AD_OPTIONS=explain %clang -g -O2 -fpass-plugin=%plugin -c %s \
// RUN:   -o %t.o 2>&1 | FileCheck %s
// RUN: %clang -g -S -emit-llvm %s -o %t.ll
// RUN: ad-opt %t.ll --ad-explain | FileCheck %s

// Asking changes nothing.
// RUN: %clang -g -O2 -fpass-plugin=%plugin -c %s -o %t.plain.o
// RUN: cmp %t.o %t.plain.o

// RUN: rm -rf %t.pages && mkdir %t.pages
// RUN: env MLIR_AD_OPTIONS=explain=%t.pages %clang -fpass-plugin=%plugin -c %s \
// RUN:   -o %t.o
// RUN: FileCheck %s --check-prefix=BARE < %t.pages/model.c.html
// BARE: compile with -g for source lines

// RUN: not env MLIR_AD_OPTIONS=explain=%t.absent/report %clang -c %s -o %t.o \
// RUN:   -fpass-plugin=%plugin 2>&1 | FileCheck %s --check-prefix=UNWRITABLE
// UNWRITABLE: error: cannot write the explanation

#include <math.h>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);
double __enzyme_ignore_derivatives(double);
extern int enzyme_const;

__attribute__((annotate("enzyme_inactive"))) static double noise(double x) {
  return 1e-3 * x;
}

static double model(const double *x, int n, double rounded, double counted,
                    double stopped, double hidden, double compared,
                    double logged, double *log, double unused) {
  double state = 1;
  for (int i = 0; i < n; i++) {
    double wave = sin(x[i]);
    state = tanh(state * wave);
  }
  while (state < 10)
    state = state * state + 1;
  state += floor(rounded);
  state += (int)counted;
  state *= __enzyme_ignore_derivatives(stopped);
  state += noise(hidden);
  if (compared > 0)
    state = sqrt(state);
  *log = 2 * logged;
  return state;
}

static double sum(const double *x, int n) {
  double total = 0;
  for (int i = 0; i < n; i++)
    total += x[i] * x[i] * x[i];
  return total;
}

void run(double *x, double *dx, int n, double a, double *log) {
  __enzyme_autodiff((void *)model, x, dx, n, a, a, a, a, a, a, enzyme_const,
                    log, a);
  __enzyme_autodiff((void *)sum, x, dx, n);
  *log = __enzyme_fwddiff((void *)sum, x, dx, n);
}

// CHECK: == Reverse mode of 'model', requested at {{.*}}model.c:
// CHECK-NEXT: Argument 1 reaches an output.
// CHECK-NEXT: Argument 3 reaches no output{{.*}} ends at line [[#FLOOR:]].
// CHECK-NEXT: Argument 4 reaches no output{{.*}} ends at line [[#FLOOR+1]].
// CHECK-NEXT: Argument 5 reaches no output{{.*}} ends at line [[#FLOOR+2]].
// CHECK-NEXT: Argument 6 reaches no output{{.*}} ends at line [[#FLOOR+3]].
// CHECK-NEXT: Argument 7 reaches no output{{.*}} ends at line [[#FLOOR+4]].
// CHECK-NEXT: Argument 8 reaches no output{{.*}} ends at line [[#FLOOR+6]].
// CHECK-NEXT: Argument 9 is const
// CHECK-NEXT: Argument 10 reaches no output{{.*}} it is not used.
// CHECK-NEXT: The tape takes [[#BYTES:]] bytes per iteration at line [[#FOR:]]
// CHECK: model.c:[[#FOR]]: for (int i = 0; i < n; i++) {
// CHECK: taped: this loop stores [[#BYTES]] bytes per iteration
// CHECK: state = tanh(state * wave);
// CHECK-NEXT: active: depends on argument 1, through line [[#FOR+1]]
// CHECK: its count is not known before it starts
// CHECK: model.c:[[#FLOOR]]: state += floor(rounded);
// CHECK: zero: 'floor' has derivative zero
// CHECK: zero: 'fptosi' gives an integer
// CHECK: zero: the derivative is stopped here
// CHECK: zero: 'noise' is marked inactive
// CHECK: zero: a comparison has derivative zero
// CHECK: check: tests for zero
// CHECK: zero: the value is stored in memory without a shadow

// CHECK: == Reverse mode of 'sum'
// CHECK: The tape does not grow with the input.
// CHECK: recomputed: the reverse sweep runs 'fmul'
// CHECK-NEXT: reloaded: read again from memory

// CHECK: == Forward mode of 'sum'
// CHECK: Forward mode needs no tape.
