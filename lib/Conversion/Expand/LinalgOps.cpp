// Expansions of linalg: softmax and packing, and loops for the structured ops
// whose derivative is not a structured op.

#include "Dialect/AD.h"
#include "Dialect/StageAttributes.h"
#include "Rules/LinalgBody.h"
#include "Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expand;
using linalg::LinalgOp;

/// Builds a generic op with one output. Gives the tensor, or the buffer again.
static Value buildGeneric(ImplicitLocOpBuilder &b, ValueRange inputs, Value out,
                          ArrayRef<AffineMap> maps,
                          function_ref<Value(ValueRange)> body) {
  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop : llvm::seq(maps.back().getNumDims()))
    iterators.push_back(maps.back().isFunctionOfDim(loop)
                            ? utils::IteratorType::parallel
                            : utils::IteratorType::reduction);
  SmallVector<Type> types(isa<TensorType>(out.getType()), out.getType());
  // Upstream hands `b` itself back, placed in the body.
  auto op = linalg::GenericOp::create(
      b, types, inputs, out, maps, iterators,
      [&](OpBuilder &, Location, ValueRange elements) {
        linalg::YieldOp::create(b, body(elements));
      });
  return types.empty() ? out : op.getResult(0);
}

Value expand::buildElements(ImplicitLocOpBuilder &b, Value init,
                            function_ref<Value(ValueRange)> element) {
  unsigned rank = cast<ShapedType>(init.getType()).getRank();
  return buildGeneric(b, {}, init, b.getMultiDimIdentityMap(rank),
                      [&](ValueRange) {
                        SmallVector<Value> indices;
                        for (unsigned axis : llvm::seq(rank))
                          indices.push_back(linalg::IndexOp::create(b, axis));
                        return element(indices);
                      });
}

/// The steps are those of upstream's decomposition, which only takes tensors.
static Replacement expandSoftmax(ImplicitLocOpBuilder &b, linalg::SoftmaxOp op,
                                 Purpose purpose) {
  Value input = op.getInput();
  auto element = dyn_cast<FloatType>(getElementTypeOrSelf(input));
  if (!element || element != getElementTypeOrSelf(op.getOutput()))
    return std::nullopt;
  bool onBuffers = isa<MemRefType>(input.getType());
  Sizes sizes = getSizes(b, input);
  AffineMap all = b.getMultiDimIdentityMap(sizes.size());
  AffineMap row = all.dropResult(static_cast<int64_t>(op.getDimension()));
  sizes.erase(sizes.begin() + op.getDimension());
  auto createRows = [&](const APFloat &start) {
    Value constant = arith::ConstantFloatOp::create(b, element, start);
    return fillArray(b, constant, createArray(b, sizes, element, onBuffers));
  };

  Value peaks = buildGeneric(
      b, input, createRows(APFloat::getQNaN(element.getFloatSemantics())),
      {all, row}, [&](ValueRange x) -> Value {
        // The shift cancels out of the result.
        Value next =
            purpose == Purpose::Rules ? StopGradientOp::create(b, x[0]) : x[0];
        return arith::MaxNumFOp::create(b, next, x[1]);
      });
  Value weights = buildGeneric(b, {input, peaks}, op.getOutput(),
                               {all, row, all}, [&](ValueRange x) -> Value {
                                 return math::ExpOp::create(
                                     b, arith::SubFOp::create(b, x[0], x[1]));
                               });
  Value sums = buildGeneric(
      b, weights, createRows(APFloat::getZero(element.getFloatSemantics())),
      {all, row}, [&](ValueRange x) -> Value {
        return arith::AddFOp::create(b, x[0], x[1]);
      });
  Value result = buildGeneric(b, {weights, sums}, op.getOutput(),
                              {all, row, all}, [&](ValueRange x) -> Value {
                                return arith::DivFOp::create(b, x[0], x[1]);
                              });
  if (!onBuffers)
    return replaceWith(result);
  memref::DeallocOp::create(b, peaks);
  memref::DeallocOp::create(b, sums);
  return replaceWith({});
}

