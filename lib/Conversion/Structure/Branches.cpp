// Reduces a control-flow graph to two-way branches that all lead to one exit.
// Unwind edges become flags, and paths that cannot return become guards.

#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/RegionGraphTraits.h"
#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/ADT/PostOrderIterator.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::structure;

namespace {
using BlockSet = llvm::df_iterator_default_set<Block *>;

/// A successor and the values passed to it.
struct Edge {
  Edge(Operation *branch, unsigned index)
      : target(branch->getSuccessor(index)),
        values(cast<BranchOpInterface>(branch)
                   .getSuccessorOperands(index)
                   .getForwardedOperands()) {}

  Block *target;
  SmallVector<Value> values;
};

struct Case {
  APInt value;
  Edge edge;
};
} // namespace

/// A switch with more cases than this is searched by halves.
static constexpr size_t maxChainLength = 4;

static void eraseUnreachableBlocks(Region &region) {
  BlockSet reachable;
  for (Block *block : llvm::depth_first_ext(&region.front(), reachable))
    (void)block;
  // Uses go first, so that no block is erased while another refers to it.
  for (Block &block : region)
    if (!reachable.contains(&block))
      block.dropAllReferences();
  for (Block &block : llvm::make_early_inc_range(region))
    if (!reachable.contains(&block))
      block.erase();
}

static BlockSet findBlocksThatReach(Block *exit) {
  BlockSet blocks;
  for (Block *block : llvm::inverse_depth_first_ext(exit, blocks))
    (void)block;
  return blocks;
}

static Block *mergeReturns(Region &region, TypeRange resultTypes) {
  auto *exit = new Block;
  for (Type type : resultTypes)
    exit->addArgument(type, region.getLoc());
  for (Block &block : region) {
    Operation *end = &block.back();
    if (!isa<func::ReturnOp, LLVM::ReturnOp, scf::YieldOp>(end))
      continue;
    OpBuilder builder(end);
    cf::BranchOp::create(builder, end->getLoc(), exit, end->getOperands());
    end->erase();
  }
  region.push_back(exit);
  return exit;
}

/// Moves all that follows a landing pad to a block of its own, which takes the
/// pad's arguments and then the exception. An `ad.invoke` can branch there.
static void splitLandingPad(LLVM::LandingpadOp pad) {
  Block *block = pad->getBlock();
  Block *handler = block->splitBlock(pad->getNextNode());
  SmallVector<Value> values(block->getArguments());
  values.push_back(pad);
  for (Value value : values)
    value.replaceAllUsesWith(
        handler->addArgument(value.getType(), value.getLoc()));
  auto builder = OpBuilder::atBlockEnd(block);
  cf::BranchOp::create(builder, pad.getLoc(), handler, values);
}

static FlatSymbolRefAttr findPersonality(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto name = op->getAttrOfType<FlatSymbolRefAttr>(attr::personality))
      return name;
  return {};
}

static LogicalResult convertInvoke(LLVM::InvokeOp invoke, bool catches) {
  FlatSymbolRefAttr personality = findPersonality(invoke);
  if (!personality)
    return invoke.emitError("this call has a landing pad, but its function has "
                            "no personality routine; name one in '")
           << attr::personality << "'";
  Location loc = invoke.getLoc();
  auto pad = cast<LLVM::LandingpadOp>(invoke.getUnwindDest()->front());
  OpBuilder builder(invoke);
  auto wrapper = InvokeOp::create(
      builder, loc, builder.getI1Type(), pad.getType(), invoke.getResultTypes(),
      pad.getOperands(), personality.getValue(), pad.getCleanup(), catches);

  SmallVector<Value> handlerValues(invoke.getUnwindDestOperands());
  handlerValues.push_back(wrapper.getException());
  cf::CondBranchOp::create(
      builder, loc, wrapper.getUnwound(), pad->getBlock()->getSuccessor(0),
      handlerValues, invoke.getNormalDest(), invoke.getNormalDestOperands());

  builder.createBlock(&wrapper.getRegion());
  auto call = LLVM::CallOp::create(builder, loc, invoke.getCalleeFunctionType(),
                                   invoke.getCalleeOperands());
  call.setCalleeAttr(invoke.getCalleeAttr());
  call.setCConv(invoke.getCConv());
  call.setArgAttrsAttr(invoke.getArgAttrsAttr());
  call.setResAttrsAttr(invoke.getResAttrsAttr());
  call->setDiscardableAttrs(invoke->getDiscardableAttrDictionary());
  YieldOp::create(builder, loc, call.getResults());

  invoke->replaceAllUsesWith(wrapper.getValues());
  invoke.erase();
  return success();
}

