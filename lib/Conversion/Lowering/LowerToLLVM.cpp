// The pass from upstream dialects to the llvm dialect. It looks at what the
// module holds and runs only the steps that it needs.

#include "Conversion/Expand.h"
#include "Emitter.h"
#include "Parallel/Parallel.h"
#include "Passes/Reproducer.h"
#include "Rules/Arrays.h"
#include "Runtime.h"
#include "Steps.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToFuncs/MathToFuncs.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVMPass.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/Vector/Transforms/Passes.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// Which dialects, ops and kinds of value a module holds.
class Contents {
public:
  explicit Contents(ModuleOp module) {
    DenseSet<OperationName> seen;
    module.walk([&](Operation *op) {
      if (seen.insert(op->getName()).second) {
        names.insert(op->getName().getStringRef());
        names.insert(op->getName().getDialectNamespace());
      }
      auto isTensor = llvm::IsaPred<TensorType>;
      tensors |= llvm::any_of(op->getResultTypes(), isTensor);
      if (auto function = dyn_cast<func::FuncOp>(op))
        tensors |= llvm::any_of(function.getArgumentTypes(), isTensor) ||
                   llvm::any_of(function.getResultTypes(), isTensor);
    });
  }

  /// Takes the name of a dialect or of an op.
  bool has(StringRef name) const { return names.contains(name); }
  bool hasTensors() const { return tensors; }

private:
  llvm::StringSet<> names;
  bool tensors = false;
};

struct LowerToLLVMPass : PassWrapper<LowerToLLVMPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerToLLVMPass)

  StringRef getArgument() const override { return "ad-lower-to-llvm"; }
  StringRef getDescription() const override {
    return "Lower upstream dialects to the llvm dialect";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<ADDialect, cf::ControlFlowDialect>();
  }
  void runOnOperation() override {
    if (failed(lower()) || failed(verifyOwnOutput(getOperation(), "lowering")))
      signalPassFailure();
  }

private:
  LogicalResult lower();
  LogicalResult expandHighLevelOps();
  LogicalResult run(OpPassManager &pipeline);
};
} // namespace

/// Upstream lowers a copy with strides to a call into its runner library.
static LogicalResult expandStridedCopies(ModuleOp module) {
  WalkResult result = module.walk([](memref::CopyOp copy) -> WalkResult {
    auto from = dyn_cast<MemRefType>(copy.getSource().getType());
    auto to = dyn_cast<MemRefType>(copy.getTarget().getType());
    if (!from || !to)
      return copy.emitOpError("cannot be lowered without a rank; cast its "
                              "operands to ranked memrefs");
    if (from.getLayout().isIdentity() && to.getLayout().isIdentity())
      return success();
    Emitter b(copy);
    Value zero = arith::ConstantIndexOp::create(b, 0);
    Value one = arith::ConstantIndexOp::create(b, 1);
    SmallVector<Value> indices;
    for (int64_t axis = 0; axis < from.getRank(); ++axis) {
      Value size = b.createOrFold<memref::DimOp>(copy.getSource(), axis);
      auto loop = scf::ForOp::create(b, zero, size, one);
      indices.push_back(loop.getInductionVar());
      b.setInsertionPointToStart(loop.getBody());
    }
    Value element = memref::LoadOp::create(b, copy.getSource(), indices);
    memref::StoreOp::create(b, element, copy.getTarget(), indices);
    copy.erase();
    return success();
  });
  return failure(result.wasInterrupted());
}

/// Upstream derives the sizes of an expansion from those of its source, and
/// crashes if an axis splits into several of dynamic size.
static void expandDynamicReshapes(ModuleOp module) {
  module.walk([](memref::ExpandShapeOp op) {
    MemRefType type = op.getResultType();
    if (type.getNumDynamicDims() < 2 || !type.isStrided())
      return;
    Emitter b(op);
    auto source = memref::ExtractStridedMetadataOp::create(b, op.getSrc());
    SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
    auto [known, offset] = type.getStridesAndOffset();
    auto unlessKnown = [&](int64_t number, Value value) -> OpFoldResult {
      if (ShapedType::isDynamic(number))
        return value;
      return b.getIndexAttr(number);
    };
    SmallVector<OpFoldResult> strides(sizes.size());
    for (auto [group, first] :
         llvm::zip(op.getReassociationIndices(), source.getStrides())) {
      Value stride = first;
      for (int64_t axis : llvm::reverse(group)) {
        Value size = asIndex(b, sizes[axis]);
        sizes[axis] = unlessKnown(type.getDimSize(axis), size);
        strides[axis] = unlessKnown(known[axis], stride);
        stride = arith::MulIOp::create(b, stride, size);
      }
    }
    op->replaceAllUsesWith(memref::ReinterpretCastOp::create(
        b, type, source.getBaseBuffer(),
        unlessKnown(offset, source.getOffset()), sizes, strides));
    op.erase();
  });
}

