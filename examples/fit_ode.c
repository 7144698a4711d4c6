// Fits the 20 parameters of a four-species ecosystem to noisy observations.
// The simulation is plain C with an adaptive step; its gradient is one call.

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { SPECIES = 4, PARAMETERS = SPECIES * (1 + SPECIES), SAMPLES = 60 };
static const double interval = 0.25, tolerance = 1e-7;

// Lotka-Volterra, in the logarithm of each population. A row of `p` is a growth
// rate and then the effect of each species.
static void rates(const double *p, const double *y, double *slope) {
  double population[SPECIES];
  for (int j = 0; j < SPECIES; j++)
    population[j] = exp(y[j]);
  for (int i = 0; i < SPECIES; i++, p += 1 + SPECIES) {
    slope[i] = p[0];
    for (int j = 0; j < SPECIES; j++)
      slope[i] += p[1 + j] * population[j];
  }
}

// One Bogacki-Shampine step. Returns its error, in units of the tolerance.
static double step(const double *p, const double *y, double h, double *next) {
  double k[4][SPECIES], error = 0;
  rates(p, y, k[0]);
  for (int i = 0; i < SPECIES; i++)
    next[i] = y[i] + h * k[0][i] / 2;
  rates(p, next, k[1]);
  for (int i = 0; i < SPECIES; i++)
    next[i] = y[i] + h * k[1][i] * 3 / 4;
  rates(p, next, k[2]);
  for (int i = 0; i < SPECIES; i++)
    next[i] = y[i] + h * (2 * k[0][i] + 3 * k[1][i] + 4 * k[2][i]) / 9;
  rates(p, next, k[3]);
  for (int i = 0; i < SPECIES; i++) {
    double e =
        h * (-5 * k[0][i] + 6 * k[1][i] + 8 * k[2][i] - 9 * k[3][i]) / 72;
    error += e * e;
  }
  return sqrt(error) / tolerance;
}

// Writes the state at each sample time. Returns 0 if the populations explode.
static int simulate(const double *p, double *path) {
  double y[SPECIES] = {0.9, -0.4, 0.2, -0.8}, next[SPECIES], h = 0.01;
  for (int sample = 0; sample < SAMPLES; sample++) {
    for (double left = interval; left > 0;) {
      double taken = fmin(h, left), error = step(p, y, taken, next);
      if (error <= 1) {
        memcpy(y, next, sizeof y);
        left -= taken;
      }
      if (error > 1 || left > 0)
        h = taken * fmin(4, fmax(0.2, 0.9 / cbrt(error)));
      if (isnan(error) || h < 1e-5)
        return 0;
    }
    memcpy(path + sample * SPECIES, y, sizeof y);
  }
  return 1;
}

static double misfit(const double *p, const double *observed) {
  double path[SAMPLES * SPECIES], sum = 0;
  if (!simulate(p, path))
    return INFINITY;
  for (int i = 0; i < SAMPLES * SPECIES; i++)
    sum += (path[i] - observed[i]) * (path[i] - observed[i]);
  return sum / (SAMPLES * SPECIES);
}

extern int enzyme_const, enzyme_dup;
void __enzyme_autodiff(void *, ...);

static void gradient(const double *p, const double *observed, double *g) {
  memset(g, 0, PARAMETERS * sizeof *g);
  __enzyme_autodiff((void *)misfit, enzyme_dup, p, g, enzyme_const, observed);
}

// The rest is an optimiser, and a comparison with finite differences.

static void differences(const double *p, const double *observed, double *g) {
  double moved[PARAMETERS], h = 1e-6;
  for (int i = 0; i < PARAMETERS; i++) {
    memcpy(moved, p, sizeof moved);
    moved[i] = p[i] + h;
    double above = misfit(moved, observed);
    moved[i] = p[i] - h;
    g[i] = (above - misfit(moved, observed)) / (2 * h);
  }
}

static double dot(const double *a, const double *b) {
  double sum = 0;
  for (int i = 0; i < PARAMETERS; i++)
    sum += a[i] * b[i];
  return sum;
}

