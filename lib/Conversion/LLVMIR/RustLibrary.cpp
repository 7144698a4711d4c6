// The entries of the Rust table that change a body instead of replacing it.

#include "RustLibrary.h"

#include "Rules/KnownFunctions.h"
#include "Rules/RustFunctions.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

namespace llvm::ad {
using mlir::ad::getRustRole;
using mlir::ad::RustRole;

/// The old shadow has to outlive the call, so the block always moves.
static Function *modelReallocation(Program &program, Function &reallocate,
                                   Function &allocate, Function &deallocate) {
  LLVMContext &context = reallocate.getContext();
  Function *model =
      program.createHelper(reallocate.getFunctionType(),
                           reallocate.getName() + ".model", {&reallocate});
  Value *old = model->getArg(0), *oldSize = model->getArg(1),
        *alignment = model->getArg(2), *size = model->getArg(3);
  auto *move = BasicBlock::Create(context, "", model);
  auto *done = BasicBlock::Create(context, "", model);
  IRBuilder<> builder(&model->getEntryBlock());
  Value *memory = builder.CreateCall(&allocate, {size, alignment});
  builder.CreateCondBr(builder.CreateIsNull(memory), done, move);
  builder.SetInsertPoint(move);
  builder.CreateMemCpy(
      memory, Align(1), old, Align(1),
      builder.CreateBinaryIntrinsic(Intrinsic::umin, oldSize, size));
  builder.CreateCall(&deallocate, {old, oldSize, alignment});
  builder.CreateBr(done);
  builder.SetInsertPoint(done);
  builder.CreateRet(memory);
  return model;
}

/// The allocator's symbols differ only in their last name. A module that never
/// allocates by itself does not declare them all.
static Function *getSibling(Function &reallocate, StringRef name,
                            FunctionType *type) {
  StringRef stem = reallocate.getName();
  std::string sibling = name.str();
  if (stem.consume_back("14___rust_realloc"))
    sibling = (stem + Twine(name.size()) + "_" + name).str();
  auto *function = dyn_cast<Function>(
      reallocate.getParent()->getOrInsertFunction(sibling, type).getCallee());
  return function && function->getFunctionType() == type ? function : nullptr;
}

static void describeReallocation(Program &program, Function &reallocate) {
  LLVMContext &context = reallocate.getContext();
  Type *pointer = PointerType::getUnqual(context);
  Type *size = reallocate.getDataLayout().getIntPtrType(context);
  if (reallocate.getFunctionType() !=
      FunctionType::get(pointer, {pointer, size, size, size}, false))
    return;
  Function *allocate =
      getSibling(reallocate, "__rust_alloc",
                 FunctionType::get(pointer, {size, size}, false));
  Function *deallocate =
      getSibling(reallocate, "__rust_dealloc",
                 FunctionType::get(Type::getVoidTy(context),
                                   {pointer, size, size}, false));
  if (allocate && deallocate)
    program.modelled[&reallocate] =
        modelReallocation(program, reallocate, *allocate, *deallocate);
}

void describeRustLibrary(Program &program) {
  for (Function *function : to_vector(make_pointer_range(program.module))) {
    std::optional<RustRole> role = getRustRole(function->getName());
    if (role == RustRole::StopGradient)
      program.annotations[function].inactive = true;
    else if (role == RustRole::Checkpoint)
      program.annotations[function].like = mlir::ad::checkpointFunction;
    else if (role == RustRole::Reallocate)
      describeReallocation(program, *function);
  }
}

/// rustc inlines by itself, and then only the line tables show the origin.
static bool comesFromZeroTest(const Instruction &instruction) {
  for (const DILocation *place = instruction.getDebugLoc().get(); place;
       place = place->getInlinedAt())
    if (place->getFilename().ends_with("alloc/src/vec/is_zero.rs"))
      return true;
  return false;
}

void disableZeroTests(const Function &original, Function &copy) {
  using namespace PatternMatch;
  bool isTest = getRustRole(original.getName()) == RustRole::TestForZero;
  for (Instruction &test : make_early_inc_range(instructions(copy))) {
    Value *value = nullptr;
    if (!match(&test, m_SpecificICmp(ICmpInst::ICMP_EQ,
                                     m_BitCast(m_Value(value)), m_Zero())) ||
        !value->getType()->isFloatingPointTy() ||
        !(isTest || comesFromZeroTest(test)))
      continue;
    IRBuilder<> builder(&test);
    Value *isZero = builder.Insert(test.clone());
    Value *isConstant = builder.CreateIntrinsic(Intrinsic::is_constant,
                                                value->getType(), value);
    test.replaceAllUsesWith(builder.CreateAnd(isConstant, isZero));
    test.eraseFromParent();
  }
}

Constant *getBaselineFeatures(const GlobalVariable &variable) {
  if (getRustRole(variable.getName()) != RustRole::DetectedFeatures)
    return nullptr;
  // The top bit of a word says that the others are valid.
  SmallVector<uint8_t> bytes(
      variable.getDataLayout().getTypeAllocSize(variable.getValueType()));
  for (size_t last = 7; last < bytes.size(); last += 8)
    bytes[last] = 0x80;
  return ConstantDataArray::get(variable.getContext(), bytes);
}

StringRef takeDescription(Function &copy) {
  StringRef text;
  for (Instruction &instruction : make_early_inc_range(instructions(copy))) {
    auto *call = dyn_cast<CallBase>(&instruction);
    if (!call || call->arg_empty() || !call->use_empty() ||
        getRustRole(call->getCalledOperand()->getName()) != RustRole::Describe)
      continue;
    if (text.empty())
      getConstantStringInfo(call->getArgOperand(0), text);
    if (isa<CallInst>(call))
      call->eraseFromParent();
  }
  return text;
}

} // namespace llvm::ad
