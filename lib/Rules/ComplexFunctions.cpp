// The rules of C99's complex functions and of the compiler's complex product
// and quotient, however the ABI passes the two parts.

#include "Formulas.h"
#include "Lanes.h"
#include "LibraryTables.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expr;

namespace {

struct Complex {
  Complex(Expr re, Expr im) : re(std::move(re)), im(std::move(im)) {}
  Complex(double re) : re(re), im(0.0) {}
  Expr re, im;
};

struct ComplexTangent {
  Tangent re, im;
};

struct ComplexVar : Complex {
  ComplexVar(const Var &re, const Var &im) : Complex(re, im), d{re.d, im.d} {}
  Var real() const { return {re, d.re}; }
  Var imag() const { return {im, d.im}; }
  ComplexTangent d;
};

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

/// The real functions of a complex number use only the real parts of the
/// result and of its tangent.
struct ComplexFormula {
  size_t numOperands;
  size_t numResultParts;
  ComplexTangent (*tangent)(Operands z, const Complex &r);
};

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

/// The type of the parts of what `call` returns; null if it returns no float.
static Type getPartType(Operation *call) {
  SmallVector<Type> results = getResultLeafTypes(call);
  if (results.empty())
    return {};
  return dyn_cast<FloatType>(getElementTypeOrSelf(results.front()));
}

/// How many parts `types` hold, if they hold nothing else. A `float` pair is
/// passed as a vector, and a `long double` pair in memory.
static std::optional<size_t> countParts(TypeRange types, Type part) {
  size_t count = 0;
  for (Type type : types) {
    bool inMemory = part.isF80() && isa<LLVM::LLVMPointerType>(type);
    if (type != part && type != VectorType::get(2, part) && !inMemory)
      return std::nullopt;
    count += type == part ? 1 : 2;
  }
  return count;
}

static bool fits(const ComplexFormula &formula, Operation *call) {
  Type part = getPartType(call);
  return part && getResultLeaves(call) &&
         countParts(call->getOperandTypes(), part) == 2 * formula.numOperands &&
         countParts(getResultLeafTypes(call), part) == formula.numResultParts;
}

static void describe(FlowBuilder &flow, Operation *call) {
  for (Leaf leaf : getResultLeaves(call).value_or(Leaves())) {
    for (Value operand : call->getOperands()) {
      if (isa<LLVM::LLVMPointerType>(operand.getType()))
        flow.readArray(operand, getPartType(call), leaf.value);
      else
        flow.compute(operand, leaf.value);
    }
  }
}

static Expr getLane(Value vector, int64_t lane) {
  return Expr([=](Scope &scope) -> Value {
    return LLVM::ExtractElementOp::create(scope.builder, vector,
                                          getLaneIndex(scope.builder, lane));
  });
}

static Var loadPart(Scope &scope, Value memory, int32_t index) {
  RuleBuilder &b = scope.builder;
  auto getAddress = [&](Value base) -> Value {
    return LLVM::GEPOp::create(b, base.getType(), scope.type, base,
                               ArrayRef<LLVM::GEPArg>{index});
  };
  Value primal =
      LLVM::LoadOp::create(b, scope.type, getAddress(b.primal(memory)));
  Value tangent = b.ifShadowed(memory, [&]() -> Value {
    return b.linear<ad::LoadOp>(scope.type, getAddress(b.shadow(memory)),
                                ValueRange());
  });
  return {primal, {&scope, tangent}};
}

static SmallVector<Var> getOperandParts(Scope &scope, Operation *call) {
  RuleBuilder &b = scope.builder;
  SmallVector<Var> parts;
  for (Value operand : call->getOperands()) {
    Var whole(scope, operand);
    if (operand.getType() == scope.type) {
      parts.push_back(whole);
      continue;
    }
    for (int32_t i : {0, 1}) {
      if (!isa<VectorType>(operand.getType())) {
        parts.push_back(loadPart(scope, operand, i));
        continue;
      }
      Value tangent = extractLane(b, whole.d.value, getLaneIndex(b, i));
      parts.push_back({getLane(b.primal(operand), i), {&scope, tangent}});
    }
  }
  return parts;
}

static LogicalResult linearize(const ComplexFormula &formula, RuleBuilder &b,
                               Operation *call) {
  if (failed(checkArithmetic(b, call->getOperands())))
    return failure();
  Scope scope{b, getPartType(call)};
  SmallVector<Var> parts = getOperandParts(scope, call);
  SmallVector<ComplexVar, 2> operands;
  for (size_t i = 0; i < parts.size(); i += 2)
    operands.emplace_back(parts[i], parts[i + 1]);

  auto packed = dyn_cast<VectorType>(call->getResult(0).getType());
  auto getResultPart = [&](int64_t i) {
    if (packed)
      return getLane(b.primal(call->getResult(0)), i);
    return Expr([&b, call, i](Scope &) { return getPrimalLeaf(b, call, i); });
  };
  auto [re, im] =
      formula.tangent(operands, {getResultPart(0), getResultPart(1)});

  for (Leaf leaf : getResultLeaves(call).value_or(Leaves())) {
    Value tangent = leaf.position == 0 ? re.value : im.value;
    if (packed) {
      tangent = insertLane(b, packed, {}, re.value, getLaneIndex(b, 0));
      tangent = insertLane(b, packed, tangent, im.value, getLaneIndex(b, 1));
    }
    if (b.isActive(leaf.value))
      b.setTangent(leaf.value, tangent);
  }
  return success();
}

std::optional<KnownFunction> ad::lookupComplexFunction(StringRef name,
                                                       Operation *call) {
  if (name == "__mul" || name == "__div")
    return std::nullopt;
  for (StringRef mode : {"hc3", "sc3", "dc3", "xc3", "tc3"})
    if (name.starts_with("__"))
      name.consume_back(mode);
  auto found = getFormulas().find(name);
  if (found == getFormulas().end() || (call && !fits(found->second, call)))
    return std::nullopt;
  return KnownFunction{describe, std::bind_front(linearize, found->second)};
}
