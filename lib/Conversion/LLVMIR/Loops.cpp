// Loops whose trip count scalar evolution can tell.

#include "Simplify.h"

#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/InstSimplifyFolder.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

namespace llvm::ad {

using FoldingBuilder = IRBuilder<InstSimplifyFolder>;

/// How often the body runs if the loop ends at its latch, as an i64; or null.
static const SCEV *getTripCount(Loop &loop, ScalarEvolution &evolution) {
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

//===----------------------------------------------------------------------===//
// Counted loops
//===----------------------------------------------------------------------===//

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
  // Inner loops first: their trip counts may add inductions to the outer ones.
  for (Loop *loop : reverse(loops))
    canonicalize(*loop, analyses.getResult<ScalarEvolutionAnalysis>(function),
                 returning);
}

//===----------------------------------------------------------------------===//
// Byte copies
//===----------------------------------------------------------------------===//

namespace {
struct ByteCopy {
  StoreInst *store;
  Instruction *entry;
  Value *to, *from, *size;
  bool disjoint;
};
} // namespace

/// The store of a loop that does nothing but store a byte that it has loaded.
static StoreInst *getByteStore(Loop &loop) {
  SmallVector<Instruction *> effects;
  for (Instruction &instruction : *loop.getHeader())
    if (instruction.mayReadFromMemory() || instruction.mayHaveSideEffects())
      effects.push_back(&instruction);
  if (loop.getNumBlocks() != 1 || effects.size() != 2)
    return nullptr;
  auto *load = dyn_cast<LoadInst>(effects[0]);
  auto *store = dyn_cast<StoreInst>(effects[1]);
  return load && store && load->isSimple() && store->isSimple() &&
                 load->getType()->isIntegerTy(8) && load->hasOneUse() &&
                 store->getValueOperand() == load
             ? store
             : nullptr;
}

static std::optional<ByteCopy>
matchByteCopy(Loop &loop, ScalarEvolution &evolution, AAResults &aliases) {
  StoreInst *store = getByteStore(loop);
  const SCEV *trips = store ? getTripCount(loop, evolution) : nullptr;
  if (!trips)
    return std::nullopt;
  Instruction *entry = loop.getLoopPreheader()->getTerminator();
  SCEVExpander expander(evolution, "copy", /*PreserveLCSSA=*/false);
  SmallVector<const SCEV *, 3> operands;
  for (Value *address :
       {store->getPointerOperand(),
        getLoadStorePointerOperand(store->getValueOperand())}) {
    const SCEVAddRecExpr *walk = getRecurrence(address, loop, evolution);
    if (!walk || !walk->getStepRecurrence(evolution)->isOne())
      return std::nullopt;
    operands.push_back(walk->getStart());
  }
  operands.push_back(trips);
  if (!all_of(operands, [&](const SCEV *operand) {
        return expander.isSafeToExpandAt(operand, entry);
      }))
    return std::nullopt;
  auto values = map_to_vector(operands, [&](const SCEV *operand) {
    return expander.expandCodeFor(operand, operand->getType(), entry);
  });
  return ByteCopy{store,     entry,
                  values[0], values[1],
                  values[2], aliases.isNoAlias(values[0], values[1])};
}

static void emitByteCopy(const ByteCopy &copy) {
  IRBuilder<> builder(copy.entry);
  DebugLoc location = copy.store->getDebugLoc();
  builder.SetCurrentDebugLocation(location);
  copy.store->eraseFromParent();
  if (copy.disjoint) {
    builder.CreateMemCpy(copy.to, Align(1), copy.from, Align(1), copy.size);
    return;
  }
  // If the target lies just ahead of the source, the loop repeats the bytes in
  // between. Copying at most that many at a time does the same.
  Value *one = builder.getInt64(1);
  Value *gap = builder.CreatePtrDiff(builder.getInt8Ty(), copy.to, copy.from);
  Value *last = builder.CreateSub(copy.size, one);
  Value *chunk = builder.CreateSelect(
      builder.CreateICmpULT(builder.CreateSub(gap, one), last), gap, copy.size);
  auto [body, index] = SplitBlockAndInsertSimpleForLoop(
      builder.CreateAdd(builder.CreateUDiv(last, chunk), one),
      copy.entry->getIterator());
  builder.SetInsertPoint(body);
  builder.SetCurrentDebugLocation(location);
  Value *offset = builder.CreateMul(index, chunk);
  builder.CreateMemMove(
      builder.CreatePtrAdd(copy.to, offset), Align(1),
      builder.CreatePtrAdd(copy.from, offset), Align(1),
      builder.CreateBinaryIntrinsic(Intrinsic::umin, chunk,
                                    builder.CreateSub(copy.size, offset)));
}

void recognizeByteCopies(Function &function,
                         FunctionAnalysisManager &analyses) {
  SmallVector<ByteCopy> copies;
  for (Loop *loop :
       analyses.getResult<LoopAnalysis>(function).getLoopsInPreorder())
    if (auto copy = matchByteCopy(
            *loop, analyses.getResult<ScalarEvolutionAnalysis>(function),
            analyses.getResult<AAManager>(function)))
      copies.push_back(*copy);
  for_each(copies, emitByteCopy);
}

} // namespace llvm::ad
