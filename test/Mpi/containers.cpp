// C++ as it is written: vectors as buffers, a class around the halo, and cleanups that make
// every call of MPI an invoke.
//
// RUN: %openmpi-cxx -O2 %s -o %t.openmpi && %openmpi-run 1,2,4 %t.openmpi
// RUN: %mpich-cxx -O0 %s -o %t.mpich && %mpich-run 2 %t.mpich

#include "Inputs/harness.h"

#include <numeric>
#include <stdexcept>
#include <vector>

static void check(int error) {
  if (error != MPI_SUCCESS)
    throw std::runtime_error("MPI failed");
}

class Halo {
public:
  explicit Halo(MPI_Comm comm) : comm(comm) {}

  void start(const double *x, int count) {
    out.assign(x, x + count);
    in.resize(count);
    check(MPI_Irecv(in.data(), count, MPI_DOUBLE, before(rank), 0, comm,
                    &requests.emplace_back()));
    check(MPI_Isend(out.data(), count, MPI_DOUBLE, after(rank), 0, comm,
                    &requests.emplace_back()));
  }

  const std::vector<double> &finish() {
    std::vector<MPI_Status> statuses(requests.size());
    check(MPI_Waitall(static_cast<int>(requests.size()), requests.data(),
                      statuses.data()));
    requests.clear();
    return in;
  }

private:
  MPI_Comm comm;
  std::vector<double> in, out;
  std::vector<MPI_Request> requests;
};

static void twice(double *x, double *y) {
  Halo halo(WORLD);
  std::vector<double> field(x, x + N), all(size);
  for (int step = 0; step < 2; step++) {
    halo.start(field.data(), N);
    field = halo.finish();
  }
  check(MPI_Allgather(&field[0], 1, MPI_DOUBLE, all.data(), 1, MPI_DOUBLE,
                      WORLD));
  for (int i = 0; i < N; i++)
    y[i] = field[i] * std::accumulate(all.begin(), all.end(), 0.0);
}
static double twice_is(Table x, Table y, int r, int i) {
  double sum = 0;
  for (int k = 0; k < size; k++)
    sum += x[k][0];
  return x[before(before(r))][i] * sum;
}
CASE(twice)

int main(int argc, char **argv) {
  start(&argc, &argv);
  check_twice();
  return finish();
}
