// One rule covers sign flips, absolute values, copysign, selection by mask,
// mantissa masks and exponent scaling: a result that keeps some of a float's
// mantissa is that float times a signed power of two, and one that keeps none
// is a constant. The factor is taken between the two ends of a whole
// expression, since a bare mantissa on the way would be subnormal.

#include "BitIdioms.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;
using Predicate = arith::CmpIPredicate;

/// Longer expressions are cut into several steps.
constexpr unsigned maxExpressionDepth = 6;

static std::optional<BitOp> kindOf(Operation *op) {
  if (isa_and_nonnull<LLVM::AddOp, arith::AddIOp>(op))
    return BitOp::Add;
  if (isa_and_nonnull<LLVM::SubOp, arith::SubIOp>(op))
    return BitOp::Sub;
  if (isa_and_nonnull<LLVM::AndOp, arith::AndIOp>(op))
    return BitOp::And;
  if (isa_and_nonnull<LLVM::OrOp, arith::OrIOp>(op))
    return BitOp::Or;
  if (isa_and_nonnull<LLVM::XOrOp, arith::XOrIOp>(op))
    return BitOp::Xor;
  return std::nullopt;
}

/// The constant that fills a value, repeated to 64 bits.
static std::optional<uint64_t> constantBits(Value value) {
  APInt number;
  if (!matchPattern(value, m_ConstantInt(&number)) || number.getBitWidth() > 64)
    return std::nullopt;
  return APInt::getSplat(64, number).getZExtValue();
}

BitMove ad::idiomOf(BitOp kind, Operation *op, unsigned index) {
  BitMove move;
  if (kind == BitOp::Sub && index == 1)
    return move;
  std::optional<uint64_t> other = constantBits(op->getOperand(1 - index));
  if (other && kind == BitOp::And)
    move.mask = *other;
  else if (other && kind == BitOp::Or)
    move.mask = ~*other;
  constexpr std::pair<unsigned, uint64_t> mantissas[] = {
      {32, 0x007fffff007fffff}, {64, 0x000fffffffffffff}};
  for (auto [width, mantissa] : mantissas) {
    bool masks = kind == BitOp::And || kind == BitOp::Or;
    // A mask that keeps only low bits makes an index, not a number.
    uint64_t leading = mantissa & ~(mantissa >> 1);
    if (!other ||
        (masks ? (move.mask & leading) != 0 : (*other & mantissa) == 0))
      move.idiomWidths |= width;
  }
  return move;
}

namespace {
/// Builds the tangent of one expression, lane by lane.
class IdiomBuilder {
public:
  IdiomBuilder(RuleBuilder &b, Value result)
      : b(b), result(result), floatType(b.tangentType(result)) {
    auto element = cast<FloatType>(getElementTypeOrSelf(floatType));
    width = element.getWidth();
    mantissaWidth = element.getFPMantissaWidth() - 1;
    laneType = b.getIntegerType(width);
    if (auto vector = dyn_cast<VectorType>(floatType))
      laneType = vector.clone(laneType);
  }

  Value build() { return tangentThrough(result, 0, {}); }

private:
  Value constant(uint64_t number) {
    TypedAttr value = b.getIntegerAttr(getElementTypeOrSelf(laneType),
                                       APInt(width, number, false, true));
    if (auto vector = dyn_cast<VectorType>(laneType))
      value = DenseElementsAttr::get(vector, value);
    return arith::ConstantOp::create(b, value);
  }
  Value lanes(Value value) {
    value = b.primal(value);
    if (value.getType().isIndex())
      value = arith::IndexCastOp::create(b, b.getI64Type(), value);
    return value.getType() == laneType
               ? value
               : LLVM::BitcastOp::create(b, laneType, value);
  }
  Value mantissaIs(Predicate predicate, Value value, bool ones) {
    uint64_t mask = (uint64_t{1} << mantissaWidth) - 1;
    return arith::CmpIOp::create(
        b, predicate, arith::AndIOp::create(b, lanes(value), constant(mask)),
        constant(ones ? mask : 0));
  }
  Value allLanes(Value mask) {
    auto vector = dyn_cast<VectorType>(mask.getType());
    if (!vector)
      return mask;
    Type packed = b.getIntegerType(vector.getNumElements());
    return arith::CmpIOp::create(b, Predicate::eq,
                                 LLVM::BitcastOp::create(b, packed, mask),
                                 arith::ConstantIntOp::create(b, packed, -1));
  }

