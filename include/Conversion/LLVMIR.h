// Differentiating LLVM IR: the requests of Enzyme's C interface, in place.

#ifndef AD_CONVERSION_LLVMIR_H
#define AD_CONVERSION_LLVMIR_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::ad {

struct Explanation;

/// Metadata on the calls of generated code that may use vector math.
inline constexpr StringLiteral approximateMark = "ad.approximate";
/// The name of the alias scope of accesses to a tape that may outgrow the
/// cache.
inline constexpr StringLiteral longTapeScope = "ad.long_tape";

struct LLVMIROptions {
  /// Store every value that the derivative needs; recompute nothing.
  bool tapeEverything = false;
  /// Compare each request with finite differences when it runs.
  bool check = false;
  /// Print to standard error: the simplified copies as LLVM IR, the MLIR before
  /// and after differentiation, and the generated LLVM IR.
  bool dumpPrepared = false;
  bool dumpImported = false;
  bool dumpDifferentiated = false;
  bool dumpGenerated = false;
  /// If set, it gets a report on each request; see `Passes/Explain.h`.
  Explanation *explanation = nullptr;

  /// Where the module stands in the build.
  enum class Phase {
    /// Compiled on its own: no further bodies will arrive.
    Single,
    /// Bound for full LTO: requests that lack bodies wait for the link.
    BeforeLink,
    /// The merged module of full LTO.
    Link,
  };
  Phase phase = Phase::Single;
  /// At the link: its objects and archives, which may show registrations that
  /// the linker has already dropped from the module.
  std::vector<std::string> linkInputs;
};

/// Resolves every request in `module`. Errors and warnings go, located, to the
/// diagnostic handler of its `LLVMContext`. A module without requests is left
/// as it is.
LogicalResult differentiateLLVMModule(llvm::Module &module,
                                      const LLVMIROptions &options = {});

/// The MLIR that `differentiateLLVMModule` would differentiate: a function per
/// request, which holds an `ad` op, and prepared copies of all that they reach.
/// `context` must have the registry of `registerAD`. The requests in `module`
/// become calls of those functions. Returns null after an error, which goes to
/// the handler of either context, and an empty module if there is no request.
OwningOpRef<ModuleOp> importLLVMRequests(llvm::Module &module,
                                         MLIRContext &context,
                                         const LLVMIROptions &options = {});

} // namespace mlir::ad

#endif // AD_CONVERSION_LLVMIR_H
