// Rules of our own ops: the forward rules by which derivatives nest, and the
// transposes of the linear ops. The linear memory ops are differentiated again
// as the upstream ops that they expand to.

#include "CoreRules.h"
#include "Dialect/ReplayAttributes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;

static LogicalResult linearizeInvoke(RuleBuilder &b, InvokeOp op) {
  if (failed(linearizeChoice(b, op)))
    return failure();
  // A callee that unwinds leaves its part of the tape unfinished.
  Operation *built = b.primal(op.getUnwound()).getDefiningOp();
  bool isDifferentiated =
      built
          ->walk([](Operation *inner) {
            return inner->hasAttr(attr::linear) ||
                           (isa<CallOpInterface>(inner) &&
                            inner->hasAttr(attr::tangentResults))
                       ? WalkResult::interrupt()
                       : WalkResult::advance();
          })
          .wasInterrupted();
  if (op.getCatches() && isDifferentiated) {
    OpBuilder inside = scf::IfOp::create(b, b.primal(op.getUnwound()), true)
                           .getThenBodyBuilder();
    FailOp::create(
        inside, op.getLoc(),
        "an exception was thrown through differentiated code, inside a try "
        "block of the request; catch it outside the request, or report the "
        "failure by a return value");
  }
  return success();
}

static void attachTapeRules(MLIRContext *context) {
  attachConstantRule<CheckpointOp, TapeMarkOp, TapeRewindOp, TapeReleaseOp,
                     TapeTrimOp, WordForgetOp, FailOp>(context);
  // The word at the start of a detached tape is ordinary memory.
  attachRule<TapeCreateOp>(
      context,
      [](FlowBuilder &flow, TapeCreateOp op) {
        if (op.getDetached())
          flow.allocate(op, Storage::Tape);
      },
      [](RuleBuilder &b, TapeCreateOp op) {
        if (b.hasShadow(op))
          adoptShadow(
              b, op,
              TapeAllocOp::create(b, op.getType(), b.primal(op),
                                  arith::ConstantIntOp::create(b, 8, 64), 8),
              1, 8);
        return success();
      });
  attachRule<TapeAllocOp>(
      context,
      [](FlowBuilder &flow, TapeAllocOp op) {
        flow.allocate(op, Storage::Tape);
      },
      [](RuleBuilder &b, TapeAllocOp op) {
        if (b.hasShadow(op))
          adoptShadow(
              b, op,
              TapeAllocOp::create(b, op.getType(), b.primal(op.getTape()),
                                  b.primal(op.getBytes()), op.getAlignment()),
              1, op.getAlignment());
        return success();
      });
  attachRule<TapeDeferOp>(
      context,
      [](FlowBuilder &flow, TapeDeferOp op) {
        if (!op->hasAttr(attr::replayed) && !op->hasAttr(attr::displaced))
          flow.free(op.getMemory());
      },
      [](RuleBuilder &b, TapeDeferOp op) {
        Value memory = op.getMemory();
        bool onlyNotes =
            op->hasAttr(attr::replayed) || op->hasAttr(attr::displaced);
        if (onlyNotes && b.hasShadow(memory))
          repeatOnShadows(b, op)->setOperand(0, b.primal(op.getTape()));
        else if (b.freesShadow(memory))
          b.ifShadowed(memory, [&] {
            Operation *copy = repeatOnShadows(b, op);
            copy->setOperand(0, b.primal(op.getTape()));
            copy->setAttr(attr::freesShadow,
                          b.getBoolAttr(b.ownsShadow(memory)));
            return Value();
          });
        return success();
      });
  attachRule<TapeStoreOp>(
      context,
      [](FlowBuilder &flow, TapeStoreOp op) {
        flow.store(op.getValue(), op.getAddress());
      },
      [](RuleBuilder &b, TapeStoreOp op) {
        if (b.hasShadow(op.getAddress()))
          repeatOnShadows(b, op);
        return success();
      });
  attachRule<TapeLoadOp>(
      context,
      [](FlowBuilder &flow, TapeLoadOp op) { flow.load(op.getAddress(), op); },
      [](RuleBuilder &b, TapeLoadOp op) { return linearizeView(b, op); });
}

