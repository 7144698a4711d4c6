// Turning loops that copy in small pieces into block copies, which keep floats
// and addresses whole.

#include "Simplify.h"

#include "llvm/Analysis/AliasAnalysis.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

namespace llvm::ad {
namespace {

/// The memory that one access of the loop walks over.
struct Walk {
  Instruction *access;
  /// The address in the first iteration.
  const SCEV *start;
  TrackingVH<Value> first;
};

/// A variable in memory that the loop reads again and again, because a store of
/// a byte might have changed it. With a `store`, it is a cursor.
struct Variable {
  LoadInst *load;
  StoreInst *store = nullptr;
  Value *initial = nullptr;
  const SCEV *recurrence = nullptr;
  TrackingVH<Value> final;
};

class CopyLoop {
public:
  CopyLoop(Loop &loop, ScalarEvolution &evolution, AAResults &aliases)
      : loop(loop), evolution(evolution), aliases(aliases) {}

  /// Computes all that `rewrite` needs, before any loop is changed.
  bool match();
  void rewrite();

private:
  bool sortAccesses();
  bool hoistVariables();
  const SCEV *getEvolution(Value *value);
  bool matchWalks();
  bool expand();
  Value *getLowEnd(IRBuilder<> &builder, const Walk &walk, Value *done,
                   Value *bytes);
  Value *getChunk(IRBuilder<> &builder);
  void guardVariables();
  void copyBlocks(IRBuilder<> &builder, Value *done, Value *bytes);

