// Copying what the requests reach, and simplifying it the same way at every -O.

#include "Prepare.h"

#include "ABI.h"
#include "Copier.h"
#include "HugeFunctions.h"
#include "OpenMP.h"
#include "RustLibrary.h"
#include "Simplify.h"

#include "Analysis/Tables.h"
#include "Conversion/Limits.h"
#include "Rules/KnownFunctions.h"
#include "Rules/RustFunctions.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Transforms/Utils/BuildLibCalls.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace llvm::ad {
namespace attr = mlir::ad::attr;
namespace {

class Preparer {
public:
  explicit Preparer(Program &program)
      : program(program),
        result{std::make_unique<Module>("ad", program.module.getContext())},
        copier(program, *result.module),
        libraryImpl(program.module.getTargetTriple()), library(libraryImpl) {}

  Prepared run();

private:
  Function *getBody(Function &original);
  Function *getCopy(Function &body);
  void applyAnnotations(Function &copy);
  bool shouldInline(Function &caller, unsigned callerSize, Function &callee);
  void inlineCalls(Function &copy, ArrayRef<CallBase *> calls);
  bool resolveCalls(Function &copy, bool mayInline);
  void settle(Function &copy);
  void complete(Function &copy);
  void linkSymbol(GlobalValue &from, StringRef name, Function *body);
  void addCallTargets(FunctionType *type);
  void describe(GlobalValue &declaration);
  void describePointees(GlobalVariable &original, GlobalValue &declaration);
  void choosePersonality();
  void eraseUnused();

  Program &program;
  Prepared result;
  Copier copier;
  Simplifier simplifier;
  TargetLibraryInfoImpl libraryImpl;
  TargetLibraryInfo library;
  MapVector<Function *, Function *> copies;
  /// The copies and declarations that go to MLIR.
  SetVector<GlobalValue *> live;
  SmallPtrSet<FunctionType *, 4> indirectTypes;
  SmallPtrSet<Function *, 8> standIns;
  /// The functions in each copy that use more of the instruction set than a
  /// requester. They count only if the copy is not dead code.
  DenseMap<Function *, SetVector<Function *>> featureSources;
  /// The sizes of the copies that may be inlined: those that are finished, and
  /// neither inactive nor recursive.
  DenseMap<Function *, unsigned> sizes;
  /// The instructions that inlining may still add. Each copy brings some more.
  size_t allowance = 100000;
  /// The copies that are being made, each for a call in the one before.
  unsigned depth = 0;
  /// A copy has been refused, and is not fit to be simplified.
  bool isTooDeep = false;
};

} // namespace

static SmallVector<CallBase *> getDifferentiatedCalls(Function &function) {
  BlockSet returning = getReturningBlocks(function);
  SmallVector<CallBase *> calls;
  for (Instruction &instruction : instructions(function))
    if (auto *call = dyn_cast<CallBase>(&instruction);
        call && returning.contains(call->getParent()) && !call->isInlineAsm())
      calls.push_back(call);
  return calls;
}

static bool needsMoreFeatures(const Function &function, const Function &host) {
  auto getFeatures = [](const Function &of) {
    return split(of.getFnAttribute("target-features").getValueAsString(), ',');
  };
  if (function.getFnAttribute("target-features") ==
      host.getFnAttribute("target-features"))
    return false;
  return any_of(getFeatures(function), [&](StringRef feature) {
    return feature.starts_with("+") &&
           !is_contained(getFeatures(host), feature);
  });
}

/// A test such as whether two types are one, which may well be a constant.
static bool isPredicate(const CallBase *call) {
  return call->arg_empty() && call->getType()->isIntegerTy(1);
}

static bool hasAsmGoto(Function &function) {
  return any_of(instructions(function), IsaPred<CallBrInst>);
}

