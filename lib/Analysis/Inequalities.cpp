// Reads integers and addresses as polynomials, and control flow as facts about
// them.

#include "Analysis/Inequalities.h"
#include "Analysis/IntegerOps.h"
#include "Dialect/AD.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::ad;

/// How far an expression or a nest of blocks is followed.
constexpr unsigned maxDepth = 24;
constexpr size_t maxTerms = 16, maxDegree = 3;

static Polynomial symbol(Value value) {
  return Polynomial(Polynomial::Symbol(value, false));
}

static Block *outerBlock(Block *block) {
  Operation *owner = block->getParentOp();
  return isa<FunctionOpInterface>(owner) ? nullptr : owner->getBlock();
}

namespace {
/// A comparison that holds, as `left < right`, `<=`, `==` or `!=`.
struct Relation {
  Relation(Operation *comparison, bool truth)
      : left(comparison->getOperand(0)), right(comparison->getOperand(1)) {
    StringRef predicate = predicateOf(comparison);
    isEquality = predicate == "eq" || predicate == "ne";
    isStrict = (predicate == "ne" || predicate.ends_with("t")) == truth;
    isUnsigned = predicate.starts_with("u");
    if (!isEquality && predicate.contains('g') == truth)
      std::swap(left, right);
  }

  Value left, right;
  bool isEquality, isStrict, isUnsigned;
};
} // namespace

static bool isComparison(Operation *op) {
  return kindOf(op) == Kind::Compare &&
         op->getOperand(0).getType().isIntOrIndex() &&
         isWord(op->getOperand(0).getType());
}

/// Whether `op` has the value `truth` exactly if both its operands have.
static bool joinsBoth(Operation *op, bool truth) {
  return truth ? isa_and_nonnull<arith::AndIOp, LLVM::AndOp>(op)
               : isa_and_nonnull<arith::OrIOp, LLVM::OrOp>(op);
}

static bool negates(Operation *op) {
  return isa_and_nonnull<arith::XOrIOp, LLVM::XOrOp>(op) &&
         matchPattern(op->getOperand(1), m_One());
}

void Prover::assume(Value condition, bool truth, Block *block) {
  llvm::SaveAndRestore keep(depth, depth + maxDepth / 6);
  Operation *op = condition.getDefiningOp();
  if (depth > maxDepth)
    return;
  if (negates(op))
    return assume(op->getOperand(0), !truth, block);
  if (joinsBoth(op, truth))
    for (Value operand : op->getOperands())
      assume(operand, truth, block);
  if (!isComparison(op))
    return;
  Relation relation(op, truth);
  // What the values are depends on facts from outside alone.
  Polynomial left = valueAt(relation.left, outerBlock(block));
  Polynomial right = valueAt(relation.right, outerBlock(block));
  Polynomial gap = right - left;
  Inequalities known = factsAt(block), found;
  if (relation.isEquality && !relation.isStrict)
    found = {gap, gap * -1};
  else if (relation.isEquality && imply(known, gap))
    found = {gap - 1};
  else if (relation.isEquality && imply(known, gap * -1))
    found = {(gap * -1) - 1};
  else if (relation.isUnsigned && imply(known, right))
    found = {left, gap - relation.isStrict};
  else if (!relation.isEquality && !relation.isUnsigned)
    found = {gap - relation.isStrict};
  llvm::append_range(scopes[block].facts, found);
}

bool Prover::decide(const Inequalities &facts, Value condition, bool truth,
                    Block *block) {
  llvm::SaveAndRestore keep(depth, depth + maxDepth / 6);
  Operation *op = condition.getDefiningOp();
  auto holds = [&](Value part) { return decide(facts, part, truth, block); };
  if (depth > maxDepth)
    return false;
  if (negates(op))
    return decide(facts, op->getOperand(0), !truth, block);
  if (joinsBoth(op, truth))
    return llvm::all_of(op->getOperands(), holds);
  if (joinsBoth(op, !truth))
    return llvm::any_of(op->getOperands(), holds);
  if (!isComparison(op))
    return false;
  Relation relation(op, truth);
  Polynomial left = valueAt(relation.left, block);
  Polynomial gap = valueAt(relation.right, block) - left;
  if (relation.isEquality && relation.isStrict)
    return imply(facts, gap - 1) || imply(facts, (gap * -1) - 1);
  if (relation.isEquality)
    return imply(facts, gap) && imply(facts, gap * -1);
  return imply(facts, gap - relation.isStrict) &&
         (!relation.isUnsigned || imply(facts, left));
}

