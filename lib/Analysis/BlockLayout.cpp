// Works out which bytes of a block copy are tangents, from the slots that the
// two ends are accessed through.

#include "Analysis/ActivityAnalysis.h"

#include <numeric>

using namespace mlir;
using namespace mlir::ad;

/// Longer blocks are described by a repeating pattern.
constexpr int64_t maxPeriod = 4096;

namespace {
/// An access, relative to the start of the block.
struct Evidence {
  Offsets offsets;
  int64_t size;
  Kinds floats;
  bool pointer;
  /// An integer shorter than a word, at a place that is surely its own.
  bool count;
  /// Its place is known only through other copies, or as one of several.
  bool isUnsure;
};

/// What starts at, or covers, one byte of the period.
struct Byte {
  Kinds starts = 0;
  bool startsWord = false, pointer = false, count = false, accessed = false;
};

/// The codes of `ad.copy`, beside float widths.
constexpr int64_t unknownWord = 0, mixedWord = 1, eitherWord = 2,
                  mixedEitherWord = 3;
} // namespace

static int64_t storageSize(Kinds kind) {
  if (kind & (kinds::F80 | kinds::F128))
    return 16;
  return kind & kinds::F64 ? 8 : kind & kinds::F32 ? 4 : 2;
}

static int64_t widthCode(Kinds kind) {
  return kind == kinds::F80 ? 80 : 8 * storageSize(kind);
}

static void collect(const Cell *pointer, int64_t size,
                    SmallVectorImpl<Evidence> &evidence, bool &hasUntyped) {
  if (!pointer)
    return;
  for (const Target &target : pointer->targets) {
    if (!target.object->shadowed)
      continue;
    for (const Slot &slot : target.object->slots) {
      Offsets inside = slot.offsets + -target.offsets;
      if (!inside.meets(1 - slot.cell.size, size - 1))
        continue;
      if (slot.untyped) {
        hasUntyped |= slot.cell.varied != 0;
        continue;
      }
      Kinds floats = slot.activeFloats();
      bool isPointer = slot.cell.kinds & kinds::Pointer;
      // Offsets that are known only to the byte: a copy starts at an element.
      int64_t element = floats ? storageSize(floats) : isPointer ? 8 : 1;
      if (!inside.isExact() && inside.stride < element)
        inside = Offsets::multiples(element);
      if (!inside.meets(1 - slot.cell.size, size - 1))
        continue;
      bool isCount = slot.cell.size < 8 && !slot.cell.computedKinds &&
                     slot.offsets.stride != slot.cell.size;
      bool isUnsure = slot.generation > 0 || !slot.offsets.isExact() ||
                      pointer->targets.size() > 1 || !target.offsets.isExact();
      evidence.push_back({inside.within(1 - slot.cell.size, size - 1),
                          slot.cell.size, floats, isPointer, isCount,
                          isUnsure});
    }
  }
}

/// The length after which the evidence repeats, for a block of unknown size.
static int64_t findPeriod(ArrayRef<Evidence> evidence) {
  int64_t period = 0, extent = 8;
  bool uniform = !evidence.empty();
  for (const Evidence &each : evidence) {
    uniform &= llvm::has_single_bit(each.floats) &&
               each.floats == evidence.front().floats && !each.pointer;
    if (each.offsets.isExact())
      extent = std::max(extent, each.offsets.phase + each.size);
    else if (period <= maxPeriod)
      period = std::lcm(std::max<int64_t>(period, 1), each.offsets.stride);
  }
  if (!period && uniform)
    return storageSize(evidence.front().floats);
  if (period > maxPeriod || (!period && extent > maxPeriod))
    return 8;
  // With single fields alone there is no sign of repetition.
  if (!period)
    return maxPeriod;

  for (const Evidence &each : evidence)
    if (each.floats || each.pointer)
      period = std::lcm(period, each.pointer ? 8 : storageSize(each.floats));
  return period;
}

static void paint(const Evidence &each, bool repeats,
                  MutableArrayRef<Byte> bytes) {
  auto period = static_cast<int64_t>(bytes.size());
  auto mark = [&](int64_t start) {
    for (int64_t i = 0; i < each.size; ++i) {
      int64_t at = repeats ? llvm::mod(start + i, period) : start + i;
      if (at < 0 || at >= period)
        continue;
      bytes[at].accessed = true;
      bytes[at].pointer |= each.pointer;
      bytes[at].count |= each.count;
      bytes[at].startsWord |=
          i % 8 == 0 && (each.pointer || (each.floats & kinds::F64));
      for (Kinds kind = 1; kind < kinds::Pointer; kind <<= 1)
        if ((each.floats & kind) && i % storageSize(kind) == 0)
          bytes[at].starts |= kind;
    }
  };
  const Offsets &offsets = each.offsets;
  if (offsets.isExact())
    return mark(offsets.phase);
  for (int64_t start = offsets.low;
       start <= offsets.high && start < offsets.low + period + each.size;
       start += offsets.stride)
    mark(start);
}

