// Finds the memory that is private to each iteration of a loop: because the
// iteration allocates it, or because it writes each byte before it reads it.

#include "Analysis/Iterations.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

/// The accesses of one object that are looked at.
constexpr size_t maxAccesses = 96;

namespace {
/// Bytes that have been written if some conditions hold.
struct Written {
  Extent extent;
  /// That loops ran, and that branches went one way.
  Inequalities lengths;
  SmallVector<std::pair<Value, bool>> branches;
};
} // namespace

/// What `write` has written once its ancestor `top` has run.
static std::optional<Written> widen(Operation *write, Operation *top,
                                    Prover &prover) {
  std::optional<Extent> first = prover.extentOf(write, true);
  if (!first)
    return std::nullopt;
  Written all{*first};
  auto &[base, start, end] = all.extent;
  for (Operation *op = write; op != top; op = op->getParentOp()) {
    Operation *owner = op->getParentOp();
    if (auto choice = dyn_cast<scf::IfOp>(owner)) {
      all.branches.emplace_back(choice.getCondition(),
                                op->getBlock() == choice.thenBlock());
      continue;
    }
    auto loop = dyn_cast<scf::ForOp>(owner);
    if (!loop || loop.getUnsignedCmp() ||
        !matchPattern(loop.getStep(), m_One()))
      return std::nullopt;
    Value counter = loop.getInductionVar();
    Polynomial lower = prover.valueAt(loop.getLowerBound(), loop->getBlock());
    Polynomial last =
        prover.valueAt(loop.getUpperBound(), loop->getBlock()) - 1;
    Polynomial length = end - start;
    Polynomial stride =
        start.with(counter, Polynomial({counter, false}) + 1) - start;
    auto isCounter = [&](Value value) { return value == counter; };
    bool rises = stride == length;
    if (length.mentions(isCounter) || (!rises && stride != length * -1) ||
        llvm::any_of(all.lengths, [&](const Polynomial &each) {
          return each.mentions(isCounter);
        }))
      return std::nullopt;
    start = start.with(counter, rises ? lower : last);
    end = end.with(counter, rises ? last : lower);
    all.lengths.push_back(last - lower);
  }

  auto isInside = [&](Value value) {
    return value && top != write &&
           top->isAncestor(value.getParentBlock()->getParentOp());
  };
  // A test inside a loop may go both ways.
  auto varies = [&](std::pair<Value, bool> branch) {
    for (Operation *above = branch.first.getParentBlock()->getParentOp();
         top->isAncestor(above); above = above->getParentOp())
      if (!isa<scf::IfOp>(above))
        return true;
    return false;
  };
  if (start.mentions(isInside) || end.mentions(isInside) ||
      llvm::any_of(all.branches, varies) ||
      llvm::any_of(all.lengths, [&](const Polynomial &each) {
        return each.mentions(isInside);
      }))
    return std::nullopt;
  return all;
}

/// Whether `byte` is in one of `parts`, given the facts.
static bool isAmong(const Polynomial &byte, ArrayRef<Written> parts,
                    const Inequalities &facts, Block *block, Prover &prover) {
  if (prover.contradict(facts))
    return true;
  auto plus = [&](ArrayRef<Polynomial> more) {
    Inequalities all = facts;
    llvm::append_range(all, more);
    return all;
  };
  for (; !parts.empty(); parts = parts.drop_front()) {
    const Written &part = parts.front();
    const auto &[base, start, end] = part.extent;
    Inequalities inside = plus({byte - start, end - byte - 1});
    auto ran = [&](const Polynomial &each) {
      return prover.imply(inside, each);
    };
    auto went = [&](const auto &branch) {
      return prover.decide(inside, branch.first, branch.second, block);
    };
    if (!prover.contradict(inside) && llvm::all_of(part.lengths, ran) &&
        llvm::all_of(part.branches, went))
      return isAmong(byte, parts.drop_front(), plus(start - byte - 1), block,
                     prover) &&
             isAmong(byte, parts.drop_front(), plus(byte - end), block, prover);
  }
  return false;
}

