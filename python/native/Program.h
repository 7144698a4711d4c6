// The IR behind a Python `Module`, and the context that it lives in.

#ifndef AD_PYTHON_PROGRAM_H
#define AD_PYTHON_PROGRAM_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/JSON.h"

#include <mutex>

namespace llvm {
class DiagnosticInfo;
class LLVMContext;
class Module;
class SMDiagnostic;
} // namespace llvm

namespace mlir::ad::python {

/// The diagnostics of one operation, in the form that `_diagnostics.py` reads.
class Report {
public:
  void add(Diagnostic &diagnostic);
  void add(const llvm::DiagnosticInfo &diagnostic);
  void add(const llvm::SMDiagnostic &diagnostic);
  LogicalResult error(const Twine &message);

  /// A context whose diagnostics come here.
  std::unique_ptr<llvm::LLVMContext> createLLVMContext();

  llvm::json::Array diagnostics;
  bool hasErrors = false;
};

/// The file, line and column of a location, or null.
llvm::json::Value describe(Location location);

class Context {
public:
  Context();

  /// Runs `body` with the context to itself. What it says goes to the report,
  /// and so does a crash.
  Report attempt(function_ref<void(Report &)> body);

  MLIRContext mlir;

private:
  std::mutex mutex;
};

/// The bytes of a file, and its name for messages.
using Source = std::pair<std::string, std::string>;

/// A module that never changes. All methods run inside `Context::attempt`, and
/// give null or nothing after an error.
class Program {
public:
  explicit Program(std::shared_ptr<Context> context)
      : context(std::move(context)) {}
  ~Program();

  /// Takes MLIR, as text or bytecode.
  LogicalResult parse(const Source &source);
  /// Takes files of LLVM IR, as text or bitcode, and links them.
  LogicalResult importLLVM(ArrayRef<Source> sources, Report &report);
  /// Takes what a pipeline makes of `input`.
  LogicalResult transform(Program &input, StringRef pipeline, bool verify,
                          Report &report);

  /// Whether it came from LLVM IR. It then keeps that IR, and derivatives take
  /// the same route as in the plugin.
  bool isLLVM() const { return !bitcode.empty(); }
  std::unique_ptr<llvm::Module> copyLLVM(llvm::LLVMContext &llvmContext,
                                         Report &report) const;
  OwningOpRef<ModuleOp> copyMLIR(Report &report, bool resolveRequests = false);

  std::string print(bool debugInfo, bool generic, Report &report);
  std::string writeBytecode(Report &report);

  const std::shared_ptr<Context> context;
  /// The signature of each function with a body; see `_signatures.py`.
  llvm::json::Array functions;
  /// The MLIR that it came from, which may be in no file.
  std::shared_ptr<const Source> origin;

private:
  OwningOpRef<ModuleOp> module;
  std::string bitcode;
};

/// Registers the passes and the host target, once for the process.
void initialize();

/// Checks a pipeline such as `builtin.module(cse)`, and prints it in full.
std::string normalizePipeline(StringRef pipeline, MLIRContext &context,
                              Report &report);

llvm::json::Array describeFunctions(ModuleOp module);
/// Names and element types come from the debug information, if there is any.
llvm::json::Array describeFunctions(llvm::Module &module);

} // namespace mlir::ad::python

#endif // AD_PYTHON_PROGRAM_H
