// Sorts the edges of a flow graph into effects on primal memory.

#include "Analysis/Effects.h"
#include "Rules/KnownFunctions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

void ad::addReachable(ArrayRef<Target> start,
                      llvm::SetVector<Object *> &found) {
  size_t next = found.size();
  for (const Target &target : start)
    found.insert(target.object);
  for (; next < found.size(); ++next)
    for (const Slot &slot : found[next]->slots)
      for (const Target &target : slot.cell.targets)
        found.insert(target.object);
}

template <typename Op>
static Value addressIfPlain(Op op) {
  return op.getVolatile_() ||
                 op.getOrdering() != LLVM::AtomicOrdering::not_atomic
             ? Value()
             : op.getAddr();
}

Value ad::plainAddress(Operation *op) {
  if (auto load = dyn_cast<LLVM::LoadOp>(op))
    return addressIfPlain(load);
  if (auto store = dyn_cast<LLVM::StoreOp>(op))
    return addressIfPlain(store);
  if (isa<memref::LoadOp, memref::StoreOp>(op))
    return op->getOperand(isa<memref::StoreOp>(op) ? 1 : 0);
  return {};
}

/// Whether an op of which nothing else is known promises not to write.
static bool onlyReads(Operation *op, SymbolTable &symbols) {
  auto call = dyn_cast<LLVM::CallOp>(op);
  if (!call)
    return isMemoryEffectFree(op);
  LLVM::MemoryEffectsAttr effects = call.getMemoryEffectsAttr();
  if (!effects && call.getCallee())
    if (auto callee = symbols.lookup<LLVM::LLVMFuncOp>(*call.getCallee()))
      effects = callee.getMemoryEffectsAttr();
  auto reads = [](LLVM::ModRefInfo info) {
    return info == LLVM::ModRefInfo::NoModRef || info == LLVM::ModRefInfo::Ref;
  };
  return effects && reads(effects.getArgMem()) && reads(effects.getOther());
}

static Operation *calleeOf(Operation *op, SymbolTable &symbols) {
  auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
  return name ? symbols.lookup(name.getAttr()) : nullptr;
}

static bool writesUnseen(Operation *call, SymbolTable &symbols) {
  Operation *callee = calleeOf(call, symbols);
  return callee &&
         lookupKnownCallee(callee, call).value_or(KnownFunction()).writesUnseen;
}

Effects::Effects(const ActivityAnalysis &analysis, ArrayRef<Activity> arguments)
    : analysis(analysis), graph(analysis.getGraph()),
      byObject(graph.objects.size() + 1), byPointee(graph.objects.size() + 1) {
  for (const Object &object : graph.objects) {
    // The solver's buffers have a site too, which has no result.
    if (object.isOwn() && object.site->getNumResults() == 1)
      sites.try_emplace(object.site, &object);
    for (const Slot &slot : object.slots)
      for (const Target &target : slot.cell.targets)
        if (auto &known = byPointee[target.object->number];
            known.empty() || known.back() != &object)
          known.push_back(&object);
  }
  func::FuncOp root = graph.root;
  for (auto [argument, activity] : llvm::zip(root.getArguments(), arguments))
    if (activity == Activity::DupNoNeed && isMemoryType(argument.getType()))
      unwanted.insert(graph.find(argument)->targets.front().object);
  collect();
  dropNeedlessStores();
  for (Operation *op : opsUnder(root))
    for (const Effect &effect : of(op))
      for (const Target &target : effect.pointer->targets)
        byObject[target.object->number].push_back(effect);
}

void Effects::collect() {
  for (const Edge &edge : graph.edges) {
    auto add = [&](Effect::Kind kind, const Cell *pointer,
                   int64_t size = Offsets::limit) {
      byOp[edge.op].push_back({kind, edge.op, pointer, size});
    };
    switch (edge.kind) {
    case Edge::Load:
      add(Effect::Read, edge.from, edge.to->size);
      break;
    case Edge::Store:
      add(Effect::Write, edge.to, edge.from->size);
      break;
    case Edge::CopyMemory:
      add(Effect::Read, edge.from, edge.size);
      [[fallthrough]];
    case Edge::Overwrite:
      add(Effect::Write, edge.to, edge.size);
      break;
    case Edge::Free:
      add(edge.size ? Effect::Resize : Effect::Free, edge.to);
      break;
    case Edge::Opaque:
      addReachable(edge.to->targets, exposed);
      add(onlyReads(edge.op, graph.symbols) ? Effect::Inspect : Effect::Change,
          edge.to);
      break;
    case Edge::InactiveWrite:
    case Edge::Custom:
      add(Effect::Change, edge.to);
      break;
    default:
      break;
    }
  }
  for (Operation *op : opsUnder(graph.root))
    if (isLibraryCall(op))
      for (Value operand : op->getOperands())
        if (const Cell *cell = graph.find(operand);
            cell && !cell->targets.empty())
          byOp[op].push_back({writesUnseen(op, graph.symbols) ? Effect::Change
                                                              : Effect::Inspect,
                              op, cell});
}

