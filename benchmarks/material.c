/* The stress of a neo-Hookean solid, as the gradient of its energy: a request
 * on nine numbers, made a million times. */
#include "requests.h"

#include <math.h>
#include <stdlib.h>

/* N points, each under M loads. The data is the stiffness of each point. */
enum { N = 1000, M = 1000, INPUTS = 9 * N, DATA = N };

static double determinant(const double *f) {
  return f[0] * (f[4] * f[8] - f[5] * f[7]) -
         f[1] * (f[3] * f[8] - f[5] * f[6]) +
         f[2] * (f[3] * f[7] - f[4] * f[6]);
}

static double energy(const double *f, double shear) {
  double stretch = 0, volume = log(determinant(f));
  for (int k = 0; k < 9; k++)
    stretch += f[k] * f[k];
  return 0.5 * shear * (stretch - 3) - shear * volume + 2 * volume * volume;
}

static void deform(const double *x, double load, double *f) {
  for (int k = 0; k < 9; k++)
    f[k] = (k % 4 == 0) + load * x[k];
}

static double objective(const double *x, const double *data, int n, int m) {
  double total = 0, f[9];
  for (int step = 1; step <= m; step++)
    for (int i = 0; i < n; i++) {
      deform(x + 9 * i, 0.4 * step / m, f);
      total += energy(f, 1 + data[i]);
    }
  return total;
}

typedef void Stress(const double *restrict f, double *restrict p, double shear);

/* As a solver would, this calls the model without seeing into it. */
static void assemble(Stress *stress, const double *x, double *restrict dx,
                     const double *data, int n, int m) {
  for (int step = 1; step <= m; step++)
    for (int i = 0; i < n; i++) {
      double load = 0.4 * step / m, f[9], p[9] = {0};
      deform(x + 9 * i, load, f);
      stress(f, p, 1 + data[i]);
      for (int k = 0; k < 9; k++)
        dx[9 * i + k] += load * p[k];
    }
}

__attribute__((noinline)) static void
written(const double *restrict f, double *restrict p, double shear) {
  double size = determinant(f), seed = (4 * log(size) - shear) / size;
  double cofactors[9] = {f[4] * f[8] - f[5] * f[7], f[5] * f[6] - f[3] * f[8],
                         f[3] * f[7] - f[4] * f[6], f[2] * f[7] - f[1] * f[8],
                         f[0] * f[8] - f[2] * f[6], f[1] * f[6] - f[0] * f[7],
                         f[1] * f[5] - f[2] * f[4], f[2] * f[3] - f[0] * f[5],
                         f[0] * f[4] - f[1] * f[3]};
  for (int k = 0; k < 9; k++)
    p[k] += shear * f[k] + seed * cofactors[k];
}

__attribute__((noinline)) static void
requested(const double *restrict f, double *restrict p, double shear) {
  __enzyme_autodiff((void *)energy, enzyme_dup, f, p, enzyme_const, shear);
}

static void reference(const double *x, double *restrict dx, const double *data,
                      int n, int m) {
  assemble(written, x, dx, data, n, m);
}

#define OWN_REQUEST
static void generated(const double *x, double *restrict dx, const double *data,
                      int n, int m) {
  assemble(requested, x, dx, data, n, m);
}

#include "harness.h"
