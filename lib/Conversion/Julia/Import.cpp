// From the LLVM IR that Julia emits to what the rest of the pipeline knows.

#include "Conversion/Julia.h"
#include "Steps.h"

#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/Utils/Local.h"

namespace llvm::ad::julia {

SmallVector<CallBase *> getCalls(Module &module, StringRef name) {
  SmallVector<CallBase *> calls;
  if (Function *function = module.getFunction(name))
    for (Use &use : function->uses())
      if (auto *call = dyn_cast<CallBase>(use.getUser());
          call && call->isCallee(&use))
        calls.push_back(call);
  return calls;
}

CallInst *createCall(IRBuilder<> &builder, StringRef name, Type *result,
                     ArrayRef<Value *> operands, MemoryEffects effects) {
  auto types = map_to_vector(operands, [](Value *v) { return v->getType(); });
  FunctionCallee callee =
      builder.GetInsertBlock()->getModule()->getOrInsertFunction(
          name, FunctionType::get(result, types, false));
  if (auto *function = dyn_cast<Function>(callee.getCallee())) {
    function->setMemoryEffects(effects);
    function->setDoesNotThrow();
    function->setWillReturn();
  }
  return builder.CreateCall(callee, operands);
}

CallBase *replaceCall(CallBase &call, FunctionCallee callee,
                      ArrayRef<Value *> operands) {
  IRBuilder<> builder(&call);
  CallBase *fresh = nullptr;
  if (auto *invoke = dyn_cast<InvokeInst>(&call))
    fresh = builder.CreateInvoke(callee, invoke->getNormalDest(),
                                 invoke->getUnwindDest(), operands);
  else
    fresh = builder.CreateCall(callee, operands);
  call.replaceAllUsesWith(fresh);
  call.eraseFromParent();
  return fresh;
}

static void runPasses(Module &module, StringRef pipeline) {
  PassBuilder builder;
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);
}

/// Replaces each call of `name` with what `build` makes before it, if anything.
static void
rewriteCalls(Module &module, StringRef name,
             function_ref<Value *(IRBuilder<> &, CallBase &)> build) {
  for (CallBase *call : getCalls(module, name)) {
    if (auto *invoke = dyn_cast<InvokeInst>(call))
      call = changeToCall(invoke);
    IRBuilder<> builder(call);
    Value *result = build(builder, *call);
    if (result && !call->use_empty())
      call->replaceAllUsesWith(result);
    call->eraseFromParent();
  }
}

static void eraseCalls(Module &module, StringRef name) {
  rewriteCalls(module, name, [](IRBuilder<> &, CallBase &) { return nullptr; });
}

static void forwardOperand(Module &module, StringRef name, unsigned index) {
  rewriteCalls(module, name, [&](IRBuilder<> &, CallBase &call) {
    return call.getArgOperand(index);
  });
}

static CallInst *allocate(IRBuilder<> &builder, StringRef name, Value *type,
                          Value *bytes, bool taped) {
  CallInst *object = createCall(builder, name, builder.getPtrTy(),
                                {type, bytes, builder.getInt1(taped)});
  // The runtime has written a Memory's header, so that is not fresh.
  if (name == newObject)
    object->getCalledFunction()->setReturnDoesNotAlias();
  return object;
}

static void lowerAllocations(Module &module, bool taped) {
  rewriteCalls(module, "julia.gc_alloc_obj",
               [&](IRBuilder<> &b, CallBase &call) {
                 return allocate(b, newObject, call.getArgOperand(2),
                                 call.getArgOperand(1), taped);
               });
  rewriteCalls(module, "jl_alloc_genericmemory_unchecked",
               [&](IRBuilder<> &b, CallBase &call) {
                 Value *bytes = call.getArgOperand(1);
                 Value *header = allocate(b, newMemory, call.getArgOperand(2),
                                          bytes, taped);
                 createCall(b, elements, b.getPtrTy(),
                            {b.CreateConstGEP1_32(b.getPtrTy(), header, 1),
                             bytes, b.getInt1(taped)});
                 return header;
               });
  rewriteCalls(module, "ijl_box_float32", [&](IRBuilder<> &b, CallBase &call) {
    Value *type =
        b.CreateLoad(b.getPtrTy(),
                     module.getOrInsertGlobal("jl_float32_type", b.getPtrTy()));
    Value *box = allocate(b, newObject, type, b.getInt64(4), taped);
    b.CreateStore(call.getArgOperand(0), box);
    return box;
  });
}

