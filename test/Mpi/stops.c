// What only a run can show stops all ranks, with the line of the call.
//
// RUN: %mpich-cc %s -o %t -lm
// DEFINE: %{case} =
// DEFINE: %{stops} = not %mpich-run 2 %t %{case} 2>&1 | FileCheck %s --check-prefix=%{case}

#include "Inputs/harness.h"

void ad_mpi_attach(MPI_Comm);
static MPI_Op operation;
static MPI_Datatype type;
static MPI_Comm comm;
static MPI_Request request;
static double workspace[2];

static void combine(void *in, void *out, int *count, MPI_Datatype *unused) {
  *(double *)out += *(double *)in;
}

// REDEFINE: %{case} = OPERATION
// RUN: %{stops}
static double reduce(double *x) {
  double sum;
  // OPERATION: stops.c:[[#@LINE+2]]:{{.*}} error: {{.*}}one from MPI_Op_create
  // INTER: stops.c:[[#@LINE+1]]:{{.*}} error: a collective on an intercommunicator
  MPI_Allreduce(x, &sum, 1, MPI_DOUBLE, operation, comm);
  return sum;
}
// REDEFINE: %{case} = INTER
// RUN: %{stops}

// REDEFINE: %{case} = BYTES
// RUN: %{stops}
// REDEFINE: %{case} = DARRAY
// RUN: %{stops}
// REDEFINE: %{case} = CHANNEL
// RUN: %{stops}
// REDEFINE: %{case} = FAILED
// RUN: %{stops}
// RUN: %mpich-run 2 %t ATTACHED
static double swap(double *x, int peer) {
  // BYTES: stops.c:[[#@LINE+4]]:{{.*}} error: memory with active floats is sent as bytes
  // DARRAY: stops.c:[[#@LINE+3]]:{{.*}} error: the datatype of this MPI call cannot be followed
  // CHANNEL: stops.c:[[#@LINE+2]]:{{.*}} error: {{.*}}no channel {{.*}}ad_mpi_attach
  // FAILED: stops.c:[[#@LINE+1]]:{{.*}} error: this MPI call failed
  MPI_Sendrecv_replace(x, 1, type, peer, 0, peer, 0, comm, NO_STATUS);
  return *x;
}

// REDEFINE: %{case} = BOTTOM
// RUN: %{stops}
static void absolute(double *x) {
  // BOTTOM: stops.c:[[#@LINE+1]]:{{.*}} error: {{.*}}absolute addresses
  MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
}

