// Finding the calls of Enzyme's entry points, and replacing each.

#include "Prepare.h"
#include "Request.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Local.h"

namespace llvm::ad {
namespace {

enum class Kind {
  Derivative,
  FreeCaches,
  Trim,
  CallInactive,
  StopGradient,
  TapeSize,
  IterationCount,
  /// Gives its first operand, if it has a result: a hint that we do not need.
  Hint,
  Refused,
};

struct EntryPoint {
  StringLiteral name;
  Kind kind;
  Mode mode = Mode::Forward;
};

constexpr EntryPoint entryPoints[] = {
    {"__enzyme_autodiff", Kind::Derivative, Mode::Reverse},
    {"__enzyme_fwddiff", Kind::Derivative, Mode::Forward},
    {"__enzyme_augmentfwd", Kind::Derivative, Mode::Record},
    {"__enzyme_reverse", Kind::Derivative, Mode::SplitReverse},
    {"__enzyme_fwdsplit", Kind::Derivative, Mode::SplitForward},
    {"__enzyme_free_caches", Kind::FreeCaches},
    {"__enzyme_ad_release_cache", Kind::Trim},
    {"__enzyme_call_inactive", Kind::CallInactive},
    {"__enzyme_ignore_derivatives", Kind::StopGradient},
    {"__enzyme_augmentsize", Kind::TapeSize},
    {"__enzyme_virtualreverse", Kind::Hint},
    {"__enzyme_double", Kind::Hint},
    {"__enzyme_float", Kind::Hint},
    {"__enzyme_integer", Kind::Hint},
    {"__enzyme_pointer", Kind::Hint},
    {"__enzyme_iter", Kind::IterationCount},
    {"__enzyme_batch", Kind::Refused},
    {"__enzyme_error_estimate", Kind::Refused},
    {"__enzyme_truncate", Kind::Refused},
    {"__enzyme_expand_mem_value", Kind::Refused},
    {"__enzyme_todense", Kind::Refused},
    {"__enzyme_trace", Kind::Refused},
    {"__enzyme_condition", Kind::Refused},
    {"__enzyme_likelihood", Kind::Refused},
    {"__enzyme_sample", Kind::Refused},
    {"__enzyme_observe", Kind::Refused},
};

struct EntryCall {
  CallBase *call;
  const EntryPoint *entry;
};

} // namespace

static const EntryPoint *getEntryPoint(const Value *callee) {
  auto *function = dyn_cast<Function>(callee);
  if (!function || !function->isDeclaration() ||
      !function->getName().contains("__enzyme_"))
    return nullptr;
  for (const EntryPoint &entry : entryPoints)
    if (function->getName().contains(entry.name))
      return &entry;
  return nullptr;
}

static SmallVector<EntryCall> findEntryCalls(Module &module) {
  SmallVector<EntryCall> calls;
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallBase>(&instruction))
        if (const EntryPoint *entry =
                getEntryPoint(trace(call->getCalledOperand())))
          calls.push_back({call, entry});
  return calls;
}

bool hasRequests(Module &module) {
  return any_of(module, [](Function &function) {
    return !function.use_empty() && getEntryPoint(&function);
  });
}

static void replaceCall(CallBase *call, Value *value) {
  if (auto *invoke = dyn_cast<InvokeInst>(call))
    call = changeToCall(invoke);
  if (value)
    call->replaceAllUsesWith(value);
  call->eraseFromParent();
}

static Expected<SmallVector<Function *>> getCallees(CallBase &call,
                                                    StringRef entry) {
  if (call.arg_size() <= getCalleeIndex(call))
    return createStringError("too few arguments: " + entry +
                             " takes a function first");
  SmallVector<Function *> callees =
      traceFunctions(call.getArgOperand(getCalleeIndex(call)));
  if (callees.empty())
    return createStringError(
        "the first argument of " + entry +
        " must be a function that is known at compile time; name it here, or "
        "differentiate a function that takes the pointer as an enzyme_const "
        "argument and calls it");
  return callees;
}

/// Gives a request for each function that the call may name.
static Expected<SmallVector<Request, 1>> parse(const EntryCall &found) {
  auto callees = getCallees(*found.call, found.entry->name);
  if (!callees)
    return callees.takeError();
  SmallVector<Request, 1> requests;
  for (Function *callee : *callees) {
    Expected<Request> request =
        parseRequest(*found.call, found.entry->mode, *callee);
    if (!request)
      return request.takeError();
    requests.push_back(std::move(*request));
  }
  return requests;
}

static bool isInSight(const EntryCall &found) {
  if (found.entry->kind == Kind::CallInactive)
    return !errorToBool(getCallees(*found.call, "").takeError());
  return found.entry->kind != Kind::Derivative ||
         (!errorToBool(parse(found).takeError()) &&
          !RequestExposer::receivesMarker(*found.call));
}

