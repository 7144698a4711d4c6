// In scalar code, the tests of `ad.scale` for zero can take as long as the
// arithmetic. They only matter where a plain product is NaN, and a NaN reaches
// the end of any linear expression. So a stretch of code runs without them, and
// again with them if one of its results is NaN. That takes a branch, so loops
// that may vectorise keep their tests.

#include "../Parallel/LinearForm.h"
#include "PackLanes.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ad;

/// The inputs of a stretch stay in registers, or spill, until its end.
constexpr size_t maxSteps = 40;
/// The most ops that are compared with each other.
constexpr size_t maxOps = 256;
/// The tests that a stretch has to save.
constexpr size_t minGain = 2;
/// A function with more tests is too long to vectorise in a loop of its caller.
constexpr size_t maxTestsInLanes = 16;

static size_t countTests(Operation *op) {
  auto scale = dyn_cast<ScaleOp>(op);
  if (!scale || scale.getPlain() || !op->hasAttr(attr::linear) ||
      op->hasAttr(attr::lane) || !isa<FloatType>(scale.getType()) ||
      matchPattern(scale.getPartial(), m_Constant()))
    return 0;
  return op->hasAttr(attr::finiteTangent) ? 1 : 2;
}

/// Whether the op passes on a NaN, unless it ignores that operand.
static bool isStep(Operation *op) {
  return isa<ScaleOp, arith::AddFOp, arith::NegFOp, arith::SelectOp,
             arith::ExtFOp, arith::TruncFOp>(op) &&
         isa<FloatType>(op->getResult(0).getType());
}

/// Whether the op only writes shadows, so that it can wait for other such ops.
static bool onlyWrites(Operation *op) {
  if (!isa<scf::IfOp>(op) || op->getNumResults())
    return isa<AccumulateOp, StoreOp>(op) && op->getNumResults() == 0;
  return llvm::all_of(op->getRegions(), [](Region &arm) {
    return llvm::all_of(arm.getOps(), [](Operation &inner) {
      return isa<AccumulateOp, StoreOp>(inner) || isMemoryEffectFree(&inner);
    });
  });
}

namespace {
/// Consecutive ops of a block, from a product with tests on.
class Stretch {
public:
  /// Takes in the op, or first ends before it.
  void add(Operation *op) {
    if ((steps.size() >= maxSteps && countTests(op)) ||
        steps.size() + writes.size() >= maxOps)
      endBefore(op);
    if (countTests(op) || (isStep(op) && usesSteps(op)))
      steps.insert(op);
    else if (steps.empty())
      return;
    else if (onlyWrites(op))
      writes.push_back(op);
    else if (op->hasTrait<OpTrait::IsTerminator>() || usesSteps(op) ||
             !(isMemoryEffectFree(op) || isa<LLVM::LoadOp>(op) ||
               (isa<LoadOp>(op) && canPassWrites(op))))
      endBefore(op);
  }

private:
  bool usesSteps(Operation *op) const {
    auto check = [&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (steps.contains(operand.getDefiningOp()))
          return WalkResult::interrupt();
      return WalkResult::advance();
    };
    return !steps.empty() && op->walk(check).wasInterrupted();
  }

  bool canPassWrites(Operation *load) const {
    return llvm::all_of(
        writes, [&](Operation *write) { return areDisjoint(load, write); });
  }

  void endBefore(Operation *end) {
    auto isOutside = [&](Operation *user) { return !steps.contains(user); };
    SmallVector<Value> results;
    size_t tests = 0;
    for (Operation *step : steps) {
      tests += countTests(step);
      if (llvm::any_of(step->getUsers(), isOutside))
        results.push_back(step->getResult(0));
    }
    if (!results.empty() && tests >= findTelling(results).size() + minGain)
      branch(results, end);
    steps.clear();
    writes.clear();
  }

  /// Leaves out the results whose NaN would show in another. LLVM may cancel
  /// the terms of a sum, so only a product counts.
  SmallVector<Value> findTelling(ValueRange results) const {
    SmallVector<Value> telling;
    DenseSet<Value> shown;
    for (Operation *step : llvm::reverse(steps)) {
      Value value = step->getResult(0);
      if (llvm::is_contained(results, value) && shown.insert(value).second)
        telling.push_back(value);
      auto scale = dyn_cast<ScaleOp>(step);
      if (shown.contains(value) && (scale ? countTests(step) || scale.getPlain()
                                          : isa<arith::NegFOp>(step)))
        shown.insert_range(step->getOperands());
    }
    return telling;
  }

