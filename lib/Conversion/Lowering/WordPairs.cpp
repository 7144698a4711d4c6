// An outer derivative can follow the bits of a word, but not the vector that
// pairs them with their width. Where such a vector passes through a region, a
// call or a choice, it becomes a struct, which the outer request takes apart.

#include "Dialect/AD.h"
#include "Dialect/StageAttributes.h"
#include "Words.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::ad;

static Type pairType(MLIRContext *context) {
  Type half = IntegerType::get(context, 64);
  return LLVM::LLVMStructType::getLiteral(context, {half, half});
}

static void passAsPair(OpOperand &use) {
  Emitter b(use.getOwner());
  Value pair = LLVM::PoisonOp::create(b, pairType(b.getContext()));
  for (int64_t i : {0, 1}) {
    Value half = LLVM::ExtractElementOp::create(b, use.get(), b.i64(i));
    pair = LLVM::InsertValueOp::create(b, pair, half, i);
  }
  use.set(pair);
}

static void receiveAsPair(Value value) {
  ImplicitLocOpBuilder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  Value word = createZero(b, b.getLoc(), value.getType());
  value.setType(pairType(b.getContext()));
  for (int64_t i : {0, 1}) {
    Value half = LLVM::ExtractValueOp::create(b, value, i);
    word = LLVM::InsertElementOp::create(
        b, word, half, arith::ConstantIntOp::create(b, i, 64));
  }
  for (OpOperand *use : uses)
    use->set(word);
}

/// Takes a half from where it was put into the word.
static void bypassWord(LLVM::ExtractElementOp read) {
  std::optional<int64_t> wanted = getConstantIntValue(read.getPosition());
  if (!wanted || !isWordType(read.getVector().getType()))
    return;
  Value word = read.getVector();
  while (auto write = word.getDefiningOp<LLVM::InsertElementOp>()) {
    std::optional<int64_t> written = getConstantIntValue(write.getPosition());
    if (written == wanted)
      return read.replaceAllUsesWith(write.getValue());
    if (!written)
      return;
    word = write.getVector();
  }
}

void ad::separateWordPairs(ModuleOp module) {
  SymbolTable symbols(module);
  auto passesValuesOn = [&](Operation *op) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      op = op->getParentOp();
    if (auto call = dyn_cast<func::CallOp>(op))
      op = symbols.lookup(call.getCallee());
    if (auto function = dyn_cast_or_null<func::FuncOp>(op))
      return op->hasAttr(attr::generated) && function.getBody().hasOneBlock();
    if (auto choice = dyn_cast_or_null<arith::SelectOp>(op))
      return !isa<VectorType>(choice.getCondition().getType());
    return isa_and_nonnull<scf::IfOp, scf::ForOp, scf::WhileOp, InvokeOp>(op);
  };
  auto receive = [](ValueRange values) {
    for (Value value : values)
      if (isWordType(value.getType()))
        receiveAsPair(value);
  };
  module.walk([&](Operation *op) {
    if (!passesValuesOn(op))
      return;
    for (OpOperand &use : op->getOpOperands())
      if (isWordType(use.get().getType()))
        passAsPair(use);
    receive(op->getResults());
    for (Region &region : op->getRegions())
      if (!region.empty())
        receive(region.getArguments());
    if (auto function = dyn_cast<func::FuncOp>(op))
      function.setType(function.getFunctionType().clone(
          function.front().getArgumentTypes(),
          function.front().getTerminator()->getOperandTypes()));
  });
  module.walk(bypassWord);
}
