// Integer operations on the bits of floats that are really arithmetic.

#ifndef AD_LIB_RULES_BITIDIOMS_H
#define AD_LIB_RULES_BITIDIOMS_H

#include "Dialect/RuleBuilder.h"

namespace mlir::ad {

enum class BitOp : uint8_t { Add, Sub, And, Or, Xor };

/// What `op` does with the bits of its operand `index`.
BitMove idiomOf(BitOp kind, Operation *op, unsigned index);

/// Sets the tangent of a mask, a change of sign or a change of exponent.
LogicalResult linearizeBitIdiom(RuleBuilder &b, Operation *op);

/// How far left a shift in `direction` (1, -1, or 0 for a cast) moves its
/// operand, if that is a constant below 64.
std::optional<int> constantShift(Operation *op, int direction);

/// A shift or a change of width, which may pack or unpack f32 lanes.
BitMove laneMove(Value source, Value result, int shift);
LogicalResult linearizeLaneMove(RuleBuilder &b, Operation *op, int shift);

} // namespace mlir::ad

#endif // AD_LIB_RULES_BITIDIOMS_H
