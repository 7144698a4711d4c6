// The tables of functions that are differentiated without a body.

#ifndef AD_RULES_KNOWNFUNCTIONS_H
#define AD_RULES_KNOWNFUNCTIONS_H

#include "Dialect/RuleBuilder.h"

#include <functional>
#include <optional>

namespace mlir::ad {

/// The two halves of a rule, for a direct call: its operands are the arguments.
struct KnownFunction {
  std::function<void(FlowBuilder &, Operation *call)> describe;
  std::function<LogicalResult(RuleBuilder &, Operation *call)> linearize;
};

/// The rule of the function or intrinsic called `name`, if there is one and the
/// types of `call` fit it.
std::optional<KnownFunction> lookupKnownFunction(StringRef name,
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
