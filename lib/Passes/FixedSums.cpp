// What a loop adds to a fixed place of a shadow is summed in a register, also
// under a condition. A store there would keep the loop from vectorising, and
// make each iteration wait for the one before.

#include "../Loops/Outline.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::ad;

/// More sums than this would not stay in registers.
constexpr size_t maxSums = 16;
/// Each pair of accesses is compared.
constexpr size_t maxAccesses = 256;

/// Sorts a loop's accesses of shadows. Fails if it has an op whose effects are
/// unknown, or an inner loop.
static bool findAccesses(scf::ForOp loop, SmallVectorImpl<AccumulateOp> &sums,
                         SmallVectorImpl<Operation *> &others) {
  auto sort = [&](Operation *op) {
    if (op->getAttr("mixed") || op->hasAttr(attr::tagged))
      return WalkResult::interrupt();
    if (auto sum = dyn_cast<AccumulateOp>(op))
      sums.push_back(sum);
    else if (isa<LoadOp, StoreOp>(op))
      others.push_back(op);
    else if (!isa<scf::IfOp, LLVM::LoadOp>(op) && !storesPrimalFloat(op) &&
             (op->getNumRegions() || !isMemoryEffectFree(op)))
      return WalkResult::interrupt();
    return WalkResult::advance();
  };
  return !loop.getBody()->walk<WalkOrder::PreOrder>(sort).wasInterrupted();
}

/// The value of `sum` in the body of the loop; zero if it does not run.
static Value bringOut(AccumulateOp sum, scf::ForOp loop) {
  Value value = sum.getValue();
  for (Block *arm = sum->getBlock(); arm != loop.getBody();) {
    auto choice = cast<scf::IfOp>(arm->getParentOp());
    OpBuilder b(choice);
    Value zero = createZero(b, sum.getLoc(), value.getType());
    if (!choice.elseBlock()) {
      b.createBlock(&choice.getElseRegion());
      scf::YieldOp::create(b, sum.getLoc());
    }
    for (Block *each : {choice.thenBlock(), choice.elseBlock()}) {
      Operation *exit = each->getTerminator();
      exit->insertOperands(exit->getNumOperands(), each == arm ? value : zero);
    }
    Operation *wider = addResults(choice, value.getType());
    choice.erase();
    value = wider->getResults().back();
    arm = wider->getBlock();
  }
  return value;
}

static void sumInRegister(scf::ForOp &loop, ArrayRef<AccumulateOp> sums) {
  AccumulateOp kept = sums.front();
  LinearBuilder b(kept.getLoc(), loop);
  Value zero = b.zero(kept.getValue().getType());
  loop = cast<scf::ForOp>(carryMore(loop, zero));
  Operation *exit = loop.getBody()->getTerminator();
  b.setInsertionPoint(exit);
  Value total = loop.getRegionIterArgs().back();
  for (AccumulateOp sum : sums)
    total = b.add(total, bringOut(sum, loop));
  exit->insertOperands(exit->getNumOperands(), total);
  for (AccumulateOp sum : sums.drop_front())
    sum.erase();

  // A place that no iteration has added to may not exist.
  b.setInsertionPointAfter(loop);
  Value result = loop.getResults().back();
  auto isUsed = scf::IfOp::create(
      b, arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, result, zero),
      false);
  kept->moveBefore(isUsed.thenYield());
  kept.getValueMutable().assign(result);
}

static void sumInRegisters(scf::ForOp loop) {
  SmallVector<AccumulateOp> sums;
  SmallVector<Operation *> others;
  if (!findAccesses(loop, sums, others) ||
      sums.size() + others.size() > maxAccesses)
    return;
  llvm::MapVector<std::pair<Value, Type>, SmallVector<AccumulateOp>> byPlace;
  for (AccumulateOp sum : sums) {
    Value place = sum->getOperand(1);
    Type type = sum.getValue().getType();
    if (isa<LLVM::LLVMPointerType>(place.getType()) && isa<FloatType>(type) &&
        loop.isDefinedOutsideOfLoop(place) &&
        llvm::all_of(others,
                     [&](Operation *other) { return areDisjoint(sum, other); }))
      byPlace[{place, type}].push_back(sum);
  }
  for (auto &[place, group] : byPlace.getArrayRef().take_front(maxSums))
    sumInRegister(loop, group);
}

void ad::sumFixedPlaces(func::FuncOp sweep) {
  llvm::for_each(findTunableLoops(sweep), sumInRegisters);
}
