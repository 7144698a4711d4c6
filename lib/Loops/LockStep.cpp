// Finds what varies between the iterations of a loop, and whether they can run
// in lock step.

#include "LockStep.h"
#include "../Parallel/LinearForm.h"
#include "../Passes/SharedLoads.h"
#include "../Passes/TapePlan.h"
#include "Analysis/Effects.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::ad;

/// The largest loop that is worth a second version, and the most values that
/// may wait on the stack.
constexpr size_t maxOps = 256, maxCrossing = 16;

static bool isLinearAccess(Operation *op) {
  return isa<LoadOp, StoreOp, AccumulateOp>(op);
}

static bool isTapeAccess(Operation *op) { return op->hasAttr(tapeAccessMark); }

static bool reads(Operation *access) {
  return isa<LLVM::LoadOp, LoadOp>(access);
}

static bool fitsInWord(Type type) {
  auto pointer = dyn_cast<LLVM::LLVMPointerType>(type);
  return pointer ? pointer.getAddressSpace() == 0
                 : type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64;
}

/// The pointer of a plain access, primal or linear; else null.
static Value addressOf(Operation *op) {
  Value address = plainAddress(op);
  if (isLinearAccess(op) && !op->getAttr("mixed") && !op->hasAttr(attr::tagged))
    address = op->getOperand(!reads(op));
  return address && isa<LLVM::LLVMPointerType>(address.getType()) ? address
                                                                  : Value();
}

/// A function of floats, which touches no memory but `errno`.
static bool isMathCall(Operation *op) {
  auto call = dyn_cast<LLVM::CallOp>(op);
  LLVM::MemoryEffectsAttr effects =
      call ? call.getMemoryEffectsAttr() : nullptr;
  return effects && call.getNoUnwind() && call.getResult() &&
         effects.getOther() == LLVM::ModRefInfo::NoModRef &&
         effects.getInaccessibleMem() == LLVM::ModRefInfo::NoModRef &&
         llvm::all_of(op->getOperandTypes(), llvm::IsaPred<FloatType>);
}

static bool setsErrno(Operation *op) {
  return isMathCall(op) &&
         cast<LLVM::CallOp>(op).getMemoryEffectsAttr().getErrnoMem() !=
             LLVM::ModRefInfo::NoModRef;
}

/// Whether the op is sure to end, and has no effects that we cannot place.
static bool isOrdinary(Operation *op) {
  if (isa<scf::ForOp>(op))
    return !op->hasAttr(attr::parallel) && !op->hasAttr(attr::affine) &&
           !op->hasAttr(fallbackMark) && !op->hasAttr(attr::checkpointed);
  return isa<scf::IfOp, TapeAllocOp, TapeWriteOp>(op) || addressOf(op) ||
         isMathCall(op) || (op->getNumRegions() == 0 && isMemoryEffectFree(op));
}

/// Whether the value is only added to, in an order that does not matter.
static bool isFreeSum(BlockArgument carried) {
  Value value = carried;
  while (value.hasOneUse() && !isa<scf::YieldOp>(*value.user_begin())) {
    Operation *user = *value.user_begin();
    auto flags = dyn_cast<LLVM::FastmathFlagsInterface>(user);
    bool adds = isa<LLVM::FAddOp, LLVM::FSubOp>(user) ||
                (isa<LLVM::FMulAddOp>(user) && user->getOperand(2) == value);
    if (!isa<arith::AddFOp>(user) &&
        !(adds && bitEnumContainsAll(flags.getFastmathAttr().getValue(),
                                     LLVM::FastmathFlags::reassoc)))
      return false;
    value = user->getResult(0);
  }
  return value.hasOneUse();
}

/// Whether the op is a loop that only what it carries keeps from vectorising.
static bool isPlainRecurrence(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return loop && !llvm::all_of(loop.getRegionIterArgs(), isFreeSum) &&
         llvm::all_of(*loop.getBody(), [](Operation &step) {
           return step.hasAttr(attr::shadowCheck) ||
                  !(step.getNumRegions() || isMathCall(&step));
         });
}

namespace {
class Finder {
public:
  Finder(LockStep &found, bool isSource)
      : found(found), loop(found.loop), isSource(isSource) {}

