// Compares the derivatives of a function that communicates with those of a
// serial program that computes the same for all ranks.
//
// A case is `void NAME(double *x, double *y)`, which moves data between the two
// arrays of N, and `double NAME_is(Table x, Table y, int r, int i)`, which says
// what y[i] then is on rank r, from the arrays that all ranks had before.

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 8, MaxRanks = 4, All = N * MaxRanks };
typedef double Table[MaxRanks][N];
#define WORLD MPI_COMM_WORLD
#define NO_STATUS MPI_STATUS_IGNORE

static int rank, size, failures;
static inline int after(int r) { return (r + 1) % size; }
static inline int before(int r) { return (r + size - 1) % size; }

typedef struct {
  double first, second;
} Pair;
typedef struct {
  void *tape;
  double value;
} Recorded;
void __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);
Pair __enzyme_fwddiff_pair(void *, ...);
Recorded __enzyme_augmentfwd(void *, ...);
void __enzyme_reverse(void *, ...);
double __enzyme_fwdsplit(void *, ...);
extern int enzyme_dup, enzyme_const, enzyme_width, enzyme_nofree;

static inline void fill(const double *input, double *x, double *y) {
  for (int i = 0; i < N; i++) {
    x[i] = input[i] * input[(i + 1) % N];
    y[i] = input[i] * input[i];
  }
}

static inline double term(double input, double y, int r, int i) {
  return (1 + r + 0.25 * i) * y * (y + input);
}

static double inputs[All], directions[All];

static void start(int *argc, char ***argv) {
  int provided;
  MPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  for (int i = 0; i < N * size; i++) {
    inputs[i] = sin(1 + 2.3 * i);
    directions[i] = cos(0.7 * i);
  }
}

static int finish(void) {
  MPI_Finalize();
  return failures != 0;
}

static void expect(const char *name, const char *what, double found,
                   double wanted) {
  if (fabs(found - wanted) <= 1e-12 * fmax(1, fabs(wanted)))
    return;
  printf("%s, %s, rank %d of %d: %.17g, not %.17g\n", name, what, rank, size,
         found, wanted);
  failures++;
}

static inline double total(double mine) {
  MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  return mine;
}

/// Compares this rank's part of `wanted`, and clears `found` for the next use.
static inline void expectPart(const char *name, const char *what, double *found,
                              const double *wanted) {
  for (int i = 0; i < N; i++)
    expect(name, what, found[i], wanted[N * rank + i]);
  memset(found, 0, N * sizeof(double));
}

static inline double along(const double *gradient, const double *direction) {
  double sum = 0;
  for (int i = 0; i < N * size; i++)
    sum += gradient[i] * direction[i];
  return sum;
}

#define DEFINE_LOSSES(name)                                                    \
  static double name##_share(const double *input) {                            \
    double x[N], y[N], sum = 0;                                                \
    fill(input, x, y);                                                         \
    name(x, y);                                                                \
    for (int i = 0; i < N; i++)                                                \
      sum += term(input[i], y[i], rank, i);                                    \
    return sum;                                                                \
  }                                                                            \
  static double name##_serial(const double *input) {                           \
    Table x, y;                                                                \
    double sum = 0;                                                            \
    for (int r = 0; r < size; r++)                                             \
      fill(input + N * r, x[r], y[r]);                                         \
    for (int k = 0; k < N * size; k++)                                         \
      sum += term(input[k], name##_is(x, y, k / N, k % N), k / N, k % N);      \
    return sum;                                                                \
  }

/// Defines `check_NAME`, for forward and reverse mode.
#define CASE(name)                                                             \
  DEFINE_LOSSES(name)                                                          \
  static void check_##name(void) {                                             \
    double wanted[All] = {0}, found[N] = {0};                                  \
    double *x = inputs + N * rank, *dx = directions + N * rank;                \
    expect(#name, "value", total(name##_share(x)), name##_serial(inputs));     \
    __enzyme_autodiff((void *)name##_serial, inputs, wanted);                  \
    for (int repeat = 0; repeat < 2; repeat++) {                               \
      __enzyme_autodiff((void *)name##_share, x, found);                       \
      expectPart(#name, "reverse", found, wanted);                             \
      expect(#name, "forward",                                                 \
             total(__enzyme_fwddiff((void *)name##_share, x, dx)),             \
             along(wanted, directions));                                       \
    }                                                                          \
  }

/// Defines `check_NAME` and `check_modes_NAME`, for all other modes.
#define CASE_IN_ALL_MODES(name)                                                \
  CASE(name)                                                                   \
  static void name##_gradient(const double *x, double *gradient) {             \
    __enzyme_autodiff((void *)name##_share, x, gradient);                      \
  }                                                                            \
  static void name##_serial_gradient(const double *x, double *gradient) {      \
    __enzyme_autodiff((void *)name##_serial, x, gradient);                     \
  }                                                                            \
  static double name##_slope(const double *x, const double *dx) {              \
    return __enzyme_fwddiff((void *)name##_share, x, dx);                      \
  }                                                                            \
  static void check_modes_##name(void) {                                       \
    double wanted[All] = {0}, curved[All] = {0};                               \
    double found[N] = {0}, other[N] = {0};                                     \
    double *x = inputs + N * rank, *dx = directions + N * rank;                \
    __enzyme_fwddiff((void *)name##_serial_gradient, inputs, directions,       \
                     wanted, curved);                                          \
    double seed[N];                                                            \
    memcpy(seed, x, sizeof seed);                                              \
    Pair slopes = __enzyme_fwddiff_pair((void *)name##_share, enzyme_width, 2, \
                                        enzyme_dup, x, dx, seed);              \
    expect(#name, "lane 0", total(slopes.first), along(wanted, directions));   \
    expect(#name, "lane 1", total(slopes.second), along(wanted, inputs));      \
                                                                               \
    void *tape = __enzyme_augmentfwd((void *)name##_share, x, found).tape;     \
    __enzyme_reverse((void *)name##_share, enzyme_nofree, x, found, 1.0,       \
                     tape);                                                    \
    expectPart(#name, "split reverse", found, wanted);                         \
    memcpy(found, dx, sizeof found);                                           \
    expect(#name, "split forward",                                             \
           total(__enzyme_fwdsplit((void *)name##_share, x, found, tape)),     \
           along(wanted, directions));                                         \
    memset(found, 0, sizeof found);                                            \
                                                                               \
    __enzyme_fwddiff((void *)name##_gradient, x, dx, other, found);            \
    expectPart(#name, "forward over reverse", found, curved);                  \
    expectPart(#name, "gradient beside it", other, wanted);                    \
    __enzyme_autodiff((void *)name##_slope, x, found, enzyme_const, dx);       \
    expectPart(#name, "reverse over forward", found, curved);                  \
    memcpy(seed, dx, sizeof seed);                                             \
    __enzyme_autodiff((void *)name##_gradient, x, found, other, seed);         \
    expectPart(#name, "reverse over reverse", found, curved);                  \
  }