static void attachTransposes(MLIRContext *context) {
  attachTranspose<ScaleOp>(context, [](TransposeBuilder &b, ScaleOp op) {
    b.accumulate(op.getTangent(),
                 b.linear<ScaleOp>(op.getType(), b.primal(op.getPartial()),
                                   b.adjoint(op), op.getPlain()));
  });
  attachTranspose<WordCastOp>(context, [](TransposeBuilder &b, WordCastOp op) {
    b.accumulate(op.getInput(),
                 b.linear<WordCastOp>(op.getInput().getType(), b.adjoint(op),
                                      /*checked=*/true));
  });
  attachTranspose<RequireOp>(context, [](TransposeBuilder &b, RequireOp op) {
    b.accumulate(op.getTangent(),
                 b.linear<RequireOp>(b.primal(op.getCondition()), b.adjoint(op),
                                     op.getMessage()));
  });
  attachTranspose<LoadOp>(context, [](TransposeBuilder &b, LoadOp op) {
    b.linear<AccumulateOp>(b.adjoint(op), b.primal(op.getMemory()),
                           primalsOf(b, op.getIndices()), op.getMixed());
  });
  attachTranspose<AccumulateOp>(context, [](TransposeBuilder &b,
                                            AccumulateOp op) {
    b.accumulate(op.getValue(), b.linear<LoadOp>(op.getValue().getType(),
                                                 b.primal(op.getMemory()),
                                                 primalsOf(b, op.getIndices()),
                                                 op.getMixed()));
  });
  attachTranspose<StoreOp>(context, [](TransposeBuilder &b, StoreOp op) {
    Type type = op.getValue().getType();
    Value memory = b.primal(op.getMemory());
    SmallVector<Value> indices = primalsOf(b, op.getIndices());
    if (!op.getValue().getDefiningOp<arith::ConstantOp>())
      b.accumulate(op.getValue(),
                   b.linear<LoadOp>(type, memory, indices, op.getMixed()));
    b.linear<StoreOp>(b.zero(type), memory, indices, op.getMixed());
  });
  attachTranspose<CopyOp>(context, [](TransposeBuilder &b, CopyOp op) {
    Value source = op.getSource();
    b.linear<CopyOp>(b.primal(op.getTarget()),
                     source ? b.primal(source) : Value(),
                     b.primal(op.getBytes()), op.getPeriod(), op.getFields(),
                     source && !op.getTransposed());
  });
}

void ad::attachADRules(MLIRContext *context) {
  attachRule<ScaleOp>(
      context,
      [](FlowBuilder &flow, ScaleOp op) {
        flow.compute(op->getOperands(), op);
      },
      [](RuleBuilder &b, ScaleOp op) {
        Value left = op.getPartial(), right = op.getTangent();
        Value sum;
        for (auto [factor, other] : {std::pair(left, right), {right, left}}) {
          Value term = b.scale(b.primal(factor), b.tangent(other));
          // What made the tests necessary may now be hidden behind the tape.
          if (term && term != b.tangent(other) && !op.getPlain())
            term.getDefiningOp()->setAttr(attr::singular, b.getBoolAttr(true));
          sum = b.add(sum, term);
        }
        b.setTangent(op, sum);
        return success();
      });
  attachConstantRule<StopGradientOp>(context);
  attachRule<InvokeOp>(
      context,
      [](FlowBuilder &flow, InvokeOp op) {
        for (auto [yielded, result] :
             llvm::zip(op.getRegion().front().getTerminator()->getOperands(),
                       op.getValues()))
          flow.copy(yielded, result);
      },
      [](RuleBuilder &b, InvokeOp op) { return linearizeInvoke(b, op); });
  attachTapeRules(context);
  attachTransposes(context);
}
