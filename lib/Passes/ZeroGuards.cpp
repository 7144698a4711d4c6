// Zero times infinity is zero in a derivative, but testing for it costs time.
// This drops the tests of each `ad.scale` that cannot matter. A product needs
//  - both at or after a singular partial, where a factor may be infinite
//    though the primal is not;
//  - the test of the adjoint, if the primal may have discarded the value, whose
//    partials may then be anything;
//  - that test too, if an overflow may have made the adjoint zero and this
//    partial infinite;
//  - none otherwise, since a partial that is not finite spoils the result too.

#include "ZeroGuards.h"
#include "Passes/Stages.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ad;

constexpr unsigned maxExpressionDepth = 8;

namespace {
enum class Sign : uint8_t { Unknown, NotNegative, Positive };
/// Whether a partial may be infinite where the primal's inputs are finite.
enum class Growth : uint8_t { Regular, Vanishes, Overflows, Singular };
} // namespace

/// Whether the op raises to a constant that is a positive multiple of `unit`.
static bool isWholePower(Operation *op, double unit) {
  APFloat exponent(0.0);
  return isa<math::PowFOp, LLVM::PowOp>(op) &&
         matchPattern(op->getOperand(1), m_ConstantFloat(&exponent)) &&
         exponent.isNormal() && !exponent.isNegative() &&
         std::fmod(FloatAttr::getValueAsDouble(exponent), unit) == 0;
}

/// Adds the factors of a product, and drops those that come in pairs.
static void toggleFactors(Value value, SmallVectorImpl<Value> &odd,
                          unsigned depth) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<arith::MulFOp, LLVM::FMulOp>(op) && depth < 3) {
    for (Value operand : op->getOperands())
      toggleFactors(operand, odd, depth + 1);
  } else if (auto *same = llvm::find(odd, value); same != odd.end()) {
    odd.erase(same);
  } else {
    odd.push_back(value);
  }
}

static Sign signOf(Value value, unsigned depth = 0) {
  if (APFloat number(0.0); matchPattern(value, m_ConstantFloat(&number)))
    return number.isNegative() || number.isNaN() ? Sign::Unknown
           : number.isNormal()                   ? Sign::Positive
                                                 : Sign::NotNegative;
  Operation *op = value.getDefiningOp();
  if (!op || depth >= maxExpressionDepth)
    return Sign::Unknown;
  auto operand = [&](unsigned i) {
    return signOf(op->getOperand(i), depth + 1);
  };
  auto product = [&] {
    SmallVector<Value> odd;
    for (Value factor : op->getOperands().take_front(2))
      toggleFactors(factor, odd, 0);
    Sign sign = Sign::NotNegative;
    for (Value factor : odd)
      sign = std::min(sign, signOf(factor, depth + odd.size()));
    return sign;
  };
  auto sum = [](Sign left, Sign right) {
    return std::min(left, right) == Sign::Unknown ? Sign::Unknown
                                                  : std::max(left, right);
  };
  if (isa<arith::MulFOp, LLVM::FMulOp>(op))
    return product();
  if (isa<arith::AddFOp, LLVM::FAddOp>(op))
    return sum(operand(0), operand(1));
  if (isa<math::FmaOp, LLVM::FMAOp, LLVM::FMulAddOp>(op))
    return sum(product(), operand(2));
  if (isa<math::SqrtOp, LLVM::SqrtOp>(op))
    return operand(0);
  if (isa<math::CoshOp, LLVM::CoshOp>(op))
    return Sign::Positive;
  return isa<math::ExpOp, math::AbsFOp, LLVM::ExpOp, LLVM::FAbsOp>(op) ||
                 isWholePower(op, 2)
             ? Sign::NotNegative
             : Sign::Unknown;
}

