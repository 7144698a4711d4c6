// Layout of tape records, and access to their fields.

#include "TapeRecord.h"
#include "Dialect/AD.h"
#include "Dialect/StageAttributes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"

using namespace mlir;
using namespace mlir::ad;

/// The type that is stored for a value. Loops over i1 in memory do not
/// vectorise.
static Type storedType(Type type) {
  MLIRContext *context = type.getContext();
  if (type.isIndex())
    return IntegerType::get(context, 64);
  if (type.isInteger(1))
    return IntegerType::get(context, 8);
  // A vector of several dimensions is stored flat.
  if (auto vector = dyn_cast<VectorType>(type);
      vector && !vector.isScalable() && vector.getRank() > 0)
    return VectorType::get(vector.getNumElements(),
                           storedType(vector.getElementType()));
  if (isa<FunctionType>(type))
    return LLVM::LLVMPointerType::get(context);
  return type;
}

/// The buffer that holds a value which is no LLVM value, or null.
static MemRefType bufferType(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.getEncoding() ||
                   !MemRefType::isValidElementType(tensor.getElementType())
               ? nullptr
               : MemRefType::get(tensor.getShape(), tensor.getElementType());
  auto vector = dyn_cast<VectorType>(type);
  if (vector && !vector.isScalable() &&
      !LLVM::isCompatibleType(storedType(type)))
    return MemRefType::get({}, vector);
  return {};
}

int64_t ad::sizeOnTape(Type type, Operation *scope) {
  if (MemRefType buffer = bufferType(type))
    type = buffer;
  if (auto complex = dyn_cast<ComplexType>(type))
    return 2 * sizeOnTape(complex.getElementType(), scope);
  if (auto memref = dyn_cast<MemRefType>(type))
    return 8 * (3 + (2 * memref.getRank()));
  type = storedType(type);
  if (!LLVM::isCompatibleType(type) || isa<LLVM::LLVMTokenType>(type) ||
      (isa<VectorType>(type) && cast<VectorType>(type).isScalable()))
    return 0;
  uint64_t bytes =
      type.isIntOrFloat()
          ? llvm::divideCeil(type.getIntOrFloatBitWidth(), 8)
          : DataLayout::closest(scope).getTypeSize(type).getFixedValue();
  return static_cast<int64_t>(bytes <= 8 ? llvm::PowerOf2Ceil(bytes)
                                         : llvm::alignTo(bytes, 8));
}

FailureOr<TapeRecord> TapeRecord::get(TypeRange types, Operation *scope) {
  TapeRecord record;
  record.types.assign(types.begin(), types.end());
  record.offsets.resize(types.size());
  SmallVector<int64_t> sizes;
  for (Type type : types) {
    sizes.push_back(sizeOnTape(type, scope));
    if (sizes.back() == 0)
      return emitError(scope->getLoc())
             << "the derivative needs a value of type " << type
             << " from here, which the tape cannot hold; bufferize or lower it "
                "first";
  }
  // Wide fields first, so that none needs padding.
  int64_t alignment = 1;
  for (int64_t width : {8, 4, 2, 1})
    for (auto [offset, bytes] : llvm::zip(record.offsets, sizes))
      if (std::min<int64_t>(bytes, 8) == width) {
        offset = std::exchange(record.size, record.size + bytes);
        alignment = std::max(alignment, width);
      }
  record.size = static_cast<int64_t>(llvm::alignTo(record.size, alignment));
  return record;
}

static Type pointerType(Builder &b) {
  return LLVM::LLVMPointerType::get(b.getContext());
}

Value TapeRecord::allocate(ImplicitLocOpBuilder &b, Value tape,
                           Value count) const {
  Value bytes = arith::ConstantIntOp::create(b, size, 64);
  if (count)
    bytes = b.createOrFold<arith::MulIOp>(count, bytes);
  return TapeAllocOp::create(b, pointerType(b), tape, bytes, 8);
}

Value TapeRecord::element(ImplicitLocOpBuilder &b, Value array,
                          Value index) const {
  return LLVM::GEPOp::create(
      b, pointerType(b), LLVM::LLVMArrayType::get(b.getI8Type(), size), array,
      ValueRange(index), LLVM::GEPNoWrapFlags::inbounds);
}

Value TapeRecord::address(ImplicitLocOpBuilder &b, Value record,
                          unsigned field) const {
  if (offsets[field] == 0)
    return record;
  return LLVM::GEPOp::create(
      b, pointerType(b), b.getI8Type(), record,
      ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(offsets[field])},
      LLVM::GEPNoWrapFlags::inbounds);
}

