// Asks each op of a request for its flow, and keeps the answers as edges.

#include "Analysis/FlowGraph.h"
#include "Analysis/IntegerOps.h"
#include "Analysis/Messages.h"
#include "Analysis/Tables.h"
#include "Dialect/StageAttributes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

/// Bounds that keep moving belong to a loop; a few moves are a choice.
constexpr unsigned maxWidenings = 3;
/// Deeper callees are added after their callers, to spare the stack.
constexpr unsigned maxInlineDepth = 200;

bool ad::addTarget(Cell &cell, Object &object, Offsets offsets) {
  auto *known = llvm::lower_bound(cell.targets, object.number,
                                  [](const Target &target, unsigned number) {
                                    return target.object->number < number;
                                  });
  if (known == cell.targets.end() || known->object != &object) {
    cell.targets.insert(known, {&object, offsets});
    return true;
  }
  if (known->offsets == offsets)
    return false;
  Offsets joined = known->offsets.join(offsets);
  if (joined == known->offsets)
    return false;
  if (++known->widenings > maxWidenings) {
    if (joined.low < known->offsets.low)
      joined.low = -Offsets::limit;
    if (joined.high > known->offsets.high)
      joined.high = Offsets::limit;
  }
  known->offsets = joined;
  return true;
}

static bool isInteger(Type type) {
  if (auto members = dyn_cast<LLVM::LLVMStructType>(type))
    return llvm::all_of(members.getBody(), isInteger);
  return !isMemoryType(type) && getElementTypeOrSelf(type).isIntOrIndex();
}

static int64_t constantSize(Value bytes) {
  APInt size;
  if (bytes && matchPattern(bytes, m_ConstantInt(&size)))
    return static_cast<int64_t>(size.getLimitedValue(Offsets::limit));
  return Offsets::limit;
}

/// Whether a load is of an integer member of a record, and is used as a signed
/// number. What the caller has left there is then no float.
static bool isDeclaredCount(Value memory, Value result) {
  auto member = memory.getDefiningOp<LLVM::GEPOp>();
  auto record =
      member ? dyn_cast<LLVM::LLVMStructType>(member.getElemType()) : nullptr;
  if (!record || record.getBody().size() < 2 ||
      member.getIndices().size() != 2 || !result.getType().isInteger() ||
      record.getBody()[member.getRawConstantIndices()[1]] != result.getType())
    return false;
  auto counts = [](Operation *user) {
    return cannotWrap(user) || isa<LLVM::SExtOp, LLVM::SIToFPOp>(user);
  };
  return llvm::any_of(result.getUsers(), counts) &&
         llvm::none_of(result.getUsers(), llvm::IsaPred<LLVM::BitcastOp>);
}

namespace mlir::ad {
/// Turns the description of one op into edges.
class FlowCollector final : public FlowBuilder {
public:
  FlowCollector(FlowGraph &graph, Operation *op, unsigned depth)
      : graph(graph), op(op), depth(depth),
        frozen(op->getParentOfType<func::FuncOp>()->hasAttr(attr::inactive)) {}

  void describe() {
    if (auto rule = dyn_cast<DifferentiableOpInterface>(op))
      return rule.describeFlow(*this);
    if (op->hasTrait<OpTrait::ConstantLike>())
      return;
    if (op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
        llvm::all_of(op->getOperandTypes(), isInteger) &&
        llvm::all_of(op->getResultTypes(), isInteger)) {
      for (Value result : op->getResults())
        for (Value operand : op->getOperands())
          scramble(operand, result);
      return;
    }
    opaque();
  }

  void compute(ValueRange operands, Value result) override {
    Cell &to = computed(graph.cell(result));
    for (Value operand : operands)
      if (isFloatLike(operand.getType()))
        add(Edge::Compute, &computed(graph.cell(operand)), &to);
  }
  void copy(Value source, Value result) override {
    Edge &edge = add(Edge::Copy, source, result);
    // Unrelated code shares one zero, which must not link their kinds.
    if (source.getType().isInteger() && result.getType().isInteger() &&
        matchPattern(source, m_Zero()))
      edge.from = &graph.newCell(source.getType(), frozen);
    if ((kinds::of(source.getType()) ^ kinds::of(result.getType())) &
        kinds::Pointer)
      edge.from->integerAddress = edge.to->integerAddress = true;
  }
  void scramble(Value source, Value result) override {
    if (!getElementTypeOrSelf(result).isInteger(1))
      add(Edge::Bits, source, result).size = -1;
  }
  void convert(Value source, Value result) override {
    add(Edge::Convert, source, result);
  }
  void offset(Value base, Offsets bytes, Value result) override {
    Edge &edge = add(Edge::Offset, base, result);
    edge.offsets = bytes;
    edge.to->integerAddress |= isMemoryType(base.getType());
  }
  void moveBits(Value source, Value result, const BitMove &move) override {
    add(Edge::Bits, source, result).move = move;
  }

