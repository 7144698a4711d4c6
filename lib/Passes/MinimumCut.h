// The choice between storing and recomputing primal values.

#ifndef AD_LIB_PASSES_MINIMUMCUT_H
#define AD_LIB_PASSES_MINIMUMCUT_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace mlir::ad {

struct CutOptions {
  bool tapeEverything = false;
  /// Values that cost nothing, since they are handed over anyway.
  DenseSet<Value> available;
  /// Values to store only if there is no other way.
  DenseSet<Value> avoided;
  /// Values whose slots are shared, across this many of the loops around them.
  DenseMap<Value, unsigned> shared;
};

/// Whether a linear sweep has the value without the tape's help: a constant, or
/// the counter of a loop.
bool isAlwaysAvailable(Value value);

/// The cheapest values to keep, such that all of `needed` follows from them by
/// repeating ops. Arguments of the function count as kept values.
DenseSet<Value> chooseStoredValues(ArrayRef<Value> needed,
                                   const CutOptions &options);

} // namespace mlir::ad

#endif // AD_LIB_PASSES_MINIMUMCUT_H
