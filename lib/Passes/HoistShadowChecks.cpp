// Moves the run-time tests for missing shadows out of loops, where they would
// stop vectorisation. A loop gets one extra version, for when all tests pass.

#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ad;

static void takeThenArm(scf::IfOp check) {
  Operation *yield = check.thenYield();
  check->replaceAllUsesWith(yield->getOperands());
  yield->erase();
  check->getBlock()->getOperations().splice(check->getIterator(),
                                            check.thenBlock()->getOperations());
  check.erase();
}

void ad::markFallback(Operation *loop, bool mayVectorize) {
  setFlag(loop, fallbackMark);
  Builder b(loop);
  MLIRContext *context = b.getContext();
  BoolAttr yes = b.getBoolAttr(true);
  auto vectorize =
      LLVM::LoopVectorizeAttr::get(context, yes, {}, {}, {}, {}, {}, {});
  auto hints = LLVM::LoopAnnotationAttr::get(
      context, {}, mayVectorize ? nullptr : vectorize,
      LLVM::LoopInterleaveAttr::get(context, b.getI32IntegerAttr(1)),
      LLVM::LoopUnrollAttr::get(context, {}, {}, yes, {}, {}, {}, {}), {}, {},
      {}, {}, {}, {}, {}, {}, {}, {}, {});
  loop->walk([&](scf::ForOp each) {
    if (!each->hasAttr(attr::parallel) && !each->hasAttr(attr::affine) &&
        !each->hasAttr("loop_annotation"))
      each->setAttr("loop_annotation", hints);
  });
}

static void versionLoop(Operation *loop) {
  SmallVector<scf::IfOp> checks;
  llvm::SetVector<Value> conditions;
  loop->walk([&](scf::IfOp check) {
    Value condition = check.getCondition();
    if (check->hasAttr(attr::shadowCheck) &&
        !loop->isAncestor(condition.getParentBlock()->getParentOp())) {
      checks.push_back(check);
      conditions.insert(condition);
    }
  });
  if (checks.empty())
    return;

  ImplicitLocOpBuilder b(loop->getLoc(), loop);
  Value all;
  // A pointer that the loop would not have used may be undefined.
  for (Value condition : conditions) {
    condition = LLVM::FreezeOp::create(b, condition);
    all = all ? arith::AndIOp::create(b, all, condition) : condition;
  }
  auto choice = scf::IfOp::create(b, loop->getResultTypes(), all, true, true);
  loop->replaceAllUsesWith(choice);
  b.setInsertionPointToEnd(choice.elseBlock());
  Operation *general = b.clone(*loop);
  markFallback(general, /*mayVectorize=*/true);
  general->walk([](scf::IfOp check) { check->removeAttr(attr::shadowCheck); });
  scf::YieldOp::create(b, general->getResults());
  b.setInsertionPointToEnd(choice.thenBlock());
  loop->moveBefore(scf::YieldOp::create(b, loop->getResults()));
  llvm::for_each(checks, takeThenArm);
}

static bool holdsParallelLoop(Operation *root) {
  return root
      ->walk([](Operation *op) {
        return op->hasAttr(attr::parallel) ? WalkResult::interrupt()
                                           : WalkResult::advance();
      })
      .wasInterrupted();
}

static void versionLoopsIn(Region &region, bool onlySerial) {
  for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
    if (isa<scf::ForOp, scf::WhileOp>(op) &&
        !(onlySerial && holdsParallelLoop(&op)))
      versionLoop(&op);
    for (Region &inner : op.getRegions())
      versionLoopsIn(inner, onlySerial);
  }
}

void ad::hoistShadowChecks(func::FuncOp sweep) {
  versionLoopsIn(sweep.getBody(), true);
}

void ad::hoistShadowChecks(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(attr::generated))
      versionLoopsIn(function.getBody(), false);
}
