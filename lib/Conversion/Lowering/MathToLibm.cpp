// Calls libm for the math ops that LLVM has no intrinsic for. Upstream covers
// only f32 and f64, and computes some of them in a way that loses digits.

#include "Emitter.h"
#include "Runtime.h"
#include "Steps.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ad;

static Value callLibm(Emitter &b, Runtime &runtime, StringRef name, Value x) {
  Type type = x.getType();
  if (type.getIntOrFloatBitWidth() < 32) {
    Value wide = arith::ExtFOp::create(b, b.getF32Type(), x);
    return arith::TruncFOp::create(b, type, callLibm(b, runtime, name, wide));
  }
  StringRef suffix = type.isF32()    ? "f"
                     : type.isF80()  ? "l"
                     : type.isF128() ? "f128"
                                     : "";
  auto call = LLVM::CallOp::create(
      b,
      runtime.getLibraryFunction((name + suffix).str(),
                                 LLVM::LLVMFunctionType::get(type, type)),
      x);
  // The op does not set errno, so LLVM may move and vectorise the call.
  constexpr auto none = LLVM::ModRefInfo::NoModRef;
  call.setMemoryEffectsAttr(
      b.getAttr<LLVM::MemoryEffectsAttr>(none, none, none, none, none, none));
  call.setNoUnwind(true);
  call.setWillReturn(true);
  return call.getResult();
}

static LogicalResult lower(Operation *op, Runtime &runtime) {
  Emitter b(op);
  // These ops have the names of their functions.
  StringRef name = op->getName().stripDialect();
  Value x = op->getOperand(0), result;
  auto vector = dyn_cast<VectorType>(x.getType());
  if (isa<FloatType>(x.getType())) {
    result = callLibm(b, runtime, name, x);
  } else if (vector && !vector.isScalable()) {
    b.getContext()->loadDialect<vector::VectorDialect>();
    result = ub::PoisonOp::create(b, vector);
    SmallVector<int64_t> strides = computeStrides(vector.getShape());
    for (int64_t i = 0; i < vector.getNumElements(); ++i) {
      SmallVector<int64_t> position = delinearize(i, strides);
      Value lane = vector::ExtractOp::create(b, x, position);
      result = vector::InsertOp::create(b, callLibm(b, runtime, name, lane),
                                        result, position);
    }
  } else {
    return op->emitOpError("cannot be lowered for ") << x.getType();
  }
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
  return success();
}

LogicalResult mlir::ad::lowerMathToLibm(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
            math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>(op))
      ops.push_back(op);
  });
  Runtime runtime(module);
  return success(llvm::all_of(
      ops, [&](Operation *op) { return succeeded(lower(op, runtime)); }));
}
