// Calls of the helpers in the Runtime folder, and stack slots for their
// records.

#ifndef AD_LIB_PARALLEL_HELPERS_H
#define AD_LIB_PARALLEL_HELPERS_H

#include "../Conversion/Lowering/Emitter.h"
#include "../Conversion/Lowering/Runtime.h"

#include <optional>

namespace mlir::ad::parallel {

class Helpers {
public:
  /// `source` is the MLIR of the helpers; by default, of the parallel ones.
  explicit Helpers(ModuleOp module, StringRef source = {})
      : module(module), source(source) {}

  /// Copies a helper into the module.
  FlatSymbolRefAttr declare(StringRef name) {
    return FlatSymbolRefAttr::get(get(name));
  }

  /// Returns the helper's result, if it has one.
  Value call(Emitter &b, StringRef name, ValueRange operands = {});

private:
  LLVM::LLVMFuncOp get(StringRef name);

  ModuleOp module;
  StringRef source;
  std::optional<Runtime> runtime;
};

/// A stack slot of which each thread that gets to the insertion point has its
/// own.
Value createPrivateSlot(Emitter &b, Type type);
Value createPrivateSlot(Emitter &b, size_t bytes);

/// Converts between pointers, indices and integers, with sign.
Value convertInteger(Emitter &b, Value value, Type type);

} // namespace mlir::ad::parallel

#endif // AD_LIB_PARALLEL_HELPERS_H
