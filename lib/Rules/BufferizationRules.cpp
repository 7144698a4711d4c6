// Rules of the ops between tensors and buffers. By now each `to_tensor` is
// followed by a copy, and `to_buffer` and `clone` have become allocations.

#include "ArrayRules.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::bufferization;
using MaterializeOp = MaterializeInDestinationOp;

/// A tensor that keeps what a shadow holds now.
static Value readShadow(LinearBuilder &b, Type type, Value shadow) {
  Value view = b.linear<ToTensorOp>(type, shadow, /*restrict=*/true, false);
  return b.linear<AllocTensorOp>(cast<RankedTensorType>(type), ValueRange(),
                                 view);
}

static void writeShadow(LinearBuilder &b, Value tensor, Value shadow) {
  b.linear<MaterializeOp>(Type(), tensor, shadow, false, /*writable=*/true);
}

static LogicalResult linearizeToTensor(RuleBuilder &b, ToTensorOp op) {
  if (!isFloatLike(op.getType()) || !b.isActive(op))
    return success();
  Value buffer = op.getBuffer();
  if (!b.hasShadow(buffer))
    return success();
  if (!b.shadowCondition(buffer)) {
    b.setTangent(op, b.linear<ToTensorOp>(op.getType(), b.shadow(buffer),
                                          /*restrict=*/true, false));
    return success();
  }
  // Only a buffer can leave the test for a shadow without knowing its sizes.
  Type element = getElementTypeOrSelf(buffer);
  Value staged = createArray(b, getSizes(b, b.primal(buffer)), element, true);
  setCount(staged.getDefiningOp(), attr::ownedShadow, 0);
  Value zeros = orZerosLike(b, {}, b.primal(op));
  writeShadow(b, zeros, staged);
  b.ifShadowed(buffer, [&] {
    writeShadow(b, readShadow(b, op.getType(), b.shadow(buffer)), staged);
    return Value();
  });
  b.setTangent(op, readShadow(b, op.getType(), staged));
  writeShadow(b, zeros, staged);
  memref::DeallocOp::create(b, staged)->setAttr(attr::freesShadow,
                                                b.getBoolAttr(true));
  return success();
}

static LogicalResult linearizeMaterialize(RuleBuilder &b, MaterializeOp op) {
  Value source = op.getSource(), dest = op.getDest();
  if (!isFloatLike(source.getType()))
    return success();
  if (op.getResult()) {
    b.setTangent(op.getResult(), b.tangent(source));
    return success();
  }
  if (!isa<MemRefType>(dest.getType()))
    return b.refuse("an active tensor goes to a buffer of unknown rank; cast "
                    "that to a ranked type first");
  b.ifShadowed(dest, [&] {
    writeShadow(b, orZerosLike(b, b.tangent(source), b.primal(source)),
                b.shadow(dest));
    return Value();
  });
  return success();
}

static void attachTransposes(MLIRContext *context) {
  attachArrayTranspose<ToTensorOp>(
      context, [](TransposeBuilder &b, ToTensorOp op) {
        Value shadow = b.primal(op.getBuffer());
        Value old = readShadow(b, op.getType(), shadow);
        writeShadow(b, b.add(old, b.adjoint(op)), shadow);
      });
  attachArrayTranspose<AllocTensorOp>(
      context, [](TransposeBuilder &b, AllocTensorOp op) {
        if (Value adjoint = b.adjoint(op))
          accumulateTensor(b, op.getCopy(), adjoint);
      });
  attachArrayTranspose<MaterializeOp>(
      context, [](TransposeBuilder &b, MaterializeOp op) {
        Value source = op.getSource(), shadow = b.primal(op.getDest());
        if (needsAdjoint(b, source))
          b.accumulate(source, readShadow(b, source.getType(), shadow));
        fillArray(b, b.zero(getElementTypeOrSelf(shadow)), shadow);
      });
}

static void attachBufferizationRules(MLIRContext *context,
                                     BufferizationDialect *) {
  attachRule<ToTensorOp>(
      context,
      [](FlowBuilder &flow, ToTensorOp op) {
        if (!describeAsOpaque(flow, op))
          flow.load(op.getBuffer(), op);
      },
      [](RuleBuilder &b, ToTensorOp op) { return linearizeToTensor(b, op); });
  attachRule<MaterializeOp>(
      context,
      [](FlowBuilder &flow, MaterializeOp op) {
        if (describeAsOpaque(flow, op))
          return;
        if (op.getResult())
          describeElements(flow, op.getSource(), op.getResult());
        else
          flow.store(op.getSource(), op.getDest());
      },
      [](RuleBuilder &b, MaterializeOp op) {
        return linearizeMaterialize(b, op);
      });
  attachMoveRule<AllocTensorOp>(context);
  attachTransposes(context);
}

void ad::registerBufferizationRules(DialectRegistry &registry) {
  registry.addExtension(attachBufferizationRules);
}
