// Turns loops that count into `scf.for`, whose tape can be reserved ahead and
// whose counter needs no tape.

#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::structure;

namespace {
/// The carried value of a loop that counts, and how it does.
struct Counter {
  unsigned slot;
  Value bound, step;
};
} // namespace

/// The other operand of `op`, which is commutative, if one is `value`.
static Value getOtherOperand(Operation *op, Value value) {
  if (op->getOperand(0) == value)
    return op->getOperand(1);
  return op->getOperand(1) == value ? op->getOperand(0) : Value();
}

/// Matches `i = 0; do { ... } while ((i = i +nuw 1) != n)`. It cannot wrap, so
/// it runs `n` times, and `n` is at least 1.
static std::optional<Counter> matchTestAtEnd(scf::WhileOp loop) {
  scf::ConditionOp end = loop.getConditionOp();
  auto test = end.getCondition().getDefiningOp<LLVM::ICmpOp>();
  if (!test || test.getPredicate() != LLVM::ICmpPredicate::ne ||
      !test.getLhs().getType().isInteger(64))
    return std::nullopt;
  for (auto [slot, next] : llvm::enumerate(end.getArgs())) {
    auto add = next.getDefiningOp<LLVM::AddOp>();
    if (!add || !add.hasNoUnsignedWrap())
      continue;
    Value step = getOtherOperand(add, loop.getBeforeArguments()[slot]);
    Value bound = getOtherOperand(test, next);
    if (step && matchPattern(step, m_One()) && bound &&
        isDefinedOutside(bound, loop) &&
        matchPattern(loop.getInits()[slot], m_Zero()))
      return Counter{static_cast<unsigned>(slot), bound, step};
  }
  return std::nullopt;
}

/// The operands of `condition` as `first < second`, if it is a signed test of
/// that form.
static std::pair<Value, Value> matchLessThan(Value condition) {
  if (auto test = condition.getDefiningOp<arith::CmpIOp>()) {
    if (test.getPredicate() == arith::CmpIPredicate::slt)
      return {test.getLhs(), test.getRhs()};
    if (test.getPredicate() == arith::CmpIPredicate::sgt)
      return {test.getRhs(), test.getLhs()};
  }
  if (auto test = condition.getDefiningOp<LLVM::ICmpOp>()) {
    if (test.getPredicate() == LLVM::ICmpPredicate::slt)
      return {test.getLhs(), test.getRhs()};
    if (test.getPredicate() == LLVM::ICmpPredicate::sgt)
      return {test.getRhs(), test.getLhs()};
  }
  return {};
}

/// Creates an `scf.for` from the operands and carried values of `loop`, with
/// the ops of `body`, which yields `next`. The counter is still carried, for
/// its final value, and is dead if that is not used.
static scf::ForOp createFor(scf::WhileOp loop, Counter counter, Block *body,
                            ValueRange next) {
  OpBuilder builder(loop);
  auto op =
      scf::ForOp::create(builder, loop.getLoc(), loop.getInits()[counter.slot],
                         counter.bound, counter.step, loop.getInits());
  op->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  builder.setInsertionPointToEnd(op.getBody());
  scf::YieldOp::create(builder, loop.getLoc(), next);
  op.getBody()->getOperations().splice(op.getBody()->begin(),
                                       body->getOperations(), body->begin(),
                                       std::prev(body->end()));
  loop.getBeforeArguments()[counter.slot].replaceAllUsesWith(
      op.getInductionVar());
  for (auto [from, to] :
       llvm::zip(loop.getBeforeArguments(), op.getRegionIterArgs()))
    from.replaceAllUsesWith(to);
  return op;
}

/// Whether the loop may end early by unwinding or by ending the program.
static bool mayAbort(scf::WhileOp loop) {
  auto find = [](Operation *op) {
    return isa<GuardOp, CallOpInterface>(op) ? WalkResult::interrupt()
                                             : WalkResult::advance();
  };
  return loop.walk<WalkOrder::PreOrder>(find).wasInterrupted();
}

static bool raiseTestAtEnd(scf::WhileOp loop) {
  std::optional<Counter> counter = matchTestAtEnd(loop);
  if (!counter)
    return false;
  loop.getResult(counter->slot).replaceAllUsesWith(counter->bound);
  // A count that has wrapped below zero must still run into the bounds check
  // that stops it, where a signed loop would not run at all.
  if (!matchPattern(counter->bound, m_Constant()) && mayAbort(loop)) {
    OpBuilder builder(loop);
    Value most =
        arith::ConstantIntOp::create(builder, loop.getLoc(), INT64_MAX, 64);
    counter->bound =
        arith::MinUIOp::create(builder, loop.getLoc(), counter->bound, most);
  }
  loop->replaceAllUsesWith(createFor(loop, *counter, loop.getBeforeBody(),
                                     loop.getConditionOp().getArgs()));
  loop.erase();
  return true;
}

/// The `scf.if` on the loop's condition, if the body is that test and that
/// branch, and the branch does nothing on the way out.
static scf::IfOp matchGuardedBody(scf::WhileOp loop) {
  scf::ConditionOp end = loop.getConditionOp();
  Operation *test = &loop.getBeforeBody()->front();
  auto branch = dyn_cast_or_null<scf::IfOp>(test->getNextNode());
  if (branch && branch->getNextNode() == end &&
      end.getCondition().getDefiningOp() == test &&
      branch.getCondition() == end.getCondition() &&
      llvm::hasNItems(test->getUses(), 2) &&
      llvm::hasSingleElement(*branch.elseBlock()))
    return branch;
  return {};
}

/// Raises `while (i < n) { ...; i += step; }`.
static bool raiseTestAtStart(scf::WhileOp loop) {
  scf::IfOp branch = matchGuardedBody(loop);
  if (!branch)
    return false;
  auto getCarried = [&](scf::YieldOp yield) {
    return llvm::map_to_vector(
        loop.getConditionOp().getArgs(), [&](Value value) {
          return value.getDefiningOp() == branch
                     ? yield.getOperand(cast<OpResult>(value).getResultNumber())
                     : value;
        });
  };
  SmallVector<Value> next = getCarried(branch.thenYield());
  SmallVector<Value> results = getCarried(branch.elseYield());
  auto [index, bound] = matchLessThan(branch.getCondition());
  if (!index || isDefinedOutside(index, loop) ||
      !index.getType().isIntOrIndex() || !isDefinedOutside(bound, loop))
    return false;
  // All that the test and the way out can see of the loop is its arguments.
  auto getSlot = [](Value value) {
    return cast<BlockArgument>(value).getArgNumber();
  };
  Operation *add = next[getSlot(index)].getDefiningOp();
  if (!isa_and_nonnull<arith::AddIOp, LLVM::AddOp>(add))
    return false;
  Value step = getOtherOperand(add, index);
  APInt size;
  if (!step || !matchPattern(step, m_ConstantInt(&size)) ||
      !size.isStrictlyPositive())
    return false;

  scf::ForOp op =
      createFor(loop, {getSlot(index), bound, step}, branch.thenBlock(), next);
  for (Value &result : results)
    if (!isDefinedOutside(result, loop))
      result = op.getResult(getSlot(result));
  loop->replaceAllUsesWith(results);
  loop.erase();
  return true;
}

bool structure::raiseCountedLoops(func::FuncOp function) {
  bool changed = false;
  function.walk([&](scf::WhileOp loop) {
    if (!loop->getParentOfType<GuardOp>())
      changed |= raiseTestAtEnd(loop) || raiseTestAtStart(loop);
  });
  return changed;
}