static void addField(BlockLayout &layout, int64_t offset, int64_t size,
                     int64_t code) {
  MutableArrayRef<int64_t> fields = layout.fields;
  if (!fields.empty()) {
    MutableArrayRef<int64_t> last = fields.take_back(3);
    if (last[2] == code && last[0] + last[1] * size == offset) {
      ++last[1];
      return;
    }
  }
  layout.fields.append({offset, 1, code});
}

static bool hasPointer(ArrayRef<Byte> bytes) {
  return llvm::any_of(bytes, [](const Byte &byte) { return byte.pointer; });
}

/// The floats that start in an aligned word, if they are f32 and f64 in their
/// places; else none.
static Kinds widthsOfWord(ArrayRef<Byte> word) {
  Kinds all = 0;
  for (auto [i, byte] : llvm::enumerate(word)) {
    Kinds allowed = i == 0 ? kinds::F32 | kinds::F64 : i == 4 ? kinds::F32 : 0;
    if (byte.starts & ~allowed)
      return 0;
    all |= byte.starts;
  }
  return word.size() == 8 ? all : 0;
}

/// Whether pointers and f32 share bytes that `mirrorsFields` cannot serve.
static bool needsWords(ArrayRef<Byte> bytes, int64_t phase, bool isVisible) {
  for (size_t at = phase; at + 8 <= bytes.size(); at += 8) {
    Kinds widths = widthsOfWord(bytes.slice(at, 8));
    if ((widths & kinds::F32) &&
        ((widths & kinds::F64) ||
         (isVisible && hasPointer(bytes.slice(at, 8)))))
      return true;
  }
  return false;
}

/// Adds the float that starts at `at`, and returns its size.
static FailureOr<int64_t> addFloat(BlockLayout &layout, ArrayRef<Byte> rest,
                                   int64_t at) {
  Kinds kind = rest.front().starts;
  int64_t size = storageSize(kind);
  ArrayRef<Byte> element = rest.take_front(size);
  if (!llvm::has_single_bit(kind) || kind == kinds::BF16 ||
      llvm::any_of(element.drop_front(),
                   [](const Byte &byte) { return byte.starts; }))
    return failure();
  bool mixed = hasPointer(element);
  layout.mirrorsFields |= mixed && kind != kinds::F64;
  layout.needsMirror |= mixed;
  if (at + size <= layout.period)
    addField(layout, at, size,
             mixed && kind == kinds::F64 ? mixedWord : widthCode(kind));
  return size;
}

/// Words start at `phase`, unless an access shows otherwise.
static LogicalResult addFields(BlockLayout &layout, ArrayRef<Byte> bytes,
                               int64_t phase, bool hasUntyped, bool isVisible) {
  // A copy may start in the middle of a word.
  const Byte *wide =
      llvm::find_if(bytes, [](const Byte &byte) { return byte.startsWord; });
  if (wide != bytes.end())
    phase = (wide - bytes.begin()) % 8;
  layout.hasWords = needsWords(bytes, phase, isVisible);
  for (int64_t at = 0; at < layout.period;) {
    ArrayRef<Byte> rest = bytes.drop_front(at), word = rest.take_front(8);
    auto isFree = [&](int64_t count) {
      return (at - phase) % count == 0 &&
             rest.size() >= static_cast<size_t>(count) &&
             llvm::none_of(rest.take_front(count),
                           [](const Byte &byte) { return byte.accessed; });
    };
    Kinds widths = layout.hasWords && at % 8 == phase ? widthsOfWord(word) : 0;
    bool mixed = hasPointer(word);
    int64_t step = 1;
    if ((widths & kinds::F32) && (mixed || (widths & kinds::F64))) {
      // In the caller's shadow, a count above an f32 would look like an
      // address.
      if (mixed && isVisible && word[4].count)
        return failure();
      addField(layout, at, step = 8, mixed ? mixedEitherWord : eitherWord);
      layout.needsMirror |= mixed;
    } else if (rest.front().starts) {
      FailureOr<int64_t> size = addFloat(layout, rest, at);
      if (failed(size))
        return failure();
      step = *size;
    } else if (hasUntyped && isFree(8)) {
      addField(layout, at, step = 8, unknownWord);
      layout.needsMirror = true;
    } else if (hasUntyped && isFree(4)) {
      // Half a word that nothing reads can only matter if it is a float.
      addField(layout, at, step = 4, 32);
    } else {
      layout.needsMirror = true;
    }
    at += step;
  }
  return failure(layout.mirrorsFields && isVisible);
}

