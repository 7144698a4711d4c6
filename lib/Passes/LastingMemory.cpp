// Makes primal memory last as long as the tape, for a linear sweep to read.

#include "../Parallel/Calls.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::ad;

static Value asI64(ImplicitLocOpBuilder &b, Value size) {
  if (size.getType().isInteger(64))
    return size;
  return b.createOrFold<arith::ExtUIOp>(b.getI64Type(), size);
}

static void moveToTape(Operation *op, Value tape) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto slot = dyn_cast<LLVM::AllocaOp>(op)) {
    DataLayout layout = DataLayout::closest(op);
    uint64_t alignment = layout.getTypeABIAlignment(slot.getElemType());
    uint64_t size = llvm::alignTo(
        layout.getTypeSize(slot.getElemType()).getKnownMinValue(), alignment);
    Value bytes = b.createOrFold<arith::MulIOp>(
        asI64(b, slot.getArraySize()),
        arith::ConstantIntOp::create(b, static_cast<int64_t>(size), 64));
    // Markers of a lifetime may only name a stack slot.
    for (Operation *user : llvm::make_early_inc_range(op->getUsers()))
      if (isa<LLVM::LifetimeStartOp, LLVM::LifetimeEndOp>(user))
        user->erase();
    op->replaceAllUsesWith(TapeAllocOp::create(
        b, tape.getType(), tape, bytes,
        std::max({slot.getAlignment().value_or(1), alignment, uint64_t{8}})));
  } else if (auto slot = dyn_cast<memref::AllocaOp>(op)) {
    auto buffer = memref::AllocOp::create(
        b, slot.getType(), slot.getDynamicSizes(), slot.getSymbolOperands(),
        slot.getAlignmentAttr());
    TapeDeferOp::create(b, tape, buffer, ValueRange(), nullptr);
    op->replaceAllUsesWith(buffer);
  } else {
    auto extra =
        llvm::map_to_vector(op->getOperands().drop_front(),
                            [&](Value each) { return asI64(b, each); });
    TapeDeferOp::create(b, tape, op->getOperand(0), extra,
                        op->getAttrOfType<FlatSymbolRefAttr>("callee"));
  }
  op->erase();
}

void ad::makeLast(func::FuncOp primal, ArrayRef<int32_t> objects,
                  SymbolTable &symbols) {
  if (objects.empty())
    return;
  DenseSet<int32_t> wanted(objects.begin(), objects.end());
  for (Operation *op : parallel::opsUnder(primal.getOperation(), symbols)) {
    auto own = op->getAttrOfType<DenseI32ArrayAttr>(attr::lasting);
    if (own &&
        isa<LLVM::AllocaOp, memref::AllocaOp, memref::DeallocOp,
            CallOpInterface>(op) &&
        llvm::any_of(own.asArrayRef(),
                     [&](int32_t object) { return wanted.contains(object); }))
      moveToTape(op, op->getParentOfType<func::FuncOp>().getArgument(0));
  }
}
