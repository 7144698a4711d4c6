// A loop that sums down the columns of a matrix is slow, and so is its adjoint.
// This gives such a nest a version that takes the outer iterations a tile at a
// time, in lock step, and so walks along the rows. Each iteration keeps the
// order of its own arithmetic, and with it the bits of its results.

#include "../Conversion/Lowering/Emitter.h"
#include "../Passes/TapePlan.h"
#include "LockStep.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

/// The iterations of a tile. Each crossing value has an array of this length.
constexpr int64_t tileSize = 256;
constexpr unsigned cacheLine = 64;

namespace {
class Interchanger {
public:
  Interchanger(const LockStep &plan, ValueRange storage)
      : plan(plan), loop(plan.loop), b(loop) {
    for (auto [value, array] : llvm::zip(plan.crossing, storage))
      arrays[value] = array;
    for (Operation *op : plan.shared)
      if (auto inner = dyn_cast<scf::ForOp>(op))
        for (auto [carried, result] :
             llvm::zip(inner.getRegionIterArgs(), inner.getResults()))
          arrays.try_emplace(carried, arrays.lookup(result));
  }

  void run() {
    Value total = loop.getUpperBound();
    auto choice = scf::IfOp::create(
        b, loop.getResultTypes(),
        b.compare(arith::CmpIPredicate::sge, total, b.i64(minLockSteps)), true,
        true);
    loop->replaceAllUsesWith(choice);
    b.setInsertionPointToEnd(choice.thenBlock());
    Value zero = b.i64(0), size = b.i64(tileSize);
    scf::YieldOp::create(
        b,
        emitLoop(zero, total, size, loop.getInitArgs(), [&](scf::ForOp tile) {
          start = tile.getInductionVar();
          count = arith::MinSIOp::create(b, subtract(total, start), size);
          carried = llvm::to_vector_of<Value>(tile.getRegionIterArgs());
          emitBlock(*loop.getBody(), {});
          return carried;
        }));
    b.setInsertionPointToEnd(choice.elseBlock());
    loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
  }

private:
  using Values = SmallVector<Value>;

  Value subtract(Value left, Value right) {
    return arith::SubIOp::create(b, left, right,
                                 arith::IntegerOverflowFlags::nsw);
  }

  Values emitLoop(Value lower, Value upper, Value step, ValueRange inits,
                  function_ref<Values(scf::ForOp)> body) {
    auto made =
        scf::ForOp::create(b, lower, upper, step, inits,
                           [](OpBuilder &, Location, Value, ValueRange) {});
    OpBuilder::InsertionGuard keep(b);
    b.setInsertionPointToEnd(made.getBody());
    scf::YieldOp::create(b, body(made));
    return made.getResults();
  }

  /// What the block yields goes to the arrays of `targets`.
  void emitBlock(Block &block, ValueRange targets) {
    SmallVector<Operation *> segment;
    for (Operation &op : block.without_terminator()) {
      if (plan.isShared(&op)) {
        auto inner = dyn_cast<scf::ForOp>(op);
        emitSegment(std::exchange(segment, {}), &op,
                    inner ? ValueRange(inner.getInitArgs()) : ValueRange(),
                    op.getResults());
        emitShared(&op);
      } else if (!plan.repeated.contains(&op)) {
        b.clone(op, once);
      } else if (op.getNumResults() == 0 ||
                 !plan.indices.contains(op.getResult(0))) {
        segment.push_back(&op);
      }
    }
    Operation *exit = block.getTerminator();
    emitSegment(segment, exit, exit->getOperands(), targets);
  }

  void emitShared(Operation *op) {
    auto operand = [&](unsigned i) {
      return once.lookupOrDefault(op->getOperand(i));
    };
    if (auto inner = dyn_cast<scf::ForOp>(op)) {
      emitLoop(operand(0), operand(1), operand(2), {}, [&](scf::ForOp made) {
        made.setUnsignedCmp(inner.getUnsignedCmp());
        once.map(inner.getInductionVar(), made.getInductionVar());
        emitBlock(*inner.getBody(), inner.getResults());
        return Values();
      });
      return;
    }
    b.ifElse(operand(0), [&](bool isThen) {
      if (Region &arm = op->getRegion(!isThen); !arm.empty())
        emitBlock(arm.front(), op->getResults());
    });
  }

