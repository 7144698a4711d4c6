// Takes a module from the ad dialect to upstream dialects.

#include "Conversion/Lowering.h"
#include "Dialect/StageAttributes.h"
#include "Emitter.h"
#include "Runtime.h"
#include "Steps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether multiplying by the value can neither hide a zero nor need to.
static bool isRegularConstant(Value value) {
  APFloat constant(0.0);
  return matchPattern(value, m_ConstantFloat(&constant)) &&
         constant.isFiniteNonZero();
}

static LogicalResult lower(ScaleOp op) {
  if (!isa<FloatType>(getElementTypeOrSelf(op.getType())) ||
      isMemoryType(op.getType()) || isa<UnrankedTensorType>(op.getType()))
    return op.emitOpError("cannot multiply values of type ") << op.getType();
  Emitter b(op);
  Value partial = op.getPartial(), tangent = op.getTangent();
  if (!op.getPlain() && !isRegularConstant(partial) &&
      !isRegularConstant(tangent)) {
    // Masking the factors, not the product, leaves it free to fuse with a sum.
    Value zero = createZero(b, b.getLoc(), op.getType(),
                            createDynamicSizes(b, b.getLoc(), partial));
    auto unlessZero = [&](Value factor, Value other) {
      return b.select(
          arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, other, zero),
          factor, zero);
    };
    partial = unlessZero(partial, tangent);
    if (!op->hasAttr(attr::finiteTangent))
      tangent = unlessZero(tangent, op.getPartial());
  }
  Value product = arith::MulFOp::create(b, partial, tangent, derivativeFlags);
  op.replaceAllUsesWith(product);
  op.erase();
  return success();
}

static LogicalResult lower(StopGradientOp op) {
  op.replaceAllUsesWith(op.getInput());
  op.erase();
  return success();
}

static LogicalResult lower(CheckpointOp op) {
  op.erase();
  return success();
}

static LogicalResult lowerFail(FailOp op, Runtime &runtime) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (auto place = op.getLoc()->findInstanceOf<FileLineColLoc>())
    stream << place.getFilename().getValue() << ':' << place.getLine() << ':'
           << place.getColumn() << ": ";
  stream << "error: " << op.getMessage();
  Emitter b(op);
  Value message = LLVM::AddressOfOp::create(b, runtime.getString(text));
  LLVM::CallOp::create(b, runtime.getHelper("__ad_fail"), message);
  op.erase();
  return success();
}

static LogicalResult refuse(Operation *op) {
  if (isRequest(op))
    return op->emitOpError(
        "has not been differentiated; run --ad-differentiate first");
  return op->emitOpError("cannot be lowered before the tape is planned; run "
                         "--ad-differentiate instead of single stages");
}

static void stripAttributes(Operation *op) {
  auto isOurs = [](NamedAttribute attribute) {
    return attribute.getName().getValue().starts_with("ad.");
  };
  auto others = [&](auto &&attributes) {
    SmallVector<NamedAttribute> kept(attributes.begin(), attributes.end());
    llvm::erase_if(kept, isOurs);
    return kept;
  };
  if (llvm::any_of(op->getDiscardableAttrs(), isOurs))
    op->setDiscardableAttrs(others(op->getDiscardableAttrs()));
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return;
  for (unsigned i = 0; i < function.getNumArguments(); ++i)
    if (llvm::any_of(function.getArgAttrs(i), isOurs))
      function.setArgAttrs(i, others(function.getArgAttrs(i)));
  for (unsigned i = 0; i < function.getNumResults(); ++i)
    if (llvm::any_of(function.getResultAttrs(i), isOurs))
      function.setResultAttrs(i, others(function.getResultAttrs(i)));
}

LogicalResult mlir::ad::lowerADOps(ModuleOp module) {
  module.getContext()->loadDialect<ADDialect, cf::ControlFlowDialect>();
  if (failed(lowerLinearOps(module)))
    return failure();
  // Lowering adds to the module, so the ops are gathered first.
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_present<ADDialect>(op->getDialect()) && !isa<YieldOp>(op))
      ops.push_back(op);
  });
  Runtime runtime(module);
  for (Operation *op : ops) {
    LogicalResult result =
        TypeSwitch<Operation *, LogicalResult>(op)
            .Case<ScaleOp, StopGradientOp, CheckpointOp>(
                [](auto op) { return lower(op); })
            .Case([&](FailOp op) { return lowerFail(op, runtime); })
            .Case([](GuardOp op) { return lowerGuard(op); })
            .Case([&](InvokeOp op) { return lowerInvoke(op, runtime); })
            .Case<TapeCreateOp, TapeAllocOp, TapeDeferOp, TapeStoreOp,
                  TapeLoadOp, TapeMarkOp, TapeRewindOp, TapeReleaseOp,
                  TapeTrimOp>(
                [&](Operation *op) { return lowerTapeOp(op, runtime); })
            .Default(refuse);
    if (failed(result))
      return failure();
  }
  module.walk(stripAttributes);
  return success();
}
