// The ops and attributes that stand for parallelism between the stages.

#ifndef AD_PARALLEL_OPS_H
#define AD_PARALLEL_OPS_H

#include "Dialect/AD.h"
#include "Dialect/StageAttributes.h"

#define GET_OP_CLASSES
#include "Parallel/Ops.h.inc"

namespace mlir::ad {
namespace attr {
/// Unit, on an op whose rule runs even if it meets no active data.
inline constexpr StringLiteral linearizes = "ad.linearizes";
/// Unit, on an atomic op that runs between `ad.lock` and `ad.unlock`.
inline constexpr StringLiteral locked = "ad.locked";
/// Unit, on an `ad.accumulate` that is the tangent of an atomic sum.
inline constexpr StringLiteral atomic = "ad.atomic";
} // namespace attr

/// What the iterations of an `scf.for` with `ad.parallel` stand for. Such a
/// loop has about one iteration per thread, and carries no values.
enum class Parallelism : uint8_t {
  None,
  /// Independent parts of a loop, which may run in any order.
  Chunks,
  /// Threads that all run at once, and may wait for each other.
  Team,
};

Parallelism getParallelism(Operation *op);
void setParallelism(Operation *loop, Parallelism kind);
inline bool isParallel(Operation *op) {
  return getParallelism(op) != Parallelism::None;
}

} // namespace mlir::ad

#endif // AD_PARALLEL_OPS_H
