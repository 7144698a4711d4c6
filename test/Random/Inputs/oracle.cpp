// The arithmetic of oracle.h: second-order forward mode, over all inputs at once.

#define HARNESS
#include "oracle.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace oracle {

bool usedSingle;
double steepest;

namespace {

constexpr unsigned CAPACITY = 1 << 20;
Jet magnitudes[CAPACITY];
unsigned count = 1;

[[noreturn]] void fail(const char *why) {
  std::printf("oracle %s\n", why);
  std::fflush(stdout);
  std::_Exit(0);
}

/// A function's first and second partial derivatives by its two operands.
struct Partials {
  double x, y = 0, xx = 0, xy = 0, yy = 0;
};

Jet chain(long double value, const Jet &x, const Jet &y, Partials p) {
  Jet r;
  r.value = value;
  r.slope = p.x * x.slope + p.y * y.slope;
  double byX = p.xx * x.slope + p.xy * y.slope;
  double byY = p.xy * x.slope + p.yy * y.slope;
  for (int i = 0; i < INPUTS; ++i) {
    r.gradient[i] = p.x * x.gradient[i] + p.y * y.gradient[i];
    r.curvature[i] = p.x * x.curvature[i] + p.y * y.curvature[i] +
                     byX * x.gradient[i] + byY * y.gradient[i];
  }
  steepest = std::max(steepest, std::abs(r.slope));
  return r;
}

Jet negate(const Jet &x) { return chain(-x.value, x, x, {-1}); }

template <class T>
constexpr int signBit = 8 * sizeof(T::handle) - 1;

template <class T>
Jet get(T x) {
  auto index = x.handle << 1 >> 1;
  if (index >= count)
    fail("read something that is not a number");
  return x.handle >> signBit<T> ? negate(magnitudes[index]) : magnitudes[index];
}

template <class T>
T put(const Jet &x) {
  if (count == CAPACITY)
    fail("ran out of numbers");
  decltype(T::handle) negative = std::signbit(x.value);
  magnitudes[count] = negative ? negate(x) : x;
  T result{};
  result.handle = negative << signBit<T> | count++;
  usedSingle |= sizeof(T) == 4;
  return result;
}

Jet constant(long double value) { return {value, 0, {}, {}}; }

// Values are rounded as the program rounds them, so branches go the same way.
float valueOf(Single x) { return get(x).value; }
double valueOf(Double x) { return get(x).value; }
long double valueOf(Extended x) { return get(x).value; }

template <class T>
T binary(long double value, T x, T y, Partials partials) {
  return put<T>(chain(value, get(x), get(y), partials));
}

template <class T, class From = T>
T unary(long double value, From x, double slope, double curvature = 0) {
  Jet operand = get(x);
  usedSingle |= sizeof(From) == 4;
  return put<T>(chain(value, operand, operand, {slope, 0, curvature}));
}

template <class T>
T sine(T x) {
  auto v = valueOf(x);
  return unary<T>(std::sin(v), x, std::cos(v), -std::sin(v));
}

template <class T>
T cosine(T x) {
  auto v = valueOf(x);
  return unary<T>(std::cos(v), x, -std::sin(v), -std::cos(v));
}

template <class T>
T absolute(T x) {
  auto v = valueOf(x);
  return unary<T>(std::abs(v), x, (v > 0) - (v < 0));
}

} // namespace

Double::Double(double x) : Double(put<Double>(constant(x))) {}
Single::Single(float x) : Single(put<Single>(constant(x))) {}
Extended::Extended(long double x) : Extended(put<Extended>(constant(x))) {}
Double::Double(Single x) : Double(unary<Double>(valueOf(x), x, 1)) {}
Double::Double(Extended x) : Double(unary<Double>(double(valueOf(x)), x, 1)) {}
Single::Single(Double x) : Single(unary<Single>(float(valueOf(x)), x, 1)) {}
Extended::Extended(Double x) : Extended(unary<Extended>(valueOf(x), x, 1)) {}
Double::operator int() const { return int(valueOf(*this)); }

