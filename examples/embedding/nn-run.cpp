// Differentiates a program that uses the nn dialect, and runs its functions
// @value, @forward, @reverse and @second at a point.

#include "NN.h"

#include "Conversion/Lowering.h"
#include "Passes/Passes.h"
#include "Registration.h"
#include "mlir/ExecutionEngine/ExecutionEngine.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;

static LogicalResult compile(ModuleOp module) {
  PassManager differentiation(module.getContext());
  differentiation.addPass(ad::createDifferentiatePass());
  if (failed(differentiation.run(module)))
    return failure();
  // The derivatives still hold nn ops, for the compiler's own passes to treat.
  nn::lower(module);
  PassManager lowering(module.getContext());
  ad::buildLowerToLLVMPipeline(lowering);
  return lowering.run(module);
}

static llvm::Error run(ModuleOp module, double x) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto engine = ExecutionEngine::create(module);
  if (!engine)
    return engine.takeError();
  for (const char *name : {"value", "forward", "reverse", "second"}) {
    double result = 0;
    void *arguments[] = {&x, &result};
    if (llvm::Error error = (*engine)->invokePacked(name, arguments))
      return error;
    llvm::outs() << llvm::format("%-8s %.12f\n", name, result);
  }
  return llvm::Error::success();
}

int main(int argc, char **argv) {
  double x = 0;
  if (argc != 3 || StringRef(argv[2]).getAsDouble(x)) {
    llvm::errs() << "usage: nn-run PROGRAM.mlir NUMBER\n";
    return 2;
  }
  DialectRegistry registry;
  ad::registerAD(registry);
  nn::registerDialect(registry);
  MLIRContext context(registry);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics(sources, &context);

  auto module = parseSourceFile<ModuleOp>(argv[1], sources, &context);
  if (!module || failed(compile(*module)))
    return 1;
  if (llvm::Error error = run(*module, x)) {
    llvm::errs() << "error: " << toString(std::move(error)) << "\n";
    return 1;
  }
  return 0;
}
