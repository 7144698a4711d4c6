// Propagates facts along the edges of a flow graph until nothing changes.
// Targets and activity go with the data. Kinds go both ways, because what a
// copy is used as tells what its source holds.

#include "Analysis/ActivityAnalysis.h"
#include "Dialect/StageAttributes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

/// Deeper levels of the caller's linked data share the objects above them.
constexpr unsigned maxExternalDepth = 10;
/// So do the further ones that a load finds, once it has found this many. Loads
/// that feed each other would otherwise make a tree that is exponential in
/// them.
constexpr unsigned maxFoundPerLoad = 32;
/// Block copies that shift slots could otherwise make new ones for ever.
constexpr unsigned maxGeneration = 12;
constexpr size_t maxCopiedSlots = 512, maxRecopiedSlots = 48;

constexpr size_t manyTargets = 16;

/// Whether a global is constant and defined here. The variables that it leads
/// to are then known by name.
static bool isKnownConstant(const Object &object) {
  auto global = dyn_cast_or_null<LLVM::GlobalOp>(object.site);
  return object.readOnly && global &&
         (global.getValueOrNull() || global.getInitializerBlock() ||
          global->hasAttr(attr::pointsTo) || global->hasAttr(attr::fileLocal));
}

namespace {
class Solver {
public:
  explicit Solver(FlowGraph &graph) : graph(graph) {}

  void run() {
    for (uint64_t start = 0; start != graph.clock;) {
      start = graph.clock;
      for (Edge &edge : graph.edges)
        applyIfStale(edge);
      for (Edge &edge : llvm::reverse(graph.edges))
        applyIfStale(edge);
    }
  }

private:
  void applyIfStale(Edge &edge) {
    bool accesses = edge.kind >= Edge::Load;
    auto isNews = [&](const Cell *cell) {
      return cell && (cell->changedAt > edge.appliedAt ||
                      (accesses &&
                       llvm::any_of(cell->targets, [&](const Target &target) {
                         return target.object->changedAt > edge.appliedAt;
                       })));
    };
    if (edge.appliedAt && !isNews(edge.from) && !isNews(edge.to))
      return;
    since = std::exchange(edge.appliedAt, graph.clock);
    apply(edge);
  }

  bool isNew(const Cell &cell) const {
    return !since || cell.changedAt > since;
  }

  void set(bool &fact, Cell &cell) {
    if (!std::exchange(fact, true))
      graph.markChanged(cell);
  }

  void varyAs(const Cell &from, Cell &to, Operation *reason, Kinds as) {
    if (!from.varied || !(as & ~to.varied) || to.frozen)
      return;
    if (!to.varied) {
      to.reason = reason;
      to.source = &from;
    }
    to.varied |= as;
    graph.markChanged(to);
  }

  /// Passes activity on with the bits. A float is active as what it is, or,
  /// unless the bits `surely` reach it, only if they are of its kind.
  void vary(const Cell &from, Cell &to, Operation *reason, bool surely = true) {
    Kinds as = from.varied;
    if (to.type && isFloatLike(to.type))
      as = surely || (as & to.floatKind()) ? to.floatKind() : 0;
    varyAs(from, to, reason, as);
  }

  /// Eight bytes of any type may be a container for floats of either width.
  void carry(const Cell &from, Cell &to, Operation *reason,
             bool surely = true) {
    vary(from, to, reason, surely);
    if (surely && to.size == 8)
      varyAs(from, to, reason, from.varied & to.computedKinds);
  }

  /// Marks both if either is an address in an integer.
  void linkAddresses(Cell &left, Cell &right) {
    auto isInteger = [](const Cell &cell) {
      return !cell.type || !kinds::of(cell.type);
    };
    if (left.integerAddress == right.integerAddress || !isInteger(left) ||
        !isInteger(right))
      return;
    set(left.integerAddress, left);
    set(right.integerAddress, right);
  }

  void passKinds(const Cell &from, Cell &to, Kinds allowed = 0xff) {
    allowed &= kinds::fitting(to.size);
    Kinds all = to.kinds | (from.kinds & allowed);
    Kinds computed = to.computedKinds | (from.computedKinds & allowed);
    if (all != to.kinds || computed != to.computedKinds)
      graph.markChanged(to);
    to.kinds = all;
    to.computedKinds = computed;
  }

