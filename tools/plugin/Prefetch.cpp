// Prefetches the tape in vectorised loops. The processor does not foresee that
// the rows of a tape are read last first, and a loop with many operations has
// few loads in flight. A prefetch would keep a loop from vectorising, so this
// runs last.

#include "Plugin.h"

#include "Conversion/LLVMIR.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/Analysis/ScopedNoAliasAA.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

using namespace llvm;

/// In bytes: a cache line, how far ahead a stream is fetched, and the longest
/// row that the second-level cache can hold beside the one in use.
constexpr int64_t line = 64, lead = 2048, longestRow = 128 << 10;

static bool streamsTape(Instruction &access) {
  MDNode *scopes = access.getMetadata(LLVMContext::MD_alias_scope);
  return scopes && isa<LoadInst, StoreInst>(access) &&
         isa<FixedVectorType>(getLoadStoreType(&access)) &&
         any_of(scopes->operands(), [](const MDOperand &scope) {
           auto *node = dyn_cast<MDNode>(scope);
           return node &&
                  AliasScopeNode(node).getName() == mlir::ad::longTapeScope;
         });
}

namespace {
class Prefetcher {
public:
  Prefetcher(Loop &loop, ScalarEvolution &evolution)
      : loop(loop), evolution(evolution) {}

  void run(ArrayRef<Instruction *> accesses) {
    for (Instruction *access : accesses)
      add(access);
    for (const Stream &stream : streams) {
      Value *distance = findDistance(stream);
      IRBuilder<> b(stream.access);
      bool writes = isa<StoreInst>(stream.access);
      Value *ahead =
          b.CreatePtrAdd(getLoadStorePointerOperand(stream.access), distance);
      b.CreateIntrinsic(Intrinsic::prefetch, ahead->getType(),
                        {ahead, b.getInt32(writes), b.getInt32(writes ? 3 : 2),
                         b.getInt32(1)});
    }
  }

private:
  /// The first access of an iteration to some line.
  struct Stream {
    Instruction *access;
    const SCEV *address;
    int64_t step;
  };

  void add(Instruction *access) {
    auto *address = dyn_cast<SCEVAddRecExpr>(
        evolution.getSCEV(getLoadStorePointerOperand(access)));
    if (!address || address->getLoop() != &loop)
      return;
    auto *step = dyn_cast<SCEVConstant>(address->getStepRecurrence(evolution));
    if (!step || !step->getAPInt().isSignedIntN(16))
      return;
    if (isa<LoadInst>(access))
      bytesRead += access->getDataLayout().getTypeStoreSize(access->getType());
    auto sharesLine = [&](const Stream &other) {
      std::optional<APInt> gap =
          evolution.computeConstantDifference(address, other.address);
      return gap && gap->abs().ult(line);
    };
    int64_t bytes = step->getAPInt().getSExtValue();
    if (std::abs(bytes) >= line / 4 && none_of(streams, sharesLine))
      streams.push_back({access, address, bytes});
  }

  /// A loop that reads a short row fetches the one before it.
  Value *findDistance(const Stream &stream) {
    IRBuilder<> b(stream.access);
    Value *onward = b.getInt64(stream.step < 0 ? -lead : lead);
    const SCEV *count = evolution.getBackedgeTakenCount(&loop);
    BasicBlock *entry = loop.getLoopPredecessor();
    SCEVExpander expander(evolution, "prefetch");
    if (isa<StoreInst>(stream.access) || !entry ||
        isa<SCEVCouldNotCompute>(count) ||
        !expander.isSafeToExpandAt(count, entry->getTerminator()))
      return onward;
    b.SetInsertPoint(entry->getTerminator());
    if (!row) {
      Value *repeats = b.CreateZExtOrTrunc(
          expander.expandCodeFor(count, nullptr, entry->getTerminator()),
          b.getInt64Ty());
      row = b.CreateMul(b.CreateAdd(b.CreateFreeze(repeats), b.getInt64(1)),
                        b.getInt64(bytesRead));
    }
    return b.CreateSelect(b.CreateICmpULE(row, b.getInt64(longestRow)),
                          b.CreateSub(b.getInt64(-lead), row), onward);
  }

  Loop &loop;
  ScalarEvolution &evolution;
  SmallVector<Stream> streams;
  /// Of the tape, by one iteration and by the whole loop.
  uint64_t bytesRead = 0;
  Value *row = nullptr;
};
} // namespace

PreservedAnalyses
mlir::ad::PrefetchPass::run(Function &function,
                            FunctionAnalysisManager &analyses) {
  if (function.getParent()->getTargetTriple().getArch() != Triple::x86_64)
    return PreservedAnalyses::all();
  MapVector<Loop *, SmallVector<Instruction *>> byLoop;
  for (Instruction &access : instructions(function))
    if (streamsTape(access))
      if (Loop *loop = analyses.getResult<LoopAnalysis>(function).getLoopFor(
              access.getParent());
          loop && loop->isInnermost())
        byLoop[loop].push_back(&access);
  for (auto &[loop, accesses] : byLoop)
    Prefetcher(*loop, analyses.getResult<ScalarEvolutionAnalysis>(function))
        .run(accesses);
  return byLoop.empty() ? PreservedAnalyses::all() : PreservedAnalyses::none();
}