static void lowerIntrinsics(Module &module) {
  eraseCalls(module, "llvm.julia.gc_preserve_end");
  eraseCalls(module, "llvm.julia.gc_preserve_begin");
  eraseCalls(module, "julia.gcroot_flush");
  forwardOperand(module, "julia.gc_loaded", 1);
  forwardOperand(module, "julia.pointer_from_objref", 0);
  rewriteCalls(
      module, "julia.write_barrier", [](IRBuilder<> &b, CallBase &call) {
        return createCall(b, barrier, b.getVoidTy(), call.getArgOperand(0));
      });
  rewriteCalls(module, "julia.typeof", [](IRBuilder<> &b, CallBase &call) {
    return createCall(b, typeTag, b.getPtrTy(), call.getArgOperand(0),
                      MemoryEffects::none());
  });
  rewriteCalls(module, "julia.get_pgcstack", [](IRBuilder<> &b, CallBase &) {
    return createCall(b, "ijl_get_pgcstack", b.getPtrTy(), {},
                      MemoryEffects::none());
  });
  rewriteCalls(module, "julia.safepoint", [](IRBuilder<> &b, CallBase &) {
    return createCall(b, "ijl_gc_safepoint", b.getVoidTy(), {},
                      MemoryEffects::unknown());
  });
}

/// Without the instruction, libm gives the same result as Julia's emulation.
static void assumeFMA(Module &module) {
  for (StringRef type : {"f16", "f32", "f64"})
    rewriteCalls(module, ("julia.cpu.have_fma." + type).str(),
                 [](IRBuilder<> &b, CallBase &) { return b.getTrue(); });
}

/// The name of the type by which Julia tags an access, if any.
static StringRef getAccessType(Instruction &access) {
  MDNode *tag = access.getMetadata(LLVMContext::MD_tbaa);
  auto *type = tag ? dyn_cast<MDNode>(tag->getOperand(0)) : nullptr;
  auto *name = type ? dyn_cast<MDString>(type->getOperand(0)) : nullptr;
  return name ? name->getString() : "";
}

/// Julia does not inline LLVM IR. What it says of an access to the stack or to
/// an immutable value only holds within one function.
static void dropLocalPromises(Instruction &instruction) {
  for (unsigned kind : {LLVMContext::MD_invariant_load, LLVMContext::MD_noalias,
                        LLVMContext::MD_alias_scope})
    instruction.setMetadata(kind, nullptr);
  StringRef type = getAccessType(instruction);
  if (!type.contains("array") && !type.contains("memory") &&
      type != "jtbaa_mutab")
    instruction.setMetadata(LLVMContext::MD_tbaa, nullptr);
}

/// Drops what only Julia's own passes need, and would hinder ours.
static void dropHints(Function &function) {
  function.removeFnAttr(Attribute::OptimizeNone);
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    dropLocalPromises(instruction);
    if (auto *load = dyn_cast<LoadInst>(&instruction);
        load && load->getOrdering() == AtomicOrdering::Unordered)
      load->setAtomic(AtomicOrdering::NotAtomic);
    if (auto *store = dyn_cast<StoreInst>(&instruction);
        store && store->getOrdering() == AtomicOrdering::Unordered)
      store->setAtomic(AtomicOrdering::NotAtomic);
    auto *call = dyn_cast<CallBase>(&instruction);
    if (call && call->getOperandBundle("jl_roots")) {
      CallBase *plain = CallBase::Create(call, {}, call->getIterator());
      call->replaceAllUsesWith(plain);
      call->eraseFromParent();
    }
  }
}