/// The caller's other memory may be the same, so no read of any may follow.
void Effects::dropNeedlessStores() {
  if (unwanted.empty())
    return;
  DenseMap<const Object *, unsigned> lastRead;
  unsigned lastSharedRead = 0, lastUnseenRead = 0;
  auto note = [&](unsigned &last, Operation *op) {
    last = std::max(last, graph.span(op).last);
  };
  for (Operation *op : opsUnder(graph.root)) {
    // An unwinding path may read anything too, but then no result counts.
    if (graph.opaqueOps.contains(op) || graph.customCalls.contains(op))
      note(lastUnseenRead, op);
    for (const Effect &effect : of(op)) {
      if (effect.kind >= Effect::Inspect ||
          (effect.kind == Effect::Read && effect.pointer->targets.empty()))
        note(lastUnseenRead, op);
      for (const Target &target : effect.pointer->targets)
        if (effect.kind == Effect::Read && !target.object->isOwn()) {
          note(lastRead[target.object], op);
          if (!target.object->unaliased && !target.object->readOnly)
            note(lastSharedRead, op);
        }
    }
  }
  for (auto &[op, effects] : byOp) {
    if (!plainAddress(op) || op->getNumResults() ||
        !isFloatLike(op->getOperand(0).getType()))
      continue;
    unsigned moment = graph.span(op).first;
    ArrayRef<Target> targets = effects.front().pointer->targets;
    auto isUnread = [&](const Target &target) {
      return isUnwanted(*target.object) &&
             lastRead.lookup(target.object) < moment &&
             (target.object->unaliased || lastSharedRead < moment);
    };
    if (lastUnseenRead < moment && !targets.empty() &&
        llvm::all_of(targets, isUnread)) {
      needless.insert(op);
      effects.clear();
    }
  }
}

ArrayRef<Effect> Effects::of(Operation *op) const {
  auto found = byOp.find(op);
  return found == byOp.end() ? ArrayRef<Effect>() : found->second;
}

bool Effects::writesAnywhere(Operation *op) const {
  return graph.customCalls.contains(op) ||
         (graph.opaqueOps.contains(op) && !onlyReads(op, graph.symbols));
}

bool Effects::isLibraryCall(Operation *op) const {
  if (!isa<CallOpInterface>(op) || graph.callees.contains(op) ||
      sites.contains(op))
    return false;
  if (llvm::any_of(of(op), [](const Effect &effect) {
        return effect.kind == Effect::Free;
      }))
    return false;
  Operation *callee = calleeOf(op, graph.symbols);
  if (!callee || graph.opaqueOps.contains(op))
    return true;
  auto like = callee->getAttrOfType<StringAttr>(attr::like);
  return !isQuietCall(op) &&
         !lookupMathFunction(like ? like : SymbolTable::getSymbolName(callee),
                             op);
}

bool Effects::isQuietCall(Operation *op) const {
  Operation *callee = calleeOf(op, graph.symbols);
  return callee && !graph.callees.contains(op) &&
         lookupKnownCallee(callee, op).value_or(KnownFunction()).isQuiet;
}

bool Effects::isCollected(const Object &object) const {
  Operation *callee = object.origin == Origin::Heap
                          ? calleeOf(object.site, graph.symbols)
                          : nullptr;
  return callee &&
         lookupKnownCallee(callee, object.site).value_or(KnownFunction()).keep;
}

/// A block that is never freed may be a garbage collector's.
bool Effects::hasKnownEnd(const Object &object) const {
  return object.origin == Origin::Stack ||
         (object.origin == Origin::Heap &&
          llvm::any_of(on(object), [](const Effect &effect) {
            return effect.kind == Effect::Free;
          }));
}

bool Effects::canLast(const Object &object) const {
  // Only the functions that are differentiated are given the tape.
  auto hasTape = [&](Operation *op) {
    return analysis.isInvolved(op->getParentOfType<func::FuncOp>());
  };
  if (!hasKnownEnd(object))
    return false;
  if (object.origin == Origin::Stack)
    return isa<LLVM::AllocaOp, memref::AllocaOp>(object.site) &&
           hasTape(object.site);
  // A user's own deallocator may count on the order of its calls.
  return llvm::all_of(on(object), [&](const Effect &effect) {
    if (effect.kind != Effect::Free)
      return effect.kind != Effect::Resize;
    Operation *callee = calleeOf(effect.op, graph.symbols);
    return hasTape(effect.op) && effect.op->getNumResults() == 0 &&
           (callee ? !callee->hasAttr(attr::like)
                   : isa<memref::DeallocOp>(effect.op));
  });
}

llvm::SetVector<Operation *> Effects::opsUnder(Operation *owner) const {
  llvm::SetVector<Operation *> owners, found;
  owners.insert(owner);
  for (size_t i = 0; i < owners.size(); ++i)
    for (Region &region : owners[i]->getRegions())
      region.walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (analysis.isDormant(op->getBlock()) || !found.insert(op) ||
            isa<GuardOp>(op))
          return WalkResult::skip();
        if (func::FuncOp callee = graph.callees.lookup(op))
          owners.insert(callee);
        return WalkResult::advance();
      });
  return found;
}
