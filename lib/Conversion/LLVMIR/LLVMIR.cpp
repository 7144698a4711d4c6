// The route from LLVM IR with requests to LLVM IR with derivatives.

#include "Prepare.h"

#include "Conversion/Lowering.h"
#include "Passes/Explain.h"
#include "Passes/Passes.h"
#include "Passes/Reproducer.h"
#include "Registration.h"
#include "Rules/Mpi.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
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
                       mlir::ad::internalError + "the " + what +
                           " code is invalid: " + problems);
}

static mlir::OwningOpRef<mlir::ModuleOp>
prepareAndImport(Program &program, Prepared &prepared,
                 mlir::MLIRContext &context) {
  wrapStructRules(program);
  prepared = prepare(program);
  if (program.hadError)
    return nullptr;
  expandIntrinsics(*prepared.module);
  limitTargetFeatures(program, *prepared.module);
  if (program.options.dumpPrepared)
    errs() << *prepared.module;
  if (program.hadError || failed(verify(program, *prepared.module, "prepared")))
    return nullptr;
  auto module = importPrepared(program, prepared, context);
  if (module && program.options.dumpImported)
    errs() << *module << '\n';
  if (!module || failed(mlir::ad::verifyOwnOutput(*module, "the import")))
    return nullptr;
  return module;
}

static LogicalResult differentiate(mlir::ModuleOp module,
                                   const Options &options) {
  if (options.explanation)
    mlir::ad::explainRequests(module, options.tapeEverything,
                              *options.explanation);
  mlir::PassManager differentiation(module.getContext());
  // The pass verifies its own output.
  differentiation.enableVerifier(false);
  differentiation.addPass(mlir::ad::createDifferentiatePass(
      {.tapeEverything = options.tapeEverything, .check = options.check}));
  if (failed(differentiation.run(module)))
    return failure();
  if (options.dumpDifferentiated)
    errs() << module << '\n';
  mlir::PassManager lowering(module.getContext());
  lowering.enableVerifier(false);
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
    for (Instruction &instruction : instructions(function))
      if (isa<PHINode>(instruction))
        instruction.dropLocation();
      else if (isa<CallInst>(instruction) && isa<FPMathOperator>(instruction) &&
               instruction.hasApproxFunc())
        instruction.setMetadata(mlir::ad::approximateMark,
                                MDNode::get(function.getContext(), {}));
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
                          mlir::ad::internalError + "differentiation failed");
    return failure();
  }
  return success();
}

static LogicalResult run(Program &program) {
  bool beforeLink = program.options.phase == Options::Phase::BeforeLink;
  if (!beforeLink)
    takeRepeats(program.module);
  bool resolves = hasRequests(program.module);
  if (resolves)
    splitCoroutines(program.module);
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
  if (Error problem = mlir::ad::linkMpiHelpers(program.module)) {
    program.module.getContext().emitError(toString(std::move(problem)));
    return failure();
  }
  return success();
}

static std::string getReplayFlags(const Options &options) {
  SmallVector<StringRef> words;
  if (options.tapeEverything)
    words.push_back("tape-everything");
  if (options.check)
    words.push_back("check");
  return mlir::ad::quoteForShell(words.empty()
                                     ? "--ad-pipeline"
                                     : "--ad-pipeline=" + join(words, " ")) +
         " --emit-llvm";
}

} // namespace llvm::ad

llvm::LogicalResult
mlir::ad::differentiateLLVMModule(llvm::Module &module,
                                  const LLVMIROptions &options) {
  llvm::ad::Program program(module, options);
  std::string bitcode;
  std::optional<Reproducer> reproducer;
  if (llvm::ad::hasRequests(module)) {
    llvm::raw_string_ostream stream(bitcode);
    llvm::WriteBitcodeToFile(module, stream,
                             /*ShouldPreserveUseListOrder=*/true);
    reproducer.emplace(bitcode, "bc", llvm::ad::getReplayFlags(options));
    program.saveReproducer = [&] { return reproducer->save(); };
  }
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
