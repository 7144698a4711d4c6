// Moves stack slots to the entry block. Anywhere else LLVM allocates them anew
// each time, which grows the stack in a loop and keeps them out of registers.

#include "Steps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/RegionGraphTraits.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "llvm/ADT/SCCIterator.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether the slot is allocated at most once in each run of a loop body that
/// frees it.
static bool isScopedByLoop(memref::AllocaOp alloca) {
  for (Operation *op = alloca; op->getParentOp(); op = op->getParentOp()) {
    if (!op->getBlock()->isEntryBlock())
      return false;
    Operation *parent = op->getParentOp();
    bool isLoop = isa<LoopLikeOpInterface>(parent);
    bool isScope = parent->hasTrait<OpTrait::AutomaticAllocationScope>();
    if (isLoop || isScope)
      return isLoop && isScope;
  }
  return false;
}

void mlir::ad::hoistScopedAllocas(ModuleOp module) {
  module.walk([](memref::AllocaOp alloca) {
    auto function = alloca->getParentOfType<FunctionOpInterface>();
    if (function && alloca->getNumOperands() == 0 && isScopedByLoop(alloca))
      alloca->moveBefore(&function.front().front());
  });
  // Its one block could not hold the branches that loops and tests will become.
  module.walk([](memref::AllocaScopeOp scope) {
    ImplicitLocOpBuilder b(scope.getLoc(), scope);
    Value saved =
        LLVM::StackSaveOp::create(b, b.getType<LLVM::LLVMPointerType>());
    Block &body = scope.getBodyRegion().front();
    scope->getBlock()->getOperations().splice(
        scope->getIterator(), body.getOperations(), body.begin(),
        std::prev(body.end()));
    LLVM::StackRestoreOp::create(b, saved);
    scope->replaceAllUsesWith(body.getTerminator()->getOperands());
    scope.erase();
  });
}

/// Whether the address may still be in use when its definition runs again, as
/// in a C loop that links blocks from `alloca` into a list.
static bool mayOutliveIteration(Value address) {
  if (llvm::any_of(address.getUsers(), llvm::IsaPred<LLVM::LifetimeStartOp>))
    return false;
  return llvm::any_of(address.getUsers(), [&](Operation *user) {
    if (auto step = dyn_cast<LLVM::GEPOp>(user))
      return mayOutliveIteration(step);
    if (auto store = dyn_cast<LLVM::StoreOp>(user))
      return store.getValue() == address;
    return !isa<LLVM::LoadOp, LLVM::MemcpyOp, LLVM::MemmoveOp, LLVM::MemsetOp,
                LLVM::DbgDeclareOp>(user);
  });
}

static void hoistAllocas(LLVM::LLVMFuncOp function) {
  Block *entry = &function.front();
  SmallVector<LLVM::AllocaOp> hoisted;
  for (auto blocks = llvm::scc_begin(entry); !blocks.isAtEnd(); ++blocks)
    for (Block *block : *blocks)
      for (auto alloca : block->getOps<LLVM::AllocaOp>())
        if (block != entry && !alloca.getInalloca() &&
            matchPattern(alloca.getArraySize(), m_Constant()) &&
            !(blocks.hasCycle() && mayOutliveIteration(alloca)))
          hoisted.push_back(alloca);
  for (LLVM::AllocaOp alloca : hoisted) {
    alloca->moveBefore(&entry->front());
    Operation *size =
        OpBuilder(alloca).clone(*alloca.getArraySize().getDefiningOp());
    alloca.getArraySizeMutable().assign(size->getResult(0));
  }
}

void mlir::ad::hoistStaticAllocas(ModuleOp module) {
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (!function.isExternal())
      hoistAllocas(function);
}
