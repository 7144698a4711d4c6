// Gives the innermost loops of an adjoint sweep a version that vectorises well,
// for when a test at run time shows that their iterations commute. That version
//  - runs forwards, which spares its vectors a reversal at each access;
//  - adds to each element of a stencil once, with pending sums in registers;
//  - keeps there what it adds to a fixed place, too;
//  - tells LLVM that it is parallel. LLVM's own test would cover the whole
//    nest, and so fail for the rows of one matrix.

#include "../Conversion/Lowering/Emitter.h"
#include "../Parallel/Access.h"
#include "../Parallel/LinearForm.h"
#include "Analysis/Effects.h"
#include "TapePlan.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::ad;
using parallel::LinearForm;

/// The widest stencil, in elements, and the largest loop that is worth a copy.
constexpr int64_t maxSpan = 8;
constexpr size_t maxAccesses = 64, maxTests = 40;
/// Sums that are this far apart never meet in one unrolled vector iteration.
constexpr int64_t safeDistance = 1024;

namespace {
struct Access {
  Operation *op;
  Value address;
  /// Without the counter, whose factor is `stride`.
  LinearForm form;
  int64_t stride, size;

  bool adds() const { return isa<AccumulateOp>(op); }
  bool movesOn() const { return std::abs(stride) >= size; }
  bool keepsPaceWith(const Access &other) const {
    return stride == other.stride && size == other.size &&
           form.hasSameTerms(other.form);
  }
};

/// Sums into neighbouring elements, from the one that is left first; or other
/// accesses of one place.
using Group = SmallVector<const Access *>;
} // namespace

static bool isStencil(const Group &group) {
  return group.front()->form.constant != group.back()->form.constant;
}

static bool isFixedSum(const Group &group) {
  return group.front()->adds() && group.front()->stride == 0;
}

/// The linear accesses of a loop without control flow, if all are affine.
static std::optional<SmallVector<Access>> findAccesses(scf::ForOp loop) {
  SmallVector<Access> accesses;
  for (Operation &op : loop.getBody()->without_terminator()) {
    // Any other load is of the tape, or of primal memory.
    if (op.getNumRegions() == 0 &&
        (isMemoryEffectFree(&op) ||
         (isa<LLVM::LoadOp>(op) && plainAddress(&op))))
      continue;
    if (!parallel::Access::is(&op) || op.getAttr("mixed") ||
        op.hasAttr(attr::tagged) || accesses.size() == maxAccesses)
      return std::nullopt;
    parallel::Access generic(&op);
    if (!isa<LLVM::LLVMPointerType>(generic.memory.getType()) ||
        !(generic.type.isF32() || generic.type.isF64()))
      return std::nullopt;
    Access access{&op, generic.memory, LinearForm::of(generic.memory)};
    access.stride = access.form.terms.lookup(loop.getInductionVar());
    access.size = generic.bytes();
    access.form.terms.erase(loop.getInductionVar());
    if (!llvm::all_of(access.form.terms,
                      [&](auto term) {
                        return loop.isDefinedOutsideOfLoop(term.first);
                      }) ||
        !(access.movesOn() || (access.stride == 0 && !isa<StoreOp>(op))))
      return std::nullopt;
    accesses.push_back(std::move(access));
  }
  return accesses;
}

