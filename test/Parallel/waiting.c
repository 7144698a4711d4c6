// The ways in which the threads of a region wait for each other.
// RUN: %serial
// RUN: %openmp -O0 && %t < %t.expected
// RUN: %openmp -O2 && %t < %t.expected
// RUN: %races

#include "Inputs/compare.h"

__attribute__((noinline)) static void step(const double *from, double *to,
                                           double rate, int n) {
#pragma omp for nowait
  for (int i = 0; i < n; ++i)
    to[i] = from[i] + (rate * from[i == 0 ? n - 1 : i - 1] *
                       sin(from[i == n - 1 ? 0 : i + 1]));
}

static double barriers(double *x, int n) {
  double *y = (double *)malloc(n * sizeof(double)), rate = 0, sum = 0;
#pragma omp parallel
  for (int t = 0; t < 3; ++t) {
    double own;
#pragma omp single
    rate = 0.1 * x[t];
    step(x, y, rate, n);
#pragma omp barrier
#pragma omp single copyprivate(own)
    own = rate * y[n / 2];
    step(y, x, own, n);
#pragma omp barrier
#pragma omp master
    sum += x[t] * x[n - 1];
#pragma omp sections
    {
#pragma omp section
      y[0] = x[0] * x[1];
#pragma omp section
      y[1] = x[1] * x[2];
    }
  }
  for (int i = 0; i < n; ++i)
    sum += x[i] * y[i];
  free(y);
  return sum;
}
DERIVE(barriers)

// The results do not depend on the order of the threads, but the partials do.
static double sections(double *x, int n) {
  double product = 1, best = 0, chain = 0, guarded = 1;
#ifdef _OPENMP
  omp_lock_t lock;
  omp_init_lock(&lock);
#endif
#pragma omp parallel for schedule(dynamic, 3) ordered
  for (int i = 0; i < n; ++i) {
    double term = x[i] * x[i / 2];
#pragma omp critical
    product *= 0.5 + term;
#pragma omp critical(best)
    if (term > best)
      best = term;
#ifdef _OPENMP
    omp_set_lock(&lock);
#endif
    guarded *= 0.2 + x[i];
#ifdef _OPENMP
    omp_unset_lock(&lock);
#endif
#pragma omp ordered
    chain = sin(chain + term);
  }
  return log(product) + best + chain + log(guarded);
}
DERIVE(sections)

static double deposit(double *x, int n) {
  double cells[8] = {0}, sum = 0;
  float narrow = 0;
  int hits = 0;
#pragma omp parallel for
  for (int i = 0; i < n; ++i) {
    int cell = (i * i) % 7;
#pragma omp atomic
    cells[cell] += x[i] * x[0];
#pragma omp atomic
    cells[cell + 1] -= x[i] * x[i];
#pragma omp atomic
    narrow += 1.0F;
#pragma omp atomic
    ++hits;
  }
  for (int k = 0; k < 8; ++k)
    sum += cells[k] * cells[k] / ((float)hits + narrow);
  return sum;
}
DERIVE(deposit)

static double atomics(double *x, int n) {
  double product = 1, most = 0, total = 0, slot = x[0], seen = 0;
  long double wide = 0;
#pragma omp parallel reduction(+ : seen)
  {
#pragma omp for
    for (int i = 0; i < n; ++i) {
      double term = x[i] * x[i], before;
      // A factor of one leaves the bits as they are, but not the tangent.
      double factor =
          i % 2 ? 0.2 + x[i] : 1 + (x[i] - 0.8 - (0.5 * sin(0.3 + (2.1 * i))));
#pragma omp atomic
      product *= factor;
#pragma omp atomic compare
      most = most < term ? term : most;
#pragma omp atomic
      wide += term;
#pragma omp atomic capture
      {
        before = total;
        total += term;
      }
      seen += term * (before + (term / 2));
#pragma omp atomic capture
      {
        before = slot;
        slot = term;
      }
      seen += before;
    }
#pragma omp single
    {
      double copy;
#pragma omp atomic read
      copy = most;
#pragma omp atomic write
      most = copy * copy;
    }
  }
  return log(product) + most + (double)wide + ((seen + slot) / n);
}
DERIVE(atomics)

int main(void) {
  check_barriers(9);
  check_barriers(3000);
  check_sections(60);
  check_deposit(2000);
  check_atomics(60);
  return failures != 0;
}
