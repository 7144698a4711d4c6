// Carries out a tape plan in a primal sweep.

#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::ad;
using Form = BlockPlan::Form;

Operation *ad::addResults(Operation *op, TypeRange extra) {
  SmallVector<Type> types(op->getResultTypes());
  llvm::append_range(types, extra);
  Operation *now = OpBuilder(op).insert(
      Operation::create(op->getLoc(), op->getName(), types, op->getOperands(),
                        op->getDiscardableAttrDictionary(),
                        op->getPropertiesStorage(), {}, op->getNumRegions()));
  for (auto [to, from] : llvm::zip(now->getRegions(), op->getRegions()))
    to.takeBody(from);
  op->replaceAllUsesWith(now->getResults().drop_back(extra.size()));
  return now;
}

namespace {
class WriteEmitter {
public:
  explicit WriteEmitter(FunctionPlan &plan)
      : plan(plan), b(plan.primal.getLoc(), plan.primal.getContext()),
        tape(plan.primal.getArgument(0)) {}

  void run() {
    func::FuncOp function = plan.primal;
    exportFrom(function.front(), plan.exports.lookup(function));
    function.setFunctionType(
        b.getFunctionType(function.getArgumentTypes(),
                          function.front().getTerminator()->getOperandTypes()));
  }

private:
  /// Rewrites the scopes in the block, and returns its residuals. Leaves the
  /// builder before the terminator.
  SmallVector<Value> residualsOf(Block &block) {
    const BlockPlan &layout = plan.blocks.at(&block);
    // Rewriting a scope replaces its results, which may be residuals too.
    DenseMap<Operation *, SmallVector<Value>> exports;
    DenseMap<Value, Value> replaced;
    SmallVector<Operation *> old;
    for (const Residual &each : layout.residuals) {
      if (each.value || each.index != 0)
        continue;
      unsigned kept = each.scope->getNumResults();
      Operation *now = rewriteScope(each.scope);
      for (unsigned i : llvm::seq(kept))
        replaced[each.scope->getResult(i)] = now->getResult(i);
      old.push_back(each.scope);
      exports[each.scope] = exported;
    }
    SmallVector<Value> residuals;
    for (const Residual &each : layout.residuals) {
      Value now = each.value ? replaced.lookup(each.value)
                             : exports[each.scope][each.index];
      residuals.push_back(now ? now : each.value);
    }
    for (Operation *op : old)
      op->erase();
    b.setInsertionPoint(block.getTerminator());
    return residuals;
  }

  static void append(Operation *op, ValueRange operands) {
    op->insertOperands(op->getNumOperands(), operands);
  }

  /// Stores a value as soon as it exists, so that it need not wait on the
  /// stack.
  void storeEarly(const TapeRecord &layout, Value value, Value record,
                  unsigned field) {
    OpBuilder::InsertionGuard keep(b);
    b.setInsertionPointAfterValue(isa<BlockArgument>(value) ? record : value);
    layout.store(b, tape, value, record, field);
  }

  Value pack(const TapeRecord &layout, Block &block, ValueRange values) {
    constexpr size_t fewValues = 6;
    if (values.size() <= fewValues)
      return layout.pack(b, tape, values);
    OpBuilder::InsertionGuard keep(b);
    b.setInsertionPointToStart(&block);
    Value record = layout.allocate(b, tape);
    for (auto [field, value] : llvm::enumerate(values))
      storeEarly(layout, value, record, field);
    return record;
  }

  /// Makes a block that runs at most once yield the exports of its owner.
  void exportFrom(Block &block, ArrayRef<Type> types) {
    const BlockPlan &layout = plan.blocks.at(&block);
    SmallVector<Value> own = residualsOf(block);
    if (layout.form == Form::Packed)
      own = {pack(layout.records[0], block, own)};
    SmallVector<Value> all(types.size());
    for (auto [index, value] : llvm::zip(layout.exports, own))
      all[index] = value;
    for (auto [value, type] : llvm::zip(all, types))
      if (!value)
        value = ub::PoisonOp::create(b, type);
    append(block.getTerminator(), all);
  }

  /// Returns the op that replaces `op`, and sets `exported`.
  Operation *rewriteScope(Operation *op) {
    SmallVector<Type> types = plan.exports.lookup(op);
    b.setLoc(op->getLoc());
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return rewriteCounted(loop);
    if (auto loop = dyn_cast<scf::WhileOp>(op))
      return rewriteLinked(loop);
    if (auto choice = dyn_cast<scf::IfOp>(op); choice && !choice.elseBlock()) {
      b.createBlock(&choice.getElseRegion());
      scf::YieldOp::create(b);
      plan.blocks[choice.elseBlock()] = {};
    }
    for (Region &region : op->getRegions())
      exportFrom(region.front(), types);
    Operation *now = addResults(op, types);
    exported = ValueRange(now->getResults().take_back(types.size()));
    return now;
  }

