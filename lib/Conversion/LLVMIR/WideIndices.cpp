// LICM regroups `base + i * n + j` to hoist a part of it, and then forgets that
// it does not wrap around. In 32 bits, neighbouring iterations are no longer
// known to touch neighbouring elements. In 64 bits, nothing is lost.

#include "Simplify.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

namespace llvm::ad {

constexpr unsigned maxDepth = 5;

/// The sum or product that makes `value`, if it cannot wrap around.
static BinaryOperator *exactStep(Value *value, unsigned depth) {
  auto *step = dyn_cast<BinaryOperator>(value);
  return step && depth < maxDepth &&
                 is_contained(
                     {Instruction::Add, Instruction::Sub, Instruction::Mul},
                     step->getOpcode()) &&
                 step->hasNoSignedWrap()
             ? step
             : nullptr;
}

static bool canBeRegrouped(Value *value, unsigned depth = 0) {
  BinaryOperator *step = exactStep(value, depth);
  return step && any_of(step->operands(), [&](Value *operand) {
           BinaryOperator *inner = exactStep(operand, depth + 1);
           return inner && (inner->getOpcode() == step->getOpcode() ||
                            canBeRegrouped(inner, depth + 1));
         });
}

static Value *widen(IRBuilderBase &builder, Value *value, unsigned depth = 0) {
  BinaryOperator *step = exactStep(value, depth);
  if (!step)
    return builder.CreateSExt(value, builder.getInt64Ty());
  Value *left = widen(builder, step->getOperand(0), depth + 1);
  Value *right = widen(builder, step->getOperand(1), depth + 1);
  BinaryOperator *wide =
      builder.Insert(BinaryOperator::Create(step->getOpcode(), left, right));
  wide->setHasNoSignedWrap();
  return wide;
}

void widenIndices(Function &function) {
  for (Instruction &instruction : make_early_inc_range(instructions(function)))
    if (isa<SExtInst>(instruction) && instruction.getType()->isIntegerTy(64) &&
        any_of(instruction.users(), IsaPred<GetElementPtrInst>) &&
        canBeRegrouped(instruction.getOperand(0))) {
      IRBuilder<> builder(&instruction);
      instruction.replaceAllUsesWith(widen(builder, instruction.getOperand(0)));
      instruction.eraseFromParent();
    }
}

} // namespace llvm::ad
