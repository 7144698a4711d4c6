// Calls of the helpers in the Runtime folder, and stack slots for their
// records.

#include "Helpers.h"
#include "Parallel/Ops.h"

using namespace mlir;
using namespace mlir::ad;

constexpr char runtimeSource[] = {
#include "ParallelRuntime.inc"
    0};

LLVM::LLVMFuncOp parallel::Helpers::get(StringRef name) {
  if (!runtime) {
    // To our helpers, the general ones are library functions.
    Runtime general(module);
    for (StringRef needed : {"__ad_fail", "__ad_allocate", "__ad_tape_grow"})
      general.getHelper(needed);
    if (!source.empty())
      for (StringRef needed : {"__ad_tape_create", "__ad_tape_release"})
        general.getHelper(needed);
    runtime.emplace(module, source.empty() ? runtimeSource : source);
  }
  return runtime->getHelper(name);
}

Value parallel::Helpers::call(Emitter &b, StringRef name, ValueRange operands) {
  return LLVM::CallOp::create(b, get(name), operands).getResult();
}

Value parallel::createPrivateSlot(Emitter &b, Type type) {
  OpBuilder::InsertionGuard guard(b);
  Operation *scope = b.getInsertionBlock()->getParentOp();
  while (!isa<FunctionOpInterface>(scope) && !isParallel(scope))
    scope = scope->getParentOp();
  b.setInsertionPointToStart(&scope->getRegion(0).front());
  return LLVM::AllocaOp::create(b, b.ptrType(), type, b.i64(1), 64);
}

Value parallel::createPrivateSlot(Emitter &b, size_t bytes) {
  return createPrivateSlot(b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes));
}

Value parallel::convertInteger(Emitter &b, Value value, Type type) {
  if (isa<LLVM::LLVMPointerType>(value.getType()))
    value = LLVM::PtrToIntOp::create(b, b.getI64Type(), value);
  Type from = value.getType();
  if (from == type)
    return value;
  if (from.isIndex() || type.isIndex())
    return b.createOrFold<arith::IndexCastOp>(type, value);
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return b.createOrFold<arith::ExtSIOp>(type, value);
  return b.createOrFold<arith::TruncIOp>(type, value);
}
