// The pass plugin for Clang, opt and lld.

#include "Plugin.h"

#include "Conversion/LLVMIR.h"
#include "Passes/Explain.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"

using namespace llvm;
using Options = mlir::ad::LLVMIROptions;

/// Options come from the environment, because lld loads a plugin only after it
/// has read its command line.
static LogicalResult readOptions(Options &options, LLVMContext &context) {
  std::string text = sys::Process::GetEnv("MLIR_AD_OPTIONS").value_or("");
  SmallVector<StringRef> words;
  SplitString(text, words, ", ");
  for (StringRef word : words) {
    if (word.split('=').first == "explain")
      continue;
    bool *flag = StringSwitch<bool *>(word)
                     .Case("tape-everything", &options.tapeEverything)
                     .Case("check", &options.check)
                     .Case("dump-prepared", &options.dumpPrepared)
                     .Case("dump-imported", &options.dumpImported)
                     .Case("dump-differentiated", &options.dumpDifferentiated)
                     .Case("dump-generated", &options.dumpGenerated)
                     .Default(nullptr);
    if (!flag) {
      context.emitError(
          "unknown option '" + word +
          "' in MLIR_AD_OPTIONS; the options are check, tape-everything, "
          "explain, dump-prepared, dump-imported, dump-differentiated and "
          "dump-generated");
      return failure();
    }
    *flag = true;
  }
  return success();
}

/// The linker tells a plugin nothing about its inputs, so they are taken from
/// its command line.
static std::vector<std::string> getLinkInputs() {
  auto commandLine = MemoryBuffer::getFileAsStream("/proc/self/cmdline");
  if (!commandLine)
    return {};
  SmallVector<const char *> arguments;
  for (StringRef argument : split((*commandLine)->getBuffer(), '\0'))
    if (!argument.empty())
      // Each argument ends at the NUL that it was split at.
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
      arguments.push_back(argument.data());
  BumpPtrAllocator storage;
  consumeError(cl::ExpansionContext(storage, cl::TokenizeGNUCommandLine)
                   .expandResponseFiles(arguments));

  std::vector<std::string> paths, folders, libraries;
  for (StringRef argument : drop_begin(arguments)) {
    if (argument.consume_front("-L"))
      folders.push_back(argument.str());
    else if (argument.consume_front("-l"))
      libraries.push_back(("/lib" + argument + ".a").str());
    else
      paths.push_back(argument.str());
  }
  for (const std::string &folder : folders)
    for (const std::string &library : libraries)
      paths.push_back(folder + library);
  erase_if(paths, [](const std::string &path) {
    return !sys::fs::is_regular_file(path);
  });
  return paths;
}

static void differentiate(Module &module, Options options) {
  std::optional<std::string> path = mlir::ad::getExplainPathFromEnvironment();
  mlir::ad::Explanation explanation;
  if (path)
    options.explanation = &explanation;
  (void)mlir::ad::differentiateLLVMModule(module, options);
  // Most files of a build have no request, and must not replace the report.
  if (explanation.requests.empty())
    return;
  if (Error error = explanation.write(*path, module.getSourceFileName()))
    module.getContext().emitError("cannot write the explanation: " +
                                  toString(std::move(error)));
}

namespace {
struct ADPass : PassInfoMixin<ADPass> {
  /// Shared, because the phase is only told after the pass has been added.
  std::shared_ptr<Options::Phase> phase;

  explicit ADPass(Options::Phase phase)
      : phase(std::make_shared<Options::Phase>(phase)) {}

  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    Options options;
    options.phase = *phase;
    if (options.phase == Options::Phase::Link)
      options.linkInputs = getLinkInputs();
    options.dumpPrepared = options.dumpGenerated =
        mlir::ad::isPrintingRequested();
    if (mlir::ad::isPluginEnabled() &&
        succeeded(readOptions(options, module.getContext())))
      differentiate(module, options);
    return PreservedAnalyses::none();
  }

  static bool isRequired() { return true; }
};
} // namespace

void mlir::ad::registerPluginCallbacks(PassBuilder &builder) {
  // The user's optimiser may change derivatives, so we run before all of it.
  ADPass atStart(Options::Phase::Single);
  builder.registerPipelineStartEPCallback(
      [atStart](ModulePassManager &passes, OptimizationLevel) {
        passes.addPass(ADPass(atStart));
      });
  builder.registerPipelineEarlySimplificationEPCallback(
      [atStart](ModulePassManager &, OptimizationLevel,
                ThinOrFullLTOPhase phase) {
        if (phase == ThinOrFullLTOPhase::FullLTOPreLink)
          *atStart.phase = Options::Phase::BeforeLink;
      });
  builder.registerFullLinkTimeOptimizationEarlyEPCallback(
      [](ModulePassManager &passes, OptimizationLevel) {
        passes.addPass(ADPass(Options::Phase::Link));
      });
  builder.registerVectorizerStartEPCallback(
      [](FunctionPassManager &passes, OptimizationLevel) {
        passes.addPass(VectorMathPass());
      });
  auto prefetch = [](ModulePassManager &passes, OptimizationLevel level) {
    if (level.getSpeedupLevel() >= 2 && !level.isOptimizingForSize())
      passes.addPass(createModuleToFunctionPassAdaptor(PrefetchPass()));
  };
  builder.registerOptimizerLastEPCallback([=](ModulePassManager &passes,
                                              OptimizationLevel level,
                                              ThinOrFullLTOPhase phase) {
    if (phase != ThinOrFullLTOPhase::FullLTOPreLink &&
        phase != ThinOrFullLTOPhase::ThinLTOPreLink)
      prefetch(passes, level);
  });
  builder.registerFullLinkTimeOptimizationLastEPCallback(prefetch);
  builder.registerPipelineParsingCallback(
      [](StringRef name, ModulePassManager &passes,
         ArrayRef<PassBuilder::PipelineElement>) {
        if (name != "ad" && name != "enzyme")
          return false;
        passes.addPass(ADPass(Options::Phase::Single));
        return true;
      });
}

extern "C" LLVM_ATTRIBUTE_VISIBILITY_DEFAULT PassPluginLibraryInfo
llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "mlir-ad", MLIR_AD_VERSION,
          mlir::ad::registerPluginCallbacks};
}
