// Run-time checks of indices and shapes, as stops that name the op at fault.
//
// They go in after differentiation, so that they cover derivatives and do not
// hinder it, and before linalg becomes loops, so that one test covers a nest.

#include "Compile.h"
#include "Conversion/Lowering.h"
#include "Dialect/AD.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/RuntimeVerifiableOpInterface.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::python {
using Predicate = arith::CmpIPredicate;

static std::string describeMisfit(Operation *op, StringRef problem) {
  return ("the operands of '" + op->getName().getStringRef() +
          "' do not fit: " + problem)
      .str();
}

namespace {
/// The checks that upstream's RuntimeVerifiableOpInterface lacks.
class Checker {
public:
  explicit Checker(Operation *op) : op(op), b(op->getLoc(), op) {}

  void check(tensor::ConcatOp concat) {
    for (Value input : concat.getInputs().drop_front())
      for (int64_t axis = 0; axis < concat.getRank(); ++axis)
        if (axis != static_cast<int64_t>(concat.getDim()))
          require(Predicate::eq, size(input, axis),
                  size(concat.getInputs().front(), axis), "sizes differ");
  }

  void check(tensor::ExpandShapeOp expand) {
    SmallVector<OpFoldResult> sizes = expand.getMixedOutputShape();
    for (auto [axis, group] : llvm::enumerate(expand.getReassociationIndices()))
      require(Predicate::eq,
              product(ArrayRef(sizes).slice(group.front(), group.size())),
              size(expand.getSrc(), axis), "the number of elements changes");
  }

  void check(tensor::InsertSliceOp insert) {
    llvm::SmallBitVector dropped = insert.getDroppedDims();
    int64_t sourceAxis = 0;
    for (auto [axis, offset, extent, stride] :
         llvm::enumerate(insert.getMixedOffsets(), insert.getMixedSizes(),
                         insert.getMixedStrides())) {
      Value count = materialize(extent);
      if (!dropped[axis])
        require(Predicate::eq, count, size(insert.getSource(), sourceAxis++),
                "the slice and its source differ in size");
      Value first = materialize(offset);
      Value steps = b.createOrFold<arith::SubIOp>(count, index(1));
      Value last = b.createOrFold<arith::AddIOp>(
          first, b.createOrFold<arith::MulIOp>(steps, materialize(stride)));
      requireUnlessEmpty(count, first, last, size(insert.getDest(), axis),
                         "the slice is out of bounds");
    }
  }

  template <typename Op>
    requires llvm::is_one_of<Op, vector::LoadOp, vector::StoreOp>::value
  void check(Op access) {
    VectorType vector = access.getVectorType();
    MemRefType memory = access.getMemRefType();
    if (vector.isScalable() || isa<VectorType>(memory.getElementType()))
      return;
    SmallVector<int64_t> counts(memory.getRank(), 1);
    for (auto [count, lanes] :
         llvm::zip(llvm::reverse(counts), llvm::reverse(vector.getShape())))
      count = lanes;
    requireInside(access.getBase(), access.getIndices(), counts);
  }

  /// Only the dimensions that are promised to be in bounds go unguarded.
  void check(VectorTransferOpInterface transfer) {
    VectorType vector = transfer.getVectorType();
    if (vector.isScalable() ||
        isa<VectorType>(transfer.getShapedType().getElementType()))
      return;
    if (Value mask = transfer.getMask()) {
      if (vector.getRank() == 1 && transfer.isDimInBounds(0) &&
          transfer.getPermutationMap().isMinorIdentity())
        requireLanesInside(transfer.getBase(), transfer.getIndices(), mask);
      return;
    }
    SmallVector<int64_t> counts(transfer.getIndices().size(), 1);
    for (auto [i, result] :
         llvm::enumerate(transfer.getPermutationMap().getResults()))
      if (auto axis = dyn_cast<AffineDimExpr>(result))
        counts[axis.getPosition()] =
            transfer.isDimInBounds(i) ? vector.getDimSize(i) : 0;
    requireInside(transfer.getBase(), transfer.getIndices(), counts);
  }

  template <typename Op>
    requires llvm::is_one_of<Op, vector::MaskedLoadOp,
                             vector::MaskedStoreOp>::value
  void check(Op access) {
    requireLanesInside(access.getBase(), access.getIndices(), access.getMask());
  }

