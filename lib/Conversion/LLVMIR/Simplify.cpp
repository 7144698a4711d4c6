// Simplifying LLVM IR without changing any derivative.

#include "Simplify.h"

#include "HugeFunctions.h"
#include "Optionals.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Passes/PassBuilder.h"

namespace llvm::ad {

struct Simplifier::Pipelines {
  Pipelines() {
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(components);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, components, modules);
  }

  /// Analyses are dropped after each run, as we edit the IR in between.
  void run(Function &function, StringRef pipeline) {
    auto [entry, isNew] = parsed.try_emplace(pipeline);
    if (isNew)
      cantFail(builder.parsePassPipeline(entry->second, pipeline));
    entry->second.run(function, functions);
    functions.clear();
  }

  void run(Function &function,
           void (*transform)(Function &, FunctionAnalysisManager &)) {
    transform(function, functions);
    functions.clear();
  }

  void runAroundCSE(Function &function, StringRef before, StringRef after) {
    if (!isHuge(function))
      return run(function, (before + ",early-cse<memssa>," + after).str());
    run(function, before);
    run(function, shareCommonValues);
    run(function, after);
  }

  bool runFoldOptionalTests(Function &function) {
    bool changed = foldOptionalTests(function, functions);
    functions.clear();
    return changed;
  }

  PassBuilder builder;
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  StringMap<FunctionPassManager> parsed;
};

Simplifier::Simplifier() : pipelines(std::make_unique<Pipelines>()) {}
Simplifier::~Simplifier() = default;

BlockSet getReturningBlocks(const Function &function) {
  BlockSet returning;
  SmallVector<const BasicBlock *> pending;
  for (const BasicBlock &block : function)
    if (isa<ReturnInst>(block.getTerminator()))
      pending.push_back(&block);
  while (!pending.empty())
    if (const BasicBlock *block = pending.pop_back_val();
        returning.insert(block).second)
      append_range(pending, predecessors(block));
  return returning;
}

//===----------------------------------------------------------------------===//
// Hiding tests for equality
//===----------------------------------------------------------------------===//

// Where `x == 1.0` holds, a pass may put 1.0 in place of x and lose the slope.
// Until `finish`, such a test is a call that no pass can see into.
static constexpr StringLiteral hiddenPrefix = "ad.hidden.";

static void hide(FCmpInst &test) {
  Type *type = test.getOperand(0)->getType();
  std::string name = hiddenPrefix.str();
  raw_string_ostream(name) << *type;
  IRBuilder<> builder(&test);
  FunctionCallee callee = test.getModule()->getOrInsertFunction(
      name, test.getType(), type, type, builder.getInt32Ty());
  auto *function = cast<Function>(callee.getCallee());
  function->setDoesNotAccessMemory();
  function->setDoesNotThrow();
  function->setWillReturn();
  function->setSpeculatable();
  test.replaceAllUsesWith(
      builder.CreateCall(callee, {test.getOperand(0), test.getOperand(1),
                                  builder.getInt32(test.getPredicate())}));
  test.eraseFromParent();
}

static bool revealTests(Function &function, bool onlyConstant) {
  bool changed = false;
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    auto *call = dyn_cast<CallInst>(&instruction);
    if (!call || !call->getCalledOperand()->getName().starts_with(hiddenPrefix))
      continue;
    if (onlyConstant && !all_of(call->args(), IsaPred<Constant>))
      continue;
    auto predicate = CmpInst::Predicate(
        cast<ConstantInt>(call->getArgOperand(2))->getZExtValue());
    call->replaceAllUsesWith(IRBuilder<>(call).CreateFCmp(
        predicate, call->getArgOperand(0), call->getArgOperand(1)));
    call->eraseFromParent();
    changed = true;
  }
  return changed;
}

//===----------------------------------------------------------------------===//
// Dropping what only informs an optimiser
//===----------------------------------------------------------------------===//

static void dropHints(Function &function, bool keepNonNull = false) {
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    if (keepNonNull && assumesNonNull(instruction))
      continue;
    auto *call = dyn_cast<IntrinsicInst>(&instruction);
    switch (call ? call->getIntrinsicID() : Intrinsic::not_intrinsic) {
    case Intrinsic::annotation:
    case Intrinsic::ptr_annotation:
    case Intrinsic::launder_invariant_group:
    case Intrinsic::strip_invariant_group:
    case Intrinsic::expect:
    case Intrinsic::expect_with_probability:
    case Intrinsic::arithmetic_fence:
      call->replaceAllUsesWith(call->getArgOperand(0));
      call->eraseFromParent();
      break;
    case Intrinsic::invariant_start:
      call->replaceAllUsesWith(PoisonValue::get(call->getType()));
      [[fallthrough]];
    case Intrinsic::invariant_end:
    case Intrinsic::lifetime_start:
    case Intrinsic::lifetime_end:
    case Intrinsic::assume:
    case Intrinsic::experimental_noalias_scope_decl:
    case Intrinsic::var_annotation:
    case Intrinsic::prefetch:
    case Intrinsic::sideeffect:
    case Intrinsic::fake_use:
    case Intrinsic::pseudoprobe:
      call->eraseFromParent();
      break;
    default:
      break;
    }
  }
}

