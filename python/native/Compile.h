// From a program to machine code that Python can call.

#ifndef AD_PYTHON_COMPILE_H
#define AD_PYTHON_COMPILE_H

#include "Passes/Explain.h"
#include "Program.h"
#include "Trap.h"

namespace llvm {
class Function;
class TargetMachine;
namespace orc {
class LLJIT;
} // namespace orc
} // namespace llvm

namespace mlir::ad::python {

struct CompileOptions {
  /// Functions to add, in the program's own language: MLIR or LLVM IR.
  std::string additions;
  /// The function at which errors in the additions point.
  std::string anchor;
  /// The functions that can be called. What they do not reach is dropped.
  std::vector<std::string> entries;
  /// Those entries whose accesses through their pointers are checked.
  std::vector<std::string> bounded;
  /// Whether ops on memrefs and tensors check their indices and shapes.
  bool checkShapes = true;
  unsigned optLevel = 3;
  std::vector<std::string> libraries;
  /// If set, it gets a report on each request.
  Explanation *explanation = nullptr;
};

/// The name under which compiled code calls `stop`.
inline constexpr StringLiteral stopSymbol = "mlir_ad.stop";

std::unique_ptr<llvm::TargetMachine> createHostMachine(unsigned optLevel,
                                                       Report &report);

/// Differentiates and lowers. The result has its stack slots promoted, but is
/// not optimised otherwise.
std::unique_ptr<llvm::Module> lowerToLLVM(Program &program,
                                          const CompileOptions &options,
                                          llvm::TargetMachine &machine,
                                          llvm::LLVMContext &context,
                                          Report &report);

/// Runs a pipeline in the syntax of `opt -passes`.
void runLLVMPasses(llvm::Module &module, StringRef pipeline,
                   llvm::TargetMachine &machine);

/// Turns each `cf.assert` into a stop with a location, after adding those that
/// check indices and shapes, if asked to.
LogicalResult insertChecks(ModuleOp module, bool checkShapes);

/// For each parameter, whether the function writes through it and which type
/// it accesses there.
llvm::json::Array describeAccesses(llvm::Function &function);

/// Replaces each of `functions` with a copy that also takes, for each pointer,
/// the start and the size of its array, and stops before it leaves that array.
void checkBounds(MutableArrayRef<llvm::Function *> functions);

/// Compiled code. An entry takes one buffer, which holds without padding the
/// arguments, then their bounds if it checks them, then room for the results.
class Executable {
public:
  Executable();
  ~Executable();

  LogicalResult compile(Program &program, const CompileOptions &options,
                        Report &report);
  std::optional<Stop> call(size_t entry, char *frame) const;

  struct Entry {
    void (*address)(char *) = nullptr;
    size_t inputBytes = 0, resultBytes = 0;
    llvm::json::Array accesses;
  };
  std::vector<Entry> entries;

private:
  std::unique_ptr<llvm::orc::LLJIT> jit;
};

} // namespace mlir::ad::python

#endif // AD_PYTHON_COMPILE_H
