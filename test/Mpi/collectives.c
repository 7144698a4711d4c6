// Collectives, against the serial gradient.
//
// RUN: %openmpi-cc -O0 %s -o %t.openmpi -lm && %openmpi-run 1,2,4 %t.openmpi
// RUN: %mpich-cc -O0 %s -o %t.mpich -lm && %mpich-run 1,2,4 %t.mpich

#include "Inputs/harness.h"

#define ROOT (size - 1)

static double sumOver(Table x, int from, int to, int i) {
  double sum = 0;
  for (int r = from; r < to; r++)
    sum += x[r][i];
  return sum;
}

static double extremeOf(Table x, double sign, int i) {
  double best = x[0][i];
  for (int r = 1; r < size; r++)
    if (sign * x[r][i] > sign * best)
      best = x[r][i];
  return best;
}

static void broadcast(double *x, double *y) {
  MPI_Barrier(WORLD);
  MPI_Bcast(y, 5, MPI_DOUBLE, ROOT, WORLD);
}
static double broadcast_is(Table x, Table y, int r, int i) {
  return y[i < 5 ? ROOT : r][i];
}
CASE_IN_ALL_MODES(broadcast)

static void reduce(double *x, double *y) {
  MPI_Reduce(x, y, 2, MPI_DOUBLE, MPI_SUM, ROOT, WORLD);
  MPI_Reduce(x + 2, rank == ROOT ? y + 2 : NULL, 2, MPI_DOUBLE, MPI_MAX, ROOT,
             WORLD);
  MPI_Reduce(rank == ROOT ? MPI_IN_PLACE : y + 4, y + 4, 2, MPI_DOUBLE, MPI_MIN,
             ROOT, WORLD);
  if (rank == ROOT)
    MPI_Reduce(MPI_IN_PLACE, y + 6, 2, MPI_DOUBLE, MPI_SUM, ROOT, WORLD);
  else
    MPI_Reduce(y + 6, NULL, 2, MPI_DOUBLE, MPI_SUM, ROOT, WORLD);
}
static double reduce_is(Table x, Table y, int r, int i) {
  return r != ROOT ? y[r][i]
         : i < 2   ? sumOver(x, 0, size, i)
         : i < 4   ? extremeOf(x, 1, i)
         : i < 6   ? extremeOf(y, -1, i)
                   : sumOver(y, 0, size, i);
}
CASE_IN_ALL_MODES(reduce)

/// Not constant, so the operation and the datatype are only known in a run.
MPI_Op operations[2];
MPI_Datatype real;

static void allreduce(double *x, double *y) {
  MPI_Allreduce(x, y, 2, MPI_DOUBLE, MPI_MIN, WORLD);
  for (int k = 0; k < 2; k++)
    MPI_Allreduce(MPI_IN_PLACE, y + 2 + 2 * k, 2, real, operations[k], WORLD);
  struct {
    double value;
    int rank;
  } mine = {x[6], rank}, best;
  MPI_Allreduce(&mine, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
  y[6] = best.value;
  // Every rank has the same value here, but only one may count.
  MPI_Allreduce(&y[6], &y[7], 1, MPI_DOUBLE, MPI_MAX, WORLD);
}
static double allreduce_is(Table x, Table y, int r, int i) {
  return i < 2   ? extremeOf(x, -1, i)
         : i < 4 ? sumOver(y, 0, size, i)
         : i < 6 ? extremeOf(y, 1, i)
                 : extremeOf(x, 1, 6);
}
CASE(allreduce)

static void gather(double *x, double *y) {
  MPI_Gather(x, 1, MPI_DOUBLE, y, 1, MPI_DOUBLE, ROOT, WORLD);
  MPI_Gather(rank == 0 ? MPI_IN_PLACE : x + 1, 1, MPI_DOUBLE, y + 4, 1,
             MPI_DOUBLE, 0, WORLD);
}
static double gather_is(Table x, Table y, int r, int i) {
  if (r == ROOT && i < size)
    return x[i][0];
  return r == 0 && i > 4 && i < 4 + size ? x[i - 4][1] : y[r][i];
}
CASE(gather)

static void scatter(double *x, double *y) {
  MPI_Scatter(x, 2, MPI_DOUBLE, y, 2, MPI_DOUBLE, ROOT, WORLD);
  MPI_Scatter(rank ? NULL : x, 1, MPI_DOUBLE, rank ? y + 2 : MPI_IN_PLACE, 1,
              MPI_DOUBLE, 0, WORLD);
}
static double scatter_is(Table x, Table y, int r, int i) {
  return i < 2 ? x[ROOT][2 * r + i] : i == 2 && r > 0 ? x[0][r] : y[r][i];
}
CASE(scatter)

static void allgather(double *x, double *y) {
  MPI_Allgather(x, 1, MPI_DOUBLE, y, 1, MPI_DOUBLE, WORLD);
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, y + 4, 1, MPI_DOUBLE,
                WORLD);
}
static double allgather_is(Table x, Table y, int r, int i) {
  return i % 4 >= size ? y[r][i] : i < 4 ? x[i][0] : y[i - 4][i];
}
CASE_IN_ALL_MODES(allgather)

