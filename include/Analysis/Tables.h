// What earlier stages can tell the analysis of the targets of indirect calls.

#ifndef AD_ANALYSIS_TABLES_H
#define AD_ANALYSIS_TABLES_H

#include "llvm/ADT/StringRef.h"

namespace mlir::ad {

/// String, on a constant global: the names of all functions that it leads to,
/// through any number of pointers, each between two line ends.
inline constexpr llvm::StringLiteral heldFunctionsName = "ad.held_functions";

/// Unit, on an indirect call: it may reach functions of this module that have
/// no arm, and so use any global.
inline constexpr llvm::StringLiteral callsBackName = "ad.calls_back";

} // namespace mlir::ad

#endif // AD_ANALYSIS_TABLES_H
