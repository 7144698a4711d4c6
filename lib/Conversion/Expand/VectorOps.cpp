// Expansions of the vector dialect: masks become operands and selects, and what
// combines lanes other than by adding them becomes a chain of arithmetic.

#include "Dialect/AD.h"
#include "Steps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expand;
using namespace mlir::vector;

static VectorType typeOf(Value vector) {
  return cast<VectorType>(vector.getType());
}

/// Calls `visit` with each position in `shape`, in row-major order.
static void forEachPosition(ArrayRef<int64_t> shape,
                            function_ref<void(ArrayRef<int64_t>)> visit) {
  if (shape.empty())
    return visit({});
  SmallVector<int64_t> strides = computeStrides(shape);
  for (int64_t number : llvm::seq(shape.front() * strides.front()))
    visit(delinearize(number, strides));
}

static Value combine(ImplicitLocOpBuilder &b, CombiningKind kind, Value total,
                     Value next) {
  return total ? makeArithReduction(b, b.getLoc(), kind, total, next) : next;
}

/// Moves the axes `leading` of a vector to the front.
static Value bringForward(ImplicitLocOpBuilder &b, Value vector,
                          ArrayRef<int64_t> leading) {
  SmallVector<int64_t> order(leading);
  for (int64_t axis : llvm::seq(typeOf(vector).getRank()))
    if (!llvm::is_contained(leading, axis))
      order.push_back(axis);
  return isIdentityPermutation(order) ? vector
                                      : TransposeOp::create(b, vector, order);
}

static Replacement expandReduction(ImplicitLocOpBuilder &b, CombiningKind kind,
                                   Value source, ArrayRef<int64_t> axes,
                                   Value total) {
  if (kind == CombiningKind::ADD || !isFloatLike(source.getType()) ||
      typeOf(source).isScalable())
    return std::nullopt;
  SmallVector<int64_t> sorted(axes);
  llvm::sort(sorted);
  source = bringForward(b, source, sorted);
  forEachPosition(typeOf(source).getShape().take_front(axes.size()),
                  [&](ArrayRef<int64_t> at) {
                    total = combine(b, kind, total,
                                    ExtractOp::create(b, source, at));
                  });
  return replaceWith(total);
}

static Replacement expandScan(ImplicitLocOpBuilder &b, ScanOp op) {
  VectorType type = op.getSourceType();
  if (type.isScalable())
    return std::nullopt;
  auto axis = static_cast<int64_t>(op.getReductionDim());
  Value rows = bringForward(b, op.getSource(), axis), result = rows, total;
  for (int64_t i : llvm::seq(type.getDimSize(axis))) {
    // An exclusive scan starts from the initial value, and drops the last row.
    Value next = op.getInclusive() ? ExtractOp::create(b, rows, i)
                 : i > 0           ? ExtractOp::create(b, rows, i - 1)
                 : type.getRank() > 1
                     ? Value(op.getInitialValue())
                     : ExtractOp::create(b, op.getInitialValue());
    total = combine(b, op.getKind(), total, next);
    result = InsertOp::create(b, total, result, i);
  }
  SmallVector<int64_t> order = llvm::to_vector(llvm::seq(type.getRank()));
  std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
  if (axis != 0)
    result = TransposeOp::create(b, result, order);
  if (type.getRank() == 1)
    total = BroadcastOp::create(b, op.getInitialValueType(), total);
  return replaceWith({result, total});
}

/// Replaces the lanes that `mask` leaves out with what `kind` ignores.
static Value neutralize(ImplicitLocOpBuilder &b, CombiningKind kind, Value mask,
                        Value vector) {
  if (!mask)
    return vector;
  auto element = cast<FloatType>(getElementTypeOrSelf(vector));
  const llvm::fltSemantics &format = element.getFloatSemantics();
  APFloat neutral = APFloat::getQNaN(format);
  if (kind == CombiningKind::ADD)
    neutral = APFloat::getZero(format, /*Negative=*/true);
  else if (kind == CombiningKind::MUL)
    neutral = APFloat::getOne(format);
  else if (kind == CombiningKind::MAXIMUMF || kind == CombiningKind::MINIMUMF)
    neutral = APFloat::getInf(format, kind == CombiningKind::MAXIMUMF);
  return arith::SelectOp::create(
      b, mask, vector,
      arith::ConstantOp::create(
          b, DenseElementsAttr::get(typeOf(vector), ArrayRef(neutral))));
}

