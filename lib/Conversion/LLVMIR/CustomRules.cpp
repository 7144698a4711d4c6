// Wrapping custom rules with Enzyme's signatures in the dialect's normal form.

#include "ABI.h"
#include "Program.h"

namespace llvm::ad {
namespace {

class RuleAdapter {
public:
  RuleAdapter(Program &program, Function &function)
      : program(program), function(function), context(function.getContext()),
        layout(function.getDataLayout()), result(function.getReturnType()),
        pointer(PointerType::getUnqual(context)) {}

  Function *adaptForward(Function &rule);
  Function *adaptAugment(Function &rule, Type *tape);
  Function *adaptReverse(Function &rule, Type *tape);
  /// A forward rule that runs both halves of a split one.
  Function *adaptSplitForward(Function &augment, Function &rule);
  /// The type of what `rule` takes after `count` parameters; null if nothing.
  Type *getTapeType(Function &rule, unsigned count);
  /// The parameters of a rule, in Enzyme's form or the normal one.
  SmallVector<Type *> getParameters(bool tangents, bool normal);
  bool hasSeed() const { return result->isFPOrFPVectorTy(); }

private:
  Function *createWrapper(Function &rule, ArrayRef<Type *> parameters,
                          ArrayRef<Type *> results);
  SmallVector<Value *> getArguments(Function &wrapper, bool wrapperHasTangents,
                                    bool tangents);
  void appendTape(HelperBuilder &builder, Function &rule, Value *address,
                  SmallVectorImpl<Value *> &arguments);
  Value *callRule(HelperBuilder &builder, Function &rule,
                  SmallVector<Value *> arguments, StructType *gives);
  Value *callAugment(HelperBuilder &builder, Function &rule,
                     SmallVector<Value *> arguments, Type *tape,
                     SmallVectorImpl<Value *> &values);
  SmallVector<Type *> getValues(bool tangents);
  /// Whether a rule may leave the value to the function. With pointers, the
  /// rule has to do the function's work, which must not be done twice.
  bool mayOmitValue() const {
    return !result->isVoidTy() && !result->isPointerTy() &&
           !is_contained(function.getFunctionType()->params(), pointer);
  }
  Value *callFunction(HelperBuilder &builder, Function &wrapper,
                      bool wrapperHasTangents);

