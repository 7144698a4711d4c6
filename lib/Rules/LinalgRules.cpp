// The forward rule of all structured ops, on tensors and on buffers. The scalar
// rules differentiate the body; the tangent is a structured op that repeats
// what it needs of the primal body, so the tape holds operands and no partials.

#include "LinalgNest.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;
using linalg::LinalgOp;
using Kind = Update::Kind;

/// Whether the result keeps nothing of the output's old contents.
static bool isReplaced(LinalgOp op, OpOperand &out) {
  return op.getMatchingIndexingMap(&out).isPermutation();
}

/// The argument of the body for `operand`, or null if the body ignores it.
static Value usedArgument(LinalgOp op, OpOperand &operand) {
  Block &body = *op.getBlock();
  if (operand.getOperandNumber() >= body.getNumArguments())
    return {};
  Value argument = body.getArgument(operand.getOperandNumber());
  return argument.use_empty() ? Value() : argument;
}

static void describeStructured(FlowBuilder &flow, LinalgOp op) {
  if (describeAsOpaque(flow, op))
    return;
  for (OpOperand &operand : op->getOpOperands()) {
    Value array = operand.get(), argument = usedArgument(op, operand);
    bool isBuffer = isa<MemRefType>(array.getType());
    if (argument && isBuffer)
      flow.load(array, argument);
    else if (argument)
      describeElements(flow, array, argument);
    if (!op.isDpsInit(&operand))
      continue;
    Value next = op.getMatchingYieldValue(&operand)->get();
    if (isBuffer) {
      flow.store(next, array);
      continue;
    }
    Value result = op.getTiedOpResult(&operand);
    describeElements(flow, next, result);
    if (!isReplaced(op, operand))
      describeElements(flow, array, result);
    if (argument && !isOneToOne(op.getMatchingIndexingMap(&operand)))
      describeElements(flow, next, argument);
  }
}

/// Whether two buffers may be the same memory in some run.
static bool mayAlias(Value left, Value right) {
  left = getViewedBuffer(left);
  right = getViewedBuffer(right);
  auto isNew = [](Value buffer) {
    return isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(
        buffer.getDefiningOp());
  };
  auto isGiven = [](Value buffer) {
    return isa<BlockArgument>(buffer) &&
           isa<FunctionOpInterface>(buffer.getParentBlock()->getParentOp());
  };
  return left == right || !((isNew(left) && (isNew(right) || isGiven(right))) ||
                            (isGiven(left) && isNew(right)));
}

/// Whether the candidate replaces `old`. Ties go as in the scalar rules.
static Value buildTakes(RuleBuilder &b, const Update &update, Value old) {
  Operation *op = update.chooser;
  Value yes = arith::ConstantIntOp::create(b, 1, 1);
  if (!op)
    return yes;
  ValueRange arms = op->getOperands().take_back(2);
  Value condition = b.primal(op->getOperand(0));
  bool picksFirst = true;
  if (!isa<arith::SelectOp>(op)) {
    picksFirst = isa<arith::MinimumFOp, arith::MinNumFOp>(op);
    Value x = b.primal(arms[0]), y = b.primal(arms[1]);
    Value loser = picksFirst ? y : x;
    Value isLess = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, x, y);
    condition = arith::OrIOp::create(
        b, isLess,
        arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, loser, loser));
  }
  if (picksFirst == (arms[0] != old))
    return condition;
  return arith::XOrIOp::create(b, condition, yes);
}

namespace {
class StructuredRule {
public:
  StructuredRule(RuleBuilder &b, LinalgOp op, ArrayRef<Update> updates,
                 unsigned width)
      : b(b), op(op), updates(updates), width(width),
        nest(b, op, Nest::Stage::Linearize,
             [this](unsigned loop) { return loopSize(loop); }),
        given(b, op->getOperands()), inputs(op.getNumDpsInputs()) {}

