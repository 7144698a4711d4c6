// What a nest of loops reads many times is taped once per element.
// RUN: env MLIR_AD_OPTIONS=explain %clang -g -O2 -I%root/include -I%cases \
// RUN:   -fpass-plugin=%plugin %s -lm -o %t 2>&1 | FileCheck %s
// RUN: %t
// RUN: %clang -O0 -I%root/include -I%cases -fpass-plugin=%plugin %s -lm -o %t
// RUN: %t

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

extern int enzyme_const, enzyme_tape;
void __enzyme_autodiff(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
void __enzyme_reverse(void *, ...);

// At this size, a value per innermost iteration would take over 250 MiB.
enum { N = 1500, STEPS = 32 };

static double sum(const double *u, int n) {
  double total = 0;
  for (int i = 0; i < n; ++i)
    total += u[i] * (i % 3);
  return total;
}

static double swapped(const double *x, int n) {
  double *u = malloc(n * sizeof *u), *v = malloc(n * sizeof *v);
  memcpy(u, x, n * sizeof *u);
  for (int step = 0; step < STEPS; ++step) {
    // CHECK-DAG: once per run of the loop at line [[@LINE+1]]
    for (int i = 0; i < n; ++i) {
      double dot = 0;
      for (int j = 0; j < n; ++j)
        dot += u[j] * x[i + j];
      v[i] = u[i] + dot / n / STEPS;
    }
    double *old = u;
    u = v, v = old;
  }
  double total = sum(u, n);
  free(u), free(v);
  return total;
}

static double pairs(const double *x, int n) {
  double u[N], force[N] = {0};
  memcpy(u, x, n * sizeof *u);
  for (int step = 0; step < STEPS; ++step) {
    // CHECK-DAG: once per run of the loop at line [[@LINE+1]]
    for (int i = 0; i < n; ++i)
      for (int j = i + 1; j < n; ++j)
        force[j] += u[i] * u[j];
    for (int i = 0; i < n; ++i)
      u[i] += force[i] / n / STEPS / STEPS;
  }
  return sum(u, n);
}

static double halves(const double *x, int n) {
  double work[3 * N];
  memcpy(work, x, 2 * n * sizeof *x);
  for (int step = 0; step < STEPS; ++step) {
    // CHECK-DAG: once per run of the loop at line [[@LINE+1]]
    for (int i = 0; i < n; ++i) {
      double dot = 0;
      for (int j = 0; j < n; ++j)
        dot += work[i + j] * work[j];
      work[2 * n + i] = dot;
    }
    for (int i = 0; i < n; ++i)
      work[i] += work[2 * n + i] / n / STEPS;
  }
  return sum(work, n);
}

static double x[2 * N], direction[2 * N], dx[2 * N];

static int differs(double (*f)(const double *, int), int n) {
  double ends[2], moved[2 * N], slope = 0;
  for (int side = 0; side < 2; ++side) {
    for (int i = 0; i < 2 * N; ++i)
      moved[i] = x[i] + (side ? 1e-5 : -1e-5) * direction[i];
    ends[side] = f(moved, n);
  }
  for (int i = 0; i < 2 * N; ++i)
    slope += dx[i] * direction[i], dx[i] = 0;
  double expected = (ends[1] - ends[0]) / 2e-5;
  printf("%.12g %.12g\n", slope, expected);
  return !(fabs(slope - expected) <= 1e-7 * fabs(expected));
}

int main(void) {
  for (int i = 0; i < 2 * N; ++i)
    x[i] = drand48() - 0.3, direction[i] = drand48();
  static const int sizes[] = {1, 2, 7, N};
  int failures = 0;
  for (int k = 0; k < 4; ++k) {
    int n = sizes[k];
    __enzyme_autodiff(swapped, x, dx, enzyme_const, n);
    failures += differs(swapped, n);
    __enzyme_autodiff(pairs, x, dx, enzyme_const, n);
    failures += differs(pairs, n);
    __enzyme_autodiff(halves, x, dx, enzyme_const, n);
    failures += differs(halves, n);
    void *tape = __enzyme_augmentfwd(swapped, x, dx, enzyme_const, n);
    __enzyme_reverse(swapped, x, dx, enzyme_const, n, 1.0, tape);
    failures += differs(swapped, n);
  }
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld KiB\n", usage.ru_maxrss);
  return failures || usage.ru_maxrss > 64 << 10;
}
