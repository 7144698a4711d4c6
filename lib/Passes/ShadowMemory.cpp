// Accesses to shadow memory. Floats have linear loads and stores; all else is
// mirrored into the shadow by the primal sweep. Where the same bytes hold both,
// f64 words are told from addresses at run time, as `ad.load` describes.

#include "Dialect/ReplayAttributes.h"
#include "Linearizer.h"
#include "Rules/MemRefUtils.h"
#include "ShadowWindows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::ad;
using Predicate = arith::CmpIPredicate;

constexpr int64_t addressLimit = int64_t{1} << 48;
constexpr StringLiteral sharedBytes =
    "the caller's memory holds a pointer and an active float other than a "
    "double in the same bytes, which cannot be told apart in its shadow; give "
    "them separate fields";
constexpr int64_t mixedWord = 1, mixedEitherWord = 3;

/// `size` bytes as 8-byte lanes of `element`.
static Type wordsOf(Type element, int64_t size, bool asVector = false) {
  return size == 8 && !asVector ? element : VectorType::get(size / 8, element);
}

static Value splat(ImplicitLocOpBuilder &b, Type type, int64_t number) {
  TypedAttr value = b.getI64IntegerAttr(number);
  if (auto vector = dyn_cast<VectorType>(type))
    value = DenseElementsAttr::get(vector, value);
  return arith::ConstantOp::create(b, value);
}

static Value isAddressLike(ImplicitLocOpBuilder &b, Value words) {
  Value below = arith::SubIOp::create(b, words, splat(b, words.getType(), 1));
  return arith::CmpIOp::create(b, Predicate::ult, below,
                               splat(b, words.getType(), addressLimit - 1));
}

/// The same for a word that may hold two f32.
static Value isAddressAmongFloats(ImplicitLocOpBuilder &b, Value word) {
  Type type = word.getType();
  Value isSmall =
      arith::CmpIOp::create(b, Predicate::ult, word, splat(b, type, 1 << 23));
  Value isLarge = arith::CmpIOp::create(b, Predicate::uge, word,
                                        splat(b, type, int64_t{1} << 32));
  Value isNoFloat = arith::OrIOp::create(b, isSmall, isLarge);
  return arith::AndIOp::create(b, isAddressLike(b, word), isNoFloat);
}

static Value castBits(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (isMemoryType(getElementTypeOrSelf(value)))
    return LLVM::PtrToIntOp::create(b, type, value);
  if (isMemoryType(getElementTypeOrSelf(type)))
    return LLVM::IntToPtrOp::create(b, type, value);
  return LLVM::BitcastOp::create(b, type, value);
}

static bool isMixed(const Contents &contents, Type type, int64_t size) {
  Kinds floats = isFloatLike(type) ? kinds::of(type) : contents.floats;
  return contents.pointers && contents.floats && floats == kinds::F64 &&
         size % 8 == 0;
}

Value Linearizer::orPrimal(Value shadow, Value primal) {
  Type type = shadow.getType();
  Value isNull = LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::eq, shadow,
                                      LLVM::ZeroOp::create(*this, type));
  return LLVM::SelectOp::create(*this, isNull, primal, shadow);
}

Value Linearizer::shadowCondition(Value memory) {
  if (!analysis.mayLackShadow(memory))
    return {};
  // To an allocator, a window is no shadow.
  if (analysis.frees(current) && analysis.mayNeedWindow(memory)) {
    Value isOwn = LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::eq,
                                       shadow(memory), primal(memory));
    Value skips = arith::OrIOp::create(
        *this, isOwn,
        buildIsInWindow(*this, windowList(), primal(memory), shadow(memory)));
    return arith::XOrIOp::create(*this, skips,
                                 arith::ConstantIntOp::create(*this, 1, 1));
  }
  // One test serves every offset, and stands outside the loops that make them.
  while (auto offset = memory.getDefiningOp<LLVM::GEPOp>())
    memory = offset.getBase();
  Value &condition = conditions[{memory, lane}];
  if (condition)
    return condition;
  InsertionGuard guard(*this);
  Value mine = shadow(memory), theirs = primal(memory);
  setInsertionPointAfterValue(mine);
  // A rule may pass on a shadow that is older than its primal.
  if (Operation *later = theirs.getDefiningOp();
      later && DominanceInfo().properlyDominates(mine, later))
    setInsertionPointAfter(later);
  if (isa<BaseMemRefType>(memory.getType())) {
    mine = memref::ExtractAlignedPointerAsIndexOp::create(*this, mine);
    theirs = memref::ExtractAlignedPointerAsIndexOp::create(*this, theirs);
    return condition =
               arith::CmpIOp::create(*this, Predicate::ne, mine, theirs);
  }
  return condition =
             LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::ne, mine, theirs);
}