Prover::Scope &Prover::scopeOf(Block *block) {
  auto [known, isNew] = scopes.try_emplace(block);
  Scope &scope = known->second;
  Operation *owner = block->getParentOp();
  if (!isNew)
    return scope;
  if (auto choice = dyn_cast<scf::IfOp>(owner))
    assume(choice.getCondition(), block == choice.thenBlock(), block);
  if (auto loop = dyn_cast<scf::ForOp>(owner); loop && !loop.getUnsignedCmp()) {
    Polynomial counter = symbol(loop.getInductionVar());
    Polynomial lower = valueAt(loop.getLowerBound(), loop->getBlock());
    Polynomial upper = valueAt(loop.getUpperBound(), loop->getBlock());
    scope.facts.append({counter - lower, upper - counter - 1});
  }
  return scope;
}

Inequalities Prover::factsAt(Block *block) {
  SmallVector<Block *> nest;
  for (; block && nest.size() < maxDepth; block = outerBlock(block))
    nest.push_back(block);
  Inequalities facts;
  for (Block *each : llvm::reverse(nest))
    llvm::append_range(facts, scopeOf(each).facts);
  return facts;
}

bool Prover::isWithin(const Polynomial &number, int64_t low, int64_t high,
                      Block *block) {
  Inequalities facts = factsAt(block);
  return imply(facts, number - low) && imply(facts, Polynomial(high) - number);
}

/// The result of a sum, difference, product or shift, given its operands.
static std::optional<Polynomial>
combine(Operation *op, function_ref<Polynomial(Value)> operand) {
  switch (kindOf(op)) {
  case Kind::Add:
    return operand(op->getOperand(0)) + operand(op->getOperand(1));
  case Kind::Subtract:
    return operand(op->getOperand(0)) - operand(op->getOperand(1));
  case Kind::Multiply:
    return operand(op->getOperand(0)) * operand(op->getOperand(1));
  case Kind::ShiftLeft:
    if (int64_t bits = getConstantIntValue(op->getOperand(1)).value_or(-1);
        bits >= 0 && bits < 20)
      return operand(op->getOperand(0)) * (int64_t{1} << bits);
    [[fallthrough]];
  default:
    return std::nullopt;
  }
}

Polynomial Prover::residue(Value value, Block *block) {
  llvm::SaveAndRestore keep(depth, depth + 2);
  Operation *op = value.getDefiningOp();
  unsigned width = widthOf(value.getType());
  if (depth > maxDepth)
    return symbol(value);
  if (width < 64 && kindOf(op) == Kind::Resize &&
      op->getOperand(0).getType().isIntOrIndex() &&
      isWord(op->getOperand(0).getType()) &&
      widthOf(op->getOperand(0).getType()) > width)
    return valueAt(op->getOperand(0), block);
  std::optional<Polynomial> result =
      combine(op, [&](Value operand) { return residue(operand, block); });
  if (!result)
    return valueAt(value, block);
  return result->terms.size() <= maxTerms ? *result : symbol(value);
}

Polynomial Prover::extremum(Operation *op, Block *block) {
  Kind kind = kindOf(op);
  Polynomial first = valueAt(op->getOperand(0), block);
  Polynomial result = symbol(op->getResult(0));
  Inequalities facts = factsAt(block);
  // The limit of a count that may have wrapped around.
  if (kind == Kind::UnsignedMinimum &&
      getConstantIntValue(op->getOperand(1)) == INT64_MAX)
    return imply(facts, first) ? first : result;
  Polynomial second = valueAt(op->getOperand(1), block);
  if (kind >= Kind::UnsignedMinimum &&
      !(imply(facts, first) && imply(facts, second)))
    return result;
  int sign = kind == Kind::Maximum || kind == Kind::UnsignedMaximum ? 1 : -1;
  if (imply(facts, (first - second) * sign))
    return first;
  if (imply(facts, (second - first) * sign))
    return second;
  scopeOf(block).facts.append(
      {(result - first) * sign, (result - second) * sign});
  return result;
}

