// The code that takes the place of a request.

#ifndef AD_LIB_PASSES_DRIVER_H
#define AD_LIB_PASSES_DRIVER_H

#include "Passes/Stages.h"

namespace mlir::ad {

/// Unit, on a request whose derivative another request may differentiate.
inline constexpr StringLiteral nestedMark = "ad.nested";

/// The sweeps of a request once its tape is planned.
struct PlannedSweeps {
  /// Takes the tape, the arguments and their shadows. Returns the results, then
  /// `residuals` values.
  func::FuncOp primal;
  /// Each takes the residuals, the `passed` arguments of `primal`, and tangents
  /// or adjoints. Either may be null.
  func::FuncOp tangent, adjoint;
  unsigned residuals = 0;
  SmallVector<unsigned> passed;
  /// The tape depends on the shadows that the primal sweep was given.
  bool recordsShadows = false;
  /// `primal` runs part of the adjoint, and takes the seeds last.
  bool takesSeeds = false;
};

/// Moves the heap shadows that are ours alone into a ring, and returns whether
/// there are any. A request opens the ring first, and closes it on every exit.
bool linkHeapShadows(ArrayRef<func::FuncOp> derivatives, SymbolTable &symbols);
Value buildOpenRing(ImplicitLocOpBuilder &b);
void buildCloseRing(ImplicitLocOpBuilder &b, Value ring);

void replaceForwardRequest(const Request &request, func::FuncOp derivative,
                           bool hasRing, SymbolTable &symbols);

LogicalResult replaceTapedRequest(const Request &request,
                                  const PlannedSweeps &sweeps,
                                  SymbolTable &symbols);

} // namespace mlir::ad

#endif // AD_LIB_PASSES_DRIVER_H