// BFGS with a backtracking line search. Returns the misfit that is left.
static double fit(double *p, const double *observed) {
  double inverse[PARAMETERS][PARAMETERS] = {{0}}, g[PARAMETERS];
  double move[PARAMETERS], trial[PARAMETERS], change[PARAMETERS], u[PARAMETERS];
  for (int i = 0; i < PARAMETERS; i++)
    inverse[i][i] = 0.01;
  double value = misfit(p, observed);
  gradient(p, observed, g);
  printf("iteration  rms misfit  gradient norm\n");
  for (int iteration = 0;; iteration++) {
    int done = dot(g, g) < 1e-12 || iteration == 500;
    if (done || iteration % 20 == 0)
      printf("%9d  %10.6f  %13.2e\n", iteration, sqrt(value), sqrt(dot(g, g)));
    if (done)
      return value;
    for (double length = 1;; length /= 2) {
      for (int i = 0; i < PARAMETERS; i++) {
        move[i] = -length * dot(inverse[i], g);
        trial[i] = p[i] + move[i];
      }
      double reached = misfit(trial, observed);
      if (reached <= value + 1e-4 * dot(move, g)) {
        value = reached;
        break;
      }
    }
    memcpy(p, trial, sizeof trial);
    memcpy(change, g, sizeof g);
    gradient(p, observed, g);
    for (int i = 0; i < PARAMETERS; i++)
      change[i] = g[i] - change[i];
    double curvature = dot(move, change);
    if (curvature <= 0)
      continue;
    for (int i = 0; i < PARAMETERS; i++)
      u[i] = dot(inverse[i], change);
    double weight = 1 + dot(change, u) / curvature;
    for (int i = 0; i < PARAMETERS; i++)
      for (int j = 0; j < PARAMETERS; j++)
        inverse[i][j] +=
            (move[i] * (weight * move[j] - u[j]) - u[i] * move[j]) / curvature;
  }
}

static void evaluate(const double *p, const double *observed, double *value) {
  *value = misfit(p, observed);
}

typedef void Method(const double *p, const double *observed, double *result);

// The best of several runs, in milliseconds.
static double timed(Method *volatile method, const double *p,
                    const double *observed, double *result) {
  double best = INFINITY;
  for (int run = 0; run < 20; run++) {
    clock_t start = clock();
    method(p, observed, result);
    best = fmin(best, 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC);
  }
  return best;
}

int main(void) {
  // clang-format off
  const double truth[PARAMETERS] = {
       1.1, -0.05, -0.9, -0.1,   0.0,
      -0.8,  0.7,   0.0,  0.1,  -0.2,
       0.9, -0.1,  -0.1, -0.05, -0.8,
      -1.0,  0.1,   0.1,  0.7,   0.0};
  double p[PARAMETERS] = {
       1, 0, -1, 0,  0,
      -1, 1,  0, 0,  0,
       1, 0,  0, 0, -1,
      -1, 0,  0, 1,  0};
  // clang-format on
  double observed[SAMPLES * SPECIES], noise = 0.01;
  simulate(truth, observed);
  for (int i = 0; i < SAMPLES * SPECIES; i++)
    observed[i] += noise * sqrt(2) * sin((double)i * i);

  double value, exact[PARAMETERS], estimate[PARAMETERS], gap = 0;
  double once = timed(evaluate, p, observed, &value);
  double generated = timed(gradient, p, observed, exact);
  double numeric = timed(differences, p, observed, estimate);
  for (int i = 0; i < PARAMETERS; i++)
    gap += fabs(exact[i] - estimate[i]) / sqrt(dot(exact, exact));

  printf("Fitting %d parameters to %d observations with noise %g\n\n",
         PARAMETERS, SAMPLES * SPECIES, noise);
  double left = sqrt(fit(p, observed)), worst = 0;
  for (int i = 0; i < PARAMETERS; i++)
    worst = fmax(worst, fabs(p[i] - truth[i]));
  printf("\nEvery parameter is within %.3f of its true value.\n", worst);
  printf("At the start, the gradient matches finite differences to %.0e.\n\n",
         gap);
  printf("simulation          %7.3f ms\n", once);
  printf("generated gradient  %7.3f ms  (%.1f simulations)\n", generated,
         generated / once);
  printf("finite differences  %7.3f ms  (%.1f simulations)\n", numeric,
         numeric / once);
  return gap < 1e-5 && left < 1.5 * noise ? 0 : 1;
}