  LogicalResult run();

private:
  OpFoldResult loopSize(unsigned loop) {
    return getLoopSize(op, loop, [&](OpOperand &operand, unsigned axis) {
      return getSize(b, b.primal(operand.get()), axis);
    });
  }
  AffineMap mapOf(unsigned i) {
    return op.getMatchingIndexingMap(&op->getOpOperand(i));
  }
  Type elementOf(unsigned i) { return getElementTypeOrSelf(op->getOperand(i)); }
  bool isInactiveReduction(unsigned i);
  bool isActiveOutput(unsigned i);
  unsigned findTwin(unsigned i);

  Value keptPrimal(unsigned i);
  Value derivative(unsigned i, unsigned lane);
  void finishShadows(unsigned lane);
  LogicalResult draftBody();
  void reuseResults();
  void findWinners();
  Value buildPosition(AffineMap output);
  SmallVector<Value> buildTangents(unsigned lane);
  Value buildProducts(unsigned lane);

  RuleBuilder &b;
  LinalgOp op;
  ArrayRef<Update> updates;
  unsigned width;
  Nest nest;
  Directions given;
  unsigned inputs;
  Operation *primal = nullptr;

  DenseMap<unsigned, Value> kept;
  /// The buffers that stand in for shadows which may be missing.
  DenseMap<std::pair<unsigned, unsigned>, Value> staged;
  /// By operand, its element in the draft and the tangents of that.
  SmallVector<Value> elements;
  DenseMap<std::pair<unsigned, unsigned>, Value> tangents;
  /// By output, the tangents of what is yielded, or of a choice's candidate.
  std::optional<Directions> yielded;
  /// By output, for a choice: the position of the iteration that won, and that
  /// of the current one.
  DenseMap<unsigned, std::pair<Value, Value>> winners;
};
} // namespace

/// Whether the op reduces into a buffer with a shadow, but reads it as a
/// constant, as it does in an inactive function. That only clears the shadow.
bool StructuredRule::isInactiveReduction(unsigned i) {
  Value old = usedArgument(op, op->getOpOperand(i));
  return nest.isOnBuffers() && isFloatLike(elementOf(i)) && old &&
         !b.isActive(old) && updates[i - inputs].kind != Kind::Write;
}

bool StructuredRule::isActiveOutput(unsigned i) {
  if (!isFloatLike(elementOf(i)) || isInactiveReduction(i))
    return false;
  return nest.isOnBuffers() ? b.hasShadow(op->getOperand(i))
                            : b.isActive(op->getResult(i - inputs));
}

/// The output that an input of an in-place op repeats, else `i` itself.
unsigned StructuredRule::findTwin(unsigned i) {
  if (nest.isOnBuffers() && i < inputs)
    for (unsigned out : llvm::seq(inputs, op->getNumOperands()))
      if (op->getOperand(out) == op->getOperand(i) && mapOf(out) == mapOf(i))
        return out;
  return i;
}

/// An operand as the linear part will find it.
Value StructuredRule::keptPrimal(unsigned i) {
  Value operand = op->getOperand(i);
  if (!nest.isOnBuffers() || b.staysUnchanged(operand))
    return b.primal(operand);
  for (auto [other, copy] : kept)
    if (op->getOperand(other) == operand)
      return copy;
  return kept[i] = nest.createCopy(b.primal(operand));
}

/// The tangent or shadow of an operand; null if it is zero.
Value StructuredRule::derivative(unsigned i, unsigned lane) {
  Value operand = op->getOperand(i), own = given.get(i, lane);
  if (!own || !isa<MemRefType>(operand.getType()) ||
      !b.shadowCondition(operand))
    return own;
  if (Value known = staged.lookup({i, lane}))
    return known;
  Value buffer = nest.clear(
      nest.createScratch(getSizes(b, b.primal(operand)), elementOf(i)));
  b.ifShadowed(operand, [&] {
    nest.copyShadow(own, buffer);
    return Value();
  });
  return staged[{i, lane}] = buffer;
}

