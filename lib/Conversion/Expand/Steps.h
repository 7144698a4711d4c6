// The expansions of each dialect. A step replaces its op or leaves it alone;
// the ops that it makes are visited in turn.

#ifndef AD_LIB_CONVERSION_EXPAND_STEPS_H
#define AD_LIB_CONVERSION_EXPAND_STEPS_H

#include "Rules/Arrays.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::ad::expand {

/// Who is to read the result.
enum class Purpose : uint8_t { Rules, Lowering };

/// The values that replace an op's results, or nothing if the op stays.
using Replacement = std::optional<SmallVector<Value>>;

inline Replacement replaceWith(ValueRange values) {
  return SmallVector<Value>(values);
}

/// The calls of each function.
using Callers = DenseMap<Operation *, SmallVector<func::CallOp>>;

Replacement expandLinalgOp(ImplicitLocOpBuilder &b, Operation *op,
                           Purpose purpose, const Callers &callers);
Replacement expandTensorOp(ImplicitLocOpBuilder &b, Operation *op,
                           Purpose purpose);
Replacement expandVectorOp(ImplicitLocOpBuilder &b, Operation *op,
                           Purpose purpose);

/// Builds a `linalg.generic` that computes each element of `init` from its
/// indices, with `b` placed in the body while `element` runs.
Value buildElements(ImplicitLocOpBuilder &b, Value init,
                    function_ref<Value(ValueRange indices)> element);

/// Copies the ops of `block` to the builder's position, and gives its results.
SmallVector<Value> inlineBlock(OpBuilder &b, Block &block,
                               ValueRange arguments);

} // namespace mlir::ad::expand

#endif // AD_LIB_CONVERSION_EXPAND_STEPS_H
