// Reading, transforming and printing programs, with their diagnostics caught.

#include "Program.h"
#include "Conversion/LLVMIR.h"
#include "Registration.h"
#include "Trap.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Import.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

namespace mlir::ad::python {
namespace json = llvm::json;

json::Value describe(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return nullptr;
  return json::Array{place.getFilename().str(), place.getLine(),
                     place.getColumn()};
}

static json::Object describe(StringRef severity, json::Value location,
                             std::string message, json::Array notes = {}) {
  return json::Object{{"severity", severity},
                      {"location", std::move(location)},
                      {"message", std::move(message)},
                      {"notes", std::move(notes)}};
}

void Report::add(Diagnostic &diagnostic) {
  json::Array notes;
  for (Diagnostic &note : diagnostic.getNotes())
    notes.push_back(describe("note", describe(note.getLocation()), note.str()));
  DiagnosticSeverity level = diagnostic.getSeverity();
  hasErrors |= level == DiagnosticSeverity::Error;
  diagnostics.push_back(describe(
      level == DiagnosticSeverity::Error     ? "error"
      : level == DiagnosticSeverity::Warning ? "warning"
                                             : "remark",
      describe(diagnostic.getLocation()), diagnostic.str(), std::move(notes)));
}

void Report::add(const llvm::DiagnosticInfo &diagnostic) {
  bool isError = diagnostic.getSeverity() == llvm::DS_Error;
  if (!isError && diagnostic.getSeverity() != llvm::DS_Warning)
    return;
  hasErrors |= isError;
  json::Value location = nullptr;
  std::string message;
  llvm::raw_string_ostream stream(message);
  if (auto *own = dyn_cast<llvm::DiagnosticInfoUnsupported>(&diagnostic)) {
    if (own->isLocationAvailable()) {
      llvm::DiagnosticLocation place = own->getLocation();
      location = json::Array{place.getRelativePath().str(), place.getLine(),
                             place.getColumn()};
    }
    stream << own->getMessage();
  } else {
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic.print(printer);
  }
  diagnostics.push_back(
      describe(isError ? "error" : "warning", std::move(location), message));
}

void Report::add(const llvm::SMDiagnostic &diagnostic) {
  hasErrors = true;
  diagnostics.push_back(
      describe("error",
               json::Array{diagnostic.getFilename().str(),
                           std::max(diagnostic.getLineNo(), 0),
                           diagnostic.getColumnNo() + 1},
               diagnostic.getMessage().str()));
}

LogicalResult Report::error(const Twine &message) {
  hasErrors = true;
  diagnostics.push_back(describe("error", nullptr, message.str()));
  return failure();
}

std::unique_ptr<llvm::LLVMContext> Report::createLLVMContext() {
  auto context = std::make_unique<llvm::LLVMContext>();
  context->setDiagnosticHandlerCallBack(
      [](const llvm::DiagnosticInfo *diagnostic, void *report) {
        static_cast<Report *>(report)->add(*diagnostic);
      },
      this);
  return context;
}

void initialize() {
  mlir::registerAllPasses();
  registerPassesAndPipelines();
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmParser();
  llvm::InitializeNativeTargetAsmPrinter();
}

// A crash can only be trapped on the calling thread, so there are no others.
Context::Context() : mlir(MLIRContext::Threading::DISABLED) {
  DialectRegistry registry;
  registerAD(registry);
  registerAllDialects(registry);
  registerAllExtensions(registry);
  mlir.appendDialectRegistry(registry);
  mlir.printOpOnDiagnostic(false);
}

Report Context::attempt(function_ref<void(Report &)> body) {
  armTraps();
  std::lock_guard lock(mutex);
  Report report;
  ScopedDiagnosticHandler handler(
      &mlir, [&](Diagnostic &diagnostic) { report.add(diagnostic); });
  if (std::optional<Stop> crash = runTrapped([&] { body(report); }))
    (void)report.error("the compiler stopped on this input: " + crash->message);
  return report;
}

Program::~Program() {
  // Freeing recurses as deeply as the regions nest.
  if (module)
    runTrapped([doomed = module.release()]() mutable { doomed.erase(); });
}

LogicalResult Program::parse(const Source &source) {
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(source.first, source.second),
      SMLoc());
  module = parseSourceFile<ModuleOp>(sources, ParserConfig(&context->mlir));
  if (!module)
    return failure();
  functions = describeFunctions(*module);
  origin = std::make_shared<Source>(source);
  return success();
}

