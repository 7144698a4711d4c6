// Who may call whom, in a module that has not been specialized.

#ifndef AD_PASSES_CALLEES_H
#define AD_PASSES_CALLEES_H

#include "Passes/Stages.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::ad {

FlatSymbolRefAttr directCallee(Operation *op);
bool isIndirectCall(Operation *op);

class Callees {
public:
  Callees(ModuleOp module, SymbolTable &symbols);

  /// The function whose body is differentiated for `symbol`, if any.
  FunctionOpInterface body(Operation *symbol) const;
  /// The functions of the call's type whose address is taken.
  SmallVector<FunctionOpInterface> candidates(Operation *call) const;
  /// Whether a call of `symbol` may run a request that is not yet resolved.
  bool reachesRequest(Operation *symbol, bool indirectly);
  /// The functions that the derivatives of these requests may run.
  llvm::SetVector<Operation *> reachedBy(ArrayRef<Request> requests);
  /// The candidates that a request for `root` does without, since they are too
  /// large and nothing under `root` names them. None in all but huge programs.
  DenseSet<Operation *> findFarFetched(Operation *root);

private:
  struct Summary {
    bool hasRequest = false, hasFloats = false;
    size_t size = 0;
    llvm::SetVector<Operation *> direct, indirect, named;
  };

  const Summary &summarize(Operation *function);
  /// Adds `start` and what it leads to over `edges` to `seen`, and counts the
  /// new ops. It gives up soon after `limit`.
  size_t grow(Operation *start,
              ArrayRef<llvm::SetVector<Operation *> Summary::*> edges,
              llvm::SetVector<Operation *> &seen, size_t limit = SIZE_MAX);

  SymbolTable &symbols;
  llvm::SetVector<FunctionOpInterface> addressTaken;
  DenseMap<Operation *, Summary> summaries;
};

} // namespace mlir::ad

#endif // AD_PASSES_CALLEES_H
