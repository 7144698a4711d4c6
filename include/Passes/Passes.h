// The stages of differentiation, as passes.

#ifndef AD_PASSES_PASSES_H
#define AD_PASSES_PASSES_H

#include "Dialect/AD.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::ad {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Passes/Passes.h.inc"

} // namespace mlir::ad

#endif // AD_PASSES_PASSES_H