static LowerToLLVMOptions getOptions(ModuleOp module) {
  return {module.getContext(), DataLayout(module)};
}

/// Keeping a log for undoing patterns takes a third of the time.
static ConversionConfig withoutRollback() {
  ConversionConfig config;
  config.allowPatternRollback = false;
  return config;
}

/// Moves each `llvm.NAME` that a `func.func` had to the function's own `NAME`.
static void adoptAttributes(LLVM::LLVMFuncOp function) {
  for (NamedAttribute attribute : function->getDiscardableAttrDictionary()) {
    StringRef name = attribute.getName().getValue();
    if (name.consume_front("llvm.") &&
        llvm::is_contained(LLVM::LLVMFuncOp::getAttributeNames(), name)) {
      function->removeDiscardableAttr(attribute.getName());
      function->setAttr(name, attribute.getValue());
    }
  }
}

/// Runs before the other conversions, which look for library functions among
/// the `llvm.func`s only.
static LogicalResult convertFunctions(ModuleOp module) {
  MLIRContext *context = module.getContext();
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPrivate() && !function.isExternal() &&
        !function->hasAttr("llvm.linkage"))
      function->setAttr("llvm.linkage", LLVM::LinkageAttr::get(
                                            context, LLVM::Linkage::Internal));
  LLVMTypeConverter converter(context, getOptions(module));
  SymbolTableCollection symbols;
  RewritePatternSet patterns(context);
  populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
  ConversionTarget target(*context);
  target.addIllegalDialect<func::FuncDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  if (failed(applyPartialConversion(module, target, std::move(patterns),
                                    withoutRollback())))
    return failure();

  DenseMap<StringRef, LLVM::CConv> conventions;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    adoptAttributes(function);
    if (function.getCConv() != LLVM::CConv::C)
      conventions[function.getSymName()] = function.getCConv();
  }
  // A `func.call` has no calling convention of its own.
  if (!conventions.empty())
    module.walk([&](LLVM::CallOp call) {
      auto found = conventions.find(call.getCallee().value_or(""));
      if (found != conventions.end())
        call.setCConv(found->second);
    });
  return success();
}

static LogicalResult convertOps(ModuleOp module, const Contents &contents) {
  MLIRContext *context = module.getContext();
  if (contents.has("memref")) {
    // Moves aside whatever the module itself calls by these names.
    Runtime runtime(module);
    for (StringRef name : {"malloc", "free"})
      if (runtime.getSymbols().lookup(name))
        runtime.getHelper(name);
  }
  LLVMTypeConverter converter(context, getOptions(module));
  SymbolTableCollection symbols;
  RewritePatternSet patterns(context);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  cf::populateAssertToLLVMConversionPattern(converter, patterns,
                                            /*abortOnFailure=*/true, &symbols);
  math::populateExpansionPatterns(patterns, {"clampf"});
  populateMathToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  if (contents.has("memref"))
    populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns,
                                                   &symbols);
  if (contents.has("index"))
    index::populateIndexToLLVMConversionPatterns(converter, patterns);
  if (contents.has("complex"))
    populateComplexToLLVMConversionPatterns(converter, patterns);
  if (failed(applyPartialConversion(module, LLVMConversionTarget(*context),
                                    std::move(patterns), withoutRollback())))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

/// Reports the first op that is not of the llvm dialect. A cast is only a
/// symptom if there is another.
static LogicalResult checkLowered(ModuleOp module) {
  Operation *left = nullptr;
  module.getBodyRegion().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa_and_present<LLVM::LLVMDialect>(op->getDialect()) &&
        (!left || isa<UnrealizedConversionCastOp>(left)))
      left = op;
  });
  if (!left)
    return success();
  return left->emitOpError("has no lowering to LLVM here; run "
                           "--ad-differentiate alone and lower its result with "
                           "the passes of this dialect");
}

