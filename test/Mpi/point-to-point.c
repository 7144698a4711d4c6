// Sends and receives, against the serial gradient.
//
// RUN: %openmpi-cc -O0 %s -o %t.openmpi -lm && %openmpi-run 1,2,4 %t.openmpi
// RUN: %mpich-cc -O0 %s -o %t.mpich -lm && %mpich-run 1,2,4 %t.mpich

#include "Inputs/harness.h"

/// Data passes along a line whose ends talk to nobody.
static void line(double *x, double *y) {
  MPI_Recv(y, N, MPI_DOUBLE, rank ? rank - 1 : MPI_PROC_NULL, 0, WORLD,
           NO_STATUS);
  for (int i = 0; i < N; i++)
    y[i] *= x[i];
  MPI_Ssend(y, N, MPI_DOUBLE, rank + 1 < size ? rank + 1 : MPI_PROC_NULL, 0,
            WORLD);
}
static double line_is(Table x, Table y, int r, int i) {
  double product = y[0][i];
  for (int k = 0; k <= r; k++)
    product *= x[k][i];
  return product;
}
CASE(line)

/// Every rank sends first, which only works because the sends are buffered. The
/// messages are received in the other order, and are shorter than their buffers.
static void buffered(double *x, double *y) {
  if (size == 1)
    MPI_Bsend(x, 3, MPI_DOUBLE, after(rank), 1, WORLD);
  else
    MPI_Send(x, 3, MPI_DOUBLE, after(rank), 1, WORLD);
  MPI_Bsend(x + 4, 2, MPI_DOUBLE, after(rank), 2, WORLD);
  MPI_Recv(y + 4, 4, MPI_DOUBLE, before(rank), 2, WORLD, NO_STATUS);
  MPI_Recv(y, 4, MPI_DOUBLE, before(rank), 1, WORLD, NO_STATUS);
}
static double buffered_is(Table x, Table y, int r, int i) {
  return i < 3 || i == 4 || i == 5 ? x[before(r)][i] : y[r][i];
}
CASE(buffered)

static void shift(double *x, double *y) {
  MPI_Sendrecv(x, N, MPI_DOUBLE, after(rank), 0, y, N, MPI_DOUBLE, before(rank),
               0, WORLD, NO_STATUS);
  MPI_Sendrecv_replace(y, 4, MPI_DOUBLE, after(rank), 0, before(rank), 0, WORLD,
                       NO_STATUS);
}
static double shift_is(Table x, Table y, int r, int i) {
  return x[i < 4 ? before(before(r)) : before(r)][i];
}
CASE_IN_ALL_MODES(shift)

/// The requests are started and completed in different functions, which the
/// recursion keeps from being inlined.
static void post(double *x, double *y, MPI_Request *requests, int count) {
  if (count == 0)
    return;
  post(x, y, requests, count - 1);
  MPI_Irecv(y + 2 * count - 2, 2, MPI_DOUBLE, before(rank), 0, WORLD,
            &requests[2 * count - 2]);
  MPI_Isend(x + 2 * count - 2, 2, MPI_DOUBLE, after(rank), 0, WORLD,
            &requests[2 * count - 1]);
}
static void waitBackwards(MPI_Request *requests, int count) {
  if (count == 0)
    return;
  MPI_Wait(&requests[count - 1], NO_STATUS);
  waitBackwards(requests, count - 1);
}
static void halo(double *x, double *y) {
  MPI_Request *requests = malloc(N * sizeof(MPI_Request));
  post(x, y, requests, N / 2);
  double meanwhile = x[0] * x[1];
  waitBackwards(requests + 4, 4);
  MPI_Waitall(N, requests, MPI_STATUSES_IGNORE);
  y[0] += meanwhile;
  free(requests);
}
static double halo_is(Table x, Table y, int r, int i) {
  return x[before(r)][i] + (i == 0 ? x[r][0] * x[r][1] : 0);
}
CASE_IN_ALL_MODES(halo)

/// The other ways to complete a request.
static void polled(double *x, double *y) {
  MPI_Request requests[N], barrier;
  int done = 0, index, count, indices[N];
  post(x, y, requests, N / 2);
  while (!done)
    MPI_Test(&requests[6], &done, NO_STATUS);
  MPI_Waitany(2, requests + 4, &index, NO_STATUS);
  for (done = 0; !done;)
    MPI_Testany(2, requests + 4, &index, &done, NO_STATUS);
  MPI_Testsome(2, requests + 2, &count, indices, MPI_STATUSES_IGNORE);
  do
    MPI_Waitsome(2, requests + 2, &count, indices, MPI_STATUSES_IGNORE);
  while (count != MPI_UNDEFINED);
  MPI_Request_free(&requests[1]);
  for (done = 0; !done;)
    MPI_Testall(N, requests, &done, MPI_STATUSES_IGNORE);
  MPI_Ibarrier(WORLD, &barrier);
  MPI_Wait(&barrier, NO_STATUS);
}
static double polled_is(Table x, Table y, int r, int i) {
  return x[before(r)][i];
}
CASE(polled)

