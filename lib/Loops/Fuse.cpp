// Reverses a loop iteration by iteration. Its adjoint moves up into the primal
// sweep, past the adjoint of all that follows the loop, and takes along the ops
// that it depends on: those that turn the seeds into the adjoints of its sums.

#include "../Parallel/Calls.h"
#include "../Passes/MinimumCut.h"
#include "../Passes/SharedLoads.h"
#include "../Passes/TapePlan.h"
#include "LockStep.h"
#include "Loops.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

/// How far a value is traced back, and how many ops a loop may pass.
constexpr unsigned maxDepth = 8;
constexpr size_t maxPassedOps = 4000;

namespace {
/// What some ops of an adjoint sweep do to shadows, by object.
struct Footprint {
  enum Use : uint8_t { Reads = 1, Adds = 2, Writes = 4 };

  Footprint() = default;
  Footprint(Operation *root, SymbolTable &symbols) {
    add(root);
    if (func::FuncOp callee = parallel::generatedCallee(root, symbols))
      root = callee;
    for (Operation *op : parallel::opsUnder(root, symbols))
      add(op);
  }

  static bool isOrdered(unsigned uses) { return uses != Reads && uses != Adds; }

  bool commutesWith(const Footprint &other) const {
    return !isUnknown && llvm::none_of(uses, [&](const auto &entry) {
      unsigned theirs = other.uses.lookup(entry.first);
      return theirs && isOrdered(entry.second | theirs);
    });
  }

  DenseMap<int32_t, unsigned> uses;
  bool isUnknown = false;
  size_t size = 0;

private:
  void note(Operation *op, StringRef name, Use use) {
    auto objects = op->getAttrOfType<DenseI32ArrayAttr>(name);
    isUnknown |= !objects || op->getAttr("mixed") || op->hasAttr(attr::tagged);
    if (objects)
      for (int32_t object : objects.asArrayRef())
        uses[object] |= use;
  }

  void add(Operation *op) {
    ++size;
    if (isa<LoadOp, StoreOp, AccumulateOp, CopyOp>(op))
      note(op, attr::objects,
           isa<LoadOp>(op)         ? Reads
           : isa<AccumulateOp>(op) ? Adds
                                   : Writes);
    else if (isa<func::CallOp>(op))
      isUnknown |= !op->hasAttr(attr::scope);
    else if (!isa<scf::IfOp, ReplayOp>(op))
      isUnknown |= !isMemoryEffectFree(op);
    isUnknown |= isParallel(op);
    if (auto copy = dyn_cast<CopyOp>(op); copy && copy.getSource())
      note(op, attr::sourceObjects, Adds);
  }
};

ArrayRef<int32_t> scratchOf(Operation *loop) {
  auto objects =
      loop ? loop->getAttrOfType<DenseI32ArrayAttr>(attr::scratch) : nullptr;
  return objects ? objects.asArrayRef() : ArrayRef<int32_t>();
}

class Fuser {
public:
  Fuser(SweepPair &pair, Operation *loop, ReplayOp replay,
        const DenseMap<Operation *, Operation *> &loopOf,
        const LoopPlanner &planner)
      : pair(pair), loop(loop), replay(replay), loopOf(loopOf),
        planner(planner), dominance(pair.primal) {}

  bool isPossible() { return isSumOnly() && needsTape() && findDependences(); }

  /// `seeds` are the primal sweep's copies of the adjoint's arguments.
  LogicalResult run(ValueRange seeds) {
    early.map(pair.adjoint.getArguments().drop_front(), seeds);
    for (auto [op, place] : llvm::reverse(hoisted))
      hoist(op, place);
    Operation *exit = loop->getRegion(0).front().getTerminator();
    OperationName terminator = exit->getName();
    Outlined step = outline(pair, loop->getRegion(0).front(),
                            replay.getRegion().front(), planner.symbols);
    step.primal.walk([](Operation *op) {
      if (op->hasAttr(attr::steady))
        setFlag(op, attr::reloadable);
    });
    FailureOr<PlannedSweeps> sweeps = planner.plan(step);
    if (failed(sweeps))
      return failure();
    planner.note(loop->getLoc(), "is reversed one iteration at a time");

    ImplicitLocOpBuilder b(loop->getLoc(), loop);
    size_t count = replay.getNumResults();
    loop = carryMore(
        loop, llvm::map_to_vector(replay.getResultTypes(), [&](Type type) {
          return createZero(b, b.getLoc(), type);
        }));
    loop->removeAttr(attr::scope);
    Block &body = loop->getRegion(0).front();
    b.setInsertionPointToEnd(&body);
    SmallVector<Value> operands{pair.primal.getArgument(0)};
    llvm::append_range(operands, body.getArguments().drop_back(count));
    llvm::append_range(operands, step.primalCaptures);
    SmallVector<Value> adjoints(body.getArguments().take_back(count));
    for (Value value : step.adjointCaptures)
      adjoints.push_back(early.lookup(value));
    SmallVector<Value> next = runBoth(b, *sweeps, operands, adjoints);
    b.OpBuilder::create(b.getLoc(), terminator.getIdentifier(), next);

    LinearBuilder linear(replay.getLoc(), replay);
    for (auto [result, init, sum] :
         llvm::zip(replay.getResults(), replay.getInits(),
                   loop->getResults().take_back(count)))
      result.replaceAllUsesWith(linear.add(init, pair.pass(sum, linear)));
    replay.erase();
    for (auto [op, place] : hoisted)
      if (!isMemoryEffectFree(op)) {
        OpBuilder there(op);
        for (Value result : op->getResults())
          result.replaceAllUsesWith(pair.pass(early.lookup(result), there));
        op->erase();
      }
    pair.refresh();
    return success();
  }

private:
  /// Whether `value` is only added to until `end` yields it, as number `index`.
  static bool isOnlyAddedTo(Value value, Operation *end, unsigned index) {
    while (!value.use_empty()) {
      OpOperand &use = *value.use_begin();
      Operation *user = use.getOwner();
      if (user == end)
        return value.hasOneUse() && use.getOperandNumber() == index;
      Operation *top = value.getParentBlock()->findAncestorOpInBlock(*user);
      if (auto choice = dyn_cast<scf::IfOp>(top))
        value = throughArms(value, choice);
      else if (!value.hasOneUse())
        return false;
      else if (auto inner = dyn_cast<ReplayOp>(user))
        value = throughLoop(inner, use.getOperandNumber() - 1);
      else
        value = isa<arith::AddFOp>(user) ? user->getResult(0) : Value();
      if (!value)
        return false;
    }
    return false;
  }

