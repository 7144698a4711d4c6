// Custom rules of functions that return a struct.
//
// The dialect's rules give scalars and write memory. So such a function becomes
// a call of one that stores its result, and that one gets the rules.

#include "ABI.h"
#include "Program.h"

namespace llvm::ad {
namespace {

/// Wraps the rules of one function so that they take the address of its result
/// and that of its shadow first.
class StructRules {
public:
  StructRules(Program &program, Function &function)
      : program(program), function(function), context(function.getContext()),
        layout(function.getDataLayout()), result(getResultType(function)),
        pointer(PointerType::getUnqual(context)),
        leaves(getLeaves(result, layout)) {}

  Function *createStoringForm();
  Function *createBody(Function &storing);
  void wrap(Annotation &rules);

private:
  /// How many parameters of a rule stand for those of the function.
  unsigned countParameters(bool tangents) const;
  /// Whether `rule` takes the address of the result already.
  bool takesAddress(Function &rule, bool tangents) const {
    return function.hasStructRetAttr() &&
           rule.arg_size() == countParameters(tangents) + 2;
  }
  Function *createWrapper(Function &rule, Type *gives,
                          ArrayRef<Argument *> passed);
  Value *callIntoSlot(HelperBuilder &builder, Function &wrapper,
                      Function &rule);
  void copy(HelperBuilder &builder, Value *from, Value *to);
  Function *wrapForward(Function &rule);
  Function *wrapAugment(Function &rule, Type *tape);
  Function *wrapReverse(Function &rule, Type *&tape);
  Function *refuse(Function &rule, StringRef form);