#define ARITHMETIC(T)                                                          \
  T operator+(T x, T y) {                                                      \
    return binary(valueOf(x) + valueOf(y), x, y, {1, 1});                      \
  }                                                                            \
  T operator-(T x, T y) {                                                      \
    return binary(valueOf(x) - valueOf(y), x, y, {1, -1});                     \
  }                                                                            \
  T operator*(T x, T y) {                                                      \
    double u = valueOf(x), v = valueOf(y);                                     \
    return binary(valueOf(x) * valueOf(y), x, y, {v, u, 0, 1, 0});             \
  }                                                                            \
  T operator/(T x, T y) {                                                      \
    double u = valueOf(x), r = 1.0 / valueOf(y);                               \
    return binary(valueOf(x) / valueOf(y), x, y,                               \
                  {r, -u * r * r, 0, -r * r, 2 * u * r * r * r});              \
  }                                                                            \
  T operator-(T x) { return unary<T>(-valueOf(x), x, -1); }                    \
  void operator+=(T &x, T y) { x = x + y; }                                    \
  void operator*=(T &x, T y) { x = x * y; }                                    \
  bool operator<(T x, T y) { return valueOf(x) < valueOf(y); }                 \
  bool operator>(T x, T y) { return valueOf(x) > valueOf(y); }
ARITHMETIC(Double)
ARITHMETIC(Single)
ARITHMETIC(Extended)

Double sin(Double x) { return sine(x); }
Single sinf(Single x) { return sine(x); }
Extended sinl(Extended x) { return sine(x); }
Double cos(Double x) { return cosine(x); }
Single cosf(Single x) { return cosine(x); }
Double fabs(Double x) { return absolute(x); }
Single fabsf(Single x) { return absolute(x); }

Double exp(Double x) {
  double e = std::exp(valueOf(x));
  return unary<Double>(e, x, e, e);
}

Double log(Double x) {
  double v = valueOf(x);
  return unary<Double>(std::log(v), x, 1 / v, -1 / (v * v));
}

Double sqrt(Double x) {
  double v = valueOf(x), root = std::sqrt(v);
  return unary<Double>(root, x, 0.5 / root, -0.25 / (root * v));
}

Double tanh(Double x) {
  double t = std::tanh(valueOf(x));
  return unary<Double>(t, x, 1 - t * t, -2 * t * (1 - t * t));
}

Double atan(Double x) {
  double v = valueOf(x), r = 1 / (1 + v * v);
  return unary<Double>(std::atan(v), x, r, -2 * v * r * r);
}

Double pow(Double x, Double y) {
  double u = valueOf(x), v = valueOf(y), p = std::pow(u, v), l = std::log(u);
  return binary(p, x, y,
                {v * p / u, p * l, v * (v - 1) * p / (u * u),
                 p / u * (1 + v * l), p * l * l});
}

Double floor(Double x) { return std::floor(valueOf(x)); }
Double frozen(Double x) { return valueOf(x); }
Double fmax(Double x, Double y) { return x > y ? x : y; }
Double fmin(Double x, Double y) { return x < y ? x : y; }

Double copysign(Double x, Double y) {
  return std::signbit(valueOf(y)) ? -fabs(x) : fabs(x);
}

Double keep_high_bits(Double x) {
  auto bits = std::bit_cast<uint64_t>(valueOf(x)) >> 32 << 32;
  return unary<Double>(std::bit_cast<double>(bits), x, 1);
}

Single keep_high_bitsf(Single x) {
  auto bits = std::bit_cast<uint32_t>(valueOf(x)) >> 12 << 12;
  return unary<Single>(std::bit_cast<float>(bits), x, 1);
}

Double halve_by_exponent(Double x) { return 0.5 * x; }

int exponent_bits(Double x) {
  return std::bit_cast<uint64_t>(valueOf(x)) >> 52 & 0x7ff;
}

Jet load(const void *address, int size) {
  if (size == 4)
    return get(*static_cast<const Single *>(address));
  return get(*static_cast<const Double *>(address));
}

void store(void *address, int size, const Jet &x) {
  bool before = usedSingle;
  if (size == 4)
    *static_cast<Single *>(address) = put<Single>(x);
  else
    *static_cast<Double *>(address) = put<Double>(x);
  usedSingle = before;
}

} // namespace oracle
