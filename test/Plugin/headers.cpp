// The C++ headers and source attributes, with the plugin loaded by -fplugin=.
// RUN: %clangxx -std=c++17 -Wall -Wextra -Werror -fplugin=%plugin -mllvm -enzyme-loose-types \
// RUN:   -mllvm -enzyme-inline=1 -I%cases %s -o %t && %t
// RUN: env MLIR_AD_OPTIONS=tape-everything %clangxx -O1 -fplugin=%plugin -fpass-plugin=%plugin \
// RUN:   -I%cases %s -o %t && %t
// RUN: %clangxx -std=c++20 -O2 -fpass-plugin=%plugin -I%root/include -I%cases %s -o %t && %t

#include "check.h"

#include <ad.hpp>
#include <enzyme/enzyme>
#include <vector>

static double product(double x, const double &y) { return x * x * y; }
static std::vector<double> spread(const std::vector<double> &x) {
  return {x[0] * x[1], x[1], 3.0};
}

#ifdef ENZYME_VERSION_MAJOR
[[enzyme::inactive]] static double frozen(double x) { return x; }
__attribute__((enzyme_function_like("log1p"))) static double rough(double x) {
  return x;
}
#else
__attribute__((annotate("enzyme_inactive"))) static double frozen(double x) {
  return x;
}
__attribute__((annotate("enzyme_function_like=log1p"))) static double
rough(double x) {
  return x;
}
#endif

static void enzymeInterface(double x) {
  using namespace enzyme;
  double y = 3, dy = 0;
  auto [gradients, value] = autodiff<ReverseWithPrimal>(
      product, Active{x}, Duplicated<const double &>{y, dy});
  CHECK_CLOSE(value, 12, 0);
  CHECK_CLOSE(get<0>(gradients), 12, 0);
  CHECK_CLOSE(dy, 4, 0);
  CHECK_CLOSE(get<0>(autodiff<Forward>(&product, Duplicated{x, 1.0}, Const{y})),
              12, 0);
  auto marked = [y](double x) { return y * x * frozen(x) + rough(x); };
  CHECK_CLOSE(get<0>(get<0>(autodiff<Reverse>(marked, Active{x}))), 6 + 1.0 / 3,
              1e-15);
}

int main() {
  enzymeInterface(opaque(2));
  auto [y, dy] = enzyme::autodiff<enzyme::Forward,
                                  enzyme::Duplicated<std::vector<double>>>(
      spread,
      enzyme::Duplicated{std::vector{opaque(2), 5.0}, std::vector{1.0, 0.0}});
  CHECK_CLOSE(y[0], 10, 0);
  CHECK_CLOSE(dy[0], 5, 0);
}
