// Calls of the helpers in the Runtime folder, and stack slots for their
// records.

#include "Helpers.h"
#include "Parallel/Ops.h"

using namespace mlir;
using namespace mlir::ad;

constexpr char runtimeSource[] = {
#include "Runtime.inc"
    0};

Value parallel::Helpers::call(Emitter &b, StringRef name, ValueRange operands) {
  if (!runtime) {
    // To our helpers, the general ones are library functions.
    Runtime general(module);
    for (StringRef needed : {"__ad_fail", "__ad_allocate", "__ad_tape_grow"})
      general.getHelper(needed);
    runtime.emplace(module, runtimeSource);
  }
  return LLVM::CallOp::create(b, runtime->getHelper(name), operands)
      .getResult();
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
