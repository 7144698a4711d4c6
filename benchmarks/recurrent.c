/* A recurrent network that predicts the next sample of a sequence: dense
 * products, with a state that each step overwrites. */
#include <math.h>
#include <stdlib.h>

enum { N = 512, M = 96, INPUTS = 2 * M * M, DATA = (N + 1) * M };

/* `next` may be `state`. */
static void step(const double *x, const double *in, const double *state,
                 double *next, int m) {
  double sum[M];
  for (int j = 0; j < m; j++)
    sum[j] = 0;
  for (int i = 0; i < m; i++)
    for (int j = 0; j < m; j++)
      sum[j] += x[i * m + j] * state[i] + x[(m + i) * m + j] * in[i];
  for (int j = 0; j < m; j++)
    next[j] = tanh(0.25 * sum[j]);
}

static double objective(const double *x, const double *data, int n, int m) {
  double state[M] = {0}, loss = 0;
  for (int t = 0; t < n; t++) {
    step(x, data + t * m, state, state, m);
    for (int j = 0; j < m; j++) {
      double error = state[j] - data[(t + 1) * m + j];
      loss += error * error;
    }
  }
  return loss;
}

static void reference(const double *x, double *restrict dx, const double *data,
                      int n, int m) {
  static double states[N + 1][M];
  for (int t = 0; t < n; t++)
    step(x, data + t * m, states[t], states[t + 1], m);
  double dstate[M] = {0}, dsum[M];
  for (int t = n - 1; t >= 0; t--) {
    for (int j = 0; j < m; j++) {
      double h = states[t + 1][j];
      dsum[j] =
          (dstate[j] + 2 * (h - data[(t + 1) * m + j])) * 0.25 * (1 - h * h);
    }
    for (int i = 0; i < m; i++) {
#pragma clang fp reassociate(on)
      double sum = 0, h = states[t][i], in = data[t * m + i];
      for (int j = 0; j < m; j++) {
        sum += dsum[j] * x[i * m + j];
        dx[i * m + j] += dsum[j] * h;
      }
      for (int j = 0; j < m; j++)
        dx[(m + i) * m + j] += dsum[j] * in;
      dstate[i] = sum;
    }
  }
}

#include "harness.h"
