// Simplifying LLVM IR without changing any derivative.

#ifndef AD_CONVERSION_LLVMIR_SIMPLIFY_H
#define AD_CONVERSION_LLVMIR_SIMPLIFY_H

#include "llvm/IR/Instructions.h"
#include "llvm/IR/PassManager.h"

namespace llvm {
class Loop;
class SCEV;
class ScalarEvolution;
} // namespace llvm

namespace llvm::ad {

/// Runs the upstream passes that keep derivatives and the types of memory.
/// InstCombine does neither.
class Simplifier {
public:
  Simplifier();
  ~Simplifier();

  /// Runs a pipeline of upstream passes, written as for `opt`.
  void run(Function &function, StringRef pipeline);
  void run(Module &module, StringRef pipeline);
  /// Turns stack slots into values, and nothing else.
  void promote(Function &function);
  /// Readies a fresh copy for the steps below.
  void begin(Function &function);
  /// Folds what is constant, redundant or dead.
  void cleanUp(Function &function);
  /// Rotates loops, hoists what is invariant and unrolls tiny ones.
  void optimizeLoops(Function &function);
  /// Undoes `begin`, and leaves only what later stages understand.
  void finish(Function &function);

private:
  struct Pipelines;
  std::unique_ptr<Pipelines> pipelines;
};

/// Until `Simplifier::finish`, keeps a stored value from taking the load's
/// place. An inactive global gives what was stored, but not its derivative.
void pinLoad(LoadInst &load);

using BlockSet = SmallPtrSet<const BasicBlock *, 32>;

/// The blocks from which a `ret` can be reached. The others become guards.
BlockSet getReturningBlocks(const Function &function);

/// How often the body runs if the loop ends at its latch, as an i64; or null.
const SCEV *getTripCount(Loop &loop, ScalarEvolution &evolution);

/// Gives each loop with a known trip count a counter from zero, and makes its
/// induction variables functions of that.
void canonicalizeCountedLoops(Function &function,
                              FunctionAnalysisManager &analyses);

/// Computes in 64 bits the indices that are sums or products of three terms.
void widenIndices(Function &function);

/// Turns loops that copy byte by byte into block copies, which keep floats
/// whole.
void recognizeByteCopies(Function &function, FunctionAnalysisManager &analyses);

/// Rewrites what is done to the words or bytes of a float as done to all of it.
void rejoinSplitFloats(Function &function, FunctionAnalysisManager &analyses);

/// Replaces computed gotos, whose targets a copy could not share, with
/// switches.
void expandComputedGotos(Function &function);

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_SIMPLIFY_H
