// Derivatives of parallel programs. The stages see a parallel loop as a marked
// `scf.for`; these steps make such loops, keep their derivatives free of races,
// and put them back onto threads. docs/parallel.md gives the design.

#ifndef AD_PARALLEL_PARALLEL_H
#define AD_PARALLEL_PARALLEL_H

#include "Rules/KnownFunctions.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// The function by which a front end announces a parallel region. It takes the
/// requested number of threads, and its result is the first argument of the
/// call that each thread makes.
inline constexpr StringLiteral teamMarker = "__ad_team";

/// Adds the ops of Ops.td to the ad dialect.
void registerParallelOps(Dialect &dialect);
void registerParallelRules(DialectRegistry &registry);

/// The table of the OpenMP runtime's functions that have no derivative.
std::optional<KnownFunction> lookupOpenMPFunction(StringRef name,
                                                  Operation *call);
/// The rule of an `llvm.atomicrmw` or `llvm.cmpxchg`, if it is on floats.
std::optional<KnownFunction> lookupFloatAtomic(Operation *op);

// In the order in which they run.

/// Notes where the module's parallel loops will run: on `any` runtime, on `one`
/// thread, or on `openmp` threads.
LogicalResult chooseThreads(ModuleOp module, StringRef choice);

/// Turns the announced regions of an imported module into marked loops.
void raiseTeams(ModuleOp module);

/// Brings the loops and atomics of a request's copies, root first, into the
/// form that the stages know. `isTaped` is false for joined forward mode.
void prepareParallelism(ArrayRef<func::FuncOp> copies, bool isTaped,
                        SymbolTable &symbols);

/// Makes the sweeps that have just been planned free of races.
LogicalResult protectSweeps(ModuleOp module);

/// Replaces marked loops with `scf.parallel` or calls of the OpenMP runtime.
LogicalResult lowerParallelism(ModuleOp module);

/// Puts `scf.parallel` and `scf.forall` on buffers onto OpenMP threads, if that
/// was chosen, and expands the float atomics that upstream cannot lower.
LogicalResult lowerLoopsToThreads(ModuleOp module);

} // namespace mlir::ad

#endif // AD_PARALLEL_PARALLEL_H