  /// The arrays are reserved ahead, so the loop has no test for growth.
  Operation *rewriteCounted(scf::ForOp loop) {
    const BlockPlan &layout = plan.blocks.at(loop.getBody());
    SmallVector<Value> residuals = residualsOf(*loop.getBody());
    Type i64 = b.getI64Type();
    Value index = b.createOrFold<arith::SubIOp>(
        castInteger(b, loop.getInductionVar(), i64),
        castInteger(b, loop.getLowerBound(), i64));
    index = b.createOrFold<arith::DivUIOp>(index,
                                           castInteger(b, loop.getStep(), i64));
    b.setInsertionPoint(loop);
    Value count = buildTripCount(b, loop.getLowerBound(), loop.getUpperBound(),
                                 loop.getStep());
    exported.clear();
    for (const TapeRecord &record : layout.records)
      exported.push_back(record.allocate(b, tape, count));
    b.setInsertionPoint(loop.getBody()->getTerminator());
    for (auto [i, value] : llvm::enumerate(residuals)) {
      size_t column = layout.form == Form::Columns ? i : 0;
      const TapeRecord &record = layout.records[column];
      record.store(b, tape, value, record.element(b, exported[column], index),
                   i - column);
    }
    return addResults(loop, {});
  }

  /// Returns the next record, and the start of its segment.
  ValueRange extendSegment(const TapeRecord &layout, Value last, Value start) {
    Value record = layout.allocate(b, tape);
    Value follows = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, record,
                                         offsetBy(b, last, layout.spacing()));
    auto choice = scf::IfOp::create(
        b, TypeRange{tape.getType(), tape.getType()}, follows, true);
    OpBuilder::InsertionGuard keep(b);
    b.setInsertionPointToEnd(choice.thenBlock());
    scf::YieldOp::create(b, ValueRange{record, start});
    b.setInsertionPointToEnd(choice.elseBlock());
    Value links = TapeAllocOp::create(
        b, tape.getType(), tape,
        arith::ConstantIntOp::create(b, 16 + layout.spacing(), 64), 8);
    LLVM::StoreOp::create(b, last, links);
    LLVM::StoreOp::create(b, start, offsetBy(b, links, 8));
    Value first = offsetBy(b, links, 16);
    scf::YieldOp::create(b, ValueRange{first, first});
    return choice.getResults();
  }

  Operation *rewriteLinked(scf::WhileOp loop) {
    Block &body = *loop.getBeforeBody();
    const BlockPlan &layout = plan.blocks.at(&body);
    SmallVector<Value> residuals = residualsOf(body);
    b.setInsertionPoint(loop);
    SmallVector<Value> inits{arith::ConstantIntOp::create(b, 0, 64)};
    if (layout.form == Form::Segments)
      inits.append(2, LLVM::ZeroOp::create(b, tape.getType()));
    else if (layout.links == 2)
      inits.push_back(layout.records[0].allocate(b, tape));
    else if (layout.links == 1)
      inits.push_back(LLVM::ZeroOp::create(b, tape.getType()));
    append(loop, inits);
    SmallVector<Value> carried;
    for (Value init : inits) {
      carried.push_back(body.addArgument(init.getType(), b.getLoc()));
      append(loop.getYieldOp(),
             loop.getAfterBody()->addArgument(init.getType(), b.getLoc()));
    }

    b.setInsertionPoint(body.getTerminator());
    SmallVector<Value> next{arith::AddIOp::create(
        b, carried[0], arith::ConstantIntOp::create(b, 1, 64))};
    if (layout.form == Form::Segments) {
      llvm::append_range(
          next, extendSegment(layout.records[0], carried[1], carried[2]));
      for (auto [i, value] : llvm::enumerate(residuals))
        layout.records[0].store(b, tape, value, next[1], i);
    } else if (layout.links) {
      const TapeRecord &record = layout.records[0];
      next.push_back(record.allocate(b, tape));
      record.store(b, tape, carried[1], next[1], 0);
      if (layout.links == 2)
        record.store(b, tape, next[1], carried[1], 1);
      for (auto [i, value] : llvm::enumerate(residuals))
        record.store(b, tape, value, next[1], layout.links + i);
    }
    append(body.getTerminator(), next);
    Operation *now = addResults(loop, ValueRange(inits).getTypes());
    exported = ValueRange(now->getResults().take_back(inits.size()));
    if (layout.links == 2)
      exported.push_back(inits[1]);
    return now;
  }

  FunctionPlan &plan;
  ImplicitLocOpBuilder b;
  Value tape;
  /// The exports of the scope that was rewritten last.
  SmallVector<Value> exported;
};
} // namespace

void ad::emitTapeWrites(FunctionPlan &plan) { WriteEmitter(plan).run(); }