  void passTargets(const Cell &from, Cell &to, Offsets shift = {}) {
    if (to.type && to.size < 8)
      return;
    // The same pair meets again for every path between them.
    if (from.targets.size() > manyTargets && shift == Offsets() &&
        std::exchange(passedAt[{&from, &to}], from.changedAt) == from.changedAt)
      return;
    for (size_t i = 0; i < from.targets.size(); ++i) {
      Target target = from.targets[i];
      if (addTarget(to, *target.object,
                    shift == Offsets() ? target.offsets
                                       : target.offsets + shift))
        graph.markChanged(to);
    }
  }

  /// The slots that an access of `size` bytes through `pointer` touches.
  SmallVector<std::pair<Object *, Slot *>, 2>
  touch(const Cell &pointer, int64_t size, bool writes = false) {
    SmallVector<std::pair<Object *, Slot *>, 2> touched;
    for (const Target &target : pointer.targets)
      if (target.object->origin != Origin::Function &&
          !(writes && target.object->readOnly))
        touched.emplace_back(target.object,
                             &graph.slot(*target.object, target.offsets, size));
    return touched;
  }

  /// What a typed value exchanges with a slot that may overlap its own. A float
  /// is not taken for a pointer, or the reverse, on imprecise offsets alone.
  static Kinds exchanged(const Cell &value, const Slot &own,
                         const Slot &other) {
    Kinds byType = kinds::of(value.type);
    if (!byType || &own == &other || own.coincides(other))
      return 0xff;
    return byType == kinds::Pointer ? kinds::Pointer : kinds::Floats;
  }

  void note(Cell &value, Slot &slot) {
    linkAddresses(value, slot.cell);
    if (isMemoryType(value.type))
      set(slot.holdsPointerType, slot.cell);
  }

  void load(const Edge &edge) {
    Cell &value = *edge.to;
    for (auto [object, own] : touch(*edge.from, value.size)) {
      if (!isNew(*edge.from) && !isNew(value) && object->changedAt <= since)
        continue;
      passKinds(value, own->cell, evidence(value));
      addInitialTarget(*object, *own, edge.op);
      note(value, *own);
      for (Slot *other : own->overlapping) {
        Kinds allowed = exchanged(value, *own, *other);
        passKinds(other->cell, value, allowed);
        if ((allowed & kinds::Pointer) &&
            (isNew(*edge.from) || isNew(other->cell)))
          passTargets(other->cell, value);
        bool surely = other == own || own->coincides(*other);
        // A load with a size is of a member that is known to be an integer.
        if ((allowed & kinds::Floats) &&
            !(edge.size && other->untyped && object->isExternal()))
          carry(other->cell, value, edge.op, surely && holdsActiveData(*other));
        if (surely && other->holdsPointerType && !kinds::of(value.type))
          set(value.integerAddress, value);
        if (other->cell.integerAddress && surely)
          linkAddresses(other->cell, value);
      }
    }
  }

  void store(const Edge &edge) {
    Cell &value = *edge.from;
    for (auto [object, own] : touch(*edge.to, value.size, /*writes=*/true)) {
      passKinds(value, own->cell, evidence(value));
      if (isNew(*edge.to) || isNew(value))
        passTargets(value, own->cell);
      note(value, *own);
      // Memory without a shadow drops the derivative; findProblems follows
      // that.
      if (object->origin <= Origin::Duplicated)
        vary(value, own->cell, edge.op);
      for (Slot *other : own->overlapping)
        passKinds(other->cell, value, exchanged(value, *own, *other));
    }
  }

  /// The kinds that a value vouches for: a double that arithmetic shows to be a
  /// double says nothing of floats that seem to overlap it.
  static Kinds evidence(const Cell &value) {
    if (!isFloatLike(value.type))
      return 0xff;
    return value.floatKind() | kinds::Pointer;
  }

