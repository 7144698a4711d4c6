// The tables of functions that are differentiated without a body.

#ifndef AD_RULES_KNOWNFUNCTIONS_H
#define AD_RULES_KNOWNFUNCTIONS_H

#include "Dialect/RuleBuilder.h"

#include <functional>
#include <optional>

namespace mlir::ad {

/// A function that is `ad.like` this one stands for `ad.checkpoint`.
inline constexpr StringLiteral checkpointFunction = "ad_checkpoint";

/// The two halves of a rule, for a direct call: its operands are the arguments.
struct KnownFunction {
  std::function<void(FlowBuilder &, Operation *call)> describe;
  std::function<LogicalResult(RuleBuilder &, Operation *call)> linearize;
  /// For an allocator whose memory a collector frees: keeps the result of the
  /// call alive until the request returns.
  std::function<LogicalResult(RuleBuilder &, Operation *call)> keep = nullptr;
  /// It has no effect that the program can see, so a call may be repeated.
  bool isQuiet = false;
  /// It may write constants to all that its operands lead to, although
  /// `describe` does not say so.
  bool writesUnseen = false;
};

/// The rule of the function or intrinsic called `name`, if there is one and the
/// types of `call` fit it.
std::optional<KnownFunction> lookupKnownFunction(StringRef name,
                                                 Operation *call);

/// The same for the function that `call` names, which may be `ad.like` another.
std::optional<KnownFunction> lookupKnownCallee(Operation *callee,
                                               Operation *call);

/// Whether a table lists `name`, so that a front end need not look for a body.
bool isKnownFunction(StringRef name);

// The tables behind the two. A null `call` matches by name alone.
std::optional<KnownFunction> lookupAllocator(StringRef name, Operation *call);
std::optional<KnownFunction> lookupMathFunction(StringRef name,
                                                Operation *call);
std::optional<KnownFunction> lookupLibraryFunction(StringRef name,
                                                   Operation *call);

} // namespace mlir::ad

#endif // AD_RULES_KNOWNFUNCTIONS_H
