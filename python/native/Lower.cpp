// Takes a program, with the functions that Python adds to it, to LLVM IR.

#include "Compile.h"
#include "Conversion/LLVMIR.h"
#include "Conversion/Lowering.h"
#include "Passes/Passes.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/Internalize.h"

namespace mlir::ad::python {

static LogicalResult addFunctions(ModuleOp module,
                                  const CompileOptions &options) {
  if (options.additions.empty())
    return success();
  Block added;
  if (failed(parseSourceString(
          options.additions, &added,
          ParserConfig(module.getContext(), /*verifyAfterParse=*/false))))
    return failure();
  Operation *anchor = module.lookupSymbol(options.anchor);
  Location location = anchor ? anchor->getLoc() : module.getLoc();
  added.walk([&](Operation *op) {
    op->setLoc(location);
    for (Region &region : op->getRegions())
      for (BlockArgument argument : region.getArguments())
        argument.setLoc(location);
  });
  module.getBody()->getOperations().splice(module.getBody()->end(),
                                           added.getOperations());
  return verify(module);
}

/// Whether code for the triple can run here. No triple means this machine.
static LogicalResult checkTarget(StringRef named, llvm::TargetMachine &machine,
                                 Report &report) {
  const llvm::Triple &host = machine.getTargetTriple();
  llvm::Triple triple(named);
  if (named.empty() ||
      (triple.getArch() == host.getArch() &&
       (triple.isOSUnknown() || triple.getOS() == host.getOS())))
    return success();
  return report.error("the module is for " + named + ", but this machine is " +
                      host.str());
}

static std::unique_ptr<llvm::Module> lowerMLIR(Program &program,
                                               const CompileOptions &options,
                                               llvm::TargetMachine &machine,
                                               llvm::LLVMContext &context,
                                               Report &report) {
  OwningOpRef<ModuleOp> owner = program.copyMLIR(report);
  ModuleOp module = *owner;
  if (failed(addFunctions(module, options)))
    return nullptr;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (llvm::is_contained(options.entries, function.getName()))
      function.setPublic();
    else
      function.setPrivate();
  }
  // The export folds sizes and picks alignments by the layout.
  if (!module->hasAttr("llvm.data_layout") && !module.getDataLayoutSpec())
    module->setAttr(
        "llvm.data_layout",
        StringAttr::get(module.getContext(),
                        machine.createDataLayout().getStringRepresentation()));

  PassManager differentiation(module.getContext());
  differentiation.addPass(createSymbolDCEPass());
  if (options.explanation)
    differentiation.addPass(createExplainPass(*options.explanation));
  differentiation.addPass(createDifferentiatePass());
  PassManager lowering(module.getContext());
  buildLowerToLLVMPipeline(lowering);
  if (failed(differentiation.run(module)) ||
      failed(insertChecks(module, options.checkShapes)) ||
      failed(lowering.run(module)))
    return nullptr;
  return translateModuleToLLVMIR(module, context);
}

static LogicalResult addFunctions(llvm::Module &module, StringRef additions,
                                  Report &report) {
  if (additions.empty())
    return success();
  // The module may have this marker already, so the text cannot declare it.
  module.getOrInsertGlobal("enzyme_const",
                           llvm::Type::getInt32Ty(module.getContext()));
  size_t before = module.size();
  llvm::SMDiagnostic diagnostic;
  if (llvm::parseAssemblyInto({additions, "<request>"}, &module,
                              /*Index=*/nullptr, diagnostic)) {
    report.add(diagnostic);
    return failure();
  }
  for (llvm::Function &added : llvm::drop_begin(module, before))
    for (llvm::Instruction &instruction : llvm::instructions(added))
      if (auto *call = dyn_cast<llvm::CallInst>(&instruction))
        call->setCallingConv(call->getCalledFunction()->getCallingConv());
  return success();
}

static void compileForHost(llvm::Module &module, llvm::TargetMachine &machine) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.removeFnAttr("tune-cpu");
    function.addFnAttr("target-cpu", machine.getTargetCPU());
    function.addFnAttr("target-features", machine.getTargetFeatureString());
    // A large frame must fault at the end of the stack, not land beyond it.
    function.addFnAttr("probe-stack", "inline-asm");
    // Clang's -O0 would override the engine's level.
    if (function.hasOptNone()) {
      function.removeFnAttr(llvm::Attribute::OptimizeNone);
      function.removeFnAttr(llvm::Attribute::NoInline);
    }
  }
}

/// Leaves the entries, and the registrations of rules, as the only roots.
static void internalize(llvm::Module &module, const CompileOptions &options) {
  for (const std::string &name : options.entries)
    if (llvm::Function *entry = module.getFunction(name))
      entry->setLinkage(llvm::GlobalValue::ExternalLinkage);
  llvm::internalizeModule(module, [&](const llvm::GlobalValue &symbol) {
    return symbol.getName().contains("enzyme_") ||
           llvm::is_contained(options.entries, symbol.getName());
  });
}

std::unique_ptr<llvm::Module> lowerToLLVM(Program &program,
                                          const CompileOptions &options,
                                          llvm::TargetMachine &machine,
                                          llvm::LLVMContext &context,
                                          Report &report) {
  std::unique_ptr<llvm::Module> module =
      program.isLLVM() ? program.copyLLVM(context, report)
                       : lowerMLIR(program, options, machine, context, report);
  if (!module ||
      failed(checkTarget(module->getTargetTriple().str(), machine, report)) ||
      (program.isLLVM() &&
       failed(addFunctions(*module, options.additions, report))))
    return nullptr;
  compileForHost(*module, machine);
  internalize(*module, options);
  runLLVMPasses(*module, "globaldce", machine);
  if (failed(differentiateLLVMModule(*module,
                                     {.explanation = options.explanation})))
    return nullptr;
  runLLVMPasses(*module,
                "globaldce,inferattrs,function(sroa,instsimplify,adce)",
                machine);
  return module;
}

} // namespace mlir::ad::python
