// Loops that OpenMP shares out, and their reductions and private variables.
// RUN: %serial
// RUN: %openmp -O0 && %t < %t.expected
// RUN: %openmp -O2 && %t < %t.expected
// RUN: %races

#include "Inputs/compare.h"

static double schedules(double *x, int n) {
  double a = 0, b = 0, c = 0, d = 0;
#pragma omp parallel
  {
#pragma omp for schedule(static) reduction(+ : a) nowait
    for (int i = 1; i < n; ++i)
      a += sin(x[i] * x[i - 1]);
#pragma omp for schedule(static, 7) reduction(+ : b)
    for (long i = n - 1; i >= 0; i -= 2)
      b += x[i] * x[0];
#pragma omp for schedule(dynamic, 16) reduction(+ : c) nowait
    for (unsigned i = 0; i < (unsigned)n; ++i)
      c += x[i] * x[(i + 1) % n];
#pragma omp for schedule(guided) reduction(+ : d)
    for (size_t i = 0; i < (size_t)n; ++i)
      d += x[i] / x[n - 1 - i];
  }
  return a + (2 * b) + (3 * c) + (4 * d);
}
DERIVE(schedules)

static double collapsed(double *x, int n) {
  int side = (int)sqrt(n);
  double *y = (double *)calloc(n, sizeof(double)), sum = 0;
#pragma omp parallel for collapse(2)
  for (int i = 1; i < side - 1; ++i)
    for (int j = 1; j < side - 1; ++j)
      y[(i * side) + j] = (x[((i - 1) * side) + j] * x[((i + 1) * side) + j]) -
                          (x[(i * side) + j - 1] * x[(i * side) + j + 1]);
#pragma omp parallel for simd reduction(+ : sum) if (n > 100)
  for (int i = 0; i < n; ++i)
    sum += y[i] * y[i];
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; ++i)
    sum += y[i] * x[i];
  free(y);
  return sum;
}
DERIVE(collapsed)

static double reductions(double *x, int n) {
  double product = x[1], least = 10, most = -10, bins[4] = {x[2], 0, 0, 0};
  int width = 3 + (n % 3);
  double *peaks = (double *)calloc(width, sizeof(double));
#pragma omp parallel for reduction(* : product) reduction(min : least)         \
    reduction(max : most) reduction(+ : bins) reduction(max : peaks[ : width])
  for (int i = 0; i < n; ++i) {
    product *= 1 + ((x[i] - 0.8) / n);
    least = fmin(least, x[i] + (0.01 * i));
    if (x[i] * i > most)
      most = x[i] * i;
    bins[i % 4] += x[i] * x[i] / n;
    peaks[i % width] = fmax(peaks[i % width], x[i] - (0.01 * i));
  }
  double sum = (product * least) + (most / n) + (bins[0] * bins[1]) + bins[3];
  for (int k = 0; k < width; ++k)
    sum += peaks[k] * peaks[k];
  free(peaks);
  return sum;
}
DERIVE(reductions)

static double privates(double *x, int n) {
  double gain = x[0] * x[1], last = 0, scratch[3], sum = 0;
  double weights[3] = {x[2], x[3] * x[3], 1};
#pragma omp parallel for private(scratch) firstprivate(gain, weights)          \
    lastprivate(last) reduction(+ : sum) num_threads(3)
  for (int i = 0; i < n; ++i) {
    for (int k = 0; k < 3; ++k)
      scratch[k] = weights[k] * x[(i + k) % n];
    last = gain * scratch[i % 3] * scratch[(i + 1) % 3];
    sum += last;
  }
  return sum * last;
}
DERIVE(privates)

int main(void) {
  for (int n = 36; n < 5000; n = (n * 100) + 1) {
    check_schedules(n);
    check_collapsed(n);
    check_reductions(n);
    check_privates(n);
  }
  return failures != 0;
}