/// SROA gives up on a slot of references that is cleared as bytes.
static void clearSlotsByStores(Function &function) {
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    auto *fill = dyn_cast<MemSetInst>(&instruction);
    auto *slot = fill ? dyn_cast<AllocaInst>(fill->getDest()) : nullptr;
    if (!slot || !holdsTracked(slot->getAllocatedType()) ||
        !isa<Constant>(fill->getValue()) ||
        !cast<Constant>(fill->getValue())->isNullValue())
      continue;
    IRBuilder<> builder(fill);
    Type *type = slot->getAllocatedType();
    if (fill->getLength() !=
        builder.getInt64(function.getDataLayout().getTypeAllocSize(type)))
      continue;
    builder.CreateStore(Constant::getNullValue(type), slot);
    fill->eraseFromParent();
  }
}

/// Whether Julia reads an `Int` here. It also copies unions as integers, and
/// `unsafe_load` may read anything.
static bool readsInteger(LoadInst &load) {
  return load.getType()->isIntegerTy(64) &&
         getAccessType(load) != "jtbaa_data" &&
         !all_of(load.users(), IsaPred<StoreInst>);
}

/// To the analysis, a word that is only loaded and stored may be a float, and a
/// product is not. The optimiser takes the two negations out afterwards.
static void markIntegers(Function &function) {
  for (Instruction &instruction : instructions(function)) {
    auto *load = dyn_cast<LoadInst>(&instruction);
    if (!load || !readsInteger(*load))
      continue;
    IRBuilder<> builder(load->getNextNode());
    Value *negated = builder.CreateMul(load, builder.getInt64(-1));
    load->replaceUsesWithIf(builder.CreateNeg(negated),
                            [&](Use &use) { return use.getUser() != negated; });
  }
}

static SmallPtrSet<Value *, 32> readTable(Module &module, StringRef name) {
  SmallPtrSet<Value *, 32> entries;
  GlobalVariable *table = module.getNamedGlobal(name);
  if (table && table->hasInitializer())
    entries.insert_range(table->getInitializer()->operand_values());
  return entries;
}

/// The objects that the code names are given to it without a shadow, like const
/// arguments. Any other variable is the runtime's own.
static void lowerGlobals(Module &module) {
  auto constants = readTable(module, "mlirad.constants");
  auto inertConstants = readTable(module, "mlirad.inert");
  SmallVector<Constant *> inactive;
  unsigned count = 0;
  for (GlobalVariable &global : module.globals()) {
    bool isObject = constants.contains(&global);
    if (isObject)
      global.setInitializer(Constant::getNullValue(global.getValueType()));
    bool isRuntimes =
        global.isDeclaration() && !global.getName().starts_with("enzyme_");
    if (isRuntimes || global.getName().starts_with("jlplt_") ||
        global.getName().starts_with("ccall"))
      inactive.push_back(&global);
    if (!isObject && !(isRuntimes && (global.isConstant() ||
                                      global.getName().ends_with("_type"))))
      continue;
    std::string name = isObject && !inertConstants.contains(&global)
                           ? (constant + Twine(count++)).str()
                           : inert.str();
    for (User *user : make_early_inc_range(global.users())) {
      auto *load = dyn_cast<LoadInst>(user);
      if (!load || !load->getType()->isPointerTy())
        continue;
      IRBuilder<> builder(load);
      CallInst *object = createCall(builder, name, load->getType(), &global,
                                    MemoryEffects::none());
      object->getCalledFunction()->setSpeculatable();
      load->replaceAllUsesWith(object);
      load->eraseFromParent();
    }
  }
  auto *type = ArrayType::get(PointerType::getUnqual(module.getContext()),
                              inactive.size());
  if (!inactive.empty())
    module.getOrInsertGlobal("__enzyme_inactive_global", type)
        ->setInitializer(ConstantArray::get(type, inactive));
}