/// Converts a factor to the element type of the sum.
static Value promote(ImplicitLocOpBuilder &b, Value factor, Type element) {
  Type own = getElementTypeOrSelf(factor);
  if (own == element)
    return factor;
  VectorType wide = typeOf(factor).clone(element);
  if (!isa<FloatType>(own))
    return arith::SIToFPOp::create(b, wide, factor);
  if (own.getIntOrFloatBitWidth() > element.getIntOrFloatBitWidth())
    return arith::TruncFOp::create(b, wide, factor);
  return arith::ExtFOp::create(b, wide, factor);
}

static Replacement expandContraction(ImplicitLocOpBuilder &b, ContractionOp op,
                                     Value mask) {
  Type element = getElementTypeOrSelf(op.getAcc());
  if (!isa<FloatType>(element))
    return std::nullopt;
  Value left = promote(b, op.getLhs(), element);
  Value right = promote(b, op.getRhs(), element);
  if (!mask && op.getKind() == CombiningKind::ADD) {
    if (left == op.getLhs() && right == op.getRhs())
      return std::nullopt;
    return replaceWith(
        {ContractionOp::create(b, left, right, op.getAcc(),
                               op.getIndexingMaps(), op.getIteratorTypes())});
  }
  // The axes of the result come first, and in its order.
  auto maps = op.getIndexingMapsArray();
  VectorType all = cast<VectorType>(op.getExpectedMaskType()).clone(element);
  left = spreadLanes(b, left, maps[0], all);
  Value terms =
      arith::MulFOp::create(b, left, spreadLanes(b, right, maps[1], all));
  SmallVector<int64_t> kept;
  for (unsigned i : llvm::seq(maps[2].getNumResults()))
    kept.push_back(maps[2].getDimPosition(i));
  terms = bringForward(b, neutralize(b, op.getKind(), mask, terms), kept);
  SmallVector<bool> isReduced(kept.size(), false);
  isReduced.resize(all.getRank(), true);
  return replaceWith({MultiDimReductionOp::create(b, terms, op.getAcc(),
                                                  isReduced, op.getKind())});
}

static Replacement expandOuterProduct(ImplicitLocOpBuilder &b,
                                      OuterProductOp op, Value mask) {
  if (!isFloatLike(op.getType()) ||
      (!mask && op.getKind() == CombiningKind::ADD))
    return std::nullopt;
  Value product = OuterProductOp::create(b, op.getType(), op.getLhs(),
                                         op.getRhs(), Value());
  if (!op.getAcc())
    return replaceWith(product);
  product = neutralize(b, op.getKind(), mask, product);
  return replaceWith(combine(b, op.getKind(), op.getAcc(), product));
}

/// Repeated lanes have no write that could be their transpose.
static Replacement expandBroadcastRead(ImplicitLocOpBuilder &b,
                                       TransferReadOp op) {
  if (!op.hasBroadcastDim())
    return std::nullopt;
  VectorType wide = op.getVectorType();
  VectorType::Builder narrow(wide);
  SmallVector<bool> inBounds = op.getInBoundsValues();
  SmallVector<int64_t> repeated;
  for (int64_t axis : llvm::reverse(llvm::seq(wide.getRank())))
    if (op.isBroadcastDim(axis)) {
      repeated.push_back(axis);
      narrow.dropDim(axis);
      inBounds.erase(inBounds.begin() + axis);
    }
  Value read = TransferReadOp::create(
      b, VectorType(narrow), op.getBase(), op.getIndices(),
      op.getPermutationMap().dropResults(repeated), op.getPadding(),
      op.getMask(), b.getBoolArrayAttr(inBounds));
  return replaceWith(spreadLanes(
      b, read, b.getMultiDimIdentityMap(wide.getRank()).dropResults(repeated),
      wide));
}

/// The op under a mask, without it.
static Replacement expandMasked(ImplicitLocOpBuilder &b, Operation *op,
                                Value mask) {
  auto cloneWith = [&](auto change) {
    Operation *copy = b.clone(*op);
    change(copy);
    return replaceWith(copy->getResults());
  };
  return TypeSwitch<Operation *, Replacement>(op)
      .Case<TransferReadOp, TransferWriteOp>([&](auto transfer) {
        return cloneWith([&](Operation *copy) {
          cast<decltype(transfer)>(copy).getMaskMutable().assign(mask);
        });
      })
      .Case([&](GatherOp gather) {
        Value both = arith::AndIOp::create(b, mask, gather.getMask());
        return cloneWith([&](Operation *copy) {
          cast<GatherOp>(copy).getMaskMutable().assign(both);
        });
      })
      .Case<ReductionOp, MultiDimReductionOp>([&](auto reduce) -> Replacement {
        if (!isFloatLike(reduce.getType()))
          return std::nullopt;
        Value lanes = neutralize(b, reduce.getKind(), mask, op->getOperand(0));
        return cloneWith([&](Operation *copy) { copy->setOperand(0, lanes); });
      })
      .Case([&](ContractionOp product) {
        return expandContraction(b, product, mask);
      })
      .Case([&](OuterProductOp product) {
        return expandOuterProduct(b, product, mask);
      })
      .Default([](Operation *) { return std::nullopt; });
}