/// The function to copy in place of `original`, or null to leave a declaration.
Function *Preparer::getBody(Function &original) {
  if (Function *body = program.annotations.lookup(&original).body)
    return body;
  if (program.annotations.lookup(&original).replacesBody() ||
      isLibraryFunction(original))
    return nullptr;
  if (Function *model = program.modelled.lookup(&original);
      model && !original.isVarArg())
    return model;
  if (program.twinOf.contains(&original))
    return &original;
  if (original.isDeclaration())
    return program.annotations.contains(&original)
               ? nullptr
               : getModel(program, original);
  if (GlobalValue::isInterposableLinkage(original.getLinkage()) ||
      original.hasFnAttribute(Attribute::Naked) || hasAsmGoto(original))
    return nullptr;
  return &original;
}

/// The library function that Clang wrote as this intrinsic, if the module has
/// it.
static Function *getSpelledFunction(IntrinsicInst &call, Module &module) {
  StringRef name =
      Intrinsic::getBaseName(call.getIntrinsicID()).rsplit('.').second;
  for (StringRef suffix : {"", "f", "l"})
    if (Function *function = module.getFunction((name + suffix).str());
        function && function->getFunctionType() == call.getFunctionType())
      return function;
  return nullptr;
}

/// Keeps simplification and intrinsics from bypassing what the user has said.
void Preparer::applyAnnotations(Function &copy) {
  if (program.annotations.empty())
    return;
  for (Instruction &instruction : instructions(copy)) {
    if (auto *load = dyn_cast<LoadInst>(&instruction)) {
      Value *object = getUnderlyingObject(load->getPointerOperand());
      if (program.annotations.lookup(copier.getOriginal(object)).inactive)
        pinLoad(*load);
    } else if (auto *call = dyn_cast<IntrinsicInst>(&instruction)) {
      Function *function = getSpelledFunction(*call, program.module);
      if (function && program.annotations.contains(function))
        call->setCalledOperand(copier.declare(function));
    } else if (auto *call = dyn_cast<CallBase>(&instruction);
               call &&
               program.annotations
                       .lookup(copier.getOriginal(call->getCalledOperand()))
                       .like == mlir::ad::checkpointFunction) {
      // Rotating or unrolling its loop would move it to the one around that.
      call->setCannotDuplicate();
      call->setDoesNotThrow();
      call->setMemoryEffects(MemoryEffects::inaccessibleMemOnly());
    }
  }
}

Function *Preparer::getCopy(Function &body) {
  if (Function *known = copies.lookup(&body))
    return known;
  Function &source = *program.twinOf.lookup_or(&body, &body);
  expandComputedGotos(source);
  Function *copy = copier.copy(source);
  copies[&body] = copy;
  if (!program.helpers.contains(&body) &&
      any_of(program.stubs, [&](Stub &stub) {
        return needsMoreFeatures(body, *stub.declaration);
      }))
    featureSources[copy].insert(&body);
  result.facts[copy->getName()].strings.push_back(
      {attr::sourceName, copy->getSubprogram()->getName().str()});

  if (copy->size() > mlir::ad::maxLoopNesting &&
      getLoopDepth(*copy) > mlir::ad::maxLoopNesting) {
    (void)program.error(Site{&body}, mlir::ad::describeDeepNesting());
    isTooDeep = true;
    return copy;
  }

  constexpr size_t allowancePerInstruction = 4;
  allowance += allowancePerInstruction * copy->getInstructionCount();
  SaveAndRestore deeper(depth, depth + 1);
  simplifier.begin(*copy);
  applyAnnotations(*copy);
  simplifier.promote(*copy);
  disableZeroTests(body, *copy);
  expandOpenMPCalls(*copy, program, copier);
  settle(*copy);
  simplifyTeams(*copy, program, copier);
  if (none_of(instructions(*copy), [](Instruction &instruction) {
        return instruction.mayThrow(/*IncludePhaseOneUnwind=*/true);
      }))
    copy->setDoesNotThrow();

  bool isRecursive = any_of(copy->users(), [&](User *user) {
    return cast<Instruction>(user)->getFunction() == copy;
  });
  if (program.annotations.lookup(&body).inactive)
    result.facts[copy->getName()].flags.push_back(attr::inactive);
  else if (!isRecursive && isInlineViable(*copy).isSuccess())
    sizes[copy] = copy->getInstructionCount();
  return copy;
}

