// Loops that are not taped whole: each runs its adjoint piece by piece.

#ifndef AD_LIB_LOOPS_LOOPS_H
#define AD_LIB_LOOPS_LOOPS_H

#include "Outline.h"

namespace mlir::ad {

/// What these transformations need of the planning stage.
struct LoopPlanner {
  SymbolTable &symbols;
  function_ref<FailureOr<PlannedSweeps>(const Outlined &)> plan;
  /// Tells `--ad-explain` what has become of a loop.
  function_ref<void(Location, StringRef)> note;
};

/// Runs the adjoint of each iteration right after the iteration, in the loops
/// of the root whose iterations only meet in sums. If there is one, the primal
/// sweep now takes the seeds too, and this gives true.
FailureOr<bool> fuseLoops(func::FuncOp primal, func::FuncOp adjoint,
                          const LoopPlanner &planner);

/// Lets the adjoints of loops that can run in lock step compute their primals'
/// recurrences again, where they would read them from the tape.
void repeatRecurrences(func::FuncOp primal, func::FuncOp adjoint);

/// Makes the loops with `ad.checkpointed` run again from snapshots.
LogicalResult checkpointLoops(func::FuncOp primal, func::FuncOp adjoint,
                              const LoopPlanner &planner);

/// Warns that a loop will be taped whole. `op` is in the way, for that reason.
void warnOfWholeTape(Location marker, Operation *op, const Twine &reason);

} // namespace mlir::ad

#endif // AD_LIB_LOOPS_LOOPS_H
