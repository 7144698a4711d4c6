// The nn dialect, its derivative rules and its lowering.

#ifndef NN_H
#define NN_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "NNDialect.h.inc"
#define GET_OP_CLASSES
#include "NNOps.h.inc"

namespace nn {

/// Adds the dialect with its rules.
void registerDialect(mlir::DialectRegistry &registry);

/// Replaces each op of the dialect with arith and math.
void lower(mlir::Operation *root);

} // namespace nn

#endif // NN_H
