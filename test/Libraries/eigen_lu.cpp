// LU with partial pivoting, large enough for the blocked algorithm.

#include "Inputs/gradient.h"
#include "Inputs/matrix.h"
#include <Eigen/LU>

static double f(const double *x) {
  int n = opaque_int(20);
  Eigen::PartialPivLU<Eigen::MatrixXd> lu(makeMatrix(x, n).colwise().reverse());
  return lu.solve(makeVector(x, n)).squaredNorm() +
         std::log(std::abs(lu.determinant()));
}

int main() { checkGradient<f>({1.3, 0.6, -0.4}); }
