// The checking mode finds wrong rules, and says where they show.
// RUN: env MLIR_AD_OPTIONS=check %clang -O2 -g -fpass-plugin=%plugin %s -lm -o %t
// RUN: %t 2>&1 | FileCheck %s --implicit-check-not=warning --implicit-check-not=called
// RUN: %clang -g -S -emit-llvm %s -o - | ad-opt --ad-pipeline=check --emit-llvm -o %t.ll
// RUN: %clang -w %t.ll -lm -o %t
// RUN: %t 2>&1 | FileCheck %s --implicit-check-not=warning --implicit-check-not=called

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double __enzyme_autodiff(void *, ...), __enzyme_fwddiff(void *, ...);
extern int enzyme_width, enzyme_const;
typedef struct {
  void *tape;
  double value;
} Recorded;
Recorded __enzyme_augmentfwd(void *, ...);
double __enzyme_reverse(void *, ...);

// The rules of `cube` are right only up to 10.
double cube(double x) { return x * x * x; }
static double slope(double x) { return x > 10 ? 0 : 3 * x * x; }
double cubeForward(double x, double dx) { return slope(x) * dx; }
void cubeAugment(double x) {}
double cubeReverse(double x, double seed) { return slope(x) * seed; }
void *__enzyme_register_derivative_cube[] = {cube, cubeForward};
void *__enzyme_register_gradient_cube[] = {cube, cubeAugment, cubeReverse};

// This rule forgets the last element.
double sum(const double *x, int n) {
  double total = 0;
  while (n--)
    total += x[n];
  return total;
}
double sumAugment(const double *x, double *dx, int n, int dn) {
  return sum(x, n);
}
void sumReverse(const double *x, double *dx, int n, int dn, double seed) {
  for (int i = 0; i < n - 1; i++)
    dx[i] += seed;
}
void *__enzyme_register_gradient_sum[] = {sum, sumAugment, sumReverse};

static double scalars(double a, double b) { return sin(a) + cube(b); }
static double arrays(const double *a, const double *b, int n) {
  return a[0] * a[1] + sum(b, n);
}

typedef struct Node {
  double value;
  struct Node *next;
} Node;
static void overwrites(Node *list, double *out) {
  puts("called");
  for (; list; list = list->next) {
    Node copy;
    memcpy(&copy, list, sizeof copy);
    *out++ = list->value = cube(copy.value);
  }
}

static double kinks(double a, double b) { return fabs(a) + fmax(a, b); }
static double single(double x) { return expf((float)x) * 3; }
static double plain(double x) { return exp(2 * x); }
static double first(double x) { return __enzyme_autodiff(plain, x); }
static double frees(double *x) {
  double value = *x * *x;
  free(x);
  return value;
}
static double stops(double x) {
  if (x == 1)
    exit(0);
  return x;
}
static void half(_Float16 *x) { *x = -*x; }

int main(void) {
  setvbuf(stdout, NULL, _IONBF, 0);
  // Each call is checked, and each outcome is reported once.
  // CHECK: arguments.c:[[@LINE+3]]:{{[0-9]+}}: note: the derivative of 'scalars' agrees with finite differences
  // CHECK: arguments.c:[[@LINE+2]]:{{[0-9]+}}: warning: the derivative of 'scalars' disagrees with finite differences in argument 2: the gradient of argument 2 (at 11) is 0, but they give 363
  for (int b = 8; b < 14; b++)
    __enzyme_autodiff(scalars, 1.0, (double)b);
  // CHECK: warning: {{.*}} in argument 2: the tangent of the result is 0, but they give 726
  __enzyme_fwddiff(scalars, enzyme_width, 2, 1.0, 1.0, 0.0, 11.0, 0.0, 2.0);
  // CHECK: warning: the derivative of 'scalars' disagrees with finite differences in argument 2
  __enzyme_reverse(scalars, 1.0, 11.0, 1.0,
                   __enzyme_augmentfwd(scalars, 1.0, 11.0).tape);

  static const double a[2] = {2, 3};
  double da[2] = {5, 5}, b[100] = {0}, db[100] = {0};
  // CHECK: warning: {{.*}} in argument 2: the gradient of element 99 of argument 2 (at 0) is 0, but they give 1
  __enzyme_autodiff(arrays, a, da, b, db, 100);
  // CHECK: 8 7 1 0
  printf("%g %g %g %g\n", da[0], da[1], db[0], db[99]);

  Node tail = {2}, head = {1, &tail}, dtail = {0}, dhead = {0, &dtail};
  double out[2], dout[2] = {1, 2};
  // CHECK: note: the derivative of 'overwrites' agrees
  // CHECK-NEXT: called
  __enzyme_autodiff(overwrites, &head, &dhead, out, dout);
  // CHECK: note: the derivative of 'overwrites' agrees
  // CHECK-NEXT: called
  __enzyme_fwddiff(overwrites, &head, &dhead, out, dout);
  // CHECK: warning: {{.*}} in argument 1: the gradient of a float behind argument 1 (at 512) is 0
  // CHECK-NEXT: called
  __enzyme_autodiff(overwrites, &head, &dhead, out, dout);

  // CHECK: note: the derivative of 'kinks' agrees
  __enzyme_autodiff(kinks, 0.0, 0.0);
  // CHECK: note: the derivative of 'single' agrees
  __enzyme_autodiff(single, 0.7);
  // CHECK: note: the derivative of 'plain' agrees
  // CHECK: note: the derivative of 'first' agrees
  __enzyme_fwddiff(first, first(0.1), 1.0);

  // CHECK: warning: the derivative of 'frees' is not checked: memory with a shadow goes out of sight in 'free'
  __enzyme_autodiff(frees, calloc(1, 8), calloc(1, 8));
  _Float16 narrow[2] = {0};
  // CHECK: warning: the derivative of 'half' is not checked: {{.*}} a float of an unusual width
  __enzyme_fwddiff(half, narrow, narrow + 1);
  // CHECK: warning: the derivative of 'stops' is not checked: it does not return
  __enzyme_autodiff(stops, 1.0);
}