  template <typename Op>
    requires llvm::is_one_of<Op, vector::GatherOp, vector::ScatterOp>::value
  void check(Op access) {
    requireLanesInside(access.getBase(), access.getOffsets(), access.getMask(),
                       access.getIndices());
  }

  /// Its offset counts from the start of the buffer, whatever views lie
  /// between.
  void check(memref::ReinterpretCastOp view) {
    Value root = view.getSource();
    while (auto inner = root.getDefiningOp<ViewLikeOpInterface>()) {
      if (isa<memref::ViewOp>(inner))
        break;
      root = inner.getViewSource();
    }
    auto type = dyn_cast<MemRefType>(root.getType());
    // Such a root may be a part of a buffer whose extent is not known here.
    if (!type || !type.getLayout().isIdentity() ||
        (!type.getRank() && !root.getDefiningOp()))
      return;
    Value low = materialize(view.getMixedOffsets().front()), high = low;
    for (auto [extent, stride] :
         llvm::zip(view.getMixedSizes(), view.getMixedStrides())) {
      Value span = b.createOrFold<arith::MulIOp>(
          b.createOrFold<arith::SubIOp>(materialize(extent), index(1)),
          materialize(stride));
      low = b.createOrFold<arith::AddIOp>(
          low, b.createOrFold<arith::MinSIOp>(span, index(0)));
      high = b.createOrFold<arith::AddIOp>(
          high, b.createOrFold<arith::MaxSIOp>(span, index(0)));
    }
    requireUnlessEmpty(product(view.getMixedSizes()), low, high, count(root),
                       "the view is larger than its buffer");
  }

  void check(memref::ViewOp view) {
    MemRefType type = view.getType();
    if (!type.getElementType().isIntOrFloat())
      return;
    Value width = index(llvm::divideCeil(type.getElementTypeBitWidth(), 8));
    Value bytes = b.createOrFold<arith::MulIOp>(
        product(getMixedValues(type.getShape(), view.getSizes(), b)), width);
    Value end = b.createOrFold<arith::AddIOp>(view.getByteShift(), bytes);
    require(Predicate::ule,
            b.createOrFold<arith::MaxUIOp>(view.getByteShift(), end),
            count(view.getSource()), "the view is larger than its buffer");
  }

  template <typename Op>
    requires llvm::is_one_of<Op, memref::ReshapeOp, tensor::ReshapeOp>::value
  void check(Op reshape) {
    if (!cast<ShapedType>(reshape.getSource().getType()).hasRank() ||
        !cast<ShapedType>(reshape.getType()).hasRank())
      return;
    b.setInsertionPointAfter(op);
    require(Predicate::eq, count(reshape.getSource()), count(reshape),
            "the number of elements changes");
  }

  void check(linalg::SoftmaxOp softmax) {
    for (int64_t axis = 0; axis < softmax.getInputOperandRank(); ++axis)
      require(Predicate::eq, size(softmax.getInput(), axis),
              size(softmax.getOutput(), axis), "sizes differ");
  }

private:
  /// Each lane that `mask` enables, at its offset from `indices` in row-major
  /// order. Without `offsets`, the lanes are consecutive.
  void requireLanesInside(Value base, ValueRange indices, Value mask,
                          Value offsets = {}) {
    auto lanes = cast<VectorType>(mask.getType());
    if (lanes.getRank() != 1 || lanes.isScalable())
      return;
    Value first = index(0);
    for (auto [axis, position] : llvm::enumerate(indices))
      first = b.createOrFold<arith::AddIOp>(
          b.createOrFold<arith::MulIOp>(first, size(base, axis)), position);
    auto type = VectorType::get(lanes.getShape(), b.getIndexType());
    if (!offsets)
      offsets = vector::StepOp::create(b, type);
    else if (offsets.getType() != type)
      offsets = arith::IndexCastOp::create(b, type, offsets);
    Value at = arith::AddIOp::create(
        b, offsets, vector::BroadcastOp::create(b, type, first));
    Value inside = arith::CmpIOp::create(
        b, Predicate::ult, at,
        vector::BroadcastOp::create(b, type, count(base)));
    // As truth values, "enabled <= inside" says that one implies the other.
    Value fine = arith::CmpIOp::create(b, Predicate::ule, mask, inside);
    require(vector::ReductionOp::create(b, vector::CombiningKind::AND, fine),
            "out-of-bounds access");
  }

