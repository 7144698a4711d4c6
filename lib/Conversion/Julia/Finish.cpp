// After differentiation: defining what the import declared, in terms of Julia's
// runtime and of the functions that the package exports.

#include "Conversion/Julia.h"
#include "Steps.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/AttributeMask.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace llvm::ad::julia {
namespace {

/// The bits of an object's header that belong to the collector, and their value
/// if it is old.
constexpr int64_t collectorBits = 15, oldAndMarked = 3;
/// From a task's list of frames to the state of its thread.
constexpr unsigned threadOffset = 16;

/// Builds the body of one function.
class Definition : public IRBuilder<> {
public:
  explicit Definition(Function &function)
      : IRBuilder(function.getContext()), function(function) {
    function.deleteBody();
    function.setAttributes({});
    function.addFnAttr(Attribute::AlwaysInline);
    SetInsertPoint(BasicBlock::Create(getContext(), "", &function));
    SetInsertPoint(CreateUnreachable());
  }

  Value *operator[](unsigned index) { return function.getArg(index); }

  CallInst *call(StringRef name, Type *result, ArrayRef<Value *> operands) {
    auto types = map_to_vector(operands, [](Value *v) { return v->getType(); });
    return CreateCall(function.getParent()->getOrInsertFunction(
                          name, FunctionType::get(result, types, false)),
                      operands);
  }

  Value *thread() {
    Value *frames = call("ijl_get_pgcstack", getPtrTy(), {});
    return CreateLoad(getPtrTy(),
                      CreateConstGEP1_32(getInt8Ty(), frames, threadOffset));
  }

  Value *header(Value *object) {
    return CreateLoad(getInt64Ty(),
                      CreateConstGEP1_64(getInt64Ty(), object, -1));
  }

  void rarely(Value *condition, function_ref<void()> build) {
    Instruction *end = &*GetInsertPoint();
    SetInsertPoint(SplitBlockAndInsertIfThen(
        condition, end, false,
        MDBuilder(getContext()).createUnlikelyBranchWeights()));
    build();
    SetInsertPoint(end);
  }

  void finish(Value *result) {
    Instruction *end = &*GetInsertPoint();
    result ? CreateRet(result) : CreateRetVoid();
    end->eraseFromParent();
  }

private:
  Function &function;
};

/// Gives the result, or null.
using Body = Value *(*)(Definition &);

} // namespace

static Value *defineNewObject(Definition &b) {
  Value *object =
      b.call("ijl_gc_alloc_typed", b.getPtrTy(), {b.thread(), b[1], b[0]});
  // The allocation of its shadow may collect before the fields are set.
  b.CreateMemSet(object, b.getInt8(0), b[1], Align(8));
  return object;
}

static Value *defineNewMemory(Definition &b) {
  Value *header = b.call("jl_alloc_genericmemory_unchecked", b.getPtrTy(),
                         {b.thread(), b[1], b[0]});
  b.CreateStore(b.getInt64(0), header);
  return header;
}

static Value *defineBarrier(Definition &b) {
  Value *bits = b.CreateAnd(b.header(b[0]), oldAndMarked);
  b.rarely(b.CreateICmpEQ(bits, b.getInt64(oldAndMarked)),
           [&] { b.call("ijl_gc_queue_root", b.getVoidTy(), b[0]); });
  return nullptr;
}

static Value *defineTypeTag(Definition &b) {
  return b.CreateIntToPtr(b.CreateAnd(b.header(b[0]), ~collectorBits),
                          b.getPtrTy());
}

static Value *defineConstant(Definition &b) {
  LoadInst *object = b.CreateLoad(b.getPtrTy(), b[0]);
  object->setMetadata(LLVMContext::MD_invariant_load,
                      MDNode::get(b.getContext(), {}));
  return object;
}

static Value *defineStopIf(Definition &b) {
  b.rarely(b[0], [&] {
    b.rarely(b.CreateIsNull(b[1]),
             [&] { b.call("mlirad.fail", b.getVoidTy(), b[2]); });
    b.call("mlirad.reached", b.getVoidTy(), {b[1], b[2]});
  });
  return nullptr;
}

