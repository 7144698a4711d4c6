// Rules of the memref dialect. A shadow is a memref of the same type, and the
// analysis does not tell the elements of a buffer apart.

#include "CoreRules.h"
#include "Rules/MemRefUtils.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

void ad::forEachElement(ImplicitLocOpBuilder &b, ValueRange memrefs,
                        function_ref<void(ValueRange)> body) {
  OpBuilder::InsertionGuard guard(b);
  SmallVector<Value> sizes(
      cast<MemRefType>(memrefs.front().getType()).getRank());
  for (auto [axis, size] : llvm::enumerate(sizes))
    for (Value each : memrefs) {
      Value own = b.createOrFold<memref::DimOp>(each, axis);
      size = size ? b.createOrFold<arith::MinUIOp>(size, own) : own;
    }
  Value zero = arith::ConstantIndexOp::create(b, 0);
  Value one = arith::ConstantIndexOp::create(b, 1);
  SmallVector<Value> indices;
  for (Value size : sizes) {
    auto loop = scf::ForOp::create(b, zero, size, one);
    b.setInsertionPointToStart(loop.getBody());
    indices.push_back(loop.getInductionVar());
  }
  body(indices);
}

void ad::fillWithZeros(ImplicitLocOpBuilder &b, Value memref) {
  Type element = getElementTypeOrSelf(memref.getType());
  if (!isFloatLike(element) && !b.getZeroAttr(element))
    return;
  Value value = createZero(b, b.getLoc(), element);
  forEachElement(b, memref, [&](ValueRange indices) {
    memref::StoreOp::create(b, value, memref, indices);
  });
}

static void adoptBuffer(RuleBuilder &b, Value memory, Operation *allocation) {
  if (b.ownsShadow(memory))
    setCount(allocation, attr::ownedShadow, 0);
  fillWithZeros(b, allocation->getResult(0));
  b.setShadow(memory, allocation->getResult(0));
}

template <typename Op, Storage storage>
static void attachAllocationRule(MLIRContext *context) {
  attachRule<Op>(
      context, [](FlowBuilder &flow, Op op) { flow.allocate(op, storage); },
      [](RuleBuilder &b, Op op) {
        if (b.hasShadow(op))
          adoptBuffer(b, op, repeatOnShadows(b, op));
        return success();
      });
}

static LogicalResult linearizeRealloc(RuleBuilder &b, memref::ReallocOp op) {
  Value old = op.getSource();
  if (b.hasShadow(op)) {
    adoptBuffer(
        b, op,
        memref::AllocOp::create(b, op.getType(),
                                primalsOf(b, op->getOperands().drop_front()),
                                op.getAlignmentAttr()));
    if (b.hasShadow(old) && failed(b.copyMemory(op, old, {})))
      return failure();
  }
  if (b.freesShadow(old))
    b.ifShadowed(old, [&] {
      memref::DeallocOp::create(b, b.shadow(old))
          ->setAttr(attr::freesShadow, b.getBoolAttr(b.ownsShadow(old)));
      return Value();
    });
  return success();
}

template <typename... Ops>
static void attachViewRules(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Operation *op) {
         flow.copy(op->getOperand(0), op->getResult(0));
       },
       [](RuleBuilder &b, Operation *op) { return linearizeView(b, op); }),
   ...);
}

void ad::attachMemRefRules(MLIRContext *context) {
  using namespace memref;
  attachAllocationRule<AllocOp, Storage::Heap>(context);
  attachAllocationRule<AllocaOp, Storage::Stack>(context);
  attachRule<DeallocOp>(
      context,
      [](FlowBuilder &flow, DeallocOp op) { flow.free(op.getMemref()); },
      [](RuleBuilder &b, DeallocOp op) {
        freeShadow(b, op, op.getMemref());
        return success();
      });
  attachRule<ReallocOp>(
      context,
      [](FlowBuilder &flow, ReallocOp op) {
        flow.allocate(op, Storage::Heap);
        flow.copyMemory(op, op.getSource(), {});
        flow.free(op.getSource());
      },
      [](RuleBuilder &b, ReallocOp op) { return linearizeRealloc(b, op); });
  attachRule<memref::LoadOp>(
      context,
      [](FlowBuilder &flow, memref::LoadOp op) {
        flow.load(op.getMemRef(), op);
      },
      [](RuleBuilder &b, memref::LoadOp op) {
        return b.load(op.getMemRef(), primalsOf(b, op.getIndices()), op);
      });
  attachRule<memref::StoreOp>(
      context,
      [](FlowBuilder &flow, memref::StoreOp op) {
        flow.store(op.getValue(), op.getMemRef());
      },
      [](RuleBuilder &b, memref::StoreOp op) {
        return b.store(op.getValue(), op.getMemRef(),
                       primalsOf(b, op.getIndices()));
      });
  attachRule<memref::CopyOp>(
      context,
      [](FlowBuilder &flow, memref::CopyOp op) {
        flow.copyMemory(op.getTarget(), op.getSource(), {});
      },
      [](RuleBuilder &b, memref::CopyOp op) {
        return b.copyMemory(op.getTarget(), op.getSource(), {});
      });
  attachRule<GetGlobalOp>(
      context,
      [](FlowBuilder &flow, GetGlobalOp op) {
        flow.addressOf(op.getNameAttr(), op);
      },
      [](RuleBuilder &b, GetGlobalOp op) -> LogicalResult {
        FailureOr<Value> shadow = b.globalShadow(op.getNameAttr(), op);
        if (succeeded(shadow))
          b.setShadow(op, *shadow);
        return shadow;
      });
  attachViewRules<CastOp, CollapseShapeOp, ExpandShapeOp,
                  ExtractStridedMetadataOp, MemorySpaceCastOp,
                  ReinterpretCastOp, ReshapeOp, SubViewOp, TransposeOp, ViewOp>(
      context);
  attachRule<AssumeAlignmentOp>(
      context,
      [](FlowBuilder &flow, AssumeAlignmentOp op) {
        flow.copy(op.getMemref(), op);
      },
      [](RuleBuilder &b, AssumeAlignmentOp op) {
        b.setShadow(op, b.shadow(op.getMemref()));
        return success();
      });
  attachRule<ExtractAlignedPointerAsIndexOp>(
      context,
      [](FlowBuilder &flow, ExtractAlignedPointerAsIndexOp op) {
        flow.offset(op.getSource(), Offsets::multiples(1), op);
      },
      [](RuleBuilder &b, ExtractAlignedPointerAsIndexOp op) {
        return linearizeView(b, op);
      });
  attachConstantRule<DimOp, RankOp, PrefetchOp>(context);
}
