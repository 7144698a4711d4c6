// What many threads read in the primal, many add to in the adjoint. This finds
// those updates and chooses how each is protected.
//
// All other accesses are safe as they are: what a thread wrote in the primal,
// no other thread touched until the two had synchronized.

#include "Access.h"
#include "Parallel/Parallel.h"
#include "Steps.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

/// The code that bounds a nest grows with this.
constexpr size_t maxSumsPerNest = 256;

/// Whether the two ops run in the same iterations, with no waiting in between.
static bool runTogether(Operation *left, Operation *right) {
  if (left->getBlock() != right->getBlock()) {
    auto first = dyn_cast<scf::IfOp>(left->getParentOp());
    auto second = dyn_cast<scf::IfOp>(right->getParentOp());
    return first && second && first->hasAttr(attr::shadowCheck) &&
           first.getCondition() == second.getCondition() &&
           left->getBlock() == first.thenBlock() &&
           right->getBlock() == second.thenBlock() &&
           first->getBlock() == second->getBlock() &&
           runTogether(first, second);
  }
  if (right->isBeforeInBlock(left))
    std::swap(left, right);
  auto waits = llvm::IsaPred<BarrierOp, AwaitOp, func::CallOp>;
  for (Operation *op = left; op != right; op = op->getNextNode())
    if (waits(op) || !collect(op, waits).empty())
      return false;
  return true;
}

/// Whether no other thread can touch what `sum` adds to.
static bool isExclusive(AccumulateOp sum) {
  // The analysis gives the objects of one thread negative numbers.
  if (DenseI32ArrayAttr objects = objectsOf(sum);
      objects && llvm::all_of(objects.asArrayRef(),
                              [](int32_t object) { return object < 0; }))
    return true;
  return llvm::any_of(sum.getMemory().getUsers(), [&](Operation *user) {
    auto store = dyn_cast<StoreOp>(user);
    return store && store.getMemory() == sum.getMemory() &&
           llvm::equal(store.getIndices(), sum.getIndices()) &&
           store.getValue().getType() == sum.getValue().getType() &&
           runTogether(store, sum);
  });
}

/// Whether the op writes to shadows in a way that is not known here.
static bool isUnknownUpdate(Operation *op) {
  if (op->hasAttr(attr::tagged))
    return true;
  return op->hasAttr(attr::linear) && !isa<ADDialect>(op->getDialect()) &&
         !isa<CallOpInterface>(op) && !isa<DestinationStyleOpInterface>(op) &&
         llvm::any_of(op->getOperandTypes(), isMemoryType) &&
         !isMemoryEffectFree(op) && mightHaveEffect<MemoryEffects::Write>(op);
}

namespace {
class Protector {
public:
  explicit Protector(ModuleOp module)
      : module(module), symbols(module), helpers(module) {
    for (Operation &symbol : *module.getBody())
      if (auto rule =
              symbol.getAttrOfType<FlatSymbolRefAttr>(attr::reverseRule))
        reverseRules.insert(rule.getValue());
  }

  LogicalResult run() {
    if (failed(findLoops()))
      return failure();
    findUpdates();
    findDifferentiatedAgain();
    chooseAtomicClasses();
    for (Operation *op : opsUnder(loops, symbols))
      if (auto loop = dyn_cast<scf::ForOp>(op))
        for (bool isAtomic : {false, true})
          planNest(loop, isAtomic);
    // An outer nest has to be bounded while the inner ones are still plain.
    for (Nest &nest : nests)
      protectNest(nest.loop, nest.sums, nest.isAtomic, helpers);
    for (Operation *update : updates)
      if (!inNests.contains(update))
        protectAlone(update);
    for (Operation *sum : collect(
             module, [](Operation *op) { return op->hasAttr(attr::atomic); }))
      makeAtomic(sum, helpers);
    return success();
  }

private:
  struct Nest {
    scf::ForOp loop;
    SmallVector<Operation *> sums;
    bool isAtomic;
  };

  /// Joined forward mode updates a shadow just where it updates the primal.
  static bool isInLinearSweep(Operation *op) {
    return !op->getParentOfType<FunctionOpInterface>()->hasAttr(
        attr::tangentArgs);
  }

