// The accesses of an adjoint sweep to shadow memory, and the ways to keep the
// sums among them from racing.

#ifndef AD_LIB_PARALLEL_ACCESS_H
#define AD_LIB_PARALLEL_ACCESS_H

#include "Helpers.h"
#include "Parallel/Ops.h"

namespace mlir::ad::parallel {

/// Where the elements of a memref are, in values that follow its definition.
struct Layout {
  Layout(Emitter b, Value memory);
  /// The address of the element `position` steps from the aligned pointer.
  Value at(Emitter &b, Value position) const;
  Value element(Emitter &b, ValueRange indices) const;

  SmallVector<Value> lastIndices, strides;
  Value base, offset;
  Type elementType;
};
using Layouts = DenseMap<Value, Layout>;

/// Whether `type` is a pointer, or a memref that has a `Layout`.
bool isAddressable(Type type);

/// An `ad.load`, `ad.store` or `ad.accumulate`.
struct Access {
  explicit Access(Operation *op);
  static bool is(Operation *op) {
    return isa<LoadOp, StoreOp, AccumulateOp>(op);
  }

  /// Whether `address` and `bytes` can be had.
  bool hasAddress() const;
  /// With `nest`, an index that it cannot predict is bounded by its dimension.
  Value address(Emitter &b, Layouts &layouts, scf::ForOp nest = {}) const;
  int64_t bytes() const;
  /// 4 or 8 if the value is made of such floats, and else 0.
  int64_t unit() const;
  /// Whether the address follows from the counters of the nest.
  bool isPredictableIn(scf::ForOp nest) const;
  /// The same, or a memref from outside the nest bounds it.
  bool isBoundedIn(scf::ForOp nest) const;

  Operation *op;
  Value memory;
  ValueRange indices;
  Type type;
};

/// The analysis's numbers for the shadows that `op` may touch; null if unknown.
DenseI32ArrayAttr objectsOf(Operation *op);
bool mayShareObject(Operation *left, Operation *right);

/// Whether `makeAtomic` takes the update. Unless it `usesHelpers`, the result
/// can be differentiated again.
bool canBeAtomic(Operation *update, bool usesHelpers);
void makeAtomic(Operation *update, Helpers &helpers);

/// Runs one update under a claim on all that it may touch.
void claimAround(Operation *update, Helpers &helpers);

/// Sends the `sums` in a nest, whose step is one, to private buffers where that
/// pays at run time. The others are atomic, or else run under claims.
void protectNest(scf::ForOp nest, ArrayRef<Operation *> sums, bool isAtomic,
                 Helpers &helpers);

} // namespace mlir::ad::parallel

#endif // AD_LIB_PARALLEL_ACCESS_H
