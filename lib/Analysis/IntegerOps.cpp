// One view of the integer ops of the arith and the llvm dialect.

#include "Analysis/IntegerOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

Kind ad::kindOf(Operation *op) {
  using namespace arith;
  if (!op || op->getNumResults() != 1 ||
      isa<ShapedType>(op->getResult(0).getType()))
    return Kind::Other;
  auto is = [](Kind kind) { return [=](auto) { return kind; }; };
  return llvm::TypeSwitch<Operation *, Kind>(op)
      .Case<AddIOp, LLVM::AddOp>(is(Kind::Add))
      .Case<SubIOp, LLVM::SubOp>(is(Kind::Subtract))
      .Case<MulIOp, LLVM::MulOp>(is(Kind::Multiply))
      .Case<ShLIOp, LLVM::ShlOp>(is(Kind::ShiftLeft))
      .Case<ShRSIOp, ShRUIOp, LLVM::AShrOp, LLVM::LShrOp>(is(Kind::ShiftRight))
      .Case<DivSIOp, DivUIOp, FloorDivSIOp, CeilDivSIOp, CeilDivUIOp,
            LLVM::SDivOp, LLVM::UDivOp>(is(Kind::Divide))
      .Case<RemSIOp, RemUIOp, LLVM::SRemOp, LLVM::URemOp>(is(Kind::Remainder))
      .Case<ExtSIOp, TruncIOp, IndexCastOp, LLVM::SExtOp, LLVM::TruncOp,
            LLVM::PtrToIntOp, LLVM::IntToPtrOp>(is(Kind::Resize))
      .Case<ExtUIOp, IndexCastUIOp, LLVM::ZExtOp>(is(Kind::ZeroExtend))
      .Case<MinSIOp, LLVM::SMinOp>(is(Kind::Minimum))
      .Case<MaxSIOp, LLVM::SMaxOp>(is(Kind::Maximum))
      .Case<MinUIOp, LLVM::UMinOp>(is(Kind::UnsignedMinimum))
      .Case<MaxUIOp, LLVM::UMaxOp>(is(Kind::UnsignedMaximum))
      .Case<AndIOp, LLVM::AndOp>(is(Kind::Mask))
      .Case<CmpIOp, LLVM::ICmpOp>(is(Kind::Compare))
      .Case<SelectOp, LLVM::SelectOp>(is(Kind::Select))
      .Case<LLVM::GEPOp>(is(Kind::Offset))
      .Default(Kind::Other);
}

unsigned ad::widthOf(Type type) {
  return type.isInteger() ? type.getIntOrFloatBitWidth() : 64;
}

bool ad::isWord(Type type) {
  return (type.isIntOrIndex() && widthOf(type) <= 64) ||
         isa<LLVM::LLVMPointerType>(type);
}

bool ad::cannotWrap(Operation *op) {
  if (auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    return flags.hasNoSignedWrap();
  auto flags = dyn_cast<LLVM::IntegerOverflowFlagsInterface>(op);
  return flags && flags.hasNoSignedWrap();
}

StringRef ad::predicateOf(Operation *comparison) {
  if (auto native = dyn_cast<LLVM::ICmpOp>(comparison))
    return stringifyICmpPredicate(native.getPredicate());
  return stringifyCmpIPredicate(cast<arith::CmpIOp>(comparison).getPredicate());
}

Displacement::Displacement(Operation *offset) {
  auto op = cast<LLVM::GEPOp>(offset);
  DataLayout layout = DataLayout::closest(op);
  auto sizeOf = [&](Type type) {
    return static_cast<int64_t>(
        llvm::alignTo(layout.getTypeSize(type).getKnownMinValue(),
                      layout.getTypeABIAlignment(type)));
  };
  Type type;
  for (auto index : op.getIndices()) {
    auto number = dyn_cast<IntegerAttr>(index);
    if (auto record = dyn_cast_or_null<LLVM::LLVMStructType>(type)) {
      int64_t end = 0;
      for (Type member : record.getBody().take_front(number.getInt() + 1)) {
        uint64_t alignment =
            record.isPacked() ? 1 : layout.getTypeABIAlignment(member);
        end = static_cast<int64_t>(llvm::alignTo(end, alignment)) +
              sizeOf(member);
        type = member;
      }
      constant += end - sizeOf(type);
      continue;
    }
    auto array = dyn_cast_or_null<LLVM::LLVMArrayType>(type);
    type = !type   ? op.getElemType()
           : array ? array.getElementType()
                   : cast<VectorType>(type).getElementType();
    if (number)
      constant += sizeOf(type) * number.getInt();
    else
      indices.emplace_back(cast<Value>(index), sizeOf(type));
  }
}
