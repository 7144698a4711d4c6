// Whether the iterations of a loop can run in lock step, as the lanes of a
// vector do: each op for all of them, before the next op for any. The loops
// inside it then run once, around loops over its own iterations.

#ifndef AD_LIB_LOOPS_LOCKSTEP_H
#define AD_LIB_LOOPS_LOCKSTEP_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::ad {

/// Fewer iterations than this are not worth it.
inline constexpr int64_t minLockSteps = 8;

/// The inner loops, and the branches around them, are *shared*: they cut the
/// other ops into numbered segments.
struct LockStep {
  /// Fails unless the inner loops would then walk through consecutive
  /// elements, or run recurrences side by side. Does not look for dependences
  /// in memory. The loads of the source are not yet marked, and count as
  /// unwritten.
  static std::optional<LockStep> find(scf::ForOp loop, bool isSource = false);
  /// Whether no iteration depends on memory that another would change too
  /// early or too late.
  bool keepsDependences() const;

  bool isShared(Operation *op) const { return shared.contains(op); }

  struct Access {
    Operation *op;
    /// Null for a call that sets `errno`.
    Value address;
    unsigned segment;
    bool isInner;
    /// Elements from one iteration to the next, if that is -1, 0 or 1.
    std::optional<int64_t> step;
  };

  scf::ForOp loop;
  DenseSet<Operation *> shared;
  /// The ops of the segments that run for each iteration. The others run once.
  DenseSet<Operation *> repeated;
  /// What may differ between iterations, and the part of it that is computed
  /// again from the counter wherever it is used.
  DenseSet<Value> varying, indices;
  /// What a segment leaves for later ones. Each fits in eight bytes.
  llvm::SetVector<Value> crossing;
  DenseMap<Operation *, unsigned> segmentOf;
  /// For each value that the loop carries, the segment that does so.
  SmallVector<unsigned> carriers;
  SmallVector<Access> accesses;
  /// Whether later iterations touch lower addresses.
  bool descends = false;
};

} // namespace mlir::ad

#endif // AD_LIB_LOOPS_LOCKSTEP_H
