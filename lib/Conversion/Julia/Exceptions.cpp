// Julia's exception handlers, which use setjmp, to unwind edges and back.

#include "Steps.h"

#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Local.h"

namespace llvm::ad::julia {
namespace {

class HandlerRaiser {
public:
  explicit HandlerRaiser(Function &function) : function(function) {}

  Error run();

private:
  /// The branches that follow the open handlers' `setjmp`, innermost last.
  using Handlers = SmallVector<BranchInst *, 2>;

  Error visit(BasicBlock &block, Handlers &open);
  BasicBlock *createPad(BranchInst &handler);
  void markCaughtException(CallBase &call);

  Function &function;
  SmallVector<std::pair<CallInst *, BranchInst *>> guarded;
  SmallVector<CallInst *> entries, exits;
  AllocaInst *exception = nullptr;
};

} // namespace

static bool mayThrow(CallInst &call) {
  StringRef name = getCalleeName(call);
  if (name.starts_with("julia."))
    return name.starts_with("julia.call");
  return !call.doesNotThrow() && !call.isInlineAsm() &&
         !name.starts_with("llvm.") && !name.contains("excstack");
}

Error HandlerRaiser::visit(BasicBlock &block, Handlers &open) {
  for (CallInst *call :
       map_range(make_filter_range(block, IsaPred<CallInst>),
                 [](Instruction &each) { return cast<CallInst>(&each); })) {
    StringRef name = getCalleeName(*call);
    if (name == "julia.except_enter") {
      auto *branch = dyn_cast<BranchInst>(block.getTerminator());
      if (!branch || !branch->isConditional())
        return createStringError("a handler has an unknown form");
      open.push_back(branch);
      entries.push_back(call);
    } else if (name.starts_with("ijl_pop_handler")) {
      auto *count =
          dyn_cast<ConstantInt>(call->getArgOperand(call->arg_size() - 1));
      if (!count || count->getValue().ugt(open.size()))
        return createStringError("handlers do not nest");
      open.pop_back_n(count->getZExtValue());
      exits.push_back(call);
    } else if (!open.empty() && mayThrow(*call)) {
      guarded.emplace_back(call, open.back());
    }
  }
  return Error::success();
}

BasicBlock *HandlerRaiser::createPad(BranchInst &handler) {
  auto *pad = BasicBlock::Create(function.getContext(), "", &function);
  IRBuilder<> builder(pad);
  builder.SetCurrentDebugLocation(handler.getDebugLoc());
  LandingPadInst *landing = builder.CreateLandingPad(
      StructType::get(builder.getPtrTy(), builder.getInt32Ty()), 1);
  landing->addClause(Constant::getNullValue(builder.getPtrTy()));
  builder.CreateStore(builder.CreateExtractValue(landing, 0), exception);
  builder.CreateBr(handler.getSuccessor(1));
  for (PHINode &phi : handler.getSuccessor(1)->phis())
    phi.addIncoming(phi.getIncomingValueForBlock(handler.getParent()), pad);
  return pad;
}

/// What is thrown has no shadow. The analysis refuses to read floats from an
/// object that a call makes of a landing pad's value.
void HandlerRaiser::markCaughtException(CallBase &call) {
  IRBuilder<> builder(&call);
  SmallVector<Value *> operands(call.args());
  operands.push_back(builder.CreateLoad(builder.getPtrTy(), exception));
  auto types = map_to_vector(operands, [](Value *v) { return v->getType(); });
  Function *getter = Function::Create(
      FunctionType::get(call.getType(), types, false),
      GlobalValue::InternalLinkage, "current_exception", function.getParent());
  getter->addFnAttr("enzyme_math", native);
  getter->setDoesNotThrow();
  IRBuilder<> body(BasicBlock::Create(function.getContext(), "", getter));
  body.CreateRet(body.CreateCall(
      call.getFunctionType(), call.getCalledOperand(),
      SmallVector<Value *>(drop_end(make_pointer_range(getter->args())))));
  replaceCall(call, getter, operands);
}

/// Julia keeps what a handler reads in volatile slots.
static void clearVolatile(Instruction &instruction) {
  if (auto *load = dyn_cast<LoadInst>(&instruction))
    load->setVolatile(false);
  else if (auto *store = dyn_cast<StoreInst>(&instruction))
    store->setVolatile(false);
  else if (auto *block = dyn_cast<MemIntrinsic>(&instruction))
    block->setVolatile(ConstantInt::getFalse(instruction.getContext()));
}

/// Erases the `setjmp`, and the store that makes its buffer the task's handler.
static void eraseEntry(CallInst &entry) {
  for (User *member : entry.users())
    for (User *user : make_early_inc_range(member->users()))
      if (auto *store = dyn_cast<StoreInst>(user))
        store->eraseFromParent();
  entry.replaceAllUsesWith(Constant::getNullValue(entry.getType()));
  entry.eraseFromParent();
}

Error HandlerRaiser::run() {
  SmallPtrSet<BasicBlock *, 32> seen{&function.getEntryBlock()};
  SmallVector<std::pair<BasicBlock *, Handlers>> pending{
      {&function.getEntryBlock(), {}}};
  while (!pending.empty()) {
    auto [block, open] = pending.pop_back_val();
    if (Error error = visit(*block, open))
      return error;
    for (BasicBlock *next : successors(block))
      if (seen.insert(next).second)
        pending.emplace_back(next, open);
  }
  if (entries.empty())
    return Error::success();

  IRBuilder<> builder(&function.getEntryBlock(),
                      function.getEntryBlock().begin());
  exception = builder.CreateAlloca(builder.getPtrTy());
  for (CallInst *entry : entries)
    cast<BranchInst>(entry->getParent()->getTerminator())
        ->setCondition(builder.getTrue());
  function.setPersonalityFn(function.getParent()->getFunction(personality));
  DenseMap<BranchInst *, BasicBlock *> pads;
  for (auto [call, handler] : guarded) {
    BasicBlock *&pad = pads[handler];
    pad = pad ? pad : createPad(*handler);
    changeToInvokeAndSplitBasicBlock(call, pad);
  }
  for (CallInst *entry : entries)
    eraseEntry(*entry);
  for (CallInst *exit : exits)
    exit->eraseFromParent();
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    clearVolatile(instruction);
    if (getCalleeName(instruction).ends_with("jl_current_exception"))
      markCaughtException(cast<CallBase>(instruction));
  }
  return Error::success();
}

