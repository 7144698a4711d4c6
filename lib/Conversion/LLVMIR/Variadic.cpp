// Turning variadic functions into ordinary ones, for the x86-64 System V ABI.
//
// The caller packs the extra arguments as it would on the stack, and `va_start`
// says that the registers are used up. `va_arg` is already plain loads.

#include "ABI.h"
#include "Prepare.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace llvm::ad {

static void lowerListIntrinsics(Function &function, Value *packed) {
  // A va_list: two offsets into the saved registers, the stack, the registers.
  constexpr unsigned integersEnd = 48, floatsEnd = 176, listSize = 24;
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    if (!isa<VAStartInst, VACopyInst, VAEndInst>(instruction))
      continue;
    IRBuilder<> builder(&instruction);
    Value *list = instruction.getOperand(0);
    auto set = [&](unsigned offset, Value *value) {
      builder.CreateStore(value, builder.CreateConstInBoundsGEP1_64(
                                     builder.getInt8Ty(), list, offset));
    };
    if (isa<VAStartInst>(instruction)) {
      set(0, builder.getInt32(integersEnd));
      set(4, builder.getInt32(floatsEnd));
      set(8, packed);
      set(16, Constant::getNullValue(packed->getType()));
    } else if (auto *copy = dyn_cast<VACopyInst>(&instruction)) {
      builder.CreateMemCpy(list, Align(8), copy->getSrc(), Align(8), listSize);
    }
    instruction.eraseFromParent();
  }
}

Function *getPackedForm(Program &program, Function &body) {
  const Triple &target = program.module.getTargetTriple();
  Function &source = *program.twinOf.lookup_or(&body, &body);
  if (!source.isVarArg() || target.getArch() != Triple::x86_64 ||
      target.isOSWindows() || target.isX32() ||
      source.getCallingConv() != CallingConv::C ||
      none_of(instructions(source), IsaPred<VAStartInst>))
    return nullptr;
  Function *&packed = program.modelled[&body];
  if (packed)
    return packed;

  auto parameters = to_vector(source.getFunctionType()->params());
  parameters.push_back(PointerType::getUnqual(body.getContext()));
  packed = program.createHelper(
      FunctionType::get(source.getReturnType(), parameters, false),
      body.getName() + ".packed", {&body});
  packed->getEntryBlock().eraseFromParent();
  ValueToValueMapTy map;
  for (auto [from, to] : zip(source.args(), packed->args()))
    map[&from] = &to;
  SmallVector<ReturnInst *> returns;
  CloneFunctionInto(packed, &source, map,
                    CloneFunctionChangeType::LocalChangesOnly, returns);
  lowerListIntrinsics(*packed, packed->getArg(source.arg_size()));
  if (program.annotations.lookup(&body).inactive)
    program.annotations[packed].inactive = true;
  return packed;
}

CallBase *packArguments(CallBase &call, Function &callee) {
  const DataLayout &layout = call.getDataLayout();
  unsigned fixed = callee.arg_size() - 1;
  BasicBlock &entry = call.getFunction()->getEntryBlock();
  AllocaInst *buffer = IRBuilder<>(&entry, entry.begin())
                           .CreateAlloca(Type::getInt8Ty(call.getContext()));
  IRBuilder<> builder(&call);
  uint64_t offset = 0;
  for (unsigned index = fixed; index < call.arg_size(); ++index) {
    Value *value = call.getArgOperand(index);
    Type *record = call.getParamByValType(index);
    Type *type = record ? record : value->getType();
    Align alignment =
        std::max(Align(8), call.getParamAlign(index).value_or(Align(1)));
    if (!record)
      alignment = std::max(Align(8), layout.getABITypeAlign(type));
    offset = alignTo(offset, alignment);
    buffer->setAlignment(std::max(buffer->getAlign(), alignment));
    Value *place =
        builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), buffer, offset);
    uint64_t size = layout.getTypeAllocSize(type);
    if (record)
      builder.CreateMemCpy(place, alignment, value, Align(1), size);
    else
      builder.CreateStore(value, place);
    offset += size;
  }
  buffer->setAllocatedType(
      ArrayType::get(builder.getInt8Ty(), alignTo(offset + 1, 8)));

  SmallVector<Value *> arguments(call.arg_begin(), call.arg_begin() + fixed);
  arguments.push_back(buffer);
  CallBase *packed;
  if (auto *invoke = dyn_cast<InvokeInst>(&call))
    packed = builder.CreateInvoke(&callee, invoke->getNormalDest(),
                                  invoke->getUnwindDest(), arguments);
  else
    packed = builder.CreateCall(&callee, arguments);
  packed->setAttributes(
      getABIAttributes(call.getContext(), call.getAttributes(), fixed));
  call.replaceAllUsesWith(packed);
  call.eraseFromParent();
  return packed;
}

} // namespace llvm::ad
