// Propagates the losses of derivatives: bits that were scrambled, addresses
// that were taken apart, and data that went through memory without a shadow.

#include "Traces.h"
#include "Analysis/ActivityAnalysis.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

void ad::forSlots(FlowGraph &graph, const Cell &pointer, int64_t size,
                  function_ref<void(Object &, Slot &)> visit) {
  for (const Target &target : pointer.targets)
    if (target.object->origin != Origin::Function)
      visit(*target.object, graph.slot(*target.object, target.offsets, size));
}

static uint64_t mantissaBits(const Cell &cell) {
  switch (cell.floatKind()) {
  case kinds::F64:
    return (uint64_t{1} << 52) - 1;
  case kinds::F32:
    return cell.size == 4 ? 0x7fffff : 0x7fffff007fffff;
  default:
    return ~uint64_t{0};
  }
}

/// The 64 bits stand for each word of a vector, and no shift crosses its lanes.
static uint64_t shiftLanes(uint64_t bits, int shift, Type from, Type to) {
  auto move = [&](auto word) {
    return shift < 0 ? word >> -shift : word << shift;
  };
  auto vector = dyn_cast<VectorType>(to);
  if (from != to || !vector || !vector.getElementType().isInteger(32) ||
      std::abs(shift) >= 32)
    return move(bits);
  return llvm::Make_64(move(llvm::Hi_32(bits)), move(llvm::Lo_32(bits)));
}

namespace {
class Tracer {
public:
  explicit Tracer(FlowGraph &graph) : graph(graph) {}

  Traces run() {
    markPlainIntegers();
    markIntegerConstants();
    do {
      changed = false;
      for (const Edge &edge : graph.edges)
        propagate(edge);
    } while (changed);
    return {std::move(derived), std::move(sometimesInteger)};
  }

private:
  template <typename T>
  void fill(T &fact, T value) {
    if (value && !fact) {
      fact = value;
      changed = true;
    }
  }

  static bool isPlainInteger(const Cell &cell) {
    return cell.type.isInteger() && !cell.isActive();
  }

  /// The compiler folds a small integer in a union to a subnormal float.
  void markIntegerConstants() {
    for (func::FuncOp function : graph.functions)
      function.walk([&](LLVM::ConstantOp op) {
        auto number = dyn_cast<FloatAttr>(op.getValue());
        if (number && graph.find(op) &&
            (number.getValue().isDenormal() || number.getValue().isNaN()))
          sometimesInteger.insert(graph.find(op));
      });
  }

  void markSometimesInteger(const Cell &cell, bool holds) {
    if (holds)
      changed |= sometimesInteger.insert(&cell).second;
  }

  void scramble(Cell &cell, uint64_t bits, Operation *op) {
    if (cell.frozen || !(bits & ~cell.scrambled))
      return;
    cell.scrambled |= bits;
    fill(cell.scrambledBy, op);
    changed = true;
  }

  void passDropped(const Cell &from, Cell &to, bool surely = true) {
    if (to.frozen || !from.droppedBy)
      return;
    if (surely && from.surelyDropped && !to.surelyDropped)
      to.droppedBy = nullptr;
    fill(to.droppedBy, from.droppedBy);
    fill(to.surelyDropped, surely && from.surelyDropped);
  }

  void pass(const Cell &from, Cell &to) {
    scramble(to, from.scrambled, from.scrambledBy);
    fill(to.addressLostBy, from.addressLostBy);
    markSometimesInteger(to, sometimesInteger.contains(&from));
  }

  /// A slot that is given integers which no varied value has a part in.
  void markPlainIntegers() {
    for (size_t known = ~size_t{0}; known != derived.size();) {
      known = derived.size();
      for (const Edge &edge : graph.edges)
        if ((edge.kind == Edge::Bits || edge.kind == Edge::Copy) &&
            (edge.from->varied || derived.contains(edge.from)))
          derived.insert(edge.to);
    }
    for (const Edge &edge : graph.edges)
      if (edge.kind == Edge::Store)
        forSlots(graph, *edge.to, edge.from->size, [&](Object &, Slot &slot) {
          if (isFloatLike(edge.from->type)) {
            for (Slot *other : slot.overlapping)
              writtenAsFloat.insert(&other->cell);
            return;
          }
          slot.cell.writtenAsInteger = true;
          slot.cell.plainInteger |=
              !edge.from->varied && !derived.contains(edge.from);
        });
  }

