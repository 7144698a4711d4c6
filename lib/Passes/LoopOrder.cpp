// An adjoint loop whose iterations commute need not run backwards. Forwards,
// its vectors need no reversal and its memory is read in the order it is
// prefetched.

#include "Analysis/Effects.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether `value` is the loop's counter times a constant other than zero, plus
/// what the loop does not change.
static bool differsEachIteration(Value value, scf::ForOp loop) {
  while (value != loop.getInductionVar()) {
    Operation *op = value.getDefiningOp();
    if (!isa_and_nonnull<LLVM::GEPOp, LLVM::AddOp, LLVM::SubOp, LLVM::MulOp,
                         LLVM::SExtOp, arith::AddIOp, arith::SubIOp,
                         arith::MulIOp, arith::IndexCastOp>(op))
      return false;
    auto varying =
        llvm::filter_to_vector(op->getOperands(), [&](Value operand) {
          return !loop.isDefinedOutsideOfLoop(operand);
        });
    if (varying.size() != 1)
      return false;
    value = varying.front();
    if (isa<LLVM::MulOp, arith::MulIOp>(op) &&
        !matchPattern(op->getOperand(op->getOperand(0) == value), m_NonZero()))
      return false;
  }
  return true;
}

SmallVector<scf::ForOp> ad::findTunableLoops(func::FuncOp sweep) {
  SmallVector<scf::ForOp> loops;
  sweep.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op->hasAttr(attr::parallel) || op->hasAttr(attr::affine) ||
        op->hasAttr(fallbackMark))
      return WalkResult::skip();
    if (auto loop = dyn_cast<scf::ForOp>(op))
      loops.push_back(loop);
    return WalkResult::advance();
  });
  return loops;
}

bool ad::isSum(BlockArgument carried) {
  bool hasCounter = isa<scf::ForOp>(carried.getOwner()->getParentOp());
  Value value = carried;
  while (value.hasOneUse() && isa<arith::AddFOp>(*value.user_begin()))
    value = value.user_begin()->getResult(0);
  return value.hasOneUse() &&
         value.use_begin()->getOwner() == carried.getOwner()->getTerminator() &&
         value.use_begin()->getOperandNumber() + hasCounter ==
             carried.getArgNumber();
}

bool ad::areDisjoint(Operation *left, Operation *right) {
  auto mine = left->getAttrOfType<DenseI32ArrayAttr>(attr::objects);
  auto theirs = right->getAttrOfType<DenseI32ArrayAttr>(attr::objects);
  return mine && theirs &&
         llvm::none_of(mine.asArrayRef(), [&](int32_t object) {
           return llvm::is_contained(theirs.asArrayRef(), object);
         });
}

bool ad::storesPrimalFloat(Operation *op) {
  return isa<LLVM::StoreOp>(op) && plainAddress(op) &&
         isa<FloatType>(op->getOperand(0).getType());
}

bool ad::iterationsCommute(ReplayOp replay, scf::ForOp loop,
                           const FunctionPlan &plan) {
  // Each thread then reads the tape that it wrote.
  if (loop->hasAttr(attr::parallel))
    return true;
  constexpr size_t maxAccesses = 256;
  SmallVector<Operation *> accesses;
  WalkResult walk = replay.getRegion().walk([&](Operation *op) {
    if (isa<LoadOp, StoreOp, AccumulateOp>(op))
      accesses.push_back(op);
    else if (isa<ReplayOp>(op) ||
             !(isa<scf::IfOp>(op) || isMemoryEffectFree(op)))
      return WalkResult::interrupt();
    return WalkResult::advance();
  });
  if (walk.wasInterrupted() || accesses.size() > maxAccesses ||
      !llvm::all_of(replay.getRegion().getArguments(), isSum))
    return false;

  // The place of an access, in terms of the primal sweep's values.
  auto placeOf = [&](Operation *op) {
    return llvm::map_to_vector(
        op->getOperands().drop_front(!isa<LoadOp>(op)), [&](Value operand) {
          auto read = operand.getDefiningOp<TapeReadOp>();
          return read ? plan.slots.lookup(static_cast<int64_t>(read.getSlot()))
                      : operand;
        });
  };
  auto isScalar = [](Operation *op) {
    Value value = isa<LoadOp>(op) ? op->getResult(0) : op->getOperand(0);
    return isa<FloatType>(value.getType());
  };
  for (Operation *left : accesses)
    for (Operation *right : accesses) {
      if ((left->getName() == right->getName() && !isa<StoreOp>(left)) ||
          areDisjoint(left, right))
        continue;
      SmallVector<Value> place = placeOf(left);
      if (place != placeOf(right) || !isScalar(left) || !isScalar(right) ||
          !differsEachIteration(place.back(), loop) ||
          !llvm::all_of(ArrayRef(place).drop_back(), [&](Value part) {
            return loop.isDefinedOutsideOfLoop(part);
          }))
        return false;
    }
  return true;
}
