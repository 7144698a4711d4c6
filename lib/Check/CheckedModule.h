// What the two halves of the checking mode share: the runtime, and private
// copies of functions.

#ifndef AD_LIB_CHECK_CHECKEDMODULE_H
#define AD_LIB_CHECK_CHECKEDMODULE_H

#include "../Conversion/Lowering/Runtime.h"
#include "Runtime/Protocol.h"

#include "mlir/IR/Builders.h"

namespace mlir::ad {

/// Unit, on the call of a function whose use of memory is to be watched.
inline constexpr StringLiteral watchedName = "ad.watched";

class CheckedModule {
public:
  explicit CheckedModule(ModuleOp module)
      : module(module), runtime(module), symbols(runtime.getSymbols()) {}

  /// Copies the runtime into the module, unless it is there.
  LogicalResult addRuntime();
  /// Calls the function of this name in the Runtime folder.
  Value call(ImplicitLocOpBuilder &b, StringRef name,
             ValueRange arguments = {});
  Value text(ImplicitLocOpBuilder &b, StringRef string);

  /// A copy of a function that nothing else refers to.
  FunctionOpInterface copy(FunctionOpInterface function, StringRef suffix);
  /// The functions that running any of `roots` or their derivatives may run.
  SetVector<Operation *> reachedFrom(ArrayRef<Operation *> roots);
  /// The functions that an indirect call may reach.
  SetVector<Operation *> getAddressTaken();

  ModuleOp module;
  Runtime runtime;
  SymbolTable &symbols;
};

/// The symbol that a direct call or a request names; null for any other op.
FlatSymbolRefAttr getCalleeName(Operation *op);

} // namespace mlir::ad

#endif // AD_LIB_CHECK_CHECKEDMODULE_H
