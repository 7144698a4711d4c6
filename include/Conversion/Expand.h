// Rewrites the composite ops of the array dialects in terms of simpler ones.

#ifndef AD_CONVERSION_EXPAND_H
#define AD_CONVERSION_EXPAND_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// Leaves only the forms that have derivative rules. `functions` are the
/// structured copies that one request reaches.
void expandForRules(ArrayRef<func::FuncOp> functions);

/// Replaces each `memref.alloca_scope` with its body, which restores the stack.
void inlineAllocaScopes(Operation *root);

/// Replaces the ops that upstream neither bufferizes nor lowers.
void expandForLowering(ModuleOp module);

} // namespace mlir::ad

#endif // AD_CONVERSION_EXPAND_H