static void alltoall(double *x, double *y) {
  MPI_Alltoall(x, 1, MPI_DOUBLE, y, 1, MPI_DOUBLE, WORLD);
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, y + 4, 1, MPI_DOUBLE, WORLD);
}
static double alltoall_is(Table x, Table y, int r, int i) {
  return i % 4 >= size ? y[r][i] : i < 4 ? x[i][r] : y[i - 4][4 + r];
}
CASE(alltoall)

/// Blocks of different lengths, out of order, one of them empty.
static const int counts[] = {2, 1, 0, 3}, starts[] = {0, 7, 0, 3};
static int ownerOf(int i) {
  for (int r = 0; r < size; r++)
    if (i >= starts[r] && i < starts[r] + counts[r])
      return r;
  return -1;
}

static void uneven(double *x, double *y) {
  double part[N], whole[N];
  MPI_Scatterv(x, counts, starts, MPI_DOUBLE, part, counts[rank], MPI_DOUBLE, 0,
               WORLD);
  MPI_Gatherv(part, counts[rank], MPI_DOUBLE, y, counts, starts, MPI_DOUBLE,
              ROOT, WORLD);
  memset(whole, 0, sizeof whole);
  MPI_Allgatherv(x, counts[rank], MPI_DOUBLE, whole, counts, starts, MPI_DOUBLE,
                 WORLD);
  int mine[MaxRanks], places[MaxRanks];
  for (int r = 0; r < size; r++) {
    mine[r] = counts[rank];
    places[r] = r;
  }
  memset(part, 0, sizeof part);
  MPI_Alltoallv(x, mine, places, MPI_DOUBLE, part, counts, starts, MPI_DOUBLE,
                WORLD);
  for (int i = 0; i < N; i++)
    y[i] += 2 * whole[i] + 3 * part[i];
}
static double uneven_is(Table x, Table y, int r, int i) {
  int owner = ownerOf(i);
  if (owner < 0)
    return y[r][i];
  int k = i - starts[owner];
  return (r == ROOT ? x[0][i] : y[r][i]) + 2 * x[owner][k] +
         3 * x[owner][r + k];
}
CASE(uneven)

static void partial(double *x, double *y) {
  static const int ones[] = {1, 1, 1, 1};
  MPI_Scan(x, y, 2, MPI_DOUBLE, MPI_SUM, WORLD);
  MPI_Exscan(x + 2, y + 2, 2, MPI_DOUBLE, MPI_SUM, WORLD);
  if (rank == 0)
    y[2] = y[3] = 0;
  MPI_Reduce_scatter_block(x, y + 4, 2, MPI_DOUBLE, MPI_SUM, WORLD);
  MPI_Reduce_scatter(x, y + 6, ones, MPI_DOUBLE, MPI_MAX, WORLD);
}
static double partial_is(Table x, Table y, int r, int i) {
  return i < 4    ? sumOver(x, 0, r + (i < 2), i)
         : i < 6  ? sumOver(x, 0, size, 2 * r + i - 4)
         : i == 6 ? extremeOf(x, 1, r)
                  : y[r][i];
}
CASE(partial)

/// Even and odd ranks apart, each group in reverse order.
static void halves(double *x, double *y) {
  MPI_Comm half;
  MPI_Comm_split(WORLD, rank % 2, -rank, &half);
  MPI_Allreduce(x, y, 4, MPI_DOUBLE, MPI_SUM, half);
  MPI_Bcast(y + 4, 4, MPI_DOUBLE, 0, half);
  MPI_Comm_free(&half);
}
static double halves_is(Table x, Table y, int r, int i) {
  double sum = 0;
  int last = r;
  for (int k = r % 2; k < size; k += 2) {
    sum += x[k][i];
    last = k;
  }
  return i < 4 ? sum : y[last][i];
}
CASE(halves)

int main(int argc, char **argv) {
  start(&argc, &argv);
  operations[0] = MPI_SUM;
  operations[1] = MPI_MAX;
  real = MPI_DOUBLE;
  check_broadcast();
  check_modes_broadcast();
  check_reduce();
  check_modes_reduce();
  check_allreduce();
  check_gather();
  check_scatter();
  check_allgather();
  check_modes_allgather();
  check_alltoall();
  check_uneven();
  check_partial();
  check_halves();
  return finish();
}
