// Addresses of the accesses to shadow memory, and the protection of single
// ones.

#include "Access.h"
#include "Ranges.h"
#include "Runtime/Layout.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

Access::Access(Operation *op) : op(op) {
  bool reads = isa<LoadOp>(op);
  memory = op->getOperand(reads ? 0 : 1);
  indices = op->getOperands().drop_front(reads ? 1 : 2);
  type = reads ? op->getResult(0).getType() : op->getOperand(0).getType();
}

bool parallel::isAddressable(Type type) {
  if (auto pointer = dyn_cast<LLVM::LLVMPointerType>(type))
    return pointer.getAddressSpace() == 0;
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && buffer.isStrided() && !buffer.getMemorySpace() &&
         (buffer.getElementType().isF32() || buffer.getElementType().isF64());
}

bool Access::hasAddress() const { return isAddressable(memory.getType()); }

int64_t Access::bytes() const {
  return static_cast<int64_t>(
      DataLayout::closest(op).getTypeSize(type).getKnownMinValue());
}

int64_t Access::unit() const {
  auto lanes = dyn_cast<VectorType>(type);
  if (lanes && (lanes.getRank() != 1 || lanes.isScalable()))
    return 0;
  Type element = getElementTypeOrSelf(type);
  return element.isF64() ? 8 : element.isF32() ? 4 : 0;
}

bool Access::isPredictableIn(scf::ForOp nest) const {
  auto predictable = [&](Value value) { return isPredictable(value, nest); };
  if (!isa<MemRefType>(memory.getType()))
    return hasAddress() && predictable(memory);
  return hasAddress() && nest.isDefinedOutsideOfLoop(memory) &&
         llvm::all_of(indices, predictable);
}

bool Access::isBoundedIn(scf::ForOp nest) const {
  return isPredictableIn(nest) ||
         (hasAddress() && nest.isDefinedOutsideOfLoop(memory));
}

Layout::Layout(Emitter b, Value memory)
    : elementType(getElementTypeOrSelf(memory)) {
  b.setInsertionPointAfterValue(memory);
  auto parts = memref::ExtractStridedMetadataOp::create(b, memory);
  auto values = [&](ArrayRef<OpFoldResult> mixed) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), mixed);
  };
  strides = values(parts.getConstifiedMixedStrides());
  offset = values(parts.getConstifiedMixedOffset()).front();
  Value one = arith::ConstantIndexOp::create(b, 1);
  for (Value size : values(parts.getConstifiedMixedSizes()))
    lastIndices.push_back(b.createOrFold<arith::SubIOp>(size, one));
  Value start = memref::ExtractAlignedPointerAsIndexOp::create(b, memory);
  base = LLVM::IntToPtrOp::create(b, b.ptrType(),
                                  convertInteger(b, start, b.getI64Type()));
}

Value Layout::at(Emitter &b, Value position) const {
  return LLVM::GEPOp::create(
      b, b.ptrType(), elementType, base,
      ValueRange(convertInteger(b, position, b.getI64Type())));
}

Value Layout::element(Emitter &b, ValueRange indices) const {
  Value position = offset;
  for (auto [index, stride] : llvm::zip(indices, strides))
    position = b.createOrFold<arith::AddIOp>(
        position, b.createOrFold<arith::MulIOp>(index, stride));
  return at(b, position);
}

Value Access::address(Emitter &b, Layouts &layouts, scf::ForOp nest) const {
  if (!isa<MemRefType>(memory.getType()))
    return memory;
  const Layout &layout = layouts.try_emplace(memory, b, memory).first->second;
  SmallVector<Value> bounded(indices);
  for (auto [index, last] : llvm::zip(bounded, layout.lastIndices))
    if (nest && !isPredictable(index, nest))
      index = arith::MinUIOp::create(b, index, last);
  return layout.element(b, bounded);
}

DenseI32ArrayAttr parallel::objectsOf(Operation *op) {
  return Access::is(op) ? op->getAttrOfType<DenseI32ArrayAttr>(attr::objects)
                        : nullptr;
}

bool parallel::mayShareObject(Operation *left, Operation *right) {
  DenseI32ArrayAttr mine = objectsOf(left), theirs = objectsOf(right);
  return !mine || !theirs ||
         llvm::any_of(mine.asArrayRef(), [&](int32_t object) {
           return llvm::is_contained(theirs.asArrayRef(), object);
         });
}