  void branch(ValueRange results, Operation *end) {
    ImplicitLocOpBuilder b(steps.front()->getLoc(), end);
    Value no = arith::ConstantIntOp::create(b, 0, 1), isSpoilt = no;
    SmallVector<Value> telling = findTelling(results);
    SmallPtrSet<Operation *, 8> checks;
    for (ValueRange left = telling; !left.empty();) {
      ValueRange pair = left.take_front(
          left.size() > 1 && left[0].getType() == left[1].getType() ? 2 : 1);
      auto check = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO,
                                         pair.front(), pair.back());
      checks.insert(check);
      isSpoilt = b.createOrFold<arith::OrIOp>(check, isSpoilt);
      left = left.drop_front(pair.size());
    }
    auto choice = scf::IfOp::create(
        b, results.getTypes(), LLVM::ExpectOp::create(b, isSpoilt, no), true);
    for (Operation *write : writes)
      write->moveBefore(end);
    for (auto [plain, right] : llvm::zip(results, choice.getResults()))
      plain.replaceUsesWithIf(right, [&](OpOperand &use) {
        return !steps.contains(use.getOwner()) &&
               !checks.contains(use.getOwner());
      });

    b.setInsertionPointToEnd(choice.thenBlock());
    IRMapping tested;
    for (Operation *step : steps) {
      b.clone(*step, tested);
      if (auto scale = dyn_cast<ScaleOp>(step); countTests(step))
        scale.setPlain(true);
    }
    scf::YieldOp::create(b, llvm::map_to_vector(results, [&](Value value) {
                           return tested.lookup(value);
                         }));
    b.setInsertionPointToEnd(choice.elseBlock());
    scf::YieldOp::create(b, results);
  }

  /// The products with tests, and what follows from them.
  llvm::SetVector<Operation *> steps;
  SmallVector<Operation *> writes;
};
} // namespace

/// Whether the op adds to a shadow at a place that `isRegular` cannot explain.
static bool scatters(Operation *op, function_ref<bool(Value)> isRegular) {
  if (!isa<AccumulateOp>(op))
    return false;
  return !llvm::all_of(op->getOperands().drop_front(), [&](Value part) {
    return llvm::all_of(
        llvm::make_first_range(parallel::LinearForm::of(part).terms),
        isRegular);
  });
}

/// Whether one iteration reads the place that another adds to.
static bool recursInMemory(scf::ForOp loop) {
  auto formOf = [](Operation *op) {
    return parallel::LinearForm::of(op->getOperand(!isa<LoadOp>(op)));
  };
  if (!llvm::hasNItemsOrLess(*loop.getBody(), maxOps))
    return false;
  for (LoadOp load : loop.getOps<LoadOp>())
    for (AccumulateOp sum : loop.getOps<AccumulateOp>())
      if (parallel::LinearForm read = formOf(load), added = formOf(sum);
          read.hasSameTerms(added) && read.constant != added.constant)
        return true;
  return false;
}

static bool isCall(Operation *op) {
  return isa<func::CallOp, LLVM::CallOp, math::ErfOp, math::ErfcOp>(op);
}

/// Whether the body of a loop, or of a function that may be inlined into one,
/// is sure to run as scalar code.
static bool staysScalar(Operation *owner, unsigned residuals) {
  auto loop = dyn_cast<scf::ForOp>(owner);
  auto isRegular = [&](Value term) {
    if (loop)
      return term == loop.getInductionVar() ||
             loop.isDefinedOutsideOfLoop(term);
    auto argument = dyn_cast<BlockArgument>(term);
    return argument ? argument.getArgNumber() >= residuals
                    : isa<LLVM::SelectOp, LLVM::MulOp>(term.getDefiningOp());
  };
  auto recurs = [](BlockArgument carried) {
    return !isSum(carried) && !isa<VectorType>(carried.getType());
  };
  auto check = [&](Operation *op) {
    return isa<scf::ForOp>(op) || isCall(op) || scatters(op, isRegular)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (loop && loop->hasAttr("loop_annotation"))
    return false;
  return owner->getRegion(0)
             .walk<WalkOrder::PreOrder>(check)
             .wasInterrupted() ||
         (loop && (llvm::any_of(loop.getRegionIterArgs(), recurs) ||
                   recursInMemory(loop)));
}

static void visit(Block &block, bool isScalar) {
  Stretch stretch;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (isa<scf::IfOp, scf::ForOp>(op) && !op->hasAttr(attr::parallel) &&
        !op->hasAttr(attr::affine) && !op->hasAttr(fallbackMark))
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          visit(inner, isa<scf::IfOp>(op) ? isScalar : staysScalar(op, 0));
    if (isScalar)
      stretch.add(op);
  }
}

void ad::tryPlainProducts(const FunctionPlan &plan, bool isStep) {
  func::FuncOp primal = plan.primal, adjoint = plan.adjoint;
  size_t tests = 0;
  adjoint.walk([&](Operation *op) { tests += countTests(op); });
  bool calls = false;
  primal.walk([&](Operation *op) { calls |= isCall(op); });
  visit(adjoint.front(),
        calls || (!isStep && tests > maxTestsInLanes) ||
            staysScalar(adjoint, plan.exports.lookup(primal).size()));
}
