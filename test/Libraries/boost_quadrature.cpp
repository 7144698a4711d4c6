// Adaptive Gauss-Kronrod quadrature, with an active integrand and limit.

#include "Inputs/gradient.h"
#include <boost/math/quadrature/gauss_kronrod.hpp>

static double f(const double *x) {
  auto integrand = [x](double t) {
    return std::exp(-x[0] * t) * std::cos(x[1] * t * t);
  };
  return boost::math::quadrature::gauss_kronrod<double, 15>::integrate(
      integrand, 0.0, x[2], 8, 1e-12);
}

int main() { checkGradient<f>({0.3, 2.6, 3.4}); }
