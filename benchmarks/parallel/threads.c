// The speed-up of three kernels and of their gradients on several threads.
// usage: threads [THREADS [SECONDS per kernel]]

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

void __enzyme_autodiff(void *, ...);

enum { Side = 512, Steps = 4, Terms = 1 << 20, Bodies = 1024 };

static void stencil(const double *x, double *work, double *out) {
  double *from = work, *to = work + ((long)Side * Side), sum = 0;
#pragma omp parallel for
  for (int i = 0; i < Side * Side; ++i)
    from[i] = to[i] = x[i];
  for (int t = 0; t < Steps; ++t) {
#pragma omp parallel for
    for (int i = 1; i < Side - 1; ++i)
      for (int j = 1; j < Side - 1; ++j) {
        int at = (i * Side) + j;
        to[at] = from[at] + (0.1 * x[at] *
                             (from[at - 1] + from[at + 1] + from[at - Side] +
                              from[at + Side] - (4 * from[at])));
      }
    double *next = to;
    to = from;
    from = next;
  }
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < Side * Side; ++i)
    sum += from[i] * from[i];
  *out = sum;
}

static void reduction(const double *x, double *work, double *out) {
  (void)work;
  double sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 1; i < Terms; ++i)
    sum += exp(-x[0] * x[i] * x[i]);
  *out = log(sum);
}

static void pairs(const double *x, double *work, double *out) {
  (void)work;
  double sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (long i = 0; i < Bodies; ++i)
    for (long j = 0; j < Bodies; ++j) {
      double a = x[3 * i] - x[3 * j], b = x[(3 * i) + 1] - x[(3 * j) + 1];
      double c = x[(3 * i) + 2] - x[(3 * j) + 2];
      sum += 1 / sqrt(0.01 + (a * a) + (b * b) + (c * c));
    }
  *out = sum;
}

static double *x, *dx, *work, *dwork;
double out, seed;

#define RUN(kernel)                                                            \
  static void run_##kernel(int gradient) {                                     \
    seed = 1;                                                                  \
    if (gradient)                                                              \
      __enzyme_autodiff((void *)kernel, x, dx, work, dwork, &out, &seed);      \
    else                                                                       \
      kernel(x, work, &out);                                                   \
  }
RUN(stencil)
RUN(reduction)
RUN(pairs)

/// The four cases take turns, so that a busy machine slows them alike.
static void measure(const char *name, void (*run)(int), int threads,
                    double seconds) {
  double best[2][2] = {{INFINITY, INFINITY}, {INFINITY, INFINITY}};
  for (double end = omp_get_wtime() + seconds; omp_get_wtime() < end;)
    for (int which = 0; which < 4; ++which) {
      int gradient = which % 2, many = which / 2;
      omp_set_num_threads(many ? threads : 1);
      for (int repeat = 0; repeat < 4; ++repeat) {
        double start = omp_get_wtime();
        run(gradient);
        best[gradient][many] =
            fmin(best[gradient][many], 1e3 * (omp_get_wtime() - start));
      }
    }
  double primal = best[0][0] / best[0][1], gradient = best[1][0] / best[1][1];
  printf("%-10s %9.3f %9.2f %12.3f %9.2f %7.0f%%\n", name, best[0][0], primal,
         best[1][0], gradient, 100 * gradient / primal);
}

int main(int count, char **arguments) {
  int threads = count > 1 ? (int)strtol(arguments[1], 0, 10) : 2;
  double seconds = count > 2 ? strtod(arguments[2], 0) : 2;
  x = calloc(4L * Terms, sizeof(double));
  if (!x || threads < 1 || !(seconds > 0)) {
    fprintf(stderr, "usage: threads [THREADS [SECONDS]]\n");
    return 2;
  }
  dx = x + Terms;
  work = dx + Terms;
  dwork = work + Terms;
  for (int i = 0; i < Terms; ++i)
    x[i] = 1 + (0.5 * sin(i));
  printf("kernel     primal ms  speed-up  gradient ms  speed-up    share\n");
  measure("stencil", run_stencil, threads, seconds);
  measure("reduction", run_reduction, threads, seconds);
  measure("pairs", run_pairs, threads, seconds);
  return 0;
}
