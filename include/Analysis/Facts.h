// What the analysis knows of values and memory. Facts only grow, so nothing
// conflicts: a place that holds both floats and pointers simply has both kinds.

#ifndef AD_ANALYSIS_FACTS_H
#define AD_ANALYSIS_FACTS_H

#include "Dialect/RuleBuilder.h"

#include <deque>
#include <map>

namespace mlir::ad {

/// A set of the things that bits may be.
using Kinds = uint8_t;
namespace kinds {
enum : Kinds {
  F16 = 1,
  BF16 = 2,
  F32 = 4,
  F64 = 8,
  F80 = 16,
  F128 = 32,
  Pointer = 64,
  Floats = 63,
};
/// The kind that values of the type have by their type alone.
Kinds of(Type type);
/// The kinds that fill `size` bytes exactly.
Kinds fitting(int64_t size);
/// The float type of a single float kind.
FloatType typeOf(Kinds kind, MLIRContext *context);
} // namespace kinds

struct Object;

/// Some offsets in an object.
struct Target {
  Object *object;
  Offsets offsets;
  unsigned widenings = 0;
};

/// The facts about one value, or about one slot of memory.
struct Cell {
  /// Null for memory.
  Type type;
  int64_t size = 0;
  /// What it may point to, in order of object number.
  SmallVector<Target, 1> targets;
  /// What it is used as anywhere along its copies; and the part of that which
  /// arithmetic shows, since a type may be a mere container.
  Kinds kinds = 0, computedKinds = 0;

  /// When the solver last added a fact, and the object that holds this slot.
  uint64_t changedAt = 0;
  Object *owner = nullptr;

  /// The kinds of float whose bits, depending on an active input, it may hold.
  /// It is active if it is used as one of those. Keeping the kinds apart stops
  /// an imprecise overlap with active doubles from making every float active.
  Kinds varied = 0;
  /// Why: the op that made it varied, and from what.
  Operation *reason = nullptr;
  const Cell *source = nullptr;
  /// It belongs to inactive code, and is never varied.
  bool frozen = false;

  /// It holds active f64 at some times and f32 at others.
  bool eitherWidth = false;

  /// An integer that is cast from or to a pointer, or a copy of one. Arithmetic
  /// on other integers is not followed as an offset.
  bool integerAddress = false;
  /// An integer that surely holds the bits of a float.
  bool floatBits = false;
  /// And that got them by a cast, not through memory.
  bool punned = false;
  /// An integer that is made a pointer, though no address flows into it.
  bool unknownAddress = false;
  /// A slot that is also written with ordinary integers.
  bool plainInteger = false;
  /// A slot that is written with any integers.
  bool writtenAsInteger = false;
  /// The bits that come from an active mantissa by no known idiom.
  uint64_t scrambled = 0;
  /// The op that did that, or that made an address with a shadow unusable.
  Operation *scrambledBy = nullptr, *addressLostBy = nullptr;
  /// It comes from the caller's memory, where nothing shows whether it is a
  /// float; and the op that changed it in a way that would be wrong for one.
  bool mayBeFloat = false;
  Operation *reshapedBy = nullptr;
  /// The store by which it went through memory without a shadow, and whether
  /// that link is more than imprecise aliasing.
  Operation *droppedBy = nullptr;
  bool surelyDropped = false;

  /// The one kind of float that it holds; none or several if that is unclear.
  Kinds floatKind() const;
  bool isActive() const { return varied & floatKind(); }
  /// Whether its tangent is a word; see `ad.word.cast`.
  bool isWord() const;
  bool hasShadow() const;
};

/// The bytes of an object that some access touches.
struct Slot {
  Offsets offsets;
  Cell cell;
  /// The slots that may overlap it, itself included.
  SmallVector<Slot *, 2> overlapping;
  /// It stands for bytes of unknown type: the caller's, or copies of them.
  bool untyped = false;
  /// It is accessed as a pointer, not only as an integer that may be one.
  bool holdsPointerType = false;
  /// What the caller left here has been given an object to point to.
  bool hasInitialTarget = false;
  /// How many block copies lie between it and a real access.
  unsigned generation = 0;

  /// The kinds of active float that it is accessed as.
  Kinds activeFloats() const;
  /// Whether the two meet in earnest, not just by imprecise offsets.
  bool coincides(const Slot &other) const;
};

/// An allocation site, a global, or memory that the request finds.
struct Object {
  enum class Origin : uint8_t {
    Stack,
    Heap,
    Tape,
    Global,
    Function,
    /// Reached from a global. Its shadow is a window.
    Workspace,
    /// Reached from a `dup` argument: the caller supplies the shadow.
    Duplicated,
    /// Reached from a `const` argument.
    Constant,
    /// Reached from unknown code.
    Foreign,
  };

  unsigned number;
  Origin origin;
  /// The op that allocates or defines it, or first loads its address.
  Operation *site = nullptr;
  /// The object in which the caller left its address.
  Object *parent = nullptr;
  std::deque<Slot> slots;

  /// The slots at one offset, by that offset; the others; and the largest size.
  std::multimap<int64_t, Slot *> exactSlots;
  SmallVector<Slot *, 2> inexactSlots;
  int64_t widestSlot = 0;
  /// When a slot was last added or changed.
  uint64_t changedAt = 0;

  bool shadowed = false;
  /// The caller can reach it after the request.
  bool escapes = false;
  /// It may outlive the request, but its shadow must not: a global keeps it,
  /// say.
  bool retained = false;
  /// Its shadow has to come from the same allocator.
  bool needsAllocator = false;
  /// A global that the request may reach by a pointer which it did not store.
  bool isFoundByPointer = false;
  /// The reverse sweep notes the widths of the adjoints in its shadow.
  bool tagged = false;
  bool readOnly = false, inactive = false;
  /// No other object overlaps it, though it is the caller's.
  bool unaliased = false;
  /// A slot with active data, in it or in what it leads to.
  const Cell *activeData = nullptr;

  bool isOwn() const { return origin <= Origin::Tape; }
  bool isExternal() const { return origin >= Origin::Workspace; }
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_FACTS_H
