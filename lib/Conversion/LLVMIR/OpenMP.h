// Rewriting the calls of Clang's OpenMP runtime so that data flows in plain
// sight.

#ifndef AD_LIB_CONVERSION_LLVMIR_OPENMP_H
#define AD_LIB_CONVERSION_LLVMIR_OPENMP_H

#include "Copier.h"

namespace llvm::ad {

/// For a fresh copy: makes each parallel region a direct call of its body, and
/// each reduction a critical section.
void expandOpenMPCalls(Function &copy, Program &program, Copier &copier);

/// Whether the call is that of a region's body, which must not be inlined.
bool startsTeam(const CallBase &call);

/// For a copy whose calls are resolved: simplifies the bodies of its regions.
void simplifyTeams(Function &copy, Program &program, Copier &copier);

} // namespace llvm::ad

#endif // AD_LIB_CONVERSION_LLVMIR_OPENMP_H
