// Merges redundant values of a structured function. Upstream's canonicaliser is
// not used: its float folds keep values but not derivatives, and it undoes the
// normal form of loops.

#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::structure;

namespace {
/// Compares ops by what they compute.
struct ComputationInfo : DenseMapInfo<Operation *> {
  static unsigned getHashValue(Operation *op) {
    return OperationEquivalence::computeHash(
        op, OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue,
        OperationEquivalence::IgnoreLocations);
  }
  static bool isEqual(Operation *a, Operation *b) {
    if (a == b)
      return true;
    for (Operation *op : {a, b})
      if (op == getEmptyKey() || op == getTombstoneKey())
        return false;
    return OperationEquivalence::isEquivalentTo(
        a, b, OperationEquivalence::IgnoreLocations);
  }
};

class Simplifier {
public:
  explicit Simplifier(Block &entry) : entry(entry) {}

  void visitBlock(Block &block);
  bool changed = false;

private:
  void visit(Operation *op);
  void mergeConstant(Operation *op);
  bool fold(Operation *op);
  void visitIf(scf::IfOp op);
  void mergeCarried(Operation *loop, ValueRange inits, ValueRange arguments,
                    ValueRange next);

  void replace(Value from, Value to) {
    if (from == to || from.use_empty())
      return;
    from.replaceAllUsesWith(to);
    changed = true;
  }

  void replaceOp(Operation *op, ValueRange values) {
    for (auto [result, value] : llvm::zip(op->getResults(), values))
      replace(result, value);
    op->erase();
  }

  Block &entry;
  DenseSet<Operation *, ComputationInfo> constants;
  /// The pure ops that dominate the one being visited.
  DenseSet<Operation *, ComputationInfo> available;
};
} // namespace

/// Constants move to the entry block, where they are invariant in every loop.
void Simplifier::mergeConstant(Operation *op) {
  auto [first, isNew] = constants.insert(op);
  if (!isNew)
    replaceOp(op, (*first)->getResults());
  else if (op != &entry.front())
    op->moveBefore(&entry.front());
}

/// Folds logic on flags and integer constants. Other integers are left alone,
/// since they may carry the bits of floats.
bool Simplifier::fold(Operation *op) {
  auto isFlagOrConstant = [](Value value) {
    return value.getType().isInteger(1) || (value.getType().isIntOrIndex() &&
                                            matchPattern(value, m_Constant()));
  };
  if (!isa_and_nonnull<arith::ArithDialect>(op->getDialect()) ||
      op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex() ||
      !llvm::all_of(op->getOperands(), isFlagOrConstant))
    return false;
  SmallVector<Value> folded;
  SmallVector<Operation *> created;
  OpBuilder builder(op);
  if (failed(builder.tryFold(op, folded, &created)) || folded.empty())
    return false;
  replaceOp(op, folded);
  for (Operation *constant : created)
    mergeConstant(constant);
  return true;
}

void Simplifier::visitIf(scf::IfOp op) {
  APInt known;
  if (matchPattern(op.getCondition(), m_ConstantInt(&known))) {
    Block *arm = known.isOne() ? op.thenBlock() : op.elseBlock();
    op->getBlock()->getOperations().splice(op->getIterator(),
                                           arm->getOperations(), arm->begin(),
                                           std::prev(arm->end()));
    changed = true;
    return replaceOp(op, arm->back().getOperands());
  }
  DenseMap<std::pair<Value, Value>, Value> seen;
  for (auto [result, first, second] :
       llvm::zip(op.getResults(), op.thenYield().getOperands(),
                 op.elseYield().getOperands())) {
    if (first == second || (isUndefined(second) && isDefinedOutside(first, op)))
      replace(result, first);
    else if (isUndefined(first) && isDefinedOutside(second, op))
      replace(result, second);
    else if (result.getType().isInteger(1) && matchPattern(second, m_Zero()) &&
             (matchPattern(first, m_One()) || first == op.getCondition()))
      replace(result, op.getCondition());
    else
      replace(result, seen.try_emplace({first, second}, result).first->second);
  }
  // A result that is undefined on one side can be any that agrees on the other.
  DenseMap<Value, Value> byFirst, bySecond;
  auto choices = llvm::zip(op.getResults(), op.thenYield().getOperands(),
                           op.elseYield().getOperands());
  for (auto [result, first, second] : choices) {
    if (result.use_empty() || isUndefined(first) || isUndefined(second))
      continue;
    byFirst.try_emplace(first, result);
    bySecond.try_emplace(second, result);
  }
  for (auto [result, first, second] : choices) {
    if (isUndefined(second) && byFirst.contains(first))
      replace(result, byFirst[first]);
    else if (isUndefined(first) && bySecond.contains(second))
      replace(result, bySecond[second]);
  }
}

/// Replaces the carried values that never change or that repeat another.
void Simplifier::mergeCarried(Operation *loop, ValueRange inits,
                              ValueRange arguments, ValueRange next) {
  DenseMap<std::pair<Value, Value>, unsigned> seen;
  for (unsigned i = 0; i < inits.size(); ++i) {
    Value result = loop->getResult(i);
    if (next[i] == arguments[i] || next[i] == inits[i]) {
      replace(arguments[i], inits[i]);
      replace(result, inits[i]);
      continue;
    }
    unsigned twin = seen.try_emplace({inits[i], next[i]}, i).first->second;
    replace(arguments[i], arguments[twin]);
    replace(result, loop->getResult(twin));
  }
  if (!isa<scf::WhileOp>(loop))
    return;
  // The body runs at least once, so the results do not depend on `inits`.
  DenseMap<Value, Value> results;
  for (auto [value, result] : llvm::zip(next, loop->getResults()))
    replace(result, isDefinedOutside(value, loop)
                        ? value
                        : results.try_emplace(value, result).first->second);
}

void Simplifier::visit(Operation *op) {
  if (auto guard = dyn_cast<GuardOp>(op)) {
    if (matchPattern(guard.getCondition(), m_Zero()))
      guard.erase();
    return;
  }
  if (!isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op))
    return;
  for (Region &region : op->getRegions())
    visitBlock(region.front());
  if (auto branch = dyn_cast<scf::IfOp>(op))
    visitIf(branch);
  else if (auto loop = dyn_cast<scf::ForOp>(op))
    mergeCarried(loop, loop.getInitArgs(), loop.getRegionIterArgs(),
                 loop.getYieldedValues());
  else if (auto loop = dyn_cast<scf::WhileOp>(op))
    mergeCarried(loop, loop.getInits(), loop.getBeforeArguments(),
                 loop.getConditionOp().getArgs());
}

void Simplifier::visitBlock(Block &block) {
  SmallVector<Operation *> added;
  for (Operation &op : llvm::make_early_inc_range(block.without_terminator())) {
    if (op.getNumRegions() != 0) {
      visit(&op);
    } else if (op.hasTrait<OpTrait::ConstantLike>()) {
      mergeConstant(&op);
    } else if (isMemoryEffectFree(&op) && !fold(&op)) {
      auto [first, isNew] = available.insert(&op);
      if (isNew)
        added.push_back(&op);
      else
        replaceOp(&op, (*first)->getResults());
    }
  }
  for (Operation *op : added)
    available.erase(op);
}

bool structure::simplify(func::FuncOp function) {
  Simplifier simplifier(function.front());
  simplifier.visitBlock(function.front());
  return simplifier.changed;
}