  void allocate(Value result, Storage storage) override {
    Origin origin = storage == Storage::Stack  ? Origin::Stack
                    : storage == Storage::Heap ? Origin::Heap
                                               : Origin::Tape;
    point(result, graph.newObject(origin, op));
  }
  void free(Value memory, bool resizes) override {
    add(Edge::Free, nullptr, &graph.cell(memory)).size = resizes;
  }
  void addressOf(FlatSymbolRefAttr symbol, Value result) override {
    if (Operation *definition = lookup(symbol))
      return point(result, graph.symbolObject(definition));
    foreign(result);
  }
  void foreign(Value result) override { point(result, foreignObject()); }

  void load(Value memory, Value result) override {
    add(Edge::Load, memory, result).size = isDeclaredCount(memory, result);
  }
  void store(Value value, Value memory) override {
    add(Edge::Store, value, memory);
  }
  void readArray(Value memory, Type element, Value result) override {
    if (element.isInteger(8)) {
      add(Edge::Load, &graph.cell(memory), &graph.newCell(element, frozen));
      return;
    }
    Cell &value = computed(graph.newCell(element, frozen));
    add(Edge::Load, &elements(memory, value.size), &value);
    if (result)
      add(Edge::Compute, &value, &computed(graph.cell(result)));
    for (Cell *written : writtenArrays)
      add(Edge::Compute, &value, written);
    readArrays.push_back(&value);
  }
  void writeArray(Value memory, Type element, ValueRange operands) override {
    Cell &value = computed(graph.newCell(element, frozen));
    for (Value operand : operands)
      if (isFloatLike(operand.getType()))
        add(Edge::Compute, &computed(graph.cell(operand)), &value);
    for (Cell *read : readArrays)
      add(Edge::Compute, read, &value);
    add(Edge::Store, &value, &elements(memory, value.size));
    // So that a rule can ask what the first element holds.
    add(Edge::Store, &value, &graph.cell(memory));
    writtenArrays.push_back(&value);
  }
  void copyMemory(Value target, Value source, Value bytes) override {
    add(Edge::CopyMemory, source, target).size = constantSize(bytes);
  }
  void overwrite(Value memory, Value bytes) override {
    add(Edge::Overwrite, nullptr, &graph.cell(memory)).size =
        constantSize(bytes);
  }

  void inactive(ValueRange written) override {
    for (Value memory : written) {
      Cell &buffer = graph.newCell(memory.getType());
      Object &object = graph.newObject(Origin::Foreign, op);
      object.inactive = true;
      addTarget(buffer, object, Offsets::exactly(0));
      add(Edge::InactiveWrite, &buffer, &graph.cell(memory));
      graph.libraryWrites[op].push_back(memory);
    }
  }
  void opaque() override {
    graph.opaqueOps.insert(op);
    // The last arm of an indirect call stops the program if it meets active
    // data, so it need not blur what the other arms do with that data.
    bool isLastArm =
        op->getParentOp()->hasAttr(attr::candidate) && !op->getAttr("callee");
    Cell &found = graph.newCell(LLVM::LLVMPointerType::get(op->getContext()));
    if (!isLastArm)
      addTarget(found, foreignObject(), Offsets::exactly(0));
    for (Value operand : op->getOperands())
      add(Edge::Opaque, &found, &graph.cell(operand));
    for (Value result : op->getResults()) {
      if (!isMemoryType(result.getType()))
        continue;
      foreign(result);
      for (Value operand : op->getOperands())
        if (isMemoryType(operand.getType()) && !isLastArm)
          offset(operand, Offsets::multiples(1), result);
    }
  }
  void call(FunctionOpInterface callee, ValueRange operands,
            ValueRange results) override {
    auto function = dyn_cast<func::FuncOp>(*callee);
    if (!function || !function.getBody().hasOneBlock())
      return opaque();
    graph.callees[op] = function;
    graph.functions.insert(function);
    for (auto [operand, argument] :
         llvm::zip(operands, function.getArguments()))
      copy(operand, argument);
    graph.addBody(function, depth + 1);
    Operation *exit = function.getBody().front().getTerminator();
    for (auto [returned, result] : llvm::zip(exit->getOperands(), results))
      copy(returned, result);
  }
  void customCall() override {
    graph.customCalls.insert(op);
    // All that goes in may reach all that comes out, by way of this cell.
    Cell &hub = graph.newCell(Float64Type::get(op->getContext()), frozen);
    for (Value operand : op->getOperands()) {
      add(Edge::Custom, &computed(graph.cell(operand)), &hub);
      add(Edge::Custom, &hub, &graph.cell(operand));
    }
    for (Value result : op->getResults()) {
      if (isFloatLike(result.getType()))
        add(Edge::Compute, &hub, &computed(graph.cell(result)));
      else if (isMemoryType(result.getType()))
        point(result, graph.newObject(Origin::Duplicated, op));
    }
  }

