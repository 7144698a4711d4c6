// Compares each load with the writes that may follow it: by their objects, by
// their fields, and at last by their indices.

#include "Analysis/Reloads.h"
#include "Parallel/Ops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

/// The later writes that one load is compared with.
constexpr size_t maxComparisons = 24;

Writes::Writes(const Effects &effects, Prover &prover, Operation *scope)
    : effects(effects), prover(prover), scope(scope),
      spans(effects.graph.numberOpsIn(scope)) {
  // A pointer of unknown origin may lead to any of the caller's memory.
  const Object unknown{0, Origin::Foreign};
  SmallVector<const Effect *> changes;
  for (Operation *op : effects.opsUnder(scope)) {
    if (effects.writesAnywhere(op))
      add(unknown, op, nullptr);
    for (const Effect &effect : effects.of(op)) {
      if (effect.kind == Effect::Change)
        changes.push_back(&effect);
      if (effect.kind == Effect::Read || effect.kind >= Effect::Inspect)
        continue;
      for (const Target &target : effect.pointer->targets)
        if (effect.kind != Effect::Free || !target.object->isOwn() ||
            !isa<func::FuncOp>(scope))
          add(*target.object, op,
              effect.kind == Effect::Write ? &effect : nullptr);
      if (effect.pointer->targets.empty() && effect.kind == Effect::Write)
        add(unknown, op, nullptr);
    }
  }
  byObject.erase(&unknown);
  auto isLater = [&](const Effect *left, const Effect *right) {
    return spans.lookup(left->op).last > spans.lookup(right->op).last;
  };
  // Latest first, so that each object is visited once.
  llvm::sort(changes, isLater);
  llvm::SetVector<Object *> changed;
  for (const Effect *effect : changes) {
    size_t known = changed.size();
    addReachable(effect->pointer->targets, changed);
    for (Object *object : changed.getArrayRef().drop_front(known))
      add(*object, effect->op, nullptr);
  }
  for (auto &[object, list] : byObject)
    llvm::sort(list.known, isLater);
  llvm::sort(external.known, isLater);
  llvm::sort(globals.known, isLater);
}

void Writes::add(const Object &object, Operation *op, const Effect *known) {
  auto addTo = [&](List &list) {
    if (known)
      list.known.push_back(known);
    else
      list.barrier = std::max(list.barrier, spans.lookup(op).last);
  };
  addTo(byObject[&object]);
  if (object.origin == Origin::Foreign)
    foreign.barrier = std::max(foreign.barrier, spans.lookup(op).last);
  else if (object.isOwn() && effects.isExposed(object))
    exposed.barrier = std::max(exposed.barrier, spans.lookup(op).last);
  if (object.isExternal() && !object.unaliased)
    addTo(external);
  else if (object.origin == Origin::Global)
    addTo(globals);
}

static bool isLoop(Operation *op) { return isa<scf::ForOp, scf::WhileOp>(op); }

static bool isDefinedIn(Value value, Operation *op) {
  return value && op->isAncestor(value.getParentBlock()->getParentOp());
}

/// With `loop`, the write is in a later iteration of it, or else in any.
bool Writes::canMeet(Operation *read, const Extent &early, Operation *write,
                     const Extent &late, Operation *loop, When when) const {
  auto later = [&](const Polynomial &now) {
    return now.replace([&](Polynomial::Symbol symbol) {
      Value value = symbol.getPointer();
      return Polynomial({value, loop && isDefinedIn(value, loop)});
    });
  };
  Inequalities facts = prover.factsAt(read->getBlock());
  for (const Polynomial &fact : prover.factsAt(write->getBlock()))
    if (Polynomial then = later(fact); !llvm::is_contained(facts, then))
      facts.push_back(then);
  if (auto counted = dyn_cast_or_null<scf::ForOp>(loop);
      counted && !counted.getUnsignedCmp() && when == When::Later) {
    Polynomial counter({counted.getInductionVar(), false});
    facts.push_back(later(counter) - counter - 1);
  }
  facts.push_back(later(late.end) - early.start - 1);
  facts.push_back(early.end - later(late.start) - 1);
  return !prover.contradict(facts);
}

