// Runs the analysis for a request, decides which objects have shadows, and
// answers the questions of the rules.

#include "Analysis/ActivityAnalysis.h"
#include "Analysis/Effects.h"
#include "Analysis/Threads.h"
#include "Dialect/StageAttributes.h"
#include "Parallel/Ops.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

StringRef ad::sourceName(Operation *symbol) {
  if (auto name = symbol->getAttrOfType<StringAttr>(attr::sourceName))
    return name;
  return SymbolTable::getSymbolName(symbol);
}

bool ad::holdsActiveData(const Slot &slot) {
  return slot.cell.varied &&
         (slot.untyped || llvm::any_of(slot.overlapping, [&](Slot *other) {
            return other->cell.kinds & slot.cell.varied;
          }));
}

static llvm::SetVector<Object *> reachable(ArrayRef<Target> start) {
  llvm::SetVector<Object *> found;
  addReachable(start, found);
  return found;
}

const Cell *ad::reachableActiveData(const Cell &cell) {
  for (const Target &target : cell.targets)
    if (target.object->activeData)
      return target.object->activeData;
  return nullptr;
}

static void findActiveData(FlowGraph &graph) {
  for (Object &object : graph.objects)
    for (const Slot &slot : object.slots)
      if (!object.activeData && holdsActiveData(slot))
        object.activeData = &slot.cell;
  for (bool changed = true; changed;) {
    changed = false;
    for (Object &object : llvm::reverse(graph.objects))
      for (const Slot &slot : object.slots)
        if (!object.activeData) {
          object.activeData = reachableActiveData(slot.cell);
          changed |= object.activeData != nullptr;
        }
  }
}

ActivityAnalysis::ActivityAnalysis(func::FuncOp root,
                                   ArrayRef<Activity> arguments,
                                   ArrayRef<Activity> results,
                                   SymbolTable &symbols)
    : graph(root, symbols) {

  seedArguments(arguments);
  graph.addFunction(root);
  solve(graph);
  declareMembers(graph);
  graph.numberOps();
  findActiveData(graph);
  assignShadows(results);
  findEitherWidths(graph);
  findTagged();
  findRetained();
  problems = findProblems(graph, results);
  findThreadProblems(graph, problems);
  threadPrivate = findPrivateObjects(graph);
  findInvolvedOps();
}

void ActivityAnalysis::seedArguments(ArrayRef<Activity> arguments) {
  func::FuncOp root = graph.root;
  for (auto [argument, activity] : llvm::zip(root.getArguments(), arguments)) {
    Cell &cell = graph.cell(argument);
    bool wanted = isDifferentiated(activity);
    if (isFloatLike(argument.getType())) {
      cell.varied = wanted && !cell.frozen ? cell.kinds : 0;
      cell.computedKinds = cell.kinds;
      continue;
    }
    if (!isMemoryType(argument.getType()))
      continue;
    Object &object = graph.newObject(
        wanted ? Origin::Duplicated : Origin::Constant, nullptr);
    object.unaliased = static_cast<bool>(root.getArgAttr(
        argument.getArgNumber(), LLVM::LLVMDialect::getNoAliasAttrName()));
    addTarget(cell, object, Offsets::exactly(0));
  }
}

void ActivityAnalysis::assignShadows(ArrayRef<Activity> results) {
  // What the caller can reach through a shadow needs one of the same shape.
  SmallVector<Target> withShadow;
  for (Object &object : graph.objects) {
    if (object.origin == Origin::Duplicated)
      withShadow.push_back({&object, {}});
  }
  Operation *exit = graph.root.getBody().front().getTerminator();
  for (auto [result, activity] : llvm::zip(exit->getOperands(), results))
    if (isDifferentiated(activity))
      llvm::append_range(withShadow, graph.cell(result).targets);
  for (Object *object : reachable(withShadow)) {
    object->escapes = true;
    object->needsAllocator = object->origin == Origin::Heap;
    object->shadowed =
        object->origin == Origin::Duplicated || object->needsAllocator;
  }

  for (bool changed = true; changed;) {
    changed = false;
    for (Object &object : graph.objects) {
      if (object.shadowed || object.origin > Origin::Workspace ||
          object.origin == Origin::Function || object.inactive ||
          object.readOnly)
        continue;
      object.shadowed = llvm::any_of(object.slots, [](const Slot &slot) {
        return holdsActiveData(slot) || slot.cell.hasShadow();
      });
      changed |= object.shadowed;
    }
  }

  // One `free` cannot tell our storage from the allocator's.
  for (bool changed = true; changed;) {
    changed = false;
    for (const Edge &edge : graph.edges) {
      if (edge.kind != Edge::Free)
        continue;
      freeing.insert(edge.op);
      auto fromAllocator = [](const Target &target) {
        return target.object->needsAllocator ||
               target.object->origin == Origin::Duplicated;
      };
      if (!edge.size && llvm::none_of(edge.to->targets, fromAllocator))
        continue;
      for (const Target &target : edge.to->targets)
        if (target.object->origin == Origin::Heap &&
            !std::exchange(target.object->needsAllocator, true))
          changed = true;
    }
  }
}

