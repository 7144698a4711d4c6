// The steps of `structureFunction`, and the helpers they share.

#ifndef AD_CONVERSION_STRUCTURE_STEPS_H
#define AD_CONVERSION_STRUCTURE_STEPS_H

#include "Conversion/Structure.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::structure {

/// Reduces the structured ops of upstream dialects to `scf.if`, `scf.for` and
/// `scf.while` in normal form.
LogicalResult normalizeNativeOps(func::FuncOp function);

/// Leaves only `cf.br` and `cf.cond_br` between the blocks of `region`, each of
/// which can reach the result. That is a new last block without a terminator,
/// whose arguments are the values that the region returns.
FailureOr<Block *> normalizeBranches(Region &region, TypeRange resultTypes);

/// Turns `region` into one block without a terminator, and gives the values
/// that it returned.
FailureOr<SmallVector<Value>> liftRegion(Region &region, TypeRange resultTypes);

/// Folds and merges redundant values. Returns whether anything changed.
bool simplify(func::FuncOp function);

/// Erases the ops, results and carried values that nothing observes.
void eraseDeadValues(func::FuncOp function);

/// Repeats the two steps above.
void cleanUp(func::FuncOp function);

/// Turns the `scf.while` loops that count into `scf.for`. Returns whether there
/// was one.
bool raiseCountedLoops(func::FuncOp function);

/// The loops of a region, each named by its header.
class LoopForest {
public:
  /// Gives each irreducible loop a new header that dispatches to its entries.
  explicit LoopForest(Region &region);

  bool isHeader(Block *block) const { return innermost.lookup(block) == block; }

  /// The innermost loop that holds `block` other than as its header, or null.
  Block *getEnclosingLoop(Block *block) const {
    return isHeader(block) ? parents.lookup(block) : innermost.lookup(block);
  }

  /// The number of edges to `block`, back edges aside.
  unsigned countForwardEdges(Block *block) const;

private:
  void findLoops(Block *start, Block *loop);
  Block *addLoop(SetVector<Block *> &members, Block *parent);

  DenseMap<Block *, Block *> innermost, parents;
  DenseMap<Block *, unsigned> entryEdges;
};

Value createBool(OpBuilder &builder, Location loc, bool value);
Value createPoison(OpBuilder &builder, Location loc, Type type);
Value createNot(OpBuilder &builder, Location loc, Value condition);
bool isUndefined(Value value);

/// Whether `value` is defined outside the regions of `op`.
bool isDefinedOutside(Value value, Operation *op);

/// Creates a loop in normal form. `body` ends in its `scf.condition`.
scf::WhileOp createDoWhile(OpBuilder &builder, Location loc, ValueRange inits,
                           Block *body);

/// Creates an op like `op` before it, with other operands and results, and
/// moves the regions over.
Operation *recreate(Operation *op, ValueRange operands, TypeRange resultTypes);

} // namespace mlir::ad::structure

#endif // AD_CONVERSION_STRUCTURE_STEPS_H
