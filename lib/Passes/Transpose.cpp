// The transpose stage: runs each linear function backwards.

#include "Passes/Stages.h"

#include "PackLanes.h"
#include "ZeroGuards.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether a linear op has no tangent among its operands.
static bool isZero(Operation *op) {
  return op->hasTrait<OpTrait::ConstantLike>() ||
         (op->getName().getStringRef() == "tensor.splat" &&
          matchPattern(op->getOperand(0), m_Constant()));
}

namespace {
/// The transposes of a request's functions, in order of first call.
struct Transposition {
  SymbolTable &symbols;
  llvm::MapVector<func::FuncOp, func::FuncOp> functions;

  func::FuncOp declare(func::FuncOp linear) {
    func::FuncOp &adjoint = functions[linear];
    if (!adjoint) {
      SmallVector<Type> arguments{linear.getArgumentTypes().front()};
      llvm::append_range(arguments, linear.getResultTypes());
      adjoint = createDerivedFunction(linear, "adjoint", arguments,
                                      linear.getArgumentTypes().drop_front(),
                                      symbols);
    }
    return adjoint;
  }
};

class Transposer final : public TransposeBuilder {
public:
  Transposer(Transposition &whole, func::FuncOp linear)
      : TransposeBuilder(linear.getLoc(), linear.getContext()), whole(whole),
        source(linear) {}

  LogicalResult run() {
    func::FuncOp function = whole.declare(source);
    setInsertionPointToEnd(&function.front());
    tape = function.getArgument(0);
    if (failed(transposeBlock(source.front(),
                              function.getArguments().drop_front())))
      return failure();
    func::ReturnOp::create(*this,
                           adjointsOf(source.getArguments().drop_front()));
    return success();
  }

  bool isLinear(Value value) override {
    Operation *op = value.getDefiningOp();
    if (!op)
      return value != source.getArgument(0);
    return op->hasAttr(attr::linear) ||
           isa<scf::IfOp, ReplayOp, func::CallOp>(op);
  }

  /// The primal values of a linear function are tape reads and constants.
  Value primal(Value value) override {
    Operation *copy = clone(*value.getDefiningOp());
    if (auto read = dyn_cast<TapeReadOp>(copy))
      read.getTapeMutable().assign(tape);
    return copy->getResult(0);
  }

  Value adjoint(Value result) override { return adjoints.lookup(result); }

  SmallVector<Value> dynamicSizes(Value tangent) override {
    if (!hasDynamicSizes(tangent.getType()))
      return {};
    auto known = tangent.getDefiningOp<SizedOp>();
    for (Operation *user : tangent.getUsers())
      if (!known)
        known = dyn_cast<SizedOp>(user);
    if (known)
      return llvm::map_to_vector(known.getSizes(),
                                 [&](Value size) { return primal(size); });
    lacksSizes = true;
    return SmallVector<Value>(
        cast<ShapedType>(tangent.getType()).getNumDynamicDims(),
        arith::ConstantIndexOp::create(*this, 0));
  }

  void setAdjoint(Value operand, Value adjoint) override {
    if (!matchPattern(operand, m_Constant()))
      adjoints[operand] = adjoint;
  }