static Value *testOverflow(IRBuilderBase &builder, WithOverflowInst &call,
                           Value *result) {
  Value *left = call.getLHS(), *right = call.getRHS();
  bool adds = call.getBinaryOp() == Instruction::Add;
  if (call.getBinaryOp() == Instruction::Mul) {
    auto widen = [&](Value *value) {
      return builder.CreateIntCast(value, left->getType()->getExtendedType(),
                                   call.isSigned());
    };
    Value *wideLeft = widen(left), *wideRight = widen(right);
    Value *exact = builder.CreateMul(wideLeft, wideRight);
    return builder.CreateICmpNE(exact, widen(result));
  }
  if (!call.isSigned())
    return adds ? builder.CreateICmpULT(result, left)
                : builder.CreateICmpULT(left, right);
  Value *zero = Constant::getNullValue(left->getType());
  Value *shouldFall = adds ? builder.CreateICmpSLT(right, zero)
                           : builder.CreateICmpSGT(right, zero);
  return builder.CreateXor(shouldFall, builder.CreateICmpSLT(result, left));
}

/// As plain arithmetic and comparisons, it can count a loop or move an address.
static void expandCheckedArithmetic(WithOverflowInst &call) {
  IRBuilder<> builder(&call);
  Value *result =
      builder.CreateBinOp(call.getBinaryOp(), call.getLHS(), call.getRHS());
  Value *pair =
      builder.CreateInsertValue(PoisonValue::get(call.getType()), result, 0);
  call.replaceAllUsesWith(
      builder.CreateInsertValue(pair, testOverflow(builder, call, result), 1));
  call.eraseFromParent();
}

/// A poison lane of a partial times a zero adjoint would poison a live adjoint.
static void defineVectorLanes(Instruction &instruction) {
  for (Use &operand : instruction.operands()) {
    auto *constant = dyn_cast<Constant>(operand);
    if (isa_and_nonnull<UndefValue, ConstantVector>(constant) &&
        isa<FixedVectorType>(constant->getType()))
      operand = isa<UndefValue>(constant)
                    ? Constant::getNullValue(constant->getType())
                    : Constant::replaceUndefsWith(
                          constant, Constant::getNullValue(
                                        constant->getType()->getScalarType()));
  }
  if (auto *shuffle = dyn_cast<ShuffleVectorInst>(&instruction))
    shuffle->setShuffleMask(map_to_vector(
        shuffle->getShuffleMask(), [](int lane) { return std::max(lane, 0); }));
}

//===----------------------------------------------------------------------===//
// The steps
//===----------------------------------------------------------------------===//

static constexpr StringLiteral pinnedName = "ad.pinned";

void pinLoad(LoadInst &load) {
  if (load.isVolatile())
    return;
  load.setVolatile(true);
  load.setMetadata(pinnedName, MDNode::get(load.getContext(), {}));
}

void Simplifier::run(Function &function, StringRef pipeline) {
  pipelines->run(function, pipeline);
}

void Simplifier::run(Module &module, StringRef pipeline) {
  ModulePassManager passes;
  cantFail(pipelines->builder.parsePassPipeline(passes, pipeline));
  passes.run(module, pipelines->modules);
  pipelines->modules.clear();
}

void Simplifier::promote(Function &function) {
  if (isHuge(function))
    promoteLocalSlots(function);
  pipelines->run(function, "sroa<modify-cfg>");
}