Value Linearizer::ifShadowed(Value memory, function_ref<Value()> body) {
  if (!hasShadow(memory))
    return {};
  Value condition = shadowCondition(memory);
  if (!condition)
    return body();

  // The result type is only known once the body is built.
  auto draft = scf::IfOp::create(*this, TypeRange(), condition, true, false);
  setInsertionPointToEnd(draft.thenBlock());
  Value result = body();
  ValueRange results = result ? ValueRange(result) : ValueRange();
  scf::YieldOp::create(*this, results);
  setInsertionPoint(draft);
  auto check =
      scf::IfOp::create(*this, results.getTypes(), condition, false, true);
  check.getThenRegion().takeBody(draft.getThenRegion());
  draft.erase();
  setFlag(check, attr::shadowCheck);
  setCount(check, attr::tangentResults, results.size());
  setInsertionPointToEnd(check.elseBlock());
  Value nothing = result ? zero(result.getType()) : Value();
  scf::YieldOp::create(*this, result ? ValueRange(nothing) : ValueRange());
  setInsertionPointAfter(check);
  return result ? check.getResult(0) : Value();
}

void Linearizer::describeAccess(Operation *access, Value memory, Type type) {
  access->setAttr(attr::objects,
                  getDenseI32ArrayAttr(analysis.shadowObjects(memory)));
  if (whole.request.mode == Request::Mode::Forward ||
      !analysis.isTagged(memory))
    return;
  // The value says whether an address may be in the way of an f32.
  Contents contents = analysis.contents(memory, type);
  access->setAttr(attr::tagged,
                  getBoolAttr(contents.pointers && !contents.visible));
  whole.notesWidths = true;
}

Value Linearizer::loadLinear(Type type, Value memory, ValueRange indices,
                             bool mixed) {
  auto load = linear<LoadOp>(type, shadow(memory), indices, mixed);
  describeAccess(load, memory, type);
  return load;
}

void Linearizer::storeLinear(Value tangent, Value memory, ValueRange indices,
                             bool mixed) {
  describeAccess(linear<StoreOp>(tangent, shadow(memory), indices, mixed),
                 memory, tangent.getType());
}

// The caller never promised that a shadow is aligned as its primal is.

Value Linearizer::mirrorLoad(Value memory, ValueRange indices, Type type) {
  if (isa<MemRefType>(memory.getType()))
    return memref::LoadOp::create(*this, shadow(memory), indices);
  return LLVM::LoadOp::create(*this, type, shadow(memory), 1);
}

void Linearizer::mirrorStore(Value value, Value memory, ValueRange indices) {
  if (isa<MemRefType>(memory.getType()))
    memref::StoreOp::create(*this, value, shadow(memory), indices);
  else
    LLVM::StoreOp::create(*this, value, shadow(memory), 1);
}

/// Whether an outer request has to be told of the stores that a seed outlasts.
static bool hidesSeeds(const Linearization &whole) {
  return !whole.isOutermost && whole.request.mode != Request::Mode::Forward;
}

