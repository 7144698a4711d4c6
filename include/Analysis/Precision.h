// Which floats of the primal feed nothing but derivatives.

#ifndef AD_ANALYSIS_PRECISION_H
#define AD_ANALYSIS_PRECISION_H

#include "Analysis/Effects.h"

namespace mlir::ad {

/// A float is *exact* if the caller may see it, or if it may decide a branch,
/// an address or a kink. The others may be rounded in another way.
class Precision {
public:
  Precision(const Effects &effects, ArrayRef<Activity> results);

  bool isExact(Value value) const;

private:
  void require(const Cell *cell);
  void require(const Object &object);
  void requireOperands(Operation *op);
  void passBack(const Edge &edge);

  const Effects &effects;
  llvm::SetVector<const Cell *> exact;
  /// The objects with an exact slot.
  DenseSet<const Object *> touched, whole;
};

/// Whether the op is a smooth function of floats.
bool isSmooth(Operation *op);
/// Whether it is one of those that a math library has for vectors.
bool isTranscendental(Operation *op);

} // namespace mlir::ad

#endif // AD_ANALYSIS_PRECISION_H