/// The package marks the functions that stand for a rule.
static void describeMarkers(Module &module) {
  for (Function &function : module) {
    StringRef rule = function.getFnAttribute("enzyme_math").getValueAsString();
    if (rule.empty() || function.isDeclaration())
      continue;
    function.removeFnAttr(Attribute::NoInline);
    if (rule == graft && function.arg_size() == 2 &&
        function.getReturnType() == function.getArg(0)->getType()) {
      function.deleteBody();
      IRBuilder<>(BasicBlock::Create(module.getContext(), "", &function))
          .CreateRet(function.getArg(0));
      function.setDoesNotAccessMemory();
      function.setDoesNotThrow();
      function.setWillReturn();
    } else if (none_of(function.getFunctionType()->subtypes(),
                       IsaPred<PointerType>)) {
      // A function of numbers can do no more than throw.
      function.setOnlyAccessesInaccessibleMemory();
    }
  }
}

static Error import(Module &module) {
  Function *entry = module.getFunction("mlirad.entry");
  Function *request = module.getFunction("mlirad.derivative");
  if (!request || request->isDeclaration() || entry->isDeclaration())
    return createStringError("it has no request");
  bool taped = module.getFunction("__enzyme_autodiff");
  for (GlobalValue &symbol : module.global_values())
    if (!symbol.isDeclaration())
      symbol.setLinkage(
          symbol.getName().starts_with("__enzyme_") ||
                  (symbol.getName().starts_with("mlirad.") &&
                   !symbol.getName().starts_with("mlirad.constant."))
              ? GlobalValue::ExternalLinkage
              : GlobalValue::InternalLinkage);
  // Each argument is a box that the package made for this call.
  for (Argument &box : entry->args())
    if (box.getType()->isPointerTy())
      box.addAttr(Attribute::NoAlias);
  // With a personality, the tape is released when an exception passes.
  request->setPersonalityFn(cast<Constant>(
      module
          .getOrInsertFunction(
              personality,
              FunctionType::get(Type::getInt32Ty(module.getContext()), true))
          .getCallee()));

  assumeFMA(module);
  runPasses(module, "globaldce");
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    removeUnreachableBlocks(function);
    if (Error error = raiseHandlers(function))
      return error;
    removeUnreachableBlocks(function);
    clearSlotsByStores(function);
    markIntegers(function);
  }
  // Nothing more may run before roots are placed and tests for equality hidden.
  runPasses(module, "function(sroa<modify-cfg>)");
  for (Function &function : module)
    moveObjectsToStack(function);
  runPasses(module, "function(sroa<modify-cfg>,adce)");
  placeRoots(module, taped);
  removeAddressSpaces(module);
  for_each(module, dropHints);
  lowerAllocations(module, taped);
  lowerIntrinsics(module);
  lowerGlobals(module);
  describeMarkers(module);
  resolveCalls(module);
  runPasses(module, "function(dce),globaldce");

  for (Function &function : module)
    if (function.getName().starts_with("julia.") && !function.use_empty())
      return createStringError("the intrinsic '" + function.getName() +
                               "' is not supported");
  std::string problems;
  raw_string_ostream stream(problems);
  bool brokenDebugInfo = false;
  if (verifyModule(module, &stream, &brokenDebugInfo))
    return createStringError("the result is invalid: " + problems);
  return Error::success();
}

} // namespace llvm::ad::julia

bool mlir::ad::isJuliaModule(const llvm::Module &module) {
  const llvm::Function *entry = module.getFunction("mlirad.entry");
  return entry && entry->hasExternalLinkage();
}

llvm::Error mlir::ad::importJuliaModule(llvm::Module &module) {
  if (llvm::Error error = llvm::ad::julia::import(module))
    return llvm::createStringError("cannot import Julia's IR: " +
                                   toString(std::move(error)));
  return llvm::Error::success();
}
