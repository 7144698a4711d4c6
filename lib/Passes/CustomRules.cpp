// Calls of functions that bring their own derivative.

#include "Linearizer.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::ad;

/// The result types of a call, as createCall gives them.
static SmallVector<Type> flatResults(FunctionOpInterface function) {
  ArrayRef<Type> types = function.getResultTypes();
  if (isa<LLVM::LLVMFuncOp>(*function) && types.size() == 1)
    if (auto members = dyn_cast<LLVM::LLVMStructType>(types.front()))
      return SmallVector<Type>(members.getBody());
  return SmallVector<Type>(types);
}

/// The rule called `kind`, if it has the given signature.
static FailureOr<FunctionOpInterface>
findRule(FunctionOpInterface callee, StringRef kind, TypeRange arguments,
         TypeRange results, RuleBuilder &builder, Operation *call) {
  auto name = callee->getAttrOfType<FlatSymbolRefAttr>(kind);
  Operation *rule = name ? builder.lookup(name) : nullptr;
  if (!isa_and_nonnull<func::FuncOp, LLVM::LLVMFuncOp>(rule))
    return emitError(call->getLoc())
           << "'" << sourceName(callee) << "' has a custom rule, but none for "
           << (kind == attr::forwardRule ? "forward" : "reverse")
           << " mode; add that rule, or use the other mode";
  auto function = cast<FunctionOpInterface>(rule);
  if (!llvm::equal(function.getArgumentTypes(), arguments) ||
      !llvm::equal(flatResults(function), results))
    return emitError(call->getLoc())
           << "the custom rule '" << sourceName(rule) << "' of '"
           << sourceName(callee) << "' must have the type "
           << builder.getFunctionType(arguments, results);
  return function;
}

FailureOr<SmallVector<Value>> Linearizer::callRule(FunctionOpInterface callee,
                                                   StringRef kind,
                                                   ValueRange operands,
                                                   TypeRange results) {
  FailureOr<FunctionOpInterface> rule =
      findRule(callee, kind, operands.getTypes(), results, *this, current);
  if (failed(rule))
    return failure();
  return createCall(*this, getLoc(), *rule, operands);
}

LogicalResult Linearizer::applyCustomRule(FunctionOpInterface callee) {
  bool forward = whole.request.mode == Request::Mode::Forward;
  // A rule does the function's work too, so each direction repeats it.
  if (whole.request.width > 1 &&
      llvm::any_of(current->getOperandTypes(), isMemoryType))
    return mlir::emitError(getLoc())
           << "the custom rule of '" << sourceName(callee)
           << "' takes one direction, and repeating it could repeat its writes "
              "to memory; use a width of 1";

  llvm::SaveAndRestore keep(lane);
  for (lane = 0; lane < whole.request.width; ++lane) {
    SmallVector<Value> operands, inputs;
    for (Value operand : current->getOperands()) {
      operands.push_back(primal(operand));
      if (isMemoryType(operand.getType()))
        operands.push_back(shadow(operand));
      else if (isFloatLike(operand.getType()))
        (forward ? operands : inputs)
            .push_back(tangent(operand)
                           ? tangent(operand)
                           : zero(operand.getType(), sizesOf(operand)));
    }
    auto hasCompanion = [&](Type type) {
      return isMemoryType(type) || (forward && isFloatLike(type));
    };
    SmallVector<Type> types, outputs;
    if (!forward)
      types.push_back(LLVM::LLVMPointerType::get(getContext()));
    for (Type type : current->getResultTypes()) {
      types.append(hasCompanion(type) ? 2 : 1, type);
      if (isFloatLike(type))
        outputs.push_back(type);
    }
    FailureOr<SmallVector<Value>> results =
        callRule(callee, forward ? attr::forwardRule : attr::augmentRule,
                 operands, types);
    if (failed(results))
      return failure();

    ValueRange linearResults;
    if (!forward) {
      SmallVector<Type> reverseTypes(ValueRange(operands).getTypes());
      llvm::append_range(reverseTypes, outputs);
      reverseTypes.push_back(types.front());
      if (failed(findRule(callee, attr::reverseRule, reverseTypes,
                          ValueRange(inputs).getTypes(), *this, current)))
        return failure();
      linearResults =
          linear<RuleCallOp>(
              outputs,
              callee->getAttrOfType<FlatSymbolRefAttr>(attr::reverseRule),
              operands, results->front(), inputs)
              .getResults();
    }
    size_t next = forward ? 0 : 1, nextLinear = 0;
    for (Value result : current->getResults()) {
      primals.map(result, (*results)[next++]);
      if (isMemoryType(result.getType()))
        setShadow(result, (*results)[next++]);
      else if (isFloatLike(result.getType()))
        setTangent(result,
                   forward ? (*results)[next++] : linearResults[nextLinear++]);
    }
  }
  return success();
}
