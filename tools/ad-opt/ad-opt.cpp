// The ad-opt driver: mlir-opt with the ad dialect, and with LLVM IR in and out.

#include "Conversion/Julia.h"
#include "Conversion/LLVMIR.h"
#include "Conversion/Lowering.h"
#include "Conversion/Structure.h"
#include "EmitLLVM.h"
#include "EmitObject.h"
#include "Input.h"
#include "Passes/Explain.h"
#include "Passes/Passes.h"
#include "Passes/Reproducer.h"
#include "Registration.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Import.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ToolOutputFile.h"
#include "llvm/Support/WithColor.h"

using namespace mlir;
using namespace mlir::ad;
namespace cl = llvm::cl;

namespace {
/// What the passes on the command line ask for.
struct Plan {
  bool differentiates = false;
  bool tapeEverything = false;
  bool check = false;
  bool endsLowered = false;
  /// Whether there is a single stage of differentiation among them.
  bool hasStages = false;
  /// Whether there is any pass but those of `--ad-pipeline`.
  bool hasOthers = false;
  /// Flags that ask for the same.
  std::string flags;
};

class Driver {
public:
  Driver(DialectRegistry &registry, raw_ostream &output, bool emitLLVM,
         bool importRequests)
      : registry(registry), config(MlirOptMainConfig::createFromCLOptions()),
        output(output), emitLLVM(emitLLVM), importRequests(importRequests) {}

  LogicalResult run(std::unique_ptr<llvm::MemoryBuffer> input);
  /// Also explains the requests. If a flag asks for that and no pass
  /// differentiates, the explanation is the output.
  LogicalResult explain(std::unique_ptr<llvm::MemoryBuffer> input,
                        StringRef path, bool byFlag);

private:
  LogicalResult readPlan();
  LogicalResult runOnMLIR(std::unique_ptr<llvm::MemoryBuffer> input);
  LogicalResult runOnLLVMIR(llvm::MemoryBufferRef input);

  DialectRegistry &registry;
  MlirOptMainConfig config;
  raw_ostream &output;
  bool emitLLVM, importRequests;
  Plan plan;
  Explanation *explanation = nullptr;
};

/// Prints LLVM's diagnostics as compilers do, under the input's name if they
/// have no location.
struct DiagnosticPrinter : llvm::DiagnosticHandler {
  explicit DiagnosticPrinter(StringRef input) : input(input) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() == llvm::DS_Remark)
      return false;
    std::string place = input.str(), message;
    llvm::raw_string_ostream stream(message);
    if (const auto *own = dyn_cast<llvm::DiagnosticInfoUnsupported>(&info)) {
      if (own->isLocationAvailable())
        place = own->getLocationStr();
      stream << own->getMessage();
    } else {
      llvm::DiagnosticPrinterRawOStream printer(stream);
      info.print(printer);
    }
    llvm::errs() << place << ": "
                 << llvm::LLVMContext::getDiagnosticMessagePrefix(
                        info.getSeverity())
                 << ": " << message << "\n";
    return true;
  }

  StringRef input;
};
} // namespace

LogicalResult Driver::readPlan() {
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  PassManager passes(&context, ModuleOp::getOperationName(),
                     PassManager::Nesting::Implicit);
  if (failed(
          MlirOptMainConfig(config).dumpPassPipeline(false).setupPassPipeline(
              passes)))
    return failure();
  std::string pipeline = "--pass-pipeline=";
  llvm::raw_string_ostream spelled(pipeline);
  passes.printAsTextualPipeline(spelled);
  plan.flags = quoteForShell(pipeline) + (emitLLVM ? " --emit-llvm" : "");
  for (Pass &pass : passes.getPasses()) {
    StringRef name = pass.getArgument();
    plan.endsLowered = name == "ad-lower-to-llvm";
    if (name == "ad-differentiate") {
      std::string text;
      llvm::raw_string_ostream stream(text);
      pass.printAsTextualPipeline(stream);
      plan.differentiates = true;
      plan.tapeEverything = StringRef(text).contains("tape-everything=true");
      plan.check = StringRef(text).contains("check=true");
    } else if (!plan.endsLowered) {
      plan.hasOthers = true;
      plan.hasStages |= name.starts_with("ad-") && !plan.differentiates;
    }
  }
  return success();
}

