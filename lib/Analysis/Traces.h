// Follows what has lost its derivative, so that Problems.cpp can tell where
// that matters.

#ifndef AD_LIB_ANALYSIS_TRACES_H
#define AD_LIB_ANALYSIS_TRACES_H

#include "Analysis/FlowGraph.h"

namespace mlir::ad {

struct Traces {
  /// Integers that are computed from varied ones.
  DenseSet<const Cell *> derived;
  /// The copies of a union that is also given ordinary integers.
  DenseSet<const Cell *> sometimesInteger;
};

/// Also sets the facts of each cell on scrambled bits, lost addresses and
/// stores without a shadow.
Traces traceLosses(FlowGraph &graph);

/// Visits the slots that an access of `size` bytes through `pointer` touches.
void forSlots(FlowGraph &graph, const Cell &pointer, int64_t size,
              function_ref<void(Object &, Slot &)> visit);

} // namespace mlir::ad

#endif // AD_LIB_ANALYSIS_TRACES_H
