// The helpers between a request's call, its stub and its function.
//
// The call goes to an adapter with the call's own signature, which calls the
// stub. The stub differentiates a root, which calls the function. Whatever a
// request op cannot take or give as a value travels in a stack slot.

#include "ABI.h"
#include "Request.h"

#include "llvm/Transforms/Utils/Local.h"

namespace llvm::ad {

/// Whether the parameter reaches the root in memory. The analysis then learns
/// from its uses whether an integer's shadow is a pointer or packed tangents.
static bool needsSlot(const Parameter &parameter) {
  Type *type = parameter.formal->getType();
  if (type->isPointerTy() || type->isFPOrFPVectorTy())
    return false;
  return !type->isIntegerTy() || parameter.activity != Activity::Const;
}

static bool resultNeedsSlot(const Request &request) {
  Type *type = getResultType(*request.callee);
  if (request.callee->hasStructRetAttr())
    return true;
  if (type->isVoidTy() || type->isFPOrFPVectorTy())
    return false;
  return request.activeResult || !type->isIntOrPtrTy();
}

Function *RequestLowering::getRoot(const Request &request, const Site &site) {
  Function *callee = request.callee;
  LLVMContext &context = callee->getContext();
  Type *pointer = PointerType::getUnqual(context);
  bool resultSlot = resultNeedsSlot(request);
  SmallVector<Type *> types(resultSlot, pointer);
  for (const Parameter &parameter : request.parameters)
    types.push_back(needsSlot(parameter) ? pointer
                                         : parameter.formal->getType());
  auto *type = FunctionType::get(
      resultSlot ? Type::getVoidTy(context) : callee->getReturnType(), types,
      /*isVarArg=*/false);
  Function *special = nullptr;
  bool isSpecial = any_of(request.parameters, [](const Parameter &parameter) {
    return parameter.known;
  });
  Function *&root = isSpecial ? special : roots[{callee, type}];
  if (root)
    return root;

  root = program.createHelper(type, callee->getName() + ".root", site);
  HelperBuilder builder(root);
  SmallVector<Value *> arguments;
  if (callee->hasStructRetAttr())
    arguments.push_back(root->getArg(0));
  for (auto [parameter, argument] :
       zip(request.parameters, drop_begin(root->args(), resultSlot))) {
    Argument *formal = parameter.formal;
    if (formal->hasNoAliasAttr())
      argument.addAttr(Attribute::NoAlias);
    arguments.push_back(&argument);
    if (parameter.known)
      arguments.back() = parameter.known;
    else if (needsSlot(parameter))
      arguments.back() = builder.CreateLoad(formal->getType(), &argument);
  }
  Value *result = builder.call(callee, arguments);
  bool isVoid = result->getType()->isVoidTy();
  if (resultSlot && !isVoid)
    builder.storeMembers(result, root->getArg(0));
  if (resultSlot || isVoid)
    builder.CreateRetVoid();
  else
    builder.CreateRet(result);
  return root;
}

Function *RequestLowering::addStub(Stub stub, FunctionType *type,
                                   bool mayUnwind) {
  stub.declaration = Function::Create(
      type, GlobalValue::ExternalLinkage,
      "ad.request." + Twine(program.stubs.size()), program.module);
  copyCodegenAttributes(*stub.site.function, *stub.declaration);
  if (!mayUnwind)
    stub.declaration->setDoesNotThrow();
  program.stubs.push_back(stub);
  return stub.declaration;
}

Function *RequestLowering::createAdapter(CallBase &call) {
  SmallVector<Type *> types;
  for (Value *operand : call.args())
    types.push_back(operand->getType());
  Function *adapter = program.createHelper(
      FunctionType::get(call.getType(), types, /*isVarArg=*/false),
      "ad.adapter", Site::of(call));
  AttributeList attributes = getABIAttributes(
      call.getContext(), call.getAttributes(), call.arg_size());
  call.setAttributes(attributes);
  adapter->setAttributes(AttributeList::get(
      call.getContext(), {attributes, adapter->getAttributes()}));
  if (call.doesNotThrow())
    adapter->setDoesNotThrow();
  adapter->setCallingConv(call.getCallingConv());
  return adapter;
}

/// Drops the operands that the adapter ignores: a marker may have no
/// definition, and the function's address should not count as taken.
static void redirect(CallBase &call, Function *adapter) {
  call.setCalledFunction(adapter);
  if (auto *plain = dyn_cast<CallInst>(&call))
    plain->setTailCall(false);
  for (Argument &argument : adapter->args()) {
    if (!argument.use_empty() || argument.hasPointeeInMemoryValueAttr())
      continue;
    Value *unused = call.getArgOperand(argument.getArgNo());
    call.setArgOperand(argument.getArgNo(),
                       Constant::getNullValue(unused->getType()));
    RecursivelyDeleteTriviallyDeadInstructions(unused);
  }
}

static Value *convert(IRBuilderBase &builder, Value *value, Type *type) {
  if (value->getType() == type)
    return value;
  if (type->isIntegerTy(1))
    return builder.CreateIsNotNull(value);
  if (type->isPointerTy())
    return builder.CreateIntToPtr(value, type);
  return type->isIntegerTy() ? builder.CreateZExtOrTrunc(value, type)
                             : builder.CreateFPTrunc(value, type);
}

/// A caller's block holds the address of our tape plus one, while a tape starts
/// with an aligned pointer. So `__enzyme_free_caches` can take either.
static Value *moveTag(HelperBuilder &builder, Value *pointer, int64_t by) {
  return builder.CreatePtrAdd(pointer, builder.getInt64(by));
}

static void emptyBlock(HelperBuilder &builder, Value *block) {
  builder.storeMembers(
      moveTag(builder, Constant::getNullValue(builder.getPtrTy()), 1), block);
}

static void returnZero(HelperBuilder &builder) {
  Type *type = builder.getCurrentFunctionReturnType();
  if (type->isVoidTy())
    builder.CreateRetVoid();
  else
    builder.CreateRet(Constant::getNullValue(type));
}

/// Emits the code of one request into an adapter.
class AdapterBuilder {
public:
  AdapterBuilder(RequestLowering &lowering, HelperBuilder &builder,
                 CallBase &call, const Request &request)
      : lowering(lowering), builder(builder), call(call), request(request),
        adapter(builder.GetInsertBlock()->getParent()),
        resultType(getResultType(*request.callee)),
        isForward(request.mode == Mode::Forward ||
                  request.mode == Mode::SplitForward),
        stub{nullptr, Site::of(call), request.mode} {}