  Program &program;
  Function &function;
  LLVMContext &context;
  const DataLayout &layout;
  Type *result, *pointer;
};

} // namespace

static bool hasShadow(Type *type, bool tangents, bool normal) {
  if (type->isFPOrFPVectorTy())
    return tangents;
  return type->isPointerTy() || !normal;
}

/// The parameters that the source spells: an sret is the rule's own result,
/// unless it stands for the function's.
static ArrayRef<Type *> getOwnParameters(Function &rule, Function &function) {
  return rule.getFunctionType()->params().drop_front(
      rule.hasStructRetAttr() && !function.hasStructRetAttr());
}

static Value *loadMember(HelperBuilder &builder, StructType *type, Value *slot,
                         unsigned index) {
  return builder.CreateLoad(type->getElementType(index),
                            builder.CreateStructGEP(type, slot, index));
}

SmallVector<Type *> RuleAdapter::getParameters(bool tangents, bool normal) {
  SmallVector<Type *> types;
  for (Type *type : function.getFunctionType()->params())
    types.append(1 + hasShadow(type, tangents, normal), type);
  return types;
}

SmallVector<Type *> RuleAdapter::getValues(bool tangents) {
  if (result->isVoidTy())
    return {};
  return SmallVector<Type *>(1 + hasShadow(result, tangents, true), result);
}

Function *RuleAdapter::createWrapper(Function &rule,
                                     ArrayRef<Type *> parameters,
                                     ArrayRef<Type *> results) {
  return program.createHelper(
      FunctionType::get(packTypes(context, results), parameters, false),
      rule.getName() + ".rule", {&rule});
}

/// Enzyme's rules also take a shadow of each integer, which is the integer.
SmallVector<Value *> RuleAdapter::getArguments(Function &wrapper,
                                               bool wrapperHasTangents,
                                               bool tangents) {
  SmallVector<Value *> arguments;
  Argument *next = wrapper.arg_begin();
  for (Type *type : function.getFunctionType()->params()) {
    arguments.push_back(next);
    next += hasShadow(type, wrapperHasTangents, /*normal=*/true);
    if (hasShadow(type, tangents, /*normal=*/false))
      arguments.push_back(next);
    ++next;
  }
  return arguments;
}

Value *RuleAdapter::callFunction(HelperBuilder &builder, Function &wrapper,
                                 bool wrapperHasTangents) {
  SmallVector<Value *> arguments;
  Argument *next = wrapper.arg_begin();
  for (Type *type : function.getFunctionType()->params()) {
    arguments.push_back(next);
    next += 1 + hasShadow(type, wrapperHasTangents, /*normal=*/true);
  }
  return builder.call(&function, arguments);
}

Type *RuleAdapter::getTapeType(Function &rule, unsigned count) {
  ArrayRef<Type *> own = getOwnParameters(rule, function);
  if (own.size() <= count)
    return nullptr;
  if (Type *record = rule.getParamByValType(rule.arg_size() - 1))
    return record;
  return packTypes(context, own.drop_front(count));
}

/// Passes the tape at `address` as the remaining parameters of `rule`.
void RuleAdapter::appendTape(HelperBuilder &builder, Function &rule,
                             Value *address,
                             SmallVectorImpl<Value *> &arguments) {
  if (rule.getParamByValType(rule.arg_size() - 1)) {
    arguments.push_back(address);
    return;
  }
  for (Leaf leaf : getLeaves(getTapeType(rule, arguments.size()), layout))
    arguments.push_back(
        builder.CreateLoad(leaf.type, builder.at(address, leaf.offset)));
}

/// Returns memory that holds what the rule gives, after checking its signature.
Value *RuleAdapter::callRule(HelperBuilder &builder, Function &rule,
                             SmallVector<Value *> arguments,
                             StructType *gives) {
  auto types =
      map_to_vector(arguments, [](Value *value) { return value->getType(); });
  ArrayRef<Type *> own = getOwnParameters(rule, function);
  bool inMemory = own.size() != rule.arg_size();
  Type *declared = inMemory ? getResultType(rule)
                            : matchRegisters(rule.getReturnType(), gives);
  Value *slot = builder.createSlot(gives, declared);

  SmallVector<Leaf> needed = getLeaves(gives, layout);
  bool givesAll =
      needed.empty() ||
      (declared->isSized() && layoutsAgree(declared, gives, layout) &&
       needed.back().offset < layout.getTypeAllocSize(declared));
  if (own != ArrayRef(types) || !givesAll) {
    (void)program.error({&rule},
                        "'" + getSourceName(rule) + "', a custom rule of '" +
                            getSourceName(function) + "', must take (" +
                            join(map_to_vector(types, describe), ", ") +
                            ") and return " +
                            describe(packTypes(context, gives->elements())));
    return slot;
  }
  if (inMemory)
    arguments.insert(arguments.begin(), slot);
  Value *value = builder.call(&rule, arguments);
  if (!value->getType()->isVoidTy())
    builder.storeMembers(builder.reorder(value, declared), slot);
  return slot;
}

Function *RuleAdapter::adaptForward(Function &rule) {
  auto *gives = StructType::get(context, getValues(/*tangents=*/true));
  Function *wrapper =
      createWrapper(rule, getParameters(true, true), gives->elements());
  HelperBuilder builder(wrapper);
  SmallVector<Value *> arguments = getArguments(*wrapper, true, true), values;
  if (hasSeed() && mayOmitValue() && rule.getReturnType() == result) {
    values.push_back(callFunction(builder, *wrapper, true));
    gives = StructType::get(result);
  }
  Value *slot = callRule(builder, rule, arguments, gives);
  for (unsigned index = 0; index < gives->getNumElements(); ++index)
    values.push_back(loadMember(builder, gives, slot, index));
  builder.returnAll(values);
  return wrapper;
}

/// Returns memory that starts with the tape, and adds the other results.
Value *RuleAdapter::callAugment(HelperBuilder &builder, Function &rule,
                                SmallVector<Value *> arguments, Type *tape,
                                SmallVectorImpl<Value *> &values) {
  SmallVector<Type *> members = getValues(/*tangents=*/false);
  Type *declared = getResultType(rule);
  if (declared->isVoidTy() && !tape && mayOmitValue())
    members.clear();
  // The rule may give a tape that its other half does not take.
  if (!tape && !members.empty() && declared->isSized() &&
      layout.getTypeAllocSize(declared) >
          layout.getTypeAllocSize(StructType::get(context, members)))
    tape = getLeaves(declared, layout).front().type;
  if (tape)
    members.insert(members.begin(), tape);
  auto *gives = StructType::get(context, members);
  Value *slot = callRule(builder, rule, std::move(arguments), gives);
  for (unsigned index = tape ? 1 : 0; index < members.size(); ++index)
    values.push_back(loadMember(builder, gives, slot, index));
  return slot;
}

Function *RuleAdapter::adaptAugment(Function &rule, Type *tape) {
  SmallVector<Type *> results = getValues(/*tangents=*/false);
  results.insert(results.begin(), pointer);
  Function *wrapper = createWrapper(rule, getParameters(false, true), results);
  HelperBuilder builder(wrapper);
  SmallVector<Value *> values{Constant::getNullValue(pointer)};
  Value *slot = callAugment(builder, rule, getArguments(*wrapper, false, false),
                            tape, values);
  if (values.size() == 1 && mayOmitValue())
    values.push_back(callFunction(builder, *wrapper, false));
  if (tape == pointer) {
    values.front() = builder.CreateLoad(pointer, slot);
  } else if (tape) {
    Value *size = builder.getInt64(layout.getTypeAllocSize(tape));
    values.front() = builder.CreateCall(
        program.module.getOrInsertFunction("malloc", pointer, size->getType()),
        size);
    builder.CreateMemCpy(values.front(), Align(1), slot, Align(1), size);
  }
  builder.returnAll(values);
  return wrapper;
}

Function *RuleAdapter::adaptReverse(Function &rule, Type *tape) {
  SmallVector<Type *> parameters = getParameters(false, true);
  parameters.append(hasSeed(), result);
  parameters.push_back(pointer);
  auto *gives = StructType::get(
      context, filter_to_vector(function.getFunctionType()->params(),
                                [](Type *t) { return t->isFPOrFPVectorTy(); }));
  Function *wrapper = createWrapper(rule, parameters, gives->elements());
  HelperBuilder builder(wrapper);
  SmallVector<Value *> arguments = getArguments(*wrapper, false, false), values;
  if (hasSeed())
    arguments.push_back(wrapper->getArg(parameters.size() - 2));
  Value *saved = wrapper->getArg(parameters.size() - 1);
  if (tape == pointer)
    arguments.push_back(saved);
  else if (tape)
    appendTape(builder, rule, saved, arguments);
  Value *slot = callRule(builder, rule, arguments, gives);
  if (tape && tape != pointer)
    builder.CreateCall(program.module.getOrInsertFunction(
                           "free", builder.getVoidTy(), pointer),
                       saved);
  for (unsigned index = 0; index < gives->getNumElements(); ++index)
    values.push_back(loadMember(builder, gives, slot, index));
  builder.returnAll(values);
  return wrapper;
}

Function *RuleAdapter::adaptSplitForward(Function &augment, Function &rule) {
  Function *wrapper =
      createWrapper(rule, getParameters(true, true), getValues(true));
  HelperBuilder builder(wrapper);
  SmallVector<Value *> arguments = getArguments(*wrapper, true, true), values;
  Type *tape = getTapeType(rule, arguments.size());
  Value *saved = callAugment(builder, augment,
                             getArguments(*wrapper, true, false), tape, values);
  if (values.empty() && mayOmitValue())
    values.push_back(callFunction(builder, *wrapper, true));
  if (tape)
    appendTape(builder, rule, saved, arguments);
  // The tangent comes last, after the value if the rule gives that again.
  unsigned count = !hasSeed() ? 0 : rule.getReturnType() == result ? 1 : 2;
  auto *gives = StructType::get(context, SmallVector<Type *>(count, result));
  Value *slot = callRule(builder, rule, arguments, gives);
  if (count)
    values.push_back(loadMember(builder, gives, slot, count - 1));
  builder.returnAll(values);
  return wrapper;
}

NormalRules adaptCustomRules(Program &program, Function &function) {
  Annotation given = program.annotations.lookup(&function);
  NormalRules rules;
  if (!given.forward && !given.reverse && !given.splitForward)
    return rules;
  if (function.isVarArg()) {
    (void)program.error({&function},
                        "'" + getSourceName(function) +
                            "' has a custom rule, so it cannot be variadic; "
                            "give the rule to a function that calls it");
    return rules;
  }
  RuleAdapter adapter(program, function);
  if (given.forward)
    rules.forward = adapter.adaptForward(*given.forward);
  else if (given.splitForward)
    rules.forward =
        adapter.adaptSplitForward(*given.splitAugment, *given.splitForward);
  if (given.reverse) {
    Type *tape = adapter.getTapeType(
        *given.reverse,
        adapter.getParameters(false, false).size() + adapter.hasSeed());
    rules.augment = adapter.adaptAugment(*given.augment, tape);
    rules.reverse = adapter.adaptReverse(*given.reverse, tape);
  }
  return rules;
}

} // namespace llvm::ad