  /// A pointer in memory that the request finds leads to more such memory.
  void addInitialTarget(Object &object, Slot &slot, Operation *site) {
    if (object.isOwn() || slot.hasInitialTarget ||
        !(slot.cell.kinds & kinds::Pointer))
      return;
    slot.hasInitialTarget = true;
    graph.markChanged(slot.cell);
    for (Slot *other : slot.overlapping)
      if (other != &slot && other->hasInitialTarget &&
          !other->cell.targets.empty())
        return passTargets(other->cell, slot.cell);

    Object *child = nullptr;
    unsigned depth = 0;
    for (Object *above = &object; above && above->isExternal() && !child;
         above = above->parent, ++depth)
      if (above->site == site)
        child = above;
    if (!child && (depth >= maxExternalDepth ||
                   (depth > 1 && ++foundBy[site] > maxFoundPerLoad)))
      child = &object;
    if (!child) {
      Origin behindGlobal = object.inactive || isKnownConstant(object)
                                ? Origin::Foreign
                                : Origin::Workspace;
      child = &graph.newObject(
          object.isExternal() ? object.origin : behindGlobal, site);
      child->parent = &object;
      child->inactive = object.inactive;
    }
    addTarget(slot.cell, *child, Offsets::exactly(0));
  }

  /// Calls `visit` with each slot in the `size` bytes at `near`, and with its
  /// counterpart at `far`.
  void pairSlots(const Target &near, const Target &far, int64_t size,
                 function_ref<bool(const Slot &)> wanted,
                 function_ref<void(Slot &, Slot &)> visit) {
    for (size_t i = 0, end = near.object->slots.size(); i < end; ++i) {
      Slot &slot = near.object->slots[i];
      if (!wanted(slot))
        continue;
      Offsets inside = slot.offsets + -near.offsets;
      int64_t width = slot.cell.size;
      if (!inside.meets(1 - width, size - 1))
        continue;
      inside = inside.meets(0, size - 1) ? inside.within(0, size - 1)
                                         : inside.within(1 - width, size - 1);
      Offsets there = inside + far.offsets;
      // A copy that shifts its own slots, or a cycle of copies, repeats the
      // shift.
      Offsets shift = far.offsets + -near.offsets;
      if ((near.object == far.object && size == Offsets::limit) ||
          slot.generation >= maxGeneration ||
          far.object->slots.size() > maxCopiedSlots)
        there = there + Offsets::multiples(std::gcd(
                            std::gcd(shift.phase, shift.stride), there.stride));
      else if (slot.generation > 1 && !there.isExact())
        there = there + Offsets::multiples(shift.isExact() && !unbounded(there)
                                               ? 0
                                               : there.stride);
      // Copies of copies would slide blurred ranges along without end.
      if (slot.generation > 0 && !there.isExact() && there.stride < width)
        there = Offsets::multiples(there.stride);
      else if (slot.generation > 1 && !there.isExact())
        there = there +
                Offsets::multiples(far.object->slots.size() > maxRecopiedSlots
                                       ? std::gcd(there.stride, width)
                                       : 0);
      size_t before = far.object->slots.size();
      Slot &counterpart = graph.slot(*far.object, there, width, slot.untyped);
      if (far.object->slots.size() != before)
        counterpart.generation = slot.generation + 1;
      visit(slot, counterpart);
    }
  }

  static bool unbounded(const Offsets &offsets) {
    return offsets.high == Offsets::limit || offsets.low == -Offsets::limit;
  }

  void copyBlock(const Edge &edge, const Target &source, const Target &target,
                 uint64_t known) {
    auto hasFacts = [&](const Slot &slot) {
      return slot.cell.changedAt > known &&
             (slot.cell.kinds || slot.cell.varied ||
              !slot.cell.targets.empty());
    };
    pairSlots(source, target, edge.size, hasFacts, [&](Slot &from, Slot &to) {
      passKinds(from.cell, to.cell);
      passTargets(from.cell, to.cell);
      linkAddresses(from.cell, to.cell);
      if (!edge.from->frozen && target.object->origin <= Origin::Duplicated)
        vary(from.cell, to.cell, edge.op);
    });
    auto hasKinds = [&](const Slot &slot) {
      return slot.cell.changedAt > known && slot.cell.kinds;
    };
    pairSlots(target, source, edge.size, hasKinds, [&](Slot &to, Slot &from) {
      passKinds(to.cell, from.cell);
      linkAddresses(from.cell, to.cell);
      addInitialTarget(*source.object, from, edge.op);
    });
  }

