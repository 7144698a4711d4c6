// Recognises the body of a generic swap, which exchanges memory byte by byte.

#include "Analysis/ActivityAnalysis.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

/// The store that is the only use of a loaded byte.
static LLVM::StoreOp onlyStoreOf(LLVM::LoadOp load) {
  if (!load || !load.getType().isInteger(8) || !load->hasOneUse())
    return {};
  auto store = dyn_cast<LLVM::StoreOp>(*load->user_begin());
  return store && store->getBlock() == load->getBlock() ? store : nullptr;
}

bool ad::isSwappedByte(Value value) {
  auto load = value.getDefiningOp<LLVM::LoadOp>();
  LLVM::StoreOp store = onlyStoreOf(load);
  if (!store)
    return false;
  for (Operation *user : store.getAddr().getUsers()) {
    auto other = dyn_cast<LLVM::LoadOp>(user);
    LLVM::StoreOp back = onlyStoreOf(other);
    if (!back || other == load || back.getAddr() != load.getAddr() ||
        back->getBlock() != load->getBlock())
      continue;
    // Both loads, then both stores, with no other access between them.
    Operation *op = load->isBeforeInBlock(other) ? load : other;
    SmallVector<Operation *> accesses;
    for (; op && accesses.size() < 4; op = op->getNextNode())
      if (!isMemoryEffectFree(op))
        accesses.push_back(op);
    auto isPair = [](ArrayRef<Operation *> two, Operation *left,
                     Operation *right) {
      return llvm::is_contained(two, left) && llvm::is_contained(two, right);
    };
    return accesses.size() == 4 &&
           isPair(ArrayRef(accesses).take_front(2), load, other) &&
           isPair(ArrayRef(accesses).take_back(2), store, back);
  }
  return false;
}