/// The dialects of a step are loaded only if it runs, so that a module that
/// came from LLVM IR does not pay for linalg.
LogicalResult LowerToLLVMPass::run(OpPassManager &pipeline) {
  if (pipeline.empty())
    return success();
  DialectRegistry needed;
  pipeline.getDependentDialects(needed);
  getContext().appendDialectRegistry(needed);
  for (StringRef name : needed.getDialectNames())
    getContext().getOrLoadDialect(name);
  return runPipeline(pipeline, getOperation());
}

/// Leaves loops, scalars, plain memory accesses and vectors of one dimension.
LogicalResult LowerToLLVMPass::expandHighLevelOps() {
  ModuleOp module = getOperation();
  expandForLowering(module);
  Contents contents(module);
  if (contents.hasTensors()) {
    // Upstream bufferizes the loops of scf, but not those of affine.
    OpPassManager structure(ModuleOp::getOperationName());
    if (contents.has("affine"))
      structure.addPass(createLowerAffinePass());
    if (failed(run(structure)) ||
        failed(bufferizeTensors(
            module, [&](OpPassManager &pipeline) { return run(pipeline); })))
      return failure();
    contents = Contents(module);
  }
  OpPassManager loops(ModuleOp::getOperationName());
  if (contents.has("bufferization"))
    loops.addPass(createConvertBufferizationToMemRefPass());
  if (contents.has("linalg"))
    loops.addPass(createConvertLinalgToLoopsPass());
  if (contents.has("vector")) {
    loops.addNestedPass<func::FuncOp>(vector::createLowerVectorMaskPass());
    loops.addNestedPass<func::FuncOp>(
        vector::createLowerVectorMultiReductionPass());
    loops.addPass(createConvertVectorToSCFPass());
  }
  if (contents.has("memref.realloc"))
    loops.addPass(memref::createExpandReallocPass());
  if (contents.has("complex"))
    loops.addPass(createConvertComplexToStandardPass());
  if (contents.has("math.ipowi"))
    loops.addPass(createConvertMathToFuncs());
  if (failed(run(loops)) || failed(expandStridedCopies(module)))
    return failure();
  expandDynamicReshapes(module);

  contents = Contents(module);
  OpPassManager addresses(ModuleOp::getOperationName());
  if (contents.has("memref.reshape"))
    addresses.addPass(memref::createExpandOpsPass());
  bool hasViews = contents.has("memref.subview") ||
                  contents.has("memref.extract_strided_metadata") ||
                  contents.has("memref.expand_shape") ||
                  contents.has("memref.collapse_shape");
  if (hasViews)
    addresses.addPass(memref::createExpandStridedMetadataPass());
  if (hasViews || contents.has("affine"))
    addresses.addPass(createLowerAffinePass());
  return run(addresses);
}

LogicalResult LowerToLLVMPass::lower() {
  ModuleOp module = getOperation();
  WalkResult unfinished = module.walk([](Operation *op) -> WalkResult {
    if (!isa_and_present<ADDialect>(op->getDialect()))
      return success();
    return op->emitOpError("must be replaced before lowering to LLVM; add "
                           "--ad-pipeline");
  });
  if (unfinished.wasInterrupted() || failed(expandHighLevelOps()) ||
      failed(lowerLoopsToThreads(module)))
    return failure();
  hoistScopedAllocas(module);
  markUnwindingCalls(module);
  if (failed(lowerStructuredControlFlow(module)) ||
      failed(convertFunctions(module)) || failed(lowerMathToLibm(module)))
    return failure();

  Contents contents(module);
  if (contents.has("vector")) {
    OpPassManager vectors(ModuleOp::getOperationName());
    vectors.addPass(createConvertVectorToLLVMPass());
    if (failed(run(vectors)))
      return failure();
    contents = Contents(module);
  }
  if (failed(convertOps(module, contents)) || failed(checkLowered(module)))
    return failure();
  connectUnwindingCalls(module);
  hoistStaticAllocas(module);
  repairDebugScopes(module);
  return success();
}

std::unique_ptr<Pass> mlir::ad::createLowerToLLVMPass() {
  return std::make_unique<LowerToLLVMPass>();
}