/// Whether `write` touches none of the bytes of `read` when it runs after it.
bool Writes::staysClear(Operation *read, Operation *write) const {
  SmallVector<Operation *> shared;
  Operation *common = nullptr;
  bool repeats = false;
  for (Operation *above = read->getParentOp();; above = above->getParentOp()) {
    bool holdsBoth = above->isAncestor(write);
    if (holdsBoth && !common)
      common = above;
    if (above == scope)
      break;
    if (isa<func::FuncOp>(above) || isParallel(above) ||
        !isa<scf::SCFDialect>(above->getDialect()))
      return false;
    repeats |= isLoop(above);
    if (holdsBoth && isLoop(above))
      shared.push_back(above);
  }
  // One value on the tape costs less than the proof.
  if (!common || !repeats || !plainAddress(read))
    return false;
  std::optional<Extent> early = prover.extentOf(read, false);
  std::optional<Extent> late = prover.extentOf(write, true);
  if (!early || !late || early->base != late->base ||
      (!shared.empty() && isDefinedIn(early->base, shared.back())))
    return false;

  auto meetsIn = [&](Operation *loop) {
    return canMeet(read, *early, write, *late, loop, When::Later);
  };
  Block &block = *llvm::find_if(common->getRegions(), [&](Region &region) {
                    return region.isAncestor(read->getParentRegion());
                  })->begin();
  Operation *second = block.findAncestorOpInBlock(*write);
  bool follows =
      !second || block.findAncestorOpInBlock(*read)->isBeforeInBlock(second);
  return !(follows && meetsIn(nullptr)) && llvm::none_of(shared, meetsIn);
}

/// The values that a loop or branch passes on as `value`, or none.
static SmallVector<Value, 2> sourcesOf(Value value) {
  auto result = dyn_cast<OpResult>(value);
  Operation *owner =
      result ? result.getOwner() : value.getParentBlock()->getParentOp();
  unsigned i = result ? result.getResultNumber()
                      : cast<BlockArgument>(value).getArgNumber();
  if (auto choice = dyn_cast<scf::IfOp>(owner))
    return {choice.thenYield().getOperand(i), choice.elseYield().getOperand(i)};
  if (auto loop = dyn_cast<scf::ForOp>(owner)) {
    i -= !result;
    return {loop.getInitArgs()[i], loop.getYieldedValues()[i]};
  }
  if (auto loop = dyn_cast<scf::WhileOp>(owner))
    return {loop.getInits()[i], loop.getConditionOp().getArgs()[i]};
  return {};
}

/// Whether two pointers lead to different blocks of ours, as buffers do that a
/// loop swaps: by induction over the loops and branches that carry both.
static bool areDifferentBlocks(Value left, Value right,
                               const FlowGraph &graph) {
  auto isOwn = [](const Target &target) { return target.object->isOwn(); };
  llvm::SetVector<std::pair<Value, Value>> pairs;
  pairs.insert({left, right});
  for (size_t i = 0; i < pairs.size(); ++i) {
    auto [first, second] = pairs[i];
    const Cell *one = graph.find(first), *other = graph.find(second);
    if (i == maxComparisons || !one || !other || one->targets.empty() ||
        other->targets.empty() || !llvm::all_of(one->targets, isOwn) ||
        !llvm::all_of(other->targets, isOwn))
      return false;
    auto isShared = [&](const Target &target) {
      return llvm::any_of(other->targets, [&](const Target &each) {
        return each.object == target.object;
      });
    };
    if (llvm::none_of(one->targets, isShared))
      continue;
    SmallVector<Value, 2> sources = sourcesOf(first);
    if (sources.empty() || first.getDefiningOp() != second.getDefiningOp() ||
        first.getParentBlock() != second.getParentBlock())
      return false;
    for (auto [from, with] : llvm::zip(sources, sourcesOf(second)))
      pairs.insert({from, with});
  }
  return true;
}

/// Whether `write` touches none of the bytes of `read`, in any two iterations.
bool Writes::neverMeets(Operation *read, Operation *write) const {
  if (!scope->isAncestor(write))
    return false;
  std::optional<Extent> early = prover.extentOf(read, false);
  std::optional<Extent> late = prover.extentOf(write, true);
  if (!early || !late || isDefinedIn(early->base, scope) ||
      isDefinedIn(late->base, scope))
    return false;
  return early->base == late->base
             ? !canMeet(read, *early, write, *late, scope, When::Ever)
             : areDifferentBlocks(early->base, late->base, effects.graph);
}

