// Putting a float together again that was taken apart into words or bytes.
//
// The rules follow masks and changes of the exponent on all the bits of a float
// at once. Code in the style of fdlibm edits one word, and serialisers move one
// byte at a time. Following each bit to its origin gives the whole form.

#include "Simplify.h"

#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

#include <set>

namespace llvm::ad {
namespace {

/// Something that has bits. Equal origins are one object.
struct Origin {
  enum class Kind : uint8_t { Value, Memory, Phi, Select };
  Kind kind;
  /// The value, the base address, the block of a phi or the condition.
  Value *anchor;
  /// For memory: the last instruction of the block that may have written it.
  Value *version = nullptr;
  /// The origin for each predecessor, or for true and false.
  std::vector<const Origin *> choices;

  bool operator<(const Origin &other) const {
    return std::tie(kind, anchor, version, choices) <
           std::tie(other.kind, other.anchor, other.version, other.choices);
  }
};

/// A bit of an origin; or without one, zero, one or unknown.
struct Bit {
  const Origin *origin = nullptr;
  int64_t index = -1;
  /// Whether it has travelled in a value narrower than its origin.
  bool wasSplit = false;

  bool operator==(const Bit &other) const {
    return origin == other.origin && index == other.index;
  }
  bool isConstant() const { return !origin && index >= 0; }
};
constexpr Bit zero{nullptr, 0}, one{nullptr, 1}, unknown;
using Bits = SmallVector<Bit, 0>;

/// An address, and a distance from it in bytes.
using Place = std::pair<Value *, int64_t>;

class BitTracer {
public:
  BitTracer(Function &function, ScalarEvolution &evolution);

  /// Where a load or store of a narrow integer goes; null for any other.
  Place getPlace(Instruction &access) const { return places.lookup(&access); }
  Bits trace(Value *value, unsigned depth = 0);
  /// The `width` bits of `origin` from `start` on, if they can be had.
  Value *emit(IRBuilder<> &builder, const Origin *origin, int64_t start,
              unsigned width);

private:
  const Origin *intern(Origin origin) {
    return &*origins.insert(std::move(origin)).first;
  }
  Bits whole(Origin origin, int64_t start, unsigned width);
  Bits traceInstruction(Instruction &instruction, unsigned width,
                        unsigned depth);
  Bits traceLoad(LoadInst &load, unsigned width);
  Bits merge(Origin choice, ArrayRef<Value *> values, unsigned depth);

