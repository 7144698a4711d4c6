// Turns a graph of two-way branches into `scf.if` and `scf.while`.
//
// Code is emitted in one pass, which tracks the blocks that control may go to
// next, each under a flag. A block is emitted once all of its forward edges
// have been seen. Upstream's `transformCFGToSCF` takes time quadratic in the
// number of branches, and nests without bound.

#include "Conversion/Limits.h"
#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::structure;

/// Branches nest this deep, and then follow one another under flags, so that
/// the stages that recurse over regions have a bounded stack.
static constexpr unsigned maxNesting = 32;

namespace {
/// An `i1` value or its negation. Without a value it is true.
struct Flag {
  Value value;
  bool negated = false;
};

/// The edges seen so far to a block that is yet to be emitted.
struct Jump {
  Flag taken;
  SmallVector<Value> values;
  unsigned edges = 1;
};

/// Where control may go next. Exactly one flag is true, so that of a lone jump
/// is never read.
using Jumps = llvm::MapVector<Block *, Jump>;

/// A detached block under construction, and the jumps that leave it.
struct Arm {
  explicit Arm(Jumps jumps) : jumps(std::move(jumps)) {}

  bool defines(Value value) const { return value.getParentBlock() == block; }
  bool hasOneWayOut() const { return jumps.size() == 1 && !isPartial; }
  SmallVector<Value> findEscapingValues() const;
  Value materialize(Block *target, Location loc) const;

  Block *block = new Block;
  Jumps jumps;
  /// Whether the arm may also leave by jumps that are not listed.
  bool isPartial = false;
};

class Lifter {
public:
  Lifter(Region &region, Block *exit) : forest(region), exit(exit) {}

  /// Emits blocks of `loop` at the end of `into` while one is ready. With one
  /// level left it emits a single block or inner loop; with none, nothing.
  void emitScope(Block *into, Jumps &jumps, Block *loop, unsigned levels);

  bool liesTooDeep(Block &block) const {
    unsigned depth = 0;
    for (Block *loop = &block; loop && forest.isHeader(loop);
         loop = forest.getEnclosingLoop(loop))
      ++depth;
    return depth > maxLoopNesting;
  }

private:
  bool isReady(Block *block, const Jump &jump, Block *loop);
  Jumps emitBlock(Block *into, Block *block, ValueRange values, Block *loop,
                  unsigned levels);
  Jumps emitLoop(Block *into, Block *header, ValueRange values,
                 unsigned levels);
  void emitConditional(Block *into, Block *block, const Jump &jump,
                       Jumps &others, Block *loop, unsigned levels);

  LoopForest forest;
  Block *exit;
  DenseMap<Block *, unsigned> forwardEdges;
};

/// Builds the `scf.if` of two arms, and the jumps that leave it.
class Join {
public:
  Join(Location loc, Flag condition, Arm &onTrue, Arm &onFalse)
      : loc(loc), condition(condition.value),
        thenArm(condition.negated ? onFalse : onTrue),
        elseArm(condition.negated ? onTrue : onFalse) {}

  Jumps build(Block *into);

private:
  /// A value of the then arm and one of the else arm. Null is undefined.
  using Choice = std::pair<Value, Value>;

  void choose(Value &merged, Choice choice);
  void merge(Block *target, Jump &merged);
  Operation *createIf(Block *into);

  Location loc;
  Value condition;
  Arm &thenArm, &elseArm;
  /// Each result of the `scf.if`, and the places that are to hold it.
  llvm::MapVector<Choice, SmallVector<Value *>> results;
};
} // namespace

static Jumps jumpTo(Block *target, ValueRange values, unsigned edges = 1) {
  Jumps jumps;
  jumps[target] = {Flag(), llvm::to_vector(values), edges};
  return jumps;
}

