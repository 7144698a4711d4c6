// Runs the steps that lift a function to structured control flow.

#include "Conversion/Limits.h"
#include "Steps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::structure;

/// Each round is linear. Later ones find little, and the form holds without
/// them.
static constexpr unsigned maxCleanupRounds = 4;

void structure::cleanUp(func::FuncOp function) {
  bool changed = true;
  for (unsigned round = 0; changed && round < maxCleanupRounds; ++round) {
    changed = simplify(function);
    eraseDeadValues(function);
  }
}

static LogicalResult checkNesting(Operation *op, unsigned depth = 0) {
  if (op->getNumRegions() && depth > maxLoopNesting)
    return emitError(op->getLoc(), describeDeepNesting());
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      if (failed(checkNesting(&inner, depth + 1)))
        return failure();
  return success();
}

LogicalResult ad::structureFunction(func::FuncOp function) {
  if (function.isExternal())
    return success();
  function.getContext()->loadDialect<ADDialect, cf::ControlFlowDialect>();
  if (failed(checkNesting(function)) || failed(normalizeNativeOps(function)))
    return failure();
  Location returnLoc = function.back().back().getLoc();
  auto results = liftRegion(function.getBody(), function.getResultTypes());
  if (failed(results))
    return failure();
  auto builder = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(builder, returnLoc, *results);
  cleanUp(function);
  if (raiseCountedLoops(function))
    cleanUp(function);
  return success();
}

namespace {
struct StructurePass : PassWrapper<StructurePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StructurePass)

  StringRef getArgument() const override { return "ad-structure"; }

  StringRef getDescription() const override {
    return "Internal: lift each func.func to scf and expand its aggregates";
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<ADDialect, cf::ControlFlowDialect>();
  }

  void runOnOperation() override {
    SmallVector<func::FuncOp> functions;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      if (failed(structureFunction(function)))
        return signalPassFailure();
      if (!function.isExternal())
        functions.push_back(function);
    }
    if (failed(scalarizeAggregates(functions)))
      signalPassFailure();
  }
};
} // namespace

void ad::registerStructurePass() { PassRegistration<StructurePass>(); }