bool Writes::misses(const List &list, const Target &target, Operation *read,
                    bool isSameObject, When when) const {
  unsigned moment = when == When::Ever ? 0 : spans.lookup(read).first;
  if (list.barrier > moment)
    return false;
  int64_t size =
      plainAddress(read) ? effects.of(read).front().size : Offsets::limit;
  for (auto [count, write] : llvm::enumerate(list.known)) {
    if (spans.lookup(write->op).last <= moment)
      break;
    if (count == maxComparisons)
      return false;
    // One object may stand for several blocks that the caller links, and these
    // may overlap in any way.
    auto isOtherField = [&](const Target &written) {
      return written.object != target.object
                 ? isSameObject
                 : !target.object->parent && size != Offsets::limit &&
                       !mayOverlap(target.offsets, size, written.offsets,
                                   write->size);
    };
    bool isPlain = plainAddress(write->op) && plainAddress(read) &&
                   isa<LLVM::LoadOp>(read) && isa<LLVM::StoreOp>(write->op);
    if (!(isPlain && llvm::all_of(write->pointer->targets, isOtherField)) &&
        !(when == When::Ever ? neverMeets(read, write->op)
                             : staysClear(read, write->op)))
      return false;
  }
  return true;
}

bool Writes::spare(Operation *read, Value memory) const {
  return spare(read, memory, When::Later);
}

bool Writes::avoid(Operation *load) const {
  return spare(load, plainAddress(load), When::Ever);
}

bool Writes::spare(Operation *read, Value memory, When when) const {
  const Cell *pointer = effects.graph.find(memory);
  if (!pointer || pointer->targets.empty())
    return false;
  return llvm::all_of(pointer->targets, [&](const Target &target) {
    const Object &object = *target.object;
    if (object.readOnly)
      return true;
    // Library state, such as errno, changes without a write that we see.
    if (object.origin == Origin::Foreign && !object.parent)
      return false;
    if (object.isOwn() && effects.isExposed(object) &&
        !misses(foreign, target, read, false, when))
      return false;
    if (object.origin == Origin::Foreign &&
        !misses(exposed, target, read, false, when))
      return false;
    bool isShared = !object.isOwn() && !object.unaliased;
    if (isShared && !misses(external, target, read, false, when))
      return false;
    if (isShared && object.origin != Origin::Global)
      return misses(globals, target, read, false, when);
    auto own = byObject.find(&object);
    return own == byObject.end() ||
           misses(own->second, target, read, true, when);
  });
}

Reloads::Reloads(const Effects &effects, Prover &prover)
    : effects(effects), prover(prover),
      whole(effects, prover, effects.graph.root) {}

bool Reloads::isUnchanged(Operation *read, Value memory) const {
  const Cell *pointer = effects.graph.find(memory);
  return pointer &&
         llvm::none_of(
             pointer->targets,
             [](const Target &each) { return each.object->isOwn(); }) &&
         whole.spare(read, memory);
}

bool Reloads::lastsCheaply(const Object &object) const {
  auto runsOnce = [&](Operation *op) {
    return effects.graph.span(op).first == effects.graph.span(op).last;
  };
  auto [known, isNew] = cheap.try_emplace(&object);
  if (isNew)
    known->second = runsOnce(object.site) && effects.canLast(object) &&
                    llvm::all_of(effects.on(object), [&](const Effect &effect) {
                      return effect.kind != Effect::Free || runsOnce(effect.op);
                    });
  return known->second;
}

std::optional<SmallVector<int32_t>>
Reloads::findLasting(Operation *load) const {
  Value memory = plainAddress(load);
  SmallVector<int32_t> lasting;
  for (const Target &target : effects.graph.find(memory)->targets)
    if (target.object->isOwn()) {
      if (!lastsCheaply(*target.object))
        return std::nullopt;
      lasting.push_back(static_cast<int32_t>(target.object->number));
    }
  return whole.spare(load, memory) ? std::optional(lasting) : std::nullopt;
}

bool Reloads::isSteady(Operation *load, Operation *loop) {
  Value memory = plainAddress(load);
  for (const Target &target : effects.graph.find(memory)->targets) {
    const Object &object = *target.object;
    if (object.isOwn() && !effects.hasKnownEnd(object))
      return false;
    if (object.origin == Origin::Stack &&
        (loop->isAncestor(object.site) ||
         !effects.graph.root->isAncestor(object.site)))
      return false;
  }
  std::unique_ptr<Writes> &writes = iterations[loop];
  if (!writes)
    writes = std::make_unique<Writes>(effects, prover, loop);
  return writes->spare(load, memory);
}
