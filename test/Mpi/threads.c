// Threads of one rank differentiate at the same time, on one communicator.
//
// RUN: %openmpi-cc -O2 %s -o %t.openmpi -lm && %openmpi-run 2 %t.openmpi
// RUN: %mpich-cc -O0 %s -o %t.mpich -lm && %mpich-run 2 %t.mpich

#include "Inputs/harness.h"

#include <pthread.h>

enum { Threads = 3, Repeats = 20 };
static double found[Threads];

static double swap(const double *x, int tag) {
  double got;
  MPI_Request requests[2];
  MPI_Irecv(&got, 1, MPI_DOUBLE, MPI_ANY_SOURCE, tag, WORLD, &requests[0]);
  MPI_Isend(x, 1, MPI_DOUBLE, after(rank), tag, WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  return got * got;
}

static void *work(void *gradient) {
  int tag = (int)((double *)gradient - found);
  double x = 1 + tag;
  for (int i = 0; i < Repeats; i++)
    __enzyme_autodiff(swap, &x, gradient, tag);
  return NULL;
}

int main(int argc, char **argv) {
  int provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  pthread_t threads[Threads];
  for (int i = 0; i < Threads; i++)
    pthread_create(&threads[i], NULL, work, &found[i]);
  for (int i = 0; i < Threads; i++) {
    pthread_join(threads[i], NULL);
    expect("threads", "gradient", found[i], 2 * (1 + i) * Repeats);
  }
  return finish();
}