Polynomial Prover::expand(Value value, Block *block) {
  Operation *op = value.getDefiningOp();
  if (!op || !isWord(value.getType()))
    return symbol(value);
  // A large constant is more likely to be meant modulo the width.
  if (std::optional<int64_t> number = getConstantIntValue(value))
    return llvm::isInt<40>(*number) ? Polynomial(*number) : symbol(value);
  Kind kind = kindOf(op);
  if (kind == Kind::Other || !llvm::all_of(op->getOperandTypes(), [](Type t) {
        return t.isIntOrIndex() && isWord(t);
      }))
    return symbol(value);
  if (kind >= Kind::Minimum && kind <= Kind::UnsignedMaximum)
    return extremum(op, block);

  auto exact = [&](Value operand) { return valueAt(operand, block); };
  Value source = op->getOperand(0);
  unsigned from = widthOf(source.getType()), to = widthOf(value.getType());
  auto extension = dyn_cast<LLVM::ZExtOp>(op);
  if ((kind == Kind::Resize && (from <= to || cannotWrap(op))) ||
      (extension && extension.getNonNeg()))
    return exact(source);
  if (kind == Kind::ZeroExtend && from < std::min(to, 63U)) {
    Polynomial bits = residue(source, block);
    if (isWithin(bits, 0, llvm::maxIntN(from + 1), block))
      return bits;
    return symbol(value);
  }
  if (to == 64 || cannotWrap(op))
    return combine(op, exact).value_or(symbol(value));
  if (kind != Kind::Resize && (kind < Kind::Add || kind > Kind::Multiply))
    return symbol(value);
  Polynomial bits = residue(value, block);
  return isWithin(bits, llvm::minIntN(to), llvm::maxIntN(to), block)
             ? bits
             : symbol(value);
}

Polynomial Prover::valueAt(Value value, Block *block) {
  llvm::SaveAndRestore keep(depth, depth + 1);
  if (depth > maxDepth)
    return symbol(value);
  Scope &scope = scopeOf(block);
  if (auto known = scope.values.find(value); known != scope.values.end())
    return known->second;
  Polynomial result = expand(value, block);
  if (result.terms.size() > maxTerms || result.degree() > maxDegree)
    result = symbol(value);
  // The facts from outside may know the value only as a symbol.
  for (Block *outer = outerBlock(block); outer; outer = outerBlock(outer))
    if (auto found = scopes.find(outer); found != scopes.end())
      if (auto old = found->second.values.find(value);
          old != found->second.values.end()) {
        if (old->second != result)
          scope.facts.append({old->second - result, result - old->second});
        break;
      }
  return scope.values[value] = result;
}

std::optional<Extent>
Prover::pointerExtent(Value pointer, const Polynomial &bytes, Block *block) {
  Polynomial start;
  for (unsigned steps = 0; steps < maxDepth; ++steps) {
    auto offset = pointer.getDefiningOp<LLVM::GEPOp>();
    if (!offset)
      return Extent{pointer, start, start + bytes};
    Displacement added(offset);
    start = start + added.constant;
    for (auto [index, size] : added.indices)
      start = start + (valueAt(index, block) * size);
    pointer = offset.getBase();
  }
  return std::nullopt;
}

/// Counts in elements, which is as good as bytes for one base.
std::optional<Extent> Prover::elementExtent(Value memory, ValueRange indices,
                                            Block *block) {
  auto type = cast<MemRefType>(memory.getType());
  if (!type.getLayout().isIdentity())
    return std::nullopt;
  Operation *maker = memory.getDefiningOp();
  Polynomial start;
  for (auto [axis, index] : llvm::enumerate(indices)) {
    if (!type.isDynamicDim(axis))
      start = start * type.getDimSize(axis);
    else if (isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(maker))
      start = start *
              valueAt(maker->getOperand(type.getDynamicDimIndex(axis)), block);
    else if (axis > 0)
      return std::nullopt;
    start = start + valueAt(index, block);
  }
  return Extent{memory, start, start + 1};
}

std::optional<Extent> Prover::extentOf(Operation *op, bool isWritten) {
  Block *block = op->getBlock();
  auto sizeOf = [&](Value value) {
    return static_cast<int64_t>(DataLayout::closest(op)
                                    .getTypeSize(value.getType())
                                    .getKnownMinValue());
  };
  if (auto load = dyn_cast<LLVM::LoadOp>(op))
    return pointerExtent(load.getAddr(), sizeOf(load), block);
  if (auto store = dyn_cast<LLVM::StoreOp>(op))
    return pointerExtent(store.getAddr(), sizeOf(store.getValue()), block);
  if (isa<LLVM::MemcpyOp, LLVM::MemmoveOp, LLVM::MemsetOp>(op))
    return pointerExtent(op->getOperand(isWritten ? 0 : 1),
                         valueAt(op->getOperand(2), block), block);
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return elementExtent(load.getMemRef(), load.getIndices(), block);
  if (auto store = dyn_cast<memref::StoreOp>(op))
    return elementExtent(store.getMemRef(), store.getIndices(), block);
  return std::nullopt;
}