void ActivityAnalysis::findRetained() {
  SmallVector<Target> keepers;
  for (Object &object : graph.objects)
    if (!object.isOwn() && object.origin != Origin::Duplicated)
      keepers.push_back({&object, {}});
  for (Object *object : reachable(keepers))
    object->retained =
        object->origin == Origin::Heap && object->shadowed &&
        !object->escapes &&
        isa<LLVM::LLVMPointerType>(object->site->getResult(0).getType());
  // One `free` treats all its shadows alike, and the caller's have to be freed.
  for (bool spreads : {true, false})
    for (bool changed = true; changed;) {
      changed = false;
      for (const Edge &edge : graph.edges) {
        auto decides = [&](const Target &target) {
          const Object &object = *target.object;
          return spreads
                     ? object.retained
                     : object.origin == Origin::Duplicated ||
                           (object.origin == Origin::Heap && object.shadowed &&
                            (object.escapes || !object.retained));
        };
        if (edge.kind == Edge::Free && llvm::any_of(edge.to->targets, decides))
          for (const Target &target : edge.to->targets)
            if (target.object->origin == Origin::Heap &&
                target.object->shadowed)
              changed |=
                  std::exchange(target.object->retained, spreads) != spreads;
      }
    }
}

void ActivityAnalysis::findTagged() {
  auto tag = [](const Cell *pointer) {
    for (const Target &target : pointer->targets)
      target.object->tagged = true;
  };
  bool hasNarrow = llvm::any_of(graph.objects, [](const Object &object) {
    return llvm::any_of(object.slots, [](const Slot &slot) {
      return slot.activeFloats() & kinds::F32;
    });
  });
  for (const Edge &edge : graph.edges) {
    if (edge.kind == Edge::Load && edge.to->eitherWidth)
      tag(edge.from);
    if (edge.kind == Edge::Store && edge.from->eitherWidth)
      tag(edge.to);
    if (edge.kind != Edge::CopyMemory || !hasNarrow || !edge.to->hasShadow() ||
        edge.size == 0)
      continue;
    FailureOr<BlockLayout> block = layout(edge.to, edge.from, edge.size);
    if (succeeded(block) && block->hasWords) {
      tag(edge.from);
      tag(edge.to);
    }
  }
}

bool ActivityAnalysis::isTagged(Value memory) const {
  const Cell *cell = graph.find(memory);
  return cell && llvm::any_of(cell->targets, [](const Target &target) {
           return target.object->tagged;
         });
}

bool ActivityAnalysis::isRetained(Value memory) const {
  const Cell *cell = graph.find(memory);
  return cell && llvm::any_of(cell->targets, [](const Target &target) {
           return target.object->retained;
         });
}

void ActivityAnalysis::findInvolvedOps() {
  DenseMap<Operation *, SmallVector<Operation *>> callers;
  for (auto [call, callee] : graph.callees)
    callers[callee].push_back(call);
  SmallVector<Operation *> work;
  auto matters = [&](Value value) {
    const Cell *cell = graph.find(value);
    return cell && (cell->isActive() || cell->hasShadow());
  };
  for (func::FuncOp function : graph.functions)
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<GuardOp>(op))
        return WalkResult::skip();
      if (problems.contains(op) || op->hasAttr(attr::linearizes) ||
          llvm::any_of(op->getOperands(), matters) ||
          llvm::any_of(op->getResults(), matters))
        work.push_back(op);
      return WalkResult::advance();
    });
  // What a global points to may turn out to be a global with a shadow.
  if (llvm::any_of(graph.objects, [](const Object &object) {
        return object.origin == Origin::Global && object.shadowed;
      }))
    for (const Edge &edge : graph.edges)
      if (edge.kind == Edge::Load && isMemoryType(edge.to->type) &&
          llvm::any_of(edge.from->targets, [](const Target &target) {
            return target.object->origin == Origin::Global;
          }))
        work.push_back(edge.op);
  // A rule may give a tangent to what is extracted from its op's result.
  for (const Edge &edge : graph.edges)
    if (edge.kind == Edge::Compute && edge.from->isActive())
      work.push_back(edge.op);
  // A swapped byte has a tangent, though it is no float.
  for (const Edge &edge : graph.edges)
    if (auto store = dyn_cast<LLVM::StoreOp>(edge.op);
        store && edge.from->varied && isSwappedByte(store.getValue()))
      work.push_back(store);
  while (!work.empty()) {
    Operation *op = work.pop_back_val();
    if (!involved.insert(op).second)
      continue;
    if (isa<func::FuncOp>(op))
      llvm::append_range(work, callers[op]);
    else
      work.push_back(op->getParentOp());
  }
}