static Replacement expandMask(ImplicitLocOpBuilder &b, MaskOp op) {
  Replacement results = replaceWith(op.getMaskBlock()->back().getOperands());
  if (Operation *inner = op.getMaskableOp())
    results = expandMasked(b, inner, op.getMask());
  if (results && op.getPassthru())
    results->front() = arith::SelectOp::create(
        b, op.getMask(), results->front(), op.getPassthru());
  return results;
}

/// Upstream lowers these accesses in one dimension only, so this does a row at
/// a time. The vectors among the operands all have the shape of `type`.
static Replacement expandByRows(ImplicitLocOpBuilder &b, Operation *op,
                                Value base, VectorType type) {
  auto array = cast<ShapedType>(base.getType());
  if (type.getRank() < 2 || type.isScalable() ||
      isa<VectorType>(array.getElementType()) ||
      (!isa<ScatterOp>(op) && array.getRank() < type.getRank()))
    return std::nullopt;
  unsigned baseNumber = isa<vector::StoreOp>(op) ? 1 : 0;
  Value result = op->getNumResults() && !isa<ScatterOp>(op)
                     ? arith::ConstantOp::create(b, b.getZeroAttr(type))
                     : base;
  forEachPosition(type.getShape().drop_back(), [&](ArrayRef<int64_t> at) {
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : operands)
      if (isa<VectorType>(operand.getType()))
        operand = ExtractOp::create(b, operand, at);
    if (isa<ScatterOp>(op))
      operands[0] = result;
    else
      for (auto [i, step] : llvm::enumerate(at)) {
        Value &index =
            operands[baseNumber + 1 + array.getRank() - type.getRank() + i];
        index = b.createOrFold<arith::AddIOp>(
            index, arith::ConstantIndexOp::create(b, step));
      }
    Operation *row = b.clone(*op);
    row->setOperands(operands);
    row->setInherentAttr(b.getStringAttr("alignment"), {});
    if (row->getNumResults() == 0)
      return;
    Value read = row->getResult(0);
    if (!isa<ScatterOp>(op))
      read.setType(
          VectorType::get(type.getShape().back(), type.getElementType()));
    result = isa<ScatterOp>(op) ? read : InsertOp::create(b, read, result, at);
  });
  return SmallVector<Value>(op->getNumResults(), result);
}

Replacement expand::expandVectorOp(ImplicitLocOpBuilder &b, Operation *op,
                                   Purpose purpose) {
  return TypeSwitch<Operation *, Replacement>(op)
      .Case([&](ScanOp scan) { return expandScan(b, scan); })
      .Case([&](MaskOp mask) { return expandMask(b, mask); })
      .Case([&](ContractionOp product) {
        return expandContraction(b, product, {});
      })
      .Case([&](OuterProductOp product) {
        return expandOuterProduct(b, product, {});
      })
      .Case([&](TransferReadOp read) { return expandBroadcastRead(b, read); })
      .Case([&](MultiDimReductionOp reduce) {
        return expandReduction(b, reduce.getKind(), reduce.getSource(),
                               reduce.getReductionDims(), reduce.getAcc());
      })
      .Case([&](ReductionOp reduce) -> Replacement {
        if (purpose == Purpose::Lowering)
          return std::nullopt;
        SmallVector<int64_t> axes(reduce.getSourceVectorType().getRank(), 0);
        return expandReduction(b, reduce.getKind(), reduce.getVector(), axes,
                               reduce.getAcc());
      })
      .Case<vector::LoadOp, vector::StoreOp, MaskedLoadOp, MaskedStoreOp,
            ScatterOp>([&](auto access) -> Replacement {
        if (purpose == Purpose::Rules)
          return std::nullopt;
        return expandByRows(b, op, access.getBase(), access.getVectorType());
      })
      .Default([](Operation *) { return std::nullopt; });
}