  bool run() {
    if (!survey())
      return false;
    found.varying.insert_range(loop.getBody()->getArguments());
    found.indices.insert(loop.getInductionVar());
    return visit(*loop.getBody()) && findCarriers() && findCrossing() &&
           vectorizesBetter();
  }

private:
  /// Finds the shared ops.
  bool survey() {
    size_t size = 0;
    auto check = [&](Operation *op) {
      if (!isOrdinary(op) || ++size > maxOps)
        return WalkResult::interrupt();
      hasStores |=
          setsErrno(op) || (isa<LLVM::StoreOp>(op) && !isTapeAccess(op));
      if (isa<scf::ForOp>(op))
        for (; op != loop; op = op->getParentOp())
          found.shared.insert(op);
      return WalkResult::advance();
    };
    return !loop->walk<WalkOrder::PreOrder>(check).wasInterrupted() &&
           !found.shared.empty();
  }

  bool varies(Value value) const { return found.varying.contains(value); }

  bool visit(Block &block) {
    if (&block == loop.getBody())
      outerSegments.insert(segment);
    for (Operation &op : block) {
      found.segmentOf[&op] = segment;
      if (found.isShared(&op) ? !visitShared(&op) : !visitInSegment(&op))
        return false;
      for (Value result : op.getResults())
        madeIn[result] = segment;
      if (&block == loop.getBody())
        outerSegments.insert(segment);
    }
    return true;
  }

  bool visitShared(Operation *op) {
    // The condition, or the bounds and the step.
    auto isVarying = [&](Value value) { return varies(value); };
    if (llvm::any_of(op->getOperands().take_front(3), isVarying))
      return false;
    if (auto inner = dyn_cast<scf::ForOp>(op))
      found.varying.insert_range(inner.getRegionIterArgs());
    found.varying.insert_range(op->getResults());
    found.crossing.insert_range(op->getResults());
    for (Region &region : op->getRegions()) {
      ++segment;
      if (!region.empty() && !visit(region.front()))
        return false;
    }
    ++segment;
    return true;
  }

  /// Whether, with equal operands, once is as good as once per iteration.
  bool canRunOnce(Operation *op, Operation *top) const {
    if (isa<TapeAllocOp>(op))
      return op != top && op->hasAttr(attr::table);
    if (!addressOf(op) || isTapeAccess(op))
      return !setsErrno(op);
    return isa<LLVM::LoadOp>(op) &&
           (isSource || !hasStores || isUnwrittenIn(op, loop));
  }

  bool visitInSegment(Operation *op) {
    if (isa<TapeWriteOp, scf::YieldOp>(op))
      return true;
    bool repeats = false;
    SmallVector<Operation *> accesses;
    op->walk([&](Operation *part) {
      repeats |= !canRunOnce(part, op) ||
                 llvm::any_of(part->getOperands(),
                              [&](Value value) { return varies(value); });
      if (repeats)
        found.varying.insert_range(part->getResults());
      if (addressOf(part) || setsErrno(part))
        accesses.push_back(part);
    });
    if (!repeats)
      return true;
    found.repeated.insert(op);
    if (isIndex(op))
      found.indices.insert(op->getResult(0));
    for (Operation *access : accesses) {
      Value address = addressOf(access);
      // What is loaded from that slot would pass for the same in all.
      if (isTapeAccess(access) && !reads(access) && !varies(address))
        return false;
      found.accesses.push_back({access, address, segment,
                                op->getParentOp() != loop,
                                address ? stepOf(access) : std::nullopt});
    }
    return true;
  }

