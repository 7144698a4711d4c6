// Carries out a tape plan in a linear sweep. Each primal value is loaded or
// recomputed once, in the counterpart of the block that defined it, so what a
// loop did not change stays outside the loop.

#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using Form = BlockPlan::Form;

constexpr auto noSignedWrap = arith::IntegerOverflowFlags::nsw;

Value ad::castInteger(ImplicitLocOpBuilder &b, Value value, Type type) {
  Type from = value.getType();
  if (from == type)
    return value;
  if (from.isIndex() || type.isIndex())
    return b.createOrFold<arith::IndexCastOp>(type, value);
  if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return b.createOrFold<arith::ExtSIOp>(type, value);
  return b.createOrFold<arith::TruncIOp>(type, value);
}

Value ad::offsetBy(ImplicitLocOpBuilder &b, Value pointer, int64_t bytes) {
  return LLVM::GEPOp::create(
      b, pointer.getType(), b.getI8Type(), pointer,
      ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(bytes)});
}

Value ad::buildTripCount(ImplicitLocOpBuilder &b, Value lower, Value upper,
                         Value step) {
  Type i64 = b.getI64Type();
  lower = castInteger(b, lower, i64);
  upper = b.createOrFold<arith::MaxSIOp>(castInteger(b, upper, i64), lower);
  return b.createOrFold<arith::CeilDivUIOp>(
      b.createOrFold<arith::SubIOp>(upper, lower), castInteger(b, step, i64));
}

/// What is recomputed feeds only derivatives, so divisions may share a
/// reciprocal and factors may be regrouped. Sums keep their order.
static void relaxProduct(Operation *op) {
  auto relax = []<typename Flags>(Flags own) {
    return own | Flags::arcp | Flags::reassoc | Flags::nsz;
  };
  llvm::TypeSwitch<Operation *>(op)
      .Case<arith::DivFOp, arith::MulFOp, arith::NegFOp>(
          [&](auto each) { each.setFastmath(relax(each.getFastmath())); })
      .Case<LLVM::FDivOp, LLVM::FMulOp, LLVM::FNegOp>([&](auto each) {
        each.setFastmathFlags(relax(each.getFastmathFlags()));
      });
}

using LoopBounds = std::array<Value, 3>;

static Value negate(ImplicitLocOpBuilder &b, Value index) {
  return b.createOrFold<arith::SubIOp>(arith::ConstantIndexOp::create(b, 0),
                                       index);
}

/// Bounds that stay affine if the primal's are. Backwards, the loop counts the
/// negative of the primal's counter, so a minimum just turns into a maximum.
static LoopBounds buildAffineRange(ImplicitLocOpBuilder &b, Value lower,
                                   Value upper, Value step, bool reversed) {
  if (!reversed)
    return {lower, upper, step};
  Value one = arith::ConstantIndexOp::create(b, 1);
  Value last = b.createOrFold<arith::SubIOp>(upper, one);
  if (!matchPattern(step, m_One())) {
    Value steps = b.createOrFold<arith::FloorDivSIOp>(
        b.createOrFold<arith::SubIOp>(last, lower), step);
    last = b.createOrFold<arith::AddIOp>(
        lower, b.createOrFold<arith::MulIOp>(steps, step));
  }
  return {negate(b, last), b.createOrFold<arith::SubIOp>(one, lower), step};
}

namespace {
class ReadEmitter {
public:
  ReadEmitter(const FunctionPlan &plan, func::FuncOp linear)
      : plan(plan), linear(linear), b(linear.getLoc(), linear.getContext()) {}

  void run() {
    func::FuncOp primal = plan.primal;
    Block &entry = linear.front();
    SmallVector<Value> exports;
    unsigned position = 1;
    for (Type type : plan.exports.lookup(primal))
      exports.push_back(
          entry.insertArgument(position++, type, linear.getLoc()));
    for (unsigned i : plan.passed) {
      Value argument = primal.getArgument(i);
      values.map(argument, entry.insertArgument(position++, argument.getType(),
                                                argument.getLoc()));
    }
    enter(primal.front(), entry, [&](unsigned i) { return exports[i]; });
    entry.eraseArgument(0);
    linear.setFunctionType(
        b.getFunctionType(entry.getArgumentTypes(), linear.getResultTypes()));
  }

private:
  using Exports = function_ref<Value(unsigned)>;

  /// A primal block whose counterpart is being rewritten.
  struct Frame {
    const BlockPlan *plan;
    /// The op of the counterpart that is being rewritten, or holds that.
    Operation *cursor = nullptr;
    /// Gives one of the exports of the block's owner.
    Exports exports;
    /// The iteration of a counted loop, or the record of any other.
    Value position;
    SmallVector<Value> loaded;
  };

