// Finding a request's function and markers behind stack slots and wrappers.

#include "Request.h"
#include "Simplify.h"

#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace llvm::ad {

/// Bounds the walks, which unreachable code could send in circles.
static constexpr unsigned maxDepth = 16;

std::string getMarkerName(const Value *value) {
  auto *global = dyn_cast<GlobalVariable>(value);
  if (!global || !global->getValueType()->isIntegerTy() ||
      !global->getName().contains("enzyme_"))
    return "";
  // Drop a namespace, and the suffix that tells linked statics apart.
  std::string source = getSourceName(*global);
  StringRef name = source;
  if (name.contains("::"))
    name = name.rsplit("::").second;
  name = name.take_while([](char c) { return isAlnum(c) || c == '_'; });
  return name.starts_with("enzyme_") ? name.str() : "";
}

/// The one value that is ever stored in a slot that does not escape.
static Value *getOnlyValue(AllocaInst &slot) {
  Value *stored = nullptr;
  for (User *user : slot.users()) {
    if (isa<LoadInst, LifetimeIntrinsic>(user))
      continue;
    auto *store = dyn_cast<StoreInst>(user);
    if (!store || store->getValueOperand() == &slot || stored)
      return nullptr;
    stored = store->getValueOperand();
  }
  return stored;
}

static Value *trace(Value *value, unsigned depth);

static Value *traceLoad(LoadInst &load, unsigned depth) {
  Value *address = trace(load.getPointerOperand(), depth);
  if (!getMarkerName(address).empty())
    return address;
  if (auto *slot = dyn_cast<AllocaInst>(address)) {
    Value *stored = getOnlyValue(*slot);
    return stored && stored->getType() == load.getType() ? stored : nullptr;
  }
  // Each run has to read a volatile number for itself.
  if (load.isVolatile() && load.getType()->isIntegerTy())
    return nullptr;
  const DataLayout &layout = load.getDataLayout();
  auto *global = dyn_cast<GlobalVariable>(address);
  if (global && global->hasLocalLinkage() &&
      all_of(global->users(), IsaPred<LoadInst>))
    return ConstantFoldLoadFromConst(global->getInitializer(), load.getType(),
                                     layout);
  auto *constant = dyn_cast<Constant>(address);
  return constant && constant->getType()->isPointerTy()
             ? ConstantFoldLoadFromConstPtr(constant, load.getType(), layout)
             : nullptr;
}

static Value *trace(Value *value, unsigned depth) {
  value = value->stripPointerCastsAndAliases();
  if (depth++ == maxDepth)
    return value;
  if (auto *load = dyn_cast<LoadInst>(value)) {
    Value *loaded = traceLoad(*load, depth);
    return loaded ? trace(loaded, depth) : value;
  }
  if (auto *conversion = dyn_cast<Operator>(value);
      conversion && Instruction::isCast(conversion->getOpcode())) {
    Value *source = trace(conversion->getOperand(0), depth);
    if (isa<GlobalValue>(source))
      return source;
    if (isa<ConstantInt>(source) && isa<Instruction>(value))
      if (Constant *folded = ConstantFoldCastOperand(
              conversion->getOpcode(), cast<Constant>(source), value->getType(),
              cast<Instruction>(value)->getDataLayout()))
        return folded;
  }
  return value;
}

Value *trace(Value *value) { return trace(value, 0); }

SmallVector<Function *> traceFunctions(Value *value) {
  SmallVector<Function *> functions;
  SetVector<Value *> choices;
  choices.insert(trace(value));
  for (unsigned next = 0; next < choices.size(); ++next) {
    Value *choice = choices[next];
    if (auto *function = dyn_cast<Function>(choice)) {
      functions.push_back(function);
    } else if (auto *select = dyn_cast<SelectInst>(choice)) {
      choices.insert(trace(select->getTrueValue()));
      choices.insert(trace(select->getFalseValue()));
    } else if (auto *phi = dyn_cast<PHINode>(choice)) {
      for (Value *incoming : phi->incoming_values())
        choices.insert(trace(incoming));
    } else if (!isa<UndefValue, ConstantPointerNull>(choice)) {
      return {};
    }
  }
  return functions;
}

