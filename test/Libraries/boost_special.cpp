// Special functions that Boost computes by series and continued fractions.

#include "Inputs/gradient.h"
#include <boost/math/special_functions/ellint_1.hpp>
#include <boost/math/special_functions/gamma.hpp>

static double f(const double *x) {
  return boost::math::gamma_p(x[0], x[1]) +
         boost::math::tgamma(x[0]) * boost::math::ellint_1(x[2]);
}

int main() { checkGradient<f>({2.3, 1.6, 0.4}); }
