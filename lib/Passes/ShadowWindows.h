// Shadows for memory that a global points to, of which neither the start nor
// the size is known: a workspace that an earlier call allocated, say.
//
// The object lies inside the run of mapped pages around its address. A *window*
// is fresh address space of that size, which costs nothing until it is touched.
// The windows of a request are listed in a thread-local global.

#ifndef AD_LIB_PASSES_SHADOWWINDOWS_H
#define AD_LIB_PASSES_SHADOWWINDOWS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::ad {

/// Adds an empty list of windows to the module, and the code that manages one.
FlatSymbolRefAttr createWindowList(SymbolTable &symbols);

/// The shadow of `pointer`; the pointer itself if it leads nowhere.
Value buildWindowShadow(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list,
                        Value pointer);

/// Whether `shadow` is what a window gives for `pointer`.
Value buildIsInWindow(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list,
                      Value pointer, Value shadow);

/// Makes closing the windows free `block`, which came from malloc, or is
/// the shadow of a window of `mapped` bytes.
void buildFreeOnClose(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list,
                      Value block, Value mapped = {});

/// Whether `op` allocates a window, or the shadow of one.
bool mapsWindow(Operation *op);

void buildCloseWindows(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list);

/// Empties the list into `tape`, and returns a handle on the windows.
Value buildMoveWindows(ImplicitLocOpBuilder &b, FlatSymbolRefAttr list,
                       Value tape);
/// Sets the windows of such a handle to zero.
void buildClearWindows(ImplicitLocOpBuilder &b, Value windows);

/// Symbols, on a request: its lists of windows.
inline constexpr StringLiteral windowListName = "ad.windows";

} // namespace mlir::ad

#endif // AD_LIB_PASSES_SHADOWWINDOWS_H
