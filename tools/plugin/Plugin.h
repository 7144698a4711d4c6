// What the parts of the compiler plugin share.

#ifndef AD_TOOLS_PLUGIN_PLUGIN_H
#define AD_TOOLS_PLUGIN_PLUGIN_H

#include "llvm/IR/PassManager.h"

namespace llvm {
class PassBuilder;
} // namespace llvm

namespace mlir::ad {

/// Adds the pass to the default pipelines, and under its name.
void registerPluginCallbacks(llvm::PassBuilder &builder);

/// Lets the vectorisers use vector math in generated code.
struct VectorMathPass : llvm::PassInfoMixin<VectorMathPass> {
  llvm::PreservedAnalyses run(llvm::Function &function,
                              llvm::FunctionAnalysisManager &);
};

/// Adds prefetches of the tape to the vectorised loops of generated code.
struct PrefetchPass : llvm::PassInfoMixin<PrefetchPass> {
  llvm::PreservedAnalyses run(llvm::Function &function,
                              llvm::FunctionAnalysisManager &analyses);
};

/// The two options of Enzyme that have an effect: `-enzyme-enable` and
/// `-enzyme-print`.
bool isPluginEnabled();
bool isPrintingRequested();

} // namespace mlir::ad

#endif // AD_TOOLS_PLUGIN_PLUGIN_H