static bool hasLoop(const Function &function) {
  SmallVector<std::pair<const BasicBlock *, const BasicBlock *>> backEdges;
  FindFunctionBackedges(function, backEdges);
  return !backEdges.empty();
}

/// Generous, because analysis and tape planning see more in inlined code.
bool Preparer::shouldInline(Function &caller, unsigned callerSize,
                            Function &callee) {
  constexpr unsigned tinyCallee = 40, maxCallee = 1500, maxCaller = 8000;
  if (!sizes.contains(&callee) ||
      (featureSources.contains(&callee) && !featureSources.contains(&caller)))
    return false;
  unsigned size = sizes.lookup(&callee);
  // Later stages take no variadic functions.
  if (callee.isVarArg() ||
      (size <= tinyCallee && (callerSize <= maxCaller || !hasLoop(callee))))
    return true;
  // A chain of calls would be copied anew into each of its links.
  return size <= allowance &&
         (callerSize <= tinyCallee ||
          (size <= maxCallee && size + callerSize <= maxCaller));
}

void Preparer::inlineCalls(Function &copy, ArrayRef<CallBase *> calls) {
  SmallVector<CallBase *> chosen;
  unsigned size = copy.getInstructionCount();
  for (CallBase *call : calls) {
    Function *callee = call->getCalledFunction();
    if (startsTeam(*call) || !shouldInline(copy, size, *callee))
      continue;
    chosen.push_back(call);
    size += sizes.lookup(callee);
    allowance -= std::min<size_t>(allowance, sizes.lookup(callee));
    for (Function *source : featureSources.lookup(callee))
      featureSources[&copy].insert(source);
  }
  // Each moves the rest of its block, which is short if the last goes first.
  for (CallBase *call : reverse(chosen)) {
    InlineFunctionInfo info;
    (void)InlineFunction(*call, info);
  }
}

/// A call through a declaration without a prototype has a type of its own.
static bool matchPrototype(CallBase &call, Function &callee) {
  FunctionType *given = call.getFunctionType(), *own = callee.getFunctionType();
  if (given->params() == own->params() &&
      given->getReturnType() == own->getReturnType())
    call.mutateFunctionType(own);
  return call.getFunctionType() == own;
}

/// Sends calls of originals to their copies. Calls on paths that cannot return
/// are not differentiated, and stay with the originals.
bool Preparer::resolveCalls(Function &copy, bool mayInline) {
  constexpr unsigned maxDepth = 200;
  SmallVector<CallBase *> resolved;
  // Predicates get a round of their own, so that what they rule out is not
  // copied.
  SmallVector<CallBase *> all = getDifferentiatedCalls(copy), calls;
  copy_if(all, std::back_inserter(calls), isPredicate);
  copy_if(all, std::back_inserter(calls), std::not_fn(isPredicate));
  for (CallBase *call : calls) {
    if (mayInline && !resolved.empty() && isPredicate(resolved.front()) &&
        !isPredicate(call))
      break;
    auto *original = dyn_cast_or_null<Function>(
        copier.getOriginal(call->getCalledOperand()));
    if (!original || !matchPrototype(*call, *original))
      continue;
    if (Function *body = getBody(*original)) {
      // To spare the stack, `complete` goes on from here.
      if (depth > maxDepth && !copies.contains(body))
        continue;
      if (Function *packed = getPackedForm(program, *body))
        call = packArguments(*call, *getCopy(*packed));
      else
        call->setCalledFunction(getCopy(*body));
      resolved.push_back(call);
    } else if (original->isDeclaration()) {
      inferNonMandatoryLibFuncAttrs(*call->getCalledFunction(), library);
    }
  }
  if (mayInline)
    inlineCalls(copy, resolved);
  return !resolved.empty();
}

/// Inlines and cleans up in turn, as each makes more calls direct.
void Preparer::settle(Function &copy) {
  constexpr unsigned maxRounds = 8;
  unsigned round = 0;
  do
    simplifier.cleanUp(copy);
  while (resolveCalls(copy, /*mayInline=*/++round < maxRounds));
}

