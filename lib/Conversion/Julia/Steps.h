// The steps of importing Julia's LLVM IR and of finishing it, and what they
// share.

#ifndef AD_CONVERSION_JULIA_STEPS_H
#define AD_CONVERSION_JULIA_STEPS_H

#include "Rules/JuliaFunctions.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

namespace llvm::ad::julia {
using namespace mlir::ad::julia;

/// The address space of references to whole objects, which the collector
/// traces.
inline constexpr unsigned trackedSpace = 10;

/// A call of unknown code, which ends the request. See `addFence`.
inline constexpr StringLiteral fence = "__ad_julia_fence";
/// Marks calls that may throw. It is never called.
inline constexpr StringLiteral personality = "__ad_julia_personality";

/// The name of the function that `instruction` calls directly, if any.
inline StringRef getCalleeName(const Instruction &instruction) {
  const auto *call = dyn_cast<CallBase>(&instruction);
  const auto *callee =
      call ? dyn_cast<Function>(call->getCalledOperand()) : nullptr;
  return callee ? callee->getName() : "";
}

/// The direct calls of the function called `name`, if there is one.
SmallVector<CallBase *> getCalls(Module &module, StringRef name);

/// Calls a function that never unwinds, and declares it for these operands.
CallInst *
createCall(IRBuilder<> &builder, StringRef name, Type *result,
           ArrayRef<Value *> operands,
           MemoryEffects effects = MemoryEffects::inaccessibleMemOnly());

/// Replaces a call or an invoke with one of the same kind.
CallBase *replaceCall(CallBase &call, FunctionCallee callee,
                      ArrayRef<Value *> operands);

/// Whether a value of the type holds a reference that the collector traces.
bool holdsTracked(Type *type);

// Importing, in this order.

/// Turns Julia's handlers into `invoke`s and landing pads.
Error raiseHandlers(Function &function);
/// Moves objects that never leave the function to its stack.
void moveObjectsToStack(Function &function);
/// Adds a call of `root` for each reference that has to survive a collection.
void placeRoots(Module &module, bool taped);
void removeAddressSpaces(Module &module);
/// Makes calls direct, and guards those that have no derivative.
void resolveCalls(Module &module);

// Finishing.

/// Turns each `invoke` into a call under a handler of Julia's.
void lowerInvokes(Module &module);
/// Turns the calls of `root` into stores to a frame that the collector scans.
void buildFrames(Module &module);

} // namespace llvm::ad::julia

#endif // AD_CONVERSION_JULIA_STEPS_H
