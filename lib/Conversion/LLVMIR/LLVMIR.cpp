// The route from LLVM IR with requests to LLVM IR with derivatives.

#include "Prepare.h"

#include "Conversion/Lowering.h"
#include "Passes/Passes.h"
#include "Registration.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Verifier.h"

namespace llvm::ad {

static LogicalResult verify(Program &program, Module &module, StringRef what) {
  std::string problems;
  raw_string_ostream stream(problems);
  bool brokenDebugInfo = false;
  bool broken = verifyModule(module, &stream, &brokenDebugInfo);
  if (brokenDebugInfo)
    StripDebugInfo(module);
  if (!broken)
    return success();
  return program.error(program.stubs.front().site,
                       "internal error in mlir-ad: the " + what +
                           " code is invalid: " + problems);
}

static mlir::OwningOpRef<mlir::ModuleOp>
prepareAndImport(Program &program, Prepared &prepared,
                 mlir::MLIRContext &context) {
  wrapStructRules(program);
  prepared = prepare(program);
  expandIntrinsics(*prepared.module);
  if (program.options.dumpPrepared)
    errs() << *prepared.module;
  if (program.hadError || failed(verify(program, *prepared.module, "prepared")))
    return nullptr;
  auto module = importPrepared(program, prepared, context);
  if (module && program.options.dumpImported)
    errs() << *module << '\n';
  if (!module || failed(mlir::verify(*module)))
    return nullptr;
  return module;
}

static LogicalResult differentiate(mlir::ModuleOp module,
                                   const Options &options) {
  mlir::PassManager differentiation(module.getContext());
  differentiation.addPass(mlir::ad::createDifferentiatePass(
      {.tapeEverything = options.tapeEverything}));
  if (failed(differentiation.run(module)))
    return failure();
  if (options.dumpDifferentiated)
    errs() << module << '\n';
  mlir::PassManager lowering(module.getContext());
  mlir::ad::buildLowerToLLVMPipeline(lowering);
  return lowering.run(module);
}

static LogicalResult defineStubs(Program &program) {
  mlir::DialectRegistry registry;
  mlir::ad::registerAD(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &found) {
    forwardDiagnostic(program, found);
  });

  Prepared prepared;
  auto module = prepareAndImport(program, prepared, context);
  if (!module || failed(differentiate(*module, program.options)))
    return failure();
  std::unique_ptr<Module> generated =
      mlir::translateModuleToLLVMIR(*module, program.module.getContext(), "ad",
                                    /*disableVerification=*/true);
  if (!generated)
    return failure();

  // Block arguments still have the scopes of the functions they were copied
  // from.
  for (Function &function : *generated)
    for (BasicBlock &block : function)
      for (PHINode &phi : block.phis())
        phi.dropLocation();
  if (program.options.dumpGenerated)
    errs() << *generated;
  if (program.hadError || failed(verify(program, *generated, "generated")))
    return failure();
  linkBack(program, *generated, prepared.originals);
  return success();
}

static LogicalResult resolveRequests(Program &program) {
  if (failed(lowerRequests(program)))
    return failure();
  if (program.options.phase == Options::Phase::Link && !program.stubs.empty() &&
      failed(checkNothingWasInlined(program)))
    return failure();
  if (!program.stubs.empty() && failed(defineStubs(program))) {
    if (!program.hadError)
      (void)program.error(program.stubs.front().site,
                          "internal error in mlir-ad: differentiation failed");
    return failure();
  }
  return success();
}

static LogicalResult run(Program &program) {
  bool beforeLink = program.options.phase == Options::Phase::BeforeLink;
  if (!beforeLink)
    takeRepeats(program.module);
  bool resolves = hasRequests(program.module);
  if (resolves || beforeLink)
    collectAnnotations(program);
  // A second run of the pass before the link must leave the twins as they are.
  collectTwins(program);
  if (beforeLink && !program.twins.empty())
    return success();
  resolves &= !beforeLink || !needsOtherFiles(program);
  if (resolves && failed(resolveRequests(program)))
    return failure();
  dropTwins(program);
  program.eraseUnusedHelpers();
  if (resolves)
    defineMarkers(program.module);
  if (beforeLink) {
    offerRepeats(program);
    keepUntilLink(program);
  }
  return success();
}

} // namespace llvm::ad

llvm::LogicalResult
mlir::ad::differentiateLLVMModule(llvm::Module &module,
                                  const LLVMIROptions &options) {
  llvm::ad::Program program(module, options);
  return llvm::ad::run(program);
}

mlir::OwningOpRef<mlir::ModuleOp>
mlir::ad::importLLVMRequests(llvm::Module &module, MLIRContext &context,
                             const LLVMIROptions &options) {
  llvm::ad::Program program(module, options);
  llvm::ad::collectAnnotations(program);
  llvm::ad::collectTwins(program);
  if (failed(llvm::ad::lowerRequests(program)))
    return nullptr;
  if (program.stubs.empty())
    return ModuleOp::create(UnknownLoc::get(&context));
  llvm::ad::Prepared prepared;
  return llvm::ad::prepareAndImport(program, prepared, context);
}
