// A nest of loops often reads each element many times before anything changes
// it, as the product of a matrix and a vector does. Such a load is taped once
// per element: each execution stores to the slot of its address, in a table
// that lasts for one run of a loop.

#ifndef AD_LIB_PASSES_SHAREDLOADS_H
#define AD_LIB_PASSES_SHAREDLOADS_H

#include "Analysis/Inequalities.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad {
class Effects;

namespace attr {
/// Integer, on a loop that `ad.unwritten_in` names.
inline constexpr StringLiteral loopNumber = "ad.loop_number";
/// On a load: the numbers of loops in which nothing writes what it reads.
inline constexpr StringLiteral unwrittenIn = "ad.unwritten_in";
/// Location, on the storage of a table: that of the loop which it lasts for.
inline constexpr StringLiteral table = "ad.table";
} // namespace attr

/// Gives the first two attributes to the loads among `ops` that could share, or
/// whose loop could run in lock step.
void markUnwrittenLoads(ArrayRef<Operation *> ops, const Effects &effects,
                        Prover &prover, bool hasTape);
bool isUnwrittenIn(Operation *load, Operation *loop);

/// The shape of a load's table.
struct LoadTable {
  /// A sum of counters, which indexes the table, and bounds of it that the loop
  /// does not change.
  struct Axis {
    Polynomial sum, least, most;
  };
  Operation *load, *loop;
  std::vector<Axis> axes;
  /// How many fewer axes it has than loops.
  unsigned saved = 0;
};

/// The smallest table of each marked load of a primal sweep that can have one.
std::vector<LoadTable> findLoadTables(func::FuncOp primal);

/// Makes the load store to its table. Its uses move to the result, which loads
/// from there, and which a linear sweep can repeat.
Value buildLoadTable(const LoadTable &table, Value tape);

} // namespace mlir::ad

#endif // AD_LIB_PASSES_SHAREDLOADS_H
