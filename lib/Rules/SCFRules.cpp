// Rules of structured control flow: the same op, carrying shadows and tangents
// too. Switches and execute_regions have become these ops by now.

#include "CoreRules.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;

static void copyEach(FlowBuilder &flow, ValueRange from, ValueRange to) {
  for (auto [source, result] : llvm::zip(from, to))
    flow.copy(source, result);
}

/// A copy of `op` with other operands and results, and with empty regions.
static Operation *rebuild(RuleBuilder &b, Operation *op, ValueRange operands,
                          TypeRange types, unsigned tangents) {
  Operation *copy = b.insert(
      Operation::create(op->getLoc(), op->getName(), types, operands,
                        op->getDiscardableAttrDictionary(),
                        op->getPropertiesStorage(), {}, op->getNumRegions()));
  setCount(copy, attr::tangentResults, tangents);
  return copy;
}

static Block *addBlock(RuleBuilder &b, Region &region, TypeRange types) {
  return b.createBlock(&region, {}, types,
                       SmallVector<Location>(types.size(), b.getLoc()));
}

LogicalResult ad::linearizeChoice(RuleBuilder &b, Operation *op) {
  // The results that the blocks yield come last.
  size_t yielded = op->getRegion(0).front().getTerminator()->getNumOperands();
  ValueRange results = op->getResults().take_back(yielded);
  ValueRange others = op->getResults().drop_back(yielded);
  Companions shape = b.companions(results);
  SmallVector<Type> types(others.getTypes());
  llvm::append_range(types, shape.types);
  Operation *copy =
      rebuild(b, op, primalsOf(b, op->getOperands()), types, shape.tangents);
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
    if (from.empty())
      continue;
    addBlock(b, to, {});
    if (failed(b.linearizeBlock(from.front())))
      return failure();
    Operation *yield = from.front().getTerminator();
    b.OpBuilder::create(yield->getLoc(), yield->getName().getIdentifier(),
                        b.gather(yield->getOperands(), shape));
  }
  b.setInsertionPointAfter(copy);
  b.bind(others, {}, copy->getResults().take_front(others.size()));
  b.bind(results, shape, copy->getResults().drop_front(others.size()));
  return success();
}

static LogicalResult linearizeFor(RuleBuilder &b, scf::ForOp op) {
  Companions shape = b.companions(op.getRegionIterArgs());
  SmallVector<Value> operands =
      primalsOf(b, op->getOperands().take_front(op.getNumControlOperands()));
  llvm::append_range(operands, b.gather(op.getInitArgs(), shape));
  Operation *copy = rebuild(b, op, operands, shape.types, shape.tangents);
  Block *body = addBlock(b, copy->getRegion(0), shape.types);
  b.bind(op.getRegionIterArgs(), shape, body->getArguments());
  b.bind(op.getInductionVar(), {},
         body->insertArgument(0U, op.getInductionVar().getType(), op.getLoc()));
  if (failed(b.linearizeBlock(*op.getBody())))
    return failure();
  scf::YieldOp::create(b, b.gather(op.getYieldedValues(), shape));
  b.setInsertionPointAfter(copy);
  b.bind(op.getResults(), shape, copy->getResults());
  return success();
}

static LogicalResult linearizeWhile(RuleBuilder &b, scf::WhileOp op) {
  Companions shape = b.companions(op.getBeforeArguments());
  Operation *copy = rebuild(b, op, b.gather(op.getInits(), shape), shape.types,
                            shape.tangents);
  b.bind(op.getBeforeArguments(), shape,
         addBlock(b, copy->getRegion(0), shape.types)->getArguments());
  if (failed(b.linearizeBlock(*op.getBeforeBody())))
    return failure();
  scf::ConditionOp exit = op.getConditionOp();
  scf::ConditionOp::create(b, b.primal(exit.getCondition()),
                           b.gather(exit.getArgs(), shape));
  ValueRange forwarded =
      addBlock(b, copy->getRegion(1), shape.types)->getArguments();
  scf::YieldOp::create(b, forwarded);
  b.setInsertionPointAfter(copy);
  b.bind(op.getResults(), shape, copy->getResults());
  return success();
}

void ad::attachSCFRules(MLIRContext *context) {
  attachRule<scf::IfOp>(
      context,
      [](FlowBuilder &flow, scf::IfOp op) {
        for (Region &arm : op->getRegions())
          for (Block &block : arm)
            copyEach(flow, block.getTerminator()->getOperands(),
                     op.getResults());
      },
      [](RuleBuilder &b, scf::IfOp op) { return linearizeChoice(b, op); });
  attachRule<scf::ForOp>(
      context,
      [](FlowBuilder &flow, scf::ForOp op) {
        copyEach(flow, op.getInitArgs(), op.getRegionIterArgs());
        copyEach(flow, op.getYieldedValues(), op.getRegionIterArgs());
        copyEach(flow, op.getRegionIterArgs(), op.getResults());
      },
      [](RuleBuilder &b, scf::ForOp op) { return linearizeFor(b, op); });
  attachRule<scf::WhileOp>(
      context,
      [](FlowBuilder &flow, scf::WhileOp op) {
        copyEach(flow, op.getInits(), op.getBeforeArguments());
        copyEach(flow, op.getConditionOp().getArgs(), op.getBeforeArguments());
        copyEach(flow, op.getConditionOp().getArgs(), op.getResults());
      },
      [](RuleBuilder &b, scf::WhileOp op) { return linearizeWhile(b, op); });
}
