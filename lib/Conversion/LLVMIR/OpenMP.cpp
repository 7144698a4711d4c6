// Rewriting the calls of Clang's OpenMP runtime so that data flows in plain
// sight.

#include "OpenMP.h"

#include "Parallel/Parallel.h"
#include "llvm/Analysis/CaptureTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

namespace llvm::ad {

/// A body takes the addresses of two thread numbers, then what it captures.
constexpr unsigned firstCapture = 2;

static StringRef runtimeName(const CallBase &call) {
  StringRef name = call.getCalledOperand()->getName();
  return name.consume_front("__kmpc_") ? name : "";
}

static SmallVector<CallInst *> getRuntimeCalls(Function &function) {
  SmallVector<CallInst *> calls;
  for (Instruction &instruction : instructions(function))
    if (auto *call = dyn_cast<CallInst>(&instruction);
        call && !runtimeName(*call).empty())
      calls.push_back(call);
  return calls;
}

static AllocaInst *createSlot(Function &function, Type *type) {
  BasicBlock &entry = function.getEntryBlock();
  return IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

static void callRuntime(IRBuilder<> &builder, StringRef name,
                        ArrayRef<Value *> arguments, Program &program,
                        Copier &copier) {
  auto *type = FunctionType::get(
      builder.getVoidTy(),
      map_to_vector(arguments, [](Value *each) { return each->getType(); }),
      false);
  Value *original = program.module.getOrInsertFunction(name, type).getCallee();
  builder
      .CreateCall(type, copier.declare(cast<GlobalValue>(original)), arguments)
      ->setDoesNotThrow();
}

bool startsTeam(const CallBase &call) {
  auto *marker =
      call.arg_empty() ? nullptr : dyn_cast<CallInst>(call.getArgOperand(0));
  return marker &&
         marker->getCalledOperand()->getName() == mlir::ad::teamMarker;
}

namespace {
class Expander {
public:
  Expander(Function &copy, Program &program, Copier &copier)
      : copy(copy), program(program), copier(copier),
        builder(copy.getContext()) {}

  void run(ArrayRef<CallInst *> calls) {
    for (CallInst *call : calls) {
      StringRef name = runtimeName(*call);
      builder.SetInsertPoint(call);
      if (name == "push_num_threads" || name == "push_num_threads_strict") {
        builder.CreateStore(call->getArgOperand(2), requested());
        call->eraseFromParent();
      } else if (name == "fork_call") {
        expandFork(*call);
      } else if (name == "serialized_parallel") {
        expandSerialized(*call);
      } else if (name == "reduce" || name == "reduce_nowait") {
        // 1 selects the code that combines without atomics.
        call->replaceAllUsesWith(builder.getInt32(1));
        replaceWithLock(*call, "__kmpc_critical");
      } else if (name == "end_reduce" || name == "end_reduce_nowait") {
        replaceWithLock(*call, "__kmpc_end_critical");
      } else if (name.starts_with("for_static_init_")) {
        isolateBounds(*call, 3);
      } else if (name.starts_with("dispatch_next_")) {
        isolateBounds(*call, 2);
      }
    }
    for (CallInst *call : ended)
      call->eraseFromParent();
  }

private:
  /// The slot for the `num_threads` clause of the next region, or zero.
  Value *requested() {
    if (!threads) {
      threads = createSlot(copy, builder.getInt32Ty());
      IRBuilder<>(threads->getNextNode())
          .CreateStore(builder.getInt32(0), threads);
    }
    return threads;
  }

  void callBody(Function &body, ArrayRef<Value *> captures, Value *size) {
    builder.CreateStore(builder.getInt32(0), requested());
    FunctionCallee marker = copy.getParent()->getOrInsertFunction(
        mlir::ad::teamMarker, builder.getPtrTy(), builder.getInt32Ty());
    cast<Function>(marker.getCallee())->setDoesNotThrow();
    // Clang's code never reads the second number, so `copyprivate` may use its
    // slot, which here the whole team shares.
    SmallVector<Value *> arguments{builder.CreateCall(marker, size),
                                   createSlot(copy, builder.getPtrTy())};
    append_range(arguments, captures);
    builder.CreateCall(&body, arguments)->setDoesNotThrow();
  }

  void expandFork(CallInst &call) {
    auto *body = dyn_cast<Function>(call.getArgOperand(2));
    SmallVector<Value *> captures(drop_begin(call.args(), 3));
    if (!body || body->arg_size() != firstCapture + captures.size() ||
        !all_of(enumerate(captures), [&](auto each) {
          return body->getArg(firstCapture + each.index())->getType() ==
                 each.value()->getType();
        }))
      return;
    callBody(*body, captures,
             builder.CreateLoad(builder.getInt32Ty(), requested()));
    call.eraseFromParent();
  }

  /// A region whose `if` clause is false is a team of one.
  void expandSerialized(CallInst &begin) {
    SmallVector<CallInst *, 2> next;
    for (Instruction *at = begin.getNextNode(); at && next.size() < 2;
         at = at->getNextNode())
      if (auto *call = dyn_cast<CallInst>(at); call && !isa<IntrinsicInst>(at))
        next.push_back(call);
    Function *body = next.size() == 2 ? next[0]->getCalledFunction() : nullptr;
    if (!body || !body->getName().contains("omp_outlined") ||
        body->arg_size() < firstCapture ||
        runtimeName(*next[1]) != "end_serialized_parallel")
      return;
    builder.SetInsertPoint(next[0]);
    callBody(*body,
             SmallVector<Value *>(drop_begin(next[0]->args(), firstCapture)),
             builder.getInt32(1));
    ended.append({&begin, next[0], next[1]});
  }

  void replaceWithLock(CallInst &call, StringRef name) {
    callRuntime(builder, name,
                {call.getArgOperand(0), call.getArgOperand(1),
                 call.getArgOperand(call.arg_size() - 1)},
                program, copier);
    call.eraseFromParent();
  }

  /// Gives the call slots of its own for the four numbers that it returns, so
  /// that the loop's bounds can live in registers.
  void isolateBounds(CallInst &call, unsigned first) {
    Type *bound = builder.getIntNTy(runtimeName(call).contains('8') ? 64 : 32);
    IRBuilder<> after(call.getNextNode());
    for (unsigned i = first; i < first + 4; ++i) {
      Type *type = i == first ? builder.getInt32Ty() : bound;
      Value *given = call.getArgOperand(i), *own = createSlot(copy, type);
      builder.CreateStore(builder.CreateLoad(type, given), own);
      call.setArgOperand(i, own);
      after.CreateStore(after.CreateLoad(type, own), given);
    }
  }

  Function &copy;
  Program &program;
  Copier &copier;
  IRBuilder<> builder;
  AllocaInst *threads = nullptr;
  SmallVector<CallInst *> ended;
};
} // namespace

void expandOpenMPCalls(Function &copy, Program &program, Copier &copier) {
  Expander(copy, program, copier).run(getRuntimeCalls(copy));
}

/// The thread that ran the `single` leaves the addresses of its variables in
/// `slot`, and waits while the others copy from them.
static void expandCopyPrivate(CallInst &call, Argument &slot, Program &program,
                              Copier &copier) {
  slot.removeAttr(Attribute::NoAlias);
  IRBuilder<> builder(&call);
  Value *list = call.getArgOperand(3);
  auto onlyIf = [&](Value *condition, function_ref<void()> build) {
    builder.SetInsertPoint(
        SplitBlockAndInsertIfThen(condition, call.getIterator(), false));
    build();
    builder.SetInsertPoint(&call);
    callRuntime(builder, "__kmpc_barrier",
                {call.getArgOperand(0), call.getArgOperand(1)}, program,
                copier);
  };
  onlyIf(builder.CreateIsNotNull(call.getArgOperand(5)),
         [&] { builder.CreateStore(list, &slot); });
  onlyIf(builder.CreateIsNull(call.getArgOperand(5)), [&] {
    builder.CreateCall(cast<Function>(call.getArgOperand(4)),
                       {list, builder.CreateLoad(builder.getPtrTy(), &slot)});
  });
  call.eraseFromParent();
}

static bool isOnlyRead(const Value &address) {
  return all_of(address.uses(), [](const Use &use) {
    const User *user = use.getUser();
    if (auto *load = dyn_cast<LoadInst>(user))
      return load->isSimple();
    if (auto *block = dyn_cast<MemTransferInst>(user))
      return &use == &block->getRawSourceUse();
    return isa<GetElementPtrInst>(user) && isOnlyRead(*user);
  });
}

/// Clang captures every variable by address. One that the region only reads is
/// handed over as a copy, so that both sides can keep it in registers.
static void copyReadOnlyCaptures(Function &body) {
  for (Argument &capture : drop_begin(body.args(), firstCapture)) {
    if (!capture.getType()->isPointerTy() || capture.hasNoAliasAttr() ||
        !isOnlyRead(capture))
      continue;
    auto variableOf = [&](User *user) {
      auto *call = dyn_cast<CallInst>(user);
      return call
                 ? dyn_cast<AllocaInst>(call->getArgOperand(capture.getArgNo()))
                 : nullptr;
    };
    if (!all_of(body.users(), [&](User *user) {
          AllocaInst *variable = variableOf(user);
          return variable && count(user->operands(), variable) == 1 &&
                 !PointerMayBeCaptured(variable, /*ReturnCaptures=*/true);
        }))
      continue;
    capture.addAttr(Attribute::NoAlias);
    for (User *user : body.users()) {
      auto *call = cast<CallInst>(user);
      AllocaInst *variable = variableOf(user);
      Type *type = variable->getAllocatedType();
      if (type->isAggregateType() || variable->isArrayAllocation())
        continue;
      AllocaInst *own = createSlot(*call->getFunction(), type);
      IRBuilder<> builder(call);
      builder.CreateStore(builder.CreateLoad(type, variable), own);
      call->setArgOperand(capture.getArgNo(), own);
    }
  }
}

void simplifyTeams(Function &copy, Program &program, Copier &copier) {
  SetVector<Function *> bodies;
  for (Instruction &instruction : instructions(copy))
    if (auto *call = dyn_cast<CallInst>(&instruction);
        call && startsTeam(*call) &&
        !call->getCalledFunction()->isDeclaration())
      bodies.insert(call->getCalledFunction());
  for (Function *body : bodies) {
    for (CallInst *call : getRuntimeCalls(*body))
      if (runtimeName(*call) == "copyprivate" &&
          isa<Function>(call->getArgOperand(4)))
        expandCopyPrivate(*call, *body->getArg(1), program, copier);
    for (Argument &capture : body->args())
      if (capture.getType()->isPointerTy() &&
          !PointerMayBeCaptured(&capture, /*ReturnCaptures=*/true))
        capture.addAttr(Attribute::getWithCaptureInfo(copy.getContext(),
                                                      CaptureInfo::none()));
  }
  for (Function *body : bodies)
    copyReadOnlyCaptures(*body);
}

} // namespace llvm::ad
