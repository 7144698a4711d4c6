// Shorthand for the integer, address and branch code that lowerings emit.

#ifndef AD_CONVERSION_LOWERING_EMITTER_H
#define AD_CONVERSION_LOWERING_EMITTER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::ad {

/// Derivatives may be reassociated, but they may be infinite or NaN.
inline constexpr auto derivativeFlags = arith::FastMathFlags::reassoc |
                                        arith::FastMathFlags::contract |
                                        arith::FastMathFlags::nsz;

/// Builds ops before `op`, at its location.
class Emitter : public ImplicitLocOpBuilder {
public:
  explicit Emitter(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Type ptrType() { return LLVM::LLVMPointerType::get(getContext()); }

  Value i64(int64_t value) {
    return arith::ConstantOp::create(*this, getI64IntegerAttr(value));
  }

  Value zero(Type type) {
    return arith::ConstantOp::create(*this, getZeroAttr(type));
  }

  Value select(Value condition, Value ifTrue, Value ifFalse) {
    return createOrFold<arith::SelectOp>(condition, ifTrue, ifFalse);
  }

  Value both(Value left, Value right) {
    return createOrFold<arith::AndIOp>(left, right);
  }

  Value compare(arith::CmpIPredicate predicate, Value left, Value right) {
    return createOrFold<arith::CmpIOp>(predicate, left, right);
  }

  Value isNonNull(Value pointer) {
    Value null = LLVM::ZeroOp::create(*this, pointer.getType());
    return LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::ne, pointer, null);
  }

  /// The address `index * stride` bytes after `base`. The stride is in the type
  /// of the step, where the analysis of a later level can see it.
  Value advance(Value base, Value index, int64_t stride = 1) {
    Type step = getI8Type();
    if (stride != 1)
      step = LLVM::LLVMArrayType::get(step, stride);
    return LLVM::GEPOp::create(*this, base.getType(), step, base,
                               ValueRange{index});
  }

  Value advance(Value base, int64_t bytes) {
    return bytes == 0 ? base : advance(base, i64(bytes));
  }

  void ifThen(Value condition, function_ref<void()> body) {
    auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
    InsertionGuard guard(*this);
    setInsertionPoint(branch.thenYield());
    body();
  }

  void ifElse(Value condition, function_ref<void(bool)> body) {
    auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/true);
    InsertionGuard guard(*this);
    setInsertionPoint(branch.thenYield());
    body(true);
    setInsertionPoint(branch.elseYield());
    body(false);
  }
};

} // namespace mlir::ad

#endif // AD_CONVERSION_LOWERING_EMITTER_H
