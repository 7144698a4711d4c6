// Spelling out the intrinsics that later stages do not take: strict floating
// point, gathers and scatters, matrices, coroutines and some integer SIMD.

#include "Program.h"
#include "Simplify.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Local.h"

namespace llvm::ad {

//===----------------------------------------------------------------------===//
// Strict floating point
//===----------------------------------------------------------------------===//

/// Whether the code may set the rounding mode, or look at exception flags.
static bool usesEnvironment(Module &module) {
  constexpr StringLiteral prefixes[] = {"feset",
                                        "feget",
                                        "fetest",
                                        "feclear",
                                        "fehold",
                                        "feupdate",
                                        "feenable",
                                        "fedisable",
                                        "llvm.set.rounding",
                                        "llvm.set.fp",
                                        "llvm.x86.sse.ldmxcsr",
                                        "llvm.x86.sse.stmxcsr"};
  return any_of(module, [&](Function &function) {
    return any_of(prefixes, [&](StringRef prefix) {
      return function.getName().starts_with(prefix);
    });
  });
}

/// Passes `value` through volatile memory, so that an operation between two
/// such fences is neither folded nor moved.
static Value *fence(IRBuilder<> &builder, Value *value) {
  if (!value->getType()->isFPOrFPVectorTy() &&
      value->getType()->getScalarSizeInBits() % 8)
    return value;
  BasicBlock &entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  Value *slot =
      IRBuilder<>(&entry, entry.begin()).CreateAlloca(value->getType());
  builder.CreateStore(value, slot, /*isVolatile=*/true);
  return builder.CreateLoad(value->getType(), slot, /*isVolatile=*/true);
}

static Value *createOperation(IRBuilder<> &builder, unsigned opcode,
                              ConstrainedFPIntrinsic &call,
                              ArrayRef<Value *> operands) {
  if (auto *test = dyn_cast<ConstrainedFPCmpIntrinsic>(&call))
    return builder.CreateFCmp(test->getPredicate(), operands[0], operands[1]);
  if (Instruction::isCast(opcode))
    return builder.CreateCast(Instruction::CastOps(opcode), operands[0],
                              call.getType());
  return builder.CreateNAryOp(opcode, operands);
}

static Value *createPlainForm(IRBuilder<> &builder,
                              ConstrainedFPIntrinsic &call,
                              ArrayRef<Value *> operands) {
  switch (call.getIntrinsicID()) {
#define INSTRUCTION(NAME, OPERANDS, ROUNDS, INTRINSIC)                         \
  case Intrinsic::INTRINSIC:                                                   \
    return createOperation(builder, Instruction::NAME, call, operands);
#define FUNCTION(NAME, OPERANDS, ROUNDS, INTRINSIC)                            \
  case Intrinsic::INTRINSIC:                                                   \
    return builder.CreateIntrinsic(call.getType(), Intrinsic::NAME, operands);
#include "llvm/IR/ConstrainedOps.def"
  default:
    return &call;
  }
}

/// A plain operation rounds by the current mode too, unless the compiler folds
/// it or moves it across a change of the mode.
static void relax(ConstrainedFPIntrinsic &call, bool keepsPlace) {
  IRBuilder<> builder(&call);
  SmallVector<Value *> operands(
      call.arg_begin(), call.arg_begin() + call.getNonMetadataArgCount());
  if (keepsPlace || all_of(operands, IsaPred<Constant>))
    for (Value *&operand : operands)
      operand = fence(builder, operand);
  Value *result = createPlainForm(builder, call, operands);
  call.replaceAllUsesWith(keepsPlace ? fence(builder, result) : result);
  call.eraseFromParent();
}

//===----------------------------------------------------------------------===//
// Gathers and scatters
//===----------------------------------------------------------------------===//

namespace {
/// The operands of an x86 gather or scatter. `data` is what a scatter stores,
/// or what a gather gives in the lanes that are masked off.
struct IndexedAccess {
  Value *data, *base, *indices, *mask, *scale;
};
} // namespace

static std::optional<IndexedAccess> matchIndexedAccess(IntrinsicInst &call) {
  StringRef name = call.getCalledFunction()->getName();
  auto operand = [&](unsigned index) { return call.getArgOperand(index); };
  if (name.starts_with("llvm.x86.avx2.gather.") ||
      name.starts_with("llvm.x86.avx512.mask.gather"))
    return {{operand(0), operand(1), operand(2), operand(3), operand(4)}};
  if (name.starts_with("llvm.x86.avx512.mask.scatter"))
    return {{operand(3), operand(0), operand(2), operand(1), operand(4)}};
  return std::nullopt;
}

static unsigned countLanes(Value *vector) {
  return cast<FixedVectorType>(vector->getType())->getNumElements();
}

/// A lane of a mask counts if its highest bit is set.
static Value *isEnabled(IRBuilder<> &builder, Value *mask, unsigned lane) {
  Value *bits = builder.CreateExtractElement(mask, lane);
  unsigned width = bits->getType()->getScalarSizeInBits();
  if (width == 1)
    return bits;
  return builder.CreateIsNeg(
      builder.CreateBitCast(bits, builder.getIntNTy(width)));
}

/// Accesses one lane before `call`. Gives the lane of a gather's result.
static Value *accessLane(IntrinsicInst &call, const IndexedAccess &access,
                         unsigned lane) {
  IRBuilder<> builder(&call);
  Value *given = builder.CreateExtractElement(access.data, lane);
  Value *enabled = isEnabled(builder, access.mask, lane);
  BasicBlock *before = call.getParent();
  if (enabled != builder.getTrue())
    builder.SetInsertPoint(SplitBlockAndInsertIfThen(
        enabled, call.getIterator(), /*Unreachable=*/false));

  Value *index = builder.CreateSExt(
      builder.CreateExtractElement(access.indices, lane), builder.getInt64Ty());
  Type *step = ArrayType::get(builder.getInt8Ty(),
                              cast<ConstantInt>(access.scale)->getZExtValue());
  Value *address = builder.CreateGEP(step, access.base, index);
  if (call.getType()->isVoidTy())
    return builder.CreateAlignedStore(given, address, Align(1));
  LoadInst *loaded =
      builder.CreateAlignedLoad(given->getType(), address, Align(1));
  if (call.getParent() == before)
    return loaded;
  PHINode *merged = IRBuilder<>(&call).CreatePHI(given->getType(), 2);
  merged->addIncoming(given, before);
  merged->addIncoming(loaded, loaded->getParent());
  return merged;
}

static void expand(IntrinsicInst &call, const IndexedAccess &access) {
  SmallVector<Value *> lanes;
  for (unsigned lane :
       seq(std::min(countLanes(access.data), countLanes(access.indices))))
    lanes.push_back(accessLane(call, access, lane));
  if (!call.getType()->isVoidTy()) {
    // Lanes without an index are zero.
    IRBuilder<> builder(&call);
    Value *result = Constant::getNullValue(call.getType());
    for (auto [lane, value] : enumerate(lanes))
      result = builder.CreateInsertElement(result, value, lane);
    call.replaceAllUsesWith(result);
  }
  call.eraseFromParent();
}

//===----------------------------------------------------------------------===//
// Integer SIMD, which may move floats
//===----------------------------------------------------------------------===//

/// The same in plain instructions; null if `call` is of another intrinsic.
static Value *createPlainMove(IntrinsicInst &call) {
  IRBuilder<> builder(&call);
  switch (call.getIntrinsicID()) {
  case Intrinsic::x86_sse3_ldu_dq:
  case Intrinsic::x86_avx_ldu_dq_256:
    return builder.CreateBitCast(
        builder.CreateAlignedLoad(
            FixedVectorType::get(builder.getInt64Ty(), countLanes(&call) / 8),
            call.getArgOperand(0), Align(1)),
        call.getType());
  case Intrinsic::x86_avx2_permd: {
    Value *result = Constant::getNullValue(call.getType());
    for (unsigned lane : seq(countLanes(&call))) {
      Value *index = builder.CreateAnd(
          builder.CreateExtractElement(call.getArgOperand(1), lane), 7);
      result = builder.CreateInsertElement(
          result, builder.CreateExtractElement(call.getArgOperand(0), index),
          lane);
    }
    return result;
  }
  default:
    return nullptr;
  }
}

/// `value` as a `type`, by one cast from where its bits come from.
static Value *recast(IRBuilder<> &builder, Value *value, Type *type) {
  while (auto *cast = dyn_cast<BitCastInst>(value))
    value = cast->getOperand(0);
  return builder.CreateBitCast(value, type);
}

/// A shuffle that moves whole words in pieces; null if it does not.
static Value *widenShuffle(ShuffleVectorInst &shuffle) {
  Type *element = shuffle.getType()->getElementType();
  if (!element->isIntegerTy(8) && !element->isIntegerTy(16))
    return nullptr;
  IRBuilder<> builder(&shuffle);
  for (unsigned width : {64, 32}) {
    unsigned scale = width / element->getIntegerBitWidth();
    SmallVector<int> mask;
    if (shuffle.changesLength() ||
        !widenShuffleMaskElts(static_cast<int>(scale), shuffle.getShuffleMask(),
                              mask))
      continue;
    Type *type = FixedVectorType::get(builder.getIntNTy(width), mask.size());
    return builder.CreateBitCast(
        builder.CreateShuffleVector(
            recast(builder, shuffle.getOperand(0), type),
            recast(builder, shuffle.getOperand(1), type), mask),
        shuffle.getType());
  }
  return nullptr;
}

static void simplifyMoves(Function &function) {
  SmallVector<WeakTrackingVH> replaced;
  for (Instruction &instruction : instructions(function)) {
    Value *simpler = nullptr;
    IRBuilder<> builder(&instruction);
    if (auto *call = dyn_cast<IntrinsicInst>(&instruction))
      simpler = createPlainMove(*call);
    else if (auto *shuffle = dyn_cast<ShuffleVectorInst>(&instruction))
      simpler = widenShuffle(*shuffle);
    else if (isa<BitCastInst>(instruction) &&
             isa<BitCastInst>(instruction.getOperand(0)) &&
             instruction.getOperand(0)->getType()->getScalarSizeInBits() < 32)
      simpler = recast(builder, &instruction, instruction.getType());
    if (!simpler)
      continue;
    instruction.replaceAllUsesWith(simpler);
    replaced.push_back(&instruction);
  }
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
}

//===----------------------------------------------------------------------===//
// What upstream's passes lower
//===----------------------------------------------------------------------===//

static bool isMatrixOperation(Instruction &instruction) {
  auto *call = dyn_cast<IntrinsicInst>(&instruction);
  return call &&
         call->getCalledFunction()->getName().starts_with("llvm.matrix.");
}

static bool isVectorOfAddresses(Instruction &instruction) {
  return instruction.getType()->isVectorTy() &&
         instruction.getType()->isPtrOrPtrVectorTy();
}

void splitCoroutines(Module &module) {
  if (any_of(module, std::mem_fn(&Function::isPresplitCoroutine)))
    Simplifier().run(module, "coro-early,cgscc(coro-split),coro-cleanup");
}

void expandIntrinsics(Module &module) {
  bool keepsPlace = usesEnvironment(module);
  for (Function &function : module) {
    SmallVector<IntrinsicInst *> calls;
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<IntrinsicInst>(&instruction))
        calls.push_back(call);
    for (IntrinsicInst *call : calls) {
      if (auto *strict = dyn_cast<ConstrainedFPIntrinsic>(call))
        relax(*strict, keepsPlace);
      else if (std::optional<IndexedAccess> access = matchIndexedAccess(*call))
        expand(*call, *access);
    }
    simplifyMoves(function);
    if (any_of(instructions(function), isMatrixOperation))
      Simplifier().run(function, "lower-matrix-intrinsics<minimal>");
    // The analysis follows addresses one by one, and LLVM's gathers take many.
    if (any_of(instructions(function), isVectorOfAddresses))
      Simplifier().run(function, "scalarizer<load-store>");
  }
  for (Function &function : make_early_inc_range(module))
    if (function.isIntrinsic() && function.use_empty())
      function.eraseFromParent();
}

} // namespace llvm::ad
