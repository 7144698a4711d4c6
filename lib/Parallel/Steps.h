// The parts that the steps of Parallel/Parallel.h are made of.

#ifndef AD_LIB_PARALLEL_STEPS_H
#define AD_LIB_PARALLEL_STEPS_H

#include "Calls.h"
#include "Helpers.h"

namespace mlir::ad::parallel {

/// Boolean, on the module: whether its parallel loops will run on OpenMP
/// threads or on one. Unlike the `ad.*` attributes it outlasts differentiation.
inline constexpr StringLiteral openmpChoice = "mlir_ad.openmp";

// In Loops.cpp.

/// Null if the loop has results.
scf::ParallelOp convertToParallel(scf::ForallOp loop);
/// Replaces the loop with a serial nest.
void serialize(scf::ParallelOp loop);
void serialize(scf::ForallOp loop);
/// Whether `splitIntoChunks` takes the loop.
bool canSplit(scf::ParallelOp loop);
/// Replaces the loop with a marked one over at most `limit` chunks, an index.
scf::ForOp splitIntoChunks(scf::ParallelOp loop, Value limit);
/// Moves the atomics whose order matters to a serial loop that follows, if
/// nothing else in the loop can tell.
void postponeOrderedAtomics(scf::ParallelOp loop);
/// Makes each iteration of a marked adjoint loop sum from zero, and adds those
/// sums afterwards. Fails, changing nothing, if no buffer can hold them.
FailureOr<scf::ForOp> separateSums(scf::ForOp loop);

// In Tensors.cpp.

/// Frees an `scf.parallel` or `scf.forall` of the tensors that it captures or
/// returns, if buffers can hold them. Returns the loop, which may be a new one.
Operation *shareThroughBuffers(Operation *loop);
/// Gives the op a buffer of its own if it is a `bufferization.to_tensor`.
void readPrivately(Operation *op);
/// Bufferization may write to a tensor in place, so each iteration gets copies
/// of those that the stages have moved out of the loop.
void copyCapturedTensors(scf::ForOp loop);

// In Atomics.cpp.

/// Whether the op is an atomic read-modify-write of floats.
bool isFloatUpdate(Operation *op);
/// Whether it only adds, and its place among other sums cannot be seen.
bool isPlainSum(Operation *op);
/// Turns a `memref.generic_atomic_rmw` that adds into a `memref.atomic_rmw`.
void recognizeSums(func::FuncOp function);
/// Puts the op under the lock if it is an atomic update that is no plain sum.
void lockOrderedUpdate(Operation *op, bool hasTeams);
/// Puts the op under the lock if it is an atomic load or store of a float.
void lockAccess(Operation *op);
/// Puts the op under the lock if it is a plain sum.
void lockSum(Operation *op);
/// Lowers the float updates of the memref dialect that upstream cannot.
void expandToExchange(Operation *op);

// In Ordering.cpp.

/// Whether the op may order its thread after or before another.
bool synchronizes(Operation *op);
/// Records the order in which the threads of a request's teams synchronize.
void insertTickets(ArrayRef<func::FuncOp> copies, SymbolTable &symbols);
/// Gives `ad.ticket` and `ad.await` their counters.
void resolveTickets(ModuleOp module);

} // namespace mlir::ad::parallel

#endif // AD_LIB_PARALLEL_STEPS_H
