// The transpose of a linear structured op: one structured op per tangent that
// it reads, which runs the transposed body and adds to that tangent's adjoint.

#include "LinalgNest.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::ad;
using linalg::LinalgOp;

namespace {
/// Runs the body of a linear structured op backwards, into a draft.
class BodyTransposer final : public TransposeBuilder {
public:
  /// An element of a tensor from outside, and its adjoint.
  struct Gather {
    Value tensor, adjoint;
    SmallVector<Value> indices;
  };

  BodyTransposer(Location loc, Block &draft)
      : TransposeBuilder(loc, loc.getContext()) {
    setInsertionPointToEnd(&draft);
  }

  bool isLinear(Value value) override { return linears.contains(value); }
  Value primal(Value value) override { return primals.lookup(value); }
  Value adjoint(Value result) override { return adjoints.lookup(result); }
  void accumulate(Value operand, Value adjoint) override {
    if (isLinear(operand))
      setAdjoint(operand, add(adjoints.lookup(operand), adjoint));
  }
  void setAdjoint(Value operand, Value adjoint) override {
    adjoints[operand] = adjoint;
  }
  SmallVector<Value> dynamicSizes(Value) override { return {}; }

  /// `seeds` are the adjoints of what `body` yields, or null.
  LogicalResult run(Block &body, ArrayRef<Value> seeds) {
    auto isTangent = [&](Value value) { return isLinear(value); };
    for (Operation &op : body.without_terminator()) {
      if (llvm::any_of(op.getOperands(), isTangent))
        linears.insert_range(op.getResults());
      else
        clone(op, primals);
    }
    for (auto [next, seed] : llvm::zip(body.back().getOperands(), seeds))
      accumulate(next, seed);
    for (Operation &op : llvm::reverse(body.without_terminator()))
      if (llvm::any_of(op.getResults(), [&](Value v) { return adjoint(v); }) &&
          failed(transpose(&op)))
        return failure();
    return success();
  }

  IRMapping primals;
  DenseSet<Value> linears;
  SmallVector<Gather> gathers;

private:
  LogicalResult transpose(Operation *op) {
    setLoc(op->getLoc());
    if (auto read = dyn_cast<tensor::ExtractOp>(op)) {
      gathers.push_back({read.getTensor(), adjoint(read),
                         primalsOf(*this, read.getIndices())});
      return success();
    }
    if (auto product = dyn_cast<arith::MulFOp>(op)) {
      unsigned side = isLinear(product.getRhs());
      accumulate(op->getOperand(side),
                 linear<arith::MulFOp>(adjoint(product),
                                       primal(op->getOperand(1 - side)),
                                       product.getFastmath()));
      return success();
    }
    auto rule = dyn_cast<LinearOpInterface>(op);
    if (!rule)
      return mlir::emitError(op->getLoc())
             << "a rule applies '" << op->getName()
             << "' to tangents, but it has no transpose; implement "
                "LinearOpInterface for it, or use forward mode";
    Block *draft = getInsertionBlock();
    Operation *last = draft->empty() ? nullptr : &draft->back();
    if (failed(rule.transpose(*this)))
      return failure();
    if (Attribute singular = op->getAttr(attr::singular))
      for (Operation *made = &draft->back(); made != last;
           made = made->getPrevNode())
        if (isa<ScaleOp>(made))
          made->setAttr(attr::singular, singular);
    return success();
  }

  DenseMap<Value, Value> adjoints;
};

/// An operand of a contraction.
struct Factor {
  Value array;
  AffineMap map;

  bool has(unsigned loop) const { return map.isFunctionOfDim(loop); }
};
} // namespace

