// `__enzyme_iter(a, b)`, which is a + b for each derivative being taken.
//
// Each thread counts the requests that it is inside of. Only a module that uses
// `__enzyme_iter` pays for that.

#include "Request.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/EscapeEnumerator.h"

namespace llvm::ad {

static constexpr StringLiteral counterName = "ad.order";

Value *createIterationCount(CallBase &call) {
  Module &module = *call.getModule();
  IRBuilder<> builder(&call);
  GlobalVariable *counter = module.getNamedGlobal(counterName);
  if (!counter)
    counter = new GlobalVariable(
        module, builder.getInt64Ty(),
        /*isConstant=*/false, GlobalValue::WeakODRLinkage, builder.getInt64(0),
        counterName, nullptr, GlobalValue::GeneralDynamicTLSModel);
  auto convert = [&](Value *value) {
    return builder.CreateSExtOrTrunc(value, call.getType());
  };
  Value *order = builder.CreateLoad(builder.getInt64Ty(),
                                    builder.CreateThreadLocalAddress(counter));
  Value *extra =
      builder.CreateMul(convert(call.getArgOperand(1)), convert(order));
  return builder.CreateAdd(convert(call.getArgOperand(0)), extra);
}

void countOrderIn(Function &adapter) {
  GlobalVariable *counter = adapter.getParent()->getNamedGlobal(counterName);
  if (!counter)
    return;
  IRBuilder<> entry(&*adapter.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  Value *address = entry.CreateThreadLocalAddress(counter);
  Value *order = entry.CreateLoad(entry.getInt64Ty(), address);
  entry.CreateStore(entry.CreateAdd(order, entry.getInt64(1)), address);
  EscapeEnumerator exits(adapter);
  while (IRBuilder<> *exit = exits.Next())
    exit->CreateStore(order, address);
}

} // namespace llvm::ad
