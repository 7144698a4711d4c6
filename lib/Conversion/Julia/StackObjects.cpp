// Moving objects that never leave their function to its stack. Julia's own
// optimiser does so after the point at which we take its IR; every `Ref` that a
// call of BLAS is given relies on it.

#include "Steps.h"

#include "llvm/IR/IntrinsicInst.h"

namespace llvm::ad::julia {
namespace {

/// What is done with an object.
struct Uses {
  /// Returns false if the object may escape.
  bool add(Value &pointer) {
    return all_of(pointer.uses(), [&](Use &use) { return add(use); });
  }

  bool add(Use &use) {
    auto *user = cast<Instruction>(use.getUser());
    if (isa<AddrSpaceCastInst, GetElementPtrInst>(user))
      return add(*user);
    if (isa<LoadInst, StoreInst>(user)) {
      hasReferences |= holdsTracked(getLoadStoreType(user));
      return isa<LoadInst>(user) ||
             use.getOperandNo() == StoreInst::getPointerOperandIndex();
    }
    StringRef callee = getCalleeName(*user);
    if (callee == "julia.write_barrier") {
      barriers.push_back(user);
      return use.getOperandNo() == 0;
    }
    if (isa<MemTransferInst>(user) || callee == "julia.pointer_from_objref") {
      hasUntypedAccess = true;
      return true;
    }
    auto *call = dyn_cast<CallBase>(user);
    return isa<MemSetInst>(user) || callee == "llvm.julia.gc_preserve_begin" ||
           (call && call->isBundleOperand(&use));
  }

  bool hasReferences = false, hasUntypedAccess = false;
  SmallVector<Instruction *> barriers;
};

} // namespace

void moveObjectsToStack(Function &function) {
  constexpr uint64_t maxBytes = 1024;
  for (Instruction *object : to_vector(make_pointer_range(
           make_filter_range(instructions(function), [](Instruction &each) {
             return getCalleeName(each) == "julia.gc_alloc_obj";
           })))) {
    auto *bytes = dyn_cast<ConstantInt>(object->getOperand(1));
    Uses uses;
    // A reference on the stack is rooted where it is stored as such.
    if (!bytes || bytes->getValue().ugt(maxBytes) || !uses.add(*object) ||
        (uses.hasReferences && uses.hasUntypedAccess))
      continue;
    IRBuilder<> builder(&function.getEntryBlock(),
                        function.getEntryBlock().begin());
    AllocaInst *slot = builder.CreateAlloca(
        ArrayType::get(builder.getInt8Ty(), bytes->getZExtValue()));
    slot->setAlignment(Align(16));
    for (Instruction *barrier : uses.barriers)
      barrier->eraseFromParent();
    builder.SetInsertPoint(object);
    object->replaceAllUsesWith(
        builder.CreateAddrSpaceCast(slot, object->getType()));
    object->eraseFromParent();
  }
}

} // namespace llvm::ad::julia
