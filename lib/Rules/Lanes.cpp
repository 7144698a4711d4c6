// The rules of the llvm dialect's lane ops and float reductions. A vector of
// integers may carry floats of another width, so its tangent has other lanes.

#include "Lanes.h"

#include "Formulas.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Analysis/VectorUtils.h"

using namespace mlir;
using namespace mlir::ad;

Value ad::getLaneIndex(LinearBuilder &builder, int64_t lane) {
  return arith::ConstantIntOp::create(builder, lane, 32);
}

Value ad::extractLane(LinearBuilder &builder, Value tangent, Value index) {
  if (!tangent)
    return {};
  return builder.linear<LLVM::ExtractElementOp>(tangent, index);
}

Value ad::insertLane(LinearBuilder &builder, VectorType type, Value tangent,
                     Value lane, Value index) {
  if (!tangent && !lane)
    return {};
  tangent = builder.orZero(tangent, type);
  lane = builder.orZero(lane, type.getElementType());
  return builder.linear<LLVM::InsertElementOp>(tangent, lane, index);
}

Value ad::shuffleLanes(LinearBuilder &builder, VectorType type, Value first,
                       Value second, ArrayRef<int32_t> mask) {
  if (!first && !second)
    return {};
  first = builder.orZero(first, type);
  second = builder.orZero(second, type);
  return builder.linear<LLVM::ShuffleVectorOp>(first, second, mask);
}

namespace {

/// How the floats that a lane op moves line up with its lanes.
class Packing {
public:
  /// Fails, with a refusal, unless the active values of `op` carry floats of
  /// one type. The result of `op` is active.
  static FailureOr<Packing> of(RuleBuilder &b, Operation *op, ValueRange data) {
    Type element = getElementTypeOrSelf(b.tangentType(op->getResult(0)));
    for (Value value : data) {
      auto vector = dyn_cast<VectorType>(value.getType());
      if (vector && vector.isScalable())
        return b.refuse("scalable vectors have no derivative rules; use "
                        "vectors of a fixed length");
      if (b.isActive(value) &&
          getElementTypeOrSelf(b.tangentType(value)) != element)
        return b.refuse("one value holds active floats of different widths "
                        "here; keep them in variables of their own types");
    }
    return Packing(b, element, getLaneBits(op->getResult(0).getType()));
  }

  /// How many floats a lane holds; zero if it is only a part of one.
  int64_t getFloatsPerLane() const { return laneBits / getFloatBits(); }

  /// How many floats `lanes` lanes hold, if a whole number.
  std::optional<int64_t> countFloats(int64_t lanes) const {
    if (lanes * laneBits % getFloatBits() != 0)
      return std::nullopt;
    return lanes * laneBits / getFloatBits();
  }

  VectorType getVector(int64_t floats) const {
    return VectorType::get(floats, element);
  }

  /// The tangent of `value` as a vector of `floats` floats.
  Value getTangent(Value value, int64_t floats) const {
    return b->isActive(value) ? b->reshape(b->tangent(value), getVector(floats))
                              : Value();
  }

  void setTangent(Value value, Value tangent) const {
    b->setTangent(value, b->reshape(tangent, b->tangentType(value)));
  }

  /// The index of the float at `position` within the lane `index`.
  Value getFloatIndex(Value index, int64_t position) const {
    index = b->primal(index);
    if (getFloatsPerLane() == 1)
      return index;
    Type wide = b->getI64Type();
    if (index.getType().getIntOrFloatBitWidth() < 64)
      index = arith::ExtUIOp::create(*b, wide, index);
    auto constant = [&](int64_t number) {
      return arith::ConstantIntOp::create(*b, index.getType(), number);
    };
    Value first =
        arith::MulIOp::create(*b, index, constant(getFloatsPerLane()));
    return arith::AddIOp::create(*b, first, constant(position));
  }

  LogicalResult refuseSplit() const {
    return b->refuse("a part of an active float is moved on its own; move "
                     "whole floats, or mark the value as constant");
  }

private:
  Packing(RuleBuilder &builder, Type element, int64_t laneBits)
      : b(&builder), element(element), laneBits(laneBits) {}

  static int64_t getLaneBits(Type type) {
    Type lane = getElementTypeOrSelf(type);
    return lane.isIntOrFloat() ? lane.getIntOrFloatBitWidth() : 64;
  }
  int64_t getFloatBits() const { return element.getIntOrFloatBitWidth(); }

