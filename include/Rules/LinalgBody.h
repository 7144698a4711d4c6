// What the body of a structured op does to each output. That decides whether
// its derivative is a structured op too.

#ifndef AD_RULES_LINALGBODY_H
#define AD_RULES_LINALGBODY_H

#include "Rules/Arrays.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::ad {

/// How the iterations of a structured op change one output.
struct Update {
  enum class Kind : uint8_t {
    /// At most one iteration writes each element.
    Write,
    /// Each iteration adds what does not depend on any reduction.
    Sum,
    /// Each iteration keeps the element or replaces it with `candidate`, which
    /// does not depend on any reduction: a maximum, say.
    Choice,
    /// Any reduction of integers.
    Count,
  };
  Kind kind;
  Value candidate;
  /// The maximum, minimum or select that chooses; null if the last one wins.
  Operation *chooser = nullptr;
};

/// One `Update` per output. Gives nothing if the order of the iterations
/// matters to the derivative, or if the body is more than plain arithmetic.
std::optional<SmallVector<Update>> classifyUpdates(linalg::LinalgOp op);

/// Whether no two iterations reach the same element through `map`.
bool isOneToOne(AffineMap map);

/// Whether the body is `out + a * b` on real floats, for inputs that are read
/// in different orders: a matrix product or a convolution.
bool isBilinear(linalg::LinalgOp op);

/// Upstream's bufferization takes a tensor output that the body ignores for
/// overwritten, even if some elements are never reached. This gives each such
/// output a copy of its own, made before `op`.
void protectOutputs(OpBuilder &b, linalg::LinalgOp op);

/// The number of iterations of one loop of `op`. `sizeOf` gives the size of an
/// operand's axis; among dynamic ones, the operand of least `cost` is asked.
OpFoldResult
getLoopSize(linalg::LinalgOp op, unsigned loop,
            function_ref<OpFoldResult(OpOperand &, unsigned axis)> sizeOf,
            function_ref<int(OpOperand &)> cost = nullptr);

/// The indices that `map` gives for the loop counters.
SmallVector<Value> applyMap(ImplicitLocOpBuilder &b, AffineMap map,
                            ValueRange counters);

} // namespace mlir::ad

#endif // AD_RULES_LINALGBODY_H
