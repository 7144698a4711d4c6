// Loops whose trip count scalar evolution can tell.

#include "Simplify.h"

#include "HugeFunctions.h"
#include "llvm/Analysis/InstSimplifyFolder.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

namespace llvm::ad {

using FoldingBuilder = IRBuilder<InstSimplifyFolder>;

const SCEV *getTripCount(Loop &loop, ScalarEvolution &evolution) {
  if (!loop.isLoopSimplifyForm() || !loop.isRotatedForm())
    return nullptr;
  const SCEV *backEdges = evolution.getExitCount(&loop, loop.getLoopLatch());
  if (isa<SCEVCouldNotCompute>(backEdges) ||
      evolution.getTypeSizeInBits(backEdges->getType()) > 64)
    return nullptr;
  return evolution.getTripCountFromExitCount(
      backEdges, Type::getInt64Ty(loop.getHeader()->getContext()), &loop);
}

static const SCEVAddRecExpr *getRecurrence(Value *value, Loop &loop,
                                           ScalarEvolution &evolution) {
  if (!evolution.isSCEVable(value->getType()))
    return nullptr;
  auto *recurrence = dyn_cast<SCEVAddRecExpr>(evolution.getSCEV(value));
  return recurrence && recurrence->getLoop() == &loop && recurrence->isAffine()
             ? recurrence
             : nullptr;
}

namespace {
/// A header phi that equals `start + step * counter`.
struct Induction {
  PHINode *phi;
  Value *step;
  bool noSignedWrap = false;
  /// For a pointer: what `step` counts, and how the loop moved the pointer.
  Type *element = nullptr;
  GEPNoWrapFlags flags = GEPNoWrapFlags::none();
};
} // namespace

static std::optional<Induction> matchInduction(PHINode &phi, Loop &loop,
                                               ScalarEvolution &evolution,
                                               SCEVExpander &expander) {
  const SCEVAddRecExpr *recurrence = getRecurrence(&phi, loop, evolution);
  if (!recurrence)
    return std::nullopt;
  // The analysis of memory learns from the type that a pointer steps over.
  auto *move = dyn_cast<GetElementPtrInst>(
      phi.getIncomingValueForBlock(loop.getLoopLatch()));
  if (move && move->getPointerOperand() == &phi && move->getNumIndices() == 1 &&
      loop.isLoopInvariant(move->getOperand(1)))
    return Induction{&phi, move->getOperand(1), move->isInBounds(),
                     move->getSourceElementType(),
                     move->isInBounds() ? GEPNoWrapFlags::inBounds()
                                        : GEPNoWrapFlags::none()};

  const SCEV *step = recurrence->getStepRecurrence(evolution);
  Instruction *entry = loop.getLoopPreheader()->getTerminator();
  if (!expander.isSafeToExpandAt(step, entry))
    return std::nullopt;
  return Induction{&phi, expander.expandCodeFor(step, step->getType(), entry),
                   recurrence->hasNoSignedWrap(),
                   phi.getType()->isPointerTy()
                       ? Type::getInt8Ty(phi.getContext())
                       : nullptr};
}

static Value *emitInduction(FoldingBuilder &builder, const Induction &induction,
                            Value *start, Value *counter) {
  // The distance from the start may overflow a narrow type, so compute wide.
  Type *type = induction.phi->getType(), *wide = counter->getType();
  if (type->isIntegerTy() && type->getIntegerBitWidth() > 64)
    wide = type;
  bool exact = induction.noSignedWrap;
  Value *distance =
      builder.CreateMul(builder.CreateZExt(counter, wide),
                        builder.CreateSExtOrTrunc(induction.step, wide), "",
                        /*HasNUW=*/false, exact);
  if (induction.element)
    return builder.CreateGEP(induction.element, start, distance, "",
                             induction.flags);
  Value *value =
      builder.CreateAdd(builder.CreateSExt(start, wide), distance, "",
                        /*HasNUW=*/false, exact);
  return builder.CreateTrunc(value, type, "", /*IsNUW=*/false, exact);
}

static bool returnsOnlyFromLatch(Loop &loop, const BlockSet &returning) {
  SmallVector<Loop::Edge> exits;
  loop.getExitEdges(exits);
  return all_of(exits, [&](const Loop::Edge &exit) {
    return (exit.first == loop.getLoopLatch()) ==
           returning.contains(exit.second);
  });
}

static void canonicalize(Loop &loop, ScalarEvolution &evolution,
                         const BlockSet &returning) {
  const SCEV *trips = getTripCount(loop, evolution);
  if (!trips || !returnsOnlyFromLatch(loop, returning))
    return;
  BasicBlock *preheader = loop.getLoopPreheader(), *header = loop.getHeader(),
             *latch = loop.getLoopLatch();
  auto *branch = dyn_cast<BranchInst>(latch->getTerminator());
  Value *count;
  SmallVector<Induction> inductions;
  {
    SCEVExpander expander(evolution, "trips", /*PreserveLCSSA=*/false);
    if (!branch ||
        !expander.isSafeToExpandAt(trips, preheader->getTerminator()))
      return;
    count = expander.expandCodeFor(trips, trips->getType(),
                                   preheader->getTerminator());
    for (PHINode &phi : header->phis())
      if (auto induction = matchInduction(phi, loop, evolution, expander))
        inductions.push_back(*induction);
  }
  evolution.forgetLoop(&loop);

  PHINode *counter = PHINode::Create(count->getType(), 2, "i", header->begin());
  IRBuilder<> atLatch(branch);
  Value *next = atLatch.CreateAdd(counter, atLatch.getInt64(1), "next",
                                  /*HasNUW=*/true, /*HasNSW=*/true);
  counter->addIncoming(atLatch.getInt64(0), preheader);
  counter->addIncoming(next, latch);
  if (branch->getSuccessor(0) != header)
    branch->swapSuccessors();
  branch->setCondition(atLatch.CreateICmpNE(next, count));

  FoldingBuilder builder(header->getContext(),
                         InstSimplifyFolder(header->getDataLayout()));
  builder.SetInsertPoint(header->getFirstInsertionPt());
  for (const Induction &induction : inductions) {
    PHINode *phi = induction.phi;
    phi->replaceAllUsesWith(emitInduction(
        builder, induction, phi->getIncomingValueForBlock(preheader), counter));
    phi->eraseFromParent();
  }
}

void canonicalizeCountedLoops(Function &function,
                              FunctionAnalysisManager &analyses) {
  SmallVector<Loop *, 4> loops =
      analyses.getResult<LoopAnalysis>(function).getLoopsInPreorder();
  BlockSet returning = getReturningBlocks(function);
  EvolutionTrimmer trimmer;
  // Inner loops first: their trip counts may add inductions to the outer ones.
  for (Loop *loop : reverse(loops)) {
    auto &evolution = analyses.getResult<ScalarEvolutionAnalysis>(function);
    trimmer.beforeLoop(evolution);
    canonicalize(*loop, evolution, returning);
  }
}

} // namespace llvm::ad