  void accumulate(Value operand, Value adjoint) override {
    if (adjoint && !matchPattern(operand, m_Constant()))
      adjoints[operand] = add(adjoints.lookup(operand), adjoint);
  }

private:
  SmallVector<Value> adjointsOf(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) {
      return adjoint(value) ? adjoint(value) : zeroLike(value);
    });
  }

  LogicalResult transposeBlock(Block &block, ValueRange seeds) {
    for (auto [yielded, seed] :
         llvm::zip(block.getTerminator()->getOperands(), seeds))
      accumulate(yielded, seed);
    for (Operation &op : llvm::reverse(block.without_terminator())) {
      setLoc(op.getLoc());
      if (failed(transposeOp(&op)))
        return failure();
      if (lacksSizes)
        return mlir::emitError(op.getLoc())
               << "a rule makes a tangent of dynamic size without recording "
                  "its sizes; pass it through LinearBuilder::sized";
    }
    return success();
  }

  LogicalResult transposeOp(Operation *op) {
    if (auto call = dyn_cast<func::CallOp>(op);
        call && !op->hasAttr(attr::linear))
      return transposeCall(call);
    if (!op->hasAttr(attr::linear) && !isa<scf::IfOp, ReplayOp>(op))
      return success();
    if (llvm::none_of(op->getResults(),
                      [&](Value result) { return adjoint(result); }) &&
        wouldOpBeTriviallyDead(op))
      return success();
    if (auto known = dyn_cast<SizedOp>(op)) {
      accumulate(known.getTangent(), adjoint(known));
      return success();
    }
    if (isZero(op))
      return success();
    if (auto choice = dyn_cast<scf::IfOp>(op))
      return transposeIf(choice);
    if (auto loop = dyn_cast<ReplayOp>(op))
      return transposeLoop(loop);
    if (auto call = dyn_cast<RuleCallOp>(op))
      return transposeRuleCall(call);
    if (auto rule = dyn_cast<LinearOpInterface>(op))
      return applyRule(rule);
    return mlir::emitError(op->getLoc())
           << "a rule applies '" << op->getName()
           << "' to tangents, but it has no transpose; implement "
              "LinearOpInterface for it, or use forward mode";
  }

  /// What is known of an op's memory or partial holds for its transpose too.
  LogicalResult applyRule(LinearOpInterface rule) {
    Block *block = getInsertionBlock();
    Operation *last = block->empty() ? nullptr : &block->back();
    if (failed(rule.transpose(*this)))
      return failure();
    for (Operation &made : llvm::reverse(*block)) {
      if (&made == last)
        break;
      for (StringRef name : {attr::objects, attr::sourceObjects, attr::singular,
                             attr::vanishes, attr::tagged, attr::lane})
        if (Attribute fact = rule->getAttr(name);
            fact && isa<LoadOp, StoreOp, AccumulateOp, CopyOp, ScaleOp>(made))
          made.setAttr(name, fact);
    }
    return success();
  }

  LogicalResult transposeCall(func::CallOp call) {
    SmallVector<Value> operands{tape};
    llvm::append_range(operands, adjointsOf(call.getResults()));
    auto reversed = func::CallOp::create(
        *this,
        whole.declare(whole.symbols.lookup<func::FuncOp>(call.getCallee())),
        operands);
    reversed->setAttr(attr::scope, call->getAttr(attr::scope));
    for (auto [operand, result] :
         llvm::zip(call.getOperands().drop_front(), reversed.getResults()))
      accumulate(operand, result);
    return success();
  }

  LogicalResult transposeRuleCall(RuleCallOp call) {
    SmallVector<Value> operands = llvm::map_to_vector(
        call.getPrimals(), [&](Value value) { return primal(value); });
    llvm::append_range(operands, adjointsOf(call.getResults()));
    operands.push_back(primal(call.getSaved()));
    auto rule = whole.symbols.lookup<FunctionOpInterface>(call.getReverse());
    for (auto [operand, result] : llvm::zip(
             call.getTangents(), createCall(*this, getLoc(), rule, operands)))
      accumulate(operand, result);
    return success();
  }

  /// The tangents from outside `op` that its regions use.
  SmallVector<Value> capturedTangents(Operation *op) {
    if (auto known = captures.find(op); known != captures.end())
      return known->second;
    llvm::SetVector<Value> used;
    auto note = [&](Value value) {
      if (isLinear(value) && !matchPattern(value, m_Constant()) &&
          value.getParentRegion()->getParentOp() != op)
        used.insert(value);
    };
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps()) {
        if (inner.getNumRegions())
          llvm::for_each(capturedTangents(&inner), note);
        llvm::for_each(inner.getOperands(), note);
      }
    return captures[op] = used.takeVector();
  }

  /// Each arm goes on from the adjoints so far, and yields those that change.
  LogicalResult transposeIf(scf::IfOp choice) {
    SmallVector<Value> captured = capturedTangents(choice);
    auto current = [&](ValueRange values) {
      return llvm::map_to_vector(values, [&](Value v) { return adjoint(v); });
    };
    SmallVector<Value> before = current(captured), after[2];
    SmallVector<Value> seeds = current(choice.getResults());
    Value condition = primal(choice.getCondition());
    auto draft = scf::IfOp::create(*this, TypeRange(), condition, true, true);
    for (unsigned arm : {0, 1}) {
      setInsertionPointToEnd(&draft->getRegion(arm).front());
      if (failed(transposeBlock(choice->getRegion(arm).front(), seeds)))
        return failure();
      after[arm] = current(captured);
      for (auto [value, old] : llvm::zip(captured, before))
        adjoints[value] = old;
    }

    SmallVector<size_t> changed;
    SmallVector<Type> types;
    for (size_t i : llvm::seq(captured.size()))
      // What both arms agree on comes from outside them.
      if (after[0][i] == after[1][i]) {
        adjoints[captured[i]] = after[0][i];
      } else {
        changed.push_back(i);
        types.push_back(captured[i].getType());
      }
    setInsertionPoint(draft);
    setLoc(choice.getLoc());
    auto reversed = scf::IfOp::create(*this, types, condition, false, false);
    reversed->setDiscardableAttrs(choice->getDiscardableAttrDictionary());
    for (unsigned arm : {0, 1}) {
      reversed->getRegion(arm).takeBody(draft->getRegion(arm));
      setInsertionPointToEnd(&reversed->getRegion(arm).front());
      scf::YieldOp::create(*this, llvm::map_to_vector(changed, [&](size_t i) {
        return after[arm][i] ? after[arm][i] : zeroLike(captured[i]);
      }));
    }
    draft.erase();
    for (auto [i, result] : llvm::zip(changed, reversed.getResults()))
      adjoints[captured[i]] = result;
    setInsertionPointAfter(reversed);
    return success();
  }

  /// Carries the adjoints of the carried tangents, and sums those of the
  /// captured ones in registers.
  LogicalResult transposeLoop(ReplayOp loop) {
    Block &body = loop.getRegion().front();
    SmallVector<Value> captured = capturedTangents(loop);
    SmallVector<Value> inits = adjointsOf(loop.getResults());
    llvm::append_range(inits, adjointsOf(captured));
    auto draft = ReplayOp::create(*this, TypeRange(), tape, ValueRange(),
                                  loop.getScope(), true);
    TypeRange types = ValueRange(inits).getTypes();
    Block *block = createBlock(&draft.getRegion(), {}, types,
                               SmallVector<Location>(types.size(), getLoc()));
    unsigned carried = loop.getNumResults();
    for (auto [value, sum] :
         llvm::zip(captured, block->getArguments().drop_front(carried)))
      adjoints[value] = sum;
    if (failed(transposeBlock(body, block->getArguments().take_front(carried))))
      return failure();
    SmallVector<Value> next = adjointsOf(body.getArguments());
    llvm::append_range(next, adjointsOf(captured));

    // The adjoint of a sum is the same in every iteration.
    SmallVector<Value> finals(inits), keptInits, keptNext;
    BitVector unchanged(inits.size());
    for (BlockArgument argument : block->getArguments())
      unchanged[argument.getArgNumber()] =
          next[argument.getArgNumber()] == argument;
    for (size_t i : llvm::seq(inits.size()))
      if (!unchanged[i]) {
        keptInits.push_back(inits[i]);
        keptNext.push_back(next[i]);
      }
    YieldOp::create(*this, keptNext);
    for (unsigned i : unchanged.set_bits())
      block->getArgument(i).replaceAllUsesWith(inits[i]);
    block->eraseArguments(unchanged);

    setInsertionPoint(draft);
    setLoc(loop.getLoc());
    auto reversed = ReplayOp::create(*this, ValueRange(keptInits).getTypes(),
                                     tape, keptInits, loop.getScope(), true);
    inheritLoopKind(loop, reversed);
    reversed.getRegion().takeBody(draft.getRegion());
    draft.erase();
    setInsertionPointAfter(reversed);
    for (size_t i = 0, result = 0; i < finals.size(); ++i)
      if (!unchanged[i])
        finals[i] = reversed.getResult(result++);
    for (auto [value, sum] : llvm::zip(captured, drop_begin(finals, carried)))
      adjoints[value] = sum;
    for (auto [init, result] : llvm::zip(loop.getInits(), finals))
      accumulate(init, result);
    return success();
  }

  Transposition &whole;
  func::FuncOp source;
  Value tape;
  DenseMap<Value, Value> adjoints;
  DenseMap<Operation *, SmallVector<Value>> captures;
  bool lacksSizes = false;
};
} // namespace

LogicalResult ad::transposeRequests(ModuleOp module) {
  SymbolTable symbols(module);
  Transposition whole{symbols};
  size_t built = 0;
  for (const Request &request :
       Request::collect(module, attr::tangentSweep, attr::adjointSweep)) {
    func::FuncOp linear = request.function(attr::tangentSweep, symbols);
    if (!linear)
      return request.op->emitError("the linear function is missing");
    request.setFunction(attr::adjointSweep, whole.declare(linear));
    for (; built < whole.functions.size(); ++built)
      if (failed(Transposer(whole, (whole.functions.begin() + built)->first)
                     .run()))
        return failure();
    // A split tape is laid out for both directions, whichever is asked for.
    if (request.mode != Request::Mode::Split)
      request.op->removeAttr(attr::tangentSweep);
  }
  eraseUnusedFunctions(module);
  return success();
}