  /// Runs the ops before `end` for each iteration of the tile, and then copies
  /// `sources` to the arrays of `targets`.
  void emitSegment(ArrayRef<Operation *> ops, Operation *end,
                   ValueRange sources, ValueRange targets) {
    SmallVector<unsigned> own;
    Values inits;
    for (auto [i, carrier] : llvm::enumerate(plan.carriers))
      if (carrier == plan.segmentOf.lookup(end)) {
        own.push_back(i);
        inits.push_back(carried[i]);
      }
    if (ops.empty() && own.empty() && (sources.empty() || targets.empty()))
      return;
    Value zero = b.i64(0), one = b.i64(1);
    Values results = emitLoop(zero, count, one, inits, [&](scf::ForOp made) {
      enterIteration(made.getInductionVar(), end->getParentOp() != loop);
      for (auto [i, argument] : llvm::zip(own, made.getRegionIterArgs()))
        each.map(loop.getRegionIterArgs()[i], argument);
      for (Operation *op : ops) {
        emitOp(op);
        for (Value result : op->getResults())
          if (plan.crossing.contains(result))
            LLVM::StoreOp::create(b, get(result), elementOf(result));
      }
      Values copies;
      for (Value source : sources.take_front(targets.size()))
        copies.push_back(get(source));
      for (auto [copy, target] : llvm::zip(copies, targets))
        LLVM::StoreOp::create(b, copy, elementOf(target));
      return llvm::map_to_vector(
          own, [&](unsigned i) { return get(loop.getYieldedValues()[i]); });
    });
    for (auto [i, result] : llvm::zip(own, results))
      carried[i] = result;
  }

  /// The arrays ascend with the addresses. Within a shared op the iterations
  /// commute, so they do too.
  void enterIteration(Value counter, bool commutes) {
    Value number = position = counter;
    if (plan.descends)
      (commutes ? number : position) =
          subtract(subtract(count, b.i64(1)), counter);
    each.clear();
    each.map(loop.getInductionVar(),
             arith::AddIOp::create(b, start, number,
                                   arith::IntegerOverflowFlags::nsw));
  }

  Value elementOf(Value value) {
    return LLVM::GEPOp::create(b, b.ptrType(), value.getType(),
                               arrays.lookup(value), ValueRange(position),
                               LLVM::GEPNoWrapFlags::inbounds);
  }

  void emitOp(Operation *op) {
    llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    for (Value value : used)
      each.map(value, get(value));
    b.clone(*op, each);
  }

  /// The value in the iteration at hand.
  Value get(Value value) {
    if (!plan.varying.contains(value))
      return once.lookupOrDefault(value);
    if (!each.contains(value) && plan.indices.contains(value))
      emitOp(value.getDefiningOp());
    else if (!each.contains(value))
      each.map(value,
               LLVM::LoadOp::create(b, value.getType(), elementOf(value)));
    return each.lookup(value);
  }

  const LockStep &plan;
  scf::ForOp loop;
  Emitter b;
  DenseMap<Value, Value> arrays;
  /// The copies of what runs once for the tile, and for each iteration.
  IRMapping once, each;
  /// The tile's first iteration and length, and the place in the arrays.
  Value start, count, position;
  /// What the loop carries, so far.
  Values carried;
};
} // namespace

void ad::interchangeLoops(func::FuncOp sweep) {
  SmallVector<scf::ForOp> loops = findTunableLoops(sweep);
  // No thread shares these, and no loop that uses them holds another.
  SmallVector<Value> storage;
  for (scf::ForOp loop : llvm::reverse(loops))
    if (std::optional<LockStep> plan = LockStep::find(loop);
        plan && plan->keepsDependences()) {
      Emitter b(&sweep.front().front());
      while (storage.size() < plan->crossing.size())
        storage.push_back(LLVM::AllocaOp::create(b, b.ptrType(), b.getI64Type(),
                                                 b.i64(tileSize), cacheLine));
      Interchanger(*plan, storage).run();
    }
}
