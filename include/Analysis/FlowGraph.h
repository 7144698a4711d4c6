// The data flow of one request, as the rules of its ops describe it.

#ifndef AD_ANALYSIS_FLOWGRAPH_H
#define AD_ANALYSIS_FLOWGRAPH_H

#include "Analysis/Facts.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/SetVector.h"

#include <map>

namespace mlir::ad {

/// One statement of a rule. For memory, `from` is the address that is read and
/// `to` the address that is written.
struct Edge {
  enum Kind : uint8_t {
    Compute,
    Copy,
    Bits,
    Convert,
    Offset,
    Load,
    Store,
    CopyMemory,
    Overwrite,
    Free,
    InactiveWrite,
    Opaque,
    Custom,
  };
  Kind kind;
  Operation *op;
  Cell *from, *to;
  Offsets offsets;
  /// Bytes copied or overwritten; Offsets::limit if unknown.
  int64_t size = 0;
  BitMove move;
  /// When the solver last applied it.
  uint64_t appliedAt = 0;
};

class FlowGraph {
public:
  /// The moments at which an op may run, in a numbering of the whole call tree
  /// that gives a loop one span for all its ops.
  struct Span {
    unsigned first = 0, last = ~0U;
  };

  FlowGraph(func::FuncOp root, SymbolTable &symbols);

  /// Adds the flow of a function, and of all that it surely may call.
  void addFunction(func::FuncOp function);
  /// Adds the arms of indirect calls that the facts so far make possible.
  bool addPossibleCallees();

  Cell &cell(Value value);
  const Cell *find(Value value) const { return cellOf.lookup(value); }
  Cell &newCell(Type type, bool frozen = false);
  Object &newObject(Object::Origin origin, Operation *site);
  /// The object of a global or a function.
  Object &symbolObject(Operation *symbol);
  Slot &slot(Object &object, Offsets offsets, int64_t size,
             bool untyped = false);
  const Slot *findSlot(const Object &object, Offsets offsets,
                       int64_t size) const;
  /// Notes that the cell has a new fact.
  void markChanged(Cell &cell);
  int64_t sizeOf(Type type) const;

  Span span(Operation *op) const { return spans.lookup(op); }
  bool mayFollow(Operation *earlier, Operation *later) const {
    return span(later).last > span(earlier).first;
  }
  void numberOps();
  /// Such a numbering of one run of a function, or of a loop's body.
  DenseMap<Operation *, Span> numberOpsIn(Operation *scope) const;

  func::FuncOp root;
  SymbolTable &symbols;
  std::vector<Edge> edges;
  std::deque<Object> objects;
  llvm::SetVector<func::FuncOp> functions;
  /// Ops of which nothing is known, and calls with custom rules.
  llvm::SetVector<Operation *> opaqueOps, customCalls;
  /// The memory that each inactive library call writes.
  DenseMap<Operation *, SmallVector<Value>> libraryWrites;
  /// The function whose body each call leads to.
  DenseMap<Operation *, func::FuncOp> callees;
  /// Arms of indirect calls that no fact makes possible yet.
  llvm::SetVector<Block *> dormantArms;
  /// Advances with each new fact or slot.
  uint64_t clock = 1;

private:
  friend class FlowCollector;
  void addBlock(Block &block, unsigned depth = 0);
  void addBody(func::FuncOp function, unsigned depth);
  void drain();

  using SlotKey = std::tuple<const Object *, int64_t, int64_t, int64_t, int64_t,
                             int64_t, unsigned>;
  DataLayout layout;
  std::deque<Cell> cells;
  DenseMap<Value, Cell *> cellOf;
  /// Objects by their symbol: a global, or the function that returns them.
  DenseMap<Operation *, Object *> symbolObjects, foreignObjects;
  DenseMap<SlotKey, Slot *> slots;
  DenseMap<Operation *, Span> spans;
  DenseMap<Operation *, unsigned> callCounts;
  DenseSet<Operation *> addedBodies;
  size_t addedFunctions = 0;
};

/// Adds `target` to the cell. Returns whether that is news.
bool addTarget(Cell &cell, Object &object, Offsets offsets);

/// Grows the facts until they satisfy every edge.
void solve(FlowGraph &graph);

} // namespace mlir::ad

#endif // AD_ANALYSIS_FLOWGRAPH_H