static Replacement expandPack(ImplicitLocOpBuilder &b, linalg::PackOp op) {
  Sizes sizes = getSizes(b, op.getSource());
  return replaceWith(buildElements(b, op.getDest(), [&](ValueRange at) {
    SmallVector<Value> from(at.take_front(sizes.size()));
    if (!op.getOuterDimsPerm().empty())
      applyPermutationToVector(from,
                               invertPermutationVector(op.getOuterDimsPerm()));
    Value isInside = arith::ConstantIntOp::create(b, 1, 1);
    for (auto [axis, tile, within] :
         llvm::zip(op.getInnerDimsPos(), op.getMixedTiles(),
                   at.drop_front(sizes.size()))) {
      Value &index = from[axis];
      index = arith::AddIOp::create(
          b, arith::MulIOp::create(b, index, asIndex(b, tile)), within);
      if (!op.getPaddingValue())
        continue;
      Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, index,
                                         asIndex(b, sizes[axis]));
      isInside = arith::AndIOp::create(b, isInside, fits);
      index = arith::SelectOp::create(b, fits, index,
                                      arith::ConstantIndexOp::create(b, 0));
    }
    Value element = readElement(b, op.getSource(), from);
    if (Value padding = op.getPaddingValue())
      element = arith::SelectOp::create(b, isInside, element, padding);
    return element;
  }));
}

static Replacement expandUnPack(ImplicitLocOpBuilder &b, linalg::UnPackOp op) {
  return replaceWith(buildElements(b, op.getDest(), [&](ValueRange at) {
    SmallVector<Value> from(at), within;
    for (auto [axis, tile] :
         llvm::zip(op.getInnerDimsPos(), op.getMixedTiles())) {
      Value size = asIndex(b, tile);
      within.push_back(arith::RemUIOp::create(b, at[axis], size));
      from[axis] = arith::DivUIOp::create(b, at[axis], size);
    }
    if (!op.getOuterDimsPerm().empty())
      applyPermutationToVector(from, op.getOuterDimsPerm());
    llvm::append_range(from, within);
    return readElement(b, op.getSource(), from);
  }));
}

/// The loops run in the order of upstream's lowering.
static Replacement expandToLoops(ImplicitLocOpBuilder &b, LinalgOp op) {
  Sizes sizes;
  for (unsigned loop : llvm::seq(op.getNumLoops()))
    sizes.push_back(
        getLoopSize(op, loop, [&](OpOperand &operand, unsigned axis) {
          return getSize(b, operand.get(), axis);
        }));
  auto tensors = llvm::filter_to_vector(op.getDpsInits(), [](Value init) {
    return isa<TensorType>(init.getType());
  });
  Block &body = *op.getBlock();
  return buildLoops(
      b, sizes, tensors, [&](ValueRange counters, ValueRange carried) {
        SmallVector<Value> arrays(op->getOperands()), next;
        SmallVector<SmallVector<Value>> places;
        IRMapping mapping;
        for (OpOperand &operand : op->getOpOperands()) {
          Value &array = arrays[operand.getOperandNumber()];
          if (op.isDpsInit(&operand) && isa<TensorType>(array.getType())) {
            array = carried.front();
            carried = carried.drop_front();
          }
          places.push_back(
              applyMap(b, op.getMatchingIndexingMap(&operand), counters));
          if (op.payloadUsesValueFromOperand(&operand))
            mapping.map(op.getMatchingBlockArgument(&operand),
                        readElement(b, array, places.back()));
        }
        body.walk([&](linalg::IndexOp index) {
          if (index->getParentOfType<LinalgOp>() == op) {
            index.replaceAllUsesWith(counters[index.getDim()]);
            index.erase();
          }
        });
        for (Operation &step : body.without_terminator())
          b.clone(step, mapping);
        for (OpOperand &out : op.getDpsInitsMutable()) {
          Value element = op.getMatchingYieldValue(&out)->get();
          unsigned number = out.getOperandNumber();
          Value array = writeElement(b, mapping.lookupOrDefault(element),
                                     arrays[number], places[number]);
          if (isa<TensorType>(array.getType()))
            next.push_back(array);
        }
        return next;
      });
}

/// The first and the last offset of a view, if its type fixes them and they
/// count from the start of the buffer that it views.
static std::optional<std::pair<int64_t, int64_t>> getExtent(Value view) {
  for (Operation *op = view.getDefiningOp(); op && op->getNumOperands();
       op = op->getOperand(0).getDefiningOp())
    if (isa<memref::ViewOp>(op))
      return std::nullopt;
  auto type = dyn_cast<MemRefType>(view.getType());
  SmallVector<int64_t> strides;
  int64_t first = 0;
  if (!type || !type.hasStaticShape() ||
      failed(type.getStridesAndOffset(strides, first)) || first < 0 ||
      llvm::any_of(strides, [](int64_t stride) { return stride < 0; }))
    return std::nullopt;
  int64_t last = first;
  for (auto [size, stride] : llvm::zip(type.getShape(), strides))
    last += (size - 1) * stride;
  return std::pair(first, last);
}