void StructuredRule::finishShadows(unsigned lane) {
  for (unsigned i : llvm::seq(op->getNumOperands())) {
    Value buffer = staged.lookup({i, lane});
    if (!buffer)
      continue;
    if (i >= inputs)
      b.ifShadowed(op->getOperand(i), [&] {
        nest.copyShadow(buffer, given.get(i, lane));
        return Value();
      });
    // Going backwards, this is where the buffer starts.
    nest.clear(buffer);
  }
}

LogicalResult StructuredRule::draftBody() {
  unsigned count = op->getNumOperands();
  elements.resize(count);
  // Outputs first, since an input may repeat one.
  for (unsigned i : llvm::reverse(llvm::seq(count))) {
    Value operand = op->getOperand(i);
    bool isArray = isa<MemRefType, RankedTensorType>(operand.getType());
    unsigned twin = findTwin(i);
    elements[i] = twin != i ? elements[twin]
                  : isArray ? nest.addInput(elementOf(i), mapOf(i), false,
                                            [=, this] { return keptPrimal(i); })
                            : b.primal(operand);
    for (unsigned lane : llvm::seq(width)) {
      Value tangent = given.get(i, lane);
      if (twin != i)
        tangent = tangents.lookup({twin, lane});
      else if (i >= inputs && isActiveOutput(i) &&
               (tangent || updates[i - inputs].kind != Kind::Write))
        tangent = nest.addPlaceholder(elementOf(i));
      else if (tangent && isArray)
        tangent = nest.addInput(elementOf(i), mapOf(i), true,
                                [=, this] { return derivative(i, lane); });
      tangents[{i, lane}] = tangent;
    }
  }

  Block &body = *op.getBlock();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(&nest.getDraft());
  Directions::bind(
      b, body.getArguments(),
      ArrayRef(elements).take_front(body.getNumArguments()),
      [&](unsigned i, unsigned lane) { return tangents.lookup({i, lane}); });
  if (failed(b.linearizeBlock(body)))
    return failure();
  SmallVector<Value> wanted(body.getTerminator()->getOperands());
  for (auto [value, update] : llvm::zip(wanted, updates))
    if (update.kind == Kind::Choice)
      value = update.candidate;
  yielded.emplace(b, wanted);
  return success();
}

/// The slope of an `exp` or a `tanh` is cheaper to get from the result.
void StructuredRule::reuseResults() {
  for (auto [i, result] : llvm::enumerate(primal->getResults())) {
    Value next = b.primal(op.getBlock()->getTerminator()->getOperand(i));
    Operation *step = next.getDefiningOp();
    if (updates[i].kind == Kind::Write && step &&
        step->getBlock() == &nest.getDraft() &&
        step->getName().getDialectNamespace() == "math")
      next.replaceAllUsesWith(nest.addInput(next.getType(), mapOf(inputs + i),
                                            false,
                                            [result] { return result; }));
  }
}

/// A number that tells apart the iterations which reach one element.
Value StructuredRule::buildPosition(AffineMap output) {
  Value position;
  for (auto [loop, iterator] : llvm::enumerate(inferIterators(output))) {
    if (iterator == utils::IteratorType::parallel)
      continue;
    Value size = position ? asIndex(b, loopSize(loop)) : Value();
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&nest.getDraft());
    Value counter = linalg::IndexOp::create(b, loop);
    position = size ? arith::AddIOp::create(
                          b, arith::MulIOp::create(b, position, size), counter)
                    : counter;
  }
  return position;
}

