// What `classifyPartials` tells `relaxZeroGuards`, beside `ad.singular`.

#ifndef AD_LIB_PASSES_ZEROGUARDS_H
#define AD_LIB_PASSES_ZEROGUARDS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::ad::attr {

/// Boolean, on an `ad.scale` whose partial is a quotient that an overflow can
/// make zero: whether it is finite even then.
inline constexpr StringLiteral vanishes = "ad.vanishes";

} // namespace mlir::ad::attr

#endif // AD_LIB_PASSES_ZEROGUARDS_H
