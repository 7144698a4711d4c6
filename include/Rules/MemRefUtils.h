// Loops over the elements of memrefs.

#ifndef AD_RULES_MEMREFUTILS_H
#define AD_RULES_MEMREFUTILS_H

#include "mlir/IR/Builders.h"

namespace mlir::ad {

/// Builds a loop nest over the indices that all of the ranked `memrefs` have.
void forEachElement(ImplicitLocOpBuilder &builder, ValueRange memrefs,
                    function_ref<void(ValueRange indices)> body);

/// Sets every element of a memref of numbers to zero.
void fillWithZeros(ImplicitLocOpBuilder &builder, Value memref);

} // namespace mlir::ad

#endif // AD_RULES_MEMREFUTILS_H
