// Arithmetic on shadow words that hold either a tangent or an address.

#ifndef AD_CONVERSION_LOWERING_SHADOWWORDS_H
#define AD_CONVERSION_LOWERING_SHADOWWORDS_H

#include "Emitter.h"

namespace mlir::ad {

// A word is an f64 or an i64, or a vector of them; see `ad.load`.

inline Value isAddressLike(Emitter &b, Value word) {
  Type bits = b.getI64Type();
  auto vector = dyn_cast<VectorType>(word.getType());
  if (vector)
    bits = vector.clone(bits);
  auto constant = [&](int64_t value) -> Value {
    TypedAttr attr = b.getI64IntegerAttr(value);
    if (vector)
      attr = SplatElementsAttr::get(cast<ShapedType>(bits), attr);
    return arith::ConstantOp::create(b, attr);
  };
  if (word.getType() != bits)
    word = arith::BitcastOp::create(b, bits, word);
  // Two comparisons rather than a subtraction, which a later level would have
  // to take for arithmetic on the bits of a float.
  Value nonZero = b.compare(arith::CmpIPredicate::ne, word, constant(0));
  return b.both(nonZero, b.compare(arith::CmpIPredicate::ult, word,
                                   constant(int64_t{1} << 48)));
}

inline Value isZeroWord(Emitter &b, Value word) {
  Value zero = b.zero(word.getType());
  if (isa<FloatType>(getElementTypeOrSelf(word)))
    return b.createOrFold<arith::CmpFOp>(arith::CmpFPredicate::OEQ, word, zero);
  return b.compare(arith::CmpIPredicate::eq, word, zero);
}

/// The tangent that a word holds.
inline Value tangentOfWord(Emitter &b, Value word) {
  Value isAddress = isAddressLike(b, word);
  return b.select(isAddress, b.zero(word.getType()), word);
}

/// What the word `old` becomes when `tangent` is written to it.
inline Value overwriteWord(Emitter &b, Value old, Value tangent) {
  Value isAddress = isAddressLike(b, old);
  return b.select(b.both(isAddress, isZeroWord(b, tangent)), old, tangent);
}

} // namespace mlir::ad

#endif // AD_CONVERSION_LOWERING_SHADOWWORDS_H
