// The steps that the rules of tensors, vectors and structured ops share.

#include "ArrayRules.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

bool ad::describeAsOpaque(FlowBuilder &flow, Operation *op) {
  auto isNested = [](Type type) {
    return isa<TensorType>(type) && holdsNumbers(type) && !isFloatLike(type);
  };
  if (llvm::none_of(op->getOperandTypes(), isNested) &&
      llvm::none_of(op->getResultTypes(), isNested))
    return false;
  flow.opaque();
  return true;
}

void ad::describeElements(FlowBuilder &flow, Value source, Value result) {
  if (isMemoryType(source.getType()))
    return;
  if (isFloatLike(result.getType()))
    flow.compute(source, result);
  else if (!isFloatLike(source.getType()))
    flow.scramble(source, result);
}

void ad::describeMove(FlowBuilder &flow, Operation *op) {
  if (describeAsOpaque(flow, op))
    return;
  for (Value result : op->getResults())
    for (Value operand : op->getOperands())
      describeElements(flow, operand, result);
}

bool ad::isZeroTangent(Value tangent) {
  Operation *op = tangent.getDefiningOp();
  while (isa_and_nonnull<SizedOp, linalg::FillOp, tensor::SplatOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return op && op->hasTrait<OpTrait::ConstantLike>();
}

Value ad::createZeros(LinearBuilder &b, ArrayRef<OpFoldResult> sizes,
                      Type element) {
  LinearScope scope(b);
  Value zero = b.zero(element);
  return fillArray(b, zero, createArray(b, sizes, element, false));
}

Value ad::orZerosLike(LinearBuilder &b, Value tangent, Value primal) {
  auto type = dyn_cast<RankedTensorType>(primal.getType());
  if (tangent)
    return tangent;
  if (!type || type.getEncoding())
    return b.zero(primal.getType(), createDynamicSizes(b, b.getLoc(), primal));
  return createZeros(b, getSizes(b, primal), type.getElementType());
}

void ad::dropAlignment(Operation *access) {
  StringAttr name = StringAttr::get(access->getContext(), "alignment");
  if (access->getInherentAttr(name))
    access->setInherentAttr(name, {});
}

LogicalResult ad::linearizeMove(RuleBuilder &b, Operation *op) {
  if (op->getNumResults() && llvm::none_of(op->getResults(), [&](Value result) {
        return isFloatLike(result.getType()) && b.isActive(result);
      }))
    return success();
  SmallVector<Value> operands;
  for (Value operand : op->getOperands()) {
    Type type = operand.getType(), tangent = b.tangentType(operand);
    if (isFloatLike(type) && tangent && tangent != type)
      return b.refuse(
          "the bits of an active float are reinterpreted as a float of another "
          "width, which has no derivative; convert the value instead");
    if (isMemoryType(type))
      operands.push_back(b.shadow(operand));
    else if (isFloatLike(type))
      operands.push_back(orZerosLike(b, b.tangent(operand), b.primal(operand)));
    else
      operands.push_back(b.primal(operand));
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  dropAlignment(copy);
  b.markLinear(copy);
  for (auto [result, tangent] : llvm::zip(op->getResults(), copy->getResults()))
    b.setTangent(result, tangent);
  return success();
}

LogicalResult ad::linearizeBitcast(RuleBuilder &b, Operation *op) {
  Value source = op->getOperand(0), result = op->getResult(0);
  Type from = b.tangentType(source), to = b.tangentType(result);
  if (from == to && to) {
    b.setTangent(result, b.tangent(source));
    return success();
  }
  if (!to)
    return success();
  return b.refuse("the bits of active floats are regrouped here, which has no "
                  "derivative; convert the values instead of reinterpreting "
                  "them");
}

unsigned Directions::count(RuleBuilder &b, ValueRange values) {
  Companions shape = b.companions(values);
  size_t derived = shape.shadowed.size() + shape.active.size();
  return derived ? (shape.types.size() - values.size()) / derived : 0;
}

Directions::Directions(RuleBuilder &b, ValueRange values) {
  Companions shape = b.companions(values);
  SmallVector<Value> built = b.gather(values, shape);
  unsigned width = count(b, values);
  size_t next = values.size();
  for (unsigned index : shape.shadowed)
    for (unsigned lane : llvm::seq(width))
      derivatives[{index, lane}] = built[next++];
  for (auto [index, type] : shape.active)
    for (unsigned lane : llvm::seq(width))
      if (Value tangent = built[next++]; !isZeroTangent(tangent))
        derivatives[{index, lane}] = tangent;
}

void Directions::bind(RuleBuilder &b, ValueRange values, ValueRange primals,
                      function_ref<Value(unsigned, unsigned)> tangentOf) {
  Companions shape = b.companions(values);
  unsigned width = count(b, values);
  shape.shadowed.clear();
  SmallVector<Value> built(primals);
  for (auto [index, type] : shape.active)
    for (unsigned lane : llvm::seq(width))
      built.push_back(tangentOf(index, lane));
  b.bind(values, shape, built);
}

Operation *ad::clonePrimal(RuleBuilder &b, Operation *op) {
  llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  IRMapping primals;
  for (Value value : used)
    primals.map(value, b.primal(value));
  return b.clone(*op, primals);
}

bool ad::needsAdjoint(TransposeBuilder &b, Value operand) {
  return b.isLinear(operand) && !isZeroTangent(operand) &&
         !operand.getDefiningOp<tensor::EmptyOp>();
}

Sizes ad::getPrimalSizes(TransposeBuilder &b, ArrayRef<OpFoldResult> mixed) {
  return llvm::map_to_vector(mixed, [&](OpFoldResult each) -> OpFoldResult {
    if (auto value = dyn_cast<Value>(each))
      return b.primal(value);
    return each;
  });
}

Sizes ad::getLinearSizes(TransposeBuilder &b, Value operand) {
  auto type = cast<ShapedType>(operand.getType());
  if (type.hasStaticShape())
    return getAsIndexOpFoldResult(b.getContext(), type.getShape());
  if (auto empty = operand.getDefiningOp<tensor::EmptyOp>())
    return getPrimalSizes(b, empty.getMixedSizes());
  if (auto copy = operand.getDefiningOp<bufferization::AllocTensorOp>())
    return getLinearSizes(b, copy.getCopy());
  if (auto update = operand.getDefiningOp<DestinationStyleOpInterface>())
    return getLinearSizes(
        b, update.getTiedOpOperand(cast<OpResult>(operand))->get());
  return getMixedValues(type.getShape(), b.dynamicSizes(operand),
                        b.getContext());
}

void ad::updateAdjoint(TransposeBuilder &b, Value operand,
                       function_ref<Value(Value)> update) {
  if (!needsAdjoint(b, operand))
    return;
  Value sum = b.adjoint(operand);
  if (!sum)
    sum = createZeros(b, getLinearSizes(b, operand),
                      getElementTypeOrSelf(operand));
  b.setAdjoint(operand, update(sum));
}

void ad::accumulateTensor(TransposeBuilder &b, Value operand, Value adjoint) {
  if (!needsAdjoint(b, operand))
    return;
  if (adjoint.getType() != operand.getType())
    adjoint = b.linear<tensor::CastOp>(operand.getType(), adjoint);
  b.accumulate(operand, adjoint);
}
