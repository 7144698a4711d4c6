// Reading the input of ad-opt, which is MLIR or LLVM IR, as text or binary.

#ifndef AD_TOOLS_AD_OPT_INPUT_H
#define AD_TOOLS_AD_OPT_INPUT_H

#include "llvm/IR/Module.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::ad {

/// Reads a file, or standard input for "-". Text comes back as UTF-8 without a
/// byte order mark. Prints an error and returns null on failure.
std::unique_ptr<llvm::MemoryBuffer> readInput(llvm::StringRef path);

/// Whether the content is LLVM IR rather than MLIR.
bool isLLVMIR(llvm::MemoryBufferRef input);

/// Parses and verifies LLVM IR. Prints an error and returns null on failure.
std::unique_ptr<llvm::Module> parseLLVMIR(llvm::MemoryBufferRef input,
                                          llvm::LLVMContext &context);

} // namespace mlir::ad

#endif // AD_TOOLS_AD_OPT_INPUT_H
