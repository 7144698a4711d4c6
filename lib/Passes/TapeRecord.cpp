// Layout of tape records, and access to their fields.

#include "TapeRecord.h"
#include "Dialect/AD.h"
#include "Dialect/StageAttributes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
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
  if (isa<FunctionType>(type))
    return LLVM::LLVMPointerType::get(context);
  return type;
}

int64_t ad::sizeOnTape(Type type, Operation *scope) {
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

void TapeRecord::store(ImplicitLocOpBuilder &b, Value value, Value record,
                       unsigned field) const {
  Value at = address(b, record, field);
  Type type = value.getType(), stored = storedType(type);
  if (isa<MemRefType>(type)) {
    TapeStoreOp::create(b, value, at);
    return;
  }
  if (type.isIndex())
    value = arith::IndexCastOp::create(b, stored, value);
  else if (type.isInteger(1))
    value = arith::ExtUIOp::create(b, stored, value);
  else if (type != stored)
    value = UnrealizedConversionCastOp::create(b, stored, value).getResult(0);
  setFlag(LLVM::StoreOp::create(b, value, at, 1), tapeAccessMark);
}

Value TapeRecord::load(ImplicitLocOpBuilder &b, Value record,
                       unsigned field) const {
  Value at = address(b, record, field);
  Type type = types[field], stored = storedType(type);
  if (isa<MemRefType>(type))
    return TapeLoadOp::create(b, type, at);
  auto value = LLVM::LoadOp::create(b, stored, at, 1);
  setFlag(value, tapeAccessMark);
  if (type.isIndex())
    return arith::IndexCastOp::create(b, type, value);
  if (type.isInteger(1))
    return arith::TruncIOp::create(b, type, value);
  if (type != stored)
    return UnrealizedConversionCastOp::create(b, type, value.getResult())
        .getResult(0);
  return value;
}

Value TapeRecord::pack(ImplicitLocOpBuilder &b, Value tape,
                       ValueRange values) const {
  Value record = allocate(b, tape);
  for (auto [field, value] : llvm::enumerate(values))
    store(b, value, record, field);
  return record;
}
