// Erases what nothing observes. Liveness spreads from the side effects, so a
// value that only feeds itself around a loop is dead too.

#include "Steps.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::structure;

static bool isStructured(Operation *op) {
  return isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op);
}

/// The last `count` elements: the results of a structured op match the last
/// of its operands, block arguments and yielded values.
template <typename Range>
static Range last(Range range, size_t count) {
  return range.drop_front(range.size() - count);
}

namespace {
class Liveness {
public:
  explicit Liveness(Block &entry) {
    markEffects(entry);
    markOp(entry.getTerminator());
    while (!worklist.empty())
      propagate(worklist.pop_back_val());
  }

  void sweep(Block &block);

private:
  void markEffects(Block &block);
  void markOp(Operation *op);
  void propagate(Value value);
  void shrink(Operation *op);

  void mark(Value value) {
    if (liveValues.insert(value).second)
      worklist.push_back(value);
  }

  DenseSet<Operation *> liveOps;
  DenseSet<Value> liveValues;
  SmallVector<Value> worklist;
};
} // namespace

void Liveness::markEffects(Block &block) {
  for (Operation &op : block.without_terminator()) {
    if (isStructured(&op)) {
      for (Region &region : op.getRegions())
        markEffects(region.front());
    } else if (!wouldOpBeTriviallyDead(&op)) {
      markOp(&op);
    }
  }
}

/// Marks `op`, the values that decide whether it runs, and those it reads.
void Liveness::markOp(Operation *op) {
  if (!liveOps.insert(op).second)
    return;
  if (isStructured(op->getParentOp()))
    markOp(op->getParentOp());
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    mark(branch.getCondition());
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (Value bound :
         {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()})
      mark(bound);
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    mark(loop.getConditionOp().getCondition());
  } else {
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (inner == op || isDefinedOutside(operand, op))
          mark(operand);
    });
  }
}

void Liveness::propagate(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Block *block = argument.getOwner();
    Operation *loop = block->getParentOp();
    if (!isStructured(loop))
      return;
    markOp(loop);
    unsigned fromEnd = block->getNumArguments() - argument.getArgNumber();
    if (fromEnd <= loop->getNumResults())
      mark(loop->getResult(loop->getNumResults() - fromEnd));
    return;
  }
  Operation *op = value.getDefiningOp();
  markOp(op);
  if (!isStructured(op))
    return;
  unsigned index = cast<OpResult>(value).getResultNumber();
  unsigned count = op->getNumResults();
  mark(last(op->getRegion(0).front().back().getOperands(), count)[index]);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    mark(branch.elseYield().getOperand(index));
  else
    mark(last(op->getOperands(), count)[index]);
}

/// Removes the dead results of a structured op, and the dead code inside it.
void Liveness::shrink(Operation *op) {
  unsigned count = op->getNumResults();
  SmallVector<Value> kept;
  for (Value result : op->getResults())
    if (liveValues.contains(result))
      kept.push_back(result);
  auto getDead = [&](unsigned size) {
    BitVector dead(size);
    for (OpResult result : op->getResults())
      dead[size - count + result.getResultNumber()] =
          !liveValues.contains(result);
    return dead;
  };
  bool isLoop = !isa<scf::IfOp>(op);
  for (Region &region : op->getRegions()) {
    Block &block = region.front();
    block.back().eraseOperands(getDead(block.back().getNumOperands()));
    sweep(block);
    if (isLoop)
      block.eraseArguments(getDead(block.getNumArguments()));
  }
  if (kept.size() == count)
    return;
  if (isLoop)
    op->eraseOperands(getDead(op->getNumOperands()));
  Operation *smaller =
      recreate(op, op->getOperands(), ValueRange(kept).getTypes());
  for (auto [from, to] : llvm::zip(kept, smaller->getResults()))
    from.replaceAllUsesWith(to);
  op->erase();
}

void Liveness::sweep(Block &block) {
  // Backwards, so that an op loses its users before it is erased.
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(block.without_terminator()));
  for (Operation *op : llvm::reverse(ops)) {
    if (!liveOps.contains(op))
      op->erase();
    else if (isStructured(op))
      shrink(op);
  }
}

void structure::eraseDeadValues(func::FuncOp function) {
  Liveness(function.front()).sweep(function.front());
}
