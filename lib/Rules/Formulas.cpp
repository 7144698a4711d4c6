// The table of derivatives of real functions. A partial is differentiated again
// by nested requests, so a special case must keep the curvature too.

#include "Formulas.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringMap.h"

#include <limits>

namespace mlir::ad::expr {

static Expr pi() {
  return Expr::decimal("3.14159265358979323846264338327950288");
}
static Expr ln2() {
  return Expr::decimal("0.693147180559945309417232121458176568");
}
static Expr ln10() {
  return Expr::decimal("2.30258509299404568401799145468436421");
}

static Expr sign(const Expr &x) {
  return select(x > 0.0, 1, select(x < 0.0, -1, 0.0));
}

static Expr erfSlope(const Expr &x) {
  return Expr::decimal("1.12837916709551257389615890312154517") * exp(-(x * x));
}

static Expr asinhSlope(const Expr &x) {
  Expr square = x * x + 1;
  Expr overflows = square == std::numeric_limits<double>::infinity();
  return 1 / select(overflows, abs(x), sqrt(square));
}

/// The asymptotic series, after the recurrence has moved the argument to where
/// it is good to 1e-19, and the reflection formula for negative arguments.
static Expr digamma(const Expr &x) {
  constexpr int steps = 16;
  Expr reflected = x < 0.0;
  Expr start = select(reflected, 1 - x, x);
  Expr z = start + steps, w = 1 / (z * z), series = 0.0;
  constexpr std::pair<int, int> coefficients[] = {
      {1, 12},  {-691, 32760}, {1, 132}, {-1, 240},
      {1, 252}, {-1, 120},     {1, 12}};
  for (auto [numerator, denominator] : coefficients)
    series = (series + Expr(numerator) / denominator) * w;
  Expr sum = log(z) - 0.5 / z - series;
  for (int k = steps - 1; k >= 0; --k)
    sum = sum - 1 / (start + k);
  Expr fraction = select(reflected, x - round(x), 0.25);
  return select(reflected, sum - pi() / tan(pi() * fraction), sum);
}

static Tangent quotient(const Var &x, const Var &y, const Expr &r) {
  return x.d ? (x.d - r * y.d) / y : -(r / y) * y.d;
}

/// The quotient is taken from the result, as `x / y` may round to the wrong
/// side of an integer.
static Tangent remainder(const Var &x, const Var &y, const Expr &r) {
  return x.d + round((r - x) / y) * y.d;
}

/// `x`, but 1 in zero to the power zero, whose slope is 0 and not 0 * inf.
static Expr powerBase(const Expr &x, const Expr &exponent) {
  return select((exponent == 0.0) & (x == 0.0), 1, x);
}

/// The slope of a small whole power as products, which have no singular point.
static std::optional<Expr> wholePowerSlope(const Expr &x,
                                           const Expr &exponent) {
  double n = exponent.asConstant().value_or(0);
  if (!(n >= 1 && n <= 16) || n != std::floor(n))
    return std::nullopt;
  Expr slope = n, square = x;
  for (auto bits = static_cast<unsigned>(n) - 1; bits; bits >>= 1) {
    if (bits & 1)
      slope = slope * square;
    square = square * square;
  }
  return slope;
}

static Tangent integerPower(const Var &x, const Var &n, const Expr &) {
  if (std::optional<Expr> slope = wholePowerSlope(x, n))
    return *slope * x.d;
  Expr y = toFloat(n);
  return y * powi(powerBase(x, y), plus(n, -1)) * x.d;
}

static Tangent power(const Var &x, const Var &y, const Expr &r) {
  if (std::optional<Expr> slope = wholePowerSlope(x, y); slope && !y.d)
    return *slope * x.d;
  if (y.asConstant().value_or(0) != 0 && !y.d)
    return y * pow(x, y - 1) * x.d;
  return y * pow(powerBase(x, y), y - 1) * x.d +
         r * log(select(x == 0.0, 1, x)) * y.d;
}

static Tangent angle(const Var &y, const Var &x, const Expr &) {
  // Scaled, so that the squares neither overflow nor vanish.
  Expr size = select(abs(x) < abs(y), abs(y), abs(x));
  Expr u = x / size, v = y / size, k = 1 / (size * (u * u + v * v));
  return u * k * y.d + -(v * k) * x.d;
}

static Tangent length(const Var &x, const Var &y, const Expr &r) {
  Expr divisor = select(r == 0.0, 1, r);
  return x / divisor * x.d + y / divisor * y.d;
}

/// In two factors, as two to the `n` may be out of range when the result is
/// not.
static Tangent scaleByPowerOfTwo(const Var &x, const Expr &n) {
  Expr half = round(n * 0.5);
  return exp2(half) * (exp2(n - half) * x.d);
}

static Tangent bessel(StringRef name, const Expr &n, const Var &x) {
  return 0.5 * (libm(name, {plus(n, -1), x}) - libm(name, {plus(n, 1), x})) *
         x.d;
}

// In a tie the maximum takes its first operand and the minimum its second, so
// that max(x, y) + min(x, y) has the derivative of x + y.
static Tangent maximum(const Var &x, const Var &y, const Expr &) {
  return select((x < y) | isnan(x), y.d, x.d);
}
static Tangent minimum(const Var &x, const Var &y, const Expr &) {
  return select((x < y) | isnan(y), x.d, y.d);
}

// NOLINTBEGIN(performance-unnecessary-value-param): the table reads better so.
static llvm::StringMap<Formula> makeFormulas() {
  // clang-format off
  return {
    {"add",       {"ff",  [](Var x, Var y, Expr) { return x.d + y.d; }}},
    {"sub",       {"ff",  [](Var x, Var y, Expr) { return x.d - y.d; }}},
    {"mul",       {"ff",  [](Var x, Var y, Expr) { return y * x.d + x * y.d; }}},
    {"div",       {"ff",  quotient}},
    {"neg",       {"f",   [](Var x, Expr) { return -x.d; }}},
    {"identity",  {"f",   [](Var x, Expr) { return x.d; }}},
    {"fma",       {"fff", [](Var x, Var y, Var z, Expr) { return y * x.d + x * y.d + z.d; }}},
    {"fmod",      {"ff",  remainder}},
    {"remainder", {"ff",  remainder}},

    {"fabs",      {"f",   [](Var x, Expr) { return sign(x) * x.d; }}},
    {"copysign",  {"fs",  [](Var x, Var y, Expr) { return sign(x) * copysign(1, y) * x.d; }}},
    {"nextafter", {"fs",  [](Var x, Var, Expr) { return x.d; }}},
    {"fmax",      {"ff",  maximum}},
    {"fmin",      {"ff",  minimum}},
    {"x86.max",   {"ff",  [](Var x, Var y, Expr) { return select(x > y, x.d, y.d); }}},
    {"x86.min",   {"ff",  [](Var x, Var y, Expr) { return select(x < y, x.d, y.d); }}},
    {"fdim",      {"ff",  [](Var x, Var y, Expr) { return select(x > y, x.d - y.d, x.d.zero()); }}},
    {"clamp",     {"fff", [](Var x, Var low, Var high, Expr) {
                            return select(x < low, low.d, select(x > high, high.d, x.d)); }}},

    {"sqrt",      {"f",   [](Var x, Expr r) { return 0.5 / r * x.d; }}},
    {"rsqrt",     {"f",   [](Var x, Expr r) { return -0.5 * r / x * x.d; }}},
    {"rcp",       {"f",   [](Var x, Expr r) { return -(r / x) * x.d; }}},
    {"cbrt",      {"f",   [](Var x, Expr r) { return x.d / (3 * r * r); }}},
    {"hypot",     {"ff",  length}},
    {"pow",       {"ff",  power}},
    {"powi",      {"fi",  integerPower}},
    {"ldexp",     {"fi",  [](Var x, Var n, Expr) { return scaleByPowerOfTwo(x, toFloat(n)); }}},
    {"scalb",     {"fs",  [](Var x, Var n, Expr) { return scaleByPowerOfTwo(x, n); }}},
    // The fraction that frexp gives, with its exponent as a second operand.
    {"fraction",  {"fi",  [](Var x, Var n, Expr) { return scaleByPowerOfTwo(x, -toFloat(n)); }}},

    {"exp",       {"f",   [](Var x, Expr r) { return r * x.d; }}},
    {"exp2",      {"f",   [](Var x, Expr r) { return ln2() * r * x.d; }}},
    {"exp10",     {"f",   [](Var x, Expr r) { return ln10() * r * x.d; }}},
    {"expm1",     {"f",   [](Var x, Expr) { return exp(x) * x.d; }}},
    {"log",       {"f",   [](Var x, Expr) { return x.d / x; }}},
    {"log2",      {"f",   [](Var x, Expr) { return 1 / ln2() / x * x.d; }}},
    {"log10",     {"f",   [](Var x, Expr) { return 1 / ln10() / x * x.d; }}},
    {"log1p",     {"f",   [](Var x, Expr) { return x.d / (1 + x); }}},

    {"sin",       {"f",   [](Var x, Expr) { return cos(x) * x.d; }}},
    {"cos",       {"f",   [](Var x, Expr) { return -sin(x) * x.d; }}},
    {"tan",       {"f",   [](Var x, Expr r) { return (1 + r * r) * x.d; }}},
    {"asin",      {"f",   [](Var x, Expr) { return x.d / sqrt((1 - x) * (1 + x)); }}},
    {"acos",      {"f",   [](Var x, Expr) { return -1 / sqrt((1 - x) * (1 + x)) * x.d; }}},
    {"atan",      {"f",   [](Var x, Expr) { return x.d / (1 + x * x); }}},
    {"atan2",     {"ff",  angle}},
    {"sinh",      {"f",   [](Var x, Expr) { return cosh(x) * x.d; }}},
    {"cosh",      {"f",   [](Var x, Expr) { return sinh(x) * x.d; }}},
    {"tanh",      {"f",   [](Var x, Expr r) { return (1 - r) * (1 + r) * x.d; }}},
    {"asinh",     {"f",   [](Var x, Expr) { return asinhSlope(x) * x.d; }}},
    {"acosh",     {"f",   [](Var x, Expr) { return x.d / (sqrt(x - 1) * sqrt(x + 1)); }}},
    {"atanh",     {"f",   [](Var x, Expr) { return x.d / ((1 - x) * (1 + x)); }}},

    {"erf",       {"f",   [](Var x, Expr) { return erfSlope(x) * x.d; }}},
    {"erfc",      {"f",   [](Var x, Expr) { return -erfSlope(x) * x.d; }}},
    {"tgamma",    {"f",   [](Var x, Expr r) { return r * digamma(x) * x.d; }}},
    {"lgamma",    {"f",   [](Var x, Expr) { return digamma(x) * x.d; }}},
    {"j0",        {"f",   [](Var x, Expr) { return -libm("j1", {x}) * x.d; }}},
    {"y0",        {"f",   [](Var x, Expr) { return -libm("y1", {x}) * x.d; }}},
    {"j1",        {"f",   [](Var x, Expr) { return bessel("jn", integer(1), x); }}},
    {"y1",        {"f",   [](Var x, Expr) { return bessel("yn", integer(1), x); }}},
    {"jn",        {"if",  [](Var n, Var x, Expr) { return bessel("jn", n, x); }}},
    {"yn",        {"if",  [](Var n, Var x, Expr) { return bessel("yn", n, x); }}},
  };
  // clang-format on
}
// NOLINTEND(performance-unnecessary-value-param)

} // namespace mlir::ad::expr