/// Builds `sum += left * right` as a named op, or returns null if none fits.
static Operation *buildContraction(LinearBuilder &b, Factor left, Factor right,
                                   const Factor &sum) {
  unsigned rank = sum.map.getNumResults();
  for (const Factor &each : {left, right, sum})
    if (!each.map.isProjectedPermutation())
      return nullptr;
  if (rank > 1 && !left.has(sum.map.getDimPosition(rank - 2)))
    std::swap(left, right);
  SmallVector<unsigned> batch, rows, columns, inner;
  for (unsigned loop : llvm::seq(sum.map.getNumDims())) {
    if (left.has(loop) + right.has(loop) + sum.has(loop) < 2)
      return nullptr;
    (!sum.has(loop)     ? inner
     : !right.has(loop) ? rows
     : !left.has(loop)  ? columns
                        : batch)
        .push_back(loop);
  }
  if (inner.empty())
    return nullptr;

  // The named ops number their loops in this order.
  auto order =
      llvm::to_vector(llvm::concat<unsigned>(batch, rows, columns, inner));
  AffineMap renumber =
      inversePermutation(AffineMap::getPermutationMap(order, b.getContext()));
  SmallVector<AffineMap> maps;
  for (const Factor &each : {left, right, sum})
    maps.push_back(each.map.compose(renumber));
  ArrayAttr mapsAttr = b.getAffineMapArrayAttr(maps);
  SmallVector<Value> factors{left.array, right.array};
  if (batch.empty() && inner.size() == 1 && rank == 1) {
    auto [matrix, vector] =
        rows.empty() ? std::pair(right, left) : std::pair(left, right);
    if (matrix.map.getDimPosition(1) == inner.front())
      return linalg::MatvecOp::create(b, ValueRange{matrix.array, vector.array},
                                      sum.array);
    return linalg::VecmatOp::create(b, ValueRange{vector.array, matrix.array},
                                    sum.array);
  }
  bool isMatrix =
      rows.size() == 1 && columns.size() == 1 && inner.size() == 1 &&
      maps[2] == b.getMultiDimIdentityMap(order.size()).getMajorSubMap(rank);
  Operation *op = nullptr;
  if (isMatrix && batch.empty())
    op = linalg::MatmulOp::create(b, factors, sum.array);
  else if (isMatrix && batch.size() == 1 && maps[0].getDimPosition(0) == 0 &&
           maps[1].getDimPosition(0) == 0)
    op = linalg::BatchMatmulOp::create(b, factors, sum.array);
  else if (isa<TensorType>(sum.array.getType()))
    return linalg::ContractOp::create(b, TypeRange(sum.array.getType()),
                                      factors, sum.array, mapsAttr);
  else
    return linalg::ContractOp::create(b, factors, sum.array, mapsAttr);
  op->setAttr("indexing_maps", mapsAttr);
  return op;
}

namespace {
class StructuredTranspose {
public:
  StructuredTranspose(TransposeBuilder &b, LinalgOp op)
      : b(b), op(op), nest(b, op, Nest::Stage::Transpose,
                           [this](unsigned loop) { return loopSize(loop); }),
        body(b.getLoc(), nest.getDraft()) {}

  LogicalResult run();

private:
  bool isTangent(OpOperand &operand);
  Value argumentOf(OpOperand &operand) {
    return op.getMatchingBlockArgument(&operand);
  }
  OpFoldResult loopSize(unsigned loop);
  void bindScalar(Value outside, Value inside);
  void bindOperands();
  Value addTo(Value sum, AffineMap map, Value term);
  void accumulateInput(OpOperand &input, Value term);
  void accumulateScalar(Value scalar, Value term);
  void updateOutputs();

  TransposeBuilder &b;
  LinalgOp op;
  Nest nest;
  BodyTransposer body;
  /// The tangents from outside that are no arrays, by their name in the body.
  llvm::MapVector<Value, Value> scalars;
  /// By output, the adjoint of its new contents and its element in the draft.
  /// Both may be null.
  SmallVector<Value> seeds, seedElements;
  /// For a product: the primal factor, as an element of the draft.
  Value factor;
};
} // namespace

