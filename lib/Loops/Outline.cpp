// Moves part of a primal sweep, and its adjoint, into functions.

#include "Outline.h"
#include "../Parallel/Calls.h"
#include "../Passes/TapePlan.h"
#include "Analysis/Effects.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::ad;

SweepPair::SweepPair(func::FuncOp primal, func::FuncOp adjoint)
    : primal(primal), adjoint(adjoint) {
  refresh();
}

void SweepPair::refresh() {
  slots.clear();
  counterparts.clear();
  primal.walk([&](TapeWriteOp write) {
    slots[write.getSlot()] = write;
    nextSlot = std::max(nextSlot, write.getSlot() + 1);
  });
  adjoint.walk([&](Operation *op) {
    if (int64_t scope = scopeOf(op))
      counterparts[scope] = op;
  });
}

Operation *SweepPair::counterpartOf(Operation *op) const {
  return counterparts.lookup(scopeOf(op));
}

Value SweepPair::pass(Value value, OpBuilder &b) {
  OpBuilder end(value.getParentBlock()->getTerminator());
  slots[nextSlot] = TapeWriteOp::create(end, value.getLoc(),
                                        primal.getArgument(0), value, nextSlot);
  return TapeReadOp::create(b, value.getLoc(), value.getType(),
                            adjoint.getArgument(0), nextSlot++);
}

static func::FuncOp moveToFunction(func::FuncOp owner, Block &block,
                                   StringRef suffix, SymbolTable &symbols) {
  SmallVector<Type> types{owner.getArgumentTypes().front()};
  llvm::append_range(types, block.getArgumentTypes());
  Operation *exit = block.getTerminator();
  func::FuncOp function = createDerivedFunction(
      owner, suffix, types, exit->getOperandTypes(), symbols);
  for (auto [old, now] :
       llvm::zip(block.getArguments(), function.getArguments().drop_front()))
    old.replaceAllUsesWith(now);
  function.front().getOperations().splice(function.front().end(),
                                          block.getOperations());
  OpBuilder b(exit);
  func::ReturnOp::create(b, exit->getLoc(), exit->getOperands());
  exit->erase();
  return function;
}

/// Turns the values that `function` uses from `owner` into arguments.
static SmallVector<Value> capture(func::FuncOp function, func::FuncOp owner) {
  SmallVector<OpOperand *> outside;
  function.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (!function.getBody().isAncestor(use.get().getParentRegion()))
        outside.push_back(&use);
  });
  SmallVector<Value> captured;
  IRMapping inside;
  inside.map(owner.getArgument(0), function.getArgument(0));
  auto b = OpBuilder::atBlockBegin(&function.front());
  for (OpOperand *use : outside) {
    Value value = use->get();
    Operation *op = value.getDefiningOp();
    if (inside.contains(value)) {
      // It is known from an earlier use.
    } else if (op &&
               (op->hasTrait<OpTrait::ConstantLike>() || isa<TapeReadOp>(op))) {
      b.clone(*op, inside);
    } else {
      captured.push_back(value);
      inside.map(value,
                 function.front().addArgument(value.getType(), value.getLoc()));
    }
    use->set(inside.lookup(value));
  }
  function.setFunctionType(b.getFunctionType(
      function.front().getArgumentTypes(), function.getResultTypes()));
  return captured;
}

Outlined ad::outline(SweepPair &pair, Block &primal, Block &adjoint,
                     SymbolTable &symbols) {
  Outlined made{moveToFunction(pair.primal, primal, "part", symbols),
                moveToFunction(pair.adjoint, adjoint, "part_adjoint", symbols)};
  made.adjointCaptures = capture(made.adjoint, pair.adjoint);
  // The slots of values from outside are filled again inside.
  OpBuilder end(made.primal.front().getTerminator());
  DenseSet<uint64_t> filled;
  made.adjoint.walk([&](TapeReadOp read) {
    Value value = pair.valueOf(read);
    if (!made.primal.getBody().isAncestor(value.getParentRegion()) &&
        filled.insert(read.getSlot()).second)
      TapeWriteOp::create(end, value.getLoc(), made.primal.getArgument(0),
                          value, read.getSlot());
  });
  made.primalCaptures = capture(made.primal, pair.primal);
  copyCallees(made.primal, symbols);
  copyCallees(made.adjoint, symbols);
  return made;
}

