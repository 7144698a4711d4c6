// The steps that the lowerings of Conversion/Lowering.h are made of.

#ifndef AD_CONVERSION_LOWERING_STEPS_H
#define AD_CONVERSION_LOWERING_STEPS_H

#include "Dialect/AD.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::ad {
class Runtime;

// From the ad dialect. Each replaces the op that it is given.

LogicalResult lowerBlockOp(CopyOp op, Runtime &runtime);
LogicalResult lowerBlockOp(MirrorOp op, Runtime &runtime);
/// Takes any op of the tape that remains after planning.
LogicalResult lowerTapeOp(Operation *op, Runtime &runtime);
LogicalResult lowerGuard(GuardOp op);
LogicalResult lowerInvoke(InvokeOp op, Runtime &runtime);

// To the llvm dialect, in the order in which they run.

using PipelineRunner = function_ref<LogicalResult(OpPassManager &)>;

/// Replaces tensors with buffers, and frees those buffers.
LogicalResult bufferizeTensors(ModuleOp module, PipelineRunner run);
/// Moves fixed-size `memref.alloca`s out of the loops that scope them.
void hoistScopedAllocas(ModuleOp module);
/// Notes on each call in a lowered `ad.invoke` where it unwinds to.
void markUnwindingCalls(ModuleOp module);
/// Replaces scf with cf.
LogicalResult lowerStructuredControlFlow(ModuleOp module);
/// Replaces the math ops that have no exact LLVM intrinsic with calls of libm.
LogicalResult lowerMathToLibm(ModuleOp module);
/// Turns the calls that `markUnwindingCalls` marked into invokes.
void connectUnwindingCalls(ModuleOp module);
/// Moves fixed-size `llvm.alloca`s to the entry block where that is safe.
void hoistStaticAllocas(ModuleOp module);
/// Gives each function with debug locations a subprogram of its own.
void repairDebugScopes(ModuleOp module);
/// The pass that runs the steps above.
std::unique_ptr<Pass> createLowerToLLVMPass();

} // namespace mlir::ad

#endif // AD_CONVERSION_LOWERING_STEPS_H
