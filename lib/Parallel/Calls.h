// Walks through the calls among generated functions, and hands values down
// them.

#ifndef AD_LIB_PARALLEL_CALLS_H
#define AD_LIB_PARALLEL_CALLS_H

#include "Parallel/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::ad::parallel {

using OpTest = function_ref<bool(Operation *)>;

/// The generated function that `op` calls, or null.
func::FuncOp generatedCallee(Operation *op, SymbolTable &symbols);

/// The ops inside `roots` and in all that those call, once each, outer ones
/// first. What is inside an `ad.guard`, or an op that `skips`, is left out.
SmallVector<Operation *> opsUnder(ArrayRef<Operation *> roots,
                                  SymbolTable &symbols, OpTest skips = {});

/// `root`, and the generated functions that it reaches.
SmallVector<func::FuncOp> functionsUnder(func::FuncOp root,
                                         SymbolTable &symbols);

/// The ops inside `root` that pass the test, outer ones first.
SmallVector<Operation *> collect(Operation *root, OpTest test);

/// The name of the function that `op` calls; empty if it is no direct call.
StringRef calleeName(Operation *op);

/// Gives the functions that need a value an argument for it, up to those that
/// make it themselves.
class Supply {
public:
  using Maker = function_ref<Value(ImplicitLocOpBuilder &)>;
  Supply(ModuleOp module, OpTest isOwner, Maker make);

  /// The pointer in the function around `user`.
  Value get(Operation *user);

private:
  OpTest isOwner;
  Maker make;
  DenseMap<Attribute, SmallVector<Operation *>> callers;
  DenseMap<Operation *, Value> known;
};

} // namespace mlir::ad::parallel

#endif // AD_LIB_PARALLEL_CALLS_H
