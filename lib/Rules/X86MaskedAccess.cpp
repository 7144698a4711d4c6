// The rules of AVX's masked loads and stores. The shadow of a lane that is
// masked off may not exist, so each lane is accessed under its own test.

#include "Dialect/StageAttributes.h"
#include "Formulas.h"
#include "Lanes.h"
#include "LibraryTables.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;

/// The operands are the address, the mask and, for a store, the vector.
static Value getVector(Operation *call) {
  return call->getNumResults() ? call->getResult(0)
                               : call->getOperands().back();
}

static Value isEnabled(RuleBuilder &b, Operation *call, Value index) {
  Value lane =
      LLVM::ExtractElementOp::create(b, b.primal(call->getOperand(1)), index);
  Value zero = arith::ConstantIntOp::create(b, lane.getType(), 0);
  return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, lane, zero);
}

/// Accesses the shadow of each lane. Gives the tangent of a load.
static Value accessLanes(RuleBuilder &b, Operation *call) {
  Value vector = getVector(call), shadow = b.shadow(call->getOperand(0));
  auto type = cast<VectorType>(vector.getType());
  Type element = type.getElementType();
  bool loads = call->getNumResults() != 0;
  Value loaded;
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    Value index = getLaneIndex(b, i);
    Value address =
        LLVM::GEPOp::create(b, shadow.getType(), element, shadow, index);
    auto check = scf::IfOp::create(b, loads ? TypeRange(element) : TypeRange(),
                                   isEnabled(b, call, index), true);
    setCount(check, attr::tangentResults, check.getNumResults());
    b.setInsertionPointToStart(check.thenBlock());
    if (loads) {
      Value lane = b.linear<LoadOp>(element, address, ValueRange());
      scf::YieldOp::create(b, lane);
      b.setInsertionPointToStart(check.elseBlock());
      scf::YieldOp::create(b, b.zero(element));
    } else {
      Value lane = b.orZero(extractLane(b, b.tangent(vector), index), element);
      b.linear<StoreOp>(lane, address, ValueRange());
    }
    b.setInsertionPointAfter(check);
    if (loads)
      loaded = insertLane(b, type, loaded, check.getResult(0), index);
  }
  return loaded;
}

std::optional<KnownFunction> ad::lookupX86MaskedAccess(Operation *call) {
  if (!hasOperands(call, "p") ||
      call->getNumOperands() + call->getNumResults() != 3 ||
      call->getNumOperands() < 2)
    return std::nullopt;
  auto type = dyn_cast<VectorType>(getVector(call).getType());
  if (!type || !isFloatLike(type) ||
      call->getOperand(1).getType() !=
          type.clone(IntegerType::get(call->getContext(),
                                      type.getElementTypeBitWidth())))
    return std::nullopt;
  return KnownFunction{
      [element = type.getElementType()](FlowBuilder &flow, Operation *op) {
        if (op->getNumResults())
          flow.readArray(op->getOperand(0), element, getVector(op));
        else
          flow.writeArray(op->getOperand(0), element, getVector(op));
      },
      [](RuleBuilder &b, Operation *op) {
        if (failed(checkArithmetic(b, getVector(op))))
          return failure();
        if (Value loaded = b.ifShadowed(op->getOperand(0),
                                        [&] { return accessLanes(b, op); }))
          b.setTangent(op->getResult(0), loaded);
        return success();
      }};
}
