// Undoing the optional values by which an iterator ends its loop.

#include "Optionals.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

namespace llvm::ad {
using namespace PatternMatch;

bool assumesNonNull(const Instruction &instruction) {
  Value *pointer = nullptr;
  return match(&instruction,
               m_Intrinsic<Intrinsic::assume>(m_SpecificICmp(
                   ICmpInst::ICMP_NE, m_Value(pointer), m_Zero()))) &&
         pointer->getType()->isPointerTy();
}

/// Upstream's test gives up on a pointer that a loop moves along.
static bool isNonNull(Value *pointer, const Instruction *at,
                      const SimplifyQuery &query,
                      SmallPtrSetImpl<Value *> &assumed) {
  constexpr unsigned maxChoices = 32;
  if (isa<UndefValue>(pointer) ||
      isKnownNonZero(pointer, query.getWithInstruction(at)))
    return true;
  if (auto *offset = dyn_cast<GetElementPtrInst>(pointer))
    return offset->isInBounds() &&
           !offset->getFunction()->nullPointerIsDefined() &&
           isNonNull(offset->getPointerOperand(), at, query, assumed);
  if (!isa<SelectInst, PHINode>(pointer) || assumed.size() > maxChoices)
    return false;
  if (!assumed.insert(pointer).second)
    return true;
  if (auto *select = dyn_cast<SelectInst>(pointer))
    return isNonNull(select->getTrueValue(), select, query, assumed) &&
           isNonNull(select->getFalseValue(), select, query, assumed);
  auto *phi = cast<PHINode>(pointer);
  return all_of(phi->incoming_values(), [&](Use &value) {
    return isNonNull(value, phi->getIncomingBlock(value)->getTerminator(),
                     query, assumed);
  });
}

/// Whether `pointer` is null, as the same choice among true and false. Null
/// unless every alternative is plainly one or the other.
static Value *buildNullTest(Instruction &pointer, const SimplifyQuery &query) {
  auto *phi = dyn_cast<PHINode>(&pointer);
  if (!phi && !isa<SelectInst>(pointer))
    return nullptr;
  auto alternatives = drop_begin(pointer.operands(), phi ? 0 : 1);
  if (none_of(alternatives,
              [](Value *value) { return match(value, m_Zero()); }))
    return nullptr;
  IRBuilder<> builder(&pointer);
  SmallVector<Value *> answers;
  for (Use &value : alternatives) {
    SmallPtrSet<Value *, 8> assumed;
    bool isNull = isa<ConstantPointerNull>(value);
    const Instruction *at =
        phi ? phi->getIncomingBlock(value)->getTerminator() : &pointer;
    if (!isNull && !isNonNull(value, at, query, assumed))
      return nullptr;
    answers.push_back(builder.getInt1(isNull));
  }
  if (!phi)
    return builder.CreateSelect(pointer.getOperand(0), answers[0], answers[1]);
  PHINode *test = builder.CreatePHI(builder.getInt1Ty(), answers.size());
  for (auto [answer, block] : zip(answers, phi->blocks()))
    test->addIncoming(answer, block);
  return test;
}

/// An `i1` that `test` equals, if `negated` is applied to it; or null.
static Value *simplifyTest(Instruction &test, const SimplifyQuery &query,
                           bool &negated) {
  Value *condition = nullptr;
  const APInt *ifTrue = nullptr, *ifFalse = nullptr;
  if (match(&test, m_Trunc(m_Select(m_Value(condition), m_APInt(ifTrue),
                                    m_APInt(ifFalse))))) {
    negated = (*ifFalse)[0];
    return (*ifTrue)[0] != negated ? condition : nullptr;
  }
  CmpPredicate predicate;
  Value *operand = nullptr;
  if (!match(&test, m_ICmp(predicate, m_Value(operand), m_Zero())) ||
      !ICmpInst::isEquality(predicate))
    return nullptr;
  if (auto *address = dyn_cast<PtrToIntInst>(operand);
      address && address->getType()->isIntegerTy(64))
    operand = address->getPointerOperand();
  auto *pointer = dyn_cast<Instruction>(operand);
  negated = predicate == ICmpInst::ICMP_NE;
  return pointer && pointer->getType()->isPointerTy()
             ? buildNullTest(*pointer, query)
             : nullptr;
}

bool foldOptionalTests(Function &function, FunctionAnalysisManager &analyses) {
  SimplifyQuery query(function.getDataLayout(),
                      &analyses.getResult<DominatorTreeAnalysis>(function),
                      &analyses.getResult<AssumptionAnalysis>(function));
  bool changed = false;
  for (Instruction &test : instructions(function)) {
    // The promises have to last for the next round.
    if (!test.getType()->isIntegerTy(1) ||
        !query.DT->isReachableFromEntry(test.getParent()) ||
        all_of(test.users(), [](User *user) {
          return assumesNonNull(*cast<Instruction>(user));
        }))
      continue;
    bool negated = false;
    if (Value *simpler = simplifyTest(test, query, negated)) {
      test.replaceAllUsesWith(negated ? IRBuilder<>(&test).CreateNot(simpler)
                                      : simpler);
      changed = true;
    }
  }
  return changed;
}

void foldDecidedSelects(Function &function, FunctionAnalysisManager &analyses) {
  auto &dominators = analyses.getResult<DominatorTreeAnalysis>(function);
  for (BasicBlock &block : function) {
    auto *branch = dyn_cast<BranchInst>(block.getTerminator());
    if (!branch || !branch->isConditional())
      continue;
    Value *condition = branch->getCondition();
    bool negated = match(branch->getCondition(), m_Not(m_Value(condition)));
    if (!negated)
      condition = branch->getCondition();
    if (isa<Constant>(condition))
      continue;
    for (User *user : to_vector(condition->users())) {
      auto *select = dyn_cast<SelectInst>(user);
      if (!select || select->getCondition() != condition ||
          !select->getType()->isIntOrPtrTy() ||
          !dominators.dominates(select, branch))
        continue;
      for (unsigned side : {0U, 1U}) {
        BasicBlockEdge edge(&block, branch->getSuccessor(side));
        select->replaceUsesWithIf(
            select->getOperand(1 + (side ^ unsigned{negated})), [&](Use &use) {
              return edge.isSingleEdge() && dominators.dominates(edge, use);
            });
      }
    }
  }
}

} // namespace llvm::ad
