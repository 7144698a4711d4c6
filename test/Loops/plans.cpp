// What becomes of a sum, and of a loop with a budget.
// RUN: env MLIR_AD_OPTIONS=explain %clangxx -g -O2 -I%root/include -I%cases \
// RUN:   -fpass-plugin=%plugin %s -o %t 2>&1 | FileCheck %s
// RUN: %t

#include "check.h"
#include <ad.hpp>
#include <cmath>

namespace {
using Vector = std::vector<double>;

double sum(const Vector &x) {
  double total = 0;
  // CHECK-DAG: is reversed one iteration at a time
  for (double each : x)
    total += std::sin(each * each);
  return total;
}

double powers(const Vector &x) {
  Vector u(x.size(), 1.0);
  // CHECK-DAG: is run again from checkpoints
  for (int step = 0; step < 500; ++step) {
    ad::checkpoint(512);
    for (size_t i = 0; i < x.size(); ++i)
      u[i] *= x[i];
  }
  return u[0] + u[1];
}
} // namespace

int main() {
  Vector x{1.001, 0.998};
  Vector first = ad::gradient([](const Vector &x) { return sum(x); }, x);
  Vector second = ad::gradient([](const Vector &x) { return powers(x); }, x);
  for (size_t i = 0; i < x.size(); ++i) {
    CHECK_CLOSE(first[i], 2 * x[i] * std::cos(x[i] * x[i]), 1e-14);
    CHECK_CLOSE(second[i], 500 * std::pow(x[i], 499), 1e-12);
  }
}