bool StructuredTranspose::isTangent(OpOperand &operand) {
  if (!isa<MemRefType>(operand.get().getType()))
    return b.isLinear(operand.get());
  auto shadows = op->getAttrOfType<DenseBoolArrayAttr>(shadowOperands);
  return !shadows || shadows[operand.getOperandNumber()];
}

OpFoldResult StructuredTranspose::loopSize(unsigned loop) {
  auto sizeOf = [&](OpOperand &operand, unsigned axis) {
    Value array = operand.get();
    return b.isLinear(array) ? getLinearSizes(b, array)[axis]
                             : getSize(b, b.primal(array), axis);
  };
  // Asking a primal tensor for its size would keep it on the tape.
  return getLoopSize(op, loop, sizeOf, [&](OpOperand &operand) -> int {
    return !isTangent(operand);
  });
}

void StructuredTranspose::bindScalar(Value outside, Value inside) {
  if (!b.isLinear(outside))
    return body.primals.map(inside, b.primal(outside));
  body.linears.insert(inside);
  if (!isa<TensorType>(outside.getType()) && needsAdjoint(b, outside))
    scalars[inside] = outside;
}

void StructuredTranspose::bindOperands() {
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegions(), captured);
  for (Value value : captured)
    bindScalar(value, value);
  for (OpOperand &operand : op->getOpOperands()) {
    Value array = operand.get(), argument = argumentOf(operand);
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!isa<MemRefType, RankedTensorType>(array.getType())) {
      bindScalar(array, argument);
    } else if (isTangent(operand)) {
      body.linears.insert(argument);
    } else {
      factor = nest.addInput(argument.getType(), map, false,
                             [=, this] { return b.primal(array); });
      body.primals.map(argument, factor);
    }
    if (!op.isDpsInit(&operand))
      continue;
    Value seed = nest.isOnBuffers() ? b.primal(array)
                                    : b.adjoint(op.getTiedOpResult(&operand));
    seeds.push_back(seed);
    // Clearing the output must not clear what an input in its place receives.
    if (op->hasAttr(aliasedOperands) && isOneToOne(map))
      seed = nest.createCopy(seed);
    seedElements.push_back(seed ? nest.addInput(argument.getType(), map, true,
                                                [seed] { return seed; })
                                : Value());
  }
}

Value StructuredTranspose::addTo(Value sum, AffineMap map, Value term) {
  if (!isa<linalg::GenericOp>(op) && isBilinear(op)) {
    auto [seed, seedMap] = *nest.getInput(seedElements.front());
    auto [other, otherMap] = *nest.getInput(factor);
    if (Operation *named =
            buildContraction(b, {seed, seedMap}, {other, otherMap}, {sum, map}))
      return nest.isOnBuffers() ? sum : named->getResult(0);
  }
  Value old = nest.addPlaceholder(term.getType());
  return nest.build({{sum, map, old, body.add(old, term)}}, true).front();
}

void StructuredTranspose::accumulateInput(OpOperand &input, Value term) {
  Value array = input.get();
  AffineMap map = op.getMatchingIndexingMap(&input);
  if (nest.isOnBuffers()) {
    addTo(b.primal(array), map, term);
    return;
  }
  if (!needsAdjoint(b, array))
    return;
  if (auto seed = nest.getInput(term);
      seed && seed->second == map && map.isPermutation())
    return accumulateTensor(b, array, seed->first);
  if (b.adjoint(array) || !map.isPermutation())
    return updateAdjoint(b, array,
                         [&](Value sum) { return addTo(sum, map, term); });
  Value fresh = nest.createScratch(getLinearSizes(b, array), term.getType());
  accumulateTensor(b, array, nest.build({{fresh, map, {}, term}}, true)[0]);
}

void StructuredTranspose::accumulateScalar(Value scalar, Value term) {
  Value sum = nest.clear(nest.createScratch({}, term.getType()));
  sum = addTo(sum, AffineMap::get(op.getNumLoops(), 0, b.getContext()), term);
  b.accumulate(scalar, readElement(b, sum, {}));
}

