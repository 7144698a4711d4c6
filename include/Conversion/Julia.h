// The steps before and after differentiation for LLVM IR that the Julia package
// exports. docs/julia-internals.md explains them.

#ifndef AD_CONVERSION_JULIA_H
#define AD_CONVERSION_JULIA_H

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::ad {

/// Whether the package exported `module`, and `finishJuliaModule` has not run.
bool isJuliaModule(const llvm::Module &module);

/// Rewrites Julia's intrinsics, address spaces and exception handlers into
/// plain LLVM IR and calls of known functions.
llvm::Error importJuliaModule(llvm::Module &module);

/// Defines those functions in terms of Julia's runtime.
llvm::Error finishJuliaModule(llvm::Module &module);

} // namespace mlir::ad

#endif // AD_CONVERSION_JULIA_H
