// The parts of the tables of known functions, and what they share. As in
// KnownFunctions.h, a null `call` matches by name alone.

#ifndef AD_LIB_RULES_LIBRARYTABLES_H
#define AD_LIB_RULES_LIBRARYTABLES_H

#include "Rules/KnownFunctions.h"

namespace mlir::ad {

/// `name` has no suffix for its precision.
std::optional<KnownFunction> lookupComplexFunction(StringRef name,
                                                   Operation *call);
/// `name` is what follows `llvm.x86.`.
std::optional<KnownFunction> lookupX86Intrinsic(StringRef name,
                                                Operation *call);
std::optional<KnownFunction> lookupX86MaskedAccess(Operation *call);
/// Functions that read input into memory, or copy or fill it.
std::optional<KnownFunction> lookupMemoryWriter(StringRef name,
                                                Operation *call);

std::optional<KnownFunction> lookupBlasFunction(StringRef name,
                                                Operation *call);
void attachBlasTransposes(MLIRContext *context);
void attachAssemblyRule(MLIRContext *context);

/// A value that holds one member of what a call returns.
struct Leaf {
  int64_t position;
  Value value;
};
using Leaves = SmallVector<Leaf, 2>;

/// The results of `call`; for a flat aggregate, the values extracted from it.
/// Fails if an aggregate has any other use.
std::optional<Leaves> getResultLeaves(Operation *call);

/// The types of the results of `call`, or of the members of its aggregate.
SmallVector<Type> getResultLeafTypes(Operation *call);

/// One member of what `call` returns, in the function being built.
Value getPrimalLeaf(RuleBuilder &builder, Operation *call, int64_t position);

/// Whether the operands of `call` begin with the given kinds: `p` for a
/// pointer, `i` for an integer.
bool hasOperands(Operation *call, StringRef kinds);

/// The rule of a call whose results have derivative zero, and which writes
/// nothing.
KnownFunction getConstantFunction();

} // namespace mlir::ad

#endif // AD_LIB_RULES_LIBRARYTABLES_H