  void copyMemory(const Edge &edge) {
    if (edge.size == 0)
      return;
    // With the same targets as last time, only changed slots have news.
    uint64_t known = isNew(*edge.from) || isNew(*edge.to) ? 0 : since;
    auto sources = edge.from->targets, targets = edge.to->targets;
    llvm::erase_if(sources, [](const Target &each) {
      return each.object->origin == Origin::Function;
    });
    llvm::erase_if(targets, [](const Target &each) {
      return each.object->origin == Origin::Function || each.object->readOnly;
    });
    if (sources.size() * targets.size() <=
        4 * (sources.size() + targets.size())) {
      for (const Target &source : sources)
        for (const Target &target : targets)
          copyBlock(edge, source, target, known);
      return;
    }
    // Between many blocks, a buffer saves trying each pair.
    Object *&buffer = buffers[edge.op];
    if (!buffer) {
      buffer = &graph.newObject(Origin::Stack, edge.op);
      known = 0;
    }
    Target middle{buffer, Offsets::exactly(0)};
    for (const Target &source : sources)
      copyBlock(edge, source, middle, known);
    uint64_t filled = graph.clock;
    for (const Target &target : targets)
      copyBlock(edge, middle, target, known);
    // What the targets told the buffer has yet to reach the sources.
    for (const Target &source : sources)
      copyBlock(edge, source, middle, filled);
  }

  void offset(const Edge &edge) {
    Cell &from = *edge.from, &to = *edge.to;
    if (!kinds::of(to.type) && !isMemoryType(from.type)) {
      linkAddresses(from, to);
      if (!to.integerAddress)
        return;
    }
    passKinds(to, from, kinds::Pointer);
    passTargets(from, to, edge.offsets);
  }

  void moveBits(const Edge &edge) {
    Kinds idiom = (edge.move.idiomWidths & 32 ? kinds::F32 : 0) |
                  (edge.move.idiomWidths & 64 ? kinds::F64 : 0);
    passKinds(*edge.from, *edge.to, idiom);
    passKinds(*edge.to, *edge.from, idiom);
    varyAs(*edge.from, *edge.to, edge.op,
           edge.from->kinds & edge.from->varied & idiom);
  }

  /// A custom rule may read and write anything in the objects that it is given.
  void custom(const Edge &edge) {
    for (const Target &target : edge.from->targets)
      for (Slot &slot : target.object->slots)
        vary(slot.cell, *edge.to, edge.op);
    if (isFloatLike(edge.from->type) && isFloatLike(edge.to->type) &&
        edge.to->computedKinds == 0)
      vary(*edge.from, *edge.to, edge.op);
    for (const Target &target : edge.to->targets)
      if (target.object->origin <= Origin::Global && !target.object->readOnly)
        varyAs(*edge.from, untypedSlot(*target.object), edge.op, kinds::Floats);
  }

  Cell &untypedSlot(Object &object) {
    return graph.slot(object, Offsets::multiples(1), 1, true).cell;
  }

  void apply(const Edge &edge) {
    switch (edge.kind) {
    case Edge::Compute:
      return vary(*edge.from, *edge.to, edge.op);
    case Edge::Copy:
      passKinds(*edge.from, *edge.to);
      passKinds(*edge.to, *edge.from);
      if (isNew(*edge.from))
        passTargets(*edge.from, *edge.to);
      linkAddresses(*edge.from, *edge.to);
      return carry(*edge.from, *edge.to, edge.op);
    case Edge::Bits:
      return moveBits(edge);
    case Edge::Offset:
      return offset(edge);
    case Edge::Load:
      return load(edge);
    case Edge::Store:
      return store(edge);
    case Edge::CopyMemory:
      return copyMemory(edge);
    case Edge::Custom:
      return custom(edge);
    case Edge::Opaque:
      // Unknown code may leave pointers to its own memory.
      for (const Target &target : edge.to->targets)
        if (target.object->isOwn())
          passTargets(*edge.from, untypedSlot(*target.object));
      return;
    case Edge::InactiveWrite:
      // A library object may move its contents to a buffer of its own.
      for (auto [object, slot] : touch(*edge.to, 8))
        if (llvm::any_of(slot->overlapping, [](Slot *other) {
              return other->cell.kinds & kinds::Pointer;
            }))
          passTargets(*edge.from, slot->cell);
      return;
    case Edge::Convert:
    case Edge::Overwrite:
    case Edge::Free:
      return;
    }
  }