Error raiseHandlers(Function &function) {
  return HandlerRaiser(function).run();
}

//===----------------------------------------------------------------------===//
// Back to setjmp
//===----------------------------------------------------------------------===//

/// More than a `jl_handler_t` takes on any target.
constexpr unsigned handlerBytes = 512;
/// From a task's list of frames to its innermost handler.
constexpr unsigned handlerOffset = 32;

/// A function that takes the operands of `invoke`, then its callee, and returns
/// whether the call threw, with its result. Only this function returns twice,
/// so the caller's variables can stay in registers.
static Function *createGuardedCall(InvokeInst &invoke) {
  Module &module = *invoke.getModule();
  LLVMContext &context = module.getContext();
  IRBuilder<> builder(context);
  Type *pointer = builder.getPtrTy(), *none = builder.getVoidTy();
  auto types =
      map_to_vector(invoke.args(), [](Value *v) { return v->getType(); });
  types.push_back(pointer);
  bool hasResult = !invoke.getType()->isVoidTy();
  auto *outcome = StructType::get(
      builder.getInt1Ty(), hasResult ? invoke.getType() : builder.getInt1Ty());
  Function *guard =
      Function::Create(FunctionType::get(outcome, types, false),
                       GlobalValue::InternalLinkage, "guarded", module);
  guard->addFnAttr(Attribute::NoInline);
  auto runtime = [&](StringRef name, Type *result, ArrayRef<Value *> operands) {
    auto own = map_to_vector(operands, [](Value *v) { return v->getType(); });
    return builder.CreateCall(
        module.getOrInsertFunction(name, FunctionType::get(result, own, false)),
        operands);
  };

  builder.SetInsertPoint(BasicBlock::Create(context, "", guard));
  AllocaInst *handler =
      builder.CreateAlloca(ArrayType::get(builder.getInt8Ty(), handlerBytes));
  handler->setAlignment(Align(16));
  Value *task = runtime("ijl_get_current_task", pointer, {});
  runtime("ijl_enter_handler", none, {task, handler});
  CallInst *jumped = runtime("__sigsetjmp", builder.getInt32Ty(),
                             {handler, builder.getInt32(0)});
  jumped->setCanReturnTwice();
  auto *body = BasicBlock::Create(context, "", guard);
  auto *caught = BasicBlock::Create(context, "", guard);
  builder.CreateCondBr(builder.CreateIsNull(jumped), body, caught);

  builder.SetInsertPoint(body);
  builder.CreateStore(handler, builder.CreateConstGEP1_32(
                                   builder.getInt8Ty(),
                                   runtime("ijl_get_pgcstack", pointer, {}),
                                   handlerOffset));
  SmallVector<Value *> operands(make_pointer_range(guard->args()));
  Value *callee = operands.pop_back_val();
  CallInst *call =
      builder.CreateCall(invoke.getFunctionType(), callee, operands);
  call->setCallingConv(invoke.getCallingConv());
  call->setAttributes(invoke.getAttributes());
  call->setIsNoInline();
  runtime("ijl_pop_handler_noexcept", none, {task, builder.getInt32(1)});
  Value *nothing = Constant::getNullValue(outcome);
  builder.CreateRet(hasResult ? builder.CreateInsertValue(nothing, call, 1)
                              : nothing);

  builder.SetInsertPoint(caught);
  runtime("ijl_pop_handler", none, {task, builder.getInt32(1)});
  builder.CreateRet(builder.CreateInsertValue(nothing, builder.getTrue(), 0));
  return guard;
}