static SmallVector<CallBase *> getDirectCalls(Function &function) {
  SmallVector<CallBase *> calls;
  for (Use &use : function.uses())
    if (auto *call = dyn_cast<CallBase>(use.getUser());
        call && call->isCallee(&use) && call->getCalledFunction())
      calls.push_back(call);
  return calls;
}

static bool isPassedMarker(Value *value, unsigned depth) {
  value = trace(value);
  auto *argument = dyn_cast<Argument>(value);
  if (!argument)
    return depth > 0 && !getMarkerName(value).empty();
  return depth < 4 &&
         any_of(
             getDirectCalls(*argument->getParent()),
             [&](CallBase *call) {
               return isPassedMarker(call->getArgOperand(argument->getArgNo()),
                                     depth + 1);
             });
}

bool RequestExposer::receivesMarker(CallBase &call) {
  return any_of(call.args(),
                [](Value *operand) { return isPassedMarker(operand, 0); });
}

namespace {
/// What the operands that may be a function or a marker are computed from.
struct Sources {
  explicit Sources(CallBase &request) {
    Value *callee = request.getArgOperand(getCalleeIndex(request));
    if (traceFunctions(callee).empty())
      values.insert(callee);
    else
      for (Value *operand : request.args())
        if (operand->getType()->isIntegerTy() || isPassedMarker(operand, 0))
          values.insert(operand);
    for (unsigned next = 0; next < values.size(); ++next)
      visit(values[next]);
    calls.remove(&request);
  }

  void visit(Value *value) {
    hasArgument |= isa<Argument>(value);
    if (auto *call = dyn_cast<CallBase>(value))
      calls.insert(call);
    else if (auto *slot = dyn_cast<AllocaInst>(value))
      visitWriters(slot);
    else if (auto *instruction = dyn_cast<Instruction>(value))
      values.insert_range(instruction->operand_values());
  }

  void visitWriters(Value *address) {
    for (User *user : address->users()) {
      if (isa<GetElementPtrInst>(user))
        visitWriters(user);
      else if (isa<StoreInst, MemTransferInst>(user))
        values.insert_range(user->operand_values());
      else if (auto *call = dyn_cast<CallBase>(user))
        calls.insert(call);
    }
  }

  SetVector<Value *> values;
  SetVector<CallBase *> calls;
  bool hasArgument = false;
};
} // namespace

static bool inlineCall(Program &program, CallBase &call) {
  Function *callee = call.getCalledFunction();
  InlineFunctionInfo info;
  return callee && !callee->isDeclaration() && callee != call.getFunction() &&
         !program.annotations.contains(callee) &&
         !program.helpers.contains(callee) &&
         InlineFunction(call, info).isSuccess();
}

bool RequestExposer::inlineIntoCallers(CallBase &call) {
  Function *wrapper = call.getFunction();
  bool inlined = false;
  for (CallBase *use : getDirectCalls(*wrapper)) {
    promoted.erase(use->getFunction());
    inlined |= inlineCall(program, *use);
  }
  return inlined;
}

bool RequestExposer::inlineIfAsked(Function &wrapper) {
  if (!wrapper.hasFnAttribute(Attribute::AlwaysInline))
    return false;
  SetVector<Function *> callers;
  for (CallBase *use : getDirectCalls(wrapper))
    if (Function *caller = use->getFunction(); inlineCall(program, *use))
      callers.insert(caller);
  for (Function *caller : callers)
    Simplifier().promote(*caller);
  if (!callers.empty() && wrapper.isDiscardableIfUnused() &&
      wrapper.use_empty())
    wrapper.eraseFromParent();
  return !callers.empty();
}

bool RequestExposer::expose(CallBase &call) {
  Function *host = call.getFunction();
  if (call.arg_size() <= getCalleeIndex(call))
    return false;
  if (promoted.insert(host).second) {
    Simplifier().promote(*host);
    return true;
  }

  Sources sources(call);
  bool inlined = false;
  for (CallBase *source : sources.calls)
    inlined |= inlineCall(program, *source);
  if (inlined) {
    promoted.erase(host);
    return true;
  }

  if (!sources.hasArgument)
    return false;
  bool isDead = host->isDiscardableIfUnused() && host->use_empty();
  if (!inlineIntoCallers(call) && !isDead && !spent.contains(host))
    return false;
  // Every caller in sight now has its own copy of the request.
  spent.insert(host);
  lowering.lowerToFailure(call);
  return true;
}

} // namespace llvm::ad
