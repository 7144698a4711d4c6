// The table of derivatives of complex functions, in terms of their two parts.

#include "ComplexFormulas.h"

#include "Formulas.h"

#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expr;

namespace {

Complex operator+(const Complex &z, const Complex &w) {
  return {z.re + w.re, z.im + w.im};
}
Complex operator-(const Complex &z) { return {-z.re, -z.im}; }
Complex operator-(const Complex &z, const Complex &w) { return z + -w; }
Complex operator*(const Complex &z, const Complex &w) {
  return {z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re};
}
Complex select(const Expr &condition, const Complex &z, const Complex &w) {
  return {select(condition, z.re, w.re), select(condition, z.im, w.im)};
}
Expr isReal(const Complex &z, double value) {
  return (z.re == value) & (z.im == 0.0);
}

ComplexTangent operator+(ComplexTangent left, ComplexTangent right) {
  return {left.re + right.re, left.im + right.im};
}
ComplexTangent operator-(ComplexTangent d) { return {-d.re, -d.im}; }
ComplexTangent operator*(const Complex &z, ComplexTangent d) {
  return {z.re * d.re - z.im * d.im, z.im * d.re + z.re * d.im};
}

/// The larger part. Dividing by it keeps squares in range.
Expr size(const Complex &z) {
  return select(abs(z.re) < abs(z.im), abs(z.im), abs(z.re));
}
Complex inverse(const Complex &z) {
  Expr scale = size(z), u = z.re / scale, v = z.im / scale;
  Expr k = 1 / (scale * (u * u + v * v));
  return {u * k, -(v * k)};
}
Complex log(const Complex &z) {
  Expr scale = size(z), u = z.re / scale, v = z.im / scale;
  return {log(scale) + 0.5 * log(u * u + v * v), atan2(z.im, z.re)};
}
Complex exp(const Complex &z) {
  Expr modulus = exp(z.re);
  return {modulus * cos(z.im), modulus * sin(z.im)};
}
Complex sin(const Complex &z) {
  return {sin(z.re) * cosh(z.im), cos(z.re) * sinh(z.im)};
}
Complex cos(const Complex &z) {
  return {cos(z.re) * cosh(z.im), -(sin(z.re) * sinh(z.im))};
}
Complex sinh(const Complex &z) {
  return {sinh(z.re) * cos(z.im), cosh(z.re) * sin(z.im)};
}
Complex cosh(const Complex &z) {
  return {cosh(z.re) * cos(z.im), sinh(z.re) * sin(z.im)};
}

using Operands = ArrayRef<ComplexVar>;

ComplexTangent power(Operands operands, const Complex &r) {
  const ComplexVar &z = operands[0], &w = operands[1];
  // At zero `w * r / z` is 0 / 0. Where the slope is finite there, it is
  // replaced by the terms of its series that a second derivative can see.
  Expr origin = isReal(z, 0);
  Expr smooth = origin & ((w.re > 1) | isReal(w, 1) | isReal(w, 0));
  Complex series = select(isReal(w, 2), Complex(2) * z,
                          select(isReal(w, 1), Complex(1), Complex(0)));
  return select(smooth, series, w * r * inverse(z)) * z.d +
         r * log(select(origin, Complex(1), z)) * w.d;
}

/// `z / |z|` only turns. At zero its slope is zero, as that of `|z|` is.
ComplexTangent direction(Operands z, const Complex &r) {
  Expr origin = isReal(z[0], 0);
  Expr k = select(origin, 0.0,
                  1 / select(origin, 1, z[0].re * r.re + z[0].im * r.im));
  Tangent turn = r.re * k * z[0].d.im - r.im * k * z[0].d.re;
  return {-r.im * turn, r.re * turn};
}

ComplexTangent real(Tangent tangent) { return {tangent, tangent.zero()}; }

/// Slopes are written in terms of the result wherever that settles the branch.
const llvm::StringMap<ComplexFormula> &getFormulas() {
  using Result = const Complex &;
  // clang-format off
  static const llvm::StringMap<ComplexFormula> formulas = {
    {"__mul",  {2, 2, [](Operands z, Result) { return z[1] * z[0].d + z[0] * z[1].d; }}},
    {"__div",  {2, 2, [](Operands z, Result r) { return inverse(z[1]) * (z[0].d + -r * z[1].d); }}},
    {"cpow",   {2, 2, power}},
    {"cexp",   {1, 2, [](Operands z, Result r) { return r * z[0].d; }}},
    {"clog",   {1, 2, [](Operands z, Result) { return inverse(z[0]) * z[0].d; }}},
    {"csqrt",  {1, 2, [](Operands z, Result r) { return inverse(r + r) * z[0].d; }}},
    {"csin",   {1, 2, [](Operands z, Result) { return cos(z[0]) * z[0].d; }}},
    {"ccos",   {1, 2, [](Operands z, Result) { return -sin(z[0]) * z[0].d; }}},
    {"ctan",   {1, 2, [](Operands z, Result r) { return (Complex(1) + r * r) * z[0].d; }}},
    {"csinh",  {1, 2, [](Operands z, Result) { return cosh(z[0]) * z[0].d; }}},
    {"ccosh",  {1, 2, [](Operands z, Result) { return sinh(z[0]) * z[0].d; }}},
    {"ctanh",  {1, 2, [](Operands z, Result r) { return (Complex(1) - r * r) * z[0].d; }}},
    {"casin",  {1, 2, [](Operands z, Result r) { return inverse(cos(r)) * z[0].d; }}},
    {"cacos",  {1, 2, [](Operands z, Result r) { return -inverse(sin(r)) * z[0].d; }}},
    {"catan",  {1, 2, [](Operands z, Result) { return inverse(Complex(1) + z[0] * z[0]) * z[0].d; }}},
    {"casinh", {1, 2, [](Operands z, Result r) { return inverse(cosh(r)) * z[0].d; }}},
    {"cacosh", {1, 2, [](Operands z, Result r) { return inverse(sinh(r)) * z[0].d; }}},
    {"catanh", {1, 2, [](Operands z, Result) { return inverse(Complex(1) - z[0] * z[0]) * z[0].d; }}},
    {"cproj",  {1, 2, [](Operands z, Result) { return z[0].d; }}},
    {"conj",   {1, 2, [](Operands z, Result) { return ComplexTangent{z[0].d.re, -z[0].d.im}; }}},
    {"__add",  {2, 2, [](Operands z, Result) { return z[0].d + z[1].d; }}},
    {"__sub",  {2, 2, [](Operands z, Result) { return z[0].d + -z[1].d; }}},
    {"__neg",  {1, 2, [](Operands z, Result) { return -z[0].d; }}},
    {"__expm1", {1, 2, [](Operands z, Result) { return exp(z[0]) * z[0].d; }}},
    {"__log1p", {1, 2, [](Operands z, Result) { return inverse(Complex(1) + z[0]) * z[0].d; }}},
    {"__rsqrt", {1, 2, [](Operands z, Result r) { return Complex(-0.5) * r * inverse(z[0]) * z[0].d; }}},
    {"__sign", {1, 2, direction}},
    {"__atan2", {2, 2, [](Operands z, Result) {
                        return inverse(z[0] * z[0] + z[1] * z[1]) * (z[1] * z[0].d + -z[0] * z[1].d); }}},
    {"creal",  {1, 1, [](Operands z, Result) { return real(z[0].d.re); }}},
    {"cimag",  {1, 1, [](Operands z, Result) { return real(z[0].d.im); }}},
    {"cabs",   {1, 1, [](Operands z, Result r) {
                        return real((*lookupFormula("hypot"))({z[0].real(), z[0].imag()}, r.re)); }}},
    {"carg",   {1, 1, [](Operands z, Result r) {
                        return real((*lookupFormula("atan2"))({z[0].imag(), z[0].real()}, r.re)); }}},
  };
  // clang-format on
  return formulas;
}

} // namespace

const ComplexFormula *expr::lookupComplexFormula(StringRef name) {
  auto found = getFormulas().find(name);
  return found == getFormulas().end() ? nullptr : &found->second;
}
