// Recovers the conductivity of a plate from its temperatures as it cools.
//
// The plate is cut into strips of rows, one per rank, and each step of the
// simulation exchanges a halo. One call differentiates all of it. Built with
// -fopenmp, each rank also shares its rows among threads.
//
//   OMPI_CC=clang-22 mpicc -O2 -fopenmp -fpass-plugin=ADPlugin.so diffusion.c
//   -lm mpirun -n 2 ./a.out

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

void __enzyme_autodiff(void *, ...);
extern int enzyme_dup, enzyme_const;

enum { Side = 24, Width = Side + 2, Steps = 8, MaxIterations = 1000 };
static const double timeStep = 0.05;

/// This rank's rows. Each field has a border of one cell around them, which is
/// zero at the edge of the plate.
typedef struct {
  int firstRow, rows, cells, above, below;
  double *start, *observed;
} Strip;

static double *newField(const Strip *strip, int count) {
  double *field = calloc((size_t)count * strip->cells, sizeof(double));
  if (!field)
    abort();
  return field;
}

static void exchangeHalo(const Strip *strip, double *field) {
  double *top = field + Width, *bottom = field + strip->rows * Width;
  MPI_Request requests[4];
  MPI_Irecv(top - Width, Width, MPI_DOUBLE, strip->above, 0, MPI_COMM_WORLD,
            &requests[0]);
  MPI_Irecv(bottom + Width, Width, MPI_DOUBLE, strip->below, 1, MPI_COMM_WORLD,
            &requests[1]);
  MPI_Isend(bottom, Width, MPI_DOUBLE, strip->below, 0, MPI_COMM_WORLD,
            &requests[2]);
  MPI_Isend(top, Width, MPI_DOUBLE, strip->above, 1, MPI_COMM_WORLD,
            &requests[3]);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/// One step of u' = div(k grad u).
static void diffuse(const Strip *strip, const double *k, double *u,
                    double *next) {
  exchangeHalo(strip, u);
  int rows = strip->rows;
#pragma omp parallel for
  for (int row = 1; row <= rows; row++)
    for (int column = 1; column <= Side; column++) {
      int at = row * Width + column;
      double flux = (k[at] + k[at - 1]) * (u[at - 1] - u[at]) +
                    (k[at] + k[at + 1]) * (u[at + 1] - u[at]) +
                    (k[at] + k[at - Width]) * (u[at - Width] - u[at]) +
                    (k[at] + k[at + Width]) * (u[at + Width] - u[at]);
      next[at] = u[at] + 0.5 * timeStep * flux;
    }
}

/// Fills `history` with the temperatures at the start and after each step.
static void simulate(const Strip *strip, const double *conductivity,
                     double *history) {
  double *k = newField(strip, 1);
  for (int at = 0; at < strip->cells; at++) {
    k[at] = conductivity[at];
    history[at] = strip->start[at];
  }
  exchangeHalo(strip, k);
  for (int step = 0; step < Steps; step++, history += strip->cells)
    diffuse(strip, k, history, history + strip->cells);
  free(k);
}

/// This rank's share of the misfit. The gradient is that of the sum of all
/// shares, so there is no need to add them up here.
static void misfit(const Strip *strip, const double *conductivity,
                   double *share) {
  double *history = newField(strip, Steps + 1), sum = 0;
  simulate(strip, conductivity, history);
  for (int step = 1; step <= Steps; step++)
    for (int at = Width; at < strip->cells - Width; at++) {
      int place = step * strip->cells + at;
      double error = history[place] - strip->observed[place];
      sum += error * error;
    }
  free(history);
  *share = sum;
}

static double sumOverRanks(double mine) {
  MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return mine;
}

/// Gives the misfit and its gradient in the cells of the plate.
static double differentiate(const Strip *strip, const double *k,
                            double *gradient) {
  double share, seed = 1;
  for (int at = 0; at < strip->cells; at++)
    gradient[at] = 0;
  __enzyme_autodiff((void *)misfit, enzyme_const, strip, enzyme_dup, k,
                    gradient, enzyme_dup, &share, &seed);
  for (int at = 0; at < strip->cells; at++)
    if (at < Width || at >= strip->cells - Width || (at + 1) % Width < 2)
      gradient[at] = 0;
  return sumOverRanks(share);
}

/// Gradient descent with the step lengths of Barzilai and Borwein.
static double recover(const Strip *strip, double *k, int rank) {
  double *gradient = newField(strip, 2), *previous = gradient + strip->cells;
  double first = differentiate(strip, k, gradient), loss = first, length = 0.1;
  for (int iteration = 0; iteration < MaxIterations && loss > 1e-7 * first;
       iteration++) {
    if (rank == 0 && iteration % 50 == 0)
      printf("iteration %3d: misfit %.9e\n", iteration, loss);
    for (int at = 0; at < strip->cells; at++) {
      k[at] -= length * gradient[at];
      previous[at] = gradient[at];
    }
    loss = differentiate(strip, k, gradient);
    double along = 0, square = 0;
    for (int at = 0; at < strip->cells; at++) {
      double change = previous[at] - gradient[at];
      along += previous[at] * change;
      square += change * change;
    }
    length *= fabs(sumOverRanks(along)) / sumOverRanks(square);
  }
  free(gradient);
  return loss;
}

int main(int argc, char **argv) {
  int rank, size, provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size > Side) {
    fprintf(stderr, "there are only %d rows to share out\n", Side);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  Strip strip = {.firstRow = Side * rank / size,
                 .above = rank > 0 ? rank - 1 : MPI_PROC_NULL,
                 .below = rank + 1 < size ? rank + 1 : MPI_PROC_NULL};
  strip.rows = Side * (rank + 1) / size - strip.firstRow;
  strip.cells = (strip.rows + 2) * Width;
  strip.start = newField(&strip, 1);
  strip.observed = newField(&strip, Steps + 1);

  // The truth is a plate with a spot that conducts well. The guess is uniform.
  double *truth = newField(&strip, 1), *k = newField(&strip, 1);
  for (int row = 1; row <= strip.rows; row++)
    for (int column = 1; column <= Side; column++) {
      int at = row * Width + column, y = strip.firstRow + row;
      truth[at] = 1 + 0.8 * exp(-(pow(y - 10, 2) + pow(column - 15, 2)) / 20);
      k[at] = 1;
      strip.start[at] =
          sin(1.9 * y + 0.3 * column) + cos(0.4 * y - 1.7 * column);
    }
  simulate(&strip, truth, strip.observed);

  double loss = recover(&strip, k, rank), error = 0;
  for (int at = 0; at < strip.cells; at++)
    error += pow(k[at] - truth[at], 2);
  error = sqrt(sumOverRanks(error)) / Side;
  int recovered = error < 0.01;
  if (rank == 0)
    printf("%s on %d ranks: misfit %.1e, RMS error in the conductivity %.1e\n",
           recovered ? "recovered" : "NOT recovered", size, loss, error);
  free(truth);
  free(k);
  free(strip.start);
  free(strip.observed);
  MPI_Finalize();
  return !recovered;
}