/// Each rank gets two messages from every rank, in any order; one receive
/// blocks while the others are pending.
static void wildcards(double *x, double *y) {
  MPI_Request sends[N], receives[N];
  MPI_Status statuses[N];
  double got[N];
  int last = 2 * size - 1;
  for (int k = 0; k < last; k++)
    MPI_Irecv(&got[k], 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
              &receives[k]);
  for (int k = 0; k <= last; k++)
    MPI_Issend(&x[k], 1, MPI_DOUBLE, k / 2, rank % 2, WORLD, &sends[k]);
  MPI_Recv(&got[last], 1, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
           &statuses[last]);
  for (int k = last - 1; k >= 0; k--)
    MPI_Wait(&receives[k], &statuses[k]);
  MPI_Waitall(2 * size, sends, MPI_STATUSES_IGNORE);
  int seen[MaxRanks] = {0};
  for (int k = 0; k <= last; k++) {
    int source = statuses[k].MPI_SOURCE;
    y[2 * source + seen[source]++] = got[k] * (1 + statuses[k].MPI_TAG);
  }
  MPI_Barrier(WORLD);
}
static double wildcards_is(Table x, Table y, int r, int i) {
  return i < 2 * size ? x[i / 2][2 * r + i % 2] * (1 + i / 2 % 2) : y[r][i];
}
CASE_IN_ALL_MODES(wildcards)

/// The length is only known from a probe, and may be zero.
static void probed(double *x, double *y) {
  MPI_Request request;
  MPI_Status status;
  int count;
  MPI_Isend(x, 2 * after(rank), MPI_DOUBLE, after(rank), 7, WORLD, &request);
  MPI_Probe(before(rank), MPI_ANY_TAG, WORLD, &status);
  MPI_Get_count(&status, MPI_DOUBLE, &count);
  MPI_Recv(y, count, MPI_DOUBLE, status.MPI_SOURCE, status.MPI_TAG, WORLD,
           NO_STATUS);
  MPI_Wait(&request, NO_STATUS);
}
static double probed_is(Table x, Table y, int r, int i) {
  return i < 2 * r ? x[before(r)][i] : y[r][i];
}
CASE(probed)

/// Two communicators of the same ranks carry the same tag in opposite orders,
/// and are freed before the reverse sweep.
static void twins(double *x, double *y) {
  MPI_Comm copy, ring;
  MPI_Request requests[2];
  int periodic = 1, from, to;
  MPI_Comm_dup(WORLD, &copy);
  MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
  MPI_Cart_shift(ring, 0, 1, &from, &to);
  MPI_Isend(x, 4, MPI_DOUBLE, to, 0, copy, &requests[0]);
  MPI_Isend(x + 4, 4, MPI_DOUBLE, to, 0, ring, &requests[1]);
  MPI_Recv(y + 4, 4, MPI_DOUBLE, from, 0, ring, NO_STATUS);
  MPI_Recv(y, 4, MPI_DOUBLE, from, 0, copy, NO_STATUS);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&ring);
}
static double twins_is(Table x, Table y, int r, int i) {
  return x[before(r)][i];
}
CASE(twins)

/// Too long for an eager send, and only two ranks take part.
static void large(double *x, double *y) {
  enum { Length = 1 << 15 };
  double *buffer = calloc(Length, sizeof(double));
  if (rank == 0 && size > 1) {
    memcpy(buffer + Length - N, x, N * sizeof(double));
    MPI_Send(buffer, Length, MPI_DOUBLE, 1, 0, WORLD);
  } else if (rank == 1) {
    MPI_Recv(buffer, Length, MPI_DOUBLE, 0, 0, WORLD, NO_STATUS);
    memcpy(y, buffer + Length - N, N * sizeof(double));
  }
  free(buffer);
}
static double large_is(Table x, Table y, int r, int i) {
  return r == 1 ? x[0][i] : y[r][i];
}
CASE(large)

int main(int argc, char **argv) {
  static char room[1 << 16];
  start(&argc, &argv);
  MPI_Buffer_attach(room, sizeof room);
  check_line();
  check_buffered();
  check_shift();
  check_modes_shift();
  check_halo();
  check_modes_halo();
  check_polled();
  check_probed();
  check_twins();
  check_large();
  check_wildcards();
  check_modes_wildcards();
  return finish();
}
