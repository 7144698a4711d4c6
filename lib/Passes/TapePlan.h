// The plan of a tape: what each block of a primal sweep leaves for its linear
// counterparts, and how that gets there.
//
// The residuals of a block are its stored values and the exports of the calls
// and control flow in it. Each of those hands the residuals of its own blocks
// up as extra results: as they are if there are few, else as the address of a
// record. A counted loop exports arrays, and any other loop a linked list.

#ifndef AD_LIB_PASSES_TAPEPLAN_H
#define AD_LIB_PASSES_TAPEPLAN_H

#include "Passes/Stages.h"
#include "TapeRecord.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <map>

namespace mlir::ad {

struct Residual {
  Type type;
  /// A stored value, or null for export `index` of `scope`.
  Value value;
  Operation *scope = nullptr;
  unsigned index = 0;
};

struct BlockPlan {
  enum class Form : uint8_t {
    /// Each residual is an export.
    Flat,
    /// One export: a record, or for a counted loop an array of them.
    Packed,
    /// An array per residual, for loops that may vectorise.
    Columns,
    /// Exports the number of iterations, the last record and the list's head.
    Linked,
    /// Records that follow each other in storage. Where storage does not, the
    /// last record and the start of the segment before precede the next record.
    /// Exports the number of iterations, the last record and its segment.
    Segments,
  };
  Form form = Form::Flat;
  SmallVector<Residual> residuals;
  /// One, or one per column. In a list, two links come before the residuals if
  /// it is read in both directions, else one.
  SmallVector<TapeRecord> records;
  unsigned links = 0;
  /// Which of its owner's exports the block's own are.
  SmallVector<unsigned> exports;
};

struct FunctionPlan {
  func::FuncOp primal;
  /// Either may be null.
  func::FuncOp tangent, adjoint;
  DenseMap<int64_t, Value> slots;
  /// The ops of the primal sweep that have linear counterparts.
  DenseMap<int64_t, Operation *> scopes;
  DenseMap<Operation *, FunctionPlan *> callees;
  /// A cycle of calls passes through here, so its export is one pointer or
  /// none.
  bool isRecursive = false;
  /// Whether its loads have been given their tables.
  bool hasTables = false;

  DenseSet<Value> stored;
  /// The arguments that callers pass to the linear sweeps again.
  SmallVector<unsigned> passed;
  std::map<Block *, BlockPlan> blocks;
  /// By scope, and for the function itself.
  DenseMap<Operation *, SmallVector<Type>> exports;

  SmallVector<func::FuncOp, 2> linearSweeps() const {
    SmallVector<func::FuncOp, 2> sweeps{tangent, adjoint};
    llvm::erase(sweeps, nullptr);
    return sweeps;
  }
};

/// The number that pairs an op with its counterparts, or zero.
int64_t scopeOf(Operation *op);

/// A copy of `op` with more results, which takes over its regions and uses.
Operation *addResults(Operation *op, TypeRange extra);

/// Makes the stack slots and the frees of these objects wait for the tape, in a
/// primal sweep and all that it calls.
void makeLast(func::FuncOp primal, ArrayRef<int32_t> objects,
              SymbolTable &symbols);

/// The number of iterations of a counted loop, as an i64.
Value buildTripCount(ImplicitLocOpBuilder &b, Value lower, Value upper,
                     Value step);
Value offsetBy(ImplicitLocOpBuilder &b, Value pointer, int64_t bytes);
/// Converts between integers and indices, with sign.
Value castInteger(ImplicitLocOpBuilder &b, Value value, Type type);

/// Whether the iterations of `replay`, which `loop` recorded, may run in any
/// order.
bool iterationsCommute(ReplayOp replay, scf::ForOp loop,
                       const FunctionPlan &plan);

/// The counted loops outside parallel, affine and fallback ones, outer first.
SmallVector<scf::ForOp> findTunableLoops(func::FuncOp sweep);

/// Gives the nests of a finished sweep that walk down columns a version that
/// walks along rows. It takes some kilobytes of stack.
void interchangeLoops(func::FuncOp sweep);

/// Gives the innermost loops of a planned sweep versions that vectorise. Those
/// of a primal sweep, which are fused, must keep their direction.
void versionInnerLoops(func::FuncOp sweep, bool isOutermost, bool isPrimal);
/// Keeps in registers what its other innermost loops add to fixed places.
void sumFixedPlaces(func::FuncOp sweep);
/// As for a module, but leaves the loops that are or hold parallel ones.
void hoistShadowChecks(func::FuncOp sweep);

/// Shortens the critical path of a planned linear sweep: divisions share a
/// reciprocal, and the carried values of a loop take one step per iteration.
void shortenChains(func::FuncOp sweep, bool isOutermost);

/// Runs the scalar code of a planned adjoint sweep without its tests for zero
/// first. The sweeps of a step are the body of a loop.
void tryPlainProducts(const FunctionPlan &plan, bool isStep);

/// Unit, on the version of a loop that runs if a test for a faster one fails.
inline constexpr StringLiteral fallbackMark = "ad.fallback";
/// Sets that, and spares LLVM the unrolling of this rare version.
void markFallback(Operation *loop, bool mayVectorize);

/// Whether two linear accesses are known to be of different shadows.
bool areDisjoint(Operation *left, Operation *right);

/// Whether the op is a plain store that cannot touch a shadow, which mirrors
/// only what is no float.
bool storesPrimalFloat(Operation *op);

/// Whether the carried value is only ever added to.
bool isSum(BlockArgument carried);

/// Adds to the alias scopes that an access is in, and those that it avoids.
void addAliasScopes(Operation *access, ArrayRef<Attribute> own,
                    ArrayRef<Attribute> avoided);
/// On a primal access in forward mode: the blocks that it may touch. Zero
/// stands for all that are not the request's own, and for their shadows.
inline constexpr StringLiteral blocksMark = "ad.blocks";
/// Gives the accesses of a forward derivative their alias scopes.
void separateBlocks(func::FuncOp derivative);
/// Gives the accesses of a planned sweep their alias scopes. The tape of a step
/// is rewound after each, and so stays in the cache.
void addAliasFacts(func::FuncOp sweep, bool isLinear, bool isStep);

/// Makes a linear sweep load or recompute what it read from slots. The primal
/// sweeps must still be as they were planned.
void emitTapeReads(const FunctionPlan &plan, func::FuncOp linear);
/// Makes the primal sweep leave its residuals.
void emitTapeWrites(FunctionPlan &plan);

} // namespace mlir::ad

#endif // AD_LIB_PASSES_TAPEPLAN_H
