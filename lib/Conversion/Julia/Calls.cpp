// Julia's calls of C and of its runtime. Those with a rule become direct; the
// rest run as they are, behind a check that no active data reaches them.

#include "Steps.h"

#include "Rules/KnownFunctions.h"
#include "llvm/IR/DebugInfoMetadata.h"

namespace llvm::ad::julia {
namespace {

class CallResolver {
public:
  explicit CallResolver(Module &module) : module(module) {}

  void resolve(CallBase &call);
  /// Whether code that we cannot see gives us objects.
  bool receivesObjects = false;

private:
  void resolveBoxedCall(CallBase &call, unsigned leading);
  void resolveIndirectCall(CallBase &call);
  void rehearse(InvokeInst &invoke);
  void guard(CallBase &call, StringRef name, ArrayRef<Value *> operands);
  Function *createWrapper(Type *result, ArrayRef<Value *> operands);

  Module &module;
};

} // namespace

static void markUnknown(Function &function) {
  function.addFnAttr("enzyme_inactive");
  // With this, a body is not looked at.
  function.addFnAttr("enzyme_math", native);
}

/// The name of the C function that a `ccall` reaches through a stub, if any.
static StringRef getStubName(CallBase &call) {
  auto *load = dyn_cast<LoadInst>(call.getCalledOperand());
  auto *stub =
      load ? dyn_cast<GlobalVariable>(load->getPointerOperand()) : nullptr;
  return stub ? stub->getAttribute("julia.fname").getValueAsString() : "";
}

/// `file:line: problem`, and a note for each call on one way that leads there.
static std::string locate(Instruction &start, const Twine &problem) {
  std::string text;
  raw_string_ostream stream(text);
  SmallPtrSet<Function *, 8> seen;
  for (Instruction *at = &start; at;) {
    for (DILocation *place = at->getDebugLoc().get(); place;
         place = place->getInlinedAt()) {
      bool isFirst = text.empty();
      stream << place->getFilename() << ':' << place->getLine() << ": "
             << (isFirst ? problem.str() : "note: reached from here") << '\n';
    }
    Function *function = at->getFunction();
    seen.insert(function);
    at = nullptr;
    for (User *user : function->users())
      if (auto *call = dyn_cast<CallBase>(user);
          call && !seen.contains(call->getFunction()))
        at = call;
  }
  return text.empty() ? problem.str() : text;
}

void CallResolver::guard(CallBase &call, StringRef name,
                         ArrayRef<Value *> operands) {
  if (isa<UnreachableInst>(call.getParent()->getTerminator()) ||
      call.doesNotReturn())
    return;
  IRBuilder<> builder(&call);
  // The package puts an object that explains it before each dynamic call.
  Value *callee = name == "ijl_apply_generic"
                      ? operands.front()
                      : Constant::getNullValue(builder.getPtrTy());
  SmallVector<Value *> checked = filter_to_vector(operands, [](Value *each) {
    return !isa<Constant>(each) && (each->getType()->isPointerTy() ||
                                    each->getType()->isFPOrFPVectorTy());
  });
  for (Value *operand : operands)
    if (operand->getType()->isAggregateType())
      for (unsigned i = 0;
           ExtractValueInst::getIndexedType(operand->getType(), i); ++i)
        checked.push_back(builder.CreateExtractValue(operand, i));
  if (checked.empty())
    return;
  bool isRuntime = name.starts_with("ijl_") || name.starts_with("jl_");
  std::string message = locate(
      call,
      "active data reaches " +
          (name.empty() ? "a call of a C function pointer" : "`" + name + "`") +
          (isRuntime ? " in Julia's runtime, which has no derivative. Make the "
                       "types of its operands known to inference, "
                     : ", which is not Julia code and has no derivative. Write "
                       "it in Julia, ") +
          "give the caller a custom rule, or mark it with MLIRAD.inactive.");
  checked.insert(checked.begin(),
                 {callee, builder.CreateGlobalString(message)});
  FunctionCallee checker = module.getOrInsertFunction(
      check, FunctionType::get(builder.getVoidTy(),
                               {builder.getPtrTy(), builder.getPtrTy()}, true));
  cast<Function>(checker.getCallee())->setDoesNotThrow();
  builder.CreateCall(checker, checked);
}

Function *CallResolver::createWrapper(Type *result,
                                      ArrayRef<Value *> operands) {
  auto types = map_to_vector(operands, [](Value *v) { return v->getType(); });
  Function *wrapper =
      Function::Create(FunctionType::get(result, types, false),
                       GlobalValue::InternalLinkage, "call", module);
  BasicBlock::Create(module.getContext(), "", wrapper);
  return wrapper;
}

/// `julia.call(callee, f, args...)` stands for `callee(f, array, count)`.
/// `julia.call2` has another operand before `f`, which goes last.
void CallResolver::resolveBoxedCall(CallBase &call, unsigned leading) {
  SmallVector<Value *> operands(call.args());
  auto *callee = dyn_cast<Function>(operands.front());
  Function *wrapper = createWrapper(call.getType(), operands);
  IRBuilder<> builder(&wrapper->getEntryBlock());
  SmallVector<Value *> own(make_pointer_range(wrapper->args()));
  ArrayRef<Value *> listed = ArrayRef(own).drop_front(1 + leading);
  Value *array =
      builder.CreateAlloca(ArrayType::get(builder.getPtrTy(), listed.size()));
  for (auto [index, argument] : enumerate(listed))
    builder.CreateStore(
        argument, builder.CreateConstGEP1_32(builder.getPtrTy(), array, index));
  SmallVector<Value *> passed{own[leading], array,
                              builder.getInt32(listed.size())};
  if (leading == 2)
    passed.push_back(own[1]);
  auto types = map_to_vector(passed, [](Value *v) { return v->getType(); });
  builder.CreateRet(
      builder.CreateCall(FunctionType::get(call.getType(), types, false),
                         callee ? callee : own.front(), passed));

  StringRef name = callee ? callee->getName() : "";
  // Such a stub hands its array to the runtime. The array may have a shadow
  // though none of its members is active, so they are checked here.
  if (name.starts_with("tojlinvoke"))
    name = "ijl_invoke";
  if (callee && !callee->isDeclaration() && name != "ijl_invoke") {
    // The address must not look like that of a callback.
    operands.front() = Constant::getNullValue(builder.getPtrTy());
  } else if (mlir::ad::isKnownFunction(name)) {
    wrapper->addFnAttr("enzyme_math", native);
  } else {
    markUnknown(*wrapper);
    guard(call, name, ArrayRef(operands).drop_front());
  }
  replaceCall(call, wrapper, operands);
}

void CallResolver::resolveIndirectCall(CallBase &call) {
  StringRef name = getStubName(call);
  if (mlir::ad::isKnownFunction(name)) {
    call.setCalledFunction(
        module.getOrInsertFunction(name, call.getFunctionType()));
    return;
  }
  SmallVector<Value *> operands(call.args());
  guard(call, name, operands);
  operands.push_back(call.getCalledOperand());
  Function *wrapper = createWrapper(call.getType(), operands);
  markUnknown(*wrapper);
  IRBuilder<> builder(&wrapper->getEntryBlock());
  SmallVector<Value *> own(make_pointer_range(wrapper->args()));
  Value *callee = own.pop_back_val();
  CallInst *inner = builder.CreateCall(call.getFunctionType(), callee, own);
  inner->setAttributes(call.getAttributes());
  inner->setCallingConv(call.getCallingConv());
  call.getType()->isVoidTy() ? builder.CreateRetVoid()
                             : builder.CreateRet(inner);
  replaceCall(call, wrapper, operands);
}

/// A call that unwinds must have no derivative. So a function of numbers first
/// runs without one, to see whether it throws.
void CallResolver::rehearse(InvokeInst &invoke) {
  SmallVector<Value *> operands(invoke.args());
  Function *callee = invoke.getCalledFunction();
  Function *wrapper = createWrapper(invoke.getType(), operands);
  wrapper->addFnAttr("enzyme_math", native);
  IRBuilder<> builder(&wrapper->getEntryBlock());
  builder.CreateRet(builder.CreateCall(
      callee, SmallVector<Value *>(make_pointer_range(wrapper->args()))));
  builder.SetInsertPoint(invoke.getNormalDest()->getFirstInsertionPt());
  builder.SetCurrentDebugLocation(invoke.getDebugLoc());
  CallInst *call = builder.CreateCall(callee, operands);
  call->setDoesNotThrow();
  invoke.replaceAllUsesWith(call);
  invoke.setCalledFunction(wrapper);
}

void CallResolver::resolve(CallBase &call) {
  if (call.isInlineAsm())
    return;
  auto *callee = dyn_cast<Function>(call.getCalledOperand());
  StringRef name = getCalleeName(call);
  bool isOurs = name.starts_with("__") || name.starts_with("llvm.") ||
                name.contains("pgcstack") || name.contains("jl_box_");
  bool isUnseen = !callee || callee->isDeclaration() ||
                  callee->hasFnAttribute("enzyme_math");
  receivesObjects |= !isOurs && isUnseen && call.getType()->isPointerTy() &&
                     !call.use_empty() &&
                     !isa<UnreachableInst>(call.getParent()->getTerminator());
  if (name == "julia.call" || name == "julia.call2") {
    resolveBoxedCall(call, name == "julia.call" ? 1 : 2);
  } else if (!callee) {
    resolveIndirectCall(call);
  } else if (isa<InvokeInst>(call) && call.getType()->isFloatingPointTy() &&
             callee->hasFnAttribute("enzyme_math") &&
             callee->getFnAttribute("enzyme_math").getValueAsString() !=
                 native) {
    rehearse(cast<InvokeInst>(call));
  } else if (callee->isDeclaration() && !name.starts_with("llvm.") &&
             !name.starts_with("__enzyme_") &&
             !mlir::ad::isKnownFunction(name)) {
    markUnknown(*callee);
    guard(call, name, SmallVector<Value *>(call.args()));
  }
}

/// The reverse sweep reads again what nothing has written since. It must not do
/// so from objects that may have been collected, and unknown code at the very
/// end rules it out.
static void addFence(Function &entry) {
  for (BasicBlock &block : entry)
    if (isa<ReturnInst>(block.getTerminator())) {
      IRBuilder<> builder(block.getTerminator());
      markUnknown(*createCall(builder, fence, builder.getVoidTy(), {},
                              MemoryEffects::unknown())
                       ->getCalledFunction());
    }
}

/// Adds the functions that are differentiated if `function` is.
static void addDifferentiated(Function &function,
                              SmallPtrSetImpl<Function *> &found) {
  if (function.hasFnAttribute("enzyme_math") || function.doesNotReturn() ||
      function.getName().starts_with("mlirad.exchange") ||
      !found.insert(&function).second)
    return;
  for (Instruction &instruction : instructions(function))
    for (Value *operand : instruction.operands())
      if (auto *callee = dyn_cast<Function>(operand))
        addDifferentiated(*callee, found);
}

void resolveCalls(Module &module) {
  Function &entry = *module.getFunction("mlirad.entry");
  SmallPtrSet<Function *, 32> differentiated;
  addDifferentiated(entry, differentiated);
  SmallVector<CallBase *> inside, outside;
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallBase>(&instruction);
          call && !call->isMustTailCall())
        (differentiated.contains(&function) ? inside : outside).push_back(call);
  CallResolver resolver(module);
  for (CallBase *call : inside)
    resolver.resolve(*call);
  if (resolver.receivesObjects)
    addFence(entry);
  for (CallBase *call : outside)
    resolver.resolve(*call);
}

} // namespace llvm::ad::julia
