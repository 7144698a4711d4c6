// From the ad dialect to upstream dialects, and from those to the llvm dialect.

#ifndef AD_CONVERSION_LOWERING_H
#define AD_CONVERSION_LOWERING_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class OpPassManager;
} // namespace mlir

namespace mlir::ad {

/// Replaces `ad.load`, `ad.store`, `ad.accumulate`, `ad.copy`, `ad.mirror` and
/// `ad.require` under `root`, and drops the `ad.linear` marks. The result is
/// structured code that can be differentiated again; it may hold `ad.fail`.
LogicalResult lowerLinearOps(Operation *root);

/// Replaces every op of the ad dialect, emits the helpers that the result
/// calls, and drops all `ad.*` attributes. Requests and the ops that tape
/// planning removes are errors here.
LogicalResult lowerADOps(ModuleOp module);

/// Adds the passes that take a module from upstream dialects to the llvm
/// dialect alone, ready for `translateModuleToLLVMIR`.
void buildLowerToLLVMPipeline(OpPassManager &pm);

/// Registers the lowerings above as `ad-lower-linear`, `ad-lower` and
/// `ad-lower-to-llvm`, and differentiation followed by them as `ad-pipeline`.
void registerLoweringPasses();

} // namespace mlir::ad

#endif // AD_CONVERSION_LOWERING_H
