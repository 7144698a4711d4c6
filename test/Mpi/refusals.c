// What has no derivative is refused by name, at its line.
//
// RUN: not %openmpi-cc -c %s -o %t.o 2>&1 | FileCheck %s
// RUN: not %mpich-cc -O2 -c %s -o %t.o 2>&1 | FileCheck %s

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
void __enzyme_autodiff(void *, ...);
extern int enzyme_const;
MPI_Win window;
MPI_Request request;
MPI_Message message;
double unknown(double);
void mpi_bcast_(double *, int *, int *, int *, int *, int *);

// What it fetches may be active, though nothing here is.
static double oneSided(double *x) {
  double got;
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'MPI_Get' cannot be differentiated: one-sided
  MPI_Get(&got, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, window);
  return got;
}

static void persistent(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'MPI_Start' cannot be differentiated: persistent
  MPI_Start(&request);
}

static void immediate(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'MPI_Ibcast' cannot {{.*}} use its blocking form
  MPI_Ibcast(x, 1, MPI_DOUBLE, 0, WORLD, &request);
}

static void neighbours(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'MPI_Neighbor_alltoall' cannot {{.*}} use MPI_Sendrecv
  MPI_Neighbor_alltoall(x, 1, MPI_DOUBLE, x + 2, 1, MPI_DOUBLE, WORLD);
}

static void matched(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'MPI_Mrecv' cannot {{.*}} use MPI_Probe
  MPI_Mrecv(x, 1, MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
}

static void cancelled(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'MPI_Cancel' cannot
  MPI_Cancel(&request);
}

static void typePerRank(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}a datatype per rank is not followed
  MPI_Alltoallw(x, 0, 0, 0, x + 2, 0, 0, 0, WORLD);
}

static void peeks(double *x) {
  int done;
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}comes when its request is completed; use MPI_Test
  MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
}

static void joins(double *x) {
  MPI_Comm other;
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}other jobs do not take part in the derivative
  MPI_Comm_join(0, &other);
}

#ifdef OPEN_MPI
int MPI_Send_c(const void *, long, MPI_Datatype, int, int, MPI_Comm);
#endif

static void largeCount(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}calls with large counts have no derivative
  MPI_Send_c(x, 1, MPI_DOUBLE, 0, 0, WORLD);
}

static void fortran(double *x) {
  int any = 0;
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'mpi_bcast_' cannot {{.*}} only MPI's C functions
  mpi_bcast_(x, &any, &any, &any, &any, &any);
}

static void product(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'MPI_Allreduce' reduces active data by MPI_PROD
  MPI_Allreduce(x, x + 1, 1, MPI_DOUBLE, MPI_PROD, WORLD);
}

static void bytes(double *x) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}'MPI_Send' sends memory with active floats as bytes
  MPI_Send(x, 8, MPI_BYTE, 0, 0, WORLD);
}

static void packed(double *x) {
  char buffer[8];
  int position = 0;
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}active data reaches 'MPI_Pack'
  MPI_Pack(x, 1, MPI_DOUBLE, buffer, 8, &position, WORLD);
}

static double intoConstant(double *x, double *workspace) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}stored in memory that has no shadow
  MPI_Allreduce(x, workspace, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  return *workspace;
}

static void fromConstant(double *x, double *workspace) {
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}stored in memory that has no shadow
  *workspace = *x;
  MPI_Send(workspace, 1, MPI_DOUBLE, 0, 0, WORLD);
}

static double toUnknownCode(double *x) {
  double got;
  MPI_Send(x, 1, MPI_DOUBLE, 0, 0, WORLD);
  MPI_Recv(&got, 1, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
  // CHECK-DAG: refusals.c:[[#@LINE+1]]:{{.*}} error: {{.*}}active data reaches 'unknown'
  return unknown(got);
}

void requests(double *x, double *dx, double *workspace) {
  __enzyme_autodiff(oneSided, x, dx);
  __enzyme_autodiff(persistent, x, dx);
  __enzyme_autodiff(immediate, x, dx);
  __enzyme_autodiff(neighbours, x, dx);
  __enzyme_autodiff(matched, x, dx);
  __enzyme_autodiff(cancelled, x, dx);
  __enzyme_autodiff(typePerRank, x, dx);
  __enzyme_autodiff(peeks, x, dx);
  __enzyme_autodiff(joins, x, dx);
  __enzyme_autodiff(largeCount, x, dx);
  __enzyme_autodiff(fortran, x, dx);
  __enzyme_autodiff(product, x, dx);
  __enzyme_autodiff(bytes, x, dx);
  __enzyme_autodiff(packed, x, dx);
  __enzyme_autodiff(intoConstant, x, dx, enzyme_const, workspace);
  __enzyme_autodiff(fromConstant, x, dx, enzyme_const, workspace);
  __enzyme_autodiff(toUnknownCode, x, dx);
}