/// The value that `value` has when the counter is as `mapping` says.
static Value evaluate(OpBuilder &b, Value value, scf::ForOp loop,
                      IRMapping &mapping) {
  if (!mapping.contains(value) && !loop.isDefinedOutsideOfLoop(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      evaluate(b, operand, loop, mapping);
    b.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookupOrDefault(value);
}

namespace {
class Versioner {
public:
  Versioner(scf::ForOp loop, MutableArrayRef<Access> accesses, bool isOutermost)
      : loop(loop), accesses(accesses), isOutermost(isOutermost), b(loop) {}

  void run(bool mayTurn) {
    findGroups();
    findConflicts();
    bool turns =
        mayTurn && llvm::all_of(loop.getRegionIterArgs(), isSum) &&
        llvm::any_of(accesses,
                     [](const Access &each) { return each.stride < 0; }) &&
        llvm::none_of(accesses,
                      [](const Access &each) { return each.stride > 0; });
    bool gathers =
        llvm::any_of(groups, isStencil) || llvm::any_of(groups, isFixedSum);
    auto alwaysMeet = [](std::pair<const Group *, const Group *> pair) {
      const Access &x = *pair.first->front(), &y = *pair.second->front();
      return x.keepsPaceWith(y) &&
             std::abs(x.form.constant - y.form.constant) <= std::abs(x.stride);
    };
    if (conflicts.size() > maxTests)
      return;
    if (llvm::any_of(conflicts, alwaysMeet))
      return separateRows();
    if (!(gathers || turns || (isOutermost && !conflicts.empty())))
      return;
    branch();
    if (turns)
      turnAround();
    b.setInsertionPoint(loop);
    auto ends = llvm::map_to_vector(groups, [&](const Group &group) {
      return evaluate(b, group.front()->address, loop, last);
    });
    for (auto [group, end] : llvm::zip(groups, ends))
      if (isStencil(group) || isFixedSum(group))
        gather(group, end);
    if (isOutermost)
      declareParallel();
  }

private:
  void findGroups() {
    for (const Access &access : accesses) {
      bool spreads = access.adds() && std::abs(access.stride) == access.size;
      auto *known = llvm::find_if(groups, [&](const Group &group) {
        const Access &other = *group.front();
        int64_t gap = other.form.constant - access.form.constant;
        return access.keepsPaceWith(other) && access.adds() == other.adds() &&
               gap % access.size == 0 &&
               std::abs(gap) <= (spreads ? maxSpan * access.size : 0);
      });
      (known == groups.end() ? groups.emplace_back() : *known)
          .push_back(&access);
    }
    sortGroups();
  }

  void sortGroups() {
    for (Group &group : groups)
      llvm::sort(group, [](const Access *left, const Access *right) {
        int64_t ahead =
            (right->form.constant - left->form.constant) * left->stride;
        return ahead != 0 ? ahead > 0 : left < right;
      });
  }

  /// Whether the groups meet, if at all, only within an iteration.
  static bool isHarmless(const Group &left, const Group &right) {
    const Access &x = *left.front(), &y = *right.front();
    auto reads = [](const Access *each) { return isa<LoadOp>(each->op); };
    if (areDisjoint(x.op, y.op) ||
        (llvm::all_of(left, reads) && llvm::all_of(right, reads)) ||
        (x.adds() && y.adds() && (x.stride == 0 || y.stride == 0)))
      return true;
    // Fields of the records of one array, or the same place.
    int64_t gap = std::abs(x.form.constant - y.form.constant);
    return !isStencil(left) && !isStencil(right) && x.keepsPaceWith(y) &&
           gap + x.size <= std::abs(x.stride);
  }

  void findConflicts() {
    for (auto [i, left] : llvm::enumerate(groups))
      for (const Group &right : ArrayRef(groups).take_front(i))
        if (!isHarmless(left, right))
          conflicts.emplace_back(&left, &right);
  }

  /// For a recurrence in memory. Once LLVM knows that no other row of the
  /// matrix is in the way, it keeps the element in a register.
  void separateRows() {
    llvm::erase_if(conflicts, [](std::pair<const Group *, const Group *> pair) {
      return pair.first->front()->keepsPaceWith(*pair.second->front());
    });
    if (!isOutermost || conflicts.empty())
      return;
    sumsMayMeet = false;
    branch();
    b.setInsertionPoint(loop);
    auto domain = LLVM::AliasScopeDomainAttr::get(b.getContext());
    DenseMap<const Group *, LLVM::AliasScopeAttr> scopes;
    for (auto [left, right] : conflicts) {
      auto [scope, isNew] = scopes.try_emplace(left);
      if (isNew) {
        scope->second = LLVM::AliasScopeAttr::get(domain);
        // The rows are only apart within one run of the loop.
        LLVM::NoAliasScopeDeclOp::create(b, scope->second);
        for (const Access *access : *left)
          addAliasScopes(access->op, scope->second, {});
      }
      for (const Access *access : *right)
        addAliasScopes(access->op, {}, scope->second);
    }
  }

  Value lieApart(const Group &left, const Group &right) {
    // The lowest address that is touched, and the one after the highest.
    auto bounds = [&](const Group &group) {
      Value from = evaluate(b, group.front()->address, loop, first);
      Value to = evaluate(b, group.back()->address, loop, last);
      if (group.front()->stride < 0)
        std::swap(from, to);
      return std::pair(from, b.advance(to, group.front()->size));
    };
    auto [low, high] = bounds(left);
    auto [otherLow, otherHigh] = bounds(right);
    auto precedes = [&](Value end, Value start) -> Value {
      return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ule, end, start);
    };
    auto either = [&](ValueRange both) -> Value {
      return arith::OrIOp::create(b, both);
    };
    Value apart = either({precedes(high, otherLow), precedes(otherHigh, low)});
    if (!sumsMayMeet || !left.front()->adds() || !right.front()->adds() ||
        left.front()->stride != right.front()->stride)
      return apart;
    int64_t distance =
        safeDistance * std::abs(left.front()->stride) / left.front()->size;
    return either(
        {apart, either({precedes(b.advance(low, distance), otherLow),
                        precedes(b.advance(otherLow, distance), low)})});
  }

  /// Leaves `loop` in the arm in which all tests have passed.
  void branch() {
    first.map(loop.getInductionVar(), loop.getLowerBound());
    final = arith::SubIOp::create(b, loop.getUpperBound(), loop.getStep());
    last.map(loop.getInductionVar(), final);
    Value safe = b.compare(arith::CmpIPredicate::slt, loop.getLowerBound(),
                           loop.getUpperBound());
    for (auto [left, right] : conflicts)
      safe = LLVM::SelectOp::create(b, safe, lieApart(*left, *right), safe);
    auto choice = scf::IfOp::create(b, loop.getResultTypes(), safe, true, true);
    loop->replaceAllUsesWith(choice);
    b.setInsertionPointToEnd(choice.elseBlock());
    Operation *general = conflicts.empty() ? nullptr : b.clone(*loop);
    if (general && isOutermost)
      markFallback(general, /*mayVectorize=*/false);
    scf::YieldOp::create(b, general ? ValueRange(general->getResults())
                                    : loop.getInitArgs());
    b.setInsertionPointToEnd(choice.thenBlock());
    loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
  }

  void turnAround() {
    Value counter = loop.getInductionVar();
    b.setInsertionPointToStart(loop.getBody());
    auto mirrored = arith::SubIOp::create(b, final, counter,
                                          arith::IntegerOverflowFlags::nsw);
    counter.replaceAllUsesExcept(mirrored, mirrored);
    last.clear();
    last.map(counter, final);
    for (Access &access : accesses)
      access.stride = -access.stride;
    sortGroups();
  }

  /// `end` is the element that the last iteration completes.
  void gather(const Group &group, Value end) {
    const Access &trailing = *group.front();
    auto kept = cast<AccumulateOp>(trailing.op);
    DictionaryAttr facts = kept->getDiscardableAttrDictionary();
    bool isFixed = isFixedSum(group);
    auto distance = [&](const Access *access) {
      return isFixed ? 0
                     : (access->form.constant - trailing.form.constant) /
                           trailing.stride;
    };
    int64_t span = distance(group.back());
    LinearBuilder linear(loop.getLoc(), loop);
    SmallVector<Value> zeros(isFixed ? 1 : span,
                             linear.zero(kept.getValue().getType()));

    IRRewriter rewriter(loop.getContext());
    loop = cast<scf::ForOp>(**loop.replaceWithAdditionalYields(
        rewriter, zeros, false,
        [&](OpBuilder &inside, Location, ArrayRef<BlockArgument> pending) {
          linear.setInsertionPoint(inside.getInsertionBlock(),
                                   inside.getInsertionPoint());
          SmallVector<Value> sums(span + 1);
          for (const Access *access : group) {
            Value &sum = sums[distance(access)];
            sum = linear.add(sum, cast<AccumulateOp>(access->op).getValue());
          }
          for (auto [sum, waiting] : llvm::zip(sums, pending))
            sum = linear.add(sum, waiting);
          kept->moveBefore(inside.getInsertionBlock(),
                           inside.getInsertionPoint());
          kept.getValueMutable().assign(sums.front());
          return SmallVector<Value>(llvm::drop_begin(sums, !isFixed));
        }));
    for (const Access *access : llvm::drop_begin(group, !isFixed))
      access->op->erase();

    b.setInsertionPointAfter(loop);
    for (auto [i, sum] :
         llvm::enumerate(loop.getResults().take_back(zeros.size()))) {
      Value place =
          b.advance(end, static_cast<int64_t>(i + 1) * trailing.stride);
      AccumulateOp::create(b, sum, place, ValueRange(), false)
          ->setDiscardableAttrs(facts);
    }
  }

  void declareParallel() {
    auto group = LLVM::AccessGroupAttr::get(b.getContext());
    for (Operation &op : *loop.getBody())
      if (isa<LLVM::LoadOp>(op) || parallel::Access::is(&op))
        op.setAttr("access_groups", b.getArrayAttr(group));
    loop->setAttr("loop_annotation",
                  LLVM::LoopAnnotationAttr::get(b.getContext(), {}, {}, {}, {},
                                                {}, {}, {}, {}, {}, {}, {}, {},
                                                {}, {}, group));
  }

  scf::ForOp loop;
  MutableArrayRef<Access> accesses;
  /// No later derivative will add accesses to the loop.
  bool isOutermost;
  /// Whether the tests pass sums that meet, but at a safe distance.
  bool sumsMayMeet = true;
  Emitter b;
  SmallVector<Group> groups;
  /// The groups that the tests have to show apart.
  SmallVector<std::pair<const Group *, const Group *>> conflicts;
  /// The first and the last iteration, and the counter of the last.
  IRMapping first, last;
  Value final;
};
} // namespace

void ad::versionInnerLoops(func::FuncOp sweep, bool isOutermost,
                           bool isPrimal) {
  SmallVector<scf::ForOp> loops;
  sweep.walk([&](scf::ForOp loop) {
    if (!loop->hasAttr(attr::parallel) && !loop->hasAttr(attr::affine) &&
        matchPattern(loop.getLowerBound(), m_Zero()) &&
        matchPattern(loop.getStep(), m_One()))
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops)
    if (std::optional<SmallVector<Access>> accesses = findAccesses(loop))
      Versioner(loop, *accesses, isOutermost).run(!isPrimal);
}
