// Each function of ad.hpp against a closed form.

// RUN: %clangxx -std=c++17 -Wall -Wextra -Werror -I%root/include -fpass-plugin=%plugin -O0 -fsanitize=address %s -o %t && %t
// RUN: %clangxx -std=c++20 -I%root/include -fpass-plugin=%plugin -O2 %s -o %t && %t

#include <ad.hpp>
#include <array>
#include <cassert>

using Vector = std::vector<double>;
using Pair = std::array<float, 2>;

static double cube(double x) { return x * x * x; }

static Vector neighbours(const Vector &x) {
  Vector y;
  for (size_t i = 0; i + 1 < x.size(); ++i)
    y.push_back(x[i] * x[i + 1]);
  return y;
}

template <typename F>
static bool rejects(F f) {
  try {
    f();
  } catch (const std::invalid_argument &) {
    return true;
  }
  return false;
}

static void gradients() {
  assert(ad::gradient(cube, 2.0) == 12);
  assert(ad::gradient([](double x) { return x * ad::stop_gradient(x); }, 3.0) ==
         3);

  Vector weights{1, 2, 3};
  auto [y, dx] = ad::value_and_gradient(
      [&](const Vector &x) {
        double sum = 0;
        for (size_t i = 0; i < x.size(); ++i)
          sum += weights[i] * x[i] * x[i];
        return sum;
      },
      Vector{2, 3, 5});
  assert(y == 97 && dx == Vector({4, 12, 30}));

  auto [da, dp] = ad::gradient([](double a, Pair p) { return a * p[0] * p[1]; },
                               2.0, Pair{3, 5});
  assert(da == 15 && dp == Pair({10, 6}));
}

static void products() {
  Vector x{2, 3, 5};
  assert(ad::jvp(cube, 2.0, 0.5) == std::pair(8.0, 6.0));
  assert(ad::jvp(neighbours, x, {1, 2, 3}) ==
         std::pair(Vector{6, 15}, Vector{7, 19}));
  assert(ad::vjp(neighbours, x, {1, 10}) ==
         std::pair(Vector{6, 15}, Vector{3, 52, 30}));
  assert(rejects([&] { ad::jvp(neighbours, x, {1}); }));
  assert(rejects([&] { ad::vjp(neighbours, x, {1}); }));
}

static void matrices() {
  using Matrix = ad::Matrix<double>;
  Vector x{2, 3, 5};
  auto product = [](const Vector &x) { return x[0] * x[0] * x[1] * x[2]; };
  assert(ad::jacobian(neighbours, x) == Matrix({{3, 2, 0}, {0, 5, 3}}));
  assert(ad::jacobian(neighbours, Vector()).empty());
  assert(ad::jacobian(product, x) == (Matrix{{60, 20, 12}}));
  assert(ad::hessian(product, x) ==
         Matrix({{30, 20, 12}, {20, 0, 4}, {12, 4, 0}}));
  assert(ad::hessian(cube, 2.0)[0][0] == 12);

  // The inner gradient is by y alone, but the outer one sees the capture.
  auto mixed = [](double x) {
    return x * ad::gradient([&](double y) { return x * y * y; }, 1.0);
  };
  assert(ad::gradient(mixed, 3.0) == 12);
}

int main() {
  gradients();
  products();
  matrices();
}