  void moveBits(const Edge &edge) {
    const Cell &from = *edge.from;
    Cell &to = *edge.to;
    bool isIdiom =
        from.isActive() && to.isActive() &&
        (edge.move.idiomWidths &
         ((from.eitherWidth ? to : from).floatKind() == kinds::F32 ? 32 : 64));
    uint64_t bits = from.scrambled;
    // Narrowing a union reads its integer member.
    bool readsMember = sometimesInteger.contains(&from) && to.size < from.size;
    if (from.floatBits && !isIdiom && !readsMember)
      bits |= mantissaBits(from);
    // Lanes packed into a wider integer may be integers too.
    if (isIdiom && from.size == to.size && edge.move.shift == 0) {
      fill(to.floatBits, from.floatBits);
      fill(to.punned, from.punned);
    }
    // Products make hashes; the tricks on floats shift, mask and add.
    if (edge.size >= 0 && !to.frozen)
      fill(to.reshapedBy,
           from.mayBeFloat && !isIdiom ? edge.op : from.reshapedBy);
    if (edge.size < 0)
      bits = bits ? ~uint64_t{0} : 0;
    else
      bits = shiftLanes(bits, edge.move.shift, from.type, to.type) &
             edge.move.mask;
    scramble(to, bits, from.scrambledBy ? from.scrambledBy : edge.op);
    fill(to.addressLostBy, from.hasShadow() ? edge.op : from.addressLostBy);
    passDropped(from, to);
  }

  void copy(const Edge &edge) {
    const Cell &from = *edge.from;
    Cell &to = *edge.to;
    pass(from, to);
    passDropped(from, to);
    fill(to.mayBeFloat, from.mayBeFloat);
    fill(to.reshapedBy, from.reshapedBy);
    markSometimesInteger(to, to.size == from.size && isPlainInteger(from));
    if (!from.isActive())
      return;
    if (isFloatLike(to.type))
      return fill(to.floatBits, from.floatBits);
    bool punned = from.punned || (isFloatLike(from.type) &&
                                  (from.computedKinds || from.floatBits) &&
                                  !(from.kinds & kinds::Pointer));
    if (to.isActive()) {
      fill(to.floatBits, punned || from.floatBits);
      fill(to.punned, punned);
    } else if (punned || from.floatBits) {
      scramble(to, ~uint64_t{0}, edge.op);
    }
  }

  void load(const Edge &edge) {
    Cell &value = *edge.to;
    passDropped(*edge.from, value);
    forSlots(graph, *edge.from, value.size, [&](Object &object, Slot &own) {
      bool onlyFloats = value.isActive() && !(value.kinds & kinds::Pointer);
      bool isByteArray = own.offsets.stride == value.size;
      bool unknown = value.varied && !value.kinds &&
                     (value.size >= 4 || isByteArray) &&
                     object.origin == Origin::Duplicated;
      for (Slot *other : own.overlapping) {
        bool surely = other == &own || own.coincides(*other);
        if (surely)
          pass(other->cell, value);
        onlyFloats &= other->untyped || (surely && !other->cell.plainInteger &&
                                         other->cell.size == value.size);
        unknown &= !other->cell.writtenAsInteger;
        // Unlike a union, these bytes are never given a float as such.
        if (surely && other->cell.reshapedBy && isFloatLike(value.type) &&
            !writtenAsFloat.contains(&other->cell) && !other->cell.varied)
          scramble(value, ~uint64_t{0}, other->cell.reshapedBy);
        Operation *store = other->cell.droppedBy;
        if (store && (object.isOwn() || graph.mayFollow(store, edge.op)) &&
            (surely || other->untyped || (value.kinds & other->cell.kinds)))
          passDropped(other->cell, value,
                      edge.from->targets.size() == 1 ||
                          !edge.from->hasShadow());
      }
      fill(value.floatBits, onlyFloats);
      fill(value.mayBeFloat, unknown);
    });
  }

