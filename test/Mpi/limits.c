// Running out of something is reported. The stand-ins below bring that about.
//
// RUN: %mpich-cc %s -o %t -lm -Wl,--wrap=PMPI_Comm_split,--wrap=PMPI_Wtime,--wrap=calloc \
// RUN:   -Wl,--wrap=MPI_Isend,--wrap=MPI_Bcast
// RUN: not %mpich-run 2 %t communicators 2>&1 | FileCheck %s --check-prefix=COMMUNICATORS
// RUN: not %mpich-run 2 %t memory 2>&1 | FileCheck %s --check-prefix=MEMORY
// RUN: not %mpich-run 2 %t message 2>&1 | FileCheck %s --check-prefix=MESSAGE
// RUN: not %mpich-run 2 %t collective 2>&1 | FileCheck %s --check-prefix=COLLECTIVE
// RUN: %mpich-run 2 %t patience 2>&1 | FileCheck %s --check-prefix=PATIENCE
//
// COMMUNICATORS: error: MPI has no communicator left to send derivatives on
// MEMORY: error: out of memory for the derivative of a message
// MESSAGE: error: this message has more than 2^31 floats; split it
// COLLECTIVE: error: this collective has more than 2^31 floats; split it
// PATIENCE: warning: still waiting for rank 1 to give the derivative of this message

#include "Inputs/harness.h"
#include <unistd.h>

static const char *lacking = "";

int __real_PMPI_Comm_split(MPI_Comm, int, int, MPI_Comm *);
int __wrap_PMPI_Comm_split(MPI_Comm comm, int colour, int key, MPI_Comm *made) {
  return strcmp(lacking, "communicators")
             ? __real_PMPI_Comm_split(comm, colour, key, made)
             : MPI_ERR_OTHER;
}

double __real_PMPI_Wtime(void);
double __wrap_PMPI_Wtime(void) {
  return __real_PMPI_Wtime() * (strcmp(lacking, "patience") ? 1 : 1000);
}

void *__real_calloc(size_t, size_t);
void *__wrap_calloc(size_t count, size_t bytes) {
  return strcmp(lacking, "memory") ? __real_calloc(count, bytes) : NULL;
}

// Nothing of this count is really sent.
enum { Many = 1 << 30 };

int __wrap_MPI_Isend(void *data, int count, MPI_Datatype type, int to, int tag,
                     MPI_Comm comm, MPI_Request *request) {
  return PMPI_Isend(data, count, type, count == Many ? MPI_PROC_NULL : to, tag,
                    comm, request);
}

int __wrap_MPI_Bcast(void *data, int count, MPI_Datatype type, int root,
                     MPI_Comm comm) {
  return count == Many ? MPI_SUCCESS
                       : PMPI_Bcast(data, count, type, root, comm);
}

static void sendMany(double *x) {
  MPI_Send(x, Many, MPI_C_DOUBLE_COMPLEX, 1 - rank, 0, WORLD);
}

static void shareMany(double *x) {
  MPI_Bcast(x, Many, MPI_C_DOUBLE_COMPLEX, 0, WORLD);
}

static double pass(double *x) {
  if (rank == 0) {
    MPI_Send(x, 1, MPI_DOUBLE, 1, 0, WORLD);
  } else {
    MPI_Recv(x, 1, MPI_DOUBLE, 0, 0, WORLD, NO_STATUS);
    sleep(1);
  }
  return *x * *x;
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "communicators"))
    lacking = argv[1];
  start(&argc, &argv);
  lacking = argv[1];
  double x = 3, dx = 0, many[4] = {0}, shadows[4] = {0};
  if (!strcmp(lacking, "message"))
    __enzyme_fwddiff(sendMany, many, shadows);
  if (!strcmp(lacking, "collective"))
    __enzyme_fwddiff(shareMany, many, shadows);
  __enzyme_autodiff(pass, &x, &dx);
  expect("pass", "gradient", dx, rank ? 0 : 12);
  return finish();
}
