// What the two expansions of `ad.autodiff` share.

#ifndef AD_LIB_PASSES_AUTODIFF_H
#define AD_LIB_PASSES_AUTODIFF_H

#include "Dialect/AD.h"

namespace mlir::ad {

/// A zeroed buffer with the type and the strides of `memory`.
Value createAutodiffShadow(ImplicitLocOpBuilder &b, Value memory);
void freeAutodiffShadow(ImplicitLocOpBuilder &b, Value shadow);

/// Widens or narrows a float to `type`.
Value convertFloat(ImplicitLocOpBuilder &b, Value value, Type type);

/// Gives the results of `op` from one tape, which a loop replays for each float
/// of the arguments if `byColumns`, else for each float of the results.
SmallVector<Value> buildJacobianLoops(AutodiffOp op, FunctionOpInterface callee,
                                      bool byColumns);

} // namespace mlir::ad

#endif // AD_LIB_PASSES_AUTODIFF_H