static void addSymbols(Value *value, SetVector<GlobalValue *> &symbols) {
  if (auto *symbol = dyn_cast<GlobalValue>(value))
    symbols.insert(symbol);
  else if (auto *constant = dyn_cast<Constant>(value))
    for (Value *operand : constant->operands())
      addSymbols(operand, symbols);
}

/// Finishes a copy that was not inlined away, and finds what it still needs.
void Preparer::complete(Function &copy) {
  // The final form is not fit to be simplified again in a caller.
  sizes.erase(&copy);
  simplifier.optimizeLoops(copy);
  if (resolveCalls(copy, /*mayInline=*/true)) {
    settle(copy);
    simplifier.optimizeLoops(copy);
  }
  simplifier.finish(copy);
  resolveCalls(copy, /*mayInline=*/false);
  for (Function *source : featureSources.lookup(&copy))
    for (Stub &stub : program.stubs)
      addTargetFeatures(*source, *stub.declaration);

  for (CallBase *call : getDifferentiatedCalls(copy))
    if (!call->getCalledFunction())
      addCallTargets(call->getFunctionType());
  if (none_of(copy, [](BasicBlock &block) { return block.isEHPad(); }))
    copy.setPersonalityFn(nullptr);
  if (copy.hasPersonalityFn())
    addSymbols(copy.getPersonalityFn(), live);
  for (Instruction &instruction : instructions(copy))
    for (Value *operand : instruction.operands())
      addSymbols(operand, live);
}

/// Makes the attribute `name` of `from` refer to the copy of `body`.
void Preparer::linkSymbol(GlobalValue &from, StringRef name, Function *body) {
  if (!body)
    return;
  Function *copy = getCopy(*body);
  live.insert(copy);
  standIns.insert(copy);
  result.facts[from.getName()].symbols.push_back({name, copy->getName().str()});
}

void Preparer::addCallTargets(FunctionType *type) {
  if (!indirectTypes.insert(type).second)
    return;
  for (Function *target : findCallTargets(program, type)) {
    GlobalValue *declaration = copier.declare(target);
    live.insert(declaration);
    result.facts[declaration->getName()].flags.push_back(attr::addressTaken);
    linkSymbol(*declaration, attr::body, getBody(*target));
  }
}

/// The symbols that constant memory leads to from `symbol`, and that one.
static SetVector<GlobalValue *> followConstants(GlobalValue *symbol) {
  SetVector<GlobalValue *> reached;
  reached.insert(symbol);
  for (unsigned next = 0; next < reached.size(); ++next)
    if (auto *variable = dyn_cast<GlobalVariable>(reached[next]);
        variable && variable->isConstant() && variable->hasInitializer())
      addSymbols(variable->getInitializer(), reached);
  return reached;
}

/// The C++ runtime's type information is not declared constant.
static bool isTypeInformation(GlobalValue *symbol) {
  return symbol->getName().starts_with("_ZTI") ||
         symbol->getName().starts_with("_ZTS") ||
         symbol->getName().starts_with("_ZTVN10__cxxabiv1");
}

static bool leadsToMutable(GlobalValue *symbol) {
  return any_of(followConstants(symbol), [](GlobalValue *each) {
    auto *variable = dyn_cast<GlobalVariable>(each);
    return variable && !variable->isConstant() &&
           !variable->getName().starts_with("_ZT");
  });
}

/// The names of all functions that a table leads to, if they can be known.
static std::optional<std::string> listFunctions(GlobalVariable &table) {
  std::string names = "\n";
  for (GlobalValue *symbol : followConstants(&table)) {
    auto *variable = dyn_cast<GlobalVariable>(symbol);
    if (auto *function = dyn_cast_or_null<Function>(symbol->getAliaseeObject());
        function && function->hasName())
      names += (symbol->getName() + "\n" + function->getName() + "\n").str();
    else if (!isTypeInformation(symbol) &&
             !(variable && variable->isConstant() &&
               variable->hasDefinitiveInitializer()))
      return std::nullopt;
  }
  return names;
}

