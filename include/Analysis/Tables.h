// What a front end can tell the analysis of a table of functions.

#ifndef AD_ANALYSIS_TABLES_H
#define AD_ANALYSIS_TABLES_H

#include "llvm/ADT/StringRef.h"

namespace mlir::ad {

/// String, on a constant global: the names of all functions that it leads to,
/// through any number of pointers, each between two line ends.
inline constexpr llvm::StringLiteral heldFunctionsName = "ad.held_functions";

} // namespace mlir::ad

#endif // AD_ANALYSIS_TABLES_H
