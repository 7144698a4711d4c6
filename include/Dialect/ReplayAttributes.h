// The attributes by which a tape tidies shadows for a linear sweep. Internal.

#ifndef AD_DIALECT_REPLAYATTRIBUTES_H
#define AD_DIALECT_REPLAYATTRIBUTES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::ad::attr {

/// Boolean, on the allocation of a shadow in which a forward replay leaves
/// tangents: whether the caller surely never sees it. Unit, on an
/// `ad.tape.defer`: it only lists such a shadow and its size. On an
/// `ad.tape.release`: it only zeroes the listed shadows.
inline constexpr StringLiteral replayed = "ad.replayed";

/// Unit. On an `ad.tape.defer`: it only notes the seeds in a block of the
/// caller's shadow, before pointers replace them. On an `ad.tape.release`: it
/// only puts them back where floats have come since. On a request: it needs
/// that. On an `ad.mirror` or a store of an inner derivative: a seed outlasts
/// it.
inline constexpr StringLiteral displaced = "ad.displaced";

/// Unit, on an `ad.mirror` that an outer request will differentiate, which
/// could not follow an address that is moved in halves.
inline constexpr StringLiteral unsplit = "ad.unsplit";

} // namespace mlir::ad::attr

#endif // AD_DIALECT_REPLAYATTRIBUTES_H
