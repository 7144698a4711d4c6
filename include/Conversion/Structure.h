// Brings functions into the form that the later stages read.

#ifndef AD_CONVERSION_STRUCTURE_H
#define AD_CONVERSION_STRUCTURE_H

#include "Dialect/AD.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad {

/// Lifts the control flow of `function` in place. The body may mix `cf`, LLVM
/// terminators, `scf` and `affine`. Afterwards it is one block that ends in
/// `func.return`, and its only control flow is:
///  - `scf.if`, always with an else block;
///  - `scf.for`, signed;
///  - `scf.while` as a do-while loop: all of its value lists have the same
///    types, and the second region only yields its arguments in order;
///  - `ad.guard`, for the paths that cannot reach a return;
///  - `ad.invoke`, around each other call that has a landing pad.
/// The personality routine is the function's `ad.personality`, else the
/// module's.
LogicalResult structureFunction(func::FuncOp function);

/// Expands `!llvm.struct` and `!llvm.array` values of structured functions into
/// their leaves. A function that is used other than by a `func.call` in the set
/// keeps its signature. An aggregate remains only as the result of an opaque op
/// that leaf `llvm.extractvalue`s follow, or as the `llvm.insertvalue` chain
/// that feeds one.
LogicalResult scalarizeAggregates(ArrayRef<func::FuncOp> functions);

/// Replaces `op` with `ad.forward` or `ad.reverse` requests.
LogicalResult expandAutodiff(AutodiffOp op);

/// Registers `--ad-structure`, which runs the first two on every `func.func`.
void registerStructurePass();

} // namespace mlir::ad

#endif // AD_CONVERSION_STRUCTURE_H