/// The values of the arm that blocks yet to be emitted use.
SmallVector<Value> Arm::findEscapingValues() const {
  SmallVector<Value> escaping;
  auto check = [&](ValueRange values) {
    for (Value value : values)
      if (llvm::any_of(value.getUsers(), [&](Operation *user) {
            return !block->findAncestorOpInBlock(*user);
          }))
        escaping.push_back(value);
  };
  check(block->getArguments());
  for (Operation &op : *block)
    check(op.getResults());
  return escaping;
}

/// Whether the arm goes on to `target`, as a value at its end.
Value Arm::materialize(Block *target, Location loc) const {
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(block);
  const auto *found = jumps.find(target);
  if (found == jumps.end() || hasOneWayOut())
    return createBool(builder, loc, found != jumps.end());
  Flag flag = found->second.taken;
  return flag.negated ? createNot(builder, loc, flag.value) : flag.value;
}

static void replaceUsesOutside(Operation *op, Value from, Value to) {
  from.replaceUsesWithIf(
      to, [&](OpOperand &use) { return !op->isAncestor(use.getOwner()); });
}

void Join::choose(Value &merged, Choice choice) {
  auto [first, second] = choice;
  if (!second && !thenArm.defines(first))
    merged = first;
  else if (first == second || (!first && !elseArm.defines(second)))
    merged = second;
  else
    results[choice].push_back(&merged);
}

void Join::merge(Block *target, Jump &merged) {
  auto find = [&](Arm &arm) {
    auto *found = arm.jumps.find(target);
    return found == arm.jumps.end() ? nullptr : &found->second;
  };
  Jump *first = find(thenArm), *second = find(elseArm);
  merged.edges = (first ? first->edges : 0) + (second ? second->edges : 0);
  merged.values.resize(target->getNumArguments());
  for (auto [i, value] : llvm::enumerate(merged.values))
    choose(value, {first ? first->values[i] : Value(),
                   second ? second->values[i] : Value()});

  if (!(first && second) && (first ? thenArm : elseArm).hasOneWayOut())
    merged.taken = {condition, /*negated=*/!first};
  else
    choose(merged.taken.value, {thenArm.materialize(target, loc),
                                elseArm.materialize(target, loc)});
}

Operation *Join::createIf(Block *into) {
  OpBuilder builder(loc.getContext());
  SmallVector<Type> types;
  for (auto [first, second] : llvm::make_first_range(results))
    types.push_back((first ? first : second).getType());
  builder.setInsertionPointToEnd(into);
  auto op = scf::IfOp::create(builder, loc, types, condition,
                              /*addThenBlock=*/false, /*addElseBlock=*/false);
  op.getThenRegion().push_back(thenArm.block);
  op.getElseRegion().push_back(elseArm.block);
  for (Arm *arm : {&thenArm, &elseArm}) {
    builder.setInsertionPointToEnd(arm->block);
    SmallVector<Value> values;
    for (auto [choice, type] :
         llvm::zip(llvm::make_first_range(results), types)) {
      Value value = arm == &thenArm ? choice.first : choice.second;
      values.push_back(value ? value : createPoison(builder, loc, type));
    }
    scf::YieldOp::create(builder, loc, values);
  }
  return op;
}

Jumps Join::build(Block *into) {
  Jumps merged;
  for (Arm *arm : {&thenArm, &elseArm})
    for (Block *target : llvm::make_first_range(arm->jumps))
      merged[target];
  for (auto &[target, jump] : merged)
    merge(target, jump);

  SmallVector<Value> escaping = thenArm.findEscapingValues();
  llvm::append_range(escaping, elseArm.findEscapingValues());
  SmallVector<Value> exported(escaping.size());
  for (auto [value, result] : llvm::zip(escaping, exported))
    choose(result,
           thenArm.defines(value) ? Choice(value, {}) : Choice({}, value));

  Operation *op = createIf(into);
  for (auto [entry, result] : llvm::zip(results, op->getResults()))
    for (Value *place : entry.second)
      *place = result;
  for (auto [value, result] : llvm::zip(escaping, exported))
    replaceUsesOutside(op, value, result);
  return merged;
}