  RuleBuilder *b;
  Type element;
  int64_t laneBits;
};

} // namespace

static int64_t countLanes(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements();
}

/// Repeats a lane op on the shadows of `data` if its lanes may be addresses.
static void mirror(RuleBuilder &b, Operation *op, ValueRange data) {
  if (!b.hasShadow(op->getResult(0)))
    return;
  SmallVector<Value> operands;
  for (Value operand : op->getOperands())
    operands.push_back(operands.size() < data.size() ? b.shadow(operand)
                                                     : b.primal(operand));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  b.setShadow(op->getResult(0), copy->getResult(0));
}

static LogicalResult linearizeLanes(RuleBuilder &b, LLVM::ExtractElementOp op,
                                    const Packing &packing) {
  int64_t count = packing.getFloatsPerLane();
  if (count == 0)
    return packing.refuseSplit();
  Value source =
      packing.getTangent(op.getVector(), count * countLanes(op.getVector()));
  Value result;
  for (int64_t i = 0; i < count; ++i) {
    Value lane =
        extractLane(b, source, packing.getFloatIndex(op.getPosition(), i));
    result = count == 1 ? lane
                        : insertLane(b, packing.getVector(count), result, lane,
                                     getLaneIndex(b, i));
  }
  packing.setTangent(op, result);
  return success();
}

static LogicalResult linearizeLanes(RuleBuilder &b, LLVM::InsertElementOp op,
                                    const Packing &packing) {
  int64_t count = packing.getFloatsPerLane();
  if (count == 0)
    return packing.refuseSplit();
  int64_t total = count * countLanes(op);
  Value result = packing.getTangent(op.getVector(), total);
  Value source = b.isActive(op.getValue()) ? b.tangent(op.getValue()) : Value();
  for (int64_t i = 0; i < count; ++i) {
    Value lane = source && isa<VectorType>(source.getType())
                     ? extractLane(b, source, getLaneIndex(b, i))
                     : source;
    result = insertLane(b, packing.getVector(total), result, lane,
                        packing.getFloatIndex(op.getPosition(), i));
  }
  packing.setTangent(op, result);
  return success();
}

static LogicalResult linearizeLanes(RuleBuilder &b, LLVM::ShuffleVectorOp op,
                                    const Packing &packing) {
  std::optional<int64_t> in = packing.countFloats(countLanes(op.getV1()));
  std::optional<int64_t> out = packing.countFloats(countLanes(op));
  SmallVector<int> mask;
  if (!in || !out || !llvm::scaleShuffleMaskElts(*out, op.getMask(), mask))
    return packing.refuseSplit();
  // An undefined lane may be any lane, and its tangent must not be poison.
  for (int &lane : mask)
    lane = std::max(lane, 0);
  Value first = packing.getTangent(op.getV1(), *in);
  Value second = packing.getTangent(op.getV2(), *in);
  packing.setTangent(
      op, shuffleLanes(b, packing.getVector(*in), first, second, mask));
  return success();
}

/// The first `NumData` operands of `Op` hold the lanes that it moves.
template <typename Op, unsigned NumData>
static void attachLaneRule(MLIRContext *context) {
  attachRule<Op>(
      context,
      [](FlowBuilder &flow, Op op) {
        for (Value source : op->getOperands().take_front(NumData))
          flow.copy(source, op.getResult());
      },
      [](RuleBuilder &b, Op op) {
        ValueRange data = op->getOperands().take_front(NumData);
        mirror(b, op, data);
        if (!b.isActive(op.getResult()))
          return success();
        FailureOr<Packing> packing = Packing::of(b, op, data);
        return failed(packing) ? failure() : linearizeLanes(b, op, *packing);
      });
}

