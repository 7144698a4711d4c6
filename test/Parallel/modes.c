// Second derivatives, split mode and vector mode of a parallel function.
// RUN: %serial
// RUN: %openmp -O2 && %t < %t.expected
// RUN: env OMP_DYNAMIC=true OMP_THREAD_LIMIT=3 %t < %t.expected
// RUN: %races

#include "Inputs/compare.h"

extern int enzyme_width;

static double f(double *x, int n) {
  double *y = (double *)calloc(n, sizeof(double)), product = 1, total = 0;
  double gain = x[1] * x[2];
#pragma omp parallel firstprivate(gain)
  {
#pragma omp for
    for (int i = 1; i < n; ++i)
      y[i] = gain * sin(x[i] * x[i - 1]);
#pragma omp for reduction(* : product) schedule(dynamic, 4)
    for (int i = 0; i < n; ++i) {
      product *= 1 + (y[i] * y[n - 1 - i] / n);
#pragma omp atomic
      total += y[i] * x[0];
    }
  }
  free(y);
  return product * total;
}

static void gradient(double *x, double *out, int n) {
  __enzyme_autodiff((void *)f, enzyme_dup, x, out, n);
}

static double slope(double *x, int n) {
  double *out = (double *)calloc(n, sizeof(double)), sum = 0;
  gradient(x, out, n);
  for (int i = 0; i < n; ++i)
    sum += out[i] * (1 + (i % 3));
  free(out);
  return sum;
}
DERIVE(slope)

static double tangent(double *x, int n) {
  double *direction = (double *)malloc(n * sizeof(double));
  for (int i = 0; i < n; ++i)
    direction[i] = 1 + (i % 3);
  double result = __enzyme_fwddiff((void *)f, enzyme_dup, x, direction, n);
  free(direction);
  return result;
}
DERIVE(tangent)

static void store(double *x, double *y, int n) { *y = f(x, n); }

// The second half runs where OpenMP would give it another number of threads.
static void split(double *x, double *out, int n) {
  double y, seed = 1;
  void *tape = __enzyme_augmentfwd((void *)store, enzyme_dup, x, out,
                                   enzyme_dup, &y, &seed, n);
#ifdef _OPENMP
  omp_set_num_threads(5);
#endif
  __enzyme_reverse((void *)store, enzyme_dup, x, out, enzyme_dup, &y, &seed, n,
                   tape);
}

static void wide(double *x, double *out, int n) {
  double y, seeds[2] = {1, 2}, *other = (double *)calloc(n, sizeof(double));
  __enzyme_autodiff((void *)store, enzyme_width, 2, enzyme_dup, x, out, other,
                    enzyme_dup, &y, &seeds[0], &seeds[1], n);
  for (int i = 0; i < n; ++i)
    out[i] = (out[i] + other[i]) / 3;
  free(other);
}

// Each of the caller's threads makes requests of its own.
static void inside(double *x, double *out, int n) {
#pragma omp parallel for
  for (int k = 0; k < 4; ++k) {
    double *own = (double *)calloc(n, sizeof(double));
    gradient(x, own, n);
#pragma omp critical
    for (int i = 0; i < n; ++i)
      out[i] += own[i] / 4;
    free(own);
  }
}

int main(void) {
  check_slope(50);
  check_tangent(50);
  compare("split", split, f, 50);
  compare("wide", wide, f, 50);
  compare("inside", inside, f, 50);
  return failures != 0;
}