  /// Chunks whose adjoint cannot be protected run one after the other.
  LogicalResult findLoops() {
    for (Operation *op : collect(module, isParallel)) {
      SmallVector<Operation *> ops = opsUnder(op, symbols);
      auto *unknown = llvm::find_if(ops, [](Operation *inner) {
        return isUnknownUpdate(inner) && isInLinearSweep(inner);
      });
      FailureOr<scf::ForOp> loop = failure();
      if (unknown == ops.end())
        loop = separateSums(cast<scf::ForOp>(op));
      if (succeeded(loop))
        loops.push_back(*loop);
      else if (getParallelism(op) == Parallelism::Chunks)
        setParallelism(op, Parallelism::None);
      else
        return (unknown == ops.end() ? op : *unknown)
            ->emitError("the threads of a parallel region share bytes that "
                        "hold floats of either width, so they cannot add their "
                        "adjoints; give each width a variable of its own");
    }
    return success();
  }

  bool isUpdate(Operation *op) const {
    if (op->hasAttr(attr::atomic) || !isInLinearSweep(op))
      return false;
    if (auto sum = dyn_cast<AccumulateOp>(op))
      return !isExclusive(sum);
    if (auto copy = dyn_cast<CopyOp>(op))
      return copy.getTransposed();
    if (llvm::none_of(op->getOperandTypes(), isMemoryType))
      return false;
    if (auto structured = dyn_cast<DestinationStyleOpInterface>(op))
      return op->hasAttr(attr::linear) && structured.hasPureBufferSemantics();
    return isa<CallOpInterface>(op) &&
           (op->hasAttr(attr::linear) || reverseRules.contains(calleeName(op)));
  }

  /// Updates that may meet form a class. Atomics do not heed claims, so a class
  /// uses only one of the two.
  void findUpdates() {
    for (Operation *loop : loops) {
      DenseMap<int32_t, Operation *> byObject;
      SmallVector<Operation *> own = llvm::filter_to_vector(
          opsUnder(loop, symbols), [&](Operation *op) { return isUpdate(op); });
      auto *anywhere = llvm::find_if_not(own, objectsOf);
      for (Operation *update : own) {
        updates.insert(update);
        classes.insert(update);
        if (anywhere != own.end())
          classes.unionSets(update, *anywhere);
        else
          for (int32_t object : objectsOf(update).asArrayRef())
            classes.unionSets(
                update, byObject.try_emplace(object, update).first->second);
      }
    }
  }

