// Kinds of data, and the questions that a single fact answers.

#include "Analysis/Facts.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

Kinds kinds::of(Type type) {
  if (isMemoryType(type))
    return Pointer;
  Type element = getElementTypeOrSelf(type);
  if (isMemoryType(element))
    return Pointer;
  if (auto complex = dyn_cast<ComplexType>(element))
    element = complex.getElementType();
  if (element.isF64())
    return F64;
  if (element.isF32())
    return F32;
  if (element.isF80())
    return F80;
  if (element.isF128())
    return F128;
  if (element.isBF16())
    return BF16;
  // Narrower floats are only ever accessed under their own type.
  return isa<FloatType>(element) ? F16 : 0;
}

Kinds kinds::fitting(int64_t size) {
  Kinds fit = 0;
  if (size % 2 == 0)
    fit |= F16 | BF16;
  if (size % 4 == 0)
    fit |= F32;
  if (size % 8 == 0)
    fit |= F64 | Pointer;
  if (size % 16 == 0)
    fit |= F128;
  if (size == 10)
    fit |= F80;
  return fit;
}

FloatType kinds::typeOf(Kinds kind, MLIRContext *context) {
  switch (kind) {
  case F16:
    return Float16Type::get(context);
  case BF16:
    return BFloat16Type::get(context);
  case F32:
    return Float32Type::get(context);
  case F64:
    return Float64Type::get(context);
  case F80:
    return Float80Type::get(context);
  case F128:
    return Float128Type::get(context);
  default:
    return {};
  }
}

Kinds Cell::floatKind() const {
  Kinds own = type ? kinds::of(type) & kinds::Floats : 0;
  if (own && (!computedKinds || (computedKinds & own) ||
              !llvm::has_single_bit(computedKinds)))
    return own;
  if (own)
    return computedKinds;
  Kinds possible = varied ? varied : Kinds{kinds::Floats};
  return computedKinds & possible ? computedKinds & possible : kinds & possible;
}

bool Cell::hasShadow() const {
  return llvm::any_of(
      targets, [](const Target &target) { return target.object->shadowed; });
}

Kinds Slot::activeFloats() const {
  Kinds possible = 0;
  Kinds wanted = (cell.kinds | cell.computedKinds) & kinds::Floats;
  // The caller's bytes of unknown type overlap every other slot.
  for (size_t i = 0; i < overlapping.size() && (wanted & ~possible); ++i)
    possible |= overlapping[i]->cell.varied;
  return cell.computedKinds & possible ? cell.computedKinds & possible
                                       : cell.kinds & possible;
}

bool Slot::coincides(const Slot &other) const {
  if (untyped || other.untyped)
    return false;
  if (offsets.isExact() && other.offsets.isExact())
    return true;
  // Elements of one array, or one field of an array of records.
  if (offsets.stride == other.offsets.stride)
    return offsets.stride >= std::max(cell.size, other.cell.size);
  // One element of an array of records. In a dense array it is more likely a
  // neighbouring field that an unbounded index seems to reach.
  const Slot &wide = offsets.stride > other.offsets.stride ? *this : other;
  const Slot &narrow = &wide == this ? other : *this;
  return narrow.offsets.isExact() && wide.offsets.stride > wide.cell.size;
}
