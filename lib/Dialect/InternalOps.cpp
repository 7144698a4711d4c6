// Verifiers of the ops that exist only between stages.

#include "Dialect/AD.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

static LogicalResult verifyAccess(Operation *op, Value memory,
                                  ValueRange indices, Type type, bool mixed) {
  if (auto memref = dyn_cast<MemRefType>(memory.getType())) {
    if (static_cast<int64_t>(indices.size()) != memref.getRank())
      return op->emitOpError("needs one index per dimension of ") << memref;
    if (type != memref.getElementType())
      return op->emitOpError("accesses ") << type << " in " << memref;
  } else if (!indices.empty()) {
    return op->emitOpError("takes no indices with a pointer");
  }
  if (mixed && !isWordType(type) &&
      (isa<TensorType>(type) || !getElementTypeOrSelf(type).isF64()))
    return op->emitOpError("is mixed, so it must access f64, not ") << type;
  return success();
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getMemory(), getIndices(), getType(), getMixed());
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getMemory(), getIndices(), getValue().getType(),
                      getMixed());
}

LogicalResult AccumulateOp::verify() {
  return verifyAccess(*this, getMemory(), getIndices(), getValue().getType(),
                      getMixed());
}

LogicalResult WordCastOp::verify() {
  Type word = getInput().getType(), other = getType();
  if (!isWordType(word))
    std::swap(word, other);
  if (!isWordType(word) ||
      !(other.isF64() ||
        other == VectorType::get(2, Float32Type::get(getContext()))))
    return emitOpError("needs a word, and an f64 or a vector<2xf32>");
  return success();
}

static LogicalResult verifyLayout(Operation *op, int64_t period,
                                  ArrayRef<int64_t> fields) {
  if (period <= 0)
    return op->emitOpError("needs a positive period");
  if (fields.size() % 3 != 0)
    return op->emitOpError("needs fields of three: offset, count and kind");
  for (; !fields.empty(); fields = fields.drop_front(3)) {
    int64_t offset = fields[0], count = fields[1], kind = fields[2];
    if (!llvm::is_contained({0, 1, 2, 3, 16, 32, 64, 80, 128}, kind))
      return op->emitOpError("has a field of the unknown kind ") << kind;
    if (offset < 0 || offset >= period || count <= 0 || count > period)
      return op->emitOpError("has a field that is empty or outside the period");
  }
  return success();
}

LogicalResult CopyOp::verify() {
  return verifyLayout(*this, getPeriod(), getFields());
}

LogicalResult MirrorOp::verify() {
  return verifyLayout(*this, getPeriod(), getFields());
}

/// Checks that the body of `op` ends by yielding values of the `expected`
/// types.
static LogicalResult verifyYield(Operation *op, TypeRange expected) {
  Block &body = op->getRegion(0).front();
  auto yield = body.empty() ? YieldOp() : dyn_cast<YieldOp>(body.back());
  if (!yield)
    return op->emitOpError("needs a body that ends in 'ad.yield'");
  if (!llvm::equal(yield.getOperandTypes(), expected))
    return op->emitOpError("yields values that do not match its results");
  return success();
}

LogicalResult ReplayOp::verifyRegions() {
  if (!llvm::equal(getInits().getTypes(), getResultTypes()) ||
      !llvm::equal(getRegion().getArgumentTypes(), getResultTypes()))
    return emitOpError(
        "needs initial values and body arguments that match its results");
  return verifyYield(*this, getResultTypes());
}

LogicalResult InvokeOp::verifyRegions() {
  if (getRegion().getNumArguments() != 0)
    return emitOpError("takes no body arguments");
  return verifyYield(*this, getValues().getTypes());
}
