// What parallel loops mean to the analysis.

#ifndef AD_ANALYSIS_THREADS_H
#define AD_ANALYSIS_THREADS_H

#include "Analysis/ActivityAnalysis.h"

namespace mlir::ad {

/// The objects that are made in a parallel loop, and that no other thread sees.
DenseSet<const Object *> findPrivateObjects(const FlowGraph &graph);

/// Adds or rewords the problems that come from threads.
void findThreadProblems(const FlowGraph &graph,
                        DenseMap<Operation *, Problem> &problems);

} // namespace mlir::ad

#endif // AD_ANALYSIS_THREADS_H