static Growth growthOf(Value value, unsigned depth = 0) {
  Operation *op = value.getDefiningOp();
  if (!op || !isFloatLike(value.getType()) || op->getNumRegions() ||
      isa<LLVM::LoadOp, func::CallOp, math::SinOp, math::CosOp, math::TanhOp,
          LLVM::SinOp, LLVM::CosOp, LLVM::TanhOp>(op))
    return Growth::Regular;
  Growth own = Growth::Regular;
  if (isa<arith::DivFOp, LLVM::FDivOp>(op)) {
    if (signOf(op->getOperand(1)) != Sign::Positive)
      return Growth::Singular;
    // A divisor that overflows makes a zero, which hides an infinite adjoint.
    own = matchPattern(op->getOperand(1), m_Constant()) ? Growth::Regular
                                                        : Growth::Vanishes;
    return depth == maxExpressionDepth
               ? Growth::Singular
               : std::max(own, growthOf(op->getOperand(0), depth + 1));
  }
  if (isa<math::ExpOp, math::Exp2Op, math::ExpM1Op, math::SinhOp, math::CoshOp,
          LLVM::ExpOp, LLVM::Exp2Op, LLVM::SinhOp, LLVM::CoshOp>(op))
    return Growth::Overflows;
  bool isAlgebraic =
      isWholePower(op, 1) || isa<arith::ArithDialect>(op->getDialect()) ||
      isa<math::FmaOp, math::AbsFOp, math::SqrtOp, math::CopySignOp,
          LLVM::FAddOp, LLVM::FSubOp, LLVM::FMulOp, LLVM::FNegOp, LLVM::FMAOp,
          LLVM::FMulAddOp, LLVM::FAbsOp, LLVM::SqrtOp, LLVM::SelectOp,
          LLVM::FPExtOp, LLVM::FPTruncOp, LLVM::SIToFPOp, LLVM::UIToFPOp,
          LLVM::ConstantOp, LLVM::ShuffleVectorOp, LLVM::InsertElementOp,
          LLVM::ExtractElementOp>(op);
  if (!isAlgebraic)
    return isMemoryEffectFree(op) || isa<LLVM::CallOp>(op) ? Growth::Singular
                                                           : Growth::Regular;
  if (depth < maxExpressionDepth / 2)
    for (Value operand : op->getOperands())
      own = std::max(own, growthOf(operand, depth + 1));
  return own;
}

void ad::classifyPartials(func::FuncOp linearized) {
  linearized.walk([](ScaleOp op) {
    if (!op->hasAttr(attr::linear) || op->hasAttr(attr::singular))
      return;
    Growth growth = growthOf(op.getPartial());
    Operation *partial = op.getPartial().getDefiningOp();
    if (growth == Growth::Vanishes)
      op->setAttr(attr::vanishes,
                  BoolAttr::get(
                      op.getContext(),
                      isa<arith::DivFOp, LLVM::FDivOp>(partial) &&
                          matchPattern(partial->getOperand(0), m_Constant())));
    else if (growth != Growth::Regular)
      op->setAttr(attr::singular,
                  BoolAttr::get(op.getContext(), growth == Growth::Singular));
  });
}

namespace {
/// Follows three facts through the linear values of a sweep. Memory is one
/// place, which is finite until the first store of what may not be.
class GuardAnalysis {
public:
  GuardAnalysis(func::FuncOp root, SymbolTable &symbols) : symbols(symbols) {
    functions.insert(root);
    // One of several seeds may be zero because its result is not wanted.
    if (root.getNumArguments() > 2)
      discarded.insert_range(root.getArguments());
    for (size_t known = ~size_t{0}; known != size();) {
      known = size();
      // Facts go down to the callees, and come back up.
      for (size_t i = 0; i < functions.size(); ++i)
        visitInOrder(functions[i]);
      for (size_t i = functions.size(); i-- > 1;)
        visitInOrder(functions[i - 1]);
    }
  }

  llvm::SetVector<func::FuncOp> functions;
  DenseSet<Value> infinite, discarded, vanished;

private:
  size_t size() const {
    return functions.size() + infinite.size() + discarded.size() +
           vanished.size() + infiniteBefore.size() + infiniteAfter.size();
  }

  void visitInOrder(Operation *op) {
    if (isa<func::FuncOp>(op))
      inMemory = infiniteBefore.contains(op);
    else if (op->getNumRegions() && !isa<scf::IfOp, InvokeOp>(op))
      inMemory |= infiniteAfter.contains(op);
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps())
        visitInOrder(&inner);
    visit(op);
    if (inMemory && op->getNumRegions())
      infiniteAfter.insert(op);
  }

  void copy(ValueRange from, ValueRange to) {
    size_t count = std::min(from.size(), to.size());
    for (auto [source, target] :
         llvm::zip(from.take_back(count), to.take_back(count))) {
      for (DenseSet<Value> *set : {&infinite, &discarded, &vanished})
        if (set->contains(source))
          set->insert(target);
    }
  }