  bool isIndex(Operation *op) const {
    return op->getNumResults() == 1 && op->getNumRegions() == 0 &&
           isMemoryEffectFree(op) && !isFloatLike(op->getResult(0).getType()) &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return !varies(operand) || found.indices.contains(operand);
           });
  }

  std::optional<int64_t> stepOf(Operation *access) {
    Type type = reads(access) ? access->getResult(0).getType()
                              : access->getOperand(0).getType();
    auto form = parallel::LinearForm::of(addressOf(access));
    int64_t bytes = form.terms.lookup(loop.getInductionVar());
    form.terms.erase(loop.getInductionVar());
    if (llvm::any_of(form.terms, [&](auto term) { return varies(term.first); }))
      return std::nullopt;
    if (bytes == 0)
      return 0;
    if (!type.isIntOrFloat() ||
        std::abs(bytes) * 8 != type.getIntOrFloatBitWidth())
      return std::nullopt;
    return bytes > 0 ? 1 : -1;
  }

  unsigned segmentOfUse(OpOperand &use) {
    Operation *user = use.getOwner();
    if (user == loop.getBody()->getTerminator() &&
        use.getOperandNumber() < found.carriers.size())
      return found.carriers[use.getOperandNumber()];
    while (!found.segmentOf.contains(user))
      user = user->getParentOp();
    return found.segmentOf.lookup(user);
  }

  /// A carried value has to go round within one segment.
  bool findCarriers() {
    SmallVector<unsigned> carriers;
    for (auto [carried, next] :
         llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues())) {
      unsigned home =
          carried.use_empty() ? segment : segmentOfUse(*carried.use_begin());
      if (!outerSegments.contains(home) || madeIn.lookup(next) > home ||
          llvm::is_contained(loop.getRegionIterArgs(), next) ||
          llvm::any_of(carried.getUses(), [&](OpOperand &use) {
            return segmentOfUse(use) != home;
          }))
        return false;
      carriers.push_back(home);
    }
    found.carriers = std::move(carriers);
    return true;
  }

  bool findCrossing() {
    loop.getBody()->walk([&](Operation *op) {
      if (!found.repeated.contains(op))
        return;
      for (Value result : op->getResults())
        if (!found.indices.contains(result) &&
            llvm::any_of(result.getUses(), [&](OpOperand &use) {
              return segmentOfUse(use) != madeIn.lookup(result);
            }))
          found.crossing.insert(result);
    });
    return found.crossing.size() <= maxCrossing &&
           llvm::all_of(found.crossing, [](Value value) {
             return fitsInWord(value.getType());
           });
  }

  bool vectorizesBetter() {
    int64_t total = 0;
    for (const LockStep::Access &access : found.accesses)
      if (access.isInner) {
        if (!access.step)
          return false;
        total += *access.step;
      }
    found.descends = total < 0;
    return total != 0 || llvm::any_of(found.shared, isPlainRecurrence);
  }

  LockStep &found;
  scf::ForOp loop;
  bool isSource;
  /// Whether the loop writes primal memory.
  bool hasStores = false;
  unsigned segment = 0;
  DenseSet<unsigned> outerSegments;
  DenseMap<Value, unsigned> madeIn;
};
} // namespace

std::optional<LockStep> LockStep::find(scf::ForOp loop, bool isSource) {
  std::optional<int64_t> lower = getConstantIntValue(loop.getLowerBound());
  std::optional<int64_t> upper = getConstantIntValue(loop.getUpperBound());
  if (!loop.getInductionVar().getType().isInteger(64) || lower != 0 ||
      upper.value_or(minLockSteps) < minLockSteps || loop.getUnsignedCmp() ||
      !isOneInteger(loop.getStep()))
    return std::nullopt;
  LockStep found;
  found.loop = loop;
  if (!Finder(found, isSource).run())
    return std::nullopt;
  return found;
}

bool LockStep::keepsDependences() const {
  // Whether `x`, in one iteration, may change places with `y` in another.
  auto commutes = [&](const Access &x, const Access &y) {
    // A slot of the tape is given one value, before it is read.
    if (isTapeAccess(x.op) || (reads(x.op) && reads(y.op)))
      return true;
    if (isa<LLVM::LoadOp>(x.op) &&
        (isLinearAccess(y.op) || isUnwrittenIn(x.op, loop)))
      return true;
    if ((storesPrimalFloat(x.op) || setsErrno(x.op)) && isLinearAccess(y.op))
      return true;
    if (isLinearAccess(x.op) && isLinearAccess(y.op) &&
        ((isa<AccumulateOp>(x.op) && isa<AccumulateOp>(y.op)) ||
         areDisjoint(x.op, y.op)))
      return true;
    // Each iteration has an element of its own.
    return x.address == y.address && x.step.value_or(0) != 0 &&
           x.step == y.step &&
           Value(x.address).getParentBlock()->getParentOp() == loop;
  };
  for (const Access &x : accesses)
    for (const Access &y : accesses)
      if ((x.isInner || x.segment != y.segment) && !commutes(x, y) &&
          !commutes(y, x))
        return false;
  return true;
}
