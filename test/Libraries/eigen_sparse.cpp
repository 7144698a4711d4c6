// Sparse assembly, and products with a sparse matrix and a vector.

#include "Inputs/gradient.h"
#include "Inputs/matrix.h"
#include <Eigen/SparseCore>

static double f(const double *x) {
  int n = opaque_int(8);
  std::vector<Eigen::Triplet<double>> entries;
  for (int i = 0; i < n; i++) {
    entries.emplace_back(i, i, 2 * x[0] + i);
    entries.emplace_back(i, 3 * i % n, -x[1] * x[0]);
  }
  Eigen::SparseMatrix<double> a(n, n);
  a.setFromTriplets(entries.begin(), entries.end());
  Eigen::SparseMatrix<double> square = a * a;
  return (square * makeVector(x, n)).norm();
}

int main() { checkGradient<f>({1.3, 0.6, -0.4}); }
