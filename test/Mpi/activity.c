// Ranks that differ in what is active, or in whether they differentiate at all.
//
// RUN: %openmpi-cc -O2 %s -o %t.openmpi -lm && %openmpi-run 2,4 %t.openmpi
// RUN: %mpich-cc -O0 %s -o %t.mpich -lm && %mpich-run 2,4 %t.mpich
// RUN: %openmpi-cc -O2 -flto=full -fuse-ld=lld -Wl,--load-pass-plugin=%plugin %s -o %t.lto -lm
// RUN: %openmpi-run 2 %t.lto

#include "Inputs/harness.h"

#define INACTIVE __attribute__((annotate("enzyme_inactive"), noinline))

/// The workers have another function, with no active input.
static double master(const double *x) {
  double sum = 0, part;
  for (int r = 1; r < size; r++)
    MPI_Send(x, 1, MPI_DOUBLE, r, 0, WORLD);
  for (int r = 1; r < size; r++) {
    MPI_Recv(&part, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 1, WORLD, NO_STATUS);
    sum += part;
  }
  return sum;
}
static double worker(void) {
  double x;
  MPI_Recv(&x, 1, MPI_DOUBLE, 0, 0, WORLD, NO_STATUS);
  x = x * x * rank;
  MPI_Send(&x, 1, MPI_DOUBLE, 0, 1, WORLD);
  return 0;
}
static void checkWorkers(void) {
  double x = 3, found = 0, one = 1, wanted = x * size * (size - 1);
  if (rank > 0) {
    __enzyme_autodiff(worker);
    __enzyme_fwddiff(worker);
    return;
  }
  __enzyme_autodiff(master, &x, &found);
  expect("workers", "reverse", found, wanted);
  expect("workers", "forward", __enzyme_fwddiff(master, &x, &one), wanted);
}

