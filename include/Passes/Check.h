// The checking mode: comparing requests with finite differences at run time.

#ifndef AD_PASSES_CHECK_H
#define AD_PASSES_CHECK_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

namespace attr {
/// Unit, on a request: its first argument is the address of the result.
inline constexpr StringLiteral resultFirst = "ad.result_first";
} // namespace attr

/// Puts a check, which has a request of its own, before each request.
LogicalResult insertChecks(ModuleOp module);

/// Once no request is left: lets the checks see which memory a function uses.
void watchCheckedMemory(ModuleOp module);

} // namespace mlir::ad

#endif // AD_PASSES_CHECK_H