void Preparer::describePointees(GlobalVariable &original,
                                GlobalValue &declaration) {
  SetVector<GlobalValue *> pointees;
  if (original.hasInitializer())
    addSymbols(original.getInitializer(), pointees);
  for (GlobalValue *pointee : make_filter_range(pointees, leadsToMutable)) {
    GlobalValue *declared = copier.declare(pointee);
    live.insert(declared);
    result.facts[declaration.getName()].pointsTo.push_back(
        declared->getName().str());
  }
}

static std::string getBodyHint(Function &original, Options::Phase phase) {
  if (hasAsmGoto(original))
    return "its body uses asm goto";
  if (!original.isDeclaration())
    return "its definition is weak, so the linker may replace it; compile and "
           "link with -flto=full, or make it a plain definition";
  if (mlir::ad::demangleRust(original.getName()))
    return "build with cargo ad, or with -Clto=fat";
  if (phase == Options::Phase::Link)
    return "compile the file that defines it with -flto=full too";
  return "if another file defines it, compile both with -flto=full and link "
         "with -fuse-ld=lld -Wl,--load-pass-plugin=ADPlugin.so";
}

void Preparer::describe(GlobalValue &declaration) {
  GlobalValue *original = copier.getOriginal(&declaration);
  if (!original || declaration.getName().starts_with("llvm."))
    return;
  Annotation annotation = program.annotations.lookup(original);
  SymbolFacts &facts = result.facts[declaration.getName()];
  result.originals[declaration.getName()] = original;
  facts.strings.push_back({attr::sourceName, getSourceName(*original)});
  if (annotation.inactive)
    facts.flags.push_back(attr::inactive);
  if (!annotation.like.empty())
    facts.strings.push_back({attr::like, annotation.like});

  if (auto *variable = dyn_cast<GlobalVariable>(original)) {
    if (variable->hasLocalLinkage())
      facts.flags.push_back(attr::fileLocal);
    if (std::optional<std::string> names = listFunctions(*variable))
      facts.strings.push_back({mlir::ad::heldFunctionsName, *names});
    describePointees(*variable, declaration);
  } else if (auto *function = dyn_cast<Function>(original)) {
    if (function->hasFnAttribute(llvm::Attribute::ReturnsTwice))
      facts.flags.push_back(attr::returnsTwice);
    NormalRules rules = adaptCustomRules(program, *function);
    linkSymbol(declaration, attr::forwardRule, rules.forward);
    linkSymbol(declaration, attr::augmentRule, rules.augment);
    linkSymbol(declaration, attr::reverseRule, rules.reverse);
    // The checking mode watches which memory the function itself uses.
    if (program.options.check && annotation.replacesBody() &&
        !function->isDeclaration() && !function->isVarArg())
      linkSymbol(declaration, attr::body, function);
    if (!annotation.replacesBody() && !isLibraryFunction(*function) &&
        !getBody(*function))
      facts.strings.push_back(
          {attr::bodyHint, getBodyHint(*function, program.options.phase)});
  }
}

/// Derivatives need a personality of their own to release tapes on unwinding.
void Preparer::choosePersonality() {
  Module &module = program.module;
  if (all_of(program.stubs,
             [](Stub &stub) { return stub.declaration->doesNotThrow(); }))
    return;
  Value *personality = nullptr;
  for (Function &function : module)
    if (function.hasPersonalityFn())
      personality = function.getPersonalityFn()->stripPointerCasts();
  if (!personality && any_of(module, [](Function &function) {
        return function.getName().starts_with("_Z") && !function.doesNotThrow();
      }))
    personality =
        module
            .getOrInsertFunction(
                "__gxx_personality_v0",
                FunctionType::get(Type::getInt32Ty(module.getContext()), true))
            .getCallee();
  if (auto *symbol = dyn_cast_or_null<GlobalValue>(personality)) {
    live.insert(copier.declare(symbol));
    result.personality = copier.declare(symbol)->getName();
  }
}

