// The entries of the Rust table that change a body instead of replacing it.

#ifndef AD_CONVERSION_LLVMIR_RUSTLIBRARY_H
#define AD_CONVERSION_LLVMIR_RUSTLIBRARY_H

#include "Program.h"

namespace llvm::ad {

/// Marks the functions that stop gradients as inactive, and gives reallocation
/// a model.
void describeRustLibrary(Program &program);

/// `vec![x; n]` allocates zeroed memory if `x` is zero, and so forgets that it
/// was `x`. In the promoted `copy` of `original`, only a constant passes that
/// test.
void disableZeroTests(const Function &original, Function &copy);

/// Erases the calls by which the crate describes roots. Gives the text of the
/// first: a function's name, then a name for each argument, with commas
/// between.
StringRef takeDescription(Function &copy);

/// A derivative is compiled for one instruction set, so code that picks a
/// kernel at run time must find only the features that the whole program may
/// assume. Gives the contents of `variable` that say so, or null for any other
/// variable.
Constant *getBaselineFeatures(const GlobalVariable &variable);

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_RUSTLIBRARY_H
