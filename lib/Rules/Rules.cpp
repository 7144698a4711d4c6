// Registration of all rules, and the steps that several of them take.

#include "ArrayRules.h"
#include "Parallel/Parallel.h"
#include "Rules/JuliaFunctions.h"
#include "Rules/KnownFunctions.h"
#include "Rules/Mpi.h"
#include "Rules/RustFunctions.h"
#include "ScalarRules.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

void ad::registerRules(DialectRegistry &registry) {
  registerScalarRules(registry);
  registerBufferizationRules(registry);
  registerComplexRules(registry);
  registerLinalgRules(registry);
  registerParallelRules(registry);
  registerTensorRules(registry);
  registerVectorRules(registry);
  registry.addExtension(
      +[](MLIRContext *context, ADDialect *) { attachADRules(context); });
  registry.addExtension(+[](MLIRContext *context, arith::ArithDialect *) {
    attachArithIntegerRules(context);
  });
  registry.addExtension(+[](MLIRContext *context, func::FuncDialect *) {
    attachFuncRules(context);
  });
  registry.addExtension(+[](MLIRContext *context, LLVM::LLVMDialect *) {
    attachLLVMCallRules(context);
    attachLLVMIntegerRules(context);
    attachPointerRules(context);
  });
  registry.addExtension(+[](MLIRContext *context, memref::MemRefDialect *) {
    attachMemRefRules(context);
  });
  registry.addExtension(+[](MLIRContext *context, scf::SCFDialect *) {
    attachSCFRules(context);
  });
}

std::optional<KnownFunction> ad::lookupKnownFunction(StringRef name,
                                                     Operation *call) {
  for (auto table : {lookupAllocator, lookupMathFunction, lookupMpiFunction,
                     lookupOpenMPFunction, lookupLibraryFunction,
                     lookupRustFunction, lookupJuliaFunction})
    if (std::optional<KnownFunction> known = table(name, call))
      return known;
  return std::nullopt;
}

bool ad::isKnownFunction(StringRef name) {
  return lookupKnownFunction(name, nullptr).has_value();
}

Operation *ad::repeatOnShadows(RuleBuilder &b, Operation *op) {
  Operation *copy = b.clone(*op);
  for (OpOperand &operand : copy->getOpOperands())
    operand.set(isMemoryType(getElementTypeOrSelf(operand.get())) ||
                        isMemoryType(operand.get().getType())
                    ? b.shadow(operand.get())
                    : b.primal(operand.get()));
  return copy;
}

LogicalResult ad::linearizeView(RuleBuilder &b, Operation *op) {
  if (llvm::none_of(op->getResults(),
                    [&](Value result) { return b.hasShadow(result); }))
    return success();
  Operation *copy = repeatOnShadows(b, op);
  for (auto [result, shadow] : llvm::zip(op->getResults(), copy->getResults()))
    if (b.hasShadow(result))
      b.setShadow(result, shadow);
  return success();
}

void ad::freeShadow(RuleBuilder &b, Operation *op, Value memory) {
  if (b.freesShadow(memory))
    b.ifShadowed(memory, [&] {
      repeatOnShadows(b, op)->setAttr(attr::freesShadow,
                                      b.getBoolAttr(b.ownsShadow(memory)));
      return Value();
    });
}

Value ad::asBytes(RuleBuilder &b, Value size) {
  if (size.getType().isInteger(64))
    return size;
  return b.createOrFold<arith::ExtUIOp>(b.getI64Type(), size);
}

void ad::checkAllocated(RuleBuilder &b, Value shadow, Value bytes) {
  Value isNull =
      LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, shadow,
                           LLVM::ZeroOp::create(b, shadow.getType()));
  Value isNeeded =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ne, bytes,
                            createZero(b, b.getLoc(), bytes.getType()));
  OpBuilder inside =
      scf::IfOp::create(b, arith::AndIOp::create(b, isNull, isNeeded), true)
          .getThenBodyBuilder();
  FailOp::create(inside, b.getLoc(),
                 "out of memory for the shadow of this allocation");
}

void ad::adoptShadow(RuleBuilder &b, Value memory, Operation *allocation,
                     unsigned sizeOperand, uint64_t alignment) {
  if (b.ownsShadow(memory))
    setCount(allocation, attr::ownedShadow, std::max<uint64_t>(alignment, 8));
  setCount(allocation, attr::sizeOperand, sizeOperand);
  if (isa<LLVM::CallOp>(allocation))
    checkAllocated(b, allocation->getResult(0),
                   allocation->getOperand(sizeOperand));
  LLVM::MemsetOp::create(b, allocation->getResult(0),
                         arith::ConstantIntOp::create(b, 0, 8),
                         allocation->getOperand(sizeOperand), false);
  b.setShadow(memory, allocation->getResult(0));
}