void Simplifier::begin(Function &function) {
  dropHints(function, /*keepNonNull=*/true);
  // An iterator over a slice needs this fact, which inlining would lose.
  IRBuilder<> builder(&function.getEntryBlock(),
                      function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (Argument &argument : function.args())
    if (argument.hasNoAliasAttr() && argument.hasAttribute(Attribute::NonNull))
      builder.CreateAssumption(builder.CreateIsNotNull(&argument));
  for (Instruction &instruction : make_early_inc_range(instructions(function)))
    if (auto *test = dyn_cast<FCmpInst>(&instruction);
        test && test->isEquality())
      hide(*test);
    else if (auto *checked = dyn_cast<WithOverflowInst>(&instruction))
      expandCheckedArithmetic(*checked);
}

void Simplifier::cleanUp(Function &function) {
  // A second round promotes the slots whose addresses the first has forwarded.
  constexpr unsigned maxRounds = 6;
  for (unsigned round = 0; round < maxRounds; ++round) {
    unsigned before = function.getInstructionCount();
    pipelines->runAroundCSE(function, "sroa<modify-cfg>",
                            "instsimplify,simplifycfg");
    bool hasSlots = any_of(function.getEntryBlock(), IsaPred<AllocaInst>);
    if (!revealTests(function, /*onlyConstant=*/true) &&
        (!hasSlots || function.getInstructionCount() == before))
      break;
  }
}

void Simplifier::optimizeLoops(Function &function) {
  // Each round looks through one more adaptor of an iterator.
  constexpr unsigned maxRounds = 5;
  for (unsigned round = 0;
       round < maxRounds && pipelines->runFoldOptionalTests(function);
       ++round) {
    pipelines->run(function, "instsimplify,jump-threading");
    pipelines->run(function, foldDecidedSelects);
    pipelines->run(function, "instsimplify,simplifycfg");
  }
  dropHints(function);
  widenIndices(function);

  // Runs the loop passes `first`, then rotates each loop and hoists from it.
  auto rotate = [&](StringRef first) {
    if (!isHuge(function))
      return pipelines->run(function, ("loop-mssa(" + first +
                                       ",loop-rotate,licm<allowspeculation>)")
                                          .str());
    pipelines->run(function, ("loop-mssa(" + first + ")").str());
    pipelines->run(function, rotateLoops);
    pipelines->run(function, "loop-mssa(licm<allowspeculation>)");
  };
  pipelines->run(function,
                 "lower-constant-intrinsics,scalarize-masked-mem-intrin");
  rotate("loop-instsimplify,loop-simplifycfg,licm<no-allowspeculation>");
  pipelines->run(function, "instsimplify,simplifycfg,loop-simplify");
  pipelines->run(function, recognizeByteCopies);
  StringRef unroll = "loop-unroll<O2;no-partial;no-peeling;no-runtime;"
                     "no-upperbound;no-profile-peeling;full-unroll-max=8>";
  if (isHuge(function)) {
    pipelines->run(function, simplifyInductions);
    pipelines->run(function, unroll);
  } else {
    pipelines->run(function, ("loop(indvars,loop-deletion)," + unroll).str());
  }
  cleanUp(function);
  rotate("no-op-loop");
  pipelines->runAroundCSE(function, "no-op-function", "dse,adce,simplifycfg");
}

void Simplifier::finish(Function &function) {
  dropHints(function);
  pipelines->run(function,
                 "lower-constant-intrinsics,simplifycfg,loop-simplify");
  pipelines->run(function, rejoinSplitFloats);
  pipelines->run(function, canonicalizeCountedLoops);
  pipelines->run(function, "dce");
  revealTests(function, /*onlyConstant=*/false);
  for (Instruction &instruction : instructions(function)) {
    if (instruction.hasMetadata(pinnedName))
      cast<LoadInst>(instruction).setVolatile(false);
    instruction.dropUnknownNonDebugMetadata(LLVMContext::MD_tbaa);
    defineVectorLanes(instruction);
  }
}

void expandComputedGotos(Function &function) {
  IRBuilder<> builder(function.getContext());
  DenseMap<BasicBlock *, ConstantInt *> numbers;
  for (BasicBlock &block : function) {
    BlockAddress *address = BlockAddress::lookup(&block);
    if (!address)
      continue;
    ConstantInt *number = builder.getInt64(numbers.size() + 1);
    numbers[&block] = number;
    address->replaceAllUsesWith(
        ConstantExpr::getIntToPtr(number, address->getType()));
    address->destroyConstant();
  }
  for (BasicBlock &block : function) {
    auto *jump = dyn_cast<IndirectBrInst>(block.getTerminator());
    if (!jump)
      continue;
    auto *nowhere = BasicBlock::Create(function.getContext(), "", &function);
    IRBuilder<>(nowhere).CreateUnreachable();
    builder.SetInsertPoint(jump);
    SwitchInst *choice = builder.CreateSwitch(
        builder.CreatePtrToInt(jump->getAddress(), builder.getInt64Ty()),
        nowhere);
    SmallPtrSet<BasicBlock *, 16> seen;
    for (BasicBlock *target : jump->successors()) {
      if (numbers.contains(target) && seen.insert(target).second)
        choice->addCase(numbers[target], target);
      else
        target->removePredecessor(&block, /*KeepOneInputPHIs=*/true);
    }
    jump->eraseFromParent();
  }
}

} // namespace llvm::ad