/// The size of the floats in a block, if they all have one and are aligned.
static int64_t unitOf(CopyOp copy) {
  constexpr int64_t mixedWord = 1;
  int64_t unit = 0;
  for (ArrayRef<int64_t> field = copy.getFields(); !field.empty();
       field = field.drop_front(3)) {
    int64_t size = field[2] == 64 || field[2] == mixedWord ? 8
                   : field[2] == 32                        ? 4
                                                           : 0;
    if (!size || (unit && unit != size) || field[0] % size ||
        copy.getPeriod() % size)
      return 0;
    unit = size;
  }
  return unit;
}

bool parallel::canBeAtomic(Operation *update, bool usesHelpers) {
  if (auto copy = dyn_cast<CopyOp>(update))
    return usesHelpers && unitOf(copy);
  if (!isa<AccumulateOp>(update))
    return false;
  Access access(update);
  return access.unit() && (isa<FloatType>(access.type) ||
                           !isa<MemRefType>(access.memory.getType()));
}

/// Gathers the adjoints in a private block, and adds that.
static void makeCopyAtomic(CopyOp copy, Helpers &helpers) {
  Emitter b(copy);
  Value source = copy.getSource();
  Value block = helpers.call(b, "__ad_zeroed", copy.getBytes());
  copy.getSourceMutable().assign(block);
  b.setInsertionPointAfter(copy);
  helpers.call(b, "__ad_add_block",
               {source, block, copy.getBytes(), b.i64(unitOf(copy)), b.i64(1)});
  helpers.call(b, "free", block);
}

void parallel::makeAtomic(Operation *update, Helpers &helpers) {
  if (auto copy = dyn_cast<CopyOp>(update))
    return makeCopyAtomic(copy, helpers);
  Emitter b(update);
  Access access(update);
  Value value = update->getOperand(0);
  auto add = [&](Value address, Value term) {
    LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::fadd, address, term,
                              LLVM::AtomicOrdering::monotonic);
  };
  if (isa<MemRefType>(access.memory.getType())) {
    memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::addf, value,
                                access.memory, access.indices);
  } else if (auto lanes = dyn_cast<VectorType>(access.type)) {
    for (int64_t lane : llvm::seq(lanes.getNumElements()))
      add(b.advance(access.memory, lane * lanes.getElementTypeBitWidth() / 8),
          LLVM::ExtractElementOp::create(b, value, b.i64(lane)));
  } else {
    add(access.memory, value);
  }
  update->erase();
}

/// The addresses of all elements of a memref, whose strides may be negative.
static std::pair<Value, Value> extentOf(Emitter &b, Value memory) {
  Layout layout(b, memory);
  Value zero = b.zero(b.getIndexType());
  Value low = layout.offset;
  Value high =
      arith::AddIOp::create(b, low, arith::ConstantIndexOp::create(b, 1));
  for (auto [axis, stride] : llvm::enumerate(layout.strides)) {
    Value reach = arith::MulIOp::create(b, layout.lastIndices[axis], stride);
    low = arith::AddIOp::create(b, low, arith::MinSIOp::create(b, reach, zero));
    high =
        arith::AddIOp::create(b, high, arith::MaxSIOp::create(b, reach, zero));
  }
  return {convertInteger(b, layout.at(b, low), b.getI64Type()),
          convertInteger(b, layout.at(b, high), b.getI64Type())};
}

static std::pair<Value, Value> touchedBy(Emitter &b, Operation *update) {
  auto block = [&](Value start, Value bytes) -> std::pair<Value, Value> {
    Value low = convertInteger(b, start, b.getI64Type());
    return {low, arith::AddIOp::create(b, low, bytes)};
  };
  if (auto copy = dyn_cast<CopyOp>(update))
    return block(copy.getSource(), copy.getBytes());
  if (Layouts layouts; Access::is(update) && Access(update).hasAddress())
    return block(Access(update).address(b, layouts),
                 b.i64(Access(update).bytes()));
  auto structured = dyn_cast<DestinationStyleOpInterface>(update);
  if (structured && structured.getNumDpsInits() == 1 &&
      isAddressable(structured.getDpsInits()[0].getType()))
    return extentOf(b, structured.getDpsInits()[0]);
  return {b.i64(0), b.i64(std::numeric_limits<int64_t>::max())};
}

void parallel::claimAround(Operation *update, Helpers &helpers) {
  Emitter b(update);
  auto [low, high] = touchedBy(b, update);
  Value claim = createPrivateSlot(b, sizeof(ADSingleClaim));
  helpers.call(b, "__ad_claim", {claim, low, high});
  b.setInsertionPointAfter(update);
  helpers.call(b, "__ad_release", claim);
}