bool Iterations::isCovered(Operation *read, const Object &object) {
  std::optional<Extent> wanted = prover.extentOf(read, false);
  if (!wanted)
    return false;
  std::vector<Written> parts;
  for (const Effect &write : effects.on(object)) {
    if (write.kind != Effect::Write || !ops.contains(write.op))
      continue;
    for (Operation *op = read; op != loop && !isa<func::FuncOp>(op);
         op = op->getParentOp()) {
      Operation *top = op->getBlock()->findAncestorOpInBlock(*write.op);
      if (!top)
        continue;
      if (top->isBeforeInBlock(op))
        if (std::optional<Written> part = widen(write.op, top, prover);
            part && part->extent.base == wanted->base)
          parts.push_back(*part);
      break;
    }
  }
  Polynomial byte({Value(), false});
  Inequalities facts = prover.factsAt(read->getBlock());
  facts.append({byte - wanted->start, wanted->end - byte - 1});
  return !parts.empty() &&
         isAmong(byte, parts, facts, read->getBlock(), prover);
}

bool Iterations::isOverwritten(const Object &object) {
  if (auto known = overwritten.find(&object); known != overwritten.end())
    return known->second;
  ArrayRef<Effect> all = effects.on(object);
  bool isPrivate = (object.isOwn() || object.origin == Origin::Global) &&
                   !object.escapes && !object.isFoundByPointer;
  return overwritten[&object] = isPrivate && all.size() <= maxAccesses &&
                                llvm::all_of(all, [&](const Effect &effect) {
                                  return !ops.contains(effect.op) ||
                                         effect.kind == Effect::Write ||
                                         (effect.kind == Effect::Read &&
                                          isCovered(effect.op, object));
                                });
}

void Iterations::findLocal() {
  local.insert_range(allocated);
  llvm::SetVector<Value> crossing(loop->operand_begin(), loop->operand_end());
  crossing.insert_range(loop->getResults());
  getUsedValuesDefinedAbove(loop->getRegions(), crossing);
  for (Value value : crossing)
    if (const Cell *cell = effects.graph.find(value))
      for (const Target &target : cell->targets)
        local.erase(target.object);

  // A callee's frame ends with the call, whoever else calls it too.
  auto isInCallee = [&](const Object &object) {
    return object.origin == Origin::Stack && !loop->isAncestor(object.site);
  };
  auto isShared = [&](const Object &object) {
    return object.escapes ||
           llvm::any_of(effects.on(object),
                        [&](const Effect &effect) {
                          return !ops.contains(effect.op);
                        }) ||
           llvm::any_of(effects.holders(object), [&](const Object *holder) {
             return !isLocal(*holder) &&
                    (llvm::is_contained(allocated, holder) ||
                     !isOverwritten(*holder));
           });
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (const Object *object : allocated)
      if (isLocal(*object) && !isInCallee(*object) && isShared(*object))
        changed = local.erase(object);
  }
}

Iterations::Iterations(const Effects &effects, Prover &prover, Operation *loop)
    : effects(effects), loop(loop), ops(effects.opsUnder(loop)),
      prover(prover) {
  for (Operation *op : ops)
    if (const Object *object = effects.allocatedBy(op))
      allocated.push_back(object);
  // In a recursion through the loop, one site stands for inner and outer
  // memory.
  if (!ops.contains(loop))
    findLocal();
}

std::optional<SmallVector<int32_t>> Iterations::findScratch() {
  // A collector may know what the loop carries by the frame of its body.
  if (llvm::any_of(loop->getResultTypes(), isMemoryType) &&
      llvm::any_of(ops, [&](Operation *op) { return effects.isQuietCall(op); }))
    return std::nullopt;
  llvm::SetVector<const Object *> found;
  for (const Object *object : allocated) {
    if (!isLocal(*object) &&
        (object->shadowed || object->origin != Origin::Heap ||
         effects.isCollected(*object)))
      return std::nullopt;
    if (object->shadowed)
      found.insert(object);
  }
  for (Operation *op : ops)
    for (const Effect &effect : effects.of(op))
      for (const Target &target : effect.pointer->targets) {
        const Object &object = *target.object;
        if (!object.shadowed || isLocal(object))
          continue;
        if (effect.kind == Effect::Free || effect.kind == Effect::Resize)
          return std::nullopt;
        if (effect.kind == Effect::Write && isOverwritten(object))
          found.insert(&object);
      }
  return llvm::map_to_vector(found, [](const Object *object) {
    return static_cast<int32_t>(object->number);
  });
}