  static Value throughLoop(ReplayOp inner, unsigned index) {
    Block &body = inner.getRegion().front();
    return isOnlyAddedTo(body.getArgument(index), body.getTerminator(), index)
               ? inner.getResult(index)
               : Value();
  }

  /// Each arm has one use, and they must end in the same result.
  static Value throughArms(Value value, scf::IfOp choice) {
    Value found;
    unsigned arms = 0;
    for (OpOperand &start : value.getUses()) {
      OpOperand *use = &start;
      while (use && use->getOwner()->getParentOp() == choice &&
             !isa<scf::YieldOp>(use->getOwner())) {
        auto inner = dyn_cast<ReplayOp>(use->getOwner());
        Value next = inner ? throughLoop(inner, use->getOperandNumber() - 1)
                     : isa<arith::AddFOp>(use->getOwner())
                         ? use->getOwner()->getResult(0)
                         : Value();
        use = next && next.hasOneUse() ? &*next.use_begin() : nullptr;
      }
      if (!use || use->getOwner()->getParentOp() != choice)
        return {};
      Value result = choice.getResult(use->getOperandNumber());
      if (std::exchange(found, result) != result && arms)
        return {};
      arms += use->getOwner() == choice.thenYield() ? 1 : 16;
    }
    return arms == 17 ? found : Value();
  }

  /// Whether the iterations of the adjoint commute.
  bool isSumOnly() {
    Block &body = replay.getRegion().front();
    for (BlockArgument carried : body.getArguments())
      if (!isa<FloatType, VectorType>(carried.getType()) ||
          !isOnlyAddedTo(carried, body.getTerminator(), carried.getArgNumber()))
        return false;
    moved = Footprint(replay, planner.symbols);
    for (int32_t object : scratchOf(loop))
      moved.uses.erase(object);
    return moved.commutesWith(moved);
  }

  /// Apart, the loops vectorise better: if they need no tape, or can run in
  /// lock step.
  bool needsTape() {
    SmallVector<Value> needed;
    bool isUnbounded = false;
    replay.getRegion().walk([&](Operation *op) {
      if (auto read = dyn_cast<TapeReadOp>(op))
        needed.push_back(pair.valueOf(read));
      isUnbounded |= isa<func::CallOp>(op);
    });
    if (isUnbounded)
      return true;
    auto stored = llvm::filter_to_vector(
        chooseStoredValues(needed, CutOptions()), [&](Value value) {
          return loop->isAncestor(value.getParentBlock()->getParentOp());
        });
    return !stored.empty() && !runsInLockStep(stored);
  }

  /// The inner loops may then tape only what all iterations share in a table.
  bool runsInLockStep(ArrayRef<Value> stored) {
    auto counted = dyn_cast<scf::ForOp>(loop);
    std::optional<LockStep> plan =
        counted ? LockStep::find(counted) : std::nullopt;
    return plan && plan->keepsDependences() &&
           llvm::all_of(stored, [&](Value value) {
             Operation *op = value.getDefiningOp();
             return value.getParentRegion()->getParentOfType<scf::ForOp>() ==
                        loop ||
                    (op && isUnwrittenIn(op, loop) &&
                     !plan->varying.contains(value));
           });
  }

  bool isAvailable(Value value, Operation *place, unsigned depth = 0) {
    if (dominance.properlyDominates(value, place))
      return true;
    Operation *op = value.getDefiningOp();
    return op && depth < maxDepth && op->getNumRegions() == 0 && isPure(op) &&
           llvm::all_of(
               op->getOperands(),
               [&](Value operand) {
                 return isAvailable(operand, place, depth + 1);
               });
  }

