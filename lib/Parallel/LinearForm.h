// Addresses and indices as sums of multiples of simpler values.

#ifndef AD_LIB_PARALLEL_LINEARFORM_H
#define AD_LIB_PARALLEL_LINEARFORM_H

#include "Analysis/IntegerOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::ad::parallel {

/// The loop inside `nest` that `value` is the counter of, or null.
scf::ForOp innerLoopOf(Value value, scf::ForOp nest);

/// A constant plus multiples of values, which are read as signed.
struct LinearForm {
  llvm::MapVector<Value, int64_t> terms;
  int64_t constant = 0;

  /// A form that equals the integer or address, modulo its width.
  static LinearForm of(Value value);
  /// Add a multiple of a bound of a loop that runs at least once.
  void addStart(scf::ForOp loop, int64_t factor);
  void addEnd(scf::ForOp loop, int64_t factor);
  bool hasSameTerms(const LinearForm &other) const;
  /// Whether all that `nest` changes of it is a multiple of `unit`.
  bool movesInStepsOf(int64_t unit, scf::ForOp nest) const;
};

/// Whether `value` follows from the counters of `nest` and the loops in it, and
/// from what it does not change.
bool isPredictable(Value value, scf::ForOp nest);

} // namespace mlir::ad::parallel

#endif // AD_LIB_PARALLEL_LINEARFORM_H