/// The body for `name`, and the number of its parameters.
static std::pair<Body, unsigned> lookupBody(StringRef name) {
  if (name == inert || name.starts_with(constant))
    return {defineConstant, 1};
  return StringSwitch<std::pair<Body, unsigned>>(name)
      .Case(newObject, {defineNewObject, 3})
      .Case(newMemory, {defineNewMemory, 3})
      .Case(elements, {[](Definition &b) -> Value * {
                         return b.CreateLoad(b.getPtrTy(), b[0]);
                       },
                       3})
      .Case(barrier, {defineBarrier, 1})
      .Case(typeTag, {defineTypeTag, 1})
      .Case(stopIf, {defineStopIf, 3})
      .Case(fence, {[](Definition &) -> Value * { return nullptr; }, 0})
      .Case(pin, {[](Definition &b) -> Value * {
                    b.call("mlirad.pin", b.getVoidTy(), b[0]);
                    return nullptr;
                  },
                  1})
      // A check of generated code must throw, not end the process.
      .Case("__ad_fail", {[](Definition &b) -> Value * {
                            b.call("mlirad.fail", b.getVoidTy(), b[0]);
                            return nullptr;
                          },
                          1})
      .Default({nullptr, 0});
}

/// With a key each, derivatives would use up the keys, and keep a tape apiece.
static void shareTapeCache(Module &module) {
  GlobalVariable *own = module.getNamedGlobal("__ad_cache_key");
  GlobalVariable *shared = module.getNamedGlobal("mlirad.tape_cache");
  if (!own || !shared)
    return;
  for (Use &use : make_early_inc_range(own->uses()))
    if (auto *user = dyn_cast<Instruction>(use.getUser());
        user && !isa<PHINode>(user))
      use = IRBuilder<>(user).CreateLoad(own->getType(), shared);
}

/// The collector reads and frees memory, whatever a declaration has promised.
static void dropPromises(Module &module) {
  for (Function &function : module) {
    StringRef name = function.getName();
    if (!function.isDeclaration() || name == "ijl_get_pgcstack" ||
        !(name.starts_with("ijl_") || name.starts_with("jl_") ||
          name.starts_with("__ad_julia_")))
      continue;
    AttributeMask promises;
    for (Attribute::AttrKind kind :
         {Attribute::Memory, Attribute::AllocKind, Attribute::AllocSize})
      promises.addAttribute(kind);
    function.removeFnAttrs(promises);
    function.removeRetAttr(Attribute::NoAlias);
    for (CallBase *call : getCalls(module, name)) {
      call->removeFnAttrs(promises);
      call->removeRetAttr(Attribute::NoAlias);
    }
  }
}

static void finish(Module &module) {
  lowerInvokes(module);
  for (CallBase *call : getCalls(module, check))
    call->eraseFromParent();
  buildFrames(module);
  dropPromises(module);
  for (Function *function : to_vector(make_pointer_range(module)))
    if (auto [body, count] = lookupBody(function->getName());
        body && function->arg_size() == count) {
      Definition definition(*function);
      definition.finish(body(definition));
    }
  shareTapeCache(module);

  for (GlobalValue &symbol : module.global_values())
    if (!symbol.isDeclaration() && !symbol.hasAppendingLinkage() &&
        !is_contained({"mlirad.derivative", "mlirad.constants"},
                      symbol.getName())) {
      symbol.setVisibility(GlobalValue::DefaultVisibility);
      symbol.setLinkage(GlobalValue::InternalLinkage);
      if (auto *object = dyn_cast<GlobalObject>(&symbol))
        object->setComdat(nullptr);
    }
  // Julia turns a fault in the stack's guard page into an exception, and walks
  // the stack for its trace.
  for (Function &function : module)
    if (!function.isDeclaration()) {
      function.addFnAttr("probe-stack", "inline-asm");
      function.setUWTableKind(UWTableKind::Async);
    }
}

} // namespace llvm::ad::julia

llvm::Error mlir::ad::finishJuliaModule(llvm::Module &module) {
  llvm::ad::julia::finish(module);
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  bool brokenDebugInfo = false;
  if (llvm::verifyModule(module, &stream, &brokenDebugInfo))
    return llvm::createStringError(
        "internal error in mlir-ad: the code for Julia is invalid: " +
        problems);
  if (brokenDebugInfo)
    llvm::StripDebugInfo(module);
  return llvm::Error::success();
}
