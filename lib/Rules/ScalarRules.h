// The rules of float arithmetic, mathematical functions and vector lanes.

#ifndef AD_LIB_RULES_SCALARRULES_H
#define AD_LIB_RULES_SCALARRULES_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::ad {

void registerScalarRules(DialectRegistry &registry);

} // namespace mlir::ad

#endif // AD_LIB_RULES_SCALARRULES_H