/// A reduction passes its adjoint on to the old contents. Where an element was
/// written, the adjoint is that of the body's argument instead.
void StructuredTranspose::updateOutputs() {
  SmallVector<Nest::Output> written;
  for (auto [out, seed, seedElement] :
       llvm::zip(op.getDpsInitsMutable(), seeds, seedElements)) {
    AffineMap map = op.getMatchingIndexingMap(&out);
    Value term = body.adjoint(argumentOf(out));
    Type element = argumentOf(out).getType();
    if (nest.isOnBuffers()) {
      // An update in place reads the adjoint where it writes it.
      Value old = op->hasAttr(aliasedOperands) ? Value() : seedElement;
      if (isOneToOne(map) && (!term || term != old))
        written.push_back({seed, map, old, body.orZero(term, element)});
    } else if (!isOneToOne(map)) {
      if (seed)
        accumulateTensor(b, out.get(), seed);
    } else {
      if (seed && !map.isPermutation() && needsAdjoint(b, out.get()))
        accumulateTensor(
            b, out.get(),
            nest.build({{seed, map, {}, body.zero(element)}}, true)[0]);
      if (term)
        accumulateInput(out, term);
    }
  }
  if (!written.empty())
    nest.build(written, true);
}

LogicalResult StructuredTranspose::run() {
  bindOperands();
  if (failed(body.run(*op.getBlock(), seedElements)))
    return failure();
  for (auto [inside, outside] : scalars)
    if (Value term = body.adjoint(inside))
      accumulateScalar(outside, term);
  for (const BodyTransposer::Gather &gather : body.gathers)
    updateAdjoint(b, gather.tensor, [&](Value sum) {
      return nest.buildScatter(gather.adjoint, gather.indices, sum);
    });
  bool outputsFirst = op->hasAttr(aliasedOperands);
  if (outputsFirst)
    updateOutputs();
  for (OpOperand *input : op.getDpsInputOperands())
    if (Value term = body.adjoint(argumentOf(*input));
        term && isa<MemRefType, RankedTensorType>(input->get().getType()))
      accumulateInput(*input, term);
  if (!outputsFirst)
    updateOutputs();
  return success();
}

static LogicalResult transposeStructured(TransposeBuilder &b, LinalgOp op) {
  LinearScope scope(b);
  return StructuredTranspose(b, op).run();
}

namespace {
template <typename Op>
struct StructuredModel
    : LinearOpInterface::ExternalModel<StructuredModel<Op>, Op> {
  LogicalResult transpose(Operation *op, TransposeBuilder &b) const {
    return transposeStructured(b, cast<LinalgOp>(op));
  }
};
} // namespace

void ad::attachLinalgTransposes(MLIRContext *context) {
  using linalg::PackOp, linalg::UnPackOp;
  forEachStructuredOp([&]<typename Op>(Op) {
    Op::template attachInterface<StructuredModel<Op>>(*context);
  });
  // The padding is a constant by now, so its tangent is zero.
  attachArrayTranspose<PackOp>(context, [](TransposeBuilder &b, PackOp op) {
    Value source = op.getSource();
    Value empty = createArray(b, getLinearSizes(b, source),
                              getElementTypeOrSelf(source), false);
    accumulateTensor(b, source,
                     UnPackOp::create(b, b.adjoint(op), empty,
                                      op.getInnerDimsPos(),
                                      getPrimalSizes(b, op.getMixedTiles()),
                                      op.getOuterDimsPerm()));
  });
  attachArrayTranspose<UnPackOp>(context, [](TransposeBuilder &b, UnPackOp op) {
    Value source = op.getSource();
    Type element = getElementTypeOrSelf(source);
    Value empty = createArray(b, getLinearSizes(b, source), element, false);
    accumulateTensor(b, source,
                     PackOp::create(b, b.adjoint(op), empty,
                                    op.getInnerDimsPos(),
                                    getPrimalSizes(b, op.getMixedTiles()),
                                    b.zero(element), op.getOuterDimsPerm()));
  });
}
