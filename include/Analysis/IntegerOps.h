// One view of the integer ops of the arith and the llvm dialect.

#ifndef AD_ANALYSIS_INTEGEROPS_H
#define AD_ANALYSIS_INTEGEROPS_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// What an integer op computes.
enum class Kind : uint8_t {
  Other,
  Add,
  Subtract,
  Multiply,
  ShiftLeft,
  ShiftRight,
  Divide,
  Remainder,
  Resize,
  ZeroExtend,
  Minimum,
  Maximum,
  UnsignedMinimum,
  UnsignedMaximum,
  Mask,
  Compare,
  Select,
  Offset,
};

Kind kindOf(Operation *op);

/// Whether the type is a pointer, an index or an integer of up to 64 bits.
bool isWord(Type type);
unsigned widthOf(Type type);

/// Whether the op promises that its signed result does not wrap around.
bool cannotWrap(Operation *op);

/// The predicate of a comparison: "eq", "slt" and so on.
StringRef predicateOf(Operation *comparison);

/// What a `getelementptr` adds to its base, in bytes.
struct Displacement {
  explicit Displacement(Operation *offset);

  int64_t constant = 0;
  /// Each variable index, and the size of what it counts.
  SmallVector<std::pair<Value, int64_t>, 2> indices;
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_INTEGEROPS_H