/// Repeats the reductions in the primal sweep, to note who won each choice.
void StructuredRule::findWinners() {
  SmallVector<Nest::Output> outputs;
  SmallVector<std::pair<unsigned, Value>> choices;
  for (auto [i, update] : llvm::enumerate(updates)) {
    if (update.kind != Kind::Choice || !isActiveOutput(inputs + i))
      continue;
    AffineMap map = mapOf(inputs + i);
    Value position = buildPosition(map);
    Value none = arith::ConstantIndexOp::create(b, -1);
    Sizes sizes = getSizes(b, b.primal(op.getDpsInits()[i]));
    Value array =
        fillArray(b, none, nest.createScratch(sizes, b.getIndexType()));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&nest.getDraft());
    Value old = nest.addPlaceholder(b.getIndexType());
    Value takes = buildTakes(b, update, op.getBlock()->getArgument(inputs + i));
    outputs.push_back(
        {array, map, old, arith::SelectOp::create(b, takes, position, old)});
    choices.emplace_back(i, position);
  }
  if (choices.empty())
    return;
  for (auto [i, update] : llvm::enumerate(updates)) {
    if (update.kind == Kind::Write)
      continue;
    Value init = b.primal(op.getDpsInits()[i]);
    outputs.push_back(
        {nest.isOnBuffers() ? nest.createCopy(init) : init, mapOf(inputs + i),
         elements[inputs + i],
         b.primal(op.getBlock()->getTerminator()->getOperand(i))});
  }
  for (auto [choice, array] : llvm::zip(choices, nest.build(outputs, false)))
    winners[choice.first] = {array, choice.second};
}

/// The product rule, with ops of the kind given.
Value StructuredRule::buildProducts(unsigned lane) {
  Value sum = orZerosLike(b, derivative(2, lane), b.primal(op->getOperand(2)));
  for (unsigned i : {0, 1}) {
    if (!b.isActive(op.getBlock()->getArgument(i)) || !given.get(i, lane))
      continue;
    SmallVector<Value> operands(3, sum);
    operands[i] = derivative(i, lane);
    operands[1 - i] = keptPrimal(1 - i);
    Operation *product = b.clone(*op);
    product->setOperands(operands);
    nest.mark(product, 1 - i);
    if (!nest.isOnBuffers())
      sum = product->getResult(0);
  }
  return sum;
}

/// Gives a tangent per output, or null.
SmallVector<Value> StructuredRule::buildTangents(unsigned lane) {
  SmallVector<Nest::Output> outputs;
  SmallVector<unsigned> numbers;
  for (auto [i, update] : llvm::enumerate(updates)) {
    unsigned operand = inputs + i;
    if (!isActiveOutput(operand))
      continue;
    Type element = elementOf(operand);
    AffineMap map = mapOf(operand);
    Value old = tangents.lookup({operand, lane}), next = yielded->get(i, lane);
    Value array = derivative(operand, lane);
    Value init = b.primal(op->getOperand(operand));
    if (!array && update.kind == Kind::Write && map.isPermutation()) {
      array = nest.createScratch(getSizes(b, init), element);
      b.markLinear(array.getDefiningOp());
    }
    array = orZerosLike(b, array, init);

    LinearBuilder inside(b.getLoc(), b.getContext());
    inside.setInsertionPointToEnd(&nest.getDraft());
    if (update.kind == Kind::Choice) {
      auto [table, position] = winners.lookup(i);
      auto winnerAt = [&](AffineMap at) {
        return nest.addInput(b.getIndexType(), at, false,
                             [table] { return table; });
      };
      auto equals = [&](Value left, Value right) -> Value {
        return arith::CmpIOp::create(inside, arith::CmpIPredicate::eq, left,
                                     right);
      };
      // The old contents only count where no iteration has won.
      if (given.get(operand, lane)) {
        AffineMap all = b.getMultiDimIdentityMap(map.getNumResults());
        Value stays =
            equals(winnerAt(all), arith::ConstantIndexOp::create(inside, -1));
        array = nest.build({{array, all, old, inside.select(stays, old, {})}},
                           true)[0];
      }
      next = inside.add(
          old, inside.select(equals(winnerAt(map), position), next, {}));
    } else if (update.kind == Kind::Sum && !next) {
      next = old;
    }
    outputs.push_back({array, map, old, inside.orZero(next, element)});
    numbers.push_back(i);
  }
  SmallVector<Value> results(updates.size());
  if (outputs.empty())
    return results;
  for (auto [i, array] : llvm::zip(numbers, nest.build(outputs, true)))
    results[i] = array;
  if (!nest.isOnBuffers())
    return results;
  Operation *built = &*std::prev(b.getInsertionPoint());
  for (unsigned out : llvm::seq(inputs, op->getNumOperands()))
    for (unsigned i : llvm::seq(out))
      if (findTwin(i) == i && b.hasShadow(op->getOperand(i)) &&
          mayAlias(op->getOperand(i), op->getOperand(out)))
        setFlag(built, aliasedOperands);
  return results;
}

