// A loop that cannot be run again gets a warning, and the right gradient.
// RUN: %clang -g -O2 -I%root/include -I%cases -fpass-plugin=%plugin %s -lm -o %t 2>&1 | FileCheck %s
// RUN: %t

#include "check.h"
#include <ad.h>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

static double outside(double x) {
  // CHECK-DAG: :[[@LINE+1]]:{{.*}}taped whole: no loop of this function is around
  ad_checkpoint(0);
  for (int i = 0; i < 9; ++i)
    x = sin(x);
  return x;
}

static double twice(double x) {
  for (int i = 0; i < 3; ++i) {
    ad_checkpoint(0);
    for (int j = 0; j < 3; ++j) {
      // CHECK-DAG: taped whole: it shares code with another such loop
      ad_checkpoint(0);
      x = sin(x);
    }
  }
  return x;
}

static double growing(double x) {
  double *last = malloc(sizeof *last);
  *last = x;
  for (int i = 0; i < 9; ++i) {
    ad_checkpoint(0);
    // CHECK-DAG: taped whole: this memory is allocated or freed in the loop
    double *next = malloc(sizeof *next);
    *next = sin(*last);
    free(last);
    last = next;
  }
  x = *last;
  free(last);
  return x;
}

static double inner(double x) {
  for (int i = 0; i < 9; ++i) {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}}taped whole: they serve neither split mode nor
    ad_checkpoint(0);
    x = sin(x);
  }
  return x;
}

static double slope(double x) { return __enzyme_autodiff((void *)inner, x); }

int main(void) {
  double x = 0.7, first = 1, second = 0;
  for (int i = 0; i < 9; ++i) {
    second = (second * cos(x)) - (first * first * sin(x));
    first *= cos(x);
    x = sin(x);
  }
  CHECK_CLOSE(__enzyme_autodiff((void *)outside, 0.7), first, 1e-13);
  CHECK_CLOSE(__enzyme_autodiff((void *)twice, 0.7), first, 1e-13);
  CHECK_CLOSE(__enzyme_autodiff((void *)growing, 0.7), first, 1e-13);
  CHECK_CLOSE(__enzyme_fwddiff((void *)slope, 0.7, 1.0), second, 1e-13);
}