  void emit() {
    stub.root = lowering.getRoot(request, stub.site);
    stub.width = request.width;
    stub.keepTape = request.keepTape;
    layOutMembers();
    if (request.mode == Mode::Record)
      outputs.push_back({builder.getPtrTy(), request.tapeInBlock
                                                 ? getTapeOperand()
                                                 : getMember(0)});
    bool inSlot = stub.resultInSlot = resultNeedsSlot(request);
    if (inSlot)
      passResultSlot();
    passParameters();
    if (!inSlot && !resultType->isVoidTy())
      passResultValue();
    unsigned member = firstDerivative;
    for (const Parameter &parameter : request.parameters)
      if (parameter.activity == Activity::Active && givesGradients())
        for (unsigned lane = 0; lane < request.width; ++lane)
          outputs.push_back({parameter.formal->getType(), getMember(member++)});
    callStub();
    returnMembers();
  }

private:
  bool givesGradients() const {
    return request.mode == Mode::Reverse || request.mode == Mode::SplitReverse;
  }
  bool givesTangents() const {
    return request.activeResult &&
           (isForward ||
            (request.mode == Mode::Record && resultType->isPointerTy()));
  }
  Value *getMember(unsigned index) {
    return builder.at(
        buffer,
        builder.layout.getStructLayout(members)->getElementOffset(index));
  }
  Value *getTapeOperand() { return get(*request.tape, builder.getPtrTy()); }
  Value *get(const Operand &operand, Type *type);
  void layOutMembers();
  void passResultSlot();
  void passResultValue();
  void passParameters();
  void callStub();
  void returnMembers();

  RequestLowering &lowering;
  HelperBuilder &builder;
  CallBase &call;
  const Request &request;
  Function *adapter;
  Type *resultType;
  bool isForward;
  Stub stub;

