// A damped pendulum by Dormand-Prince, with an adaptive step.

#include "Inputs/gradient.h"
#include <boost/numeric/odeint/integrate/integrate_adaptive.hpp>
#include <boost/numeric/odeint/stepper/generation.hpp>
#include <boost/numeric/odeint/stepper/runge_kutta_dopri5.hpp>
#include <vector>

using namespace boost::numeric::odeint;
using State = std::vector<double>;

static double f(const double *x) {
  State y = {x[0], 0};
  auto pendulum = [x](const State &y, State &slope, double) {
    slope[0] = y[1];
    slope[1] = -x[1] * std::sin(y[0]) - x[2] * y[1];
  };
  integrate_adaptive(make_controlled<runge_kutta_dopri5<State>>(1e-8, 1e-8),
                     pendulum, y, 0.0, 3.0, 0.1);
  return y[0] + y[1] * y[1];
}

int main() { checkGradient<f>({1.3, 2.6, 0.4}); }
