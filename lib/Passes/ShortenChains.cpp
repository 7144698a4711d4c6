// Shortens the chains of dependent operations in a planned linear sweep.

#include "../Conversion/Lowering/Emitter.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::ad;

/// The work grows with the square of the carried values, and a long body has
/// enough else to do while it waits.
constexpr size_t maxRecurrences = 3, maxBodyOps = 160;
/// The steps that a rewrite has to save.
constexpr unsigned minGain = 1;

static bool allowsReciprocal(Operation *op) {
  if (auto divide = dyn_cast<arith::DivFOp>(op))
    return bitEnumContainsAll(divide.getFastmath(), arith::FastMathFlags::arcp);
  auto divide = dyn_cast<LLVM::FDivOp>(op);
  return divide && bitEnumContainsAll(divide.getFastmathFlags(),
                                      LLVM::FastmathFlags::arcp);
}

/// LLVM does this for vectors only with more divisions than we usually have.
static void shareReciprocals(Block *block) {
  llvm::MapVector<Value, SmallVector<Operation *, 2>> byDivisor;
  for (Operation &op : *block)
    if (allowsReciprocal(&op) && isa<FloatType>(op.getResult(0).getType()))
      byDivisor[op.getOperand(1)].push_back(&op);
  for (auto &[key, divisions] : byDivisor) {
    if (divisions.size() < 2)
      continue;
    ImplicitLocOpBuilder b(divisions.front()->getLoc(), divisions.front());
    Value divisor = divisions.front()->getOperand(1);
    Value one =
        arith::ConstantOp::create(b, b.getFloatAttr(divisor.getType(), 1));
    Value reciprocal = arith::DivFOp::create(b, one, divisor);
    for (Operation *op : divisions) {
      b.setInsertionPoint(op);
      op->replaceAllUsesWith(arith::MulFOp::create(
          b, op->getOperand(0), reciprocal, derivativeFlags));
      op->erase();
    }
  }
}

namespace {
/// A recurrence is linear in its carried values. Its coefficients depend on the
/// tape alone, so they can be worked out ahead of the values that they scale.
class Recurrence {
public:
  explicit Recurrence(scf::ForOp loop)
      : loop(loop), b(loop.getLoc(), loop.getBody()->getTerminator()) {}

  /// Whether the loop carries few values that are more than sums, and is short.
  bool isSmall() {
    carried.clear();
    for (BlockArgument argument : loop.getRegionIterArgs())
      if (isa<FloatType>(argument.getType()) && !isSum(argument) &&
          nextOf(argument).get() != argument)
        carried.push_back(argument);
    return !carried.empty() && carried.size() <= maxRecurrences &&
           llvm::hasNItemsOrLess(*loop.getBody(), maxBodyOps);
  }

  void run() {
    if (!isSmall() || !isWorthwhile())
      return;
    for (BlockArgument argument : carried) {
      const Form &form = formOf(nextOf(argument).get());
      Value sum = form.rest;
      for (auto [value, coefficient] : llvm::zip(carried, form.coefficients))
        if (coefficient)
          sum =
              add(sum, arith::MulFOp::create(b, coefficient, value, contract));
      for (auto [value, count] : llvm::zip(carried, form.ones))
        for (unsigned i = 0; i < count; ++i)
          sum = add(sum, value);
      // LLVM would pack the values into one vector, and shuffle it at each
      // step.
      if (carried.size() > 1)
        sum =
            LLVM::CallIntrinsicOp::create(
                b, sum.getType(), b.getStringAttr("llvm.arithmetic.fence"), sum)
                .getResult(0);
      nextOf(argument).set(sum);
    }
  }

private:
  /// A sum of carried values, each times a coefficient plus a count. The count
  /// stays apart, since a small coefficient would lose its digits beside it.
  struct Form {
    std::array<Value, maxRecurrences> coefficients;
    std::array<unsigned, maxRecurrences> ones{};
    Value rest;
  };
  static constexpr auto contract = arith::FastMathFlags::contract;
  static constexpr unsigned notLinear = 1U << 20;

  OpOperand &nextOf(BlockArgument argument) {
    return *loop.getTiedLoopYieldedValue(argument);
  }

  static bool isStep(Operation *op) {
    auto scale = dyn_cast<ScaleOp>(op);
    return op->hasAttr(attr::linear) &&
           (scale ? scale.getPlain() : isa<arith::AddFOp, arith::NegFOp>(op));
  }