/// Ends `block` with a search for `flag` among `cases`, which are sorted.
static void buildSearch(Block *block, Location loc, Value flag,
                        ArrayRef<Case> cases, const Edge &otherwise) {
  auto builder = OpBuilder::atBlockEnd(block);
  if (cases.empty()) {
    cf::BranchOp::create(builder, loc, otherwise.target, otherwise.values);
    return;
  }
  auto compare = [&](arith::CmpIPredicate predicate, const APInt &value) {
    Value bound = arith::ConstantOp::create(
        builder, loc, builder.getIntegerAttr(flag.getType(), value));
    return arith::CmpIOp::create(builder, loc, predicate, flag, bound);
  };
  auto search = [&](ArrayRef<Case> part) {
    Block *next = &block->getParent()->emplaceBlock();
    buildSearch(next, loc, flag, part, otherwise);
    return next;
  };
  if (cases.size() <= maxChainLength) {
    const Case &first = cases.front();
    cf::CondBranchOp::create(
        builder, loc, compare(arith::CmpIPredicate::eq, first.value),
        first.edge.target, first.edge.values, search(cases.drop_front()), {});
    return;
  }
  size_t half = cases.size() / 2;
  Value isLow = compare(arith::CmpIPredicate::ult, cases[half].value);
  Block *low = search(cases.take_front(half));
  Block *high = search(cases.drop_front(half));
  cf::CondBranchOp::create(builder, loc, isLow, low, high);
}

template <typename SwitchOp>
static void convertSwitch(SwitchOp op) {
  SmallVector<Case> cases;
  if (auto values = op.getCaseValuesAttr())
    for (auto [i, value] : llvm::enumerate(values.template getValues<APInt>()))
      cases.push_back({value, Edge(op, i + 1)});
  llvm::stable_sort(
      cases, [](const Case &a, const Case &b) { return a.value.ult(b.value); });
  buildSearch(op->getBlock(), op.getLoc(), op->getOperand(0), cases,
              Edge(op, 0));
  op.erase();
}

static LogicalResult convertTerminator(Operation *op,
                                       const BlockSet &returning) {
  OpBuilder builder(op);
  if (auto branch = dyn_cast<LLVM::BrOp>(op)) {
    cf::BranchOp::create(builder, op->getLoc(), branch.getDest(),
                         op->getOperands());
    op->erase();
  } else if (auto branch = dyn_cast<LLVM::CondBrOp>(op)) {
    cf::CondBranchOp::create(builder, op->getLoc(), branch.getCondition(),
                             branch.getTrueDest(), branch.getTrueDestOperands(),
                             branch.getFalseDest(),
                             branch.getFalseDestOperands());
    op->erase();
  } else if (auto branch = dyn_cast<LLVM::SwitchOp>(op)) {
    convertSwitch(branch);
  } else if (auto branch = dyn_cast<cf::SwitchOp>(op)) {
    convertSwitch(branch);
  } else if (auto invoke = dyn_cast<LLVM::InvokeOp>(op)) {
    return convertInvoke(invoke, returning.contains(invoke.getUnwindDest()));
  } else if (!isa<cf::BranchOp, cf::CondBranchOp>(op)) {
    return op->emitError("cannot differentiate through the branch '")
           << op->getName() << "'; use conditional branches or a switch";
  }
  return success();
}