LogicalResult Driver::runOnMLIR(std::unique_ptr<llvm::MemoryBuffer> input) {
  Reproducer reproducer(input->getBuffer(), "mlir", plan.flags);
  MlirOptMainConfig extended = config;
  extended.setPassPipelineSetupFn([&](PassManager &passes) {
    if (failed(config.setupPassPipeline(passes)))
      return failure();
    passes.getContext()->getDiagEngine().registerHandler(
        [&](Diagnostic &found) {
          if (StringRef(found.str()).starts_with(internalError))
            found.attachNote(UnknownLoc::get(passes.getContext()))
                << reproducer.save();
          // The usual handler prints it.
          return failure();
        });
    if (!emitLLVM)
      return success();
    if (!plan.endsLowered)
      buildLowerToLLVMPipeline(passes);
    passes.addPass(createEmitLLVMPass(output));
    return success();
  });
  return MlirOptMain(emitLLVM ? llvm::nulls() : output,
                     llvm::MemoryBuffer::getMemBuffer(*input), registry,
                     extended);
}

/// LLVM's readers trust their input, and can crash on a damaged file. Nothing
/// that they have touched is safe to use or destroy after that.
static std::unique_ptr<llvm::Module> parseOrExit(llvm::MemoryBufferRef input,
                                                 llvm::LLVMContext &context) {
  std::unique_ptr<llvm::Module> module;
  llvm::CrashRecoveryContext::Enable();
  if (!llvm::CrashRecoveryContext().RunSafely(
          [&] { module = parseLLVMIR(input, context); })) {
    llvm::WithColor::error(llvm::errs(), input.getBufferIdentifier())
        << "the input is damaged, and LLVM cannot read it; generate it again\n";
    std::_Exit(EXIT_FAILURE);
  }
  llvm::CrashRecoveryContext::Disable();
  return module;
}

static LogicalResult report(StringRef input, llvm::Error error) {
  if (!error)
    return success();
  llvm::WithColor::error(llvm::errs(), input)
      << toString(std::move(error)) << "\n";
  return failure();
}

LogicalResult Driver::runOnLLVMIR(llvm::MemoryBufferRef input) {
  StringRef name = input.getBufferIdentifier();
  llvm::LLVMContext llvmContext;
  llvmContext.setDiagnosticHandler(std::make_unique<DiagnosticPrinter>(name));
  std::unique_ptr<llvm::Module> module = parseOrExit(input, llvmContext);
  if (!module)
    return failure();
  bool fromJulia = isJuliaModule(*module);
  if (fromJulia && failed(report(name, importJuliaModule(*module))))
    return failure();

  // Requests are resolved in LLVM IR itself, so that the rest of the program
  // loses nothing to a round trip through MLIR.
  bool requestsOnly = importRequests || plan.hasStages;
  LLVMIROptions options;
  options.tapeEverything = plan.tapeEverything;
  options.check = plan.check;
  options.explanation = explanation;
  if (plan.differentiates && !requestsOnly &&
      (failed(differentiateLLVMModule(*module, options)) ||
       (fromJulia && failed(report(name, finishJuliaModule(*module))))))
    return failure();
  if (emitLLVM && !plan.hasOthers && !requestsOnly) {
    output << *module;
    return success();
  }

  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  OwningOpRef<ModuleOp> imported =
      requestsOnly
          ? importLLVMRequests(*module, context, options)
          : translateLLVMIRToModule(std::move(module), &context,
                                    /*emitExpensiveWarnings=*/false,
                                    /*dropDICompositeTypeElements=*/true);
  if (!imported)
    return failure();
  // Upstream's driver takes only a buffer.
  std::string text;
  llvm::raw_string_ostream stream(text);
  imported->print(stream, OpPrintingFlags().enableDebugInfo());
  return runOnMLIR(llvm::MemoryBuffer::getMemBuffer(text, "<imported>"));
}

LogicalResult Driver::run(std::unique_ptr<llvm::MemoryBuffer> input) {
  if (!input || failed(readPlan()))
    return failure();
  return isLLVMIR(*input) ? runOnLLVMIR(*input) : runOnMLIR(std::move(input));
}

