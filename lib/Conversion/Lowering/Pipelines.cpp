// The lowerings as passes, and the pipelines that they are part of.

#include "Conversion/Lowering.h"
#include "Passes/Passes.h"
#include "Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
struct LowerLinearPass : PassWrapper<LowerLinearPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerLinearPass)

  StringRef getArgument() const override { return "ad-lower-linear"; }
  StringRef getDescription() const override {
    return "Internal: lower the ops on shadow memory";
  }
  void runOnOperation() override {
    if (failed(lowerLinearOps(getOperation())))
      signalPassFailure();
  }
};

struct LowerPass : PassWrapper<LowerPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerPass)

  StringRef getArgument() const override { return "ad-lower"; }
  StringRef getDescription() const override {
    return "Internal: lower what remains of the ad dialect after planning";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<ADDialect, cf::ControlFlowDialect>();
  }
  void runOnOperation() override {
    if (failed(lowerADOps(getOperation())))
      signalPassFailure();
  }
};

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<bool> tapeEverything{
      *this, "tape-everything",
      llvm::cl::desc(
          "Store every value that the derivative needs; recompute nothing")};
  Option<bool> check{
      *this, "check",
      llvm::cl::desc(
          "Compare each request with finite differences when it runs")};
  Option<bool> openmp{
      *this, "openmp",
      llvm::cl::desc(
          "Run parallel loops on OpenMP threads; link with -fopenmp")};
};
} // namespace

void mlir::ad::buildLowerToLLVMPipeline(OpPassManager &pm) {
  pm.addPass(createLowerToLLVMPass());
}

void mlir::ad::registerLoweringPasses() {
  PassRegistration<LowerLinearPass>();
  PassRegistration<LowerPass>();
  registerPass(createLowerToLLVMPass);
  PassPipelineRegistration<PipelineOptions>(
      "ad-pipeline", "Replace every request, then lower to the llvm dialect",
      [](OpPassManager &pm, const PipelineOptions &options) {
        pm.addPass(createDifferentiatePass(
            {.tapeEverything = options.tapeEverything,
             .threads = options.openmp ? "openmp" : "one",
             .check = options.check}));
        buildLowerToLLVMPipeline(pm);
      });
}
