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
};

/// What starts at, or covers, one byte of the period.
struct Byte {
  Kinds starts = 0;
  bool pointer = false, accessed = false;
};

/// The codes of `ad.copy`, beside float widths.
constexpr int64_t mixedWord = 1, unknownWord = 0;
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
      if (inside.meets(1 - slot.cell.size, size - 1))
        evidence.push_back({inside.within(1 - slot.cell.size, size - 1),
                            slot.cell.size, floats, isPointer});
    }
  }
}

/// The length after which the evidence repeats, for a block of unknown size.
static int64_t findPeriod(ArrayRef<Evidence> evidence) {
  int64_t period = 0, extent = 8;
  bool uniform = !evidence.empty();
  for (const Evidence &each : evidence) {
    uniform &=
        each.floats && each.floats == evidence.front().floats && !each.pointer;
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

FailureOr<BlockLayout>
ActivityAnalysis::layout(Value target, Value source,
                         std::optional<int64_t> size) const {
  SmallVector<Evidence> evidence;
  bool hasUntyped = false;
  int64_t extent = size.value_or(Offsets::limit);
  collect(graph.find(target), extent, evidence, hasUntyped);
  if (source)
    collect(graph.find(source), extent, evidence, hasUntyped);

  BlockLayout layout;
  bool repeats = extent > maxPeriod;
  layout.period = repeats ? findPeriod(evidence) : extent;
  layout.mayEndInFloat = repeats && hasUntyped && evidence.empty();
  SmallVector<Byte> bytes(layout.period);
  for (const Evidence &each : evidence)
    paint(each, repeats, bytes);

  for (int64_t at = 0; at < layout.period;) {
    ArrayRef<Byte> rest = ArrayRef(bytes).drop_front(at);
    auto isFree = [&](int64_t count) {
      return at % count == 0 && rest.size() >= static_cast<size_t>(count) &&
             llvm::none_of(rest.take_front(count),
                           [](const Byte &byte) { return byte.accessed; });
    };
    Kinds kind = rest.front().starts;
    int64_t step = 1;
    if (kind) {
      step = storageSize(kind);
      ArrayRef<Byte> element = rest.take_front(step);
      bool mixed =
          llvm::any_of(element, [](const Byte &byte) { return byte.pointer; });
      bool clashes = !llvm::has_single_bit(kind) || kind == kinds::BF16 ||
                     llvm::any_of(element.drop_front(),
                                  [](const Byte &byte) { return byte.starts; });
      if (clashes)
        return failure();
      layout.mirrorsFields |= mixed && kind != kinds::F64;

      if (at + step <= layout.period)
        addField(layout, at, step,
                 mixed && kind == kinds::F64 ? mixedWord : widthCode(kind));
      layout.needsMirror |= mixed;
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
  auto isVisible = [&](Value memory) {
    return memory &&
           llvm::any_of(graph.find(memory)->targets, [](const Target &each) {
             return each.object->shadowed && each.object->escapes;
           });
  };
  if (layout.mirrorsFields && (isVisible(target) || isVisible(source)))
    return failure();
  return layout;
}
