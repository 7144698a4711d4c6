// What is too large to differentiate.

#ifndef AD_CONVERSION_LIMITS_H
#define AD_CONVERSION_LIMITS_H

#include <string>

namespace mlir::ad {

/// The stages recurse over regions, and LLVM's loop passes are cubic in this.
inline constexpr unsigned maxLoopNesting = 500;

inline std::string describeDeepNesting() {
  return "loops or regions nest more than " + std::to_string(maxLoopNesting) +
         " deep here, which is too deep to differentiate; move the inner ones "
         "to a function of their own";
}

} // namespace mlir::ad

#endif // AD_CONVERSION_LIMITS_H