  Value residual(Frame &frame, unsigned i) {
    if (frame.loaded[i])
      return frame.loaded[i];
    const BlockPlan &block = *frame.plan;
    if (block.form == Form::Flat)
      return frame.loaded[i] = frame.exports(block.exports[i]);
    unsigned column = block.form == Form::Columns ? i : 0;
    bool isListed = block.form == Form::Linked || block.form == Form::Segments;
    Value record =
        isListed ? frame.position : frame.exports(block.exports[column]);
    b.setInsertionPoint(frame.cursor);
    const TapeRecord &layout = block.records[column];
    if (frame.position && !isListed)
      record = layout.element(b, record, frame.position);
    return frame.loaded[i] = layout.load(b, record, block.links + i - column);
  }

  Value exportOf(Operation *scope, unsigned index) {
    return residual(*frames.lookup(scope->getBlock()),
                    firstExport.lookup(scope) + index);
  }

  Value get(Value wanted) {
    SmallVector<Value> work{wanted};
    while (!work.empty()) {
      Value value = work.back();
      if (values.contains(value)) {
        work.pop_back();
        continue;
      }
      Frame &frame = *frames.lookup(value.getParentBlock());
      if (auto known = residualOf.find(value); known != residualOf.end()) {
        values.map(value, residual(frame, known->second));
        continue;
      }
      Operation *op = value.getDefiningOp();
      size_t pending = work.size();
      for (Value operand : op->getOperands())
        if (!values.contains(operand))
          work.push_back(operand);
      if (work.size() == pending) {
        b.setInsertionPoint(frame.cursor);
        relaxProduct(b.clone(*op, values));
      }
    }
    return values.lookup(wanted);
  }

  void enter(Block &primal, Block &block, Exports exports,
             Value position = {}) {
    const BlockPlan &layout = plan.blocks.at(&primal);
    Frame frame{&layout, nullptr, exports, position,
                SmallVector<Value>(layout.residuals.size())};
    frames[&primal] = &frame;
    for (auto [i, each] : llvm::enumerate(layout.residuals)) {
      if (each.value)
        residualOf[each.value] = i;
      else if (each.index == 0)
        firstExport[each.scope] = i;
    }
    for (Operation &op : llvm::make_early_inc_range(block)) {
      frame.cursor = &op;
      b.setLoc(op.getLoc());
      rewrite(&op);
    }
    frames.erase(&primal);
  }

  void rewrite(Operation *op) {
    if (auto read = dyn_cast<TapeReadOp>(op)) {
      read.replaceAllUsesWith(
          get(plan.slots.lookup(static_cast<int64_t>(read.getSlot()))));
      return op->erase();
    }
    if (auto replay = dyn_cast<ReplayOp>(op))
      return rewriteLoop(
          replay, plan.scopes.lookup(static_cast<int64_t>(replay.getScope())));
    Operation *primal = plan.scopes.lookup(getCount(op, attr::scope));
    if (!primal)
      return;
    op->removeAttr(attr::scope);
    if (auto call = dyn_cast<func::CallOp>(op))
      return rewriteCall(call, primal);
    for (auto [arm, region] : llvm::zip(primal->getRegions(), op->getRegions()))
      if (!arm.empty())
        enter(arm.front(), region.front(),
              [&](unsigned i) { return exportOf(primal, i); });
  }

  void rewriteCall(func::CallOp call, Operation *primal) {
    SmallVector<Value> operands;
    for (unsigned i : llvm::seq<unsigned>(plan.exports.lookup(primal).size()))
      operands.push_back(exportOf(primal, i));
    for (unsigned i : plan.callees.lookup(primal)->passed)
      operands.push_back(get(primal->getOperand(i)));
    llvm::append_range(operands, call.getOperands().drop_front());
    call->setOperands(operands);
  }

  /// Returns the record before `record`, and the start of its segment.
  ValueRange stepBack(const TapeRecord &layout, Value record, Value start) {
    Type pointer = record.getType();
    auto choice = scf::IfOp::create(
        b, TypeRange{pointer, pointer},
        LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, record, start), true);
    OpBuilder::InsertionGuard keep(b);
    b.setInsertionPointToEnd(choice.thenBlock());
    Value last = LLVM::LoadOp::create(b, pointer, offsetBy(b, record, -16));
    scf::YieldOp::create(
        b, ValueRange{last, LLVM::LoadOp::create(b, pointer,
                                                 offsetBy(b, record, -8))});
    b.setInsertionPointToEnd(choice.elseBlock());
    scf::YieldOp::create(
        b, ValueRange{offsetBy(b, record, -layout.spacing()), start});
    return choice.getResults();
  }

