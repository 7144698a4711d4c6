// Rules of the vector dialect's ops on values. Masks, scans and reductions
// other than sums are expanded beforehand.

#include "ArrayRules.h"
#include "Formulas.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;
using vector::CombiningKind;

static VectorType typeOf(Value vector) {
  return cast<VectorType>(vector.getType());
}

/// Regroups the lanes of a vector. One lane and a scalar are the same here.
static Value castShape(LinearBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  auto from = dyn_cast<VectorType>(value.getType());
  auto to = dyn_cast<VectorType>(type);
  if (from && to)
    return b.linear<vector::ShapeCastOp>(to, value);
  if (to)
    return b.linear<vector::BroadcastOp>(to, value);
  return b.linear<vector::ExtractOp>(value,
                                     SmallVector<int64_t>(from.getRank(), 0));
}

/// The transpose of `spreadLanes`: sums over the axes that `map` leaves out.
static Value sumLanes(LinearBuilder &b, Value value, AffineMap map) {
  VectorType type = typeOf(value);
  SmallVector<bool> isSummed;
  VectorType::Builder kept(type);
  for (unsigned axis : llvm::seq(map.getNumDims()))
    isSummed.push_back(!map.isFunctionOfDim(axis));
  for (unsigned axis : llvm::reverse(llvm::seq(map.getNumDims())))
    if (isSummed[axis])
      kept.dropDim(axis);
  if (llvm::is_contained(isSummed, true))
    value = b.linear<vector::MultiDimReductionOp>(
        value,
        b.zero(map.getNumResults() ? VectorType(kept) : type.getElementType()),
        isSummed, CombiningKind::ADD);
  SmallVector<int64_t> order;
  AffineMap rest = compressUnusedDims(map);
  for (unsigned i : llvm::seq(rest.getNumResults()))
    order.push_back(rest.getDimPosition(i));
  if (isIdentityPermutation(order))
    return value;
  return b.linear<vector::TransposeOp>(value, order);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// The maps of the two factors and of the sum.
static SmallVector<AffineMap> getProductMaps(Operation *op) {
  if (auto contraction = dyn_cast<vector::ContractionOp>(op))
    return SmallVector<AffineMap>(contraction.getIndexingMapsArray());
  unsigned rank = typeOf(op->getResult(0)).getRank();
  AffineMap all = AffineMap::getMultiDimIdentityMap(rank, op->getContext());
  return {all.getSliceMap(0, 1), all.getSliceMap(1, rank - 1), all};
}

static LogicalResult linearizeProduct(RuleBuilder &b, Operation *op,
                                      CombiningKind kind) {
  Value result = op->getResult(0);
  if (!b.isActive(result))
    return success();
  if (kind != CombiningKind::ADD)
    return b.refuse("a product of scalable vectors is only differentiated if "
                    "it sums; use vectors of a fixed length");
  if (failed(checkArithmetic(b, op->getOperands())))
    return failure();
  Value sum = op->getNumOperands() > 2 ? b.tangent(op->getOperand(2)) : Value();
  SmallVector<AffineMap> maps = getProductMaps(op);
  for (unsigned i : {0, 1}) {
    Value tangent = b.tangent(op->getOperand(i));
    Value other = b.primal(op->getOperand(1 - i));
    if (!tangent)
      continue;
    // The square of a norm keeps its tests for zero times infinity.
    if (maps[0] == maps[1] && maps[0].isPermutation()) {
      if (Value terms = b.scale(other, tangent))
        sum =
            b.add(sum, sumLanes(b, terms,
                                maps[2].compose(inversePermutation(maps[0]))));
      continue;
    }
    SmallVector<Value> operands(2, other);
    operands[i] = tangent;
    if (sum || isa<vector::ContractionOp>(op))
      operands.push_back(b.orZero(sum, result.getType()));
    Operation *product = b.clone(*op);
    product->setOperands(operands);
    b.markLinear(product);
    sum = product->getResult(0);
  }
  b.setTangent(result, sum);
  return success();
}

static void transposeProduct(TransposeBuilder &b, Operation *op) {
  Value adjoint = b.adjoint(op->getResult(0));
  if (op->getNumOperands() > 2)
    b.accumulate(op->getOperand(2), adjoint);
  unsigned side = b.isLinear(op->getOperand(1));
  Value target = op->getOperand(side);
  Value other = b.primal(op->getOperand(1 - side));
  SmallVector<AffineMap> given = getProductMaps(op);
  SmallVector<AffineMap> maps{given[2], given[1 - side], given[side]};

  unsigned loops = maps[0].getNumDims();
  SmallVector<int64_t> shape(loops);
  SmallVector<bool> scalable(loops);
  SmallVector<unsigned> uses(loops);
  for (auto [value, map] : llvm::zip(std::array{adjoint, other, target}, maps))
    for (unsigned i : llvm::seq(map.getNumResults())) {
      unsigned loop = map.getDimPosition(i);
      shape[loop] = typeOf(value).getDimSize(i);
      scalable[loop] = typeOf(value).getScalableDims()[i];
      ++uses[loop];
    }
  if (maps[0].getNumResults() && maps[1].getNumResults() &&
      maps[2].getNumResults() < loops && !llvm::is_contained(uses, 1)) {
    SmallVector<Attribute> iterators;
    for (unsigned loop : llvm::seq(loops))
      iterators.push_back(b.getAttr<vector::IteratorTypeAttr>(
          maps[2].isFunctionOfDim(loop) ? vector::IteratorType::parallel
                                        : vector::IteratorType::reduction));
    Value sum = b.orZero(b.adjoint(target), target.getType());
    return b.setAdjoint(
        target, vector::ContractionOp::create(b, adjoint, other, sum,
                                              b.getAffineMapArrayAttr(maps),
                                              b.getArrayAttr(iterators)));
  }
  auto all = VectorType::get(shape, getElementTypeOrSelf(target), scalable);
  Value spread = spreadLanes(b, adjoint, maps[0], all);
  Value terms =
      arith::MulFOp::create(b, spread, spreadLanes(b, other, maps[1], all));
  b.accumulate(target, sumLanes(b, terms, maps[2]));
}

template <typename Op>
static void attachProductRule(MLIRContext *context) {
  attachRule<Op>(
      context, [](FlowBuilder &flow, Op op) { describeMove(flow, op); },
      [](RuleBuilder &b, Op op) {
        return linearizeProduct(b, op, op.getKind());
      });
  attachArrayTranspose<Op>(
      context, [](TransposeBuilder &b, Op op) { transposeProduct(b, op); });
}

//===----------------------------------------------------------------------===//
// Sums and broadcasts
//===----------------------------------------------------------------------===//

template <typename Op>
static void attachSumRule(MLIRContext *context) {
  attachRule<Op>(
      context, [](FlowBuilder &flow, Op op) { describeMove(flow, op); },
      [](RuleBuilder &b, Op op) {
        if (op.getKind() == CombiningKind::ADD || !isFloatLike(op.getType()) ||
            !b.isActive(op))
          return linearizeMove(b, op);
        return b.refuse("a reduction of a scalable vector is only "
                        "differentiated if it is a sum; use a vector of a "
                        "fixed length");
      });
  attachArrayTranspose<Op>(context, [](TransposeBuilder &b, Op op) {
    Value source = op->getOperand(0);
    VectorType type = typeOf(source);
    SmallVector<int64_t> summed = llvm::to_vector(llvm::seq(type.getRank()));
    if constexpr (std::is_same_v<Op, vector::MultiDimReductionOp>)
      summed = llvm::to_vector(op.getReductionDims());
    AffineMap kept =
        b.getMultiDimIdentityMap(type.getRank()).dropResults(summed);
    b.accumulate(source, spreadLanes(b, b.adjoint(op), kept, type));
    if (Value start = op.getAcc())
      b.accumulate(start, b.adjoint(op));
  });
}

static void transposeBroadcast(TransposeBuilder &b, vector::BroadcastOp op) {
  VectorType wide = op.getResultVectorType();
  auto narrow = dyn_cast<VectorType>(op.getSourceType());
  int64_t added = wide.getRank() - (narrow ? narrow.getRank() : 0);
  SmallVector<int64_t> summed;
  for (int64_t axis : llvm::seq(wide.getRank()))
    if (axis < added ||
        narrow.getDimSize(axis - added) != wide.getDimSize(axis))
      summed.push_back(axis);
  AffineMap kept = b.getMultiDimIdentityMap(wide.getRank()).dropResults(summed);
  b.accumulate(op.getSource(), castShape(b, sumLanes(b, b.adjoint(op), kept),
                                         op.getSourceType()));
}

//===----------------------------------------------------------------------===//
// Lanes
//===----------------------------------------------------------------------===//

/// Each round gives every row of an operand one of the rows that it went to.
static void transposeShuffle(TransposeBuilder &b, vector::ShuffleOp op) {
  auto zeroRow = static_cast<int64_t>(op.getMask().size());
  Value zeros = b.zero(op.getType());
  int64_t first = 0;
  for (Value operand : op->getOperands()) {
    VectorType type = typeOf(operand);
    int64_t rows = type.getRank() ? type.getDimSize(0) : 1;
    SmallVector<SmallVector<int64_t>> rounds;
    SmallVector<size_t> uses(rows);
    for (auto [target, source] : llvm::enumerate(op.getMask())) {
      if (source < first || source >= first + rows)
        continue;
      size_t round = uses[source - first]++;
      if (round == rounds.size())
        rounds.emplace_back(rows, zeroRow);
      rounds[round][source - first] = static_cast<int64_t>(target);
    }
    for (ArrayRef<int64_t> mask : rounds)
      b.accumulate(
          operand,
          castShape(b, vector::ShuffleOp::create(b, b.adjoint(op), zeros, mask),
                    type));
    first += rows;
  }
}

static SmallVector<int64_t> numbersOf(ArrayAttr list) {
  return llvm::map_to_vector(list.getAsRange<IntegerAttr>(),
                             [](IntegerAttr each) { return each.getInt(); });
}

static void attachSliceTransposes(MLIRContext *context) {
  using namespace vector;
  attachArrayTranspose<ExtractOp>(context, [](TransposeBuilder &b,
                                              ExtractOp op) {
    b.accumulate(op.getSource(),
                 InsertOp::create(b, b.adjoint(op),
                                  b.zero(op.getSourceVectorType()),
                                  getPrimalSizes(b, op.getMixedPosition())));
  });
  attachArrayTranspose<InsertOp>(context, [](TransposeBuilder &b, InsertOp op) {
    Sizes at = getPrimalSizes(b, op.getMixedPosition());
    Type part = op.getValueToStoreType();
    b.accumulate(op.getValueToStore(),
                 castShape(b, ExtractOp::create(b, b.adjoint(op), at), part));
    b.accumulate(op.getDest(),
                 InsertOp::create(b, b.zero(part), b.adjoint(op), at));
  });
  attachArrayTranspose<ExtractStridedSliceOp>(
      context, [](TransposeBuilder &b, ExtractStridedSliceOp op) {
        VectorType whole = op.getSourceVectorType();
        SmallVector<int64_t> offsets = numbersOf(op.getOffsets());
        offsets.resize(whole.getRank(), 0);
        b.accumulate(op.getSource(),
                     InsertStridedSliceOp::create(
                         b, b.adjoint(op), b.zero(whole), offsets,
                         SmallVector<int64_t>(whole.getRank(), 1)));
      });
  attachArrayTranspose<InsertStridedSliceOp>(
      context, [](TransposeBuilder &b, InsertStridedSliceOp op) {
        VectorType part = op.getSourceVectorType();
        SmallVector<int64_t> ones(op.getDestVectorType().getRank(), 1);
        SmallVector<int64_t> sizes(ones.size() - part.getRank(), 1);
        llvm::append_range(sizes, part.getShape());
        Value slice = ExtractStridedSliceOp::create(
            b, b.adjoint(op), numbersOf(op.getOffsets()), sizes, ones);
        b.accumulate(op.getValueToStore(), castShape(b, slice, part));
        b.accumulate(op.getDest(), InsertStridedSliceOp::create(
                                       b, b.zero(part), b.adjoint(op),
                                       op.getOffsets(), op.getStrides()));
      });
  attachArrayTranspose<ScalableExtractOp>(
      context, [](TransposeBuilder &b, ScalableExtractOp op) {
        b.accumulate(op.getSource(),
                     ScalableInsertOp::create(b, b.adjoint(op),
                                              b.zero(op.getSourceVectorType()),
                                              op.getPos()));
      });
  attachArrayTranspose<ScalableInsertOp>(
      context, [](TransposeBuilder &b, ScalableInsertOp op) {
        VectorType part = op.getSourceVectorType();
        b.accumulate(
            op.getValueToStore(),
            ScalableExtractOp::create(b, part, b.adjoint(op), op.getPos()));
        b.accumulate(op.getDest(),
                     ScalableInsertOp::create(b, b.zero(part), b.adjoint(op),
                                              op.getPos()));
      });
}

/// The adjoints of the results, with explicit zeros.
static SmallVector<Value> adjointsOf(TransposeBuilder &b, Operation *op) {
  return llvm::map_to_vector(op->getResults(), [&](Value result) {
    return b.orZero(b.adjoint(result), result.getType());
  });
}

/// `inverse` gives the adjoint of each operand of `op`.
static void accumulateAll(TransposeBuilder &b, Operation *op,
                          Operation *inverse) {
  for (auto [operand, adjoint] :
       llvm::zip(op->getOperands(), inverse->getResults()))
    b.accumulate(operand, adjoint);
}

/// These only reorder lanes, so their transposes are their inverses.
static void attachPermutationTransposes(MLIRContext *context) {
  using namespace vector;
  attachArrayTranspose<ShapeCastOp>(
      context, [](TransposeBuilder &b, ShapeCastOp op) {
        b.accumulate(op.getSource(),
                     castShape(b, b.adjoint(op), op.getSourceVectorType()));
      });
  attachArrayTranspose<TransposeOp>(
      context, [](TransposeBuilder &b, TransposeOp op) {
        accumulateAll(
            b, op,
            TransposeOp::create(b, b.adjoint(op),
                                invertPermutationVector(op.getPermutation())));
      });
  attachArrayTranspose<InterleaveOp>(context, [](TransposeBuilder &b,
                                                 InterleaveOp op) {
    ValueRange halves = DeinterleaveOp::create(b, b.adjoint(op)).getResults();
    for (auto [operand, half] : llvm::zip(op->getOperands(), halves))
      b.accumulate(operand, castShape(b, half, operand.getType()));
  });
  attachArrayTranspose<DeinterleaveOp>(
      context, [](TransposeBuilder &b, DeinterleaveOp op) {
        SmallVector<Value> halves = adjointsOf(b, op);
        accumulateAll(b, op, InterleaveOp::create(b, halves[0], halves[1]));
      });
  attachArrayTranspose<FromElementsOp>(
      context, [](TransposeBuilder &b, FromElementsOp op) {
        accumulateAll(b, op, ToElementsOp::create(b, b.adjoint(op)));
      });
  attachArrayTranspose<ToElementsOp>(
      context, [](TransposeBuilder &b, ToElementsOp op) {
        accumulateAll(b, op,
                      FromElementsOp::create(b, op.getSource().getType(),
                                             adjointsOf(b, op)));
      });
}

static void attachVectorRules(MLIRContext *context, vector::VectorDialect *) {
  using namespace vector;
  attachMoveRule<BroadcastOp, DeinterleaveOp, ExtractOp, ExtractStridedSliceOp,
                 FromElementsOp, InsertOp, InsertStridedSliceOp, InterleaveOp,
                 ScalableExtractOp, ScalableInsertOp, ShapeCastOp, ShuffleOp,
                 ToElementsOp, TransposeOp>(context);
  attachArrayTranspose<BroadcastOp>(
      context,
      [](TransposeBuilder &b, BroadcastOp op) { transposeBroadcast(b, op); });
  attachArrayTranspose<ShuffleOp>(
      context,
      [](TransposeBuilder &b, ShuffleOp op) { transposeShuffle(b, op); });
  attachSliceTransposes(context);
  attachPermutationTransposes(context);
  attachFormula<FMAOp, "fma">(context);
  attachProductRule<ContractionOp>(context);
  attachProductRule<OuterProductOp>(context);
  attachSumRule<MultiDimReductionOp>(context);
  attachSumRule<ReductionOp>(context);
  attachBitcastRule<BitCastOp>(context);
  attachConstantRule<PrintOp>(context);
  attachVectorMemoryRules(context);
}

void ad::registerVectorRules(DialectRegistry &registry) {
  registry.addExtension(attachVectorRules);
}