static void lowerInvoke(InvokeInst &invoke) {
  if (invoke.doesNotThrow()) {
    changeToCall(&invoke);
    return;
  }
  IRBuilder<> builder(&invoke);
  SmallVector<Value *> operands(invoke.args());
  operands.push_back(invoke.getCalledOperand());
  Value *outcome = builder.CreateCall(createGuardedCall(invoke), operands);
  if (!invoke.getType()->isVoidTy())
    invoke.replaceAllUsesWith(builder.CreateExtractValue(outcome, 1));
  builder.CreateCondBr(builder.CreateExtractValue(outcome, 0),
                       invoke.getUnwindDest(), invoke.getNormalDest());
  invoke.eraseFromParent();
}

void lowerInvokes(Module &module) {
  SmallVector<Instruction *> found;
  for (Function &function : module) {
    function.setPersonalityFn(nullptr);
    for (Instruction &instruction : instructions(function))
      if (isa<InvokeInst, LandingPadInst, ResumeInst>(instruction))
        found.push_back(&instruction);
  }
  for (Instruction *instruction : found) {
    if (auto *invoke = dyn_cast<InvokeInst>(instruction)) {
      lowerInvoke(*invoke);
      continue;
    }
    // The task keeps the exception.
    IRBuilder<> builder(instruction);
    if (isa<ResumeInst>(instruction)) {
      builder.CreateCall(
          module.getOrInsertFunction("ijl_rethrow", builder.getVoidTy()));
      builder.CreateUnreachable();
    } else {
      instruction->replaceAllUsesWith(
          Constant::getNullValue(instruction->getType()));
    }
    instruction->eraseFromParent();
  }
}

} // namespace llvm::ad::julia
