// Derivatives of C++ functions and lambdas. Needs C++17, and the compiler flag
// -fpass-plugin=ADPlugin.so. See docs/headers.md.
//
// Arguments and results are floating-point numbers, or containers that own an
// array of them: std::array, std::vector, an Eigen vector or matrix. What a
// lambda captures has no derivative.

#ifndef AD_HPP
#define AD_HPP

#include "ad.h"

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace ad {
namespace detail {

template <typename X>
using Data = decltype(std::declval<X &>().data());

/// A view is not one: its copy would share the numbers, so could be no shadow.
template <typename X, typename = void>
inline constexpr bool isContainer = false;
template <typename X>
inline constexpr bool isContainer<X, std::void_t<Data<X>, Data<const X>>> =
    std::is_floating_point_v<std::remove_pointer_t<Data<X>>> &&
    !std::is_same_v<Data<X>, Data<const X>> &&
    std::is_default_constructible_v<X>;

template <typename X>
constexpr void check() {
  static_assert(std::is_floating_point_v<X> || isContainer<X>,
                "ad: arguments and results must be floating-point numbers, or "
                "containers that own them; capture other values in a lambda, "
                "and copy a view or an expression into a container");
}

template <typename X>
auto *numbers(X &x) {
  check<std::remove_const_t<X>>();
  if constexpr (std::is_floating_point_v<X>)
    return &x;
  else
    return x.data();
}

template <typename X>
std::size_t count(const X &x) {
  if constexpr (std::is_floating_point_v<X>)
    return 1;
  else
    return static_cast<std::size_t>(x.size());
}

template <typename X>
using Number = std::remove_pointer_t<decltype(numbers(std::declval<X &>()))>;

template <typename F, typename... Xs>
using Result = std::decay_t<std::invoke_result_t<F &, const Xs &...>>;

template <typename X>
X zerosLike(X x) {
  for (std::size_t i = 0; i < count(x); ++i)
    numbers(x)[i] = 0;
  return x;
}

template <typename... Xs>
std::tuple<Xs...> zerosLike(const std::tuple<Xs...> &xs) {
  return std::apply(
      [](const Xs &...x) { return std::tuple<Xs...>(zerosLike(x)...); }, xs);
}

template <typename X>
X unit(const X &like, std::size_t index) {
  X x = zerosLike(like);
  numbers(x)[index] = 1;
  return x;
}

inline void require(bool holds, const char *message) {
  if (holds)
    return;
#ifdef __cpp_exceptions
  throw std::invalid_argument(message);
#else
  std::fprintf(stderr, "%s\n", message);
  std::abort();
#endif
}

/// A function becomes a pointer, so that every callable is an object.
template <typename F>
using Held = std::conditional_t<std::is_function_v<std::remove_reference_t<F>>,
                                std::decay_t<F>, F &>;

// The plugin differentiates `call`, whose parameters are all pointers: that way
// no calling convention comes between the types here and the derivative.
template <typename F, typename X, typename Y>
void call(F *f, const X *x, Y *y) {
  *y = (*f)(*x);
}

template <typename F, typename X, typename Y>
void forward(F &f, const X &x, const X &dx, Y &y, Y &dy) {
  __enzyme_fwddiff_ad(reinterpret_cast<void *>(&call<F, X, Y>), ad_const_, &f,
                      ad_dup_, &x, &dx, ad_dup_, &y, &dy);
}

/// Adds the gradient of a function with one number as its result to `dx`.
template <typename F, typename X>
auto reverse(F &f, const X &x, X &dx) {
  using Y = Result<F, X>;
  static_assert(std::is_floating_point_v<Y>,
                "ad: the function must return one floating-point number; use "
                "ad::vjp or ad::jacobian for more");
  Y y = 0, seed = 1;
  __enzyme_autodiff_ad(reinterpret_cast<void *>(&call<F, X, Y>), ad_const_, &f,
                       ad_dup_, &x, &dx, ad_dup_, &y, &seed);
  return y;
}

} // namespace detail

/// Rows of numbers: one row for each number of the result.
template <typename T>
using Matrix = std::vector<std::vector<T>>;

/// Gives `x`, with derivative zero.
template <typename T>
AD_INACTIVE T stop_gradient(T x) {
  static_assert(std::is_floating_point_v<T>, "ad: takes one number");
  return x;
}

/// In the body of a loop: reverse mode keeps about `bytes` bytes of snapshots
/// for that loop and runs its iterations again, instead of taping them all.
__attribute__((annotate("enzyme_function_like=ad_checkpoint"))) inline void
checkpoint(std::size_t /*bytes*/) {}

/// Gives f(x) and its gradient, which has the type of `x`.
template <typename F, typename X>
auto value_and_gradient(F &&f, const X &x) {
  detail::Held<F> held = f;
  X dx = detail::zerosLike(x);
  auto y = detail::reverse(held, x, dx);
  return std::pair(y, std::move(dx));
}

/// With several arguments, the gradient is a tuple with one part for each.
template <typename F, typename X0, typename X1, typename... Xs>
auto value_and_gradient(F &&f, const X0 &x0, const X1 &x1, const Xs &...xs) {
  detail::Held<F> held = f;
  return value_and_gradient(
      [&](const auto &all) { return std::apply(held, all); },
      std::tuple(x0, x1, xs...));
}

template <typename F, typename... Xs>
auto gradient(F &&f, const Xs &...xs) {
  return value_and_gradient(f, xs...).second;
}

/// Gives f(x) and its derivative along `dx`.
template <typename F, typename X>
auto jvp(F &&f, const X &x, const X &dx) {
  using Y = detail::Result<F, X>;
  detail::check<X>(), detail::check<Y>();
  detail::require(detail::count(x) == detail::count(dx),
                  "ad::jvp: the direction must have the size of the argument");
  detail::Held<F> held = f;
  std::pair<Y, Y> result{};
  detail::forward(held, x, dx, result.first, result.second);
  return result;
}

/// Gives f(x), and the gradient of its inner product with `seed`.
template <typename F, typename X>
auto vjp(F &&f, const X &x, const detail::Result<F, X> &seed) {
  using Y = detail::Result<F, X>;
  using namespace detail;
  Held<F> held = f;
  Y y = seed;
  bool fits = true;
  X dx = gradient(
      [&](const X &at) {
        const Y result = held(at);
        Number<Y> sum = 0;
        fits = count(result) == count(seed);
        for (std::size_t i = 0; fits && i < count(seed); ++i) {
          Number<Y> value = numbers(result)[i];
          sum += numbers(seed)[i] * value;
          numbers(y)[i] = value;
        }
        return sum;
      },
      x);
  require(fits, "ad::vjp: the seed must have the size of the result");
  return std::pair(std::move(y), std::move(dx));
}

/// Gives the derivative of f(x)[i] by x[j], at [i][j]. Uses whichever mode
/// calls `f` less often.
template <typename F, typename X>
auto jacobian(F &&f, const X &x) {
  using Y = detail::Result<F, X>;
  using namespace detail;
  using T = std::common_type_t<Number<X>, Number<Y>>;
  std::size_t n = count(x);
  auto [y, column] = jvp(f, x, n ? unit(x, 0) : x);
  std::size_t m = count(y);
  Matrix<T> result(m, std::vector<T>(n));
  if (m + 1 < n) {
    for (std::size_t i = 0; i < m; ++i) {
      X row = vjp(f, x, unit(y, i)).second;
      result[i].assign(numbers(row), numbers(row) + n);
    }
    return result;
  }
  for (std::size_t j = 0; j < n; ++j) {
    if (j > 0)
      column = jvp(f, x, unit(x, j)).second;
    require(count(column) == m, "ad::jacobian: the result changed its size");
    for (std::size_t i = 0; i < m; ++i)
      result[i][j] = numbers(column)[i];
  }
  return result;
}

/// Gives the second derivative of f(x) by x[i] and x[j], at [i][j].
template <typename F, typename X>
auto hessian(F &&f, const X &x) {
  using namespace detail;
  Held<F> held = f;
  auto slope = [&](const X &at) { return gradient(held, at); };
  Matrix<Number<X>> result;
  for (std::size_t i = 0; i < count(x); ++i) {
    X row = jvp(slope, x, unit(x, i)).second;
    result.emplace_back(numbers(row), numbers(row) + count(x));
  }
  return result;
}

} // namespace ad

#endif // AD_HPP
