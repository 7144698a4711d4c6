// Compares the derivatives of `double f(double *x, int n)` on threads with the
// serial ones. Without OpenMP a test checks those against finite differences and
// prints them; with it, it reads them and tries 1, 2 and 8 threads, repeatedly.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif
extern int enzyme_dup, enzyme_const, enzyme_tape;
void __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
void __enzyme_reverse(void *, ...);
#ifdef __cplusplus
}
#endif

enum { MaxSize = 1 << 14, Repeats = 4 };
typedef double Function(double *x, int n);
/// Leaves `n` numbers in `out`, which starts as zero.
typedef void Derivative(double *x, double *out, int n);

static double point[MaxSize], got[MaxSize], wanted[MaxSize], along[MaxSize];
static int failures;

static void start(int n, double shift) {
  for (int i = 0; i < n; ++i) {
    along[i] = cos(1.7 * i);
    point[i] = 0.8 + (0.5 * sin(0.3 + (2.1 * i))) + (shift * along[i]);
    got[i] = 0;
  }
}

static void expect(const char *name, int threads, double actual, double right,
                   double tolerance) {
  if (!(fabs(actual - right) <= tolerance) && failures++ < 20)
    fprintf(stderr, "%s on %d threads: %.17g, expected %.17g\n", name, threads,
            actual, right);
}

/// `f`, if given, has the numbers as its gradient.
static void compare(const char *name, Derivative *derivative, Function *f,
                    int n) {
#ifdef _OPENMP
  (void)f;
  double scale = 0;
  if (fread(wanted, sizeof(double), n, stdin) != (size_t)n)
    exit(2);
  for (int i = 0; i < n; ++i)
    scale = fmax(scale, fabs(wanted[i]));
  for (int run = 0; run < 3 * Repeats; ++run) {
    int threads = run % 3 == 2 ? 8 : 1 + (run % 3);
    omp_set_num_threads(threads);
    start(n, 0);
    derivative(point, got, n);
    for (int i = 0; i < n; ++i)
      expect(name, threads, got[i], wanted[i], 1e-12 * scale);
  }
#else
  double slope = 0, scale = 0, step = 1e-7;
  start(n, 0);
  derivative(point, got, n);
  fwrite(got, sizeof(double), n, stdout);
  for (int i = 0; i < n; ++i) {
    slope += got[i] * along[i];
    scale += fabs(got[i]);
  }
  expect(name, 0, scale > 0, 1, 0);
  if (!f)
    return;
  start(n, step);
  double above = f(point, n);
  start(n, -step);
  expect(name, 0, slope, (above - f(point, n)) / (2 * step), 1e-5 * scale);
  (void)wanted;
#endif
}

/// Defines `check_f(n)`, for both modes.
#define DERIVE(f)                                                              \
  static void reverse_##f(double *x, double *out, int n) {                     \
    __enzyme_autodiff((void *)f, enzyme_dup, x, out, n);                       \
  }                                                                            \
  static void forward_##f(double *x, double *out, int n) {                     \
    for (int i = 0; i < n; ++i)                                                \
      along[i] = 1 + (0.5 * along[i]);                                         \
    out[0] = __enzyme_fwddiff((void *)f, enzyme_dup, x, along, n);             \
  }                                                                            \
  static void check_##f(int n) {                                               \
    compare(#f " in reverse", reverse_##f, f, n);                              \
    compare(#f " forwards", forward_##f, 0, n);                                \
  }
