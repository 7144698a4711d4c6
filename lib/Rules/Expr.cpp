// Builds the ops that the notation of scalar rules stands for.

#include "Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::ad::expr {

struct Expr::Node {
  std::function<Value(Scope &)> build;
  Value value;
};

/// A constant of `type` whose elements are all `element`.
static Value splat(Scope &scope, Type type, TypedAttr element) {
  if (auto shaped = dyn_cast<ShapedType>(type))
    element = DenseElementsAttr::get(shaped, element);
  return arith::ConstantOp::create(scope.builder, element);
}

Expr::Expr(Value value) : node(std::make_shared<Node>(Node{nullptr, value})) {}

Expr::Expr(std::function<Value(Scope &)> build)
    : node(std::make_shared<Node>(Node{std::move(build), {}})) {}

Expr::Expr(double constant)
    : Expr([constant](Scope &scope) {
        Type element = getElementTypeOrSelf(scope.type);
        return splat(scope, scope.type, FloatAttr::get(element, constant));
      }) {}

Expr Expr::decimal(StringRef digits) {
  return Expr([digits](Scope &scope) {
    auto element = cast<FloatType>(getElementTypeOrSelf(scope.type));
    APFloat number(element.getFloatSemantics(), digits);
    return splat(scope, scope.type, FloatAttr::get(element, number));
  });
}

Value Expr::get(Scope &scope) const {
  if (!node->value)
    node->value = node->build(scope);
  return node->value;
}

std::optional<double> Expr::asConstant() const {
  APFloat number(0.0);
  APInt whole;
  if (!node->value)
    return std::nullopt;
  if (matchPattern(node->value, m_ConstantInt(&whole)) &&
      whole.isSignedIntN(32))
    return static_cast<double>(whole.getSExtValue());
  bool isInexact = true;
  if (matchPattern(node->value, m_ConstantFloat(&number)))
    number.convert(APFloat::IEEEdouble(), APFloat::rmTowardZero, &isInexact);
  return isInexact ? std::nullopt : std::optional(number.convertToDouble());
}

Var::Var(Scope &scope, Value original)
    : Expr(scope.builder.primal(original)), d{&scope, {}} {
  if (isFloatLike(original.getType()) && scope.builder.isActive(original))
    d.value = scope.builder.tangent(original);
}

Tangent operator+(Tangent left, Tangent right) {
  return {left.scope, left.scope->builder.add(left.value, right.value)};
}

Tangent operator-(Tangent tangent) {
  return {tangent.scope, tangent.scope->builder.negate(tangent.value)};
}

Tangent operator-(Tangent left, Tangent right) { return left + -right; }

Tangent operator*(const Expr &partial, Tangent tangent) {
  if (!tangent)
    return tangent;
  Scope &scope = *tangent.scope;
  return {&scope, scope.builder.scale(partial.get(scope), tangent.value)};
}

Tangent operator/(Tangent tangent, const Expr &divisor) {
  return (1 / divisor) * tangent;
}

Tangent select(const Expr &condition, Tangent ifTrue, Tangent ifFalse) {
  if (ifTrue.value == ifFalse.value)
    return ifTrue;
  Scope &scope = *ifTrue.scope;
  return {&scope, scope.builder.select(condition.get(scope), ifTrue.value,
                                       ifFalse.value)};
}

template <typename Op, typename... Operands>
static Expr apply(const Operands &...operands) {
  return Expr([=](Scope &scope) -> Value {
    // Braces fix the order in which the operands are built.
    std::array<Value, sizeof...(operands)> values{operands.get(scope)...};
    return std::apply(
        [&](auto... value) { return Op::create(scope.builder, value...); },
        values);
  });
}

static Expr compare(arith::CmpFPredicate predicate, const Expr &x,
                    const Expr &y) {
  return Expr([=](Scope &scope) -> Value {
    Value left = x.get(scope);
    return arith::CmpFOp::create(scope.builder, predicate, left, y.get(scope));
  });
}

// clang-format off
Expr operator+(const Expr &x, const Expr &y) { return apply<arith::AddFOp>(x, y); }
Expr operator-(const Expr &x, const Expr &y) { return apply<arith::SubFOp>(x, y); }
Expr operator*(const Expr &x, const Expr &y) { return apply<arith::MulFOp>(x, y); }
Expr operator/(const Expr &x, const Expr &y) { return apply<arith::DivFOp>(x, y); }
// clang-format on
Expr operator-(const Expr &x) { return apply<arith::NegFOp>(x); }