/// Whether the code shows two buffers to be parts of one, and does not show
/// that they are apart. `sameIsFine` says that they may be the very same view.
static bool mayOverlap(Value left, Value right, bool sameIsFine,
                       const Callers &callers, unsigned depth = 0) {
  constexpr unsigned maxCallDepth = 8;
  if (left == right)
    return !sameIsFine;
  Value first = getViewedBuffer(left), second = getViewedBuffer(right);
  if (first == second) {
    auto near = getExtent(left), far = getExtent(right);
    if (near && far && (near->second < far->first || far->second < near->first))
      return false;
    auto mine = left.getDefiningOp<memref::SubViewOp>();
    auto theirs = right.getDefiningOp<memref::SubViewOp>();
    if (!mine || !theirs || mine.getSource() != theirs.getSource())
      return true;
    FailureOr<bool> overlap = ValueBoundsConstraintSet::areOverlappingSlices(
        left.getContext(), HyperrectangularSlice(mine),
        HyperrectangularSlice(theirs));
    return failed(overlap) || *overlap;
  }
  auto mine = dyn_cast<BlockArgument>(first);
  auto theirs = dyn_cast<BlockArgument>(second);
  if (!mine || !theirs || mine.getOwner() != theirs.getOwner() ||
      depth == maxCallDepth)
    return false;
  return llvm::any_of(
      callers.lookup(mine.getOwner()->getParentOp()), [&](func::CallOp call) {
        return mayOverlap(call.getOperand(mine.getArgNumber()),
                          call.getOperand(theirs.getArgNumber()),
                          sameIsFine && first == left && second == right,
                          callers, depth + 1);
      });
}

/// Whether an iteration may read or write what another one writes, other than
/// through the output of a reduction.
static bool mayRace(LinalgOp op, const Callers &callers) {
  for (OpOperand &out : op.getDpsInitsMutable())
    for (OpOperand &other : op->getOpOperands()) {
      if (&other == &out || !isa<MemRefType>(out.get().getType()) ||
          !isa<MemRefType>(other.get().getType()))
        continue;
      AffineMap map = op.getMatchingIndexingMap(&out);
      bool isInPlace = op.isDpsInput(&other) && isOneToOne(map) &&
                       map == op.getMatchingIndexingMap(&other);
      if (mayOverlap(out.get(), other.get(), isInPlace, callers))
        return true;
    }
  return false;
}

/// Whether the ops of a block may run even where the program would skip them.
static bool isArithmetic(Block &block) {
  return llvm::all_of(block.without_terminator(), [](Operation &op) {
    return op.getNumRegions() == 0 && isPure(&op) &&
           !isa<tensor::ExtractOp>(op);
  });
}

/// Inlines the calls and branches of a body that hold only arithmetic.
static void flattenBody(LinalgOp op) {
  op.getBlock()->walk([](Operation *inner) {
    ImplicitLocOpBuilder b(inner->getLoc(), inner);
    SmallVector<Value> results;
    if (auto call = dyn_cast<func::CallOp>(inner)) {
      auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
          call, call.getCalleeAttr());
      if (!callee || !callee->hasAttr(attr::generated) ||
          callee->hasAttr(attr::inactive) || !isArithmetic(callee.front()))
        return;
      results = inlineBlock(b, callee.front(), call.getOperands());
    } else if (auto branch = dyn_cast<scf::IfOp>(inner);
               branch && branch.elseBlock() &&
               isArithmetic(*branch.thenBlock()) &&
               isArithmetic(*branch.elseBlock())) {
      results = inlineBlock(b, *branch.thenBlock(), {});
      for (auto [result, other] :
           llvm::zip(results, inlineBlock(b, *branch.elseBlock(), {})))
        result =
            arith::SelectOp::create(b, branch.getCondition(), result, other);
    } else {
      return;
    }
    inner->replaceAllUsesWith(results);
    inner->erase();
  });
}

Replacement expand::expandLinalgOp(ImplicitLocOpBuilder &b, Operation *op,
                                   Purpose purpose, const Callers &callers) {
  bool forLowering = purpose == Purpose::Lowering;
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return expandSoftmax(b, softmax, purpose);
  if (auto pack = dyn_cast<linalg::PackOp>(op)) {
    Value padding = pack.getPaddingValue();
    if (forLowering || (padding && !matchPattern(padding, m_Constant())))
      return expandPack(b, pack);
  }
  if (auto unpack = dyn_cast<linalg::UnPackOp>(op); unpack && forLowering)
    return expandUnPack(b, unpack);
  auto structured = dyn_cast<LinalgOp>(op);
  if (!structured)
    return std::nullopt;
  if (!forLowering) {
    flattenBody(structured);
    if (!classifyUpdates(structured) || mayRace(structured, callers))
      return expandToLoops(b, structured);
  }
  protectOutputs(b, structured);
  return std::nullopt;
}