using namespace mlir;
using namespace mlir::ad;

const Formula *ad::lookupFormula(StringRef name) {
  static const llvm::StringMap<Formula> formulas = expr::makeFormulas();
  auto found = formulas.find(name);
  return found == formulas.end() ? nullptr : &found->second;
}

bool Formula::fits(TypeRange operands, Type result) const {
  if (!isFloatLike(result) || operands.size() != signature.size())
    return false;
  return llvm::all_of(llvm::zip(signature, operands), [&](auto pair) {
    auto [kind, type] = pair;
    if (kind == 'i')
      return isa<IntegerType>(getElementTypeOrSelf(type));
    return kind == 's' ? isFloatLike(type) : type == result;
  });
}

void Formula::describe(FlowBuilder &flow, ValueRange operands,
                       Value result) const {
  SmallVector<Value> inputs;
  for (auto [kind, operand] : llvm::zip(signature, operands))
    if (kind == 'f')
      inputs.push_back(operand);
  flow.compute(inputs, result);
}

LogicalResult Formula::linearize(RuleBuilder &builder, ValueRange operands,
                                 Value result) const {
  if (!builder.isActive(result))
    return success();
  if (failed(checkArithmetic(builder, operands)))
    return failure();
  expr::Scope scope{builder, result.getType()};
  SmallVector<expr::Var> variables;
  for (Value operand : operands)
    variables.emplace_back(scope, operand);
  builder.setTangent(result, rule(variables, builder.primal(result)).value);
  return failure(scope.failed);
}

LogicalResult ad::checkArithmetic(RuleBuilder &builder, ValueRange operands) {
  for (Value operand : operands) {
    Type type = operand.getType(), tangent = builder.tangentType(operand);
    if (!tangent || !isFloatLike(type))
      continue;
    if (tangent != type)
      return builder.refuse(
          "the bits of an active float are reinterpreted as a float of another "
          "width, which has no derivative; convert the value instead");
    if (auto shaped = dyn_cast<ShapedType>(type);
        shaped && !shaped.hasStaticShape())
      return builder.refuse("arithmetic on a tensor of dynamic shape has no "
                            "rule; bufferize it first");
  }
  return success();
}

LogicalResult ad::linearizeConversion(RuleBuilder &builder, Value source,
                                      Value result) {
  if (!builder.isActive(source))
    return success();
  if (failed(checkArithmetic(builder, source)))
    return failure();
  builder.setTangent(
      result, builder.convert(builder.tangent(source), result.getType()));
  return success();
}