/// Whether `block` does nothing on its way to undefined behaviour.
static bool isNeverReached(Block *block) {
  SmallPtrSet<Block *, 4> seen;
  while (isa<cf::BranchOp, LLVM::BrOp>(block->front()) &&
         seen.insert(block).second)
    block = block->getSuccessor(0);
  return isa<LLVM::UnreachableOp, ub::UnreachableOp>(block->front());
}

/// Creates a guard that holds a copy of all that `edge` leads to.
static void createGuard(OpBuilder &builder, Location loc, Value condition,
                        const Edge &edge) {
  OpBuilder::InsertionGuard restore(builder);
  Region &region = GuardOp::create(builder, loc, condition).getRegion();
  Block *entry = &region.emplaceBlock();
  llvm::ReversePostOrderTraversal<Block *> blocks(edge.target);
  IRMapping copies;
  for (Block *block : blocks) {
    Block *copy = &region.emplaceBlock();
    copies.map(block, copy);
    for (BlockArgument argument : block->getArguments())
      copies.map(argument,
                 copy->addArgument(argument.getType(), argument.getLoc()));
  }
  for (Block *block : blocks) {
    builder.setInsertionPointToEnd(copies.lookup(block));
    for (Operation &op : *block)
      builder.clone(op, copies);
  }
  builder.setInsertionPointToEnd(entry);
  cf::BranchOp::create(builder, loc, copies.lookup(edge.target), edge.values);
}

static void guardDeadEnd(cf::CondBranchOp branch, const BlockSet &returning) {
  bool onTrue = !returning.contains(branch.getTrueDest());
  if (!onTrue && returning.contains(branch.getFalseDest()))
    return;
  Edge deadEnd(branch, onTrue ? 0 : 1), onward(branch, onTrue ? 1 : 0);
  OpBuilder builder(branch);
  Location loc = branch.getLoc();
  Value condition = branch.getCondition();
  if (!isNeverReached(deadEnd.target))
    createGuard(builder, loc,
                onTrue ? condition : createNot(builder, loc, condition),
                deadEnd);
  cf::BranchOp::create(builder, loc, onward.target, onward.values);
  branch.erase();
}

/// Puts all of a region that never returns under one guard.
static void guardEverything(Region &region, Block *exit) {
  Block *entry = &region.front();
  Block *body = entry->splitBlock(entry->begin());
  auto builder = OpBuilder::atBlockEnd(entry);
  Location loc = region.getLoc();
  auto branch = cf::BranchOp::create(builder, loc, body);
  createGuard(builder, loc, createBool(builder, loc, true), Edge(branch, 0));
  branch.erase();
  SmallVector<Value> results;
  for (Type type : exit->getArgumentTypes())
    results.push_back(createPoison(builder, loc, type));
  cf::BranchOp::create(builder, loc, exit, results);
}

FailureOr<Block *> structure::normalizeBranches(Region &region,
                                                TypeRange resultTypes) {
  eraseUnreachableBlocks(region);
  for (Block &block : region)
    if (auto pad = dyn_cast<LLVM::LandingpadOp>(block.front()))
      splitLandingPad(pad);
  Block *exit = mergeReturns(region, resultTypes);
  if (exit->hasNoPredecessors())
    guardEverything(region, exit);

  BlockSet returning = findBlocksThatReach(exit);
  for (Block &block : region)
    if (&block != exit && returning.contains(&block) &&
        failed(convertTerminator(&block.back(), returning)))
      return failure();

  // Switches have added blocks, some of which lead only to dead ends.
  returning = findBlocksThatReach(exit);
  for (Block &block : region)
    if (&block != exit && returning.contains(&block))
      if (auto branch = dyn_cast<cf::CondBranchOp>(block.back()))
        guardDeadEnd(branch, returning);
  eraseUnreachableBlocks(region);
  return exit;
}