/// The split stage supplies the tape.
void Linearizer::noteSeeds(Value memory, Value bytes) {
  setFlag(TapeDeferOp::create(*this,
                              LLVM::ZeroOp::create(*this, memory.getType()),
                              shadow(memory), bytes, nullptr),
          attr::displaced);
  whole.displacesSeeds = true;
}

/// Stops the program if the current store, which an inner derivative has made,
/// puts an address over a seed.
static void stopAtDisplacement(LLVM::StoreOp store) {
  ImplicitLocOpBuilder b(store.getLoc(), store);
  Type i64 = b.getI64Type();
  if (store.getValue().getType() != i64)
    return;
  Value old = LLVM::LoadOp::create(b, i64, store.getAddr(), 1);
  Value isSeed = arith::CmpIOp::create(b, Predicate::uge, old,
                                       splat(b, i64, addressLimit));
  Value both =
      arith::AndIOp::create(b, isSeed, isAddressLike(b, store.getValue()));
  OpBuilder inside = scf::IfOp::create(b, both, true).getThenBodyBuilder();
  FailOp::create(inside, b.getLoc(),
                 "this pointer replaces a seed in the shadow of the caller's "
                 "union, and a float may be stored there later; give the two "
                 "separate fields");
}

/// Stores the addresses among `value`'s words. Any other word only removes an
/// address, since what else the shadow holds may be the caller's seed.
void Linearizer::mirrorMixedStore(Value value, Value memory) {
  Type type = wordsOf(getI64Type(), analysis.getGraph().sizeOf(value.getType()),
                      isa<VectorType>(value.getType()));
  Contents contents = analysis.contents(memory, value.getType());
  bool isKept =
      whole.request.mode != Request::Mode::Forward && contents.visible &&
      contents.surelyShared &&
      (whole.isOutermost || analysis.mayReceiveFloat(memory, current));
  // A pointer without a shadow, or a small integer, replaces a seed too.
  if (isKept)
    noteSeeds(memory,
              splat(*this, getI64Type(), analysis.getGraph().sizeOf(type)));
  Value words = castBits(*this, shadow(value), type);
  Value old = mirrorLoad(memory, {}, type);
  Value kept = arith::SelectOp::create(*this, isAddressLike(*this, old),
                                       splat(*this, type, 0), old);
  Value isAddress = isAddressLike(*this, words);
  Operation *store = LLVM::StoreOp::create(
      *this, arith::SelectOp::create(*this, isAddress, words, kept),
      shadow(memory), 1);
  if (isKept && hidesSeeds(whole))
    setFlag(store, attr::displaced);
  if (!hasShadow(value) || isa<VectorType>(type))
    return;
  Value isPlain = arith::CmpIOp::create(*this, Predicate::eq, words,
                                        castBits(*this, primal(value), type));
  auto check = scf::IfOp::create(
      *this, arith::OrIOp::create(*this, isAddress, isPlain), true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(check.elseBlock());
  FailOp::create(*this,
                 "a pointer to active memory with a tag in its high bits "
                 "shares storage with active floats; keep the tag in "
                 "its low bits or beside it");
}

LogicalResult Linearizer::loadShadow(Value memory, ValueRange indices,
                                     Value result) {
  Type type = result.getType();
  int64_t size = analysis.getGraph().sizeOf(type);
  Value own = primal(result), loaded;
  // Where there is no shadow this reads the primal, which is then right.
  if (!hasShadow(memory)) {
    loaded = own;
  } else if (isa<MemRefType>(memory.getType())) {
    loaded = mirrorLoad(memory, indices, type);
  } else if (analysis.getGraph().find(result)->isWord()) {
    Value word = mirrorLoad(memory, indices, getI64Type());
    Value isAddress = isAddressAmongFloats(*this, word);
    loaded =
        castBits(*this,
                 arith::SelectOp::create(*this, isAddress, word,
                                         castBits(*this, own, getI64Type())),
                 type);
  } else if (isMixed(analysis.contents(memory, type), type, size)) {
    Type wordType = wordsOf(getI64Type(), size, isa<VectorType>(type));
    Value words = mirrorLoad(memory, indices, wordType);
    loaded =
        castBits(*this,
                 arith::SelectOp::create(*this, isAddressLike(*this, words),
                                         words, castBits(*this, own, wordType)),
                 type);
  } else {
    loaded = mirrorLoad(memory, indices, type);
    if (analysis.mayLackShadow(result) && !isFloatLike(type))
      loaded = orPrimal(loaded, own);
  }

  // An integer that only seems to overlap such a pointer leads nowhere.
  if (analysis.mayNeedWindow(result) &&
      (isMemoryType(getElementTypeOrSelf(type)) ||
       analysis.getGraph().find(result)->integerAddress)) {
    if (size != 8 || isa<ShapedType>(type))
      return refuse(
          "several pointers to a workspace are loaded from a global at once; "
          "load them one by one, or pass the workspace as a dup argument");
    Type pointer = LLVM::LLVMPointerType::get(getContext());
    Value mine = castBits(*this, loaded, getI64Type()),
          theirs = castBits(*this, own, getI64Type());
    auto choice = scf::IfOp::create(
        *this, type, arith::CmpIOp::create(*this, Predicate::eq, mine, theirs),
        true);
    InsertionGuard guard(*this);
    setInsertionPointToStart(choice.elseBlock());
    scf::YieldOp::create(*this, loaded);
    setInsertionPointToStart(choice.thenBlock());
    Value window = buildWindowShadow(*this, windowList(),
                                     castBits(*this, theirs, pointer));
    scf::YieldOp::create(
        *this, castBits(*this, castBits(*this, window, getI64Type()), type));
    loaded = choice.getResult(0);
  }
  setShadow(result, loaded);
  return success();
}

LogicalResult Linearizer::load(Value memory, ValueRange indices, Value result) {
  if (hasShadow(result) && failed(loadShadow(memory, indices, result)))
    return failure();
  Type type = result.getType(), linearType = tangentType(result);
  if (isSwappedByte(result) && analysis.getGraph().find(result)->varied)
    tangents[{result, lane}] =
        ifShadowed(memory, [&] { return loadLinear(type, memory, {}, false); });
  if (!linearType)
    return success();
  bool isMemRef = isa<MemRefType>(memory.getType());
  if (isMemRef && linearType != type)
    return refuse("a memref of integers holds the bits of active floats; use a "
                  "memref of floats");
  bool mixed = !isMemRef && isMixed(analysis.contents(memory, type), linearType,
                                    analysis.getGraph().sizeOf(type));
  // Joined forward mode may take an address for a tangent: it only moves it.
  if (isWordType(linearType))
    mixed = whole.request.mode != Request::Mode::Forward &&
            analysis.contents(memory, type).pointers;
  setTangent(result, ifShadowed(memory, [&] {
               return loadLinear(linearType, memory, indices, mixed);
             }));
  return success();
}

LogicalResult Linearizer::writeTangent(Value tangent, Type type, Value memory,
                                       ValueRange indices,
                                       const Contents &contents) {
  int64_t size = analysis.getGraph().sizeOf(type);
  bool isMemRef = isa<MemRefType>(memory.getType());
  bool mixed = !isMemRef && isMixed(contents, type, size);
  bool reused = contents.pointers && !mixed && isFloatLike(type);
  if (reused && contents.visible && contents.surelyShared)
    return refuse(sharedBytes);
  // An address that was here before must not be taken for an adjoint.
  if (mixed) {
    auto clear = MirrorOp::create(
        *this, shadow(memory), Value(),
        arith::ConstantIntOp::create(*this, size, 64), 8,
        ArrayRef<int64_t>{
            0, 1, contents.floats & kinds::F32 ? mixedEitherWord : mixedWord});
    if (contents.visible && contents.surelyShared && hidesSeeds(whole))
      setFlag(clear, attr::displaced);
  } else if (reused && !contents.visible) {
    mirrorStore(arith::ConstantOp::create(*this, getZeroAttr(type)), memory,
                indices);
  }
  storeLinear(orZero(tangent, type), memory, indices, mixed);
  return success();
}

LogicalResult Linearizer::storeTangent(Value tangent, Type type, Value memory) {
  Contents contents = analysis.contents(memory, type);
  LogicalResult status = success();
  if (contents.floats)
    ifShadowed(memory, [&] {
      status = writeTangent(tangent, type, memory, {}, contents);
      return Value();
    });
  return status;
}

LogicalResult Linearizer::storeWord(Value value, Value memory,
                                    const Contents &contents) {
  if (contents.visible && contents.surelyShared &&
      whole.request.mode != Request::Mode::Forward)
    return refuse(sharedBytes);
  ifShadowed(memory, [&] {
    Type i64 = getI64Type();
    if (contents.pointers)
      MirrorOp::create(*this, shadow(memory), Value(), splat(*this, i64, 8), 8,
                       ArrayRef<int64_t>{0, 1, mixedEitherWord});
    if (hasShadow(value)) {
      Value mine = castBits(*this, shadow(value), i64);
      Value isShadow = arith::CmpIOp::create(
          *this, Predicate::ne, mine, castBits(*this, primal(value), i64));
      mirrorStore(arith::SelectOp::create(*this, isShadow, mine,
                                          mirrorLoad(memory, {}, i64)),
                  memory, {});
    }
    storeLinear(orZero(tangent(value), tangentType(value)), memory, {},
                contents.pointers);
    return Value();
  });
  return success();
}

/// A constant may be the bits of a float that nothing here reads as one.
static bool isLargeConstant(Value value) {
  APInt number;
  return matchPattern(value, m_ConstantInt(&number)) &&
         number.getSignificantBits() > 48;
}

LogicalResult Linearizer::store(Value value, Value memory, ValueRange indices) {
  Type type = value.getType();
  Contents contents = analysis.contents(memory, type);
  const Cell *cell = analysis.getGraph().find(value);
  bool isAddress = hasShadow(value) || (cell->kinds & kinds::Pointer);
  bool isMemRef = isa<MemRefType>(memory.getType());
  if (isSwappedByte(value) && tangent(value)) {
    auto origin = value.getDefiningOp<LLVM::LoadOp>();
    if (!hasShadow(memory) && analysis.contents(origin.getAddr(), type).floats)
      return refuse("an active float is swapped, byte by byte, into memory "
                    "that is never read as floats; swap it with memcpy");
    ifShadowed(memory, [&] {
      storeLinear(tangent(value), memory, {}, false);
      return Value();
    });
    return success();
  }
  // The seed that this store covers comes back later. So must its derivative:
  // joined forward mode notes that too, and the others leave it in place.
  bool isJoined = whole.request.mode == Request::Mode::Forward;
  bool coversSeed = current->hasAttr(attr::displaced);
  if (coversSeed && contents.floats &&
      (contents.floats != kinds::F64 || (isJoined && !whole.isOutermost)))
    if (auto store = dyn_cast<LLVM::StoreOp>(primals.lookup(current)))
      stopAtDisplacement(store);
  if (cell->isWord())
    return storeWord(value, memory, contents);
  if (!contents.floats) {
    if (isAddress || (!isFloatLike(type) && contents.structured))
      ifShadowed(memory, [&] {
        mirrorStore(isLargeConstant(value)
                        ? arith::ConstantOp::create(*this, getZeroAttr(type))
                        : shadow(value),
                    memory, indices);
        return Value();
      });
    return success();
  }

  int64_t size = cell->size;
  Type linearType = tangentType(value);
  if (isMemRef ? isAddress || (linearType && linearType != type)
               : !LLVM::isCompatibleType(type))
    return refuse("one buffer holds active floats under several element types; "
                  "use a buffer for each");
  bool mixed = isMixed(contents, linearType ? linearType : type, size);
  // An address without a shadow need not be mirrored, as null means the same.
  if (linearType && !mixed && !hasShadow(value))
    isAddress = false;
  if (isAddress && !mixed &&
      (linearType || (contents.visible && contents.surelyShared)))
    return refuse("the same bytes hold a pointer or an active float other than "
                  "a double, which cannot be told apart in the shadow; give "
                  "them separate fields");
  if (!linearType)
    linearType = isFloatLike(type) || isMemRef ? type
                 : mixed                       ? wordsOf(getF64Type(), size)
                                               : getIntegerType(8 * size);

  LogicalResult status = success();
  ifShadowed(memory, [&] {
    if (mixed && (isAddress || !isFloatLike(type))) {
      mirrorMixedStore(value, memory);
      if (!coversSeed || isJoined)
        storeLinear(orZero(tangent(value), linearType), memory, indices, true);
    } else if (isAddress) {
      // Going backwards, this clears the bytes for the floats they held before.
      if (!contents.visible)
        storeLinear(zero(linearType), memory, indices, false);
      mirrorStore(shadow(value), memory, indices);
    } else {
      status =
          writeTangent(tangent(value), linearType, memory, indices, contents);
    }
    return Value();
  });
  return status;
}

void Linearizer::copyElements(Value target, Value from) {
  Type element = getElementTypeOrSelf(target);
  ifShadowed(target, [&] {
    forEachElement(*this, {primal(target), primal(from)}, [&](ValueRange at) {
      if (!isFloatLike(element))
        return mirrorStore(memref::LoadOp::create(*this, shadow(from), at),
                           target, at);
      Value tangent;
      if (!source->hasAttr(attr::inactive))
        tangent = ifShadowed(from, [&]() -> Value {
          return loadLinear(element, from, at, false);
        });
      storeLinear(orZero(tangent, element), target, at, false);
    });
    return Value();
  });
}

static bool hasMixedWords(const BlockLayout &layout) {
  for (size_t kind = 2; kind < layout.fields.size(); kind += 3)
    if (layout.fields[kind] == mixedWord && layout.fields[kind - 2] % 8 == 0)
      return true;
  return false;
}

/// Whether the primal sweep neither reads nor writes the block's adjoints.
static bool holdsPlainFloats(const BlockLayout &layout) {
  constexpr int64_t narrowestFloat = 16;
  for (size_t kind = 2; kind < layout.fields.size(); kind += 3)
    if (layout.fields[kind] < narrowestFloat)
      return false;
  return !layout.mirrorsFields;
}

LogicalResult Linearizer::copyMemory(Value target, Value from, Value bytes) {
  if (!hasShadow(target))
    return success();
  if (isa<BaseMemRefType>(target.getType())) {
    if (!isa<MemRefType>(target.getType()) || !isa<MemRefType>(from.getType()))
      return refuse("an unranked memref is copied; cast it to a ranked type");
    copyElements(target, from);
    return success();
  }
  std::optional<int64_t> size;
  if (APInt constant; matchPattern(bytes, m_ConstantInt(&constant)))
    size = constant.getLimitedValue(Offsets::limit);
  if (size == 0)
    return success();

  // Joined forward mode need not know what the bytes are.
  bool inactive = source->hasAttr(attr::inactive);
  bool verbatim = whole.request.mode == Request::Mode::Forward && !inactive;
  FailureOr<BlockLayout> layout =
      verbatim ? BlockLayout() : analysis.layout(target, from, size);
  if (failed(layout))
    return refuse(
        "this block of memory holds, in the same bytes, things whose adjoints "
        "cannot be told apart (a half or long float and another float or a "
        "pointer, or in the caller's memory a float with an integer and a "
        "pointer); copy its fields one by one");
  whole.notesWidths |= layout->hasWords;
  auto build = [&](Value fromShadow) {
    Value to = shadow(target);
    if (verbatim && fromShadow)
      LLVM::MemmoveOp::create(*this, to, fromShadow, bytes, false);
    else if (verbatim)
      LLVM::MemsetOp::create(
          *this, to, arith::ConstantIntOp::create(*this, 0, 8), bytes, false);
    bool keepsSeeds = hasMixedWords(*layout) &&
                      llvm::is_contained(analysis.shadowObjects(target), 0);
    if (keepsSeeds && fromShadow)
      noteSeeds(target, bytes);
    if (layout->needsMirror) {
      auto mirror =
          MirrorOp::create(*this, to, fromShadow, bytes, layout->period,
                           layout->mirrorsFields ? ArrayRef<int64_t>()
                                                 : ArrayRef(layout->fields));
      if (layout->mirrorsFields)
        setFlag(mirror, attr::tagged);
      if (!whole.isOutermost)
        setFlag(mirror, attr::unsplit);
      if (keepsSeeds && hidesSeeds(whole))
        setFlag(mirror, attr::displaced);
    }
    if (layout->fields.empty())
      return;
    if (inactive)
      fromShadow = {};
    auto copy = linear<CopyOp>(to, fromShadow, bytes, layout->period,
                               layout->fields, false);
    if (holdsPlainFloats(*layout)) {
      copy->setAttr(attr::objects,
                    getDenseI32ArrayAttr(analysis.shadowObjects(target)));
      if (fromShadow)
        copy->setAttr(attr::sourceObjects,
                      getDenseI32ArrayAttr(analysis.shadowObjects(from)));
    }
    if (fromShadow && analysis.isTagged(from)) {
      setFlag(copy, attr::tagged);
      whole.notesWidths = true;
    }
    if (!layout->mayEndInFloat)
      return;
    Value whole =
        arith::AndIOp::create(*this, bytes, splat(*this, getI64Type(), -8));
    auto tail = [&](Value start) -> Value {
      return start ? LLVM::GEPOp::create(*this, start.getType(), getI8Type(),
                                         start, ValueRange(whole))
                   : Value();
    };
    Value tailTo = tail(to), tailFrom = tail(fromShadow);
    linear<CopyOp>(tailTo, tailFrom, arith::SubIOp::create(*this, bytes, whole),
                   4, ArrayRef<int64_t>{0, 1, 32}, false);
  };
  ifShadowed(target, [&] {
    bool hasSource = from && hasShadow(from);
    Value condition = hasSource ? shadowCondition(from) : Value();
    if (!condition) {
      build(hasSource ? shadow(from) : Value());
      return Value();
    }
    auto check = scf::IfOp::create(*this, condition, true);
    setFlag(check, attr::shadowCheck);
    InsertionGuard guard(*this);
    setInsertionPointToStart(check.thenBlock());
    build(shadow(from));
    setInsertionPointToStart(check.elseBlock());
    build(Value());
    return Value();
  });
  return success();
}

LogicalResult Linearizer::beginLifetime(Value memory, Value bytes) {
  if (whole.request.mode != Request::Mode::Split)
    return success();
  return copyMemory(memory, {}, bytes);
}

LogicalResult
Linearizer::followLibraryWrites(function_ref<LogicalResult()> build) {
  auto pointer = LLVM::LLVMPointerType::get(getContext());
  SmallVector<std::pair<Value, Value>> watched;
  for (Value memory : analysis.getGraph().libraryWrites.lookup(current))
    if (memory.getType() == pointer && analysis.holdsShadowedPointer(memory))
      watched.emplace_back(
          memory, LLVM::LoadOp::create(*this, pointer, primal(memory)));
  if (failed(build()))
    return failure();
  llvm::SaveAndRestore keep(lane);
  for (auto [memory, before] : watched) {
    Value after = LLVM::LoadOp::create(*this, pointer, primal(memory));
    Value moved =
        LLVM::ICmpOp::create(*this, LLVM::ICmpPredicate::ne, before, after);
    auto check = scf::IfOp::create(*this, moved, true);
    InsertionGuard guard(*this);
    setInsertionPointToStart(check.thenBlock());
    for (lane = 0; lane < whole.request.width; ++lane)
      mirrorStore(after, memory, {});
  }
  return success();
}