  FlowGraph &graph;
  /// When the current edge was applied before.
  uint64_t since = 0;
  DenseMap<Operation *, Object *> buffers;
  DenseMap<Operation *, unsigned> foundBy;
  DenseMap<std::pair<const Cell *, const Cell *>, uint64_t> passedAt;
};
} // namespace

/// A word that goes from one of the caller's objects to another without ever
/// being looked at may be a float or a pointer.
static bool assumeUnknownWords(FlowGraph &graph) {
  bool changed = false;
  for (const Edge &edge : graph.edges) {
    Cell *value = edge.from;
    if (edge.kind != Edge::Store || !value->varied || value->kinds ||
        value->size % 8 != 0 || isa<MemRefType>(edge.to->type))
      continue;
    if (llvm::any_of(edge.to->targets, [](const Target &target) {
          return target.object->origin == Origin::Duplicated;
        })) {
      value->kinds = kinds::F64 | kinds::Pointer;
      graph.markChanged(*value);
      changed = true;
    }
  }
  return changed;
}

/// An integer of unknown origin that is made a pointer leads to memory without
/// a shadow.
static bool assumeForeignTargets(FlowGraph &graph) {
  bool changed = false;
  Object *unknown = nullptr;
  for (const Edge &edge : graph.edges) {
    if (edge.kind != Edge::Copy || !edge.from->targets.empty() ||
        edge.from->size != 8 || edge.from->isActive() ||
        !isMemoryType(edge.to->type) || kinds::of(edge.from->type) ||
        edge.op->getNumOperands() != 1 ||
        matchPattern(edge.op->getOperand(0), m_Constant()))
      continue;
    if (!unknown)
      unknown = &graph.newObject(Origin::Foreign, edge.op);
    edge.from->unknownAddress = true;
    addTarget(*edge.from, *unknown, Offsets::multiples(1));
    graph.markChanged(*edge.from);
    changed = true;
  }
  return changed;
}

/// Two globals may point to one workspace.
static bool linkWorkspaces(FlowGraph &graph) {
  const Cell *active = nullptr;
  SmallVector<Cell *> floats;
  for (Object &object : graph.objects)
    for (Slot &slot : object.slots) {
      if (object.origin != Origin::Workspace || !slot.cell.computedKinds)
        continue;
      floats.push_back(&slot.cell);
      if (slot.cell.isActive())
        active = &slot.cell;
    }
  bool changed = false;
  for (Cell *cell : floats)
    if (active && !cell->varied && (cell->computedKinds & active->varied)) {
      cell->varied = active->varied;
      cell->reason = active->reason;
      cell->source = active->source;
      graph.markChanged(*cell);
      changed = true;
    }
  return changed;
}

/// A pointer in a global may lead to another global that the request names.
static bool linkGlobals(FlowGraph &graph) {
  auto floatsOf = [](const Object &object) {
    Kinds floats = 0;
    for (const Slot &slot : object.slots)
      floats |= slot.cell.computedKinds;
    return floats;
  };
  SmallVector<std::pair<Object *, Kinds>> named;
  for (Object &object : graph.objects)
    if (object.origin == Origin::Global && !object.readOnly &&
        !object.inactive && object.site->hasAttr(attr::addressTaken))
      named.emplace_back(&object, floatsOf(object));
  bool changed = false;
  for (Object &found : graph.objects) {
    if (found.origin != Origin::Workspace || named.empty())
      continue;
    Kinds floats = floatsOf(found);
    for (Slot &slot : found.parent->slots) {
      if (!llvm::is_contained(
              llvm::map_range(slot.cell.targets,
                              [](const Target &each) { return each.object; }),
              &found))
        continue;
      for (auto [global, kinds] : named)
        if (kinds & floats) {
          global->isFoundByPointer = true;
          if (!addTarget(
                  slot.cell, *global,
                  Offsets::multiples(kinds & floats & kinds::F32 ? 4 : 8)))
            continue;
          graph.markChanged(slot.cell);
          changed = true;
        }
    }
  }
  return changed;
}

void ad::solve(FlowGraph &graph) {
  Solver solver(graph);
  do
    solver.run();
  while (graph.addPossibleCallees() || assumeUnknownWords(graph) ||
         assumeForeignTargets(graph) || linkWorkspaces(graph) ||
         linkGlobals(graph));
}
