// Sizes and elements of ranked tensors and memrefs alike.

#ifndef AD_RULES_ARRAYS_H
#define AD_RULES_ARRAYS_H

#include "mlir/IR/Builders.h"

namespace mlir::ad {

using Sizes = SmallVector<OpFoldResult>;

/// Whether the type is a float, a complex float, or an array of either.
bool holdsNumbers(Type type);

/// The size of one axis: an attribute if it is static.
OpFoldResult getSize(ImplicitLocOpBuilder &b, Value array, unsigned axis);
Sizes getSizes(ImplicitLocOpBuilder &b, Value array);
Value asIndex(ImplicitLocOpBuilder &b, OpFoldResult size);

/// An uninitialised tensor, or a new buffer with the identity layout.
Value createArray(ImplicitLocOpBuilder &b, ArrayRef<OpFoldResult> sizes,
                  Type element, bool isBuffer);

/// Sets every element. Gives the new tensor, or the buffer again.
Value fillArray(ImplicitLocOpBuilder &b, Value element, Value array);

/// The element at `indices`. A scalar stands for all its elements.
Value readElement(ImplicitLocOpBuilder &b, Value array, ValueRange indices);
/// Gives the new tensor, or the buffer again.
Value writeElement(ImplicitLocOpBuilder &b, Value element, Value array,
                   ValueRange indices);

/// Builds a nest of `scf.for` from zero to `sizes` that carries `inits`, with
/// `b` placed in the innermost body while `body` runs.
SmallVector<Value> buildLoops(
    ImplicitLocOpBuilder &b, ArrayRef<OpFoldResult> sizes, ValueRange inits,
    function_ref<SmallVector<Value>(ValueRange counters, ValueRange carried)>
        body);

/// The buffer that `memref` is a view of, or `memref` itself.
Value getViewedBuffer(Value memref);

/// Reorders and broadcasts a vector or a scalar to `shape`. `map` gives the
/// axis of `shape` that each axis of `value` stands for.
Value spreadLanes(ImplicitLocOpBuilder &b, Value value, AffineMap map,
                  VectorType shape);

} // namespace mlir::ad

#endif // AD_RULES_ARRAYS_H
