// Moving values between C's calling conventions and flat signatures.

#include "ABI.h"

#include "llvm/IR/Module.h"

namespace llvm::ad {

static void addLeaves(Type *type, uint64_t offset, const DataLayout &layout,
                      SmallVectorImpl<Leaf> &leaves) {
  if (auto *record = dyn_cast<StructType>(type)) {
    const StructLayout *offsets = layout.getStructLayout(record);
    for (auto [index, member] : enumerate(record->elements()))
      addLeaves(member, offset + offsets->getElementOffset(index), layout,
                leaves);
  } else if (auto *array = dyn_cast<ArrayType>(type)) {
    uint64_t size = layout.getTypeAllocSize(array->getElementType());
    for (uint64_t index = 0; index < array->getNumElements(); ++index)
      addLeaves(array->getElementType(), offset + index * size, layout, leaves);
  } else if (!type->isVoidTy()) {
    leaves.push_back({type, offset});
  }
}

SmallVector<Leaf> getLeaves(Type *type, const DataLayout &layout) {
  SmallVector<Leaf> leaves;
  addLeaves(type, 0, layout, leaves);
  return leaves;
}

bool layoutsAgree(Type *produced, Type *consumed, const DataLayout &layout) {
  SmallVector<Leaf> written = getLeaves(produced, layout);
  auto end = [&](const Leaf &leaf) {
    return leaf.offset + layout.getTypeStoreSize(leaf.type).getFixedValue();
  };
  // The ABI packs mixed members into integers, but never floats alone.
  if (consumed->isIntegerTy())
    return written.empty() || any_of(written, [&](const Leaf &leaf) {
             return leaf.offset < end({consumed, 0}) &&
                    !leaf.type->isFPOrFPVectorTy();
           });
  const Leaf *first = written.begin();
  for (const Leaf &read : getLeaves(consumed, layout)) {
    while (first != written.end() && end(*first) <= read.offset)
      ++first;
    for (const Leaf *leaf = first;
         leaf != written.end() && leaf->offset < end(read); ++leaf) {
      Type *from = leaf->type->getScalarType(),
           *to = read.type->getScalarType();
      if (from != to && !from->isIntegerTy() && !to->isIntegerTy())
        return false;
    }
  }
  return true;
}

Type *matchRegisters(Type *type, Type *other) {
  auto *pair = dyn_cast<StructType>(type);
  if (!pair || pair->getNumElements() != 2)
    return type;
  Type *first = pair->getElementType(0), *second = pair->getElementType(1);
  bool isMixed = (first->isPointerTy() && second->isFloatingPointTy()) ||
                 (first->isFloatingPointTy() && second->isPointerTy());
  return isMixed && other == StructType::get(second, first) ? other : type;
}

Type *getResultType(const Function &function) {
  if (!function.arg_empty())
    if (Type *type = function.getParamStructRetType(0))
      return type;
  return function.getReturnType();
}

static AttributeSet keepABI(LLVMContext &context, AttributeSet attributes) {
  AttrBuilder kept(context);
  for (Attribute::AttrKind kind :
       {Attribute::ByVal, Attribute::StructRet, Attribute::ZExt,
        Attribute::SExt, Attribute::InReg, Attribute::Nest})
    if (attributes.hasAttribute(kind))
      kept.addAttribute(attributes.getAttribute(kind));
  if (attributes.hasAttribute(Attribute::ByVal))
    kept.addAlignmentAttr(attributes.getAlignment());
  return AttributeSet::get(context, kept);
}

AttributeList getABIAttributes(LLVMContext &context, AttributeList attributes,
                               unsigned numArguments) {
  SmallVector<AttributeSet> arguments;
  for (unsigned index = 0; index < numArguments; ++index)
    arguments.push_back(keepABI(context, attributes.getParamAttrs(index)));
  AttrBuilder function(context);
  for (Attribute::AttrKind kind : {Attribute::NoUnwind, Attribute::NoReturn})
    if (attributes.hasFnAttr(kind))
      function.addAttribute(kind);
  return AttributeList::get(context, AttributeSet::get(context, function),
                            keepABI(context, attributes.getRetAttrs()),
                            arguments);
}

std::string describe(Type *type) {
  if (type->isPointerTy())
    return "pointer";
  if (type->isIntegerTy(1))
    return "bool";
  if (type->isIntegerTy())
    return std::to_string(type->getIntegerBitWidth()) + "-bit integer";
  if (type->isX86_FP80Ty())
    return "long double";
  if (auto *record = dyn_cast<StructType>(type))
    return "{" + join(map_to_vector(record->elements(), describe), ", ") + "}";
  std::string text;
  raw_string_ostream(text) << *type;
  return text;
}

Value *HelperBuilder::createSlot(Type *type, Type *other) {
  if (other && other->isSized() &&
      layout.getTypeAllocSize(other) > layout.getTypeAllocSize(type))
    type = other;
  BasicBlock &entry = GetInsertBlock()->getParent()->getEntryBlock();
  AllocaInst *slot = IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  // An LLVM type does not show `alignas`, so allow for the widest vectors.
  slot->setAlignment(
      std::max(slot->getAlign(), Align(type->isAggregateType() ? 64 : 16)));
  CreateMemSet(slot, getInt8(0), layout.getTypeAllocSize(type).getFixedValue(),
               slot->getAlign());
  return slot;
}

Value *HelperBuilder::at(Value *base, uint64_t offset) {
  return offset ? CreateConstInBoundsGEP1_64(getInt8Ty(), base, offset) : base;
}

void HelperBuilder::storeMembers(Value *value, Value *address) {
  Type *type = value->getType();
  if (!type->isAggregateType()) {
    CreateAlignedStore(value, address, Align(1));
    return;
  }
  unsigned count = type->isStructTy() ? type->getStructNumElements()
                                      : type->getArrayNumElements();
  for (unsigned index = 0; index < count; ++index)
    storeMembers(CreateExtractValue(value, index),
                 CreateConstInBoundsGEP2_32(type, address, 0, index));
}

Value *HelperBuilder::reorder(Value *value, Type *type) {
  if (value->getType() == type)
    return value;
  Value *result = PoisonValue::get(type);
  for (unsigned index : {0, 1})
    result =
        CreateInsertValue(result, CreateExtractValue(value, index), 1 - index);
  return result;
}

CallInst *HelperBuilder::call(Function *callee, ArrayRef<Value *> arguments) {
  CallInst *result = CreateCall(callee, arguments);
  result->setCallingConv(callee->getCallingConv());
  result->setAttributes(getABIAttributes(getContext(), callee->getAttributes(),
                                         callee->arg_size()));
  return result;
}

void HelperBuilder::returnAll(ArrayRef<Value *> values) {
  if (values.empty())
    CreateRetVoid();
  else if (values.size() == 1)
    CreateRet(values.front());
  else
    CreateAggregateRet(values.data(), values.size());
}

Type *packTypes(LLVMContext &context, ArrayRef<Type *> types) {
  if (types.empty())
    return Type::getVoidTy(context);
  return types.size() == 1 ? types.front() : StructType::get(context, types);
}

} // namespace llvm::ad
