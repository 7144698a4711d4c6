// What a context needs in order to differentiate and lower.

#ifndef AD_REGISTRATION_H
#define AD_REGISTRATION_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::ad {

/// Adds the ad dialect, its rules, the upstream dialects that can be
/// differentiated with the interfaces that lowering needs, and the translations
/// to and from LLVM IR. No dialect is loaded until it is used.
void registerAD(DialectRegistry &registry);

/// Lets textual pipelines name `ad-differentiate`, `ad-pipeline` and the single
/// stages. It may be called more than once.
void registerPassesAndPipelines();

} // namespace mlir::ad

#endif // AD_REGISTRATION_H