  /// Both `first` and `last` are in [0, `limit`), unless `count` is zero.
  void requireUnlessEmpty(Value count, Value first, Value last, Value limit,
                          StringRef problem) {
    Value isEmpty =
        b.createOrFold<arith::CmpIOp>(Predicate::eq, count, index(0));
    Value inside = b.createOrFold<arith::CmpIOp>(
        Predicate::ult, b.createOrFold<arith::MaxUIOp>(first, last), limit);
    require(b.createOrFold<arith::OrIOp>(isEmpty, inside), problem);
  }

  Value product(ArrayRef<OpFoldResult> factors) {
    Value result = index(1);
    for (OpFoldResult factor : factors)
      result = b.createOrFold<arith::MulIOp>(result, materialize(factor));
    return result;
  }

  Value count(Value shaped) {
    SmallVector<OpFoldResult> sizes;
    for (int64_t axis : llvm::seq(cast<ShapedType>(shaped.getType()).getRank()))
      sizes.push_back(size(shaped, axis));
    return product(sizes);
  }

  /// Along each axis, `counts` elements from `indices` on; 0 skips the axis.
  void requireInside(Value base, ValueRange indices, ArrayRef<int64_t> counts) {
    for (auto [axis, first, count] : llvm::enumerate(indices, counts)) {
      if (!count)
        continue;
      Value last = b.createOrFold<arith::AddIOp>(first, index(count - 1));
      require(Predicate::ult, b.createOrFold<arith::MaxUIOp>(first, last),
              size(base, axis), "out-of-bounds access");
    }
  }

  void require(Value condition, StringRef problem) {
    cf::AssertOp::create(b, condition, describeMisfit(op, problem));
  }

  void require(Predicate predicate, Value left, Value right,
               StringRef problem) {
    require(b.createOrFold<arith::CmpIOp>(predicate, left, right), problem);
  }

  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(b, value);
  }

  Value materialize(OpFoldResult value) {
    if (auto known = dyn_cast<Value>(value))
      return known;
    return index(*getConstantIntValue(value));
  }

  Value size(Value shaped, int64_t axis) {
    if (isa<TensorType>(shaped.getType()))
      return b.createOrFold<tensor::DimOp>(shaped, axis);
    return b.createOrFold<memref::DimOp>(shaped, axis);
  }

  Operation *op;
  ImplicitLocOpBuilder b;
};
} // namespace

static void addAssertions(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    // Its region holds one op, whose lanes may be out of bounds if masked.
    return isa<vector::MaskOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (Operation *op : ops)
    TypeSwitch<Operation *>(op)
        .Case<linalg::SoftmaxOp, memref::ReinterpretCastOp, memref::ReshapeOp,
              memref::ViewOp, tensor::ConcatOp, tensor::ExpandShapeOp,
              tensor::InsertSliceOp, tensor::ReshapeOp, vector::GatherOp,
              vector::LoadOp, vector::MaskedLoadOp, vector::MaskedStoreOp,
              vector::ScatterOp, vector::StoreOp, VectorTransferOpInterface>(
            [&](auto known) { Checker(op).check(known); })
        .Case([&](RuntimeVerifiableOpInterface verifiable) {
          OpBuilder builder(op);
          verifiable.generateRuntimeVerification(builder, op->getLoc(),
                                                 describeMisfit);
        });
}

LogicalResult insertChecks(ModuleOp module, bool checkShapes) {
  MLIRContext *context = module.getContext();
  context->loadDialect<ADDialect, cf::ControlFlowDialect, scf::SCFDialect>();
  if (checkShapes) {
    // These ops cannot be checked as they are.
    PassManager expansion(context);
    expansion.addPass(createLowerAffinePass());
    expansion.addPass(createConvertElementwiseToLinalgPass());
    if (failed(expansion.run(module)))
      return failure();
    addAssertions(module);
  }
  module.walk([](cf::AssertOp assertion) {
    ImplicitLocOpBuilder b(assertion.getLoc(), assertion);
    auto branch = scf::IfOp::create(b, assertion.getArg(),
                                    /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.elseBlock());
    FailOp::create(b, assertion.getMsg());
    assertion.erase();
  });
  return lowerADOps(module);
}

} // namespace mlir::ad::python
