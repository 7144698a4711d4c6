// Puts on a request's copies what the later stages need to know of the primal.

#ifndef AD_LIB_PASSES_PRIMALFACTS_H
#define AD_LIB_PASSES_PRIMALFACTS_H

#include "Analysis/Reloads.h"
#include "Passes/Stages.h"

namespace mlir::ad {

class PrimalFacts {
public:
  /// No other request will differentiate an outermost one's derivative.
  PrimalFacts(const Request &request, const ActivityAnalysis &analysis,
              bool isOutermost);

  /// Whether the primal sweep can leave out this store.
  bool isNeedless(Operation *op) const { return effects.isNeedless(op); }
  /// Whether the linear part of `op` can read `memory`, and find what it holds.
  bool staysUnchanged(Operation *op, Value memory) const;

private:
  void markCheckpoints(bool isOutermost);
  void markReruns(Operation *loop, Operation *marker);
  void markReloads();
  void markBlocks();
  void markScratch(Block &block);
  void markLasting(ArrayRef<int32_t> objects);
  void relaxRounding();

  const Request &request;
  Effects effects;
  Prover prover;
  /// Only joined reverse mode may read the primal's memory again.
  std::optional<Reloads> reloads;
  llvm::SetVector<Operation *> ops;
  DenseSet<int32_t> lasting;
};

/// Finishes the relaxing of a function once it is linearized: the math
/// functions that only make partials may be those of vectors, too.
void relaxPartials(func::FuncOp linearized);

} // namespace mlir::ad

#endif // AD_LIB_PASSES_PRIMALFACTS_H
