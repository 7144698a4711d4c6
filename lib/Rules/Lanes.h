// The rules that move the lanes of vectors, and the linear ops that they use.

#ifndef AD_LIB_RULES_LANES_H
#define AD_LIB_RULES_LANES_H

#include "Dialect/RuleBuilder.h"

namespace mlir::ad {

void attachLaneRules(MLIRContext *context);

/// A primal constant that names a lane.
Value getLaneIndex(LinearBuilder &builder, int64_t lane);

// As the methods of LinearBuilder, these take and give null for zero.
Value extractLane(LinearBuilder &builder, Value tangent, Value index);
Value insertLane(LinearBuilder &builder, VectorType type, Value tangent,
                 Value lane, Value index);
/// `mask` picks from the lanes of `first` and then `second`, both of `type`.
Value shuffleLanes(LinearBuilder &builder, VectorType type, Value first,
                   Value second, ArrayRef<int32_t> mask);

} // namespace mlir::ad

#endif // AD_LIB_RULES_LANES_H
