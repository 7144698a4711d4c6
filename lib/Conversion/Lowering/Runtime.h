// Adds to a module the helpers, C library functions and strings that its
// generated code refers to.

#ifndef AD_CONVERSION_LOWERING_RUNTIME_H
#define AD_CONVERSION_LOWERING_RUNTIME_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::ad {

class Runtime {
public:
  /// With `text`, the helpers come from that module and not from Runtime.mlir.
  explicit Runtime(ModuleOp module, StringRef text = {})
      : module(module), symbols(module), text(text) {}

  /// The function of this name in Runtime.mlir, copied with all that it needs.
  LLVM::LLVMFuncOp getHelper(StringRef name);

  /// A declaration of a function of the C library, whatever else in the module
  /// has its name.
  LLVM::LLVMFuncOp getLibraryFunction(StringRef name,
                                      LLVM::LLVMFunctionType type);

  /// A constant that holds `text` and a final zero.
  LLVM::GlobalOp getString(StringRef text);

  SymbolTable &getSymbols() { return symbols; }

  /// The functions that free what `ad.tape.defer` recorded, by deallocator and
  /// number of extra operands.
  DenseMap<std::pair<Operation *, size_t>, LLVM::LLVMFuncOp> deferredFrees;

private:
  Operation *import(StringRef name);

  ModuleOp module;
  SymbolTable symbols;
  StringRef text;
  OwningOpRef<ModuleOp> source;
  llvm::StringMap<Operation *> imported;
  llvm::StringMap<LLVM::GlobalOp> strings;
};

} // namespace mlir::ad

#endif // AD_CONVERSION_LOWERING_RUNTIME_H
