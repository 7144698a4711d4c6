// The last step of `ad-opt --emit-llvm`.

#ifndef AD_TOOLS_AD_OPT_EMITLLVM_H
#define AD_TOOLS_AD_OPT_EMITLLVM_H

#include "mlir/Pass/Pass.h"

namespace mlir::ad {

/// A pass that prints a module of the llvm dialect as LLVM IR, and empties it.
std::unique_ptr<Pass> createEmitLLVMPass(raw_ostream &output);

} // namespace mlir::ad

#endif // AD_TOOLS_AD_OPT_EMITLLVM_H
