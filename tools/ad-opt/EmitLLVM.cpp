// Prints a module of the llvm dialect as LLVM IR.

#include "EmitLLVM.h"
#include "Rules/Mpi.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;

/// The export folds sizes and picks alignments, so it needs the layout that the
/// code will run with. A module that names no target is for this machine.
static void setDefaultTarget(ModuleOp module) {
  constexpr StringLiteral tripleName = "llvm.target_triple";
  constexpr StringLiteral layoutName = "llvm.data_layout";
  if (module->hasAttr(layoutName) || module.getDataLayoutSpec())
    return;
  Builder b(module);
  auto named = module->getAttrOfType<StringAttr>(tripleName);
  llvm::Triple triple(named && !named.empty()
                          ? named.str()
                          : llvm::sys::getDefaultTargetTriple());
  module->setAttr(tripleName, b.getStringAttr(triple.str()));
  if (triple.getArch() != llvm::Triple::UnknownArch)
    module->setAttr(layoutName, b.getStringAttr(triple.computeDataLayout()));
}

namespace {
struct EmitLLVMPass : PassWrapper<EmitLLVMPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmitLLVMPass)

  explicit EmitLLVMPass(raw_ostream &output) : output(output) {}

  void runOnOperation() override {
    ModuleOp module = getOperation();
    setDefaultTarget(module);
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> exported =
        translateModuleToLLVMIR(module, context);
    if (!exported) {
      emitError(module.getLoc(), "cannot translate the module to LLVM IR");
      return signalPassFailure();
    }
    if (llvm::Error problem = ad::linkMpiHelpers(*exported)) {
      emitError(module.getLoc(), llvm::toString(std::move(problem)));
      return signalPassFailure();
    }
    output << *exported;
    // The driver goes on to print the MLIR, which nobody reads.
    module.getBody()->clear();
  }

  raw_ostream &output;
};
} // namespace

std::unique_ptr<Pass> mlir::ad::createEmitLLVMPass(raw_ostream &output) {
  return std::make_unique<EmitLLVMPass>(output);
}
