// The attribute by which a split tape is made ready for another replay.
// Internal.

#ifndef AD_DIALECT_REPLAYATTRIBUTES_H
#define AD_DIALECT_REPLAYATTRIBUTES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::ad::attr {

/// Unit. On the allocation of a shadow: a forward replay leaves tangents in it.
/// On an `ad.tape.defer`: it only lists such a shadow and its size. On an
/// `ad.tape.release`: it only zeroes the listed shadows.
inline constexpr StringLiteral replayed = "ad.replayed";

} // namespace mlir::ad::attr

#endif // AD_DIALECT_REPLAYATTRIBUTES_H
