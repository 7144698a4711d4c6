// Words of either width, and the table in Widths.mlir that tells which.

#include "Words.h"
#include "Dialect/AD.h"

using namespace mlir;
using namespace mlir::ad;
using Predicate = arith::CmpIPredicate;

Value Words::call(StringRef helper, ValueRange operands) {
  return LLVM::CallOp::create(b, runtime.getHelper(helper), operands)
      .getResult();
}

Value Words::integer(Value address) {
  return LLVM::PtrToIntOp::create(b, b.getI64Type(), address);
}

Value Words::isZero(Value value) {
  return b.compare(Predicate::eq, value, b.i64(0));
}

Value Words::isAddress(Value bits) { return call("__ad_is_address", bits); }

void Words::forget() { call("__ad_width_forget", {}); }

Words::Word Words::open(Value word) {
  // An outer derivative can follow the bits, but not the pair.
  if (auto width = word.getDefiningOp<LLVM::InsertElementOp>())
    if (auto bits = width.getVector().getDefiningOp<LLVM::InsertElementOp>())
      return {bits.getValue(), width.getValue()};
  Value bits = LLVM::ExtractElementOp::create(b, word, b.i64(0));
  return {bits, LLVM::ExtractElementOp::create(b, word, b.i64(1))};
}

Value Words::close(Word word) {
  Value half = LLVM::InsertElementOp::create(
      b, b.zero(getWordType(b.getContext())), word.bits, b.i64(0));
  return LLVM::InsertElementOp::create(b, half, word.width, b.i64(1));
}

Value Words::cast(Value input, Type type, bool checked) {
  if (isWordType(type)) {
    Value bits = LLVM::BitcastOp::create(b, b.getI64Type(), input);
    // A negative zero would pass for a derivative of the other width.
    int64_t magnitude =
        input.getType().isF64() ? 0x7fffffffffffffff : 0x7fffffff7fffffff;
    bits = b.select(isZero(b.both(bits, b.i64(magnitude))), b.i64(0), bits);
    return close(
        {bits, b.i64(getElementTypeOrSelf(input).getIntOrFloatBitWidth())});
  }
  Word word = open(input);
  if (checked) {
    Value other =
        b.compare(Predicate::eq, word.width, b.i64(type.isF64() ? 32 : 64));
    b.ifThen(b.both(other, b.compare(Predicate::ne, word.bits, b.i64(0))), [&] {
      FailOp::create(
          b,
          "the bits of this active float are later read as a float of another "
          "width, which has no derivative; convert the value instead");
    });
  }
  return LLVM::BitcastOp::create(b, type, word.bits);
}

Words::Word Words::add(Word left, Word right) {
  auto sumAs = [&](Type type) -> Value {
    Value first = LLVM::BitcastOp::create(b, type, left.bits);
    Value sum = arith::AddFOp::create(
        b, first, LLVM::BitcastOp::create(b, type, right.bits),
        derivativeFlags);
    return LLVM::BitcastOp::create(b, b.getI64Type(), sum);
  };
  Value onlyLeft = isZero(right.bits), onlyRight = isZero(left.bits);
  Value width = arith::OrIOp::create(b, left.width, right.width);
  Value isWide = b.compare(Predicate::eq, width, b.i64(64));
  Value isNarrow = b.compare(Predicate::eq, width, b.i64(32));
  Value isClear = arith::OrIOp::create(b, isWide, isNarrow);
  isClear = arith::OrIOp::create(b, isClear, onlyLeft);
  isClear = arith::OrIOp::create(b, isClear, onlyRight);
  b.ifElse(isClear, [&](bool clear) {
    if (!clear)
      FailOp::create(b, "cannot add the derivatives of bytes that may hold "
                        "floats or a double and are only ever copied here; "
                        "copy them under their own type");
  });
  Value wide = sumAs(b.getF64Type());
  Value sum = b.select(isWide, wide, sumAs(VectorType::get(2, b.getF32Type())));
  auto choose = [&](Value mine, Value theirs, Value both) {
    return b.select(onlyLeft, mine, b.select(onlyRight, theirs, both));
  };
  Value bits = choose(left.bits, right.bits, sum);
  return {bits, choose(left.width, right.width, width)};
}

Words::Word Words::read(Place place) {
  Value bits =
      LLVM::LoadOp::create(b, b.getI64Type(), place.address, /*alignment=*/1);
  return {bits, place.tagged ? call("__ad_width_of", integer(place.address))
                             : b.i64(0)};
}

/// No address returns to a word once an f32 has claimed it.
Value Words::holdsAddress(Word word) {
  Value isClaimed = b.compare(Predicate::eq, word.width, b.i64(32));
  return isAddress(b.select(isClaimed, b.i64(0), word.bits));
}

Words::Word Words::load(Place place) {
  Word word = read(place);
  if (place.mixed)
    word.bits = b.select(holdsAddress(word), b.i64(0), word.bits);
  return word;
}

void Words::store(Word word, Place place) {
  Value isEmpty = isZero(word.bits);
  if (place.mixed) {
    Word old = read(place);
    word.bits =
        b.select(b.both(isEmpty, holdsAddress(old)), old.bits, word.bits);
  }
  LLVM::StoreOp::create(b, word.bits, place.address, /*alignment=*/1);
  if (!place.tagged)
    return;
  Value address = integer(place.address), bytes = b.i64(8);
  call("__ad_width_note",
       {address, bytes, b.select(isEmpty, b.i64(0), word.width)});
}

void Words::accumulate(Word word, Place place) {
  store(add(load(place), word), place);
}

void Words::claim(Value address, Type type, bool evicts) {
  int64_t width = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  auto lanes = dyn_cast<VectorType>(type);
  int64_t bytes = (lanes ? lanes.getNumElements() : 1) * width / 8;
  for (int64_t offset = 0; evicts && width == 32 && offset < bytes;
       offset += 4) {
    Value lane = b.advance(address, offset);
    Value zero = b.i64(0);
    Value inWord = b.both(integer(lane), b.i64(7));
    Place word{b.advance(lane, arith::SubIOp::create(b, zero, inWord)), true,
               true};
    b.ifThen(holdsAddress(read(word)), [&] {
      LLVM::StoreOp::create(b, zero, word.address, /*alignment=*/1);
    });
  }
  Value start = integer(address), count = b.i64(bytes);
  call("__ad_width_note", {start, count, b.i64(width)});
}