static std::unique_ptr<llvm::Module> parseLLVM(llvm::MemoryBufferRef input,
                                               llvm::LLVMContext &context,
                                               Report &report) {
  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> module = parseIR(input, diagnostic, context);
  if (!module)
    report.add(diagnostic);
  return module;
}

LogicalResult Program::importLLVM(ArrayRef<Source> sources, Report &report) {
  auto llvmContext = report.createLLVMContext();
  std::unique_ptr<llvm::Module> whole;
  for (const auto &[bytes, name] : sources) {
    auto part = parseLLVM({bytes, name}, *llvmContext, report);
    if (!part)
      return failure();
    std::string problems;
    llvm::raw_string_ostream stream(problems);
    if (llvm::verifyModule(*part, &stream))
      return report.error(name + " is not valid LLVM IR: " + problems);
    if (!whole)
      whole = std::move(part);
    else if (llvm::Linker::linkModules(*whole, std::move(part)))
      return failure();
  }
  if (!whole)
    return report.error("there is no file to import");
  functions = describeFunctions(*whole);
  llvm::stripNonLineTableDebugInfo(*whole);
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*whole, stream);
  return success();
}

std::unique_ptr<llvm::Module> Program::copyLLVM(llvm::LLVMContext &llvmContext,
                                                Report &report) const {
  return parseLLVM({bitcode, "module"}, llvmContext, report);
}

OwningOpRef<ModuleOp> Program::copyMLIR(Report &report, bool resolveRequests) {
  if (!isLLVM())
    return module->clone();
  auto llvmContext = report.createLLVMContext();
  std::unique_ptr<llvm::Module> copy = copyLLVM(*llvmContext, report);
  if (!copy || (resolveRequests && failed(differentiateLLVMModule(*copy))))
    return nullptr;
  for (StringRef dialect : {"llvm", "dlti"})
    context->mlir.getOrLoadDialect(dialect);
  return translateLLVMIRToModule(std::move(copy), &context->mlir,
                                 /*emitExpensiveWarnings=*/false,
                                 /*dropDICompositeTypeElements=*/true,
                                 /*loadAllDialects=*/false);
}

static LogicalResult parsePipeline(StringRef text, PassManager &passes,
                                   Report &report) {
  std::string problem;
  llvm::raw_string_ostream stream(problem);
  FailureOr<OpPassManager> parsed = parsePassPipeline(text, stream);
  if (failed(parsed))
    return report.error(StringRef(problem).trim());
  static_cast<OpPassManager &>(passes) = std::move(*parsed);
  return success();
}

std::string normalizePipeline(StringRef pipeline, MLIRContext &context,
                              Report &report) {
  PassManager passes(&context);
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (succeeded(parsePipeline(pipeline, passes, report)))
    passes.printAsTextualPipeline(stream);
  return text;
}

LogicalResult Program::transform(Program &input, StringRef pipeline,
                                 bool verify, Report &report) {
  PassManager passes(&context->mlir);
  if (failed(parsePipeline(pipeline, passes, report)))
    return failure();
  passes.enableVerifier(verify);
  bool differentiates = llvm::any_of(passes.getPasses(), [](Pass &pass) {
    return pass.getArgument() == "ad-differentiate";
  });
  // If a pass crashes, its half-rewritten IR is abandoned with this frame.
  OwningOpRef<ModuleOp> copy = input.copyMLIR(report, differentiates);
  if (!copy || failed(passes.run(*copy)))
    return failure();
  functions = describeFunctions(*copy);
  module = std::move(copy);
  origin = input.origin;
  return success();
}

std::string Program::print(bool debugInfo, bool generic, Report &report) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (OwningOpRef<ModuleOp> copy = copyMLIR(report))
    copy->print(stream,
                OpPrintingFlags().enableDebugInfo(debugInfo).printGenericOpForm(
                    generic));
  return text;
}

std::string Program::writeBytecode(Report &report) {
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  OwningOpRef<ModuleOp> copy = copyMLIR(report);
  if (copy && failed(writeBytecodeToFile(*copy, stream)))
    (void)report.error("the module cannot be written as bytecode");
  return bytes;
}

} // namespace mlir::ad::python