Type ActivityAnalysis::tangentType(Value value) const {
  const Cell *cell = graph.find(value);
  if (!cell || !cell->isActive() || isa<BaseMemRefType>(value.getType()))
    return {};
  if (cell->isWord())
    return getWordType(value.getContext());
  Kinds kind = cell->floatKind();
  if (kind && kind == kinds::of(value.getType()))
    return value.getType();
  FloatType element = kinds::typeOf(kind, value.getContext());
  if (!element ||
      !isa<IntegerType, FloatType, VectorType, LLVM::LLVMPointerType>(
          value.getType()))
    return {};
  int64_t lanes = cell->size * 8 / element.getWidth();
  if (lanes == 1 && !isa<VectorType>(value.getType()))
    return element;
  return VectorType::get(lanes, element);
}

bool ActivityAnalysis::hasShadow(Value value) const {
  const Cell *cell = graph.find(value);
  return cell && cell->hasShadow();
}

bool ActivityAnalysis::holdsFloatBits(Value value) const {
  const Cell *cell = graph.find(value);
  return cell && cell->floatBits;
}

bool ActivityAnalysis::ownsShadow(Value memory) const {
  const Cell *cell = graph.find(memory);
  return cell && llvm::none_of(cell->targets, [](const Target &target) {
           return target.object->needsAllocator ||
                  target.object->origin == Origin::Duplicated;
         });
}

bool ActivityAnalysis::freesShadow(Value memory) const {
  const Cell *cell = graph.find(memory);
  return cell && llvm::any_of(cell->targets, [](const Target &target) {
           return target.object->shadowed &&
                  (target.object->origin == Origin::Heap ||
                   target.object->origin == Origin::Duplicated);
         });
}

bool ActivityAnalysis::mayNeedWindow(Value memory) const {
  const Cell *cell = graph.find(memory);
  return cell && llvm::any_of(cell->targets, [](const Target &target) {
           return target.object->shadowed &&
                  target.object->origin == Origin::Workspace;
         });
}

bool ActivityAnalysis::mayLackShadow(Value memory) const {
  const Cell *cell = graph.find(memory);
  bool isMemRef = isa<BaseMemRefType>(memory.getType());
  return !cell || llvm::any_of(cell->targets, [&](const Target &target) {
    return !target.object->shadowed ||
           target.object->origin == Origin::Workspace ||
           target.object->isFoundByPointer ||
           (target.object->origin == Origin::Duplicated && !isMemRef);
  });
}

Contents ActivityAnalysis::contents(Value memory, Type accessed) const {
  Contents found;
  const Cell *pointer = graph.find(memory);
  if (!pointer)
    return found;
  for (const Target &target : pointer->targets) {
    const Object &object = *target.object;
    const Slot *own =
        graph.findSlot(object, target.offsets, graph.sizeOf(accessed));
    if (!object.shadowed || !own)
      continue;
    found.visible |= object.escapes;
    found.tagged |= object.tagged;
    found.structured |= llvm::any_of(
        object.slots, [](const Slot &slot) { return slot.cell.kinds != 0; });
    for (const Slot *other : own->overlapping) {
      found.floats |= other->activeFloats();
      found.pointers |= (other->cell.kinds & kinds::Pointer) != 0;
      Kinds both = own->cell.kinds | other->cell.kinds;
      found.surelyShared |= (own == other || own->coincides(*other)) &&
                            (both & kinds::Pointer) &&
                            (own->activeFloats() | other->activeFloats());
    }
  }
  return found;
}

SmallVector<int32_t> ActivityAnalysis::shadowObjects(Value memory) const {
  llvm::SmallSetVector<int32_t, 4> numbers;
  for (const Target &target : graph.find(memory)->targets)
    if (target.object->shadowed)
      numbers.insert(
          target.object->escapes || target.object->isExternal()
              ? 0
              : static_cast<int32_t>(target.object->number) *
                    (threadPrivate.contains(target.object) ? -1 : 1));
  return SmallVector<int32_t>(numbers.getArrayRef());
}

bool ActivityAnalysis::holdsShadowedPointer(Value memory) const {
  const Cell *pointer = graph.find(memory);
  return pointer && llvm::any_of(pointer->targets, [&](const Target &target) {
           const Slot *word = graph.findSlot(*target.object, target.offsets, 8);
           return target.object->shadowed && word && word->cell.hasShadow();
         });
}

