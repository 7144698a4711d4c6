// The stages as passes, and the pass that runs them all.

#include "Passes/Passes.h"
#include "../Explain/Explainer.h"
#include "Analysis/ActivityAnalysis.h"
#include "Conversion/Lowering.h"
#include "Dialect/ReplayAttributes.h"
#include "PackLanes.h"
#include "Parallel/Parallel.h"
#include "Passes/Check.h"
#include "Passes/Reproducer.h"
#include "Passes/Stages.h"
#include "SharedLoads.h"
#include "TapePlan.h"
#include "ZeroGuards.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

namespace mlir::ad {
#define GEN_PASS_DEF_ANALYZEPASS
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#define GEN_PASS_DEF_LINEARIZEPASS
#define GEN_PASS_DEF_PLANTAPEPASS
#define GEN_PASS_DEF_SPECIALIZEPASS
#define GEN_PASS_DEF_SPLITPASS
#define GEN_PASS_DEF_TRANSPOSEPASS
#include "Passes/Passes.h.inc"
} // namespace mlir::ad

using namespace mlir;
using namespace mlir::ad;

static bool hasRequests(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        return isRequest(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Makes a finished derivative ordinary code, which an outer request may copy.
static LogicalResult finishLevel(ModuleOp module) {
  DenseSet<StringAttr> spent;
  for (StringRef name :
       {attr::candidate,      attr::speculative, attr::tangentArgs,
        attr::tangentResults, attr::scope,       attr::reloadable,
        attr::ownedShadow,    attr::sizeOperand, attr::objects,
        attr::singular,       attr::freesShadow, attr::sourceObjects,
        attr::vanishes,       attr::steady,      attr::lasting,
        attr::scratch,        attr::rerun,       attr::checkpointed,
        attr::lane,           attr::loopNumber,  attr::unwrittenIn,
        attr::table,          fallbackMark,      blocksMark})
    spent.insert(StringAttr::get(module.getContext(), name));
  module.walk([&](Operation *op) {
    for (NamedAttribute named : op->getRawDictionaryAttrs())
      if (spent.contains(named.getName()) ||
          (named.getName() == attr::replayed &&
           !isa<TapeDeferOp, TapeReleaseOp>(op)))
        op->removeDiscardableAttr(named.getName());
  });
  return lowerLinearOps(module);
}

LogicalResult ad::differentiateModule(ModuleOp module, bool tapeEverything,
                                      bool check, Explainer *explainer) {
  // A request names symbols of the module that it is in.
  for (auto inner : module.getOps<ModuleOp>())
    if (failed(differentiateModule(inner, tapeEverything, check, explainer)))
      return failure();
  raiseTeams(module);
  if (check && failed(insertChecks(module)))
    return failure();
  while (hasRequests(module)) {
    if (failed(specializeRequests(module)))
      return failure();
    if (Request::collect(module, attr::specialized).empty() &&
        hasRequests(module))
      return module.emitError(
          "a request stands in a nested symbol table that is "
          "not a builtin.module; move it into one");
    if (explainer)
      explainer->noteActivity(module);
    if (failed(linearizeRequests(module)) || failed(splitRequests(module)) ||
        failed(transposeRequests(module)) ||
        failed(planTapes(module, tapeEverything, explainer)))
      return failure();
    if (explainer)
      explainer->noteChecks(module);
    if (failed(protectSweeps(module)))
      return failure();
    packLanes(module);
    if (failed(finishLevel(module)))
      return failure();
    if (std::vector<Request> stuck =
            Request::collect(module, attr::specialized);
        !stuck.empty())
      return stuck.front().op->emitError(
          "this request has attributes of the internal stages that do not fit; "
          "remove those that start with 'ad.'");
  }
  if (check)
    watchCheckedMemory(module);
  hoistShadowChecks(module);
  if (failed(lowerParallelism(module)))
    return failure();
  raiseToAffine(module);
  return lowerADOps(module);
}

namespace {
struct AnalyzePass : ad::impl::AnalyzePassBase<AnalyzePass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (const Request &request : Request::collect(getOperation()))
      if (func::FuncOp root = request.function(attr::specialized, symbols))
        emitActivityRemarks(ActivityAnalysis(
            root, request.arguments,
            request.builtResults(root.getResultTypes()), symbols));
    markAllAnalysesPreserved();
  }
};

struct SpecializePass : ad::impl::SpecializePassBase<SpecializePass> {
  void runOnOperation() override {
    raiseTeams(getOperation());
    if (failed(specializeRequests(getOperation())))
      signalPassFailure();
  }
};

struct LinearizePass : ad::impl::LinearizePassBase<LinearizePass> {
  void runOnOperation() override {
    if (failed(linearizeRequests(getOperation())))
      signalPassFailure();
  }
};

struct SplitPass : ad::impl::SplitPassBase<SplitPass> {
  void runOnOperation() override {
    if (failed(splitRequests(getOperation())))
      signalPassFailure();
  }
};

struct TransposePass : ad::impl::TransposePassBase<TransposePass> {
  void runOnOperation() override {
    if (failed(transposeRequests(getOperation())))
      signalPassFailure();
  }
};

struct PlanTapePass : ad::impl::PlanTapePassBase<PlanTapePass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(planTapes(getOperation(), tapeEverything)))
      signalPassFailure();
  }
};

struct DifferentiatePass : ad::impl::DifferentiatePassBase<DifferentiatePass> {
  using Base::Base;
  void runOnOperation() override {
    if (failed(chooseThreads(getOperation(), threads)) ||
        failed(differentiateModule(getOperation(), tapeEverything, check,
                                   nullptr)) ||
        failed(verifyOwnOutput(getOperation(), "differentiation")))
      signalPassFailure();
  }
};
} // namespace
