// Running the directions of a wide request in the lanes of vectors.

#ifndef AD_LIB_PASSES_PACKLANES_H
#define AD_LIB_PASSES_PACKLANES_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {
namespace attr {
/// Integer, on an `ad.scale` or `ad.load` of an outermost request with several
/// directions: the one that it belongs to.
inline constexpr StringLiteral lane = "ad.lane";
} // namespace attr

/// Joins the scalar linear ops that the directions repeat into vector ops, in
/// the finished sweeps of the module.
void packLanes(ModuleOp module);

} // namespace mlir::ad

#endif // AD_LIB_PASSES_PACKLANES_H