  Operation *lookup(FlatSymbolRefAttr symbol) override {
    return graph.symbols.lookup(symbol.getAttr());
  }

private:
  Edge &add(Edge::Kind kind, Cell *from, Cell *to) {
    // The description may add to cells that older edges have read.
    for (Cell *cell : {from, to})
      if (cell)
        graph.markChanged(*cell);
    return graph.edges.emplace_back(Edge{kind, op, from, to});
  }
  Edge &add(Edge::Kind kind, Value from, Value to) {
    Cell *source = &graph.cell(from);
    return add(kind, source, &graph.cell(to));
  }
  static Cell &computed(Cell &cell) {
    cell.computedKinds |= kinds::of(cell.type) & kinds::Floats;
    return cell;
  }
  void point(Value pointer, Object &object) {
    addTarget(graph.cell(pointer), object, Offsets::exactly(0));
    graph.markChanged(graph.cell(pointer));
  }
  Cell &elements(Value memory, int64_t size) {
    Cell &any = graph.newCell(memory.getType(), frozen);
    add(Edge::Offset, &graph.cell(memory), &any).offsets =
        Offsets::elements(static_cast<int64_t>(llvm::PowerOf2Ceil(size)));
    return any;
  }
  /// Two calls of one unknown function may well return the same memory.
  Object &foreignObject() {
    Operation *key = op;
    if (auto callee = op->getAttrOfType<FlatSymbolRefAttr>("callee"))
      key = lookup(callee);
    Object *&object = graph.foreignObjects[key];
    if (!object)
      object = &graph.newObject(Origin::Foreign, op);
    return *object;
  }

  FlowGraph &graph;
  Operation *op;
  unsigned depth;
  bool frozen;
  SmallVector<Cell *> readArrays, writtenArrays;
};
} // namespace mlir::ad

FlowGraph::FlowGraph(func::FuncOp root, SymbolTable &symbols)
    : root(root), symbols(symbols), layout(DataLayout::closest(root)) {}

int64_t FlowGraph::sizeOf(Type type) const {
  if (isMemoryType(type) || type.isIndex())
    return 8;
  if (type.isIntOrFloat())
    return llvm::divideCeil(type.getIntOrFloatBitWidth(), 8);
  if (auto complex = dyn_cast<ComplexType>(type))
    return 2 * sizeOf(complex.getElementType());
  if (auto vector = dyn_cast<VectorType>(type)) {
    Type element = vector.getElementType();
    int64_t bits =
        element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 64;
    return (bits * vector.getNumElements() + 7) / 8;
  }
  if (isa<LLVM::LLVMArrayType, LLVM::LLVMStructType>(type))
    return static_cast<int64_t>(layout.getTypeSize(type).getKnownMinValue());
  if (auto shaped = dyn_cast<ShapedType>(type))
    return sizeOf(shaped.getElementType());
  return 8;
}

Cell &FlowGraph::newCell(Type type, bool frozen) {
  Cell &made = cells.emplace_back();
  made.type = type;
  made.size = std::max<int64_t>(sizeOf(type), 1);
  made.kinds = kinds::of(type);
  made.frozen = frozen;
  return made;
}

