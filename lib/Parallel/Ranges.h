// Code that bounds, before a loop nest runs, the addresses that it will touch.

#ifndef AD_LIB_PARALLEL_RANGES_H
#define AD_LIB_PARALLEL_RANGES_H

#include "Helpers.h"
#include "LinearForm.h"

namespace mlir::ad::parallel {

/// Interval arithmetic, in 128 bits so that it cannot overflow.
class Ranges {
public:
  /// Both ends are included.
  struct Interval {
    Value low, high;
  };

  /// For the iterations from `first` to `last` of `nest`, both i64. The code is
  /// built by `b`, where the values from outside the nest are at hand.
  Ranges(Emitter &b, scf::ForOp nest, Value first, Value last);

  /// The i64 addresses from the lowest that `form` may have, up to `bytes` past
  /// the highest.
  Interval addresses(const LinearForm &form, int64_t bytes);
  /// An f64 that estimates how often `op` runs.
  Value repetitions(Operation *op);

private:
  Interval of(Value value);
  Interval ofLeaf(Value value);
  Interval ofArithmetic(Operation *op);
  Interval ofQuotient(Operation *op, bool isRemainder);
  Interval ofComparison(Operation *op);
  Value bound(LinearForm form, bool isUpper);

  Value number(int64_t value);
  Value less(Value left, Value right);
  Value minimum(Value left, Value right);
  Value maximum(Value left, Value right);
  Interval everything(Type type);
  Interval choose(Value condition, Interval ifTrue, Interval ifFalse);
  /// `exact`, or everything if a value of the type would wrap around.
  Interval fit(Interval exact, Type type);

  Emitter &b;
  scf::ForOp nest;
  Type wide;
  DenseMap<Value, Interval> known;
};

} // namespace mlir::ad::parallel

#endif // AD_LIB_PARALLEL_RANGES_H
