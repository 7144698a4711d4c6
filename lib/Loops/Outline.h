// Part of a primal sweep and its adjoint, as functions with a tape plan of
// their own.

#ifndef AD_LIB_LOOPS_OUTLINE_H
#define AD_LIB_LOOPS_OUTLINE_H

#include "../Passes/Driver.h"

namespace mlir::ad {

/// A primal sweep and its adjoint, before their tape is planned.
class SweepPair {
public:
  SweepPair(func::FuncOp primal, func::FuncOp adjoint);

  /// The op of the adjoint that stands for one of the primal sweep, or null.
  Operation *counterpartOf(Operation *op) const;
  Value valueOf(TapeReadOp read) const {
    return slots.lookup(read.getSlot())->getOperand(1);
  }
  /// Gives a value of the primal sweep to the adjoint, where `b` builds.
  Value pass(Value value, OpBuilder &b);
  /// Forgets the slots and counterparts that are no longer in the functions.
  void refresh();

  func::FuncOp primal, adjoint;

private:
  DenseMap<uint64_t, Operation *> slots;
  DenseMap<int64_t, Operation *> counterparts;
  uint64_t nextSlot = 0;
};

struct Outlined {
  /// Each takes the tape, the arguments of its block, and its captured values.
  func::FuncOp primal, adjoint;
  SmallVector<Value> primalCaptures, adjointCaptures;
};

/// Moves the ops of the blocks into functions, which return the operands of the
/// terminators. What they call is copied.
Outlined outline(SweepPair &pair, Block &primal, Block &adjoint,
                 SymbolTable &symbols);

/// Makes `function` call copies of the generated functions that it reaches, and
/// returns it and those.
SmallVector<func::FuncOp> copyCallees(func::FuncOp function,
                                      SymbolTable &symbols);

/// Calls both halves of planned sweeps, and returns the results of each. The
/// primal's operands start with the tape, which is left as it was.
std::pair<ValueRange, ValueRange> callBoth(ImplicitLocOpBuilder &b,
                                           const PlannedSweeps &sweeps,
                                           ValueRange operands,
                                           ValueRange seeds,
                                           function_ref<void()> between = {});
/// The same in one list, and in place if they are straight-line code, which the
/// loop around them can then be tuned for.
SmallVector<Value> runBoth(ImplicitLocOpBuilder &b, const PlannedSweeps &sweeps,
                           ValueRange operands, ValueRange seeds);

/// Adds carried values to a loop, and returns the loop that replaces it. The
/// caller adds them to the terminator of its first block.
Operation *carryMore(Operation *loop, ValueRange inits);

} // namespace mlir::ad

#endif // AD_LIB_LOOPS_OUTLINE_H
