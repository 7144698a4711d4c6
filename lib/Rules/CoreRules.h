// The rules of memory, integers, calls and control flow, and what they share.

#ifndef AD_LIB_RULES_CORERULES_H
#define AD_LIB_RULES_CORERULES_H

#include "Dialect/StageAttributes.h"
#include "Rules/Rules.h"

namespace mlir::ad {

void attachADRules(MLIRContext *context);
void attachArithIntegerRules(MLIRContext *context);
void attachFuncRules(MLIRContext *context);
void attachLLVMCallRules(MLIRContext *context);
void attachLLVMIntegerRules(MLIRContext *context);
void attachMemRefRules(MLIRContext *context);
void attachPointerRules(MLIRContext *context);
void attachSCFRules(MLIRContext *context);

template <typename Builder>
SmallVector<Value> primalsOf(Builder &b, ValueRange values) {
  return llvm::map_to_vector(values,
                             [&](Value each) { return b.primal(each); });
}

/// Builds `op` again, on the shadows of the operands that are memory and the
/// primals of the others.
Operation *repeatOnShadows(RuleBuilder &b, Operation *op);

/// The rule of an op whose results are views of, or offsets into, its operands.
LogicalResult linearizeView(RuleBuilder &b, Operation *op);

/// Frees the shadow of `memory` as `op` frees `memory`.
void freeShadow(RuleBuilder &b, Operation *op, Value memory);

/// Stops the program if the allocation of `shadow` has failed.
void checkAllocated(RuleBuilder &b, Value shadow, Value bytes);

/// Marks `allocation` as the shadow of `memory`, and zeroes its `bytes` bytes.
void adoptShadow(RuleBuilder &b, Value memory, Operation *allocation,
                 unsigned sizeOperand, uint64_t alignment);

/// The values that an integer may have, as far as its expression shows.
Offsets possibleValues(Value index, unsigned depth = 0);

/// Widens a size to i64.
Value asBytes(RuleBuilder &b, Value size);

/// The rule of a region op that runs at most one of its blocks.
LogicalResult linearizeChoice(RuleBuilder &b, Operation *op);

} // namespace mlir::ad

#endif // AD_LIB_RULES_CORERULES_H