Cell &FlowGraph::cell(Value value) {
  Cell *&known = cellOf[value];
  if (!known) {
    auto function = value.getParentRegion()->getParentOfType<func::FuncOp>();
    known = &newCell(value.getType(), function->hasAttr(attr::inactive));
  }
  return *known;
}

Object &FlowGraph::newObject(Origin origin, Operation *site) {
  Object &object = objects.emplace_back();
  object.number = objects.size();
  object.origin = origin;
  object.site = site;
  if (origin == Origin::Duplicated) {
    Cell &bytes = slot(object, Offsets::multiples(1), 1, true).cell;
    bytes.varied = kinds::Floats;
  }
  return object;
}

Object &FlowGraph::symbolObject(Operation *symbol) {
  if (Object *known = symbolObjects.lookup(symbol))
    return *known;
  Object &object = newObject(isa<FunctionOpInterface>(symbol) ? Origin::Function
                                                              : Origin::Global,
                             symbol);
  symbolObjects[symbol] = &object;
  object.inactive = symbol->hasAttr(attr::inactive);
  if (auto global = dyn_cast<LLVM::GlobalOp>(symbol))
    object.readOnly = global.getConstant();
  else if (auto global = dyn_cast<memref::GlobalOp>(symbol))
    object.readOnly = global.getConstant();
  if (object.origin == Origin::Function)
    return object;

  SmallVector<FlatSymbolRefAttr> held;
  if (auto listed = symbol->getAttrOfType<ArrayAttr>(attr::pointsTo))
    for (Attribute each : listed)
      if (auto name = dyn_cast<FlatSymbolRefAttr>(each))
        held.push_back(name);
  symbol->walk(
      [&](LLVM::AddressOfOp use) { held.push_back(use.getGlobalNameAttr()); });
  for (FlatSymbolRefAttr name : held) {
    auto other = symbols.lookup<LLVM::GlobalOp>(name.getAttr());
    if (!other || other.getConstant())
      continue;
    Object &pointee = symbolObject(other);
    pointee.isFoundByPointer = true;
    addTarget(slot(object, Offsets::multiples(1), 1, true).cell, pointee,
              Offsets::multiples(1));
  }
  return object;
}

Slot &FlowGraph::slot(Object &object, Offsets offsets, int64_t size,
                      bool untyped) {
  Slot *&known = slots[{&object, offsets.phase, offsets.stride, offsets.low,
                        offsets.high, size, untyped}];
  if (known)
    return *known;
  known = &object.slots.emplace_back();
  Slot &made = *known;
  made.offsets = offsets;
  made.untyped = untyped;
  made.cell.size = size;
  made.cell.frozen = object.inactive;
  made.cell.owner = &object;
  markChanged(made.cell);
  object.widestSlot = std::max(object.widestSlot, size);
  if (offsets.isExact())
    object.exactSlots.emplace(offsets.phase, &made);
  else
    object.inexactSlots.push_back(&made);

  auto meet = [&](Slot *other) {
    if (!mayOverlap(offsets, size, other->offsets, other->cell.size))
      return;
    made.overlapping.push_back(other);
    if (other != &made)
      other->overlapping.push_back(&made);
  };
  llvm::for_each(object.inexactSlots, meet);
  for (auto near =
           object.exactSlots.upper_bound(offsets.low - object.widestSlot);
       near != object.exactSlots.end() && near->first < offsets.high + size;
       ++near)
    meet(near->second);
  return made;
}

void FlowGraph::markChanged(Cell &cell) {
  cell.changedAt = ++clock;
  if (cell.owner)
    cell.owner->changedAt = clock;
}

const Slot *FlowGraph::findSlot(const Object &object, Offsets offsets,
                                int64_t size) const {
  auto known = slots.find({&object, offsets.phase, offsets.stride, offsets.low,
                           offsets.high, size, false});
  return known == slots.end() ? nullptr : known->second;
}

