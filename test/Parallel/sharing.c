// Memory that many threads read, so that many add to its adjoint.
// RUN: %serial
// RUN: %openmp -O0 && %t < %t.expected
// RUN: %openmp -O2 && %t < %t.expected
// RUN: %races

#include "Inputs/compare.h"

static double stencil(double *x, int n) {
  double *y = (double *)calloc(n, sizeof(double)), sum = 0;
  for (int t = 0; t < 2; ++t) {
#pragma omp parallel for
    for (int i = 2; i < n - 2; ++i)
      y[i] =
          (x[i - 2] * x[i + 1]) + (x[i - 1] * x[i + 2]) + (0.1 * y[i] * x[0]);
#pragma omp parallel for
    for (int i = 1; i < n - 1; ++i)
      x[i] = 0.3 * (y[i - 1] + y[i] + y[i + 1]);
  }
  for (int i = 0; i < n; ++i)
    sum += x[i] * x[i];
  free(y);
  return sum;
}
DERIVE(stencil)

static double pairs(double *x, int n) {
  double sum = 0;
#pragma omp parallel for reduction(+ : sum) schedule(dynamic, 5)
  for (int i = 0; i < n; ++i)
    for (int j = i + 1; j < n; ++j)
      sum += 1 / (1 + ((x[i] - x[j]) * (x[i] - x[j])));
  return sum;
}
DERIVE(pairs)

// What is read and what is written interleave in one array.
typedef struct {
  double position, mass, force;
} Particle;

static double particles(double *x, int n) {
  Particle *all = (Particle *)x;
  double sum = 0;
#pragma omp parallel for
  for (int i = 0; i < n / 3; ++i) {
    double force = 0;
    for (int j = 0; j < n / 3; ++j)
      force += all[j].mass * (all[j].position - all[i].position);
    all[i].force = force * all[i].force;
  }
  for (int i = 0; i < n / 3; ++i)
    sum += all[i].force * all[i].force;
  return sum;
}
DERIVE(particles)

// Each row reads what it has just written, and the first row.
static double rows(double *x, int n) {
  int width = n / 4;
  double sum = 0;
#pragma omp parallel for
  for (int i = 1; i < 4; ++i)
    for (int j = 1; j < width; ++j)
      x[(i * width) + j] = sin(x[(i * width) + j - 1] * x[j]);
  for (int i = 0; i < n; ++i)
    sum += x[i] * x[i];
  return sum;
}
DERIVE(rows)

static double gathers(double *x, int n) {
  int *from = (int *)malloc(n * sizeof(int));
  double sum = 0;
  for (int i = 0; i < n; ++i)
    from[i] = (i * i) % (n - 40);
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < n; ++i) {
    double block[40];
    memcpy(block, x + from[i], sizeof block);
    sum += (x[from[i]] * x[i] * x[1]) + (block[i % 40] * block[i % 7]);
  }
  free(from);
  return sum;
}
DERIVE(gathers)

// A small table that is read often, and rewritten where it is not read.
static double table(double *x, int n) {
  int *from = (int *)malloc(n * sizeof(int));
  double sum = 0;
  for (int i = 0; i < n; ++i)
    from[i] = 2 * ((i * i) % (5 + (i / 100)));
#pragma omp parallel for reduction(+ : sum)
  for (int i = 1; i < n; i += 2) {
    x[i] = sin(x[from[i]] * x[i]);
    sum += x[i + (from[i] / n)] * x[from[i - 1]];
  }
  free(from);
  return sum;
}
DERIVE(table)

static double *field;

__attribute__((noinline)) static double descend(const double *x, int depth) {
  return depth == 0 ? x[0] : sin(x[depth] * descend(x, depth - 1));
}

// Threads allocate, recurse, loop until done, and reach memory through a global.
static double irregular(double *x, int n) {
  double sum = 0;
#pragma omp parallel for
  for (int i = 0; i < n; ++i)
    field[i] = x[i] * x[i];
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < n; ++i) {
    double *own = (double *)malloc((2 + (i % 5)) * sizeof(double));
    for (int k = 0; k < 2 + (i % 5); ++k)
      own[k] = field[(i + k) % n];
    for (int k = i; k % 6; k = (k * 5 / 7))
      own[k % 2] *= cos(own[1]);
    sum += descend(own, 1 + (i % 5)) + descend(x, i % 4);
    free(own);
  }
  return sum;
}
DERIVE(irregular)

// The inner teams share what the outer threads have to themselves.
static double nested(double *x, int n) {
  double sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(2)
  for (int half = 0; half < 2; ++half) {
    double own[4] = {x[half], x[1] * x[2], x[3], 1}, part = 0;
#pragma omp parallel for reduction(+ : part)
    for (int i = 0; i < n; ++i)
      part += own[(i * i) % 3] * x[i] * x[i];
    sum += part * part;
  }
  return sum;
}
DERIVE(nested)

int main(void) {
  static double storage[MaxSize];
  field = storage;
  check_stencil(10);
  check_stencil(MaxSize);
  check_pairs(300);
  check_particles(300);
  check_rows(4000);
  check_gathers(2000);
  check_table(8000);
  check_irregular(200);
  check_nested(1000);
#ifdef _OPENMP
  omp_set_max_active_levels(2);
#endif
  check_nested(1000);
  return failures != 0;
}
