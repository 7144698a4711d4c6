// Undoing the optional values by which an iterator ends its loop.
//
// `next` picks a pointer or null, and the loop then tests for null. Once that
// test is the condition of the pick, the loop has a trip count.

#ifndef AD_CONVERSION_LLVMIR_OPTIONALS_H
#define AD_CONVERSION_LLVMIR_OPTIONALS_H

#include "llvm/IR/Instruction.h"
#include "llvm/IR/PassManager.h"

namespace llvm::ad {

/// Whether the instruction only promises that a pointer is not null.
bool assumesNonNull(const Instruction &instruction);

/// Replaces tests of which alternative a value is. Returns whether it did.
bool foldOptionalTests(Function &function, FunctionAnalysisManager &analyses);

/// Where a branch has decided the condition of a select, uses the chosen value.
void foldDecidedSelects(Function &function, FunctionAnalysisManager &analyses);

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_OPTIONALS_H