void Preparer::eraseUnused() {
  Module &module = *result.module;
  for (GlobalVariable &variable : module.globals()) {
    // Rules read format strings. Other initializers have done their folding.
    auto *text = dyn_cast_or_null<ConstantDataArray>(
        variable.hasInitializer() ? variable.getInitializer() : nullptr);
    if (variable.hasInitializer() && !(text && text->isCString())) {
      variable.setInitializer(nullptr);
      variable.setLinkage(GlobalValue::ExternalLinkage);
    }
  }
  for (Function &function : module)
    if (!live.contains(&function))
      function.dropAllReferences();
  for (GlobalValue &symbol : make_early_inc_range(module.global_values())) {
    if (live.contains(&symbol))
      continue;
    result.facts.erase(symbol.getName());
    symbol.removeDeadConstantUsers();
    symbol.eraseFromParent();
  }
}

/// Makes the callee copy a struct that is passed by value, in plain sight.
static void lowerByValue(Function &copy) {
  IRBuilder<> builder(&copy.getEntryBlock(), copy.getEntryBlock().begin());
  for (Argument &argument : copy.args()) {
    Type *type = argument.getParamByValType();
    if (!type)
      continue;
    AllocaInst *local = builder.CreateAlloca(type);
    local->setAlignment(
        std::max(local->getAlign(), argument.getParamAlign().valueOrOne()));
    argument.replaceAllUsesWith(local);
    builder.CreateMemCpy(local, local->getAlign(), &argument, Align(1),
                         copy.getDataLayout().getTypeAllocSize(type));
    argument.removeAttr(Attribute::ByVal);
    for (User *user : copy.users())
      cast<CallBase>(user)->removeParamAttr(argument.getArgNo(),
                                            Attribute::ByVal);
  }
}

/// Promises about a function or a call need not hold for its derivative.
static void keepOnlyABI(Function &function) {
  LLVMContext &context = function.getContext();
  if (function.isIntrinsic())
    return;
  AttributeList before = function.getAttributes();
  function.setAttributes(
      getABIAttributes(context, before, function.arg_size()));
  if (function.isDeclaration() && before.hasFnAttr(Attribute::Memory))
    function.setMemoryEffects(before.getMemoryEffects());
  for (Argument &argument : function.args())
    if (before.hasParamAttr(argument.getArgNo(), Attribute::NoAlias))
      argument.addAttr(Attribute::NoAlias);

  for (Instruction &instruction : instructions(function)) {
    auto *call = dyn_cast<CallBase>(&instruction);
    if (auto *plain = dyn_cast_or_null<CallInst>(call))
      plain->setTailCall(false);
    if (!call || call->isInlineAsm() || isa<IntrinsicInst>(call))
      continue;
    Attribute effects = call->getAttributes().getFnAttr(Attribute::Memory);
    call->setAttributes(
        getABIAttributes(context, call->getAttributes(), call->arg_size()));
    Function *callee = call->getCalledFunction();
    if (effects.isValid() && callee && callee->isDeclaration())
      call->addFnAttr(effects);
  }
}

Prepared Preparer::run() {
  describeRustLibrary(program);
  for (Stub &stub : program.stubs) {
    live.insert(copier.declare(stub.declaration));
    Function *root = stub.root ? getCopy(*stub.root) : nullptr;
    result.roots.push_back(root ? root->getName().str() : "");
    if (!root)
      continue;
    live.insert(root);
    // Messages about a root are about the user's function.
    for (CallBase *call : getDifferentiatedCalls(*stub.root))
      result.facts[root->getName()].strings.front().second =
          getSourceName(*call->getCalledFunction());
    if (auto [name, arguments] = takeDescription(*root).split(',');
        !name.empty()) {
      auto &strings = result.facts[root->getName()].strings;
      strings.front().second = name;
      strings.push_back({"ad.argument_names", arguments.str()});
    }
  }
  choosePersonality();
  for (unsigned next = 0; next < live.size() && !isTooDeep; ++next) {
    auto *function = dyn_cast<Function>(live[next]);
    if (function && !function->isDeclaration())
      complete(*function);
    else
      describe(*live[next]);
  }
  if (isTooDeep)
    return std::move(result);
  eraseUnused();
  for (Function &function : *result.module)
    if (!function.isDeclaration() && !standIns.contains(&function))
      lowerByValue(function);
  for_each(*result.module, keepOnlyABI);
  copier.finish();
  return std::move(result);
}

Prepared prepare(Program &program) { return Preparer(program).run(); }

} // namespace llvm::ad
