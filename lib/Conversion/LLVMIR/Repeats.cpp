// Letting a full LTO link resolve again what was resolved in its own file.
//
// Another file may register a rule for a function that the request reaches. But
// the linker may lack the plugin, so the request cannot just wait. It is called
// through a slot that holds the finished code and a repeat of the request.

#include "ABI.h"
#include "Request.h"

namespace llvm::ad {

/// What stands for an operand of the request, in a function that takes them.
static Value *repeatOperand(HelperBuilder &builder, Value *operand,
                            Argument &argument) {
  Value *source = trace(operand);
  if (!getMarkerName(source).empty() ||
      (isa<ConstantInt, ConstantFP, Function>(source) &&
       source->getType() == operand->getType()))
    return source;
  if (auto *promoted = dyn_cast<FPExtInst>(operand))
    return builder.CreateFPExt(
        builder.CreateFPTrunc(&argument, promoted->getSrcTy()),
        argument.getType());
  return &argument;
}

Function *createRepeat(Program &program, CallBase &call, Function &adapter,
                       StringRef entryPoint, ArrayRef<Request> requests) {
  Function *repeat = Function::Create(
      adapter.getFunctionType(), GlobalValue::InternalLinkage,
      call.getFunction()->getName() + ".repeat", program.module);
  repeat->copyAttributesFrom(&adapter);
  repeat->addFnAttr(Attribute::NoInline);
  repeat->addFnAttr(Attribute::OptimizeNone);
  BasicBlock::Create(call.getContext(), "", repeat);
  HelperBuilder builder(repeat);
  SmallVector<Value *> operands;
  for (auto [operand, argument] : zip(call.args(), repeat->args()))
    operands.push_back(repeatOperand(builder, operand, argument));
  Value *given = repeat->getArg(getCalleeIndex(call));
  Value *&callee = operands[getCalleeIndex(call)] = requests.back().callee;
  for (const Request &request : requests.drop_back())
    callee = builder.CreateSelect(
        builder.CreateICmpEQ(
            builder.CreateBitOrPointerCast(given, request.callee->getType()),
            request.callee),
        request.callee, callee);

  // Weak, because a linker without the plugin leaves this as dead code.
  auto *type = FunctionType::get(call.getType(), /*isVarArg=*/true);
  Function *entry = Function::Create(type, GlobalValue::ExternalWeakLinkage,
                                     entryPoint + ".repeat", program.module);
  CallInst *request = builder.CreateCall(
      FunctionType::get(call.getType(),
                        map_to_vector(operands, std::mem_fn(&Value::getType)),
                        /*isVarArg=*/false),
      entry, operands);
  request->setAttributes(getABIAttributes(
      call.getContext(), call.getAttributes(), call.arg_size()));
  if (call.getType()->isVoidTy())
    builder.CreateRetVoid();
  else
    builder.CreateRet(
        call.use_empty()
            ? static_cast<Value *>(Constant::getNullValue(call.getType()))
            : request);
  return repeat;
}

void offerRepeats(Program &program) {
  for (auto [handle, repeat] : program.repeats) {
    auto *adapter = cast_or_null<Function>(handle);
    if (!adapter) {
      repeat->eraseFromParent();
      continue;
    }
    SmallVector<User *> calls(adapter->users());
    Constant *both = ConstantStruct::getAnon({adapter, repeat});
    auto *slot = new GlobalVariable(
        program.module, both->getType(), /*isConstant=*/false,
        GlobalValue::InternalLinkage, both, repeatSlotName);
    slot->setExternallyInitialized(true);
    for (User *user : calls) {
      auto *call = cast<CallBase>(user);
      call->setCalledOperand(
          IRBuilder<>(call).CreateLoad(adapter->getType(), slot));
    }
  }
}

void takeRepeats(Module &module) {
  for (GlobalVariable &slot : module.globals()) {
    if (!slot.getName().starts_with(repeatSlotName) || !slot.hasInitializer())
      continue;
    auto *repeat = dyn_cast_or_null<Function>(
        slot.getInitializer()->getAggregateElement(1));
    if (!repeat)
      continue;
    repeat->removeFnAttr(Attribute::OptimizeNone);
    repeat->removeFnAttr(Attribute::NoInline);
    slot.setInitializer(Constant::getNullValue(slot.getValueType()));
    for (User *user : make_early_inc_range(slot.users())) {
      auto *load = dyn_cast<LoadInst>(user);
      if (!load || load->getType() != repeat->getType())
        continue;
      load->replaceAllUsesWith(repeat);
      load->eraseFromParent();
    }
  }
}

} // namespace llvm::ad