/// Converts between a type and the one that is stored for it.
static Value convert(ImplicitLocOpBuilder &b, Value value, Type type) {
  Type from = getElementTypeOrSelf(value), to = getElementTypeOrSelf(type);
  auto lanes = dyn_cast<VectorType>(value.getType());
  Type same = lanes ? lanes.clone(to) : to;
  if (from != to && (from.isIndex() || to.isIndex()))
    value = arith::IndexCastOp::create(b, same, value);
  else if (from != to && from.isInteger(1))
    value = arith::ExtUIOp::create(b, same, value);
  else if (from != to && to.isInteger(1))
    value = arith::TruncIOp::create(b, same, value);
  if (value.getType() == type)
    return value;
  if (!lanes)
    return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
  b.getContext()->loadDialect<vector::VectorDialect>();
  return vector::ShapeCastOp::create(b, cast<VectorType>(type), value);
}

/// Copies the value to a buffer that the tape owns.
static Value copyToBuffer(ImplicitLocOpBuilder &b, Value value, MemRefType type,
                          Value tape) {
  b.getContext()->loadDialect<bufferization::BufferizationDialect>();
  auto buffer = memref::AllocOp::create(
      b, type, createDynamicSizes(b, b.getLoc(), value));
  setFlag(buffer, bufferization::BufferizationDialect::kManualDeallocation);
  TapeDeferOp::create(b, tape, buffer, ValueRange(), nullptr);
  if (isa<TensorType>(value.getType()))
    bufferization::MaterializeInDestinationOp::create(b, value, buffer)
        .setWritable(true);
  else
    memref::StoreOp::create(b, value, buffer);
  return buffer;
}

static void storeValue(ImplicitLocOpBuilder &b, Value value, Value at) {
  setFlag(LLVM::StoreOp::create(
              b, convert(b, value, storedType(value.getType())), at, 1),
          tapeAccessMark);
}

static Value loadValue(ImplicitLocOpBuilder &b, Type type, Value at) {
  auto value = LLVM::LoadOp::create(b, storedType(type), at, 1);
  setFlag(value, tapeAccessMark);
  return convert(b, value, type);
}

static Value imaginaryAddress(ImplicitLocOpBuilder &b, ComplexType type,
                              Value at) {
  return LLVM::GEPOp::create(b, at.getType(), type.getElementType(), at,
                             ArrayRef<LLVM::GEPArg>{1});
}

void TapeRecord::store(ImplicitLocOpBuilder &b, Value tape, Value value,
                       Value record, unsigned field) const {
  Value at = address(b, record, field);
  if (MemRefType buffer = bufferType(value.getType()))
    value = copyToBuffer(b, value, buffer, tape);
  if (isa<MemRefType>(value.getType())) {
    TapeStoreOp::create(b, value, at);
  } else if (auto complex = dyn_cast<ComplexType>(value.getType())) {
    storeValue(b, complex::ReOp::create(b, value), at);
    storeValue(b, complex::ImOp::create(b, value),
               imaginaryAddress(b, complex, at));
  } else {
    storeValue(b, value, at);
  }
}

Value TapeRecord::load(ImplicitLocOpBuilder &b, Value record,
                       unsigned field) const {
  Value at = address(b, record, field);
  Type type = types[field];
  if (isa<MemRefType>(type))
    return TapeLoadOp::create(b, type, at);
  if (MemRefType stored = bufferType(type)) {
    b.getContext()->loadDialect<bufferization::BufferizationDialect>();
    Value buffer = TapeLoadOp::create(b, stored, at);
    if (!isa<TensorType>(type))
      return memref::LoadOp::create(b, buffer);
    return bufferization::ToTensorOp::create(b, type, buffer,
                                             /*restrict=*/true);
  }
  auto complex = dyn_cast<ComplexType>(type);
  if (!complex)
    return loadValue(b, type, at);
  Value real = loadValue(b, complex.getElementType(), at);
  return complex::CreateOp::create(
      b, type, real,
      loadValue(b, complex.getElementType(), imaginaryAddress(b, complex, at)));
}

Value TapeRecord::pack(ImplicitLocOpBuilder &b, Value tape,
                       ValueRange values) const {
  Value record = allocate(b, tape);
  for (auto [field, value] : llvm::enumerate(values))
    store(b, tape, value, record, field);
  return record;
}
