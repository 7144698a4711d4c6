// Cholesky, large enough for the blocked algorithm.

#include "Inputs/gradient.h"
#include "Inputs/matrix.h"
#include <Eigen/Cholesky>

static double f(const double *x) {
  int n = opaque_int(40);
  Eigen::LLT<Eigen::MatrixXd> llt(makeMatrix(x, n));
  return llt.solve(makeVector(x, n)).norm() +
         llt.matrixLLT().diagonal().array().log().sum();
}

int main() { checkGradient<f>({1.3, 0.6, -0.4}); }
