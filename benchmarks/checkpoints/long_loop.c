// The time and memory of a long loop's gradient under a budget.
// usage: long_loop [BUDGET in MiB]

#include <ad.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { Cells = 10000, Steps = 100000 };

static double simulate(const double *x, size_t n, void *budget) {
  double *u = malloc(n * sizeof *u), *next = malloc(n * sizeof *u), sum = 0;
  memcpy(u, x, n * sizeof *u);
  for (int t = 0; t < Steps; ++t) {
    ad_checkpoint(*(size_t *)budget);
    next[0] = u[0], next[n - 1] = u[n - 1];
    for (size_t i = 1; i < n - 1; ++i)
      next[i] = u[i] + (0.2 * (u[i - 1] - (2 * u[i]) + u[i + 1])) -
                (1e-5 * u[i] * u[i] * u[i]);
    double *old = u;
    u = next, next = old;
  }
  for (size_t i = 0; i < n; ++i)
    sum += u[i] * u[i];
  free(u), free(next);
  return sum;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (1e-9 * (double)time.tv_nsec);
}

int main(int argc, char **argv) {
  static double x[Cells], gradient[Cells];
  static volatile size_t cells = Cells;
  size_t budget = (argc > 1 ? strtoul(argv[1], 0, 10) : 64) << 20;
  double primal = INFINITY, reverse = INFINITY, ends[2], slope = 0;
  for (int side = 0; side < 2; ++side) {
    for (int i = 0; i < Cells; ++i)
      x[i] = 1 + sin(1e-3 * i) + (side ? 1e-6 : -1e-6);
    double start = now();
    ends[side] = simulate(x, cells, &budget);
    double middle = now();
    ad_gradient(simulate, x, cells, &budget, gradient);
    primal = fmin(primal, middle - start);
    reverse = fmin(reverse, now() - middle);
  }
  for (int i = 0; i < Cells; ++i)
    slope += gradient[i];
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("primal %.3f s, gradient %.3f s, ratio %.2f, peak memory %ld MiB\n",
         primal, reverse, reverse / primal, usage.ru_maxrss >> 10);
  return !(fabs(((ends[1] - ends[0]) / 2e-6) - slope) <= 1e-5 * fabs(slope));
}
