// MPI calls between and inside OpenMP regions, against the serial gradient.
//
// RUN: %openmpi-cc -O1 -fopenmp %s -o %t -lm
// RUN: env OMP_NUM_THREADS=3 OMP_WAIT_POLICY=passive %openmpi-run 1,2 %t

#include "Inputs/harness.h"

static void funnelled(double *x, double *y) {
  double out[N], in[N];
#pragma omp parallel
  {
#pragma omp for
    for (int i = 0; i < N; i++)
      out[i] = x[i] * y[i];
#pragma omp master
    {
      MPI_Request requests[2];
      MPI_Irecv(in, N, MPI_DOUBLE, before(rank), 0, WORLD, &requests[0]);
      MPI_Isend(out, N, MPI_DOUBLE, after(rank), 0, WORLD, &requests[1]);
      MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
#pragma omp barrier
#pragma omp for
    for (int i = 0; i < N; i++)
      y[i] = in[N - 1 - i] + in[0];
  }
  MPI_Bcast(y, 1, MPI_DOUBLE, 0, WORLD);
}
static double funnelled_is(Table x, Table y, int r, int i) {
  int from = before(i ? r : 0);
  return x[from][N - 1 - i] * y[from][N - 1 - i] + x[from][0] * y[from][0];
}
CASE(funnelled)

int main(int argc, char **argv) {
  start(&argc, &argv);
  check_funnelled();
  return finish();
}
