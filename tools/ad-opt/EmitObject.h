// Compiling LLVM IR to an object file for this machine.

#ifndef AD_TOOLS_AD_OPT_EMITOBJECT_H
#define AD_TOOLS_AD_OPT_EMITOBJECT_H

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace mlir::ad {

/// Optimises `module` for this processor, and writes position-independent code.
llvm::Error emitObject(llvm::Module &module, llvm::raw_ostream &output);

} // namespace mlir::ad

#endif // AD_TOOLS_AD_OPT_EMITOBJECT_H