/// Rank 0 has a shadow, rank 1 a constant, and the others a null shadow.
static double square(const double *x) {
  double sum, got;
  MPI_Allreduce(x, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  MPI_Sendrecv(x, 1, MPI_DOUBLE, after(rank), 0, &got, 1, MPI_DOUBLE,
               before(rank), 0, WORLD, NO_STATUS);
  return sum * sum + got;
}
static void checkMixed(void) {
  double x = 2, found = 0, one = 1, slope, wanted = 2 * x * size * size + 1;
  if (rank == 1) {
    __enzyme_autodiff(square, enzyme_const, &x);
    slope = __enzyme_fwddiff(square, enzyme_const, &x);
  } else {
    __enzyme_autodiff(square, enzyme_dup, &x, rank ? NULL : &found);
    slope = __enzyme_fwddiff(square, enzyme_dup, &x, rank ? NULL : &one);
  }
  expect("mixed", "reverse", total(found), wanted);
  expect("mixed", "forward", total(slope), wanted);
}

typedef struct {
  double weights[2], volume, shown;
} Mesh;

/// Constants travel into memory without a shadow and are read back, beside
/// active data that goes there and is not.
static double weighted(Mesh *mesh, const double *x) {
  MPI_Request request;
  MPI_Irecv(&mesh->weights[1], 1, MPI_DOUBLE, before(rank), 0, WORLD, &request);
  MPI_Send(&mesh->weights[0], 1, MPI_DOUBLE, after(rank), 0, WORLD);
  MPI_Wait(&request, NO_STATUS);
  double volume = mesh->weights[1], sum;
  MPI_Allreduce(MPI_IN_PLACE, &volume, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  mesh->volume = volume;
  MPI_Allreduce(x, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  MPI_Reduce(x, &mesh->shown, 1, MPI_DOUBLE, MPI_MAX, 0, WORLD);
  return rank ? 0 : sum * mesh->weights[1] / mesh->volume;
}
static void checkConstants(void) {
  Mesh mesh = {{rank + 1}};
  double x = 2, found = 0, one = 1, wanted = 2.0 / (size + 1);
  __enzyme_autodiff(weighted, enzyme_const, &mesh, &x, &found);
  expect("constants", "reverse", found, wanted);
  expect("constants", "forward",
         total(__enzyme_fwddiff(weighted, enzyme_const, &mesh, &x, &one)),
         size * wanted);
}

/// Inactive code may use anything, and may be one end of a message.
INACTIVE static void sendQuietly(const double *x) {
  MPI_Send(x, 1, MPI_DOUBLE, 1, 0, WORLD);
}
INACTIVE static void receiveQuietly(double *x) {
  MPI_Recv(x, 1, MPI_DOUBLE, 1, 0, WORLD, NO_STATUS);
}
INACTIVE static double productOf(double x) {
  double product, sum;
  MPI_Request request;
  MPI_Allreduce(&x, &product, 1, MPI_DOUBLE, MPI_PROD, WORLD);
  MPI_Iallreduce(&x, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &request);
  MPI_Wait(&request, NO_STATUS);
  return product + sum;
}
static double quiet(const double *x) {
  double y = *x, two = 2, power;
  if (rank == 0) {
    sendQuietly(x);
    receiveQuietly(&y);
  } else if (rank == 1) {
    MPI_Recv(&y, 1, MPI_DOUBLE, 0, 0, WORLD, NO_STATUS);
    MPI_Send(x, 1, MPI_DOUBLE, 0, 0, WORLD);
  }
  MPI_Allreduce(&two, &power, 1, MPI_DOUBLE, MPI_PROD, WORLD);
  return y + *x * (power + productOf(*x));
}
static void checkInactive(void) {
  double x = 1, found = 0, one = 1,
         wanted = (rank > 1) + pow(2, size) + 1 + size;
  __enzyme_autodiff(quiet, &x, &found);
  expect("inactive", "reverse", found, wanted);
  expect("inactive", "forward", __enzyme_fwddiff(quiet, &x, &one), wanted);
}

static double pairUp(const double *x, MPI_Comm *comm, int other) {
  double got;
  MPI_Sendrecv(x, 1, MPI_DOUBLE, other, 0, &got, 1, MPI_DOUBLE, other, 0, *comm,
               NO_STATUS);
  return got * (rank + 1);
}

/// Only two ranks differentiate. A receive for anything is pending on the same
/// communicator during the reverse sweep, and gets the user's message alone.
static void checkBystanders(void) {
  MPI_Comm comm = WORLD;
  double x = 1, found = 0, note = 5, got = 0;
  if (rank > 1)
    return;
  void *tape =
      __enzyme_augmentfwd(pairUp, &x, &found, enzyme_const, &comm, 1 - rank)
          .tape;
  MPI_Request listener;
  MPI_Irecv(&got, 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &listener);
  __enzyme_reverse(pairUp, &x, &found, enzyme_const, &comm, 1 - rank, 1.0,
                   tape);
  MPI_Send(&note, 1, MPI_DOUBLE, 1 - rank, 0, WORLD);
  MPI_Wait(&listener, NO_STATUS);
  expect("bystanders", "reverse", found, 2 - rank);
  expect("bystanders", "note", got, note);
}

static void checkIntercommunicator(void) {
  MPI_Comm half, between;
  MPI_Comm_split(WORLD, rank % 2, rank, &half);
  MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 9, &between);
  double x = 1, found = 0;
  __enzyme_autodiff(pairUp, &x, &found, enzyme_const, &between, rank / 2);
  expect("intercommunicator", "reverse", found, (rank ^ 1) + 1);
  MPI_Comm_free(&between);
  MPI_Comm_free(&half);
}

int main(int argc, char **argv) {
  start(&argc, &argv);
  checkWorkers();
  checkMixed();
  checkConstants();
  checkInactive();
  checkBystanders();
  checkIntercommunicator();
  return finish();
}