SmallVector<std::tuple<Value, Value, Operation *>>
ActivityAnalysis::constantsThatMustDiffer() const {
  func::FuncOp root = graph.root;
  DenseMap<const Object *, Value> constants;
  SmallVector<std::pair<Value, const Slot *>> dropped;
  for (Value argument : root.getArguments()) {
    if (!isa<LLVM::LLVMPointerType>(argument.getType()))
      continue;
    const Object *object = graph.find(argument)->targets.front().object;
    if (object->origin != Origin::Constant || object->unaliased)
      continue;
    constants[object] = argument;
    for (const Slot &slot : object->slots)
      if (slot.cell.droppedBy)
        dropped.emplace_back(argument, &slot);
  }
  SmallVector<std::tuple<Value, Value, Operation *>> found;
  DenseSet<std::pair<Value, Value>> seen;
  for (auto [written, slot] : dropped)
    for (const Edge &edge : graph.edges) {
      if (edge.kind != Edge::Load || !edge.to->computedKinds ||
          edge.to->frozen || !graph.mayFollow(slot->cell.droppedBy, edge.op))
        continue;
      for (const Target &target : edge.from->targets)
        if (Value read = constants.lookup(target.object);
            read && read != written &&
            mayOverlap(slot->offsets, slot->cell.size, target.offsets,
                       edge.to->size) &&
            seen.insert({written, read}).second)
          found.emplace_back(written, read, slot->cell.droppedBy);
    }
  return found;
}

bool ActivityAnalysis::mayReceiveFloat(Value memory, Operation *op) const {
  auto overlaps = [&](const Target &target) {
    return llvm::any_of(graph.find(memory)->targets, [&](const Target &own) {
      return own.object == target.object && own.offsets == target.offsets;
    });
  };
  return llvm::any_of(graph.edges, [&](const Edge &edge) {
    return edge.kind == Edge::Store && edge.from->isActive() && edge.op != op &&
           graph.mayFollow(op, edge.op) &&
           llvm::any_of(edge.to->targets, overlaps);
  });
}

bool ActivityAnalysis::allocatesHiddenShadow(Operation *op) const {
  const Cell *cell =
      op->getNumResults() == 1 ? graph.find(op->getResult(0)) : nullptr;
  return cell && llvm::any_of(cell->targets, [&](const Target &target) {
           const Object &object = *target.object;
           return object.site == op && object.isOwn() && object.shadowed &&
                  (!object.escapes || object.origin != Origin::Heap);
         });
}

const Problem *ActivityAnalysis::problem(Operation *op) const {
  auto found = problems.find(op);
  return found == problems.end() ? nullptr : &found->second;
}

const Cell *ActivityAnalysis::activeInput(Operation *op) const {
  for (Value operand : op->getOperands())
    if (const Cell *cell = graph.find(operand); cell && cell->isActive())
      return cell;
  for (Value operand : op->getOperands())
    if (const Cell *cell = graph.find(operand))
      if (const Cell *data = reachableActiveData(*cell))
        return data;
  return nullptr;
}

void ActivityAnalysis::explain(const Cell *cell, Diagnostic &diagnostic) const {
  if (!cell)
    return;
  SmallVector<std::pair<Location, StringRef>> steps;
  for (; cell->source; cell = cell->source) {
    Location where = cell->reason->getLoc();
    if (!where->findInstanceOf<FileLineColLoc>() ||
        (!steps.empty() && steps.back().first == where))
      continue;
    StringRef verb = !cell->type           ? "is stored"
                     : !cell->source->type ? "is loaded"
                                           : "flows on";
    steps.emplace_back(where, verb);
  }

  func::FuncOp root = graph.root;
  for (BlockArgument argument : root.getArguments()) {
    const Cell *input = graph.find(argument);
    auto holds = [&](Object *object) {
      return object->origin == Origin::Duplicated &&
             &object->slots.front().cell == cell;
    };
    if (input == cell || llvm::any_of(reachable(input->targets), holds)) {
      // A front end may have spread one argument over several.
      SmallVector<StringRef> names;
      if (auto listed = root->getAttrOfType<StringAttr>("ad.argument_names"))
        listed.getValue().split(names, ',');
      unsigned number = argument.getArgNumber();
      diagnostic.attachNote(root.getLoc())
          << "the active data starts at argument "
          << (number < names.size() ? ("'" + names[number] + "'").str()
                                    : std::to_string(number + 1))
          << " of '" << sourceName(root) << "'";
      break;
    }
  }
  // The ends of a long chain say the most.
  constexpr size_t shownAtEachEnd = 3;
  for (auto [i, step] : llvm::enumerate(llvm::reverse(steps)))
    if (i < shownAtEachEnd || i + shownAtEachEnd >= steps.size())
      diagnostic.attachNote(step.first) << "it " << step.second << " here";
}
