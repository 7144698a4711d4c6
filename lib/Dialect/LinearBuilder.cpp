// Construction of linear ops, with symbolic zeros.

#include "Dialect/RuleBuilder.h"
#include "Dialect/StageAttributes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

/// Derivatives may be reassociated, but they may be infinite or NaN.
constexpr auto sumFlags = arith::FastMathFlags::reassoc |
                          arith::FastMathFlags::contract |
                          arith::FastMathFlags::nsz;

void LinearBuilder::markLinear(Operation *op) { setFlag(op, attr::linear); }

Value LinearBuilder::zero(Type type, ValueRange sizes) {
  Value value = createZero(*this, getLoc(), type, sizes);
  markLinear(value.getDefiningOp());
  return sized(value, sizes);
}

Value LinearBuilder::sized(Value tangent, ValueRange sizes) {
  if (!tangent || !hasDynamicSizes(tangent.getType()))
    return tangent;
  return linear<SizedOp>(tangent, sizes);
}

/// A structured op takes complex elements too, and may update `left` in place.
static Value addTensors(LinearBuilder &b, Value left, Value right) {
  b.getContext()->loadDialect<linalg::LinalgDialect>();
  if (isa<ComplexType>(getElementTypeOrSelf(left)))
    b.getContext()->loadDialect<complex::ComplexDialect>();
  return b.linear<linalg::AddOp>(ValueRange{left, right}, ValueRange(left))
      .getResult(0);
}

Value LinearBuilder::add(Value left, Value right) {
  if (!left || !right)
    return left ? left : right;
  if (isWordType(left.getType()))
    return linear<WordAddOp>(left, right);
  if (isa<ComplexType>(left.getType()))
    return linear<complex::AddOp>(left, right, sumFlags);
  if (isa<RankedTensorType>(left.getType()))
    return addTensors(*this, left, right);
  return linear<arith::AddFOp>(left, right, sumFlags);
}

Value LinearBuilder::negate(Value tangent) {
  return tangent ? linear<arith::NegFOp>(tangent, sumFlags) : Value();
}

Value LinearBuilder::scale(Value partial, Value tangent) {
  if (!partial || !tangent || matchPattern(partial, m_AnyZeroFloat()))
    return {};
  if (matchPattern(partial, m_OneFloat()))
    return tangent;
  return linear<ScaleOp>(tangent.getType(), partial, tangent);
}

Value LinearBuilder::select(Value condition, Value ifTrue, Value ifFalse) {
  if (ifTrue == ifFalse)
    return ifTrue;
  Type type = (ifTrue ? ifTrue : ifFalse).getType();
  if (!ifTrue || !ifFalse) {
    Value other = ifTrue ? ifTrue : ifFalse;
    auto known = other.getDefiningOp<SizedOp>();
    (ifTrue ? ifFalse : ifTrue) =
        zero(type, known ? SmallVector<Value>(known.getSizes())
                         : createDynamicSizes(*this, getLoc(), other));
  }
  return linear<arith::SelectOp>(condition, ifTrue, ifFalse);
}

Value LinearBuilder::convert(Value tangent, Type type) {
  if (!tangent || tangent.getType() == type)
    return tangent;
  unsigned from = getElementTypeOrSelf(tangent).getIntOrFloatBitWidth();
  if (from < getElementTypeOrSelf(type).getIntOrFloatBitWidth())
    return linear<arith::ExtFOp>(type, tangent);
  return linear<arith::TruncFOp>(type, tangent);
}

Value LinearBuilder::reshape(Value tangent, Type type) {
  if (!tangent || tangent.getType() == type)
    return tangent;
  if (isWordType(type) || isWordType(tangent.getType()))
    return linear<WordCastOp>(type, tangent);
  return linear<LLVM::BitcastOp>(type, tangent);
}