  /// Notes that `op` puts active data where there is no shadow for it.
  void drop(Cell &slot, Object &object, const Edge &edge) {
    if (object.inactive || object.readOnly || object.origin < Origin::Constant)
      return;
    // Of several stores, the first is the one that most loads follow.
    if (slot.droppedBy &&
        graph.span(edge.op).first < graph.span(slot.droppedBy).first)
      slot.droppedBy = nullptr;
    fill(slot.droppedBy, edge.op);
    fill(slot.surelyDropped, !edge.to->hasShadow());
  }

  void store(const Edge &edge) {
    const Cell &value = *edge.from;
    forSlots(graph, *edge.to, value.size, [&](Object &object, Slot &own) {
      pass(value, own.cell);
      fill(own.cell.reshapedBy, value.reshapedBy);
      markSometimesInteger(own.cell, isPlainInteger(value));
      passDropped(value, own.cell);
      if (value.isActive() || (value.hasShadow() && isMemoryType(value.type) &&
                               reachableActiveData(value)))
        drop(own.cell, object, edge);
    });
  }

  void copyMemory(const Edge &edge) {
    for (const Target &source : edge.from->targets)
      for (size_t i = 0; i < source.object->slots.size(); ++i) {
        Slot &slot = source.object->slots[i];
        bool carries = !edge.from->frozen &&
                       (holdsActiveData(slot) || slot.cell.hasShadow());
        bool dropped = slot.cell.droppedBy &&
                       (source.object->isOwn() ||
                        graph.mayFollow(slot.cell.droppedBy, edge.op));
        bool isInteger =
            slot.cell.varied && sometimesInteger.contains(&slot.cell);
        if ((!carries && !dropped && !slot.cell.scrambled) ||
            !mayOverlap(source.offsets, edge.size, slot.offsets,
                        slot.cell.size))
          continue;
        size_t facts =
            llvm::hash_combine(carries, dropped, isInteger, slot.cell.scrambled,
                               slot.cell.droppedBy, slot.cell.surelyDropped,
                               slot.cell.addressLostBy);
        if (std::exchange(copied[{&edge, &slot}], facts) == facts)
          continue;
        for (const Target &target : edge.to->targets) {
          Offsets block = target.offsets + Offsets::elements(1, edge.size);
          Cell &there = graph.slot(*target.object, block, 1, true).cell;
          if (carries)
            drop(there, *target.object, edge);
          if (dropped)
            passDropped(slot.cell, there);
          if (!slot.cell.scrambled && !isInteger)
            continue;
          Offsets moved = slot.offsets + -source.offsets + target.offsets;
          for (Slot &other : target.object->slots)
            if (other.cell.size == slot.cell.size &&
                mayOverlap(moved, 1, other.offsets, 1))
              pass(slot.cell, other.cell);
        }
      }
  }

  void propagate(const Edge &edge) {
    switch (edge.kind) {
    case Edge::Compute:
      return passDropped(*edge.from, *edge.to);
    case Edge::Offset:
      fill(edge.to->addressLostBy, edge.from->addressLostBy);
      return passDropped(*edge.from, *edge.to);
    case Edge::Copy:
      return copy(edge);
    case Edge::Bits:
      return moveBits(edge);
    case Edge::Load:
      return load(edge);
    case Edge::Store:
      return store(edge);
    case Edge::CopyMemory:
      return copyMemory(edge);
    default:
      return;
    }
  }

  FlowGraph &graph;
  DenseSet<const Cell *> derived, sometimesInteger, writtenAsFloat;
  /// The facts that each block copy last took from each slot.
  DenseMap<std::pair<const Edge *, const Slot *>, size_t> copied;
  bool changed = false;
};
} // namespace

Traces ad::traceLosses(FlowGraph &graph) { return Tracer(graph).run(); }
