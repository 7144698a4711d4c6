// What one iteration of a loop leaves for the next, and whether it can be run
// again.

#ifndef AD_ANALYSIS_ITERATIONS_H
#define AD_ANALYSIS_ITERATIONS_H

#include "Analysis/Inequalities.h"
#include "Analysis/Reloads.h"
#include "Dialect/StageAttributes.h"

namespace mlir::ad {

class Iterations {
public:
  Iterations(const Effects &effects, Prover &prover, Operation *loop);

  /// Whether the object is allocated by an iteration, and seen by no other.
  bool isLocal(const Object &object) const { return local.contains(&object); }
  /// The numbers of the shadows that carry nothing from one iteration to the
  /// next. Nothing, if an iteration leaves or frees memory that others share.
  std::optional<SmallVector<int32_t>> findScratch();

  const Effects &effects;
  Operation *const loop;
  /// All that may run in the loop.
  const llvm::SetVector<Operation *> ops;
  /// What those allocate.
  SmallVector<const Object *> allocated;

private:
  void findLocal();
  /// Whether an iteration reads only what it has itself written there.
  bool isOverwritten(const Object &object);
  bool isCovered(Operation *read, const Object &object);

  Prover &prover;
  DenseSet<const Object *> local;
  DenseMap<const Object *, bool> overwritten;
};

/// How the iterations of a loop can be run again, or why they cannot.
struct Reruns {
  Reruns(Iterations &iterations, const Reloads &reloads);

  DenseMap<Operation *, Rerun> ops;
  /// The objects that have to last until then.
  SmallVector<int32_t> lasting;
  /// The allocations of those that a collector would free.
  SmallVector<Operation *> collected;
  /// The op that is in the way, if any; the reason, and the way out.
  Operation *obstacle = nullptr;
  StringRef reason;
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_ITERATIONS_H