  std::set<Origin> origins;
  DenseMap<Value *, Bits> traced;
  DenseMap<Instruction *, Place> places;
  DenseMap<Instruction *, Value *> versions;
  /// The load that reads each byte of an origin in memory.
  DenseMap<std::pair<const Origin *, int64_t>, LoadInst *> readers;
};

} // namespace

static unsigned getWidth(Type *type) {
  return type->isIntegerTy() || type->isFloatTy() || type->isDoubleTy()
             ? type->getScalarSizeInBits()
             : 0;
}

/// Places `access` relative to one of the `earlier` ones, if it can.
static Place findPlace(Instruction &access, ArrayRef<Value *> earlier,
                       ScalarEvolution &evolution) {
  constexpr size_t maxCandidates = 16;
  Value *address = getLoadStorePointerOperand(&access);
  for (Value *base : earlier.take_back(maxCandidates))
    if (std::optional<APInt> offset = evolution.computeConstantDifference(
            evolution.getSCEV(address), evolution.getSCEV(base));
        offset && offset->isSignedIntN(32))
      return {base, offset->getSExtValue()};
  return {address, 0};
}

static bool accessesPiece(Instruction &instruction) {
  if (!isa<LoadInst, StoreInst>(instruction) || instruction.isVolatile() ||
      instruction.isAtomic() || getLoadStoreAddressSpace(&instruction))
    return false;
  Type *type = getLoadStoreType(&instruction);
  return type->isIntegerTy(8) || type->isIntegerTy(16) || type->isIntegerTy(32);
}

BitTracer::BitTracer(Function &function, ScalarEvolution &evolution) {
  for (BasicBlock &block : function) {
    Value *version = &block;
    SmallVector<Value *> bases;
    for (Instruction &instruction : block) {
      if (instruction.mayWriteToMemory())
        version = &instruction;
      if (!accessesPiece(instruction))
        continue;
      versions[&instruction] = version;
      Place place = findPlace(instruction, bases, evolution);
      places[&instruction] = place;
      if (place.first == getLoadStorePointerOperand(&instruction))
        bases.push_back(place.first);
    }
  }
}

Bits BitTracer::whole(Origin origin, int64_t start, unsigned width) {
  const Origin *interned = intern(std::move(origin));
  Bits bits;
  for (unsigned index : seq(width))
    bits.push_back({interned, start + index});
  return bits;
}

Bits BitTracer::traceLoad(LoadInst &load, unsigned width) {
  auto [base, offset] = getPlace(load);
  if (!base)
    return {};
  Bits bits =
      whole({Origin::Kind::Memory, base, versions[&load]}, 8 * offset, width);
  for (Bit &bit : bits)
    bit.wasSplit = true;
  for (unsigned byte : seq(width / 8))
    readers[{bits.front().origin, offset + byte}] = &load;
  return bits;
}

Bits BitTracer::merge(Origin choice, ArrayRef<Value *> values, unsigned depth) {
  auto all = map_to_vector(values, [&](Value *v) { return trace(v, depth); });
  Bits bits = all.front();
  for (auto [index, bit] : enumerate(bits)) {
    choice.choices.clear();
    for (const Bits &other : all)
      if (other[index].origin && other[index].index == bit.index &&
          other[index].origin->kind != Origin::Kind::Memory)
        choice.choices.push_back(other[index].origin);
    if (all_of(all, [&](const Bits &other) { return other[index] == bit; }))
      continue;
    bool wasSplit =
        any_of(all, [&](const Bits &other) { return other[index].wasSplit; });
    bit = choice.choices.size() == all.size()
              ? Bit{intern(choice), bit.index, wasSplit}
              : unknown;
  }
  return bits;
}

/// `isClear` says that no carry can arrive from the bits below.
static Bit combine(unsigned opcode, Bit left, Bit right, bool &isClear) {
  if (opcode != Instruction::Sub && left.isConstant() && right != zero)
    std::swap(left, right);
  switch (opcode) {
  case Instruction::And:
    return right == zero ? zero : right == one ? left : unknown;
  case Instruction::Or:
    return right == one ? one : right == zero ? left : unknown;
  case Instruction::Xor:
    return right == zero ? left : unknown;
  default:
    if (opcode == Instruction::Add && left == zero)
      std::swap(left, right);
    isClear &= right == zero;
    return isClear ? left : unknown;
  }
}

/// Empty if the instruction is an origin itself.
Bits BitTracer::traceInstruction(Instruction &instruction, unsigned width,
                                 unsigned depth) {
  auto operand = [&](unsigned index) {
    return trace(instruction.getOperand(index), depth);
  };
  switch (unsigned opcode = instruction.getOpcode()) {
  case Instruction::Load:
    return traceLoad(cast<LoadInst>(instruction), width);
  case Instruction::BitCast:
  case Instruction::Trunc:
  case Instruction::ZExt:
  case Instruction::SExt: {
    Bits bits = operand(0);
    for (Bit &bit : bits)
      bit.wasSplit |= opcode == Instruction::Trunc;
    if (!bits.empty())
      bits.resize(width, opcode == Instruction::ZExt ? zero : unknown);
    return bits;
  }
  case Instruction::Shl:
  case Instruction::LShr:
  case Instruction::AShr: {
    auto *amount = dyn_cast<ConstantInt>(instruction.getOperand(1));
    Bits bits = amount ? operand(0) : Bits(width, unknown);
    unsigned shift = amount ? amount->getLimitedValue(width) : 0;
    if (opcode == Instruction::Shl)
      bits.insert(bits.begin(), shift, zero);
    else
      bits.erase(bits.begin(), bits.begin() + shift);
    bits.resize(width, opcode == Instruction::LShr ? zero : unknown);
    return bits;
  }
  case Instruction::And:
  case Instruction::Or:
  case Instruction::Xor:
  case Instruction::Add:
  case Instruction::Sub: {
    Bits bits = operand(0), right = operand(1);
    bool isClear = true;
    for (unsigned index : seq(width))
      bits[index] = combine(opcode, bits[index], right[index], isClear);
    return bits;
  }
  case Instruction::Select:
    return merge({Origin::Kind::Select, instruction.getOperand(0)},
                 {instruction.getOperand(1), instruction.getOperand(2)}, depth);
  case Instruction::PHI: {
    BasicBlock *block = instruction.getParent();
    SmallVector<Value *> values;
    for (BasicBlock *from : predecessors(block))
      values.push_back(
          cast<PHINode>(instruction).getIncomingValueForBlock(from));
    return values.empty() ? Bits()
                          : merge({Origin::Kind::Phi, block}, values, depth);
  }
  default:
    return {};
  }
}

Bits BitTracer::trace(Value *value, unsigned depth) {
  constexpr unsigned maxDepth = 64;
  unsigned width = getWidth(value->getType());
  if (!width || traced.contains(value))
    return traced.lookup(value);
  Bits bits;
  if (auto *number = dyn_cast<ConstantInt>(value)) {
    for (unsigned index : seq(width))
      bits.push_back(number->getValue()[index] ? one : zero);
    return bits;
  }
  // A cycle through a phi finds this.
  traced[value] = whole({Origin::Kind::Value, value}, 0, width);
  if (auto *instruction = dyn_cast<Instruction>(value);
      instruction && depth < maxDepth)
    bits = traceInstruction(*instruction, width, depth + 1);
  // A float that is a choice stays an origin, unless all its bits agree on one.
  if (bits.empty() ||
      (isa<PHINode, SelectInst>(value) &&
       value->getType()->isFloatingPointTy() && any_of(bits, [&](Bit bit) {
         return !bit.origin || bit.origin != bits[0].origin;
       })))
    return traced[value];
  return traced[value] = bits;
}

Value *BitTracer::emit(IRBuilder<> &builder, const Origin *origin,
                       int64_t start, unsigned width) {
  Type *type = builder.getIntNTy(width);
  if (origin->kind == Origin::Kind::Memory) {
    LoadInst *last = nullptr;
    for (int64_t byte = start / 8; byte < (start + width) / 8; ++byte) {
      LoadInst *load = readers.lookup({origin, byte});
      if (!load || start % 8 || getWidth(load->getType()) == width)
        return nullptr;
      if (!last || load->comesBefore(last))
        last = load;
    }
    IRBuilder<> there(last);
    return there.CreateAlignedLoad(
        type, there.CreatePtrAdd(origin->anchor, there.getInt64(start / 8)),
        Align(1));
  }
  if (start != 0)
    return nullptr;
  if (origin->kind == Origin::Kind::Value)
    return getWidth(origin->anchor->getType()) == width &&
                   origin->anchor != &*builder.GetInsertPoint()
               ? builder.CreateBitCast(origin->anchor, type)
               : nullptr;
  auto *block = dyn_cast<BasicBlock>(origin->anchor);
  SmallVector<BasicBlock *> sources;
  if (block)
    append_range(sources, predecessors(block));
  SmallVector<Value *> values;
  for (auto [index, choice] : enumerate(origin->choices)) {
    IRBuilder<> there(block ? sources[index]->getTerminator()
                            : &*builder.GetInsertPoint());
    values.push_back(emit(there, choice, 0, width));
    if (!values.back())
      return nullptr;
  }
  if (!block)
    return builder.CreateSelect(origin->anchor, values[0], values[1]);
  PHINode *phi = PHINode::Create(type, values.size(), "", block->begin());
  for (auto [value, source] : zip(values, sources))
    // The edges from one switch have to agree.
    phi->addIncoming(phi->getBasicBlockIndex(source) < 0
                         ? value
                         : phi->getIncomingValueForBlock(source),
                     source);
  return phi;
}

/// The same bits as `value`, with the mantissa taken from a whole float. With
/// `needsFloat`, a plain integer does not count as one.
static Value *rejoin(BitTracer &tracer, Use &value, bool needsFloat) {
  unsigned width = getWidth(value->getType());
  if (!value->getType()->isIntegerTy() || (width != 32 && width != 64))
    return nullptr;
  unsigned mantissa = width == 32 ? 23 : 52;
  Bits bits = tracer.trace(value);
  Bit leading = bits[mantissa - 1];
  if (!leading.origin ||
      (needsFloat && leading.origin->kind == Origin::Kind::Value &&
       leading.origin->anchor->getType()->isIntegerTy()))
    return nullptr;
  int64_t start = leading.index - (mantissa - 1);
  APInt kept(width, 0), set(width, 0);
  bool wasSplit = false;
  for (auto [index, bit] : enumerate(bits)) {
    bool isKept = bit == Bit{leading.origin, start + static_cast<int>(index)};
    if (index < mantissa && !isKept && !bit.isConstant())
      return nullptr;
    kept.setBitVal(index, isKept);
    set.setBitVal(index, bit == one);
    wasSplit |= index < mantissa && isKept && bit.wasSplit;
  }
  IRBuilder<> builder(cast<Instruction>(value.getUser()));
  Value *source =
      wasSplit ? tracer.emit(builder, leading.origin, start, width) : nullptr;
  if (!source || kept.isAllOnes())
    return source;
  APInt low = APInt::getLowBitsSet(width, mantissa);
  Value *rest = builder.CreateOr(builder.CreateAnd(value, ~low), set & low);
  return builder.CreateOr(builder.CreateAnd(source, kept & low), rest);
}

/// Makes one store of the last few in `run`, if they write all of one value.
static bool mergeStores(BitTracer &tracer, ArrayRef<StoreInst *> run,
                        unsigned width, SmallVectorImpl<StoreInst *> &merged) {
  Value *base = tracer.getPlace(*run.back()).first;
  std::optional<std::pair<const Origin *, int64_t>> whole;
  APInt covered(width, 0);
  for (auto [count, store] : enumerate(reverse(run))) {
    Bits bits = tracer.trace(store->getValueOperand());
    auto [ownBase, offset] = tracer.getPlace(*store);
    Bit first = bits.front();
    if (ownBase != base || !first.origin || first.index % 8 ||
        first.origin->kind == Origin::Kind::Memory || bits.size() >= width ||
        first.index + bits.size() > width)
      return false;
    std::pair place(first.origin, offset - (first.index / 8));
    if (whole.value_or(place) != place)
      return false;
    whole = place;
    for (auto [index, bit] : enumerate(bits))
      if (bit != Bit{first.origin, first.index + static_cast<int>(index)})
        return false;
    covered.setBits(first.index, first.index + bits.size());
    if (!covered.isAllOnes())
      continue;
    IRBuilder<> builder(run.back());
    Value *value = tracer.emit(builder, first.origin, 0, width);
    if (!value)
      return false;
    builder.CreateAlignedStore(
        value, builder.CreatePtrAdd(base, builder.getInt64(place.second)),
        Align(1));
    append_range(merged, run.take_back(count + 1));
    return true;
  }
  return false;
}

/// Spells the choice `u ^ ((u ^ v) & mask)` with masks, which mix no mantissas.
static void expandMaskedMerges(Function &function) {
  using namespace PatternMatch;
  for (Instruction &merge : instructions(function)) {
    Value *u = nullptr, *v = nullptr, *mask = nullptr;
    if (!match(&merge,
               m_c_Xor(m_Value(u), m_c_And(m_c_Xor(m_Deferred(u), m_Value(v)),
                                           m_Value(mask)))))
      continue;
    IRBuilder<> builder(&merge);
    Value *kept = builder.CreateAnd(u, builder.CreateNot(mask));
    merge.replaceAllUsesWith(
        builder.CreateOr(kept, builder.CreateAnd(v, mask)));
  }
}

void rejoinSplitFloats(Function &function, FunctionAnalysisManager &analyses) {
  expandMaskedMerges(function);
  BitTracer tracer(function,
                   analyses.getResult<ScalarEvolutionAnalysis>(function));
  SmallVector<StoreInst *> merged;
  for (BasicBlock &block : function) {
    SmallVector<StoreInst *> run;
    for (Instruction &instruction : block) {
      auto *store = dyn_cast<StoreInst>(&instruction);
      Type *type = instruction.getType();
      if (store || (isa<BitCastInst>(instruction) &&
                    (type->isFloatTy() || type->isDoubleTy())))
        if (Value *whole = rejoin(tracer, instruction.getOperandUse(0), store))
          instruction.setOperand(0, whole);

      if (store && tracer.getPlace(*store).first) {
        run.push_back(store);
        if (mergeStores(tracer, run, 64, merged) ||
            mergeStores(tracer, run, 32, merged))
          run.clear();
      } else if (instruction.mayReadOrWriteMemory()) {
        run.clear();
      }
    }
  }
  for (StoreInst *store : merged)
    store->eraseFromParent();
}

} // namespace llvm::ad