/// Edges are kept in the order in which the data flows, through calls too, so
/// that few passes over them settle the facts.
void FlowGraph::addBlock(Block &block, unsigned depth) {
  for (Operation &op : block.without_terminator()) {
    if (isa<GuardOp>(op))
      continue;
    // The edges of a loop lead both into it and out of it.
    if (isa<scf::ForOp, scf::WhileOp>(op))
      FlowCollector(*this, &op, depth).describe();
    for (Region &region : op.getRegions())
      for (Block &inner : region) {
        if (op.hasAttr(attr::candidate) &&
            (region.getRegionNumber() == 0 || !isa<scf::IfOp>(inner.front())))
          dormantArms.insert(&inner);
        else
          addBlock(inner, depth + 1);
      }
    FlowCollector(*this, &op, depth).describe();
    addMessageFlow(*this, &op);
  }
}

void FlowGraph::addBody(func::FuncOp function, unsigned depth) {
  if (depth <= maxInlineDepth && addedBodies.insert(function).second)
    addBlock(function.getBody().front(), depth);
}

void FlowGraph::drain() {
  while (addedFunctions < functions.size())
    addBody(functions[addedFunctions++], 0);
}

void FlowGraph::addFunction(func::FuncOp function) {
  functions.insert(function);
  drain();
}

/// Whether what a load has found in memory from outside may be this function.
static bool mayBeFunction(const Object &found, StringRef name) {
  const Object *table = &found;
  while (table->parent && table->isExternal())
    table = table->parent;
  auto held = table->origin == Origin::Global
                  ? table->site->getAttrOfType<StringAttr>(heldFunctionsName)
                  : nullptr;
  return !held || name.contains('\n') ||
         held.getValue().contains(("\n" + name + "\n").str());
}

bool FlowGraph::addPossibleCallees() {
  SmallVector<Block *> woken;
  for (Block *arm : dormantArms) {
    auto choice = cast<scf::IfOp>(arm->getParentOp());
    Operation *test = choice.getCondition().getDefiningOp();
    auto name = choice->getAttrOfType<FlatSymbolRefAttr>(attr::candidate);
    const Cell *callee =
        test && test->getNumOperands() ? find(test->getOperand(0)) : nullptr;
    bool isFallback = arm != choice.thenBlock();
    auto leadsHere = [&](const Target &target) {
      if (target.object->origin != Origin::Function)
        return target.object->isExternal() &&
               (isFallback || mayBeFunction(*target.object, name.getValue()));
      return isFallback ||
             SymbolTable::getSymbolName(target.object->site) == name.getAttr();
    };
    if (!callee || callee->targets.empty() ||
        llvm::any_of(callee->targets, leadsHere))
      woken.push_back(arm);
  }
  DenseSet<Block *> isWoken(woken.begin(), woken.end());
  dormantArms.remove_if([&](Block *arm) { return isWoken.contains(arm); });
  for (Block *arm : woken)
    addBlock(*arm);
  drain();
  return !woken.empty();
}

namespace {
/// Numbers the ops in the order of a walk of the call tree.
struct Numbering {
  const FlowGraph &graph;
  DenseMap<Operation *, FlowGraph::Span> &spans;
  const DenseMap<Operation *, unsigned> &callCounts;
  SmallVector<Operation *> order;
  unsigned depth = 0;

  void visit(Block &block, bool inLoop) {
    for (Operation &op : block) {
      size_t first = order.size();
      order.push_back(&op);
      unsigned moment = order.size();
      spans[&op] = {moment, moment};
      bool isLoop = op.getNumRegions() && !isa<scf::IfOp, InvokeOp>(op);
      if (!isa<GuardOp>(op))
        for (Region &region : op.getRegions())
          for (Block &inner : region)
            visit(inner, inLoop || isLoop);
      // A function with several callers keeps the span "any time".
      func::FuncOp callee = graph.callees.lookup(&op);
      if (callee && callCounts.lookup(callee) == 1 && depth < maxInlineDepth) {
        ++depth;
        visit(callee.getBody().front(), inLoop);
        --depth;
      }
      if (isLoop && !inLoop)
        for (Operation *inner : llvm::drop_begin(order, first))
          spans[inner] = {moment, static_cast<unsigned>(order.size())};
    }
  }
};
} // namespace

void FlowGraph::numberOps() {
  for (auto [call, callee] : callees)
    ++callCounts[callee];
  spans = numberOpsIn(root);
}

DenseMap<Operation *, FlowGraph::Span>
FlowGraph::numberOpsIn(Operation *scope) const {
  DenseMap<Operation *, Span> found;
  Numbering{*this, found, callCounts}.visit(scope->getRegion(0).front(), false);
  return found;
}
