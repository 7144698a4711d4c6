// Running out of something is reported. The stand-ins below bring that about.
//
// RUN: %mpich-cc %s -o %t -lm -Wl,--wrap=PMPI_Comm_split,--wrap=PMPI_Wtime,--wrap=calloc
// RUN: not %mpich-run 2 %t communicators 2>&1 | FileCheck %s --check-prefix=COMMUNICATORS
// RUN: not %mpich-run 2 %t memory 2>&1 | FileCheck %s --check-prefix=MEMORY
// RUN: %mpich-run 2 %t patience 2>&1 | FileCheck %s --check-prefix=PATIENCE
//
// COMMUNICATORS: error: MPI has no communicator left to send derivatives on
// MEMORY: error: out of memory for the derivative of a message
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
  double x = 3, dx = 0;
  __enzyme_autodiff(pass, &x, &dx);
  expect("pass", "gradient", dx, rank ? 0 : 12);
  return finish();
}