bool needsOtherFiles(Program &program) {
  auto isMissing = [&](Function *callee) {
    return reachesUnknownCode(program, *callee);
  };
  return any_of(findEntryCalls(program.module), [&](const EntryCall &found) {
    if (found.entry->kind != Kind::Derivative)
      return false;
    auto callees = getCallees(*found.call, "");
    if (callees)
      return any_of(*callees, isMissing);
    consumeError(callees.takeError());
    return true;
  });
}

/// Replaces the calls that are no more than a value.
static void foldValues(Program &program) {
  for (auto [call, entry] : findEntryCalls(program.module)) {
    Type *type = call->getType();
    if (entry->kind == Kind::IterationCount && type->isIntegerTy() &&
        call->arg_size() == 2 && all_of(call->args(), [](Value *operand) {
          return operand->getType()->isIntegerTy();
        }))
      replaceCall(call, createIterationCount(*call));
    if (entry->kind != Kind::TapeSize && entry->kind != Kind::Hint)
      continue;
    if (call->use_empty())
      replaceCall(call, nullptr);
    else if (entry->kind == Kind::TapeSize && type->isIntegerTy())
      replaceCall(call, ConstantInt::get(type, tapeBlockSize));
    else if (entry->kind == Kind::Hint && !call->arg_empty() &&
             call->getArgOperand(0)->getType() == type)
      replaceCall(call, call->getArgOperand(0));
  }
}

static LogicalResult lower(Program &program, RequestLowering &lowering,
                           const EntryCall &found) {
  CallBase &call = *found.call;
  StringRef name = found.entry->name;
  Site site = Site::of(call);
  Type *first = call.arg_empty() ? nullptr : call.getArgOperand(0)->getType();
  switch (found.entry->kind) {
  case Kind::Derivative: {
    auto requests = parse(found);
    if (!requests)
      return program.error(site, toString(requests.takeError()));
    lowering.lowerDerivative(call, name, *requests);
    return success();
  }
  case Kind::CallInactive: {
    auto callees = getCallees(call, name);
    if (!callees)
      return program.error(site, toString(callees.takeError()));
    if (callees->size() > 1)
      return program.error(site, name + " takes one function, not a choice");
    return lowering.lowerInactiveCall(call, *callees->front());
  }
  case Kind::FreeCaches:
    if (call.arg_size() != 1 || !first->isPointerTy())
      return program.error(site, name + " takes one argument, the tape");
    lowering.lowerFreeCaches(call);
    return success();
  case Kind::Trim:
    lowering.lowerTrim(call);
    return success();
  case Kind::StopGradient:
    if (call.arg_size() != 1 || first != call.getType())
      return program.error(site, name + " takes one scalar and returns it");
    lowering.lowerStopGradient(call);
    return success();
  case Kind::TapeSize:
    return program.error(site, name + " must return an integer");
  case Kind::IterationCount:
    return program.error(site, name + " takes two integers and returns one");
  case Kind::Hint:
    return program.error(site,
                         name + " must return the type of its first argument");
  case Kind::Refused:
    break;
  }
  return program.error(site, name + " is not supported: it is an extension of "
                                    "Enzyme that is not differentiation");
}

LogicalResult lowerRequests(Program &program) {
  foldValues(program);

  // Each round looks through one more layer of wrappers.
  constexpr unsigned maxRounds = 48;
  RequestLowering lowering(program);
  RequestExposer exposer(program, lowering);
  bool changed = true;
  for (unsigned round = 0; changed && round < maxRounds; ++round) {
    SetVector<Function *> hosts;
    for (const EntryCall &found : findEntryCalls(program.module))
      hosts.insert(found.call->getFunction());
    changed = false;
    for (Function *host : hosts)
      changed |= exposer.inlineIfAsked(*host);
  }
  changed = true;
  for (unsigned round = 0; changed && round < maxRounds; ++round) {
    SmallVector<std::pair<WeakVH, const EntryPoint *>> hidden;
    for (const EntryCall &found : findEntryCalls(program.module))
      if (!isInSight(found))
        hidden.push_back({found.call, found.entry});
    changed = false;
    for (auto &[handle, entry] : hidden)
      if (auto *call = cast_or_null<CallBase>(handle))
        changed |= isInSight({call, entry}) || exposer.expose(*call);
  }

  for (const EntryCall &found : findEntryCalls(program.module)) {
    // Nothing calls a twin, so a wrapper's twin never learns its arguments.
    if (program.twins.contains(found.call->getFunction()) && !isInSight(found))
      lowering.lowerToFailure(*found.call);
    else
      (void)lower(program, lowering, found);
  }
  return failure(program.hadError);
}

void defineMarkers(Module &module) {
  for (GlobalVariable &global : module.globals()) {
    if (!global.isDeclaration() || global.use_empty() ||
        !isKnownMarker(getMarkerName(&global)))
      continue;
    global.setInitializer(Constant::getNullValue(global.getValueType()));
    global.setLinkage(GlobalValue::WeakAnyLinkage);
  }
}

} // namespace llvm::ad
