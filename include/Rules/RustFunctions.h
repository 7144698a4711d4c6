// The table of the functions of Rust's standard library that are known by name.

#ifndef AD_RULES_RUSTFUNCTIONS_H
#define AD_RULES_RUSTFUNCTIONS_H

#include "Rules/KnownFunctions.h"

#include <string>

namespace mlir::ad {

/// What a function of the table does.
enum class RustRole : uint8_t {
  // The global allocator.
  Allocate,
  AllocateZeroed,
  Deallocate,
  /// It has no rule: a front end writes it with the two others and a copy.
  Reallocate,
  /// It has no derivative, and writes nothing that the program reads.
  Observe,
  /// It has no derivative, and writes only text and integers.
  WriteText,
  /// Its body runs with derivative zero.
  StopGradient,
  /// It stands for `ad.checkpoint`.
  Checkpoint,
  /// Its body tests a value for zero bits, to allocate zeroed memory instead of
  /// storing that value.
  TestForZero,
  /// Not a function: the words whose bits say what the processor can do.
  DetectedFeatures,
  /// It does nothing. Its text names a function and its arguments for messages.
  Describe,
};

/// The path of a Rust symbol, in either mangling, without its hash.
std::optional<std::string> demangleRust(StringRef symbol);

std::optional<RustRole> getRustRole(StringRef symbol);

/// As the other tables of KnownFunctions.h.
std::optional<KnownFunction> lookupRustFunction(StringRef name,
                                                Operation *call);

} // namespace mlir::ad

#endif // AD_RULES_RUSTFUNCTIONS_H