  /// What the call gives, as a struct: tape, value, then derivatives.
  StructType *members = nullptr;
  unsigned firstDerivative = 0;
  Value *buffer = nullptr;
  SmallVector<Value *> inputs;
  /// The stub's results, and where each is stored.
  SmallVector<std::pair<Type *, Value *>> outputs;
};

Value *AdapterBuilder::get(const Operand &operand, Type *type) {
  Value *value = adapter->getArg(operand.index);
  if (operand.offset)
    return builder.CreateAlignedLoad(type, builder.at(value, *operand.offset),
                                     Align(1));
  value = convert(builder, value, type);
  if (!operand.stride)
    return value;
  Value *stride = builder.CreateSExtOrTrunc(adapter->getArg(*operand.stride),
                                            builder.getInt64Ty());
  return builder.CreatePtrAdd(
      value, builder.CreateMul(stride, builder.getInt64(operand.lane)));
}

void AdapterBuilder::layOutMembers() {
  SmallVector<Type *> types;
  if (request.mode == Mode::Record && !request.tapeInBlock)
    types.push_back(builder.getPtrTy());
  if (request.returnsPrimal)
    types.push_back(resultType);
  firstDerivative = types.size();
  if (givesTangents())
    types.append(request.width, resultType);
  for (const Parameter &parameter : request.parameters)
    if (parameter.activity == Activity::Active && givesGradients())
      types.append(request.width, parameter.formal->getType());
  members = StructType::get(call.getContext(), types);

  const DataLayout &layout = builder.layout;
  Type *declared = getResultType(*adapter);
  bool inMemory = adapter->hasStructRetAttr();
  if ((inMemory || !call.use_empty()) &&
      !layoutsAgree(members,
                    inMemory ? declared : matchRegisters(declared, members),
                    layout))
    (void)lowering.program.error(
        stub.site, "the request gives " + describe(members) +
                       ", but is declared to return " + describe(declared) +
                       "; declare a struct with those members");
  // An object that points into itself must be built where it will stay.
  if (inMemory &&
      layout.getTypeAllocSize(declared) >= layout.getTypeAllocSize(members)) {
    buffer = adapter->getArg(0);
    builder.CreateMemSet(buffer, builder.getInt8(0),
                         layout.getTypeAllocSize(declared).getFixedValue(),
                         Align(1));
  } else {
    buffer = builder.createSlot(members, declared);
  }
}

void AdapterBuilder::passResultSlot() {
  inputs.push_back(request.returnsPrimal ? getMember(firstDerivative - 1)
                                         : builder.createSlot(resultType));
  stub.arguments.push_back(request.activeResult ? Activity::Dup
                                                : Activity::Const);
  if (!request.activeResult)
    return;
  const Operand *seed = request.seeds.begin();
  for (unsigned lane = 0; lane < request.width; ++lane) {
    if (givesTangents()) {
      inputs.push_back(getMember(firstDerivative + lane));
      continue;
    }
    if (request.callee->hasStructRetAttr()) {
      inputs.push_back(get(*seed++, builder.getPtrTy()));
      continue;
    }
    inputs.push_back(builder.createSlot(resultType));
    for (Leaf leaf : getLeaves(resultType, builder.layout))
      if (leaf.type->isFPOrFPVectorTy() && givesGradients())
        builder.storeMembers(request.seeds.empty()
                                 ? ConstantFP::get(leaf.type, 1)
                                 : get(*seed++, leaf.type),
                             builder.at(inputs.back(), leaf.offset));
  }
}

void AdapterBuilder::passResultValue() {
  bool needed = request.returnsPrimal &&
                (adapter->hasStructRetAttr() || !call.use_empty());
  if (needed)
    outputs.push_back({resultType, getMember(firstDerivative - 1)});
  if (!request.activeResult)
    stub.results.push_back(needed ? Activity::Const : Activity::ConstNoNeed);
  else if (isForward)
    stub.results.push_back(needed ? Activity::Dup : Activity::DupNoNeed);
  else
    stub.results.push_back(needed ? Activity::Active : Activity::ActiveNoNeed);

  for (unsigned lane = 0; request.activeResult && lane < request.width;
       ++lane) {
    if (isForward)
      outputs.push_back({resultType, getMember(firstDerivative + lane)});
    else if (request.mode == Mode::Reverse)
      inputs.push_back(ConstantFP::get(resultType, 1));
    else if (request.mode == Mode::SplitReverse)
      inputs.push_back(get(request.seeds[lane], resultType));
  }
}

void AdapterBuilder::passParameters() {
  for (const Parameter &parameter : request.parameters) {
    Type *type = parameter.formal->getType();
    bool isMemory = type->isPointerTy();
    stub.arguments.push_back(parameter.activity == Activity::DupNoNeed &&
                                     !isMemory
                                 ? Activity::Dup
                                 : parameter.activity);
    auto pass = [&](const Operand &operand) {
      Value *value = get(operand, type);
      inputs.push_back(needsSlot(parameter) ? builder.createSlot(type) : value);
      if (needsSlot(parameter))
        builder.storeMembers(value, inputs.back());
    };
    pass(parameter.primal);
    for_each(parameter.shadows, pass);
  }
}

void AdapterBuilder::callStub() {
  Type *pointer = builder.getPtrTy();
  if (request.tape && request.mode != Mode::Record) {
    Value *tape = getTapeOperand();
    inputs.push_back(
        request.tapeInBlock
            ? moveTag(builder,
                      builder.CreateAlignedLoad(pointer, tape, Align(1)), -1)
            : tape);
    if (request.tapeInBlock && !request.keepTape)
      emptyBlock(builder, tape);
  }
  auto *type = FunctionType::get(
      packTypes(call.getContext(), to_vector(make_first_range(outputs))),
      map_to_vector(inputs, [](Value *input) { return input->getType(); }),
      /*isVarArg=*/false);
  bool mayUnwind = !adapter->doesNotThrow() && !request.callee->doesNotThrow();
  Value *results =
      builder.call(lowering.addStub(stub, type, mayUnwind), inputs);
  for (auto [index, output] : enumerate(outputs)) {
    Value *result = outputs.size() == 1
                        ? results
                        : builder.CreateExtractValue(results, index);
    if (request.mode == Mode::Record && request.tapeInBlock && index == 0)
      result = moveTag(builder, result, 1);
    builder.storeMembers(result, output.second);
  }
}

void AdapterBuilder::returnMembers() {
  Type *declared = getResultType(*adapter);
  if (adapter->hasStructRetAttr() && buffer != adapter->getArg(0))
    builder.CreateMemCpy(
        adapter->getArg(0), Align(1), buffer, Align(1),
        builder.layout.getTypeAllocSize(declared).getFixedValue());
  if (adapter->getReturnType()->isVoidTy())
    builder.CreateRetVoid();
  else
    builder.CreateRet(builder.reorder(
        builder.CreateLoad(matchRegisters(declared, members), buffer),
        declared));
}

void RequestLowering::lowerDerivative(CallBase &call, StringRef entryPoint,
                                      ArrayRef<Request> requests) {
  Function *adapter = createAdapter(call);
  HelperBuilder builder(adapter);
  for (const Request &request : requests.drop_back()) {
    auto *match = BasicBlock::Create(call.getContext(), "", adapter);
    auto *next = BasicBlock::Create(call.getContext(), "", adapter);
    Value *chosen = convert(builder, adapter->getArg(getCalleeIndex(call)),
                            builder.getPtrTy());
    builder.CreateCondBr(builder.CreateICmpEQ(chosen, request.callee), match,
                         next);
    builder.SetInsertPoint(match);
    AdapterBuilder(*this, builder, call, request).emit();
    builder.SetInsertPoint(next);
  }
  AdapterBuilder(*this, builder, call, requests.back()).emit();
  countOrderIn(*adapter);
  if (program.options.phase == Options::Phase::BeforeLink)
    program.repeats.push_back(
        {adapter, createRepeat(program, call, *adapter, entryPoint, requests)});
  redirect(call, adapter);
}

void RequestLowering::lowerFreeCaches(CallBase &call) {
  Function *adapter = createAdapter(call);
  HelperBuilder builder(adapter);
  auto *release = BasicBlock::Create(call.getContext(), "", adapter);
  auto *done = BasicBlock::Create(call.getContext(), "", adapter);
  Value *handle = adapter->getArg(0);
  builder.CreateCondBr(builder.CreateIsNull(handle), done, release);

  builder.SetInsertPoint(release);
  Type *pointer = builder.getPtrTy();
  Value *first = builder.CreateAlignedLoad(pointer, handle, Align(1));
  Value *isBlock = builder.CreateTrunc(
      builder.CreatePtrToInt(first, builder.getInt64Ty()), builder.getInt1Ty());
  Value *tape =
      builder.CreateSelect(isBlock, moveTag(builder, first, -1), handle);
  emptyBlock(builder, builder.CreateSelect(isBlock, handle,
                                           builder.createSlot(pointer)));
  builder.call(addStub({nullptr, Site::of(call), Mode::Release},
                       FunctionType::get(builder.getVoidTy(), pointer, false),
                       /*mayUnwind=*/false),
               tape);
  builder.CreateBr(done);
  builder.SetInsertPoint(done);
  returnZero(builder);
  redirect(call, adapter);
}

void RequestLowering::lowerTrim(CallBase &call) {
  Function *adapter = createAdapter(call);
  HelperBuilder builder(adapter);
  builder.call(addStub({nullptr, Site::of(call), Mode::Trim},
                       FunctionType::get(builder.getVoidTy(), false),
                       /*mayUnwind=*/false),
               {});
  returnZero(builder);
  redirect(call, adapter);
}

/// The attribute tells a later LTO link.
static void markInactive(Program &program, Function &adapter) {
  program.annotations[&adapter].inactive = true;
  adapter.addFnAttr("enzyme_inactive");
}

LogicalResult RequestLowering::lowerInactiveCall(CallBase &call,
                                                 Function &callee) {
  SmallVector<unsigned> operands = to_vector(seq<unsigned>(call.arg_size()));
  operands.erase(operands.begin() + getCalleeIndex(call));
  auto matches = [&](unsigned index, Type *type) {
    Value *operand = call.getArgOperand(index);
    return operand->getType() == type ||
           (operand->getType()->isIntegerTy() && type->isIntegerTy()) ||
           (operand->getType()->isDoubleTy() && type->isFloatTy());
  };
  ArrayRef<Type *> types = callee.getFunctionType()->params();
  if (!std::equal(operands.begin(), operands.end(), types.begin(), types.end(),
                  matches) ||
      (!call.use_empty() && call.getType() != callee.getReturnType()))
    return program.error(Site::of(call),
                         "the arguments and result of __enzyme_call_inactive "
                         "must be those of '" +
                             getSourceName(callee) + "'");

  Function *adapter = createAdapter(call);
  HelperBuilder builder(adapter);
  SmallVector<Value *> arguments;
  for (auto [index, type] : zip(operands, types))
    arguments.push_back(convert(builder, adapter->getArg(index), type));
  Value *result = builder.call(&callee, arguments);
  if (call.use_empty())
    returnZero(builder);
  else
    builder.CreateRet(result);
  markInactive(program, *adapter);
  redirect(call, adapter);
  return success();
}

void RequestLowering::lowerStopGradient(CallBase &call) {
  Function *adapter = createAdapter(call);
  HelperBuilder(adapter).CreateRet(adapter->getArg(0));
  markInactive(program, *adapter);
  redirect(call, adapter);
}

void RequestLowering::lowerToFailure(CallBase &call) {
  Function *adapter = createAdapter(call);
  HelperBuilder builder(adapter);
  std::string text = "error: '" + getSourceName(*call.getFunction()) +
                     "' requests a derivative of its arguments, so it must be "
                     "called directly, from the file that defines it\n";
  Module &module = program.module;
  Type *size = builder.getIntPtrTy(builder.layout);
  builder.CreateCall(module.getOrInsertFunction("write", size,
                                                builder.getInt32Ty(),
                                                builder.getPtrTy(), size),
                     {builder.getInt32(2), builder.CreateGlobalString(text),
                      ConstantInt::get(size, text.size())});
  builder.CreateCall(module.getOrInsertFunction("abort", builder.getVoidTy()));
  builder.CreateUnreachable();
  redirect(call, adapter);
}

} // namespace llvm::ad