LogicalResult Driver::explain(std::unique_ptr<llvm::MemoryBuffer> input,
                              StringRef path, bool byFlag) {
  if (!input || failed(readPlan()))
    return failure();
  std::string name = input->getBufferIdentifier().str();
  Explanation report;
  report.sources[name] = input->getBuffer();
  bool isAlone = byFlag && !plan.differentiates && !plan.hasStages;
  Driver inner(registry, isAlone ? llvm::nulls() : output, emitLLVM,
               importRequests);
  inner.explanation = &report;
  inner.config.setPassPipelineSetupFn([&](PassManager &passes) {
    // The first call only reads the plan, of which this pass is no part.
    if (inner.plan.differentiates || inner.plan.hasStages)
      passes.addPass(createExplainPass(report, plan.tapeEverything));
    if (isAlone)
      passes.addPass(createDifferentiatePass());
    return config.setupPassPipeline(passes);
  });
  LogicalResult result = inner.run(std::move(input));
  if (report.requests.empty() && (failed(result) || !byFlag))
    return result;
  if (isAlone && path.empty()) {
    report.printText(output);
  } else if (llvm::Error error = report.write(path, name)) {
    llvm::WithColor::error()
        << "cannot write the explanation: " << toString(std::move(error))
        << "\n";
    return failure();
  }
  return result;
}

/// Replaces the LLVM IR in `bytes` with an object file.
static LogicalResult compile(StringRef input, std::string &bytes) {
  llvm::LLVMContext context;
  context.setDiagnosticHandler(std::make_unique<DiagnosticPrinter>(input));
  std::string text = std::exchange(bytes, "");
  std::unique_ptr<llvm::Module> module = parseLLVMIR({text, input}, context);
  llvm::raw_string_ostream output(bytes);
  return success(module &&
                 succeeded(report(input, emitObject(*module, output))) &&
                 !context.getDiagHandlerPtr()->HasErrors);
}

static LogicalResult writeOutput(StringRef path, StringRef bytes) {
  std::error_code error;
  llvm::ToolOutputFile file(path, error, llvm::sys::fs::OF_None);
  if (!error) {
    file.os() << bytes;
    file.os().flush();
    error = file.os().error();
    file.os().clear_error();
  }
  if (error) {
    llvm::WithColor::error(llvm::errs(), path)
        << "cannot write the output: " << error.message() << "\n";
    return failure();
  }
  file.keep();
  return success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  llvm::setBugReportMsg("ad-opt has crashed; please report this to mlir-ad.\n");
  DialectRegistry registry;
  registerAD(registry);
  registerTransformsPasses();
  registerADPasses();
  registerStructurePass();
  registerLoweringPasses();

  cl::opt<bool> emitLLVM("emit-llvm", cl::desc("Write LLVM IR, not MLIR"));
  cl::opt<bool> emitObject(
      "emit-object",
      cl::desc("Write an optimised object file for this machine"));
  cl::opt<bool> importRequests(
      "import-requests",
      cl::desc("Of LLVM IR, import only the requests and what they reach"));
  cl::opt<std::string> explainTo(
      "ad-explain", cl::ValueOptional, cl::value_desc("file"),
      cl::desc("Say by source line what is active, taped, recomputed and "
               "checked; in a page if the file ends in .html"));
  std::string help = registerCLIOptions(
      "Automatic differentiation of MLIR and LLVM IR\n", registry);
  // An error is about the user's source; the op in generic form would bury it.
  if (cl::Option *printOp =
          cl::getRegisteredOptions().lookup("mlir-print-op-on-diagnostic"))
    static_cast<cl::opt<bool> *>(printOp)->setInitialValue(false);
  auto [inputPath, outputPath] = parseCLIOptions(argc, argv, help);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects()) {
    llvm::outs() << "Available Dialects: ";
    llvm::interleave(registry.getDialectNames(), llvm::outs(), ",");
    llvm::outs() << "\n";
    return EXIT_SUCCESS;
  }
  if (config.shouldListPasses()) {
    printRegisteredPasses();
    return EXIT_SUCCESS;
  }

  // The output file is not touched until all has gone well.
  std::string bytes;
  llvm::raw_string_ostream output(bytes);
  Driver driver(registry, output, emitLLVM || emitObject, importRequests);
  std::optional<std::string> explainPath =
      explainTo.getNumOccurrences() ? explainTo.getValue()
                                    : getExplainPathFromEnvironment();
  LogicalResult result =
      explainPath ? driver.explain(readInput(inputPath), *explainPath,
                                   explainTo.getNumOccurrences())
                  : driver.run(readInput(inputPath));
  if (emitObject && (failed(result) || failed(compile(inputPath, bytes))))
    return EXIT_FAILURE;
  if (failed(result) && outputPath != "-")
    return EXIT_FAILURE;
  return asMainReturnCode(
      success(succeeded(writeOutput(outputPath, bytes)) && succeeded(result)));
}
