// Rules of direct calls. Indirect calls have become choices among these by now.

#include "CoreRules.h"
#include "Rules/KnownFunctions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::ad;

static bool hasCustomRule(Operation *callee) {
  return callee->hasAttr(attr::forwardRule) ||
         callee->hasAttr(attr::reverseRule);
}

/// Only the copies that specialization made are differentiated as bodies.
static bool isCopy(Operation *callee) {
  return callee->hasAttr(attr::generated);
}

std::optional<KnownFunction> ad::lookupKnownCallee(Operation *callee,
                                                   Operation *call) {
  auto like = callee->getAttrOfType<StringAttr>(attr::like);
  return lookupKnownFunction(like ? like : SymbolTable::getSymbolName(callee),
                             call);
}

static void describeCall(FlowBuilder &flow, Operation *call,
                         FlatSymbolRefAttr name) {
  auto callee =
      dyn_cast_or_null<FunctionOpInterface>(name ? flow.lookup(name) : nullptr);
  if (!callee)
    return flow.opaque();
  if (isCopy(callee))
    return flow.call(callee, call->getOperands(), call->getResults());
  if (callee->hasAttr(attr::inactive))
    return flow.opaque();
  if (hasCustomRule(callee))
    return flow.customCall();
  if (std::optional<KnownFunction> known = lookupKnownCallee(callee, call))
    return known->describe(flow, call);
  flow.opaque();
}

static LogicalResult linearizeCall(RuleBuilder &b, Operation *call,
                                   FlatSymbolRefAttr name) {
  auto callee = cast<FunctionOpInterface>(b.lookup(name));
  if (isCopy(callee) || hasCustomRule(callee))
    return b.linearizeCall(callee);
  std::optional<KnownFunction> known = lookupKnownCallee(callee, call);
  return known ? known->linearize(b, call) : failure();
}

template <typename Op>
static void attachCallRule(MLIRContext *context) {
  attachRule<Op>(
      context,
      [](FlowBuilder &flow, Op op) {
        describeCall(flow, op, op.getCalleeAttr());
      },
      [](RuleBuilder &b, Op op) {
        return linearizeCall(b, op, op.getCalleeAttr());
      });
}

void ad::attachLLVMCallRules(MLIRContext *context) {
  attachCallRule<LLVM::CallOp>(context);
}

void ad::attachFuncRules(MLIRContext *context) {
  attachCallRule<func::CallOp>(context);
  attachRule<func::ConstantOp>(
      context,
      [](FlowBuilder &flow, func::ConstantOp op) {
        flow.addressOf(op.getValueAttr(), op);
      },
      [](RuleBuilder &, func::ConstantOp) { return success(); });
  // Function values are compared and taped as pointers.
  attachRule<UnrealizedConversionCastOp>(
      context,
      [](FlowBuilder &flow, UnrealizedConversionCastOp op) {
        if (op->getNumOperands() == 1 && op->getNumResults() == 1 &&
            (isa<FunctionType>(op.getOperand(0).getType()) ||
             isa<FunctionType>(op.getType(0))))
          return flow.copy(op.getOperand(0), op.getResult(0));
        flow.opaque();
      },
      [](RuleBuilder &b, UnrealizedConversionCastOp op) {
        return linearizeView(b, op);
      });
}
