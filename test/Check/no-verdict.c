// Where finite differences cannot be taken, the warning says why, and the
// program goes on.
// RUN: env MLIR_AD_OPTIONS=check %clang -O1 -w -fpass-plugin=%plugin %s -lm -o %t
// RUN: %t 2>&1 | FileCheck %s

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

double __enzyme_autodiff(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
extern int enzyme_noret;

static int self, forks = 1;

// Stands in for libc's.
pid_t fork(void) {
  pid_t _Fork(void);
  return forks ? _Fork() : -1;
}

static double needsItself(double x) {
  if (getpid() != self)
    _exit(0);
  return x * x;
}

static double same(double x) { return x; }
static double stopsInFork(double x, double seed) {
  if (getpid() != self)
    _exit(0);
  return seed;
}
void *__enzyme_register_gradient_same[] = {same, same, stopsInFork};

static double total(double *x, long n) {
  double sum = 0;
  for (long i = 0; i < n; i++)
    sum += x[i];
  return sum;
}

static double scan(double *x, long n) {
  void **pointers = (void **)(x + 1);
  for (long i = 0; i < n; i++)
    if (pointers[i])
      return 0;
  return *x * *x;
}

static double square(double x) { return x * x; }
static double cube(double x) { return x * x * x; }
static double first(double *x) { return *x * *x; }

int main(void) {
  self = getpid();
  // CHECK: 'needsItself' is not checked: it does not return, or needs a file
  __enzyme_autodiff(needsItself, 2.0);
  // CHECK: 'same' is not checked: its derivative does not return
  __enzyme_autodiff(same, 2.0);

  double x = 2;
  // CHECK: 'first' is not checked: its first half is given no shadows
  __enzyme_augmentfwd(first, enzyme_noret, &x, (double *)0);

  long many = 5000000;
  double *values = calloc(2 * many, sizeof *values);
  // CHECK: 'total' is not checked: it has more than four million inputs and outputs
  __enzyme_autodiff(total, values, values + many, many);
  free(values);

  many *= 2;
  values = calloc(2 * many, sizeof *values);
  // CHECK: 'scan' is not checked: it uses too much memory
  __enzyme_autodiff(scan, values, values + many, many - 1);
  free(values);

  forks = 0;
  // CHECK: 'square' is not checked: no process could be started
  __enzyme_autodiff(square, 2.0);

  setrlimit(RLIMIT_AS, &(struct rlimit){32 << 20, 32 << 20});
  // CHECK: 'cube' is not checked: memory ran out
  // CHECK: slope 12
  fprintf(stderr, "slope %g\n", __enzyme_autodiff(cube, 2.0));
}
