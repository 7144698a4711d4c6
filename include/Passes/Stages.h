// The stages as functions on a module, and the view of a request that they
// share. Each stage advances the requests that the one before it has reached.

#ifndef AD_PASSES_STAGES_H
#define AD_PASSES_STAGES_H

#include "Dialect/RuleBuilder.h"
#include "Dialect/StageAttributes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// An `ad.forward`, `ad.reverse` or `ad.record`, with its operands sorted out.
struct Request {
  enum class Mode : uint8_t { Forward, Reverse, Split };

  explicit Request(Operation *op);

  /// The requests of the module that have the attribute `has`, but not `lacks`.
  static std::vector<Request> collect(ModuleOp module, StringRef has = {},
                                      StringRef lacks = {});

  /// The function that a stage has left under the attribute `name`, or null.
  func::FuncOp function(StringRef name, SymbolTable &symbols) const;
  void setFunction(StringRef name, func::FuncOp function) const;

  /// Requests with equal keys share their derivative.
  std::string key() const;
  /// The activities that the derivative is built for. A tape serves any seed.
  SmallVector<Activity> builtResults(TypeRange types) const;

  Operation *op;
  /// Both halves of split mode are `Split`.
  Mode mode;
  FlatSymbolRefAttr callee;
  SmallVector<Activity> arguments, results;
  unsigned width;
  SmallVector<Value> primals, shadows, tangents, seeds;
  Value tape;
  bool keepsTape = false;
};

/// The companions of a request's arguments or results.
Companions companionsFor(TypeRange types, ArrayRef<Activity> activities,
                         unsigned width);

/// Adds a private function with an entry block, named after `like`.
func::FuncOp createDerivedFunction(Operation *like, StringRef suffix,
                                   TypeRange arguments, TypeRange results,
                                   SymbolTable &symbols);

/// Calls a `func.func` or an `llvm.func`; the members of a struct that the
/// latter returns count as results.
SmallVector<Value> createCall(OpBuilder &builder, Location loc,
                              FunctionOpInterface callee, ValueRange operands);

/// Erases the generated functions that nothing refers to any more.
void eraseUnusedFunctions(ModuleOp module);

LogicalResult specializeRequests(ModuleOp module);
LogicalResult linearizeRequests(ModuleOp module);
LogicalResult splitRequests(ModuleOp module);
LogicalResult transposeRequests(ModuleOp module);
LogicalResult planTapes(ModuleOp module, bool tapeEverything);

/// Marks each `ad.scale` whose partial may be infinite.
void classifyPartials(func::FuncOp linearized);
/// Drops the needless tests for zero in `sweep` and its callees.
void relaxZeroGuards(func::FuncOp sweep, bool isAdjoint, SymbolTable &symbols);

/// Gives loops a version without the tests for missing shadows.
void hoistShadowChecks(ModuleOp module);
/// Makes the loops that came from affine loops affine again.
void raiseToAffine(ModuleOp module);

} // namespace mlir::ad

#endif // AD_PASSES_STAGES_H