  bool isWorthwhile() {

    for (Value value : carried)
      depths[value] = 1;
    for (Operation &op : loop.getBody()->without_terminator()) {
      if (isa<LoopLikeOpInterface, CallOpInterface>(op))
        return false;
      unsigned depth = 0;
      op.walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          depth = std::max(depth, depths.lookup(operand));
      });
      if (depth)
        for (Value result : op.getResults())
          depths[result] = isStep(&op) ? depth + 1 : notLinear;
    }
    unsigned longest = 0;
    for (BlockArgument argument : carried)
      longest = std::max(longest, depths.lookup(nextOf(argument).get()));
    // Each value takes a product, a sum for it, and the sum with itself.
    return longest < notLinear && longest > carried.size() + 2 + minGain;
  }

  Value add(Value left, Value right) {
    if (!left || !right)
      return left ? left : right;
    return arith::AddFOp::create(b, left, right, contract);
  }

  Form scaled(const Form &form, Value factor) {
    Form product;
    auto times = [&](Value value) -> Value {
      return value ? arith::MulFOp::create(b, factor, value, contract)
                   : Value();
    };
    for (size_t k : llvm::seq(carried.size())) {
      product.coefficients[k] = times(form.coefficients[k]);
      for (unsigned i = 0; i < form.ones[k]; ++i)
        product.coefficients[k] = add(product.coefficients[k], factor);
    }
    product.rest = times(form.rest);
    return product;
  }

  Form build(Value value) {
    Form form;
    if (!depths.contains(value)) {
      form.rest = value;
    } else if (isa<BlockArgument>(value)) {
      form.ones[llvm::find(carried, value) - carried.begin()] = 1;
    } else if (auto scale = value.getDefiningOp<ScaleOp>()) {
      form = scaled(formOf(scale.getTangent()), scale.getPartial());
    } else if (auto negation = value.getDefiningOp<arith::NegFOp>()) {
      form = scaled(
          formOf(negation.getOperand()),
          arith::ConstantOp::create(b, b.getFloatAttr(value.getType(), -1)));
    } else {
      form = formOf(value.getDefiningOp()->getOperand(0));
      const Form &other = formOf(value.getDefiningOp()->getOperand(1));
      for (size_t k : llvm::seq(carried.size())) {
        form.coefficients[k] = add(form.coefficients[k], other.coefficients[k]);
        form.ones[k] += other.ones[k];
        if (form.ones[k] > 2)
          form.coefficients[k] =
              add(form.coefficients[k],
                  arith::ConstantOp::create(
                      b, b.getFloatAttr(value.getType(),
                                        std::exchange(form.ones[k], 0))));
      }
      form.rest = add(form.rest, other.rest);
    }
    return form;
  }

  const Form &formOf(Value value) {
    auto known = forms.find(value.getAsOpaquePointer());
    if (known == forms.end())
      known = forms.emplace(value.getAsOpaquePointer(), build(value)).first;
    return known->second;
  }

  scf::ForOp loop;
  ImplicitLocOpBuilder b;
  SmallVector<BlockArgument> carried;
  /// The steps from a carried value, for the values that depend on one.
  DenseMap<Value, unsigned> depths;
  std::map<void *, Form> forms;
};
} // namespace

/// Whether the loop tests products for zero, and can be run a second time.
static bool isGuardedAndPure(scf::ForOp loop) {
  bool isGuarded = false;
  WalkResult walk = loop.getBody()->walk([&](Operation *op) {
    if (auto scale = dyn_cast<ScaleOp>(op))
      isGuarded |= op->hasAttr(attr::linear) && !scale.getPlain();
    return isa<scf::IfOp>(op) || (!op->getNumRegions() &&
                                  (isMemoryEffectFree(op) ||
                                   hasSingleEffect<MemoryEffects::Read>(op)))
               ? WalkResult::advance()
               : WalkResult::interrupt();
  });
  return isGuarded && !walk.wasInterrupted() &&
         llvm::all_of(loop.getResultTypes(), [](Type type) {
           return isa<FloatType, IntegerType, IndexType, LLVM::LLVMPointerType>(
               type);
         });
}

/// A test for zero would lie on the chain. It only matters where the product is
/// NaN without it, so a copy without tests runs first, and the loop itself only
/// if that gives a NaN.
static scf::ForOp tryUnguarded(scf::ForOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto copy = cast<scf::ForOp>(b.clone(*loop));
  copy.walk([](ScaleOp op) {
    if (op->hasAttr(attr::linear))
      op.setPlain(true);
  });
  Value isSpoilt = arith::ConstantIntOp::create(b, 0, 1);
  for (Value result : copy.getResults())
    if (isa<FloatType>(result.getType()))
      isSpoilt = b.createOrFold<arith::OrIOp>(
          isSpoilt,
          arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, result, result));
  auto choice = scf::IfOp::create(b, loop.getResultTypes(), isSpoilt, true);
  loop->replaceAllUsesWith(choice);
  markFallback(loop, /*mayVectorize=*/false);
  loop->moveBefore(choice.thenBlock(), choice.thenBlock()->end());
  b.setInsertionPointToEnd(choice.thenBlock());
  scf::YieldOp::create(b, loop.getResults());
  b.setInsertionPointToEnd(choice.elseBlock());
  scf::YieldOp::create(b, copy.getResults());
  return copy;
}

void ad::shortenChains(func::FuncOp sweep, bool isOutermost) {
  sweep.walk(shareReciprocals);
  sweep.walk([&](scf::ForOp loop) {
    if (loop->hasAttr(attr::parallel))
      return;
    if (isOutermost && Recurrence(loop).isSmall() && isGuardedAndPure(loop))
      loop = tryUnguarded(loop);
    Recurrence(loop).run();
  });
}
