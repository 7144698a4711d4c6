// Moves part of a primal sweep, and its adjoint, into functions.

#include "Outline.h"
#include "../Parallel/Calls.h"
#include "../Passes/TapePlan.h"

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
  SmallVector<Value> handed(results.take_back(sweeps.residuals));
  for (unsigned argument : sweeps.passed)
    handed.push_back(operands[argument]);
  llvm::append_range(handed, seeds);
  ValueRange adjoints =
      func::CallOp::create(b, sweeps.adjoint, handed).getResults();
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
