// Stand-ins for those of LLVM's passes whose time grows with the square of a
// function's size.

#ifndef AD_CONVERSION_LLVMIR_HUGEFUNCTIONS_H
#define AD_CONVERSION_LLVMIR_HUGEFUNCTIONS_H

#include "llvm/IR/PassManager.h"

namespace llvm {
class ScalarEvolution;
} // namespace llvm

namespace llvm::ad {

bool isHuge(const Function &function);

/// Promotes the stack slots that have few uses. For each slot, SROA would visit
/// all the blocks that follow its first store.
void promoteLocalSlots(Function &function);

/// The pass `early-cse<memssa>`, blind to a condition that many branches share.
/// At each of them, it would visit all the others.
void shareCommonValues(Function &function, FunctionAnalysisManager &analyses);

/// Rotates loops in simplified form. After each loop, LLVM's pass would mend
/// the dominator tree of all that follows.
void rotateLoops(Function &function, FunctionAnalysisManager &analyses);

/// Makes scalar evolution start afresh every so many loops. For a bound that
/// they share, it would search lists with an entry for each loop so far.
class EvolutionTrimmer {
public:
  void beforeLoop(ScalarEvolution &evolution);

private:
  unsigned loops = 0;
};

/// The passes `indvars` and `loop-deletion`, with an `EvolutionTrimmer`.
void simplifyInductions(Function &function, FunctionAnalysisManager &analyses);

/// How deep the function's loops nest.
unsigned getLoopDepth(Function &function);

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_HUGEFUNCTIONS_H
