// The simplified copies of everything that the requests can reach.

#ifndef AD_CONVERSION_LLVMIR_PREPARE_H
#define AD_CONVERSION_LLVMIR_PREPARE_H

#include "Program.h"

namespace llvm::ad {

/// The `ad` attributes of one symbol, which the importer would not carry.
struct SymbolFacts {
  SmallVector<StringRef, 1> flags;
  SmallVector<std::pair<StringRef, std::string>, 1> strings, symbols;
  SmallVector<std::string, 0> pointsTo;
};

struct Prepared {
  std::unique_ptr<Module> module;
  /// The user's symbol that each declaration stands for.
  StringMap<GlobalValue *> originals;
  StringMap<SymbolFacts> facts;
  /// For each stub, the name of the copy of its root.
  std::vector<std::string> roots;
  std::string personality;
};

/// Copies and simplifies. Check `program.hadError` afterwards.
Prepared prepare(Program &program);

/// Imports the copies and gives each stub its request op. Null after an error.
mlir::OwningOpRef<mlir::ModuleOp> importPrepared(Program &program,
                                                 Prepared &prepared,
                                                 mlir::MLIRContext &context);

/// Reports a diagnostic of MLIR, with its notes, as the compiler's own.
void forwardDiagnostic(Program &program, mlir::Diagnostic &diagnostic);

/// Whether the derivative of `function` comes from a table, not from a body.
bool isLibraryFunction(const Function &function);

/// Our own body for a library function that moves its caller's data, or null.
Function *getModel(Program &program, Function &declaration);

/// A variadic `body` as a function that takes a pointer to its extra arguments;
/// null if it has no need of that, or the target is not supported.
Function *getPackedForm(Program &program, Function &body);
/// Replaces a variadic call with one of such a function.
CallBase *packArguments(CallBase &call, Function &callee);

/// Whether `start` reaches an indirect call, or a function without a body.
bool reachesUnknownCode(Program &program, Function &start);

/// The functions that an indirect call of `type` may reach.
SmallVector<Function *> findCallTargets(Program &program, FunctionType *type);

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_PREPARE_H