  /// Only the caller's shadows have their seeds before the primal sweep ends.
  bool canHoist(Operation *op, const Footprint &own, Operation *place) {
    auto check = [&](Operation *inner) {
      auto read = dyn_cast<TapeReadOp>(inner);
      return isa<ReplayOp, func::CallOp, CopyOp>(inner) ||
                     (read && !isAvailable(pair.valueOf(read), place))
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    };
    return !own.isUnknown && own.uses.size() == own.uses.count(0) &&
           !op->walk(check).wasInterrupted();
  }

  /// Goes back through the ops that the adjoint runs before `replay`.
  bool findDependences() {
    llvm::SetVector<Value> wanted;
    getUsedValuesDefinedAbove(replay.getRegion(), wanted);
    size_t passed = 0;
    for (Operation *late = replay, *place = loop; !isa<func::FuncOp>(late);
         late = late->getParentOp(), place = place->getParentOp())
      for (Operation *op = late->getPrevNode(); op; op = op->getPrevNode()) {
        Footprint own(op, planner.symbols);
        passed += own.size;
        if (passed > maxPassedOps || leavesScratch(op, own))
          return false;
        if (own.commutesWith(moved) &&
            llvm::none_of(op->getResults(),
                          [&](Value each) { return wanted.contains(each); }))
          continue;
        if (!canHoist(op, own, place))
          return false;
        hoisted.emplace_back(op, place);
        for (auto [object, uses] : own.uses)
          moved.uses[object] |= uses;
        wanted.insert_range(op->getOperands());
        getUsedValuesDefinedAbove(op->getRegions(), wanted);
      }
    return true;
  }

  /// Whether `op` may leave an adjoint in the loop's scratch memory.
  bool leavesScratch(Operation *op, const Footprint &own) {
    auto touches = [&](const Footprint &part, ArrayRef<int32_t> except) {
      return llvm::any_of(scratchOf(loop), [&](int32_t object) {
        return (part.uses.lookup(object) & Footprint::Adds) &&
               !llvm::is_contained(except, object);
      });
    };
    if (!touches(own, scratchOf(loopOf.lookup(op))))
      return false;
    if (!isa<scf::IfOp>(op))
      return true;
    for (Region &arm : op->getRegions())
      for (Operation &inner : arm.getOps())
        if (leavesScratch(&inner, Footprint(&inner, planner.symbols)))
          return true;
    return false;
  }

  Value compute(Value value, OpBuilder &b, Operation *place) {
    if (dominance.properlyDominates(value, place))
      return value;
    IRMapping operands;
    for (Value operand : value.getDefiningOp()->getOperands())
      operands.map(operand, compute(operand, b, place));
    b.clone(*value.getDefiningOp(), operands);
    return operands.lookup(value);
  }

  void hoist(Operation *op, Operation *place) {
    OpBuilder b(place);
    if (auto read = dyn_cast<TapeReadOp>(op))
      return early.map(read, compute(pair.valueOf(read), b, place));
    Operation *copy = b.clone(*op, early);
    b.setInsertionPoint(copy);
    copy->walk([&](Operation *inner) {
      inner->removeAttr(attr::scope);
      if (auto read = dyn_cast<TapeReadOp>(inner)) {
        read.replaceAllUsesWith(compute(pair.valueOf(read), b, place));
        read.erase();
      }
    });
  }

  SweepPair &pair;
  Operation *loop;
  ReplayOp replay;
  const DenseMap<Operation *, Operation *> &loopOf;
  const LoopPlanner &planner;
  DominanceInfo dominance;
  /// Of the replay and the ops that go with it, but for scratch memory.
  Footprint moved;
  /// Those ops, last first, each with the op of the primal sweep that it will
  /// precede.
  SmallVector<std::pair<Operation *, Operation *>> hoisted;
  /// From the adjoint's values to their copies in the primal sweep.
  IRMapping early;
};
} // namespace

FailureOr<bool> ad::fuseLoops(func::FuncOp primal, func::FuncOp adjoint,
                              const LoopPlanner &planner) {
  SweepPair pair(primal, adjoint);
  SmallVector<ReplayOp> replays;
  DenseMap<Operation *, Operation *> loopOf;
  primal.walk([&](Operation *op) {
    if (op->hasAttr(attr::scratch))
      if (auto replay = dyn_cast_or_null<ReplayOp>(pair.counterpartOf(op)))
        loopOf[replays.emplace_back(replay)] = op;
  });
  unsigned own = primal.getNumArguments();
  bool hasFused = false;
  for (ReplayOp replay : replays) {
    Fuser fuser(pair, loopOf.lookup(replay), replay, loopOf, planner);
    if (!fuser.isPossible())
      continue;
    if (!std::exchange(hasFused, true))
      for (Value seed : adjoint.getArguments().drop_front())
        (void)primal.insertArgument(primal.getNumArguments(), seed.getType(),
                                    {}, seed.getLoc());
    loopOf.erase(replay);
    if (failed(fuser.run(primal.getArguments().drop_front(own))))
      return failure();
  }
  return hasFused;
}
