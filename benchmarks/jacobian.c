/* The Jacobian of a simulation's final state in its eight parameters, by one
 * forward request of width eight. Its rows are then summed, for the harness. */
#include "requests.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N = 256, M = 1000, INPUTS = 8, DATA = N };
static const double dt = 0.01;

static double advance(const double *p, const double *u, double source) {
  double reaction = p[2] + u[0] * (p[3] + u[0] * (p[4] - (1 + p[5]) * u[0]));
  return u[0] +
         dt * ((1 + p[0]) * (u[-1] - 2 * u[0] + u[1]) + p[1] * (u[1] - u[-1]) +
               reaction + (p[6] + p[7] * u[0]) * source);
}

static void simulate(const double *p, double *out, const double *data, int n,
                     int m) {
  double u[N], next[N];
  memcpy(u, data, n * sizeof(double));
  for (int t = 0; t < m; t++) {
    for (int i = 1; i < n - 1; i++)
      next[i] = advance(p, u + i, data[i]);
    for (int i = 1; i < n - 1; i++)
      u[i] = next[i];
  }
  memcpy(out, u, n * sizeof(double));
}

static double total(const double *values, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += values[i];
  return sum;
}

static double objective(const double *x, const double *data, int n, int m) {
  double out[N];
  simulate(x, out, data, n, m);
  return total(out, n);
}

/* Like a request, the reference takes any directions, and shares the partials
 * among them. */
static double directions[INPUTS][INPUTS];

#define SETUP
static void setup(void) {
  for (int k = 0; k < INPUTS; k++)
    directions[k][k] = 1;
}

static void reference(const double *p, double *restrict dx, const double *data,
                      int n, int m) {
  double u[N], next[N], middle[N], partials[2][N];
  double tangents[2][INPUTS][N] = {0};
  double left = dt * (1 + p[0] - p[1]), right = dt * (1 + p[0] + p[1]);
  memcpy(u, data, n * sizeof(double));
  for (int t = 0; t < m; t++) {
    for (int i = 1; i < n - 1; i++) {
      double v = u[i];
      next[i] = advance(p, u + i, data[i]);
      middle[i] =
          1 + dt * (p[3] - 2 * (1 + p[0]) +
                    v * (2 * p[4] - 3 * (1 + p[5]) * v) + p[7] * data[i]);
      partials[0][i] = u[i - 1] - 2 * v + u[i + 1];
      partials[1][i] = u[i + 1] - u[i - 1];
    }
    for (int k = 0; k < INPUTS; k++) {
      const double *restrict from = tangents[t % 2][k], *d = directions[k];
      double *restrict to = tangents[1 - t % 2][k];
      for (int i = 1; i < n - 1; i++) {
        double v = u[i];
        double forcing = d[0] * partials[0][i] + d[1] * partials[1][i] + d[2] +
                         v * (d[3] + v * (d[4] - v * d[5])) +
                         (d[6] + d[7] * v) * data[i];
        to[i] = left * from[i - 1] + middle[i] * from[i] + right * from[i + 1] +
                dt * forcing;
      }
    }
    memcpy(u + 1, next + 1, (n - 2) * sizeof(double));
  }
  for (int k = 0; k < INPUTS; k++)
    dx[k] += total(tangents[m % 2][k], n);
}

#define OWN_REQUEST
static void generated(const double *x, double *restrict dx, const double *data,
                      int n, int m) {
  double out[N], columns[INPUTS][N];
  __enzyme_fwddiff((void *)simulate, enzyme_width, 8, enzyme_dupv,
                   sizeof directions[0], x, directions, enzyme_dupv,
                   sizeof columns[0], out, columns, enzyme_const, data,
                   enzyme_const, n, enzyme_const, m);
  for (int k = 0; k < INPUTS; k++)
    dx[k] += total(columns[k], n);
}

#include "harness.h"
