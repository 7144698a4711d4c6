// Least squares by Householder QR.

#include "Inputs/gradient.h"
#include "Inputs/matrix.h"
#include <Eigen/QR>

static double f(const double *x) {
  int n = opaque_int(7);
  Eigen::MatrixXd tall = makeMatrix(x, n).leftCols(4);
  return tall.householderQr().solve(makeVector(x, n)).squaredNorm();
}

int main() { checkGradient<f>({1.3, 0.6, -0.4}); }