  /// The tangents of every list come last, so the lists align at their ends.
  void visitRegions(Operation *op) {
    bool isLoop = !isa<scf::IfOp, InvokeOp>(op);
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        ValueRange yielded = block.getTerminator()->getOperands();
        copy(yielded, op->getResults());
        if (isLoop) {
          copy(op->getOperands(), block.getArguments());
          copy(op->getOperands(), op->getResults());
          copy(yielded, block.getArguments());
        }
      }
  }

  void visitLinear(Operation *op) {
    auto isIn = [](const DenseSet<Value> &set) {
      return [&](Value value) { return set.contains(value); };
    };
    auto singular = op->getAttrOfType<BoolAttr>(attr::singular);
    bool touchesMemory = !isMemoryEffectFree(op);
    bool isInfinite = llvm::any_of(op->getOperands(), isIn(infinite)) ||
                      (singular && singular.getValue()) || isa<RuleCallOp>(op);
    // What enters or leaves a region may have been anywhere in it.
    for (Region &region : op->getRegions()) {
      discarded.insert_range(region.getArguments());
      if (isInfinite || (touchesMemory && inMemory))
        infinite.insert_range(region.getArguments());
      region.walk([&](Operation *inner) {
        isInfinite |= llvm::any_of(inner->getOperands(), isIn(infinite));
      });
    }
    inMemory |= isInfinite && touchesMemory;
    if (isInfinite || (touchesMemory && inMemory))
      infinite.insert_range(op->getResults());

    bool isDiscarded = true, hasVanished = false;
    auto isEither = [&](Value value) {
      return discarded.contains(value) || vanished.contains(value);
    };
    if (isa<arith::AddFOp>(op)) {
      isDiscarded = llvm::all_of(op->getOperands(), isIn(discarded));
      hasVanished = llvm::all_of(op->getOperands(), isEither);
    } else if (isa<ScaleOp, arith::NegFOp, arith::ExtFOp, arith::TruncFOp>(
                   op)) {
      isDiscarded = singular || discarded.contains(op->getOperands().back());
      hasVanished =
          op->hasAttr(attr::vanishes) || isEither(op->getOperands().back());
    }
    if (isDiscarded)
      discarded.insert_range(op->getResults());
    if (hasVanished)
      vanished.insert_range(op->getResults());
  }

  void visit(Operation *op) {
    if (op->hasAttr(attr::linear))
      return visitLinear(op);
    if (isa<scf::IfOp, scf::ForOp, scf::WhileOp, ReplayOp, InvokeOp>(op))
      return visitRegions(op);
    auto call = dyn_cast<func::CallOp>(op);
    if (call &&
        (op->hasAttr(attr::scope) || op->hasAttr(attr::tangentResults))) {
      auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
      functions.insert(callee);
      if (inMemory)
        infiniteBefore.insert(callee);
      inMemory |= infiniteAfter.contains(callee);
      copy(call.getOperands(), callee.getArguments());
      copy(callee.front().getTerminator()->getOperands(), call.getResults());
    } else if (isa<CallOpInterface>(op) && op->getNumResults() > 1) {
      // A custom forward rule gives tangents that we know nothing of.
      infinite.insert_range(op->getResults());
    }
  }

  SymbolTable &symbols;
  /// Whether memory may hold an infinite tangent: here, and at the start and
  /// the end of functions and loops.
  bool inMemory = false;
  DenseSet<Operation *> infiniteBefore, infiniteAfter;
};
} // namespace

void ad::relaxZeroGuards(func::FuncOp sweep, bool isAdjoint,
                         SymbolTable &symbols) {
  GuardAnalysis analysis(sweep, symbols);
  for (func::FuncOp function : analysis.functions)
    function.walk([&](ScaleOp op) {
      auto singular = op->getAttrOfType<BoolAttr>(attr::singular);
      if (!op->hasAttr(attr::linear) || analysis.infinite.contains(op))
        return;
      auto isFinite = op->getAttrOfType<BoolAttr>(attr::vanishes);
      Value tangent = op.getTangent();
      // Forwards, the overflow comes first, and the partial that it zeroes
      // last.
      if (singular || (!isAdjoint && isFinite) ||
          (isAdjoint && (analysis.discarded.contains(tangent) ||
                         (analysis.vanished.contains(tangent) &&
                          !(isFinite && isFinite.getValue())))))
        setFlag(op, attr::finiteTangent);
      else
        op.setPlain(true);
    });
}