  /// An outer request cannot differentiate the helpers for claims and buffers.
  void findDifferentiatedAgain() {
    llvm::SetVector<Operation *> reached;
    auto reach = [&](Operation *user) {
      user->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
        if (Operation *symbol = symbols.lookup(name.getAttr()))
          reached.insert(symbol);
      });
    };
    llvm::for_each(collect(module, isRequest), reach);
    bool isAnywhere = false;
    for (size_t i = 0; i < reached.size(); ++i)
      reached[i]->walk([&](Operation *op) {
        reach(op);
        isAnywhere |= isa<CallOpInterface>(op) && calleeName(op).empty();
      });
    for (Operation *update : updates)
      if (isAnywhere ||
          reached.contains(update->getParentOfType<FunctionOpInterface>()))
        again.insert(classes.getLeaderValue(update));
  }

  /// Whether a claim can be held, and sums be put aside, while the loop runs.
  bool isSelfContained(scf::ForOp loop) const {
    auto interferes = [&](Operation *op) {
      auto copy = dyn_cast<CopyOp>(op);
      bool isMath = isa<LLVM::CallOp>(op) && op->getNumResults() == 1 &&
                    isFloatLike(op->getResult(0).getType()) &&
                    llvm::none_of(op->getOperandTypes(), isMemoryType);
      bool touchesShadows = op->hasAttr(attr::linear) &&
                            !isa<ADDialect>(op->getDialect()) &&
                            llvm::any_of(op->getOperandTypes(), isMemoryType);
      return (isa<CallOpInterface>(op) && !isMath) || touchesShadows ||
             (copy && copy.getSource()) || isParallel(op) || synchronizes(op) ||
             isa<BarrierOp, AwaitOp>(op) || op->hasAttr(attr::atomic);
    };
    return !isParallel(loop) && !loop.getUnsignedCmp() &&
           isOneInteger(loop.getStep()) && collect(loop, interferes).empty();
  }

  SmallVector<Operation *> sumsIn(scf::ForOp loop, OpTest test) const {
    return collect(loop, [&](Operation *op) {
      return updates.contains(op) && !inNests.contains(op) && test(op);
    });
  }

  bool canClaim(scf::ForOp loop, ArrayRef<Operation *> sums) const {
    return sums.size() <= maxSumsPerNest && isSelfContained(loop) &&
           llvm::all_of(sums, [&](Operation *sum) {
             return Access(sum).isPredictableIn(loop);
           });
  }

  /// Whether the loop does the work itself, unlike one over steps or chunks.
  bool isFineGrained(scf::ForOp loop) {
    if (isParallel(loop) || llvm::any_of(opsUnder(loop.getOperation(), symbols),
                                         llvm::IsaPred<BarrierOp>))
      return false;
    return collect(loop, llvm::IsaPred<scf::ForOp>).empty() ||
           !collect(loop, [&](Operation *op) {
              return isa<LoadOp, StoreOp, func::CallOp>(op) &&
                     op->getParentOfType<scf::ForOp>() == loop;
            }).empty();
  }

  /// A claim is too dear to take in each iteration of a fine-grained loop.
  void chooseAtomicClasses() {
    DenseSet<Operation *> claimed;
    SmallVector<Operation *> scattering;
    for (Operation *op : opsUnder(loops, symbols)) {
      auto loop = dyn_cast<scf::ForOp>(op);
      if (!loop || claimed.contains(loop))
        continue;
      if (canClaim(loop, sumsIn(loop, [](Operation *) { return true; })))
        claimed.insert_range(collect(loop, llvm::IsaPred<scf::ForOp>));
      else if (isFineGrained(loop))
        scattering.push_back(loop);
    }
    atomic = again;
    for (Operation *op : opsUnder(scattering, symbols))
      if (updates.contains(op))
        atomic.insert(classes.getLeaderValue(op));
    for (Operation *update : updates)
      if (Operation *leader = classes.getLeaderValue(update);
          !canBeAtomic(update, !again.contains(leader)))
        atomic.erase(leader);
  }

  void planNest(scf::ForOp loop, bool isAtomic) {
    SmallVector<Operation *> sums = sumsIn(loop, [&](Operation *update) {
      Operation *leader = classes.getLeaderValue(update);
      return !again.contains(leader) && atomic.contains(leader) == isAtomic;
    });
    if (sums.empty() || !isSelfContained(loop))
      return;
    if (isAtomic)
      llvm::erase_if(sums, [&](Operation *sum) {
        Access access(sum);
        return !access.isBoundedIn(loop) &&
               !(access.hasAddress() && isa<FloatType>(access.type));
      });
    if (sums.empty() ||
        (isAtomic ? sums.size() > maxSumsPerNest : !canClaim(loop, sums)))
      return;
    inNests.insert_range(sums);
    nests.push_back({loop, std::move(sums), isAtomic});
  }

  void protectAlone(Operation *update) {
    Operation *leader = classes.getLeaderValue(update);
    if (atomic.contains(leader))
      return makeAtomic(update, helpers);
    if (!again.contains(leader))
      return claimAround(update, helpers);
    Emitter b(update);
    LockOp::create(b);
    b.setInsertionPointAfter(update);
    UnlockOp::create(b);
  }

  ModuleOp module;
  SymbolTable symbols;
  Helpers helpers;
  DenseSet<StringRef> reverseRules;
  SmallVector<Operation *> loops;
  llvm::SetVector<Operation *> updates;
  llvm::EquivalenceClasses<Operation *> classes;
  /// Classes, by their leaders.
  DenseSet<Operation *> again, atomic;
  SmallVector<Nest> nests;
  DenseSet<Operation *> inNests;
};
} // namespace

LogicalResult ad::protectSweeps(ModuleOp module) {
  if (failed(Protector(module).run()))
    return failure();
  resolveTickets(module);
  return success();
}