Expr operator<(const Expr &x, const Expr &y) {
  return compare(arith::CmpFPredicate::OLT, x, y);
}
Expr operator>(const Expr &x, const Expr &y) { return y < x; }
Expr operator==(const Expr &x, const Expr &y) {
  return compare(arith::CmpFPredicate::OEQ, x, y);
}
Expr operator&(const Expr &left, const Expr &right) {
  return apply<arith::AndIOp>(left, right);
}
Expr operator|(const Expr &left, const Expr &right) {
  return apply<arith::OrIOp>(left, right);
}
Expr isnan(const Expr &x) { return compare(arith::CmpFPredicate::UNO, x, x); }
Expr select(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse) {
  return apply<arith::SelectOp>(condition, ifTrue, ifFalse);
}

Expr abs(const Expr &x) { return apply<math::AbsFOp>(x); }
Expr atan2(const Expr &y, const Expr &x) { return apply<math::Atan2Op>(y, x); }
Expr copysign(const Expr &magnitude, const Expr &sign) {
  return apply<math::CopySignOp>(magnitude, sign);
}
Expr cos(const Expr &x) { return apply<math::CosOp>(x); }
Expr cosh(const Expr &x) { return apply<math::CoshOp>(x); }
Expr exp(const Expr &x) { return apply<math::ExpOp>(x); }
Expr exp2(const Expr &x) { return apply<math::Exp2Op>(x); }
Expr log(const Expr &x) { return apply<math::LogOp>(x); }
Expr pow(const Expr &x, const Expr &y) { return apply<math::PowFOp>(x, y); }
Expr round(const Expr &x) { return apply<math::RoundOp>(x); }
Expr sin(const Expr &x) { return apply<math::SinOp>(x); }
Expr sinh(const Expr &x) { return apply<math::SinhOp>(x); }
Expr sqrt(const Expr &x) { return apply<math::SqrtOp>(x); }
Expr tan(const Expr &x) { return apply<math::TanOp>(x); }

/// Whether `n` is one integer that stands for every lane of a vector.
static bool isUniform(Scope &scope, Value n) {
  return isa<VectorType>(scope.type) && !isa<VectorType>(n.getType());
}

Expr integer(int32_t n) {
  return Expr([n](Scope &scope) -> Value {
    return arith::ConstantIntOp::create(scope.builder, n, 32);
  });
}

Expr toFloat(const Expr &n) {
  return Expr([=](Scope &scope) -> Value {
    RuleBuilder &b = scope.builder;
    Value integer = n.get(scope);
    if (!isUniform(scope, integer))
      return arith::SIToFPOp::create(b, scope.type, integer);
    auto type = cast<VectorType>(scope.type);
    Value lane = arith::SIToFPOp::create(b, type.getElementType(), integer);
    Value index = arith::ConstantIntOp::create(b, 0, 32);
    Value first =
        LLVM::InsertElementOp::create(b, Expr(0.0).get(scope), lane, index);
    return LLVM::ShuffleVectorOp::create(
        b, first, first, SmallVector<int32_t>(type.getNumElements(), 0));
  });
}

Expr plus(const Expr &n, int64_t step) {
  return Expr([=](Scope &scope) -> Value {
    Value integer = n.get(scope);
    Type element = getElementTypeOrSelf(integer);
    APInt bits = APInt(64, step, /*isSigned=*/true)
                     .sextOrTrunc(element.getIntOrFloatBitWidth());
    return arith::AddIOp::create(
        scope.builder, integer,
        splat(scope, integer.getType(), IntegerAttr::get(element, bits)));
  });
}

Expr powi(const Expr &x, const Expr &n) {
  return Expr([=](Scope &scope) -> Value {
    Value base = x.get(scope), power = n.get(scope);
    if (isUniform(scope, power))
      return LLVM::PowIOp::create(scope.builder, scope.type, base, power);
    return math::FPowIOp::create(scope.builder, base, power);
  });
}

static StringRef getLibmSuffix(Type type) {
  if (type.isF32())
    return "f";
  if (type.isF80())
    return "l";
  return type.isF128() ? "f128" : "";
}

Expr libm(StringRef name, ArrayRef<Expr> arguments) {
  return Expr([name, arguments = arguments.vec()](Scope &scope) -> Value {
    SmallVector<Value> values = llvm::map_to_vector(
        arguments, [&](const Expr &argument) { return argument.get(scope); });
    auto type = LLVM::LLVMFunctionType::get(
        scope.type, llvm::to_vector(ValueRange(values).getTypes()));
    FailureOr<FlatSymbolRefAttr> callee =
        scope.builder.declare((name + getLibmSuffix(scope.type)).str(), type);
    if (failed(callee)) {
      scope.failed = true;
      return values.back();
    }
    return LLVM::CallOp::create(scope.builder, type, *callee, values)
        .getResult();
  });
}

} // namespace mlir::ad::expr
