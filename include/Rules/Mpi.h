// Derivatives of MPI calls: the steps at which the stages hand over to lib/Mpi.

#ifndef AD_RULES_MPI_H
#define AD_RULES_MPI_H

#include "Rules/KnownFunctions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::ad {

/// Turns each MPI call that may carry floats into a helper that makes the call
/// and records it, followed by a move that stands for its data. `copies` are
/// the structured functions of one request, its root first.
void recordMpiCalls(ArrayRef<func::FuncOp> copies, SymbolTable &symbols);

/// MPI's functions and our helpers. A null `call` matches by name alone.
std::optional<KnownFunction> lookupMpiFunction(StringRef name, Operation *call);

/// Fails, and builds nothing, unless `call` is a move of MPI.
LogicalResult transposeMpiMove(TransposeBuilder &builder, Operation *call);

/// Gives bodies to the helpers that `module` declares.
llvm::Error linkMpiHelpers(llvm::Module &module);

} // namespace mlir::ad

#endif // AD_RULES_MPI_H
