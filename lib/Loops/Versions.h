// The versions of a checkpointed loop's code.

#ifndef AD_LIB_LOOPS_VERSIONS_H
#define AD_LIB_LOOPS_VERSIONS_H

#include "../Parallel/Helpers.h"
#include "Outline.h"

namespace mlir::ad {

/// An op in `loop` or its callees whose memory cannot be watched, or null.
Operation *findUnwatchable(Operation *loop, SymbolTable &symbols);

/// Makes `functions`, the first of which calls the others, take the state of
/// the schedule as their last argument. In the first run they tell it what
/// memory they touch, and write the log; in any other they read the log.
LogicalResult adaptToSchedule(ArrayRef<func::FuncOp> functions, bool isFirstRun,
                              parallel::Helpers &helpers, SymbolTable &symbols);

} // namespace mlir::ad

#endif // AD_LIB_LOOPS_VERSIONS_H
