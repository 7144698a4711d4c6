// Addresses and indices as sums of multiples of simpler values.

#include "LinearForm.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

/// Factors and constants stay below this, so that their products fit 64 bits.
constexpr int64_t maxFactor = int64_t{1} << 28;
/// How many ops one form looks through.
constexpr unsigned maxSteps = 128;

static std::optional<int64_t> smallConstant(Value value) {
  std::optional<int64_t> number =
      isWord(value.getType()) ? getConstantIntValue(value) : std::nullopt;
  return number && *number > -maxFactor && *number < maxFactor ? number
                                                               : std::nullopt;
}

namespace {
class FormBuilder {
public:
  explicit FormBuilder(LinearForm &form) : form(form) {}

  /// If the sum has to be `exact`, no step may wrap around.
  void add(Value value, int64_t factor, bool exact) {
    if (std::abs(factor) < maxFactor && ++steps < maxSteps) {
      if (std::optional<int64_t> number = smallConstant(value)) {
        form.constant += factor * *number;
        return;
      }
      if (addOperands(value.getDefiningOp(), factor, exact))
        return;
    }
    form.terms[value] += factor;
    if (form.terms[value] == 0)
      form.terms.erase(value);
  }

  /// Adds the end of a loop that runs. The loops of a linear sweep end at
  /// `max(upper, lower) - lower`.
  void addEnd(scf::ForOp loop, int64_t factor) {
    auto count = loop.getUpperBound().getDefiningOp<arith::SubIOp>();
    auto end = count ? count.getLhs().getDefiningOp<arith::MaxSIOp>() : nullptr;
    if (!end || end.getRhs() != count.getRhs() ||
        !isZeroInteger(loop.getLowerBound()))
      return add(loop.getUpperBound(), factor, true);
    add(end.getLhs(), factor, true);
    add(end.getRhs(), -factor, true);
  }

private:
  bool addOperands(Operation *op, int64_t factor, bool exact) {
    Kind kind = kindOf(op);
    if (kind == Kind::Other || !llvm::all_of(op->getOperandTypes(), isWord))
      return false;
    Value left = op->getOperand(0), right = op->getOperands().back();
    if (kind == Kind::Offset)
      return addOffsets(cast<LLVM::GEPOp>(op), factor);
    unsigned from = widthOf(left.getType());
    unsigned to = widthOf(op->getResult(0).getType());
    auto extension = dyn_cast<LLVM::ZExtOp>(op);
    if ((kind == Kind::Resize && from <= to) ||
        (extension && extension.getNonNeg())) {
      add(left, factor, exact || from < to);
      return true;
    }
    if (exact && !cannotWrap(op))
      return false;
    if (kind == Kind::Add || kind == Kind::Subtract) {
      add(left, factor, exact);
      add(right, kind == Kind::Add ? factor : -factor, exact);
      return true;
    }
    if (kind == Kind::Multiply && smallConstant(left))
      std::swap(left, right);
    std::optional<int64_t> times = smallConstant(right);
    if (times && kind == Kind::ShiftLeft && *times >= 0 && *times < 28)
      times = int64_t{1} << *times;
    else if (!times || kind != Kind::Multiply)
      return false;
    add(left, factor * *times, exact);
    return true;
  }

  bool addOffsets(LLVM::GEPOp op, int64_t factor) {
    if (std::abs(factor) != 1)
      return false;
    add(op.getBase(), factor, false);
    Displacement bytes(op);
    form.constant += factor * bytes.constant;
    for (auto [index, size] : bytes.indices)
      add(index, factor * size, widthOf(index.getType()) < 64);
    return true;
  }

  LinearForm &form;
  unsigned steps = 0;
};
} // namespace

LinearForm LinearForm::of(Value value) {
  LinearForm form;
  FormBuilder(form).add(value, 1, false);
  return form;
}

void LinearForm::addStart(scf::ForOp loop, int64_t factor) {
  FormBuilder(*this).add(loop.getLowerBound(), factor, true);
}

void LinearForm::addEnd(scf::ForOp loop, int64_t factor) {
  FormBuilder(*this).addEnd(loop, factor);
}

bool LinearForm::hasSameTerms(const LinearForm &other) const {
  return terms.size() == other.terms.size() &&
         llvm::all_of(terms, [&](auto term) {
           return other.terms.lookup(term.first) == term.second;
         });
}

bool LinearForm::movesInStepsOf(int64_t unit, scf::ForOp nest) const {
  return llvm::all_of(terms, [&](auto term) {
    return term.second % unit == 0 || nest.isDefinedOutsideOfLoop(term.first);
  });
}

scf::ForOp parallel::innerLoopOf(Value value, scf::ForOp nest) {
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value &&
                 nest->isProperAncestor(loop) && !loop.getUnsignedCmp()
             ? loop
             : nullptr;
}

bool parallel::isPredictable(Value value, scf::ForOp nest) {
  llvm::SetVector<Value> work;
  work.insert(value);
  for (size_t i = 0; i < work.size(); ++i) {
    Value each = work[i];
    if (!isWord(each.getType()))
      return false;
    if (nest.isDefinedOutsideOfLoop(each) || each == nest.getInductionVar() ||
        getConstantIntValue(each))
      continue;
    if (scf::ForOp loop = innerLoopOf(each, nest)) {
      work.insert(loop.getLowerBound());
      work.insert(loop.getUpperBound());
      continue;
    }
    Operation *op = each.getDefiningOp();
    Kind kind = kindOf(op);
    if (kind == Kind::Other)
      return false;
    // A choice among known offsets is bounded, whatever decides it.
    bool skipsCondition =
        kind == Kind::Select && !isa<LLVM::LLVMPointerType>(each.getType());
    work.insert_range(op->getOperands().drop_front(skipsCondition));
  }
  return true;
}