  Loop &loop;
  ScalarEvolution &evolution;
  AAResults &aliases;
  Instruction *entry = nullptr;
  /// The source of each copy, then its target.
  SmallVector<Walk> walks;
  SmallVector<Variable> variables;
  ValueToSCEVMapTy meanings;
  int64_t step = 0;
  const SCEV *trips = nullptr;
  TrackingVH<Value> size;
  /// The pairs of walks that may meet, in the order of their accesses.
  SmallVector<std::pair<unsigned, unsigned>> overlaps;
};

} // namespace

bool CopyLoop::sortAccesses() {
  for (Instruction &instruction : *loop.getHeader()) {
    if (!instruction.mayReadFromMemory() && !instruction.mayHaveSideEffects())
      continue;
    auto *load = dyn_cast<LoadInst>(&instruction);
    auto *store = dyn_cast<StoreInst>(&instruction);
    if (!(load && load->isSimple()) && !(store && store->isSimple()))
      return false;
    Value *address = getLoadStorePointerOperand(&instruction);
    if (!loop.isLoopInvariant(address)) {
      Instruction *source = walks.size() % 2 ? walks.back().access : nullptr;
      if (load ? source || !load->hasOneUse()
               : store->getValueOperand() != source)
        return false;
      walks.push_back({&instruction, nullptr});
      continue;
    }
    auto *known = find_if(variables, [&](const Variable &variable) {
      return variable.load->getPointerOperand() == address;
    });
    if (load && known == variables.end() && load->getType()->isIntOrPtrTy())
      variables.push_back({load});
    else if (store && known != variables.end() && !known->store &&
             getLoadStoreType(store) == known->load->getType())
      known->store = store;
    else
      return false;
  }
  return !walks.empty() && walks.size() % 2 == 0 &&
         all_of(walks, [&](const Walk &walk) {
           Type *type = getLoadStoreType(walk.access);
           return type == getLoadStoreType(walks.front().access) &&
                  (type->isIntegerTy(8) || type->isIntegerTy(16) ||
                   type->isIntegerTy(32));
         });
}

bool CopyLoop::hoistVariables() {
  IRBuilder<> builder(entry);
  for (Variable &variable : variables) {
    variable.initial = builder.Insert(variable.load->clone());
    variable.recurrence = evolution.getSCEV(variable.initial);
    if (variable.store) {
      Value *next = variable.store->getValueOperand();
      auto *stride = dyn_cast<SCEVConstant>(evolution.getMinusSCEV(
          evolution.getSCEV(next), evolution.getSCEV(variable.load)));
      if (!stride)
        return false;
      auto *sum = dyn_cast<OverflowingBinaryOperator>(next);
      variable.recurrence = evolution.getAddRecExpr(
          variable.recurrence, stride, &loop,
          sum && sum->hasNoSignedWrap() ? SCEV::FlagNSW : SCEV::FlagAnyWrap);
    }
    meanings[variable.load] = variable.recurrence;
  }
  return true;
}

const SCEV *CopyLoop::getEvolution(Value *value) {
  return SCEVParameterRewriter::rewrite(evolution.getSCEV(value), evolution,
                                        meanings);
}

/// Loops over 32-bit integers mostly copy just those. One that copies anything
/// else divides a size in bytes, or takes an even number of steps.
static bool copiesWords(const SCEV *trips, Loop &loop,
                        ScalarEvolution &evolution) {
  return evolution.getSmallConstantTripMultiple(&loop) % 2 == 0 ||
         SCEVExprContains(trips, [](const SCEV *part) {
           auto *opaque = dyn_cast<SCEVUnknown>(part);
           return isa<SCEVUDivExpr>(part) ||
                  (opaque && isa<PossiblyExactOperator>(opaque->getValue()));
         });
}

bool CopyLoop::matchWalks() {
  auto piece = static_cast<int64_t>(
      getLoadStoreType(walks.front().access)->getIntegerBitWidth() / 8);
  for (Walk &walk : walks) {
    auto *recurrence = dyn_cast<SCEVAddRecExpr>(
        getEvolution(getLoadStorePointerOperand(walk.access)));
    if (!recurrence || recurrence->getLoop() != &loop)
      return false;
    auto *stride =
        dyn_cast<SCEVConstant>(recurrence->getStepRecurrence(evolution));
    if (!stride || stride->getAPInt().abs() != piece ||
        (step && stride->getAPInt().getSExtValue() != step))
      return false;
    step = stride->getAPInt().getSExtValue();
    walk.start = recurrence->getStart();
  }
  return piece < 4 || copiesWords(trips, loop, evolution);
}

bool CopyLoop::expand() {
  SCEVExpander expander(evolution, "copy", /*PreserveLCSSA=*/false);
  bool isSafe = true;
  auto emit = [&](const SCEV *expression) -> Value * {
    isSafe &= expander.isSafeToExpandAt(expression, entry);
    return isSafe ? expander.expandCodeFor(expression, expression->getType(),
                                           entry)
                  : nullptr;
  };
  size = emit(evolution.getMulExpr(
      trips, evolution.getConstant(trips->getType(), std::abs(step))));
  for (Walk &walk : walks)
    walk.first = emit(walk.start);
  for (Variable &variable : variables)
    if (variable.store)
      variable.final = emit(cast<SCEVAddRecExpr>(variable.recurrence)
                                ->evaluateAtIteration(trips, evolution));
  return isSafe;
}

bool CopyLoop::match() {
  if (loop.getNumBlocks() != 1 || !sortAccesses())
    return false;
  trips = getTripCount(loop, evolution);
  if (!trips)
    return false;
  entry = loop.getLoopPreheader()->getTerminator();
  if (!hoistVariables() || !matchWalks() || !expand())
    return false;
  for (unsigned later : seq<unsigned>(walks.size()))
    for (unsigned earlier : seq(later))
      if ((later % 2 || earlier % 2) &&
          !aliases.isNoAlias(walks[earlier].first, walks[later].first))
        overlaps.push_back({earlier, later});
  return true;
}

/// The lowest address of the `bytes` that a walk covers after it has `done`.
Value *CopyLoop::getLowEnd(IRBuilder<> &builder, const Walk &walk, Value *done,
                           Value *bytes) {
  Value *offset = step > 0 ? done
                           : builder.CreateSub(builder.getInt64(-step),
                                               builder.CreateAdd(done, bytes));
  if (offset == builder.getInt64(0))
    return walk.first;
  return builder.CreatePtrAdd(walk.first, offset);
}

/// If a later access runs just ahead of an earlier one, iterations depend on
/// each other across that gap. Copying at most that much at a time is the same.
Value *CopyLoop::getChunk(IRBuilder<> &builder) {
  Value *chunk = size, *one = builder.getInt64(1);
  for (auto [earlier, later] : overlaps) {
    if (step < 0)
      std::swap(earlier, later);
    Value *gap = builder.CreatePtrDiff(builder.getInt8Ty(), walks[later].first,
                                       walks[earlier].first);
    chunk = builder.CreateSelect(
        builder.CreateICmpULT(builder.CreateSub(gap, one),
                              builder.CreateSub(chunk, one)),
        gap, chunk);
  }
  Value *piece = builder.getInt64(std::abs(step));
  return builder.CreateBinaryIntrinsic(
      Intrinsic::umax, builder.CreateAnd(chunk, builder.CreateNeg(piece)),
      piece);
}

/// Stops the program if the copy would read or write what steers it.
void CopyLoop::guardVariables() {
  IRBuilder<> builder(entry);
  builder.SetCurrentDebugLocation(walks.back().access->getDebugLoc());
  const DataLayout &layout = entry->getDataLayout();
  Value *meets = builder.getFalse();
  for (const Variable &variable : variables) {
    Value *last = builder.getInt64(
        layout.getTypeStoreSize(variable.load->getType()).getFixedValue() - 1);
    for (const Walk &walk : walks) {
      if (!variable.store && isa<LoadInst>(walk.access))
        continue;
      Value *distance = builder.CreatePtrDiff(
          builder.getInt8Ty(), variable.load->getPointerOperand(),
          getLowEnd(builder, walk, builder.getInt64(0), size));
      meets = builder.CreateOr(
          builder.CreateICmpULT(builder.CreateAdd(distance, last),
                                builder.CreateAdd(size, last)),
          meets);
    }
  }
  DebugLoc place = builder.getCurrentDebugLocation();
  builder.SetInsertPoint(SplitBlockAndInsertIfThen(meets, entry->getIterator(),
                                                   /*Unreachable=*/true));
  builder.SetCurrentDebugLocation(place);
  Type *pointer = builder.getPtrTy();
  builder
      .CreateCall(
          entry->getModule()->getOrInsertFunction(
              "__assert_fail", builder.getVoidTy(), pointer, pointer,
              builder.getInt32Ty(), pointer),
          {builder.CreateGlobalString(
               "a byte-wise copy that is differentiated does not overlap its "
               "own cursor; keep the cursor in a local variable"),
           builder.CreateGlobalString(place ? place->getFilename() : ""),
           builder.getInt32(place ? place.getLine() : 0),
           Constant::getNullValue(pointer)})
      ->setDoesNotThrow();
}

void CopyLoop::copyBlocks(IRBuilder<> &builder, Value *done, Value *bytes) {
  for (unsigned from = 0; from < walks.size(); from += 2) {
    builder.SetCurrentDebugLocation(walks[from + 1].access->getDebugLoc());
    Value *source = getLowEnd(builder, walks[from], done, bytes);
    Value *target = getLowEnd(builder, walks[from + 1], done, bytes);
    builder.CreateMemTransferInst(overlaps.empty() ? Intrinsic::memcpy
                                                   : Intrinsic::memmove,
                                  target, Align(1), source, Align(1), bytes);
  }
}

void CopyLoop::rewrite() {
  if (!variables.empty())
    guardVariables();
  IRBuilder<> builder(entry);
  for (const Variable &variable : variables)
    if (variable.store)
      builder.CreateAlignedStore(variable.final,
                                 variable.store->getPointerOperand(),
                                 variable.store->getAlign());
  if (overlaps.empty()) {
    copyBlocks(builder, builder.getInt64(0), size);
  } else {
    Value *chunk = getChunk(builder), *one = builder.getInt64(1);
    auto [body, index] = SplitBlockAndInsertSimpleForLoop(
        builder.CreateAdd(
            builder.CreateUDiv(builder.CreateSub(size, one), chunk), one),
        entry->getIterator());
    builder.SetInsertPoint(body);
    Value *done = builder.CreateMul(index, chunk);
    copyBlocks(builder, done,
               builder.CreateBinaryIntrinsic(Intrinsic::umin, chunk,
                                             builder.CreateSub(size, done)));
  }

  // What remains of the loop only counts, and later passes delete it.
  for (const Walk &walk : reverse(walks))
    walk.access->eraseFromParent();
  BasicBlock *body = entry->getSuccessor(0);
  for (const Variable &variable : variables) {
    PHINode *phi =
        PHINode::Create(variable.load->getType(), 2, "", body->begin());
    phi->addIncoming(variable.initial, entry->getParent());
    phi->addIncoming(variable.store ? variable.store->getValueOperand() : phi,
                     body);
    if (variable.store)
      variable.store->eraseFromParent();
    variable.load->replaceAllUsesWith(phi);
    variable.load->eraseFromParent();
  }
}

void recognizeByteCopies(Function &function,
                         FunctionAnalysisManager &analyses) {
  // Each rewrite outdates the analyses, so all loops are matched first.
  std::vector<CopyLoop> copies;
  for (Loop *loop :
       analyses.getResult<LoopAnalysis>(function).getLoopsInPreorder()) {
    CopyLoop copy(*loop, analyses.getResult<ScalarEvolutionAnalysis>(function),
                  analyses.getResult<AAManager>(function));
    if (copy.match())
      copies.push_back(std::move(copy));
  }
  for (CopyLoop &copy : copies)
    copy.rewrite();
}

} // namespace llvm::ad
