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
    for (auto [axis, group] :
         llvm::enumerate(expand.getReassociationIndices())) {
      Value product = index(1);
      for (int64_t part : group)
        product =
            b.createOrFold<arith::MulIOp>(product, materialize(sizes[part]));
      require(Predicate::eq, product, size(expand.getSrc(), axis),
              "the number of elements changes");
    }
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
      Value isEmpty =
          b.createOrFold<arith::CmpIOp>(Predicate::eq, count, index(0));
      Value inside = b.createOrFold<arith::CmpIOp>(
          Predicate::ult, b.createOrFold<arith::MaxUIOp>(first, last),
          size(insert.getDest(), axis));
      require(b.createOrFold<arith::OrIOp>(isEmpty, inside),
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
    if (transfer.getMask() || transfer.getVectorType().isScalable() ||
        isa<VectorType>(transfer.getShapedType().getElementType()))
      return;
    SmallVector<int64_t> counts(transfer.getIndices().size(), 1);
    for (auto [i, result] :
         llvm::enumerate(transfer.getPermutationMap().getResults()))
      if (auto axis = dyn_cast<AffineDimExpr>(result))
        counts[axis.getPosition()] =
            transfer.isDimInBounds(i) ? transfer.getVectorType().getDimSize(i)
                                      : 0;
    requireInside(transfer.getBase(), transfer.getIndices(), counts);
  }

private:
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
        .Case<tensor::ConcatOp, tensor::ExpandShapeOp, tensor::InsertSliceOp,
              vector::LoadOp, vector::StoreOp, VectorTransferOpInterface>(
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