  Program &program;
  Function &function;
  LLVMContext &context;
  const DataLayout &layout;
  Type *result, *pointer;
  SmallVector<Leaf> leaves;
};

} // namespace

static SmallVector<Argument *> getSourceParameters(Function &function) {
  return to_vector(make_pointer_range(
      drop_begin(function.args(), function.hasStructRetAttr())));
}

static SmallVector<Value *> getArguments(Function &function, unsigned first) {
  return SmallVector<Value *>(
      make_pointer_range(drop_begin(function.args(), first)));
}

static void appendTypes(ArrayRef<Argument *> parameters,
                        SmallVectorImpl<Type *> &types) {
  for (Argument *parameter : parameters)
    types.push_back(parameter->getType());
}

unsigned StructRules::countParameters(bool tangents) const {
  unsigned count = 0;
  for (Argument *parameter : getSourceParameters(function))
    count += tangents || !parameter->getType()->isFPOrFPVectorTy() ? 2 : 1;
  return count;
}

Function *StructRules::refuse(Function &rule, StringRef form) {
  (void)program.error({&rule}, "'" + getSourceName(rule) +
                                   "', a custom rule of '" +
                                   getSourceName(function) +
                                   "', which returns a struct, must " + form);
  return nullptr;
}

Function *StructRules::createStoringForm() {
  SmallVector<Type *> types{pointer};
  appendTypes(getSourceParameters(function), types);
  Function *storing = program.createHelper(
      FunctionType::get(Type::getVoidTy(context), types, false),
      function.getName() + ".stores", {&function});
  HelperBuilder builder(storing);
  builder.storeMembers(builder.call(&function, getArguments(*storing, 1)),
                       storing->getArg(0));
  builder.CreateRetVoid();
  return storing;
}

Function *StructRules::createBody(Function &storing) {
  Function *body = program.createHelper(
      function.getFunctionType(), function.getName() + ".body", {&function});
  body->setCallingConv(function.getCallingConv());
  body->setAttributes(
      getABIAttributes(context, function.getAttributes(), function.arg_size()));
  HelperBuilder builder(body);
  SmallVector<Value *> arguments{builder.createSlot(result)};
  append_range(arguments, getArguments(*body, 0));
  builder.call(&storing, arguments);
  builder.CreateRet(builder.CreateLoad(result, arguments.front()));
  return body;
}

Function *StructRules::createWrapper(Function &rule, Type *gives,
                                     ArrayRef<Argument *> passed) {
  SmallVector<Type *> types{pointer, pointer};
  appendTypes(passed, types);
  Function *wrapper =
      program.createHelper(FunctionType::get(gives, types, false),
                           rule.getName() + ".stores", {&rule});
  for (auto [index, parameter] : enumerate(passed))
    if (Type *record = parameter->getParamByValType())
      wrapper->addParamAttr(index + 2,
                            Attribute::getWithByValType(context, record));
  return wrapper;
}

/// Passes on the wrapper's arguments, and gives memory that holds the result.
Value *StructRules::callIntoSlot(HelperBuilder &builder, Function &wrapper,
                                 Function &rule) {
  Value *slot = builder.createSlot(getResultType(rule));
  SmallVector<Value *> arguments(rule.hasStructRetAttr(), slot);
  append_range(arguments, getArguments(wrapper, 2));
  Value *value = builder.call(&rule, arguments);
  if (!rule.hasStructRetAttr())
    builder.storeMembers(value, slot);
  return slot;
}

void StructRules::copy(HelperBuilder &builder, Value *from, Value *to) {
  for (Leaf leaf : leaves)
    builder.storeMembers(
        builder.CreateAlignedLoad(leaf.type, builder.at(from, leaf.offset),
                                  Align(1)),
        builder.at(to, leaf.offset));
}

/// Whether `declared` has room for `leaves` from `offset` on.
static bool holds(Type *declared, uint64_t offset, ArrayRef<Leaf> leaves,
                  const DataLayout &layout) {
  return declared->isSized() &&
         (leaves.empty() ||
          offset + leaves.back().offset < layout.getTypeAllocSize(declared));
}

Function *StructRules::wrapForward(Function &rule) {
  Type *declared = getResultType(rule);
  // The type in registers may be longer than the source's.
  uint64_t half =
      declared->isSized() ? layout.getTypeAllocSize(declared) / 2 : 0;
  if (!holds(declared, half, leaves, layout) ||
      half > layout.getTypeAllocSize(result))
    return refuse(rule, "return {value, tangent}");
  Function *wrapper =
      createWrapper(rule, Type::getVoidTy(context), getSourceParameters(rule));
  HelperBuilder builder(wrapper);
  Value *slot = callIntoSlot(builder, *wrapper, rule);
  copy(builder, builder.at(slot, half), wrapper->getArg(1));
  copy(builder, slot, wrapper->getArg(0));
  builder.CreateRetVoid();
  return wrapper;
}

Function *StructRules::wrapAugment(Function &rule, Type *tape) {
  Type *declared = getResultType(rule);
  uint64_t offset = 0;
  auto *members = dyn_cast<StructType>(declared);
  if (members && members->getNumElements() > 1 &&
      (tape || (!holds(result, 0, getLeaves(declared, layout), layout) &&
                !members->getElementType(0)->isAggregateType())))
    offset = layout.getStructLayout(members)->getElementOffset(1);
  if (!holds(declared, offset, leaves, layout) ||
      (tape &&
       offset < layout.getTypeStoreSize(getLeaves(tape, layout).back().type)))
    return refuse(rule,
                  "return {tape, value}, or the value if there is no tape");

  Function *wrapper = createWrapper(
      rule, tape ? tape : Type::getVoidTy(context), getSourceParameters(rule));
  HelperBuilder builder(wrapper);
  Value *slot = callIntoSlot(builder, *wrapper, rule);
  // Without a shadow from the rule, the struct's pointers lead to constants.
  uint64_t shadow = offset + layout.getTypeAllocSize(result);
  if (!holds(declared, shadow, leaves, layout))
    shadow = offset;
  for (Leaf leaf : leaves)
    if (leaf.type->isPointerTy())
      builder.storeMembers(
          builder.CreateLoad(pointer, builder.at(slot, shadow + leaf.offset)),
          builder.at(wrapper->getArg(1), leaf.offset));
  copy(builder, builder.at(slot, offset), wrapper->getArg(0));
  if (tape)
    builder.CreateRet(builder.CreateLoad(tape, slot));
  else
    builder.CreateRetVoid();
  return wrapper;
}

Function *StructRules::wrapReverse(Function &rule, Type *&tape) {
  SmallVector<Argument *> passed = getSourceParameters(rule);
  unsigned first = countParameters(/*tangents=*/false);
  // The seed is a struct too: in memory, or in a register per member.
  bool inMemory = first < passed.size() && passed[first]->hasByValAttr();
  unsigned count = inMemory ? 1 : leaves.size();
  if (first + count > passed.size() ||
      (!inMemory && any_of(seq(count), [&](unsigned index) {
        return passed[first + index]->getType() != leaves[index].type;
      })))
    return refuse(rule, "take such a struct as its seed, after the arguments");
  passed.erase(passed.begin() + first, passed.begin() + first + count);
  SmallVector<Type *> kept;
  appendTypes(ArrayRef(passed).drop_front(first), kept);
  if (!kept.empty())
    tape = passed.back()->hasByValAttr() ? passed.back()->getParamByValType()
                                         : packTypes(context, kept);

  Function *wrapper = createWrapper(rule, getResultType(rule), passed);
  HelperBuilder builder(wrapper);
  Value *shadow = wrapper->getArg(1), *seed = builder.createSlot(result);
  copy(builder, shadow, seed);
  SmallVector<Value *> seeds(inMemory, seed);
  for (Leaf leaf : leaves) {
    if (!inMemory)
      seeds.push_back(
          builder.CreateLoad(leaf.type, builder.at(seed, leaf.offset)));
    if (!leaf.type->isPointerTy())
      builder.storeMembers(Constant::getNullValue(leaf.type),
                           builder.at(shadow, leaf.offset));
  }
  SmallVector<Value *> arguments = getArguments(*wrapper, 2);
  arguments.insert(arguments.begin() + first, seeds.begin(), seeds.end());
  if (rule.hasStructRetAttr())
    arguments.insert(arguments.begin(),
                     builder.createSlot(getResultType(rule)));
  Value *gradients = builder.call(&rule, arguments);
  if (rule.hasStructRetAttr())
    gradients = builder.CreateLoad(getResultType(rule), arguments.front());
  if (gradients->getType()->isVoidTy())
    builder.CreateRetVoid();
  else
    builder.CreateRet(gradients);
  return wrapper;
}

void StructRules::wrap(Annotation &rules) {
  if (rules.forward && !takesAddress(*rules.forward, /*tangents=*/true))
    rules.forward = wrapForward(*rules.forward);
  if (!rules.reverse || takesAddress(*rules.augment, /*tangents=*/false))
    return;
  Type *tape = nullptr;
  rules.reverse = wrapReverse(*rules.reverse, tape);
  rules.augment = rules.reverse ? wrapAugment(*rules.augment, tape) : nullptr;
  if (!rules.augment)
    rules.reverse = nullptr;
}

void wrapStructRules(Program &program) {
  for (GlobalValue *symbol : to_vector(program.annotations.keys())) {
    auto *function = dyn_cast<Function>(symbol);
    Annotation rules = program.annotations[symbol];
    if (!function || function->isVarArg() ||
        !(rules.forward || rules.reverse || rules.splitForward) ||
        !getResultType(*function)->isAggregateType())
      continue;
    StructRules wrapper(program, *function);
    wrapper.wrap(rules);
    if (!function->hasStructRetAttr()) {
      Function *storing = wrapper.createStoringForm();
      program.annotations[function] = {.inactive = rules.inactive,
                                       .body = wrapper.createBody(*storing)};
      function = storing;
    }
    program.annotations[function] = rules;
  }
}

} // namespace llvm::ad
