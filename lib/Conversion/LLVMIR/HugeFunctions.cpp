// Simplifying huge functions in linear time.

#include "HugeFunctions.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/InstructionSimplify.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/IndVarSimplify.h"
#include "llvm/Transforms/Scalar/LoopDeletion.h"
#include "llvm/Transforms/Scalar/LoopPassManager.h"
#include "llvm/Transforms/Utils/LoopRotationUtils.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"
#include "llvm/Transforms/Utils/SSAUpdater.h"

namespace llvm::ad {

bool isHuge(const Function &function) {
  constexpr size_t manyBlocks = 1000;
  return function.size() > manyBlocks;
}

void promoteLocalSlots(Function &function) {
  constexpr unsigned manyUses = 64;
  SmallVector<AllocaInst *> slots;
  for (Instruction &instruction : function.getEntryBlock())
    if (auto *slot = dyn_cast<AllocaInst>(&instruction))
      slots.push_back(slot);
  for (AllocaInst *slot : slots) {
    if (slot->use_empty() || slot->hasNUsesOrMore(manyUses) ||
        !isAllocaPromotable(slot) ||
        !all_of(slot->users(), IsaPred<LoadInst, StoreInst>))
      continue;
    SmallVector<Instruction *> accesses;
    for (User *user : slot->users())
      accesses.push_back(cast<Instruction>(user));
    SSAUpdater updater;
    LoadAndStorePromoter(accesses, updater).run(accesses);
    slot->eraseFromParent();
  }
}

/// The branches on a comparison that many others repeat.
static SmallVector<BranchInst *> findRepeatedTests(Function &function) {
  constexpr size_t manyBranches = 256;
  MapVector<std::tuple<unsigned, Value *, Value *>, SmallVector<BranchInst *>>
      byTest;
  for (BasicBlock &block : function)
    if (auto *branch = dyn_cast<BranchInst>(block.getTerminator());
        branch && branch->isConditional())
      if (auto *test = dyn_cast<CmpInst>(branch->getCondition()))
        byTest[{test->getPredicate(), test->getOperand(0), test->getOperand(1)}]
            .push_back(branch);
  SmallVector<BranchInst *> repeated;
  for (auto &[test, branches] : byTest)
    if (branches.size() >= manyBranches)
      append_range(repeated, branches);
  return repeated;
}

void shareCommonValues(Function &function, FunctionAnalysisManager &analyses) {
  SmallVector<std::pair<BranchInst *, CallInst *>> hidden;
  for (BranchInst *branch : findRepeatedTests(function)) {
    Value *test = branch->getCondition();
    hidden.emplace_back(branch, IRBuilder<>(branch).CreateIntrinsic(
                                    Intrinsic::fake_use, {}, {test}));
    branch->setCondition(PoisonValue::get(test->getType()));
  }
  EarlyCSEPass(/*UseMemorySSA=*/true).run(function, analyses);
  for (auto [branch, keeper] : hidden) {
    branch->setCondition(keeper->getArgOperand(0));
    keeper->eraseFromParent();
  }
}

void rotateLoops(Function &function, FunctionAnalysisManager &analyses) {
  constexpr unsigned maxHeaderSize = 16;
  LoopInfo &loops = analyses.getResult<LoopAnalysis>(function);
  SmallVector<Loop *, 4> outerFirst = loops.getLoopsInPreorder();
  for (Loop *loop : reverse(outerFirst))
    LoopRotation(loop, &loops, &analyses.getResult<TargetIRAnalysis>(function),
                 &analyses.getResult<AssumptionAnalysis>(function), nullptr,
                 nullptr, nullptr, SimplifyQuery(function.getDataLayout()),
                 /*RotationOnly=*/false, maxHeaderSize, /*IsUtilMode=*/false);
}

void EvolutionTrimmer::beforeLoop(ScalarEvolution &evolution) {
  constexpr unsigned manyLoops = 128;
  if (++loops % manyLoops == 0)
    evolution.forgetAllLoops();
}

namespace {
struct TrimEvolutionPass : PassInfoMixin<TrimEvolutionPass> {
  PreservedAnalyses run(Loop &, LoopAnalysisManager &,
                        LoopStandardAnalysisResults &results, LPMUpdater &) {
    trimmer.beforeLoop(results.SE);
    return PreservedAnalyses::all();
  }

  EvolutionTrimmer trimmer;
};
} // namespace

void simplifyInductions(Function &function, FunctionAnalysisManager &analyses) {
  LoopPassManager passes;
  passes.addPass(TrimEvolutionPass());
  passes.addPass(IndVarSimplifyPass());
  passes.addPass(LoopDeletionPass());
  createFunctionToLoopPassAdaptor(std::move(passes)).run(function, analyses);
}

unsigned getLoopDepth(Function &function) {
  DominatorTree dominators(function);
  LoopInfo loops(dominators);
  unsigned depth = 0;
  for (Loop *loop : loops.getLoopsInPreorder())
    if (loop->isInnermost())
      depth = std::max(depth, loop->getLoopDepth());
  return depth;
}

} // namespace llvm::ad