  void rewriteLoop(ReplayOp replay, Operation *primal) {
    Block &recorded = primal->getRegion(0).front();
    const BlockPlan &layout = plan.blocks.at(&recorded);
    auto counted = dyn_cast<scf::ForOp>(primal);
    bool reversed = replay.getReversed() &&
                    !(counted && iterationsCommute(replay, counted, plan));
    SmallVector<Value> inits(replay.getInits());
    Value count, lower, upper, step;
    if (counted) {
      lower = get(counted.getLowerBound());
      step = get(counted.getStep());
      upper = get(counted.getUpperBound());
      b.setInsertionPoint(replay);
      count = buildTripCount(b, lower, upper, step);
    } else {
      count = exportOf(primal, 0);
      if (layout.form == Form::Segments)
        inits.append({exportOf(primal, 1), exportOf(primal, 2)});
      else if (layout.links)
        inits.push_back(exportOf(primal, reversed ? 1 : 2));
    }

    b.setInsertionPoint(replay);
    Value one = arith::ConstantIntOp::create(b, 1, 64);
    Value last = arith::SubIOp::create(b, count, one, noSignedWrap);
    bool isAffine =
        counted && primal->hasAttr(attr::affine) && step.getType().isIndex();
    auto [from, to, stride] =
        isAffine
            ? buildAffineRange(b, lower, upper, step, reversed)
            : LoopBounds{arith::ConstantIntOp::create(b, 0, 64), count, one};
    auto loop =
        scf::ForOp::create(b, from, to, stride, inits,
                           [](OpBuilder &, Location, Value, ValueRange) {});
    inheritLoopKind(primal, loop);
    b.setInsertionPointToEnd(loop.getBody());
    Value position;
    SmallVector<Value, 2> links;
    if (isAffine) {
      Value counter = loop.getInductionVar();
      if (reversed)
        counter = negate(b, counter);
      values.map(counted.getInductionVar(), counter);
      Value offset = b.createOrFold<arith::SubIOp>(counter, lower);
      position = castInteger(b, b.createOrFold<arith::DivUIOp>(offset, step),
                             count.getType());
    } else if (counted) {
      position = loop.getInductionVar();
      if (reversed)
        position = arith::SubIOp::create(b, last, position, noSignedWrap);
      Value offset = b.createOrFold<arith::MulIOp>(
          castInteger(b, position, step.getType()), step);
      values.map(counted.getInductionVar(),
                 b.createOrFold<arith::AddIOp>(lower, offset, noSignedWrap));
    } else if (layout.form == Form::Segments) {
      ValueRange carried = loop.getRegionIterArgs().take_back(2);
      position = carried[0];
      links = stepBack(layout.records[0], carried[0], carried[1]);
    } else if (layout.links) {
      // Forwards, the list starts with an empty head.
      Value carried = loop.getRegionIterArgs().back();
      links = {layout.records[0].load(b, carried, reversed ? 0 : 1)};
      position = reversed ? carried : links[0];
    }

    Block &body = replay.getRegion().front();
    for (auto [old, now] :
         llvm::zip(body.getArguments(), loop.getRegionIterArgs()))
      old.replaceAllUsesWith(now);
    SmallVector<Value> next(body.getTerminator()->getOperands());
    llvm::append_range(next, links);
    body.getTerminator()->erase();
    loop.getBody()->getOperations().splice(loop.getBody()->end(),
                                           body.getOperations());
    scf::YieldOp::create(b, next);
    replay->replaceAllUsesWith(
        loop.getResults().take_front(replay.getNumResults()));
    replay.erase();
    frames.lookup(primal->getBlock())->cursor = loop;
    enter(
        recorded, *loop.getBody(),
        [&](unsigned i) { return exportOf(primal, i); }, position);
  }

  const FunctionPlan &plan;
  func::FuncOp linear;
  ImplicitLocOpBuilder b;
  IRMapping values;
  DenseMap<Block *, Frame *> frames;
  /// Positions among the residuals of their blocks.
  DenseMap<Value, unsigned> residualOf;
  DenseMap<Operation *, unsigned> firstExport;
};
} // namespace

void ad::emitTapeReads(const FunctionPlan &plan, func::FuncOp linear) {
  ReadEmitter(plan, linear).run();
}
