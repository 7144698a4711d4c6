/* Times three kernels and their gradients on one rank and on all ranks, and
 * compares the speed-ups. The two settings take turns in one job, so a busy
 * machine disturbs both alike; the fastest of all rounds counts.
 *
 *   mpirun -n 2 ./speedup [ROUNDS] */

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void __enzyme_autodiff(void *, ...);
extern int enzyme_const, enzyme_dup;

typedef struct {
  MPI_Comm comm;
  int rank, size;
} Team;

enum { Width = 256, Rows = 240, Steps = 24, Terms = 480000, Bodies = 1200 };

static double sumOver(const Team *team, double mine) {
  MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, MPI_SUM, team->comm);
  return mine;
}

/* Nonlinear diffusion on a torus, in strips of rows. */
static double stencil(const Team *team, const double *x, int count) {
  int above = (team->rank + team->size - 1) % team->size;
  int below = (team->rank + 1) % team->size, cells = count + 2 * Width;
  double *u = calloc(cells, sizeof(double));
  double *next = calloc(cells, sizeof(double)), sum = 0;
  memcpy(u + Width, x, count * sizeof(double));
  for (int step = 0; step < Steps; step++) {
    MPI_Request requests[4];
    MPI_Irecv(u, Width, MPI_DOUBLE, above, 0, team->comm, &requests[0]);
    MPI_Irecv(u + Width + count, Width, MPI_DOUBLE, below, 1, team->comm,
              &requests[1]);
    MPI_Isend(u + count, Width, MPI_DOUBLE, below, 0, team->comm, &requests[2]);
    MPI_Isend(u + Width, Width, MPI_DOUBLE, above, 1, team->comm, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    for (int row = Width; row < Width + count; row += Width)
      for (int at = row + 1; at < row + Width - 1; at++)
        next[at] = u[at] + 0.1 / (1 + u[at] * u[at]) *
                               (u[at - 1] + u[at + 1] + u[at - Width] +
                                u[at + Width] - 4 * u[at]);
    double *old = u;
    u = next;
    next = old;
  }
  for (int at = Width; at < Width + count; at++)
    sum += u[at] * u[at];
  free(u);
  free(next);
  return sumOver(team, sum);
}

/* The logarithm of a sum of exponentials. */
static double reduction(const Team *team, const double *x, int count) {
  double largest = -INFINITY, sum = 0;
  for (int i = 0; i < count; i++)
    largest = x[i] > largest ? x[i] : largest;
  MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_DOUBLE, MPI_MAX, team->comm);
  for (int i = 0; i < count; i++)
    sum += exp(x[i] - largest);
  return largest + log(sumOver(team, sum));
}

/* The softened potential of all pairs of bodies. */
static double pairs(const Team *team, const double *x, int count) {
  int total = count * team->size;
  double *all = malloc(total * sizeof(double)), sum = 0;
  MPI_Allgather(x, count, MPI_DOUBLE, all, count, MPI_DOUBLE, team->comm);
  for (int i = 0; i < count; i += 3)
    for (int j = 0; j < total; j += 3) {
      double a = x[i] - all[j], b = x[i + 1] - all[j + 1],
             c = x[i + 2] - all[j + 2];
      sum += 1 / sqrt(a * a + b * b + c * c + 0.01);
    }
  free(all);
  return sumOver(team, sum);
}

static volatile double sink;
typedef void Run(const Team *, const double *x, double *gradient, int count);

/* Every rank returns the whole result, so only one of them keeps it. */
#define DEFINE_RUNS(kernel)                                                    \
  static double kernel##Once(const Team *team, const double *x, int count) {   \
    double value = kernel(team, x, count);                                     \
    return team->rank == 0 ? value : 0;                                        \
  }                                                                            \
  static void kernel##Primal(const Team *team, const double *x,                \
                             double *gradient, int count) {                    \
    sink = kernel##Once(team, x, count);                                       \
  }                                                                            \
  static void kernel##Gradient(const Team *team, const double *x,              \
                               double *gradient, int count) {                  \
    __enzyme_autodiff((void *)kernel##Once, enzyme_const, team, enzyme_dup, x, \
                      gradient, count);                                        \
  }
DEFINE_RUNS(stencil)
DEFINE_RUNS(reduction)
DEFINE_RUNS(pairs)

/* Unlike in a barrier, the ranks that wait leave their cores idle. */
static void rest(void) {
  MPI_Request request;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;)
    nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
}

static double seconds(Run *run, const Team *team, const double *x,
                      double *gradient, int inputs) {
  int count = inputs / team->size, first = count * team->rank;
  memset(gradient + first, 0, count * sizeof(double));
  MPI_Barrier(team->comm);
  double start = MPI_Wtime();
  run(team, x + first, gradient + first, count);
  MPI_Barrier(team->comm);
  return MPI_Wtime() - start;
}

/* Returns whether the gradients of the two settings agree. */
static int measure(const char *name, Run *primal, Run *gradient, int inputs,
                   int rounds) {
  Team teams[] = {{MPI_COMM_SELF, 0, 1}, {MPI_COMM_WORLD}}, *all = &teams[1];
  MPI_Comm_rank(all->comm, &all->rank);
  MPI_Comm_size(all->comm, &all->size);
  double *x = calloc(3 * (size_t)inputs, sizeof(double));
  double *found[] = {x + inputs, x + 2 * inputs};
  double best[2][2] = {{INFINITY, INFINITY}, {INFINITY, INFINITY}};
  for (int i = 0; i < inputs; i++)
    x[i] = sin(1.7 * i);
  for (int round = 0; round < rounds; round++)
    for (int team = 0; team < 2; team++) {
      for (int kind = 0; kind < 2 && (team == 1 || all->rank == 0); kind++)
        best[team][kind] = fmin(best[team][kind],
                                seconds(kind ? gradient : primal, &teams[team],
                                        x, found[team], inputs));
      rest();
    }
  double error = 0, scale = 1;
  for (int i = 0; i < inputs / all->size; i++) {
    error = fmax(error, fabs(found[0][i] - found[1][i]));
    scale = fmax(scale, fabs(found[0][i]));
  }
  free(x);
  if (all->rank != 0)
    return 1;
  double plain = best[0][0] / best[1][0], derived = best[0][1] / best[1][1];
  int agree = error <= 1e-11 * scale;
  printf("%-10s %10.2f %9.2f %12.2f %9.2f %6.0f%%%s\n", name, 1e3 * best[0][0],
         plain, 1e3 * best[0][1], derived, 100 * derived / plain,
         agree ? "" : "  WRONG");
  return agree;
}

int main(int argc, char **argv) {
  int rank, size, rounds = argc > 1 ? atoi(argv[1]) : 50;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int right = rounds > 0 && Rows % size == 0;
  if (rank == 0 && !right)
    fprintf(stderr,
            "give a positive number of rounds, and a number of ranks that "
            "divides %d\n",
            Rows);
  if (right) {
    if (rank == 0)
      puts("kernel      primal ms  speed-up  gradient ms  speed-up   ratio");
    right &= measure("stencil", stencilPrimal, stencilGradient, Width * Rows,
                     rounds);
    right &=
        measure("reduction", reductionPrimal, reductionGradient, Terms, rounds);
    right &=
        measure("all pairs", pairsPrimal, pairsGradient, 3 * Bodies, rounds);
  }
  MPI_Finalize();
  return !right;
}