bool Lifter::isReady(Block *block, const Jump &jump, Block *loop) {
  if (block == exit || forest.getEnclosingLoop(block) != loop)
    return false;
  auto [count, isNew] = forwardEdges.try_emplace(block);
  if (isNew)
    count->second = forest.countForwardEdges(block);
  return jump.edges == count->second;
}

Jumps Lifter::emitBlock(Block *into, Block *block, ValueRange values,
                        Block *loop, unsigned levels) {
  for (auto [argument, value] : llvm::zip(block->getArguments(), values))
    argument.replaceAllUsesWith(value);
  Operation *end = &block->back();
  into->getOperations().splice(into->end(), block->getOperations(),
                               block->begin(), end->getIterator());
  // The branch keeps its successors, so that edges can still be counted.
  SmallVector<Value> operands(end->getOperands());
  for (OpOperand &operand : end->getOpOperands())
    operand.drop();
  if (isa<cf::BranchOp>(end))
    return jumpTo(end->getSuccessor(0), operands);

  Block *trueTarget = end->getSuccessor(0);
  ArrayRef<Value> passed = ArrayRef(operands).drop_front();
  Arm onTrue(
      jumpTo(trueTarget, passed.take_front(trueTarget->getNumArguments())));
  Arm onFalse(jumpTo(end->getSuccessor(1),
                     passed.drop_front(trueTarget->getNumArguments())));
  emitScope(onTrue.block, onTrue.jumps, loop, levels - 1);
  emitScope(onFalse.block, onFalse.jumps, loop, levels - 1);
  return Join(end->getLoc(), {operands.front()}, onTrue, onFalse).build(into);
}

/// If a loop repeats on the else side of its last `scf.if`, swaps the sides, so
/// that `while (c)` looks the same whichever way its test was written.
static void alignLastBranch(Flag flag, Value repeats) {
  Operation *negation = repeats.getDefiningOp();
  if (!flag.negated || !isa<arith::CmpIOp, LLVM::ICmpOp>(negation))
    return;
  auto branch = dyn_cast_or_null<scf::IfOp>(negation->getPrevNode());
  if (!branch || branch.getCondition() != flag.value)
    return;
  negation->moveBefore(branch);
  branch.getConditionMutable().assign(repeats);
  branch.thenBlock()->moveBefore(&branch.getElseRegion(),
                                 branch.getElseRegion().end());
  branch.getElseRegion().front().moveBefore(&branch.getThenRegion(),
                                            branch.getThenRegion().end());
}

Jumps Lifter::emitLoop(Block *into, Block *header, ValueRange values,
                       unsigned levels) {
  // The branch that closes a loop has the line of its `for` or `while`.
  Location loc = header->back().getLoc();
  for (Block *latch : header->getPredecessors())
    if (latch == header || forest.getEnclosingLoop(latch) == header)
      loc = latch->back().getLoc();
  Arm body({});
  for (BlockArgument argument : header->getArguments())
    body.block->addArgument(argument.getType(), argument.getLoc());
  // The whole body must be emitted, however deep the loop lies.
  levels = std::max(levels - 1, 2u);
  body.jumps =
      emitBlock(body.block, header, body.block->getArguments(), header, levels);
  emitScope(body.block, body.jumps, header, levels);

  Value repeats = body.materialize(header, loc);
  alignLastBranch(body.jumps[header].taken, repeats);
  SmallVector<Value> inits(values), next = body.jumps[header].values;
  Jumps exits = std::move(body.jumps);
  exits.erase(header);

  // What leaves the loop is carried, unless it is already.
  OpBuilder builder(loc.getContext());
  builder.setInsertionPointToEnd(into);
  DenseMap<Value, unsigned> slots;
  for (auto [i, value] : llvm::enumerate(next))
    slots.try_emplace(value, i);
  SmallVector<Value> escaping = body.findEscapingValues();
  SmallVector<Value> exported = escaping;
  SmallVector<Value *> places(llvm::make_pointer_range(exported));
  for (Jump &jump : llvm::make_second_range(exits)) {
    llvm::append_range(places, llvm::make_pointer_range(jump.values));
    if (exits.size() > 1)
      places.push_back(&jump.taken.value);
  }
  llvm::erase_if(places, [&](Value *place) { return !body.defines(*place); });
  for (Value value : llvm::make_pointee_range(places)) {
    if (!slots.try_emplace(value, next.size()).second)
      continue;
    next.push_back(value);
    inits.push_back(createPoison(builder, loc, value.getType()));
    body.block->addArgument(value.getType(), value.getLoc());
  }

  scf::WhileOp op = createDoWhile(builder, loc, inits, body.block);
  builder.setInsertionPointToEnd(body.block);
  scf::ConditionOp::create(builder, loc, repeats, next);
  for (Value *place : places)
    *place = op.getResult(slots.lookup(*place));
  for (auto [value, result] : llvm::zip(escaping, exported))
    replaceUsesOutside(op, value, result);
  return exits;
}