  /// The signed power of two between `source` and the result.
  Value slope(Value source, bool isAbsolute) {
    uint64_t sign = uint64_t{1} << (width - 1);
    uint64_t bias = (uint64_t{1} << (width - mantissaWidth - 2)) - 1;
    auto exponent = [&](Value bits) -> Value {
      Value magnitude = arith::AndIOp::create(b, bits, constant(sign - 1));
      return arith::MaxUIOp::create(
          b, arith::ShRUIOp::create(b, magnitude, constant(mantissaWidth)),
          constant(1));
    };
    Value from = lanes(source), to = lanes(result);
    Value power = arith::AddIOp::create(
        b, arith::SubIOp::create(b, exponent(to), exponent(from)),
        constant(bias));
    power = arith::MaxSIOp::create(
        b, arith::MinSIOp::create(b, power, constant((2 * bias) + 1)),
        constant(0));
    Value bits = arith::OrIOp::create(
        b, arith::ShLIOp::create(b, power, constant(mantissaWidth)),
        arith::AndIOp::create(b, arith::XOrIOp::create(b, from, to),
                              constant(sign)));
    if (isAbsolute)
      bits = arith::SelectOp::create(
          b, arith::CmpIOp::create(b, Predicate::eq, to, constant(0)),
          constant(0), bits);
    // A rule must not depend on the bits again when it is itself
    // differentiated.
    return StopGradientOp::create(b,
                                  LLVM::BitcastOp::create(b, floatType, bits));
  }

  /// `mask` is the operand that `value` was last masked with, if any.
  Value tangentThrough(Value value, unsigned depth, Value mask) {
    if (b.tangentType(value) != floatType)
      return {};
    Operation *op = value.getDefiningOp();
    std::optional<BitOp> kind = kindOf(op);
    if (!kind || depth == maxExpressionDepth) {
      uint64_t noSign = width == 32 ? 0x7fffffff7fffffff : 0x7fffffffffffffff;
      bool isAbsolute = depth == 1 && mask && constantBits(mask) == noSign;
      return b.tangent(value)
                 ? b.scale(slope(value, isAbsolute), b.tangent(value))
                 : Value();
    }
    Value sum;
    for (unsigned i : {0, 1}) {
      if (!(idiomOf(*kind, op, i).idiomWidths & width))
        continue;
      Value operand = op->getOperand(i), other = op->getOperand(1 - i);
      Value term = tangentThrough(operand, depth + 1,
                                  kind == BitOp::And ? other : Value());
      if (!term)
        continue;
      Value kept = kind == BitOp::And ? mantissaIs(Predicate::ne, other, false)
                   : kind == BitOp::Or
                       ? mantissaIs(Predicate::ne, other, true)
                       : mantissaIs(Predicate::eq, other, false);
      term = b.select(kept, term, {});
      if (kind != BitOp::And && kind != BitOp::Or &&
          b.holdsFloatBits(operand) && !constantBits(other)) {
        if (b.isActive(other))
          kept = arith::OrIOp::create(
              b, kept, mantissaIs(Predicate::eq, operand, false));
        term = b.linear<RequireOp>(
            allLanes(kept), term,
            "integer arithmetic changes the mantissa of an active float, which "
            "has no "
            "derivative; compute the value with floating-point operations");
      }
      sum = b.add(sum, term);
    }
    return sum;
  }

  RuleBuilder &b;
  Value result;
  Type floatType, laneType;
  unsigned width, mantissaWidth;
};
} // namespace

LogicalResult ad::linearizeBitIdiom(RuleBuilder &b, Operation *op) {
  Value result = op->getResult(0);
  Type type = b.tangentType(result);
  // Only floats and doubles stay active through an idiom.
  if (type)
    b.setTangent(result, IdiomBuilder(b, result).build());
  return success();
}

std::optional<int> ad::constantShift(Operation *op, int direction) {
  APInt amount;
  if (direction == 0)
    return 0;
  if (!matchPattern(op->getOperand(1), m_ConstantInt(&amount)) ||
      amount.uge(64))
    return std::nullopt;
  return direction * static_cast<int>(amount.getZExtValue());
}

static unsigned scalarWidth(Value value) {
  return value.getType().isInteger() ? value.getType().getIntOrFloatBitWidth()
                                     : 0;
}

BitMove ad::laneMove(Value source, Value result, int shift) {
  BitMove move{shift};
  unsigned from = scalarWidth(source), to = scalarWidth(result);
  if (to && to < 64)
    move.mask = (uint64_t{1} << to) - 1;
  if (from && to && from % 32 == 0 && to % 32 == 0 && shift % 32 == 0)
    move.idiomWidths = 32;
  return move;
}

LogicalResult ad::linearizeLaneMove(RuleBuilder &b, Operation *op, int shift) {
  Value source = op->getOperand(0), result = op->getResult(0);
  Value tangent = b.tangent(source);
  if (!tangent || !b.isActive(result) || !getElementTypeOrSelf(tangent).isF32())
    return success();
  auto from = static_cast<int>(scalarWidth(source) / 32);
  auto to = static_cast<int>(scalarWidth(result) / 32);
  auto type = VectorType::get(from, b.getF32Type());
  // Lane `from` is the first of the zeros.
  SmallVector<int32_t> mask;
  for (int lane = -shift / 32; std::ssize(mask) < to; ++lane)
    mask.push_back(lane >= 0 && lane < from ? lane : from);
  tangent = b.reshape(tangent, type);
  b.setTangent(result,
               b.linear<LLVM::ShuffleVectorOp>(tangent, b.zero(type), mask));
  return success();
}