/// Imprecise offsets put floats across each other. No record does, so the
/// alignment that most accesses agree on is the true one.
static void dropMisaligned(SmallVectorImpl<Evidence> &evidence) {
  auto alignmentOf = [](const Evidence &each) {
    return std::min<int64_t>(each.floats    ? storageSize(each.floats)
                             : each.pointer ? 8
                                            : 1,
                             8);
  };
  auto fits = [&](const Evidence &each, int64_t phase) {
    return each.offsets.stride % alignmentOf(each) == 0 &&
           (each.offsets.phase - phase) % alignmentOf(each) == 0;
  };
  auto votes = [&](int64_t phase) {
    return llvm::count_if(
        evidence, [&](const Evidence &each) { return fits(each, phase); });
  };
  int64_t best = 0;
  for (int64_t phase : llvm::seq<int64_t>(1, 8))
    if (votes(phase) > votes(best))
      best = phase;
  for (Evidence &each : evidence) {
    Offsets aligned =
        Offsets::exactly(best) + Offsets::multiples(alignmentOf(each));
    if (!each.offsets.isExact() && !fits(each, best) &&
        aligned.meets(each.offsets.low, each.offsets.high))
      each.offsets = aligned.within(each.offsets.low, each.offsets.high);
  }
  llvm::erase_if(evidence, [&](const Evidence &each) {
    return each.isUnsure && !fits(each, best);
  });
}

/// Where the first word starts in a block of the caller's, whose objects start
/// at a word if they have any.
static int64_t findPhase(const Cell *pointer) {
  auto startsInWord = [](const Target &target) {
    return target.object->origin == Object::Origin::Duplicated &&
           target.offsets.stride % 8 == 0 &&
           llvm::mod(target.offsets.phase, 8) == 4;
  };
  return pointer && llvm::any_of(pointer->targets, startsInWord) ? 4 : 0;
}

static FailureOr<BlockLayout> layOut(ArrayRef<Evidence> evidence,
                                     int64_t extent, int64_t phase,
                                     bool hasUntyped, bool isVisible) {
  BlockLayout layout;
  bool repeats = extent > maxPeriod;
  layout.period = repeats ? findPeriod(evidence) : extent;
  SmallVector<Byte> bytes(layout.period);
  for (const Evidence &each : evidence)
    paint(each, repeats, bytes);
  if (failed(
          addFields(layout, bytes, repeats ? 0 : phase, hasUntyped, isVisible)))
    return failure();
  // A block of f32 may end in the middle of a word.
  layout.mayEndInFloat =
      repeats && (layout.hasWords || (hasUntyped && evidence.empty()));
  return layout;
}

FailureOr<BlockLayout> ActivityAnalysis::layout(const Cell *target,
                                                const Cell *source,
                                                int64_t extent) const {
  SmallVector<Evidence> evidence;
  bool hasUntyped = false;
  collect(target, extent, evidence, hasUntyped);
  collect(source, extent, evidence, hasUntyped);

  auto isVisible = [](const Cell *pointer) {
    return pointer && llvm::any_of(pointer->targets, [](const Target &each) {
             return each.object->shadowed && each.object->escapes;
           });
  };
  bool visible = isVisible(target) || isVisible(source);
  int64_t phase = std::max(findPhase(target), findPhase(source));
  FailureOr<BlockLayout> layout =
      layOut(evidence, extent, phase, hasUntyped, visible);
  if (succeeded(layout))
    return layout;
  dropMisaligned(evidence);
  // An index into a neighbouring array seems to reach a smaller member.
  llvm::erase_if(evidence, [&](const Evidence &each) {
    return each.isUnsure && each.floats && storageSize(each.floats) > extent;
  });
  return layOut(evidence, extent, phase, hasUntyped, visible);
}

FailureOr<BlockLayout>
ActivityAnalysis::layout(Value target, Value source,
                         std::optional<int64_t> size) const {
  return layout(graph.find(target), source ? graph.find(source) : nullptr,
                size.value_or(Offsets::limit));
}