// REDEFINE: %{case} = PLACE
// RUN: %{stops}
static void sumFrom(double *x, void *source) {
  // PLACE: stops.c:[[#@LINE+1]]:{{.*}} error: MPI_IN_PLACE comes from outside
  MPI_Allreduce(source, x, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

// REDEFINE: %{case} = FORWARD
// RUN: %{stops}
// REDEFINE: %{case} = REVERSE
// RUN: %{stops}
static double share(double *x) {
  // FORWARD: stops.c:[[#@LINE+2]]:{{.*}} error: the data that is received here is active
  // REVERSE: stops.c:[[#@LINE+1]]:{{.*}} error: the active data that is sent here is received where
  MPI_Bcast(x, 1, MPI_DOUBLE, 0, WORLD);
  return *x;
}

// REDEFINE: %{case} = PENDING
// RUN: %{stops}
static void begin(double *x) {
  // PENDING: stops.c:[[#@LINE+1]]:{{.*}} error: this receive is not completed
  MPI_Irecv(x, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, &request);
}

// REDEFINE: %{case} = STRANGER
// RUN: %{stops}
static void end(double *x) {
  MPI_Send(x, 1, MPI_DOUBLE, 1 - rank, 0, WORLD);
  // STRANGER: stops.c:[[#@LINE+1]]:{{.*}} error: {{.*}}request that was not started
  MPI_Wait(&request, NO_STATUS);
}

// REDEFINE: %{case} = SHADOWS
// RUN: %{stops}
static double both(double *x) {
  // SHADOWS: stops.c:[[#@LINE+1]]:{{.*}} error: {{.*}}pass the same shadows to both halves
  MPI_Irecv(x + 1, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, &request);
  end(x);
  return x[1];
}

// REDEFINE: %{case} = LEVELS
// RUN: %{stops}
static void endInside(double *x) { __enzyme_fwddiff(end, x, workspace); }
static void beginOutside(double *x) {
  // LEVELS: stops.c:[[#@LINE+1]]:{{.*}} error: {{.*}}at different levels
  MPI_Irecv(x + 1, 1, MPI_DOUBLE, 1 - rank, 0, WORLD, &request);
  endInside(x);
}

// REDEFINE: %{case} = MISCOUNT
// RUN: %{stops}
// RUN: %mpich-run 2 %t UNCLAIMED 2>&1 | FileCheck %s --check-prefix=UNCLAIMED
// UNCLAIMED: warning: rank 1 never took the derivative of a message with tag 3 from rank 0
static double oneWay(double *x) {
  if (rank == 0)
    MPI_Send(x, 1, MPI_DOUBLE, 1, 3, WORLD);
  else // MISCOUNT: stops.c:[[#@LINE+1]]:{{.*}} error: {{.*}}belongs to another
    MPI_Recv(x, 1, MPI_DOUBLE, 0, 3, WORLD, NO_STATUS);
  return *x;
}

static void prepareSwap(const char *name) {
  if (!strcmp(name, "BYTES")) {
    MPI_Type_contiguous(8, MPI_BYTE, &type);
  } else if (!strcmp(name, "DARRAY")) {
    MPI_Type_create_darray(1, 0, 1, (int[]){1}, (int[]){MPI_DISTRIBUTE_BLOCK},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){1},
                           MPI_ORDER_C, MPI_DOUBLE, &type);
  } else if (!strcmp(name, "FAILED")) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  } else {
    PMPI_Comm_dup(WORLD, &comm);
    if (!strcmp(name, "ATTACHED"))
      ad_mpi_attach(comm);
  }
  MPI_Type_commit(&type);
}

int main(int argc, char **argv) {
  start(&argc, &argv);
  double x[2] = {1, 2}, dx[2] = {1, 1};
  comm = WORLD;
  type = MPI_DOUBLE;
  operation = MPI_SUM;
#define IS(name) !strcmp(argv[1], name)
  if (IS("OPERATION") || IS("INTER")) {
    if (IS("INTER"))
      MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 0, &comm);
    else
      MPI_Op_create(combine, 1, &operation);
    __enzyme_autodiff(reduce, x, dx);
  } else if (IS("BOTTOM")) {
    __enzyme_autodiff(absolute, x, dx);
  } else if (IS("PLACE")) {
    __enzyme_autodiff(sumFrom, x, dx, enzyme_const, MPI_IN_PLACE);
  } else if (IS("FORWARD")) {
    rank ? __enzyme_fwddiff(share, enzyme_const, x)
         : __enzyme_fwddiff(share, x, dx);
  } else if (IS("REVERSE")) {
    rank ? __enzyme_autodiff(share, enzyme_const, x)
         : __enzyme_autodiff(share, x, dx);
  } else if (IS("PENDING")) {
    __enzyme_autodiff(begin, x, dx);
  } else if (IS("STRANGER")) {
    begin(workspace);
    __enzyme_autodiff(end, x, dx);
  } else if (IS("LEVELS")) {
    __enzyme_fwddiff(beginOutside, x, dx);
  } else if (IS("SHADOWS")) {
    __enzyme_reverse(both, x, workspace, 1.0,
                     __enzyme_augmentfwd(both, x, dx).tape);
  } else if (IS("MISCOUNT") || IS("UNCLAIMED")) {
    rank ? oneWay(x) : __enzyme_fwddiff(oneWay, x, dx);
    if (IS("MISCOUNT"))
      __enzyme_fwddiff(oneWay, x + 1, dx + 1);
  } else {
    prepareSwap(argv[1]);
    __enzyme_autodiff(swap, x, dx, IS("FAILED") ? size : 1 - rank);
  }
  return finish();
}