LogicalResult StructuredRule::run() {
  // The tangents of buffers come first, while those hold their old values.
  if (!nest.isOnBuffers())
    primal = clonePrimal(b, op);
  bool isProduct = isBilinear(op);
  if (!isProduct) {
    if (failed(draftBody()))
      return failure();
    findWinners();
    if (primal)
      reuseResults();
  }
  SmallVector<SmallVector<Value>> results;
  for (unsigned lane : llvm::seq(width)) {
    if (isProduct && isActiveOutput(2))
      results.push_back({buildProducts(lane)});
    else
      results.push_back(buildTangents(lane));
    for (unsigned i : llvm::seq(inputs, op->getNumOperands()))
      if (isInactiveReduction(i) && given.get(i, lane))
        nest.clear(derivative(i, lane));
    finishShadows(lane);
  }
  if (!primal)
    primal = clonePrimal(b, op);
  Directions::bind(b, op->getResults(), primal->getResults(),
                   [&](unsigned i, unsigned lane) { return results[lane][i]; });
  return success();
}

static LogicalResult linearizeStructured(RuleBuilder &b, LinalgOp op) {
  for (BlockArgument argument : op.getBlock()->getArguments())
    if (b.hasShadow(argument) ||
        (b.isActive(argument) && b.tangentType(argument) != argument.getType()))
      return b.refuse("one buffer holds active floats under several element "
                      "types, or addresses of active memory; use a buffer for "
                      "each, or write this op as loops");
  for (Value next : op.getBlock()->getTerminator()->getOperands())
    if (op.hasPureBufferSemantics() && !isFloatLike(next.getType()) &&
        (b.hasShadow(next) || (b.isActive(next) && b.holdsFloatBits(next))))
      return b.refuse("a memref of integers holds the bits of active floats; "
                      "use a memref of floats");
  SmallVector<Value> outputs(op->getResults());
  if (outputs.empty())
    llvm::append_range(outputs, op.getDpsInits());
  llvm::erase_if(outputs,
                 [](Value out) { return !holdsNumbers(out.getType()); });
  unsigned width = Directions::count(b, outputs);
  if (width == 0) {
    b.bind(op->getResults(), {}, clonePrimal(b, op)->getResults());
    return success();
  }
  std::optional<SmallVector<Update>> updates = classifyUpdates(op);
  if (!updates)
    return b.refuse("the derivative of this op is not a structured op; run "
                    "--ad-specialize first, which makes loops of it");
  return StructuredRule(b, op, *updates, width).run();
}

static void attachLinalgRules(MLIRContext *context, linalg::LinalgDialect *) {
  forEachStructuredOp([&]<typename Op>(Op) {
    attachRule<Op>(
        context,
        [](FlowBuilder &flow, Operation *op) {
          describeStructured(flow, cast<LinalgOp>(op));
        },
        [](RuleBuilder &b, Operation *op) {
          return linearizeStructured(b, cast<LinalgOp>(op));
        });
  });
  attachMoveRule<linalg::PackOp, linalg::UnPackOp>(context);
  attachLinalgTransposes(context);
}

void ad::registerLinalgRules(DialectRegistry &registry) {
  registry.addExtension(attachLinalgRules);
}