/// Emits `block` under its flag. `others` are the jumps that may be taken
/// instead, and receives the jumps that follow.
void Lifter::emitConditional(Block *into, Block *block, const Jump &jump,
                             Jumps &others, Block *loop, unsigned levels) {
  Location loc = block->back().getLoc();
  Arm onTrue(jumpTo(block, jump.values, jump.edges)), onFalse({});
  emitScope(onTrue.block, onTrue.jumps, loop, std::max(levels - 1, 1u));
  if (others.size() == 1) {
    onFalse.jumps = std::move(others);
    emitScope(onFalse.block, onFalse.jumps, loop, levels - 1);
    others = Join(loc, jump.taken, onTrue, onFalse).build(into);
    return;
  }
  // The flag of a jump that the arm does not add to is false while the arm
  // runs, so it stays valid.
  onFalse.isPartial = true;
  for (Block *target : llvm::make_first_range(onTrue.jumps))
    if (others.contains(target))
      onFalse.jumps[target] = others[target];
  for (auto &[target, merged] :
       Join(loc, jump.taken, onTrue, onFalse).build(into))
    others[target] = std::move(merged);
}

void Lifter::emitScope(Block *into, Jumps &jumps, Block *loop,
                       unsigned levels) {
  while (levels > 0) {
    auto *ready = llvm::find_if(jumps, [&](auto &entry) {
      return isReady(entry.first, entry.second, loop);
    });
    if (ready == jumps.end())
      return;
    auto [block, jump] = std::move(*ready);
    jumps.erase(ready);

    if (jumps.empty()) {
      jumps = forest.isHeader(block)
                  ? emitLoop(into, block, jump.values, levels)
                  : emitBlock(into, block, jump.values, loop, levels);
    } else {
      emitConditional(into, block, jump, jumps, loop, levels);
    }
    if (levels == 1)
      return;
  }
}

FailureOr<SmallVector<Value>> structure::liftRegion(Region &region,
                                                    TypeRange resultTypes) {
  FailureOr<Block *> exit = normalizeBranches(region, resultTypes);
  if (failed(exit))
    return failure();
  Block *entry = &region.front();
  Block *start = entry->splitBlock(entry->begin());
  auto builder = OpBuilder::atBlockEnd(entry);
  auto branch = cf::BranchOp::create(builder, region.getLoc(), start);

  Lifter lifter(region, *exit);
  for (Block &block : region)
    if (lifter.liesTooDeep(block))
      return emitError(block.back().getLoc(), describeDeepNesting());
  auto *lifted = new Block;
  Jumps jumps = jumpTo(start, {});
  lifter.emitScope(lifted, jumps, nullptr, maxNesting);

  branch.erase();
  entry->getOperations().splice(entry->end(), lifted->getOperations());
  delete lifted;
  for (Block &block : llvm::drop_begin(region))
    block.dropAllReferences();
  while (!region.hasOneBlock())
    region.back().erase();
  return std::move(jumps.front().second.values);
}
