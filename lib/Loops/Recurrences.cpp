// An inner loop may make its own coefficients, such as the powers of a point.
// Taping them would keep the loop around it from running in lock step. If the
// order of its adjoint does not matter, that runs forwards and makes them
// again.

#include "../Passes/TapePlan.h"
#include "LockStep.h"
#include "Loops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether the adjoint only adds, to shadows and to what it carries.
static bool onlyAdds(ReplayOp replay) {
  auto check = [](Operation *op) {
    bool adds = isa<AccumulateOp>(op) && !op->getAttr("mixed") &&
                !op->hasAttr(attr::tagged);
    return adds || isa<scf::IfOp>(op) ||
                   (op->getNumRegions() == 0 && isMemoryEffectFree(op))
               ? WalkResult::advance()
               : WalkResult::interrupt();
  };
  return llvm::all_of(replay.getRegion().getArguments(), isSum) &&
         !replay.getRegion().walk(check).wasInterrupted();
}

namespace {
class Repeater {
public:
  Repeater(SweepPair &pair, scf::ForOp loop, ReplayOp replay)
      : pair(pair), loop(loop), replay(replay) {}

  void run() {
    dependent.insert_range(loop.getRegionIterArgs());
    loop.getBody()->walk([&](Operation *op) {
      if (llvm::any_of(op->getOperands(),
                       [&](Value each) { return dependent.contains(each); }))
        dependent.insert_range(
            (isa<scf::YieldOp>(op) && op->getParentOp() != loop
                 ? op->getParentOp()
                 : op)
                ->getResults());
    });
    SmallVector<TapeReadOp> reads;
    replay.walk([&](TapeReadOp read) {
      if (dependent.contains(pair.valueOf(read))) {
        reads.push_back(read);
        wanted.insert(pair.valueOf(read));
      }
    });
    if (!reads.empty() && findSources())
      rewrite(reads);
  }

private:
  /// Recomputed inputs may differ in their last bits. A recurrence that is not
  /// linear may be chaotic, and would then go another way than the primal's.
  bool isLinearStep(Operation *op) const {
    auto follows = [&](unsigned i) {
      return dependent.contains(op->getOperand(i));
    };
    if (isa<LLVM::FMulOp, LLVM::FMulAddOp, arith::MulFOp>(op))
      return !follows(0) || !follows(1);
    if (isa<LLVM::FDivOp, arith::DivFOp>(op))
      return !follows(1);
    return isa<LLVM::FAddOp, LLVM::FSubOp, LLVM::FNegOp, LLVM::FPExtOp,
               LLVM::FPTruncOp, arith::AddFOp, arith::SubFOp, arith::NegFOp>(
        op);
  }

  /// Completes `wanted`, and notes the carried values in it.
  bool findSources() {
    for (size_t i = 0; i < wanted.size(); ++i) {
      Value value = wanted[i];
      if (!dependent.contains(value))
        continue;
      Operation *op = value.getDefiningOp();
      if (!op) {
        carried.push_back(cast<BlockArgument>(value));
        wanted.insert(loop.getTiedLoopYieldedValue(carried.back())->get());
      } else if (isLinearStep(op) && op->getParentOp() == loop) {
        wanted.insert_range(op->getOperands());
      } else {
        return false;
      }
    }
    return llvm::all_of(ValueRange(carried).getTypes(),
                        llvm::IsaPred<FloatType>);
  }

  void rewrite(ArrayRef<TapeReadOp> reads) {
    OpBuilder b(replay);
    auto inits = llvm::map_to_vector(carried, [&](BlockArgument each) {
      return pair.pass(loop.getTiedLoopInit(each)->get(), b);
    });
    replay = cast<ReplayOp>(carryMore(replay, inits));
    replay.setReversed(false);
    Block &body = replay.getRegion().front();
    IRMapping again;
    again.map(carried, body.getArguments().take_back(carried.size()));
    b.setInsertionPointToStart(&body);
    for (Value value : wanted)
      if (!dependent.contains(value))
        again.map(value, pair.pass(value, b));
    for (Operation &op : *loop.getBody())
      if (isLinearStep(&op) && wanted.contains(op.getResult(0)) &&
          dependent.contains(op.getResult(0)))
        b.clone(op, again);
    Operation *exit = body.getTerminator();
    for (BlockArgument each : carried)
      exit->insertOperands(
          exit->getNumOperands(),
          again.lookup(loop.getTiedLoopYieldedValue(each)->get()));
    for (TapeReadOp read : reads) {
      read.replaceAllUsesWith(again.lookup(pair.valueOf(read)));
      read.erase();
    }
  }

  SweepPair &pair;
  scf::ForOp loop;
  ReplayOp replay;
  /// What follows from the values that the loop carries.
  DenseSet<Value> dependent;
  llvm::SetVector<Value> wanted;
  SmallVector<BlockArgument> carried;
};
} // namespace

void ad::repeatRecurrences(func::FuncOp primal, func::FuncOp adjoint) {
  llvm::SetVector<scf::ForOp> loops;
  for (scf::ForOp outer : findTunableLoops(primal))
    if (std::optional<LockStep> plan = LockStep::find(outer);
        plan && plan->keepsDependences())
      outer.getBody()->walk([&](scf::ForOp inner) { loops.insert(inner); });
  if (loops.empty())
    return;
  SweepPair pair(primal, adjoint);
  for (scf::ForOp loop : loops)
    if (auto replay = dyn_cast_or_null<ReplayOp>(pair.counterpartOf(loop));
        replay && onlyAdds(replay))
      Repeater(pair, loop, replay).run();
}
