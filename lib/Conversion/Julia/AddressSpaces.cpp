// Removing the address spaces by which Julia tells its references apart.

#include "Steps.h"

#include "llvm/IR/Intrinsics.h"
#include "llvm/Transforms/Utils/ValueMapper.h"

namespace llvm::ad::julia {
namespace {

struct Flattener final : ValueMapTypeRemapper, ValueMaterializer {
  Type *remapType(Type *type) override {
    LLVMContext &context = type->getContext();
    if (type->isPointerTy())
      return PointerType::getUnqual(context);
    SmallVector<Type *> parts = map_to_vector(
        type->subtypes(), [&](Type *part) { return remapType(part); });
    if (ArrayRef(parts) == type->subtypes())
      return type;
    if (auto *record = dyn_cast<StructType>(type))
      return StructType::get(context, parts, record->isPacked());
    if (auto *array = dyn_cast<ArrayType>(type))
      return ArrayType::get(parts.front(), array->getNumElements());
    if (auto *vector = dyn_cast<VectorType>(type))
      return VectorType::get(parts.front(), vector->getElementCount());
    if (auto *function = dyn_cast<FunctionType>(type))
      return FunctionType::get(parts.front(), ArrayRef(parts).drop_front(),
                               function->isVarArg());
    return type;
  }

  Value *materialize(Value *value) override {
    auto *cast = dyn_cast<ConstantExpr>(value);
    if (!cast || cast->getOpcode() != Instruction::AddrSpaceCast)
      return nullptr;
    return MapValue(cast->getOperand(0), map, flags, this, this);
  }

  /// A function cannot change its type, so a new one takes its place.
  Function *retype(Function &old) {
    auto *type = cast<FunctionType>(remapType(old.getFunctionType()));
    if (type == old.getFunctionType())
      return &old;
    Function *fresh =
        Function::Create(type, old.getLinkage(), "", old.getParent());
    fresh->copyAttributesFrom(&old);
    fresh->copyMetadata(&old, 0);
    // Unlike takeName, this makes an intrinsic of it.
    std::string name = old.getName().str();
    old.setName("");
    fresh->setName(name);
    fresh->splice(fresh->begin(), &old);
    for (auto [from, to] : zip(old.args(), fresh->args())) {
      from.mutateType(to.getType());
      from.replaceAllUsesWith(&to);
    }
    old.replaceAllUsesWith(fresh);
    old.eraseFromParent();
    return fresh;
  }

  void flatten(Function &function) {
    for (Argument &argument : function.args())
      if (Type *type = argument.getParamStructRetType())
        argument.addAttr(Attribute::getWithStructRetType(function.getContext(),
                                                         remapType(type)));
    for (Instruction &instruction : instructions(function))
      RemapInstruction(&instruction, map, flags, this, this);
    for (Instruction &instruction :
         make_early_inc_range(instructions(function)))
      if (isa<AddrSpaceCastInst>(instruction)) {
        instruction.replaceAllUsesWith(instruction.getOperand(0));
        instruction.eraseFromParent();
      }
  }

  ValueToValueMapTy map;
  RemapFlags flags = RF_NoModuleLevelChanges | RF_IgnoreMissingLocals;
};

} // namespace

void removeAddressSpaces(Module &module) {
  Flattener flattener;
  for (Function *function : to_vector(make_pointer_range(module)))
    flattener.retype(*function);
  for (Function &function : module)
    flattener.flatten(function);
  for (Function *function : to_vector(make_pointer_range(module)))
    if (std::optional<Function *> renamed =
            Intrinsic::remangleIntrinsicFunction(function)) {
      function->replaceAllUsesWith(*renamed);
      function->eraseFromParent();
    }
  std::string layout =
      StringRef(module.getDataLayoutStr()).split("-ni:").first.str();
  module.setDataLayout(layout);
}

} // namespace llvm::ad::julia
