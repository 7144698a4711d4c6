// Sizes and elements of ranked tensors and memrefs alike.

#include "Rules/Arrays.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

bool ad::holdsNumbers(Type type) {
  while (auto shaped = dyn_cast<ShapedType>(type))
    type = shaped.getElementType();
  if (auto complex = dyn_cast<ComplexType>(type))
    type = complex.getElementType();
  return isa<FloatType>(type);
}

OpFoldResult ad::getSize(ImplicitLocOpBuilder &b, Value array, unsigned axis) {
  auto type = cast<ShapedType>(array.getType());
  if (!type.isDynamicDim(axis))
    return b.getIndexAttr(type.getDimSize(axis));
  if (isa<MemRefType>(type))
    return b.createOrFold<memref::DimOp>(array, axis);
  return b.createOrFold<tensor::DimOp>(array, axis);
}

Sizes ad::getSizes(ImplicitLocOpBuilder &b, Value array) {
  Sizes sizes;
  for (unsigned axis :
       llvm::seq<unsigned>(cast<ShapedType>(array.getType()).getRank()))
    sizes.push_back(getSize(b, array, axis));
  return sizes;
}

Value ad::asIndex(ImplicitLocOpBuilder &b, OpFoldResult size) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(), size);
}

Value ad::createArray(ImplicitLocOpBuilder &b, ArrayRef<OpFoldResult> sizes,
                      Type element, bool isBuffer) {
  auto [shape, dynamic] = decomposeMixedValues(sizes);
  if (isBuffer)
    return memref::AllocOp::create(b, MemRefType::get(shape, element), dynamic);
  return tensor::EmptyOp::create(b, shape, element, dynamic);
}

Value ad::fillArray(ImplicitLocOpBuilder &b, Value element, Value array) {
  auto fill = linalg::FillOp::create(b, ValueRange(element), ValueRange(array));
  return fill->getNumResults() ? fill->getResult(0) : array;
}

Value ad::readElement(ImplicitLocOpBuilder &b, Value array,
                      ValueRange indices) {
  if (isa<MemRefType>(array.getType()))
    return memref::LoadOp::create(b, array, indices);
  if (isa<TensorType>(array.getType()))
    return tensor::ExtractOp::create(b, array, indices);
  return array;
}

Value ad::writeElement(ImplicitLocOpBuilder &b, Value element, Value array,
                       ValueRange indices) {
  if (isa<TensorType>(array.getType()))
    return tensor::InsertOp::create(b, element, array, indices);
  memref::StoreOp::create(b, element, array, indices);
  return array;
}

SmallVector<Value>
ad::buildLoops(ImplicitLocOpBuilder &b, ArrayRef<OpFoldResult> sizes,
               ValueRange inits,
               function_ref<SmallVector<Value>(ValueRange, ValueRange)> body) {
  auto bounds = llvm::map_to_vector(
      sizes, [&](OpFoldResult size) { return asIndex(b, size); });
  SmallVector<Value> zeros(sizes.size(), arith::ConstantIndexOp::create(b, 0));
  SmallVector<Value> ones(sizes.size(), arith::ConstantIndexOp::create(b, 1));
  // Upstream hands `b` itself back, placed in the innermost loop.
  return scf::buildLoopNest(
             b, b.getLoc(), zeros, bounds, ones, inits,
             [&](OpBuilder &, Location, ValueRange counters,
                 ValueRange carried) { return body(counters, carried); })
      .results;
}

Value ad::getViewedBuffer(Value memref) {
  while (Operation *op = memref.getDefiningOp()) {
    if (auto view = dyn_cast<ViewLikeOpInterface>(op))
      memref = view.getViewSource();
    else if (isa<memref::TransposeOp>(op))
      memref = op->getOperand(0);
    else
      break;
  }
  return memref;
}

Value ad::spreadLanes(ImplicitLocOpBuilder &b, Value value, AffineMap map,
                      VectorType shape) {
  // A broadcast adds leading axes, so the missing ones come first.
  SmallVector<int64_t> own, order;
  for (unsigned i : llvm::seq(map.getNumResults()))
    own.push_back(map.getDimPosition(i));
  for (int64_t axis : llvm::seq(shape.getRank()))
    if (!llvm::is_contained(own, axis))
      order.push_back(axis);
  llvm::append_range(order, own);
  auto wide = VectorType::get(applyPermutation(shape.getShape(), order),
                              getElementTypeOrSelf(value),
                              applyPermutation(shape.getScalableDims(), order));
  if (value.getType() != wide)
    value = vector::BroadcastOp::create(b, wide, value);
  if (isIdentityPermutation(order))
    return value;
  return vector::TransposeOp::create(b, value, invertPermutationVector(order));
}
