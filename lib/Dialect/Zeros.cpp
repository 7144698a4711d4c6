// Zeros of every type that has a tangent.

#include "Dialect/AD.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

Value ad::createZero(OpBuilder &builder, Location loc, Type type,
                     ValueRange sizes) {
  Type element = getElementTypeOrSelf(type);
  if (hasDynamicSizes(type)) {
    builder.getContext()->loadDialect<tensor::TensorDialect>();
    return tensor::SplatOp::create(
        builder, loc, createZero(builder, loc, element), type, sizes);
  }
  auto complex = dyn_cast<ComplexType>(element);
  if (!complex)
    return arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type));
  builder.getContext()->loadDialect<complex::ComplexDialect>();
  auto part = cast<FloatAttr>(builder.getZeroAttr(complex.getElementType()));
  if (auto shaped = dyn_cast<ShapedType>(type))
    return arith::ConstantOp::create(
        builder, loc,
        DenseElementsAttr::get(
            shaped, std::complex<APFloat>(part.getValue(), part.getValue())));
  return complex::ConstantOp::create(builder, loc, type,
                                     builder.getArrayAttr({part, part}));
}

SmallVector<Value> ad::createDynamicSizes(OpBuilder &builder, Location loc,
                                          Value value) {
  if (!hasDynamicSizes(value.getType()))
    return {};
  builder.getContext()->loadDialect<tensor::TensorDialect>();
  SmallVector<Value> sizes;
  for (auto [axis, size] :
       llvm::enumerate(cast<ShapedType>(value.getType()).getShape()))
    if (ShapedType::isDynamic(size))
      sizes.push_back(builder.createOrFold<tensor::DimOp>(loc, value, axis));
  return sizes;
}