SmallVector<func::FuncOp> ad::copyCallees(func::FuncOp function,
                                          SymbolTable &symbols) {
  SmallVector<func::FuncOp> all{function};
  DenseMap<Operation *, func::FuncOp> copies;
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows on the way.
  for (size_t i = 0; i < all.size(); ++i)
    func::FuncOp(all[i]).walk([&](func::CallOp call) {
      func::FuncOp callee = parallel::generatedCallee(call, symbols);
      if (!callee)
        return;
      func::FuncOp &copy = copies[callee];
      if (!copy) {
        copy = all.emplace_back(callee.clone());
        symbols.insert(copy);
      }
      call.setCallee(copy.getName());
    });
  return all;
}

/// Whether the sweep has no loop or call, and needs no storage.
static bool isStraight(func::FuncOp sweep) {
  auto check = [](Operation *op) {
    return isa<scf::IfOp, LoadOp, StoreOp, AccumulateOp>(op) ||
                   plainAddress(op) ||
                   (!op->getNumRegions() && isMemoryEffectFree(op))
               ? WalkResult::advance()
               : WalkResult::interrupt();
  };
  return !sweep.getBody().walk(check).wasInterrupted();
}

static SmallVector<Value> inlineSweep(OpBuilder &b, func::FuncOp sweep,
                                      ValueRange operands) {
  IRMapping values;
  values.map(sweep.getArguments(), operands);
  for (Operation &op : sweep.front().without_terminator())
    b.clone(op, values)->walk([](Operation *copy) {
      copy->removeAttr(attr::scope);
    });
  return llvm::map_to_vector(sweep.front().getTerminator()->getOperands(),
                             [&](Value value) { return values.lookup(value); });
}

/// The operands of the adjoint sweep, given those and the results of the other.
static SmallVector<Value> handOver(const PlannedSweeps &sweeps,
                                   ValueRange operands, ValueRange results,
                                   ValueRange seeds) {
  SmallVector<Value> handed(results.take_back(sweeps.residuals));
  for (unsigned argument : sweeps.passed)
    handed.push_back(operands[argument]);
  llvm::append_range(handed, seeds);
  return handed;
}

SmallVector<Value> ad::runBoth(ImplicitLocOpBuilder &b,
                               const PlannedSweeps &sweeps, ValueRange operands,
                               ValueRange seeds) {
  if (!isStraight(sweeps.primal) || !isStraight(sweeps.adjoint)) {
    auto [results, adjoints] = callBoth(b, sweeps, operands, seeds);
    return llvm::to_vector(llvm::concat<Value>(results, adjoints));
  }
  SmallVector<Value> results = inlineSweep(b, sweeps.primal, operands);
  SmallVector<Value> handed = handOver(sweeps, operands, results, seeds);
  results.pop_back_n(sweeps.residuals);
  llvm::append_range(results, inlineSweep(b, sweeps.adjoint, handed));
  return results;
}

std::pair<ValueRange, ValueRange> ad::callBoth(ImplicitLocOpBuilder &b,
                                               const PlannedSweeps &sweeps,
                                               ValueRange operands,
                                               ValueRange seeds,
                                               function_ref<void()> between) {
  Value tape = operands.front();
  Type pointer = tape.getType();
  auto mark = TapeMarkOp::create(b, pointer, pointer, pointer, tape);
  ValueRange results =
      func::CallOp::create(b, sweeps.primal, operands).getResults();
  if (between)
    between();
  ValueRange adjoints =
      func::CallOp::create(b, sweeps.adjoint,
                           handOver(sweeps, operands, results, seeds))
          .getResults();
  TapeRewindOp::create(b, tape, mark.getCursor(), mark.getEnd(),
                       mark.getDeferred());
  return {results.drop_back(sweeps.residuals), adjoints};
}

Operation *ad::carryMore(Operation *loop, ValueRange inits) {
  loop->insertOperands(loop->getNumOperands(), inits);
  for (Region &region : loop->getRegions())
    for (Value init : inits) {
      Value carried = region.addArgument(init.getType(), loop->getLoc());
      // The second region of a while loop only forwards its arguments.
      if (region.getRegionNumber() == 1) {
        Operation *exit = region.front().getTerminator();
        exit->insertOperands(exit->getNumOperands(), carried);
      }
    }
  Operation *now = addResults(loop, inits.getTypes());
  loop->erase();
  return now;
}
