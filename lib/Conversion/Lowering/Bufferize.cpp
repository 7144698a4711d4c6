// Replaces tensors with buffers, and frees those buffers.
//
// Upstream's deallocation assumes that it manages every buffer. Here it must
// leave alone the memrefs that the program allocates, frees and returns itself.

#include "Conversion/Expand.h"
#include "Steps.h"

#include "mlir/Conversion/ControlFlowToSCF/ControlFlowToSCF.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// What the functions were like before bufferization.
struct Survey {
  /// The names of the functions that have tensors.
  DenseSet<StringAttr> withTensors;
  /// By function name, the results that were memrefs already.
  DenseMap<StringAttr, SmallVector<unsigned>> memrefResults;
};
} // namespace

static bool hasTensors(func::FuncOp function) {
  auto isTensor = llvm::IsaPred<TensorType>;
  return llvm::any_of(function.getArgumentTypes(), isTensor) ||
         function
             .walk([&](Operation *op) {
               return llvm::any_of(op->getResultTypes(), isTensor)
                          ? WalkResult::interrupt()
                          : WalkResult::advance();
             })
             .wasInterrupted();
}

/// Deallocation takes no loops but those of scf.
static LogicalResult liftBranches(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal() || !hasTensors(function))
      continue;
    SmallVector<Region *> graphs;
    function.walk([&](Region *region) {
      if (!region->empty() && !region->hasOneBlock())
        graphs.push_back(region);
    });
    for (Region *graph : graphs) {
      ControlFlowToSCFTransformation toSCF;
      DominanceInfo dominance(function);
      if (failed(transformCFGToSCF(*graph, toSCF, dominance)))
        return failure();
    }
  }
  return success();
}

static Survey survey(ModuleOp module) {
  Survey result;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isExternal() && hasTensors(function))
      result.withTensors.insert(function.getSymNameAttr());
    for (auto [i, type] : llvm::enumerate(function.getResultTypes()))
      if (isa<BaseMemRefType>(type))
        result.memrefResults[function.getSymNameAttr()].push_back(i);
  }
  return result;
}

/// Disguises the program's own memrefs where they cross a call or a return,
/// because there deallocation would take over their ownership.
static void hideOwnMemrefs(func::FuncOp function, Survey &before) {
  Type opaque = NoneType::get(function.getContext());
  function.walk([&](Operation *op) {
    OpBuilder b(op);
    if (isa<func::ReturnOp>(op))
      for (unsigned i : before.memrefResults[function.getSymNameAttr()])
        op->setOperand(i, UnrealizedConversionCastOp::create(
                              b, op->getLoc(), opaque, op->getOperand(i))
                              .getResult(0));
    if (!isa<func::CallOp, func::CallIndirectOp>(op))
      return;
    auto call = dyn_cast<func::CallOp>(op);
    b.setInsertionPointAfter(op);
    for (OpResult result : op->getResults()) {
      if (!isa<BaseMemRefType>(result.getType()) ||
          (call && !llvm::is_contained(
                       before.memrefResults[call.getCalleeAttr().getAttr()],
                       result.getResultNumber())))
        continue;
      auto cast = UnrealizedConversionCastOp::create(b, op->getLoc(),
                                                     result.getType(), result);
      result.replaceAllUsesExcept(cast.getResult(0), cast);
      result.setType(opaque);
    }
  });
}

static void revealOwnMemrefs(func::FuncOp function) {
  function.walk([](UnrealizedConversionCastOp cast) {
    if (cast->getNumOperands() != 1 || cast->getNumResults() != 1)
      return;
    Value input = cast.getOperand(0), output = cast.getResult(0);
    if (isa<NoneType>(input.getType()))
      input.setType(output.getType());
    else if (!isa<NoneType>(output.getType()))
      return;
    output.replaceAllUsesWith(input);
    cast.erase();
  });
}

static LogicalResult deallocate(ModuleOp module, Survey &before) {
  SymbolTableCollection symbols;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!before.withTensors.contains(function.getSymNameAttr()))
      continue;
    FunctionType type = function.getFunctionType();
    hideOwnMemrefs(function, before);
    LogicalResult result = bufferization::deallocateBuffersOwnershipBased(
        function, bufferization::DeallocationOptions(), symbols);
    revealOwnMemrefs(function);
    function.setFunctionType(type);
    if (failed(result))
      return failure();
  }
  return success();
}

LogicalResult mlir::ad::bufferizeTensors(ModuleOp module, PipelineRunner run) {
  OpPassManager prepare(ModuleOp::getOperationName());
  // This goes first: canonicalization makes selects of tensors whose sizes
  // differ, which it would take for elementwise ops.
  prepare.addPass(createConvertElementwiseToLinalgPass());
  // Canonicalization drops a `realloc` that is only freed, and leaks its
  // source.
  prepare.addPass(memref::createExpandReallocPass());
  // Bufferization rejects an `scf.execute_region` with several yields.
  prepare.addPass(createCanonicalizerPass());
  if (failed(run(prepare)) || failed(liftBranches(module)))
    return failure();
  expandForLowering(module);

  Survey before = survey(module);
  module.walk([](Operation *op) {
    if (isa<memref::AllocOp, memref::DeallocOp>(op))
      op->setAttr(bufferization::BufferizationDialect::kManualDeallocation,
                  UnitAttr::get(op->getContext()));
  });
  bufferization::OneShotBufferizePassOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  options.allowReturnAllocsFromLoops = true;
  OpPassManager bufferize(ModuleOp::getOperationName());
  bufferize.addPass(createCanonicalizerPass());
  bufferize.addPass(bufferization::createEmptyTensorToAllocTensorPass());
  bufferize.addPass(bufferization::createOneShotBufferizePass(options));
  // Deallocation does not know `scf.forall`.
  bufferize.addPass(createForallToParallelLoopPass());
  if (failed(run(bufferize)) || failed(deallocate(module, before)))
    return failure();

  OpPassManager finish(ModuleOp::getOperationName());
  finish.addPass(createCanonicalizerPass());
  finish.addPass(bufferization::createBufferDeallocationSimplificationPass());
  finish.addPass(bufferization::createLowerDeallocationsPass());
  finish.addPass(createCSEPass());
  finish.addPass(createCanonicalizerPass());
  return run(finish);
}
