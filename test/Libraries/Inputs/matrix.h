// A positive definite system of dynamic size that depends on three parameters.

#include <Eigen/Core>

inline Eigen::MatrixXd makeMatrix(const double *x, int n) {
  Eigen::MatrixXd a(n, n);
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      a(i, j) =
          x[0] / (1 + x[1] * (i - j) * (i - j)) + (i == j) * (1 + i * x[1]);
  return a;
}

inline Eigen::VectorXd makeVector(const double *x, int n) {
  return Eigen::VectorXd::LinSpaced(n, x[2], 2);
}
