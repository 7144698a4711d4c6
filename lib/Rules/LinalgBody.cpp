// Classifies the bodies of structured ops.

#include "Rules/LinalgBody.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::ad;

bool ad::isOneToOne(AffineMap map) {
  return llvm::all_of(llvm::seq(map.getNumDims()), [&](unsigned loop) {
    return llvm::is_contained(map.getResults(),
                              getAffineDimExpr(loop, map.getContext()));
  });
}

namespace {
class Classifier {
public:
  explicit Classifier(linalg::LinalgOp op) {
    for (OpOperand &out : op.getDpsInitsMutable())
      if (!isOneToOne(op.getMatchingIndexingMap(&out)))
        carried.insert(op.getMatchingBlockArgument(&out));
    for (Operation &inner : *op.getBlock())
      if (!areFree(inner.getOperands()))
        carried.insert_range(inner.getResults());
  }

  std::optional<Update> classify(Value old, Value next) const {
    using Kind = Update::Kind;
    bool isReduction = carried.contains(old);
    if (!holdsNumbers(old.getType()))
      return Update{isReduction ? Kind::Count : Kind::Write};
    if (!isReduction)
      return areFree(next) ? std::optional(Update{Kind::Write}) : std::nullopt;
    if (isSum(next, old))
      return Update{Kind::Sum};
    if (areFree(next))
      return Update{Kind::Choice, next};
    Operation *op = next.getDefiningOp();
    if (isa<VectorType>(old.getType()) ||
        !isa_and_nonnull<arith::MaximumFOp, arith::MaxNumFOp, arith::MinimumFOp,
                         arith::MinNumFOp, arith::SelectOp>(op))
      return std::nullopt;
    ValueRange arms = op->getOperands().take_back(2);
    for (unsigned i : {0, 1})
      if (arms[i] == old && areFree(arms[1 - i]))
        return Update{Kind::Choice, arms[1 - i], op};
    return std::nullopt;
  }

private:
  bool areFree(ValueRange values) const {
    return llvm::none_of(values,
                         [&](Value value) { return carried.contains(value); });
  }

  /// Whether `value` is `old` plus terms that depend on no reduction.
  bool isSum(Value value, Value old, unsigned depth = 0) const {
    constexpr unsigned maxDepth = 16;
    Operation *op = value.getDefiningOp();
    if (!op || !carried.contains(value) || depth > maxDepth)
      return value == old;
    ValueRange x = op->getOperands();
    auto passes = [&](Value term) { return isSum(term, old, depth + 1); };
    if (isa<arith::AddFOp, complex::AddOp>(op) && areFree(x[0]))
      return passes(x[1]);
    if (isa<arith::AddFOp, arith::SubFOp, arith::ExtFOp, arith::TruncFOp,
            complex::AddOp, complex::SubOp>(op))
      return areFree(x.drop_front()) && passes(x[0]);
    if (isa<math::FmaOp>(op))
      return areFree(x.drop_back()) && passes(x[2]);
    return isa<arith::SelectOp>(op) && areFree(x[0]) && passes(x[1]) &&
           passes(x[2]);
  }

  /// The values that depend on what earlier iterations left in an output.
  DenseSet<Value> carried;
};
} // namespace

/// Whether the op is one step on scalars or vectors. The only use of an array
/// is to read an element of a tensor from outside the body.
static bool isPlain(Operation &op) {
  auto isArray = llvm::IsaPred<TensorType, BaseMemRefType>;
  return op.getNumRegions() == 0 && isMemoryEffectFree(&op) &&
         !isa<CallOpInterface>(op) &&
         llvm::none_of(op.getResultTypes(), isArray) &&
         (isa<tensor::ExtractOp, tensor::DimOp, memref::DimOp>(op) ||
          llvm::none_of(op.getOperandTypes(), isArray));
}

std::optional<SmallVector<Update>> ad::classifyUpdates(linalg::LinalgOp op) {
  if (!llvm::all_of(op.getBlock()->without_terminator(), isPlain) ||
      !(op.hasPureBufferSemantics() || op.hasPureTensorSemantics()))
    return std::nullopt;
  Classifier classifier(op);
  SmallVector<Update> updates;
  for (OpOperand &out : op.getDpsInitsMutable()) {
    std::optional<Update> update =
        classifier.classify(op.getMatchingBlockArgument(&out),
                            op.getMatchingYieldValue(&out)->get());
    if (!update)
      return std::nullopt;
    updates.push_back(*update);
  }
  return updates;
}

bool ad::isBilinear(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  if (op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1 ||
      !llvm::hasNItems(body, 3) || body.getNumArguments() != 3)
    return false;
  auto joins = [](Operation *step, Value left, Value right) {
    return step &&
           ((step->getOperand(0) == left && step->getOperand(1) == right) ||
            (step->getOperand(0) == right && step->getOperand(1) == left));
  };
  auto product = dyn_cast<arith::MulFOp>(body.front());
  auto sum = body.back().getOperand(0).getDefiningOp<arith::AddFOp>();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return joins(product, body.getArgument(0), body.getArgument(1)) &&
         joins(sum, product, body.getArgument(2)) && maps[0] != maps[1] &&
         !isOneToOne(maps[2]) &&
         llvm::all_of(op->getOperandTypes(),
                      llvm::IsaPred<RankedTensorType, MemRefType>);
}

void ad::protectOutputs(OpBuilder &b, linalg::LinalgOp op) {
  using bufferization::AllocTensorOp;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  for (OpOperand &out : op.getDpsInitsMutable()) {
    auto type = dyn_cast<RankedTensorType>(out.get().getType());
    if (type && !op.getMatchingIndexingMap(&out).isPermutation() &&
        !op.payloadUsesValueFromOperand(&out) &&
        !(out.get().getDefiningOp<AllocTensorOp>() && out.get().hasOneUse()))
      out.set(
          AllocTensorOp::create(b, op.getLoc(), type, ValueRange(), out.get()));
  }
}

OpFoldResult
ad::getLoopSize(linalg::LinalgOp op, unsigned loop,
                function_ref<OpFoldResult(OpOperand &, unsigned)> sizeOf,
                function_ref<int(OpOperand &)> cost) {
  // The verifier has made sure that some operand spans the loop.
  OpOperand *best = nullptr;
  unsigned bestAxis = 0;
  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<unsigned> axis =
        op.getMatchingIndexingMap(&operand).getResultPosition(
            getAffineDimExpr(loop, op.getContext()));
    if (!axis)
      continue;
    if (int64_t size = op.getShape(&operand)[*axis]; ShapedType::isStatic(size))
      return getAsIndexOpFoldResult(op.getContext(), size);
    if (!best || (cost && cost(operand) < cost(*best))) {
      best = &operand;
      bestAxis = *axis;
    }
  }
  return best ? sizeOf(*best, bestAxis) : OpFoldResult();
}

SmallVector<Value> ad::applyMap(ImplicitLocOpBuilder &b, AffineMap map,
                                ValueRange counters) {
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
    return affine::expandAffineExpr(b, b.getLoc(), index, counters, {});
  });
}