/// Each round gives every lane of an operand one of the lanes that it went to.
static void transposeShuffle(TransposeBuilder &b, LLVM::ShuffleVectorOp op) {
  Value adjoint = b.adjoint(op);
  auto in = static_cast<int32_t>(countLanes(op.getV1()));
  auto zeroLane = static_cast<int32_t>(countLanes(op));
  for (auto [position, operand] : llvm::enumerate(op->getOperands())) {
    SmallVector<SmallVector<int32_t>> rounds;
    SmallVector<size_t> uses(in, 0);
    for (auto [target, source] : llvm::enumerate(op.getMask())) {
      if (source < 0 || static_cast<size_t>(source / in) != position)
        continue;
      size_t round = uses[source % in]++;
      if (round == rounds.size())
        rounds.emplace_back(in, zeroLane);
      rounds[round][source % in] = static_cast<int32_t>(target);
    }
    for (ArrayRef<int32_t> mask : rounds)
      b.accumulate(operand, shuffleLanes(b, op.getType(), adjoint, {}, mask));
  }
}

static void attachLaneTransposes(MLIRContext *context) {
  attachTranspose<LLVM::ExtractElementOp>(
      context, [](TransposeBuilder &b, LLVM::ExtractElementOp op) {
        b.accumulate(op.getVector(),
                     insertLane(b, op.getVector().getType(), {}, b.adjoint(op),
                                b.primal(op.getPosition())));
      });
  attachTranspose<LLVM::InsertElementOp>(
      context, [](TransposeBuilder &b, LLVM::InsertElementOp op) {
        Value adjoint = b.adjoint(op), index = b.primal(op.getPosition());
        b.accumulate(op.getValue(), extractLane(b, adjoint, index));
        b.accumulate(op.getVector(),
                     insertLane(b, op.getType(), adjoint, {}, index));
      });
  attachTranspose<LLVM::ShuffleVectorOp>(
      context, [](TransposeBuilder &b, LLVM::ShuffleVectorOp op) {
        transposeShuffle(b, op);
      });
}

/// Differentiates a reduction as the chain of `Step` ops that it stands for.
/// Its operands are the vector, after a start value if it has one.
template <typename Step>
static LogicalResult linearizeReduction(RuleBuilder &b, Operation *op,
                                        const Formula &formula) {
  using namespace expr;
  Value vector = op->getOperands().back(), result = op->getResult(0);
  if (failed(Packing::of(b, op, vector)) ||
      failed(checkArithmetic(b, op->getOperands())))
    return failure();
  Scope scope{b, result.getType()};
  Var lanes(scope, vector);
  std::optional<Var> total;
  if (op->getNumOperands() == 2)
    total.emplace(scope, op->getOperand(0));
  for (int64_t i = 0; i < countLanes(vector); ++i) {
    Value index = getLaneIndex(b, i);
    Expr primal([=](Scope &at) -> Value {
      return LLVM::ExtractElementOp::create(at.builder, lanes.get(at), index);
    });
    Var lane(primal, {&scope, extractLane(b, lanes.d.value, index)});
    if (!total) {
      total = lane;
      continue;
    }
    Expr next([lane, before = *total](Scope &at) -> Value {
      Value left = before.get(at);
      return Step::create(at.builder, left, lane.get(at));
    });
    total = Var(next, formula({*total, lane}, next));
  }
  b.setTangent(result, total ? total->d.value : Value());
  return success();
}

template <typename Op, typename Step, FormulaName Name>
static void attachReduction(MLIRContext *context) {
  attachRule<Op>(
      context,
      [](FlowBuilder &flow, Operation *op) {
        flow.compute(op->getOperands(), op->getResult(0));
      },
      [](RuleBuilder &b, Operation *op) {
        if (!b.isActive(op->getResult(0)))
          return success();
        return linearizeReduction<Step>(b, op, *lookupFormula(Name.text));
      });
}

void ad::attachLaneRules(MLIRContext *context) {
  using namespace LLVM;
  attachLaneRule<ExtractElementOp, 1>(context);
  attachLaneRule<InsertElementOp, 2>(context);
  attachLaneRule<ShuffleVectorOp, 2>(context);
  attachLaneTransposes(context);
  attachReduction<vector_reduce_fadd, arith::AddFOp, "add">(context);
  attachReduction<vector_reduce_fmul, arith::MulFOp, "mul">(context);
  attachReduction<vector_reduce_fmax, arith::MaxNumFOp, "fmax">(context);
  attachReduction<vector_reduce_fmin, arith::MinNumFOp, "fmin">(context);
  attachReduction<vector_reduce_fmaximum, arith::MaximumFOp, "fmax">(context);
  attachReduction<vector_reduce_fminimum, arith::MinimumFOp, "fmin">(context);
}
