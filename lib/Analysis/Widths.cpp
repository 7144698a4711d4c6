// Finds the values that carry an f64 in one run and f32 in another. The type of
// a value does not tell: the compiler moves a union as a double, say.
//
// Widths flow from the arithmetic that makes a float to every copy of it. The
// caller's memory has no such start, so it takes the widths that its copies are
// used at.

#include "Analysis/ActivityAnalysis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::ad;

constexpr Kinds bothWidths = kinds::F32 | kinds::F64;

/// Whether a result of `op` is all the bits of one of its inputs.
static bool passesBitsOn(Operation *op) {
  if (isa<LLVM::SelectOp, arith::SelectOp>(op))
    return !isa<VectorType>(op->getOperand(0).getType());
  return op->getNumRegions() ||
         isa<LLVM::LoadOp, LLVM::BitcastOp, arith::BitcastOp, LLVM::FreezeOp,
             LLVM::PtrToIntOp, LLVM::IntToPtrOp, func::CallOp>(op);
}

static bool canBeWord(Type type) {
  return type.isF64() || type.isInteger(64) ||
         isa<LLVM::LLVMPointerType>(type) ||
         type == VectorType::get(2, Float32Type::get(type.getContext()));
}

namespace {
class WidthFinder {
public:
  explicit WidthFinder(FlowGraph &graph) : graph(graph) {}

  void run() {
    for (const Edge &edge : graph.edges)
      if (edge.kind == Edge::Compute) {
        used[edge.from] |= kinds::of(edge.from->type);
        fix(*edge.to, kinds::of(edge.to->type));
      }
    computedWith = used;
    for (Value argument : graph.root.getArguments())
      if (isFloatLike(argument.getType()))
        fix(graph.cell(argument), kinds::of(argument.getType()));
    for (const Edge &edge : graph.edges)
      connect(edge);

    spread(used, sources);
    for (Object &object : graph.objects)
      for (Slot &slot : object.slots)
        if (object.origin == Object::Origin::Duplicated && !slot.untyped)
          made[&slot.cell] |= used.lookup(&slot.cell);
    spread(made, copies);
    for (auto &[cell, unused] : sources)
      if (cell->type && !fixed.contains(cell))
        decide(*cell);
  }

private:
  using Widths = DenseMap<Cell *, Kinds>;
  using Links = DenseMap<Cell *, SmallVector<Cell *, 2>>;

  void fix(Cell &cell, Kinds width) {
    if (!cell.varied)
      return;
    fixed.insert(&cell);
    made[&cell] = width;
    used[&cell] |= width;
  }

  void link(Cell &from, Cell &to) {
    if (!to.varied && to.type)
      return;
    copies[&from].push_back(&to);
    sources[&to].push_back(&from);
    if (to.type && to.size < 8)
      fix(to, to.floatKind());
  }

  void spread(Widths &widths, const Links &links) {
    auto work = llvm::to_vector(llvm::make_first_range(widths));
    while (!work.empty()) {
      Cell *cell = work.pop_back_val();
      auto next = links.find(cell);
      if (next == links.end())
        continue;
      Kinds own = widths.lookup(cell) & bothWidths;
      for (Cell *other : next->second)
        if (!fixed.contains(other) && (own & ~widths.lookup(other))) {
          widths[other] |= own;
          work.push_back(other);
        }
    }
  }

  /// An operation on lanes is one on f32; any other treats the word as a whole.
  void connectBits(const Edge &edge) {
    Cell &to = *edge.to;
    if (!to.isActive())
      return;
    if (to.floatKind() == bothWidths) {
      bool onLanes = edge.move.idiomWidths == 32 ||
                     edge.move.mask == 0xffffffff00000000 ||
                     llvm::any_of(edge.op->getOperands(), [&](Value operand) {
                       return made.lookup(&graph.cell(operand)) == kinds::F32;
                     });
      to.computedKinds = onLanes ? kinds::F32 : kinds::F64;
    }
    fix(to, to.floatKind());
    used[edge.from] |= to.floatKind();
  }

  void connectLoad(const Edge &edge) {
    Cell &value = *edge.to;
    if (!passesBitsOn(edge.op) || isa<BaseMemRefType>(edge.from->type))
      fix(value, value.floatKind());
    for (const Target &target : edge.from->targets) {
      if (!target.object->shadowed)
        continue;
      Slot &own = graph.slot(*target.object, target.offsets, value.size);
      // Where widths are sure to be noted, a mere copy can afford a false
      // alarm.
      bool isCautious = !target.object->escapes &&
                        !computedWith.contains(&value) && value.size == 8;
      for (Slot *other : own.overlapping)
        if (other == &own || own.coincides(*other) ||
            (isCautious && !other->untyped))
          link(other->cell, value);
    }
  }

  void connectBlock(const Target &source, const Target &target, int64_t size) {
    for (Slot &from : source.object->slots) {
      Offsets inside = from.offsets + -source.offsets;
      if (from.untyped || !inside.meets(0, size - 1))
        continue;
      for (Slot &to : target.object->slots)
        if (!to.untyped && to.cell.size == from.cell.size &&
            mayOverlap(inside, 1, to.offsets + -target.offsets, 1))
          link(from.cell, to.cell);
    }
  }

  void connect(const Edge &edge) {
    switch (edge.kind) {
    case Edge::Copy:
      if (!passesBitsOn(edge.op)) {
        fix(*edge.to, edge.to->floatKind());
        used[edge.from] |= edge.to->floatKind();
      }
      return link(*edge.from, *edge.to);
    case Edge::Bits:
      return connectBits(edge);
    case Edge::Load:
      return connectLoad(edge);
    case Edge::Store:
      for (const Target &target : edge.to->targets)
        if (target.object->shadowed)
          link(
              *edge.from,
              graph.slot(*target.object, target.offsets, edge.from->size).cell);
      return;
    case Edge::CopyMemory:
      for (const Target &source : edge.from->targets)
        for (const Target &target : edge.to->targets)
          if (source.object->shadowed && target.object->shadowed)
            connectBlock(source, target, edge.size);
      return;
    default:
      return;
    }
  }

  void decide(Cell &cell) {
    Kinds widths = (made.lookup(&cell) & bothWidths) | cell.floatKind();
    cell.eitherWidth =
        cell.isActive() &&
        (widths == bothWidths || (widths == kinds::F32 && cell.hasShadow())) &&
        (canBeWord(cell.type) ||
         (!computedWith.contains(&cell) && !isa<TensorType>(cell.type)));
  }

  FlowGraph &graph;
  /// The widths that a cell's bits are made at, and that they are used at.
  Widths made, used, computedWith;
  /// The cells whose own op settles their width.
  DenseSet<Cell *> fixed;
  Links copies, sources;
};
} // namespace

bool Cell::isWord() const { return eitherWidth && canBeWord(type); }

void ad::findEitherWidths(FlowGraph &graph) {
  Kinds present = 0;
  for (const Edge &edge : graph.edges)
    if (edge.to && edge.to->varied)
      present |= edge.to->computedKinds | (edge.to->kinds & kinds::Pointer);
  if ((present & kinds::F32) && (present & (kinds::F64 | kinds::Pointer)))
    WidthFinder(graph).run();
}
