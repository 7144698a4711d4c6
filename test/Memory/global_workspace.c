// RUN: %run-c %s --levels=O0,O2
// RUN: %run-c %s --levels=O2 --flags=-fsanitize=address
// Workspaces that globals point to, allocated by earlier plain calls, need no
// shadow from the user.
#include "check.h"

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);
typedef struct {
  void *tape;
  double value;
} Recorded;
Recorded __enzyme_augmentfwd(void *, ...);
double __enzyme_reverse(void *, ...);
void __enzyme_free_caches(void *);

static double *work, *alias;
static int capacity;
static struct Solver {
  int size;
  double *stage;
} *solver;

static void setup(int n) {
  solver = malloc(sizeof *solver);
  solver->size = n;
  solver->stage = malloc(n * sizeof(double));
  alias = solver->stage + 1;
}

static double energy(double x, int n) {
  if (n > capacity)
    work = realloc(work, (capacity = n) * sizeof(double));
  for (int i = 0; i < n; i++)
    work[i] = sin(x * (i % 7 + 1));
  for (int i = 0; i < solver->size; i++)
    solver->stage[i] = work[i] * work[n - 1 - i];
  return solver->stage[0] * x + alias[1];
}

static double staged(double x) {
  solver->stage[1] = sin(x);
  solver->stage[2] = x * alias[0];
  return alias[1] * solver->stage[1];
}

static double forward(double x) {
  return __enzyme_fwddiff((void *)staged, x, 1.0);
}
static double reverse(double x) { return __enzyme_autodiff((void *)staged, x); }

static void check_second_order(double x) {
  double want = (2 * sin(2 * x)) + (2 * x * cos(2 * x));
  CHECK_CLOSE(__enzyme_fwddiff((void *)forward, x, 1.0), want, 1e-13);
  CHECK_CLOSE(__enzyme_fwddiff((void *)reverse, x, 1.0), want, 1e-13);
  CHECK_CLOSE(__enzyme_autodiff((void *)forward, x), want, 1e-13);
  CHECK_CLOSE(__enzyme_autodiff((void *)reverse, x), want, 1e-13);
}

int main(void) {
  setup(opaque_int(3));
  const int sizes[] = {5, 4, 100000, 6};
  for (int trial = 0; trial < 4; trial++) {
    int n = opaque_int(sizes[trial]);
    double x = opaque(0.4), probe = x, want;
    double slope = __enzyme_autodiff((void *)energy, x, n);
    CENTRAL_DIFFERENCE(want, energy(probe, n), probe, 1e-6);
    CHECK_CLOSE(slope, want, 1e-7);
    CHECK_CLOSE(__enzyme_autodiff((void *)energy, x, n), want, 1e-7);
    CHECK_CLOSE(__enzyme_fwddiff((void *)energy, x, 1.0, n), want, 1e-7);
    Recorded run = __enzyme_augmentfwd((void *)energy, x, n);
    energy(0.9, n);
    for (int replay = 0; replay < 2; replay++)
      CHECK_CLOSE(
          __enzyme_reverse((void *)energy, enzyme_nofree, x, n, 1.0, run.tape),
          want, 1e-7);
    __enzyme_free_caches(run.tape);
    check_second_order(x + trial);
  }
}
