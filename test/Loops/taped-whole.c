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

static double same(double x) { return x; }
static double sameReverse(double x, double seed) { return seed; }
void *__enzyme_register_gradient_same[] = {same, same, sameReverse};

static double ruled(double x) {
  for (int i = 0; i < 9; ++i) {
    ad_checkpoint(0);
    // CHECK-DAG: taped whole: threads, messages, custom rules and handlers of exceptions cannot be run again
    x = sin(same(x));
  }
  return x;
}

static volatile int one = 1;

static double resized(double x) {
  // CHECK-DAG: taped whole: its memory cannot be kept until the reverse sweep
  double *state = malloc(sizeof *state);
  *state = x;
  for (int i = 0; i < 9; ++i) {
    ad_checkpoint(0);
    state[one - 1] = sin(*state);
  }
  state = realloc(state, 2 * sizeof *state);
  x = *state;
  free(state);
  return x;
}

// Weak, so that its body does not count.
__attribute__((weak, annotate("enzyme_inactive"))) void peek(double *state) {}

static double scanned(double x) {
  double state[2] = {0, x};
  for (int i = 0; i < 9; ++i) {
    ad_checkpoint(0);
    // CHECK-DAG: taped whole: a function without a body may change this memory
    peek(state);
    state[one] = sin(state[one] + state[0]);
  }
  return state[1];
}

static double unrepeated(double x) {
  volatile double state = x;
  for (int i = 0; i < 9; ++i) {
    ad_checkpoint(0);
    // CHECK-DAG: taped whole: snapshots cannot tell which memory this touches
    state = sin(state);
  }
  return state;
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
  CHECK_CLOSE(__enzyme_autodiff((void *)ruled, 0.7), first, 1e-13);
  CHECK_CLOSE(__enzyme_autodiff((void *)resized, 0.7), first, 1e-13);
  CHECK_CLOSE(__enzyme_autodiff((void *)scanned, 0.7), first, 1e-13);
  CHECK_CLOSE(__enzyme_autodiff((void *)unrepeated, 0.7), first, 1e-13);
  CHECK_CLOSE(__enzyme_fwddiff((void *)slope, 0.7, 1.0), second, 1e-13);
}
