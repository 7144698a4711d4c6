// Makes the loops that came from affine loops affine again, with the branches
// and accesses in them. The stages in between know scf only.

#include "Passes/Stages.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IntegerSet.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// Reads index arithmetic as expressions of loop counters and symbols.
class Reader {
public:
  /// What a list of several expressions may stand for.
  enum class Of : int8_t { Minimum = -1, One = 0, Maximum = 1 };
  using Exprs = SmallVector<AffineExpr>;

  explicit Reader(MLIRContext *context) : context(context) {}

  /// Empty if the value is not affine.
  Exprs read(Value value, Of of = Of::One, unsigned depth = 0) {
    constexpr unsigned maxDepth = 16;
    if (!value.getType().isIndex() || depth == maxDepth)
      return {};
    if (std::optional<int64_t> constant = getConstantIntValue(value))
      return {getAffineConstantExpr(*constant, context)};
    if (affine::isAffineInductionVar(value))
      return {getAffineDimExpr(positionIn(dims, value), context)};
    if (Operation *op = value.getDefiningOp())
      if (Exprs exprs = readOp(op, of, depth + 1); !exprs.empty())
        return exprs;
    if (affine::isValidSymbol(value))
      return {getAffineSymbolExpr(positionIn(symbols, value), context)};
    return {};
  }

  /// Adds what holds if and only if `condition` does.
  bool readCondition(Value condition, Exprs &exprs, SmallVector<bool> &isEq) {
    using Predicate = arith::CmpIPredicate;
    if (auto both = condition.getDefiningOp<arith::AndIOp>())
      return readCondition(both.getLhs(), exprs, isEq) &&
             readCondition(both.getRhs(), exprs, isEq);
    auto test = condition.getDefiningOp<arith::CmpIOp>();
    if (!test || !llvm::is_contained({Predicate::eq, Predicate::sge},
                                     test.getPredicate()))
      return false;
    Exprs left = read(test.getLhs()), right = read(test.getRhs());
    if (left.empty() || right.empty())
      return false;
    exprs.push_back(left[0] - right[0]);
    isEq.push_back(test.getPredicate() == Predicate::eq);
    return true;
  }

  SmallVector<Value> getOperands() const {
    return llvm::to_vector(llvm::concat<const Value>(dims, symbols));
  }
  std::pair<AffineMap, SmallVector<Value>> getMap(ArrayRef<AffineExpr> exprs) {
    AffineMap map = simplifyAffineMap(
        AffineMap::get(dims.size(), symbols.size(), exprs, context));
    SmallVector<Value> operands = getOperands();
    affine::canonicalizeMapAndOperands(&map, &operands);
    return {map, operands};
  }

  SmallVector<Value> dims, symbols;

private:
  static unsigned positionIn(SmallVector<Value> &list, Value value) {
    if (!llvm::is_contained(list, value))
      list.push_back(value);
    return llvm::find(list, value) - list.begin();
  }
  static Of flip(Of of) { return static_cast<Of>(-static_cast<int>(of)); }

  Exprs readApply(affine::AffineApplyOp op, unsigned depth) {
    if (!op.getMap().getResult(0).isPureAffine())
      return {};
    Exprs operands;
    for (Value operand : op.getOperands()) {
      Exprs one = read(operand, Of::One, depth);
      if (one.empty())
        return {};
      operands.push_back(one[0]);
    }
    ArrayRef<AffineExpr> all = operands;
    unsigned count = op.getMap().getNumDims();
    AffineExpr expr = op.getMap().getResult(0).replaceDimsAndSymbols(
        all.take_front(count), all.drop_front(count));
    return {expr};
  }

  Exprs readOp(Operation *op, Of of, unsigned depth) {
    if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
      return readApply(apply, depth);
    if (op->getNumOperands() != 2)
      return {};
    Value x = op->getOperand(0), y = op->getOperand(1);
    if (isa<arith::MulIOp>(op) && getConstantIntValue(x))
      std::swap(x, y);
    std::optional<int64_t> factor = getConstantIntValue(y);
    Exprs exprs;
    if (isa<arith::AddIOp, arith::SubIOp>(op)) {
      bool adds = isa<arith::AddIOp>(op);
      Exprs rights = read(y, adds ? of : flip(of), depth);
      for (AffineExpr left : read(x, of, depth))
        for (AffineExpr right : rights)
          exprs.push_back(adds ? left + right : left - right);
    } else if (isa<arith::MulIOp>(op) && factor) {
      for (AffineExpr each : read(x, *factor < 0 ? flip(of) : of, depth))
        exprs.push_back(each * *factor);
    } else if (isa<arith::FloorDivSIOp>(op) && factor && *factor > 0) {
      for (AffineExpr each : read(x, of, depth))
        exprs.push_back(each.floorDiv(*factor));
    } else if ((isa<arith::MaxSIOp>(op) && of == Of::Maximum) ||
               (isa<arith::MinSIOp>(op) && of == Of::Minimum)) {
      Exprs left = read(x, of, depth), right = read(y, of, depth);
      if (!left.empty() && !right.empty())
        llvm::append_range(exprs, llvm::concat<AffineExpr>(left, right));
    }
    return exprs;
  }

  MLIRContext *context;
};
} // namespace

/// Gives `raised` the regions and the uses of `op`, and erases that.
static void replace(Operation *op, Operation *raised) {
  for (auto [from, to] : llvm::zip(op->getRegions(), raised->getRegions())) {
    to.takeBody(from);
    for (Block &block : to) {
      Operation *exit = block.getTerminator();
      OpBuilder b(exit);
      affine::AffineYieldOp::create(b, exit->getLoc(), exit->getOperands());
      exit->erase();
    }
  }
  op->replaceAllUsesWith(raised);
  op->erase();
}

static Operation *raiseLoop(ImplicitLocOpBuilder &b, scf::ForOp loop) {
  Reader from(b.getContext()), to(b.getContext());
  Reader::Exprs lower = from.read(loop.getLowerBound(), Reader::Of::Maximum);
  Reader::Exprs upper = to.read(loop.getUpperBound(), Reader::Of::Minimum);
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  if (lower.empty() || upper.empty() || !step || *step <= 0)
    return nullptr;
  auto [lowerMap, lowerOperands] = from.getMap(lower);
  auto [upperMap, upperOperands] = to.getMap(upper);
  return affine::AffineForOp::create(b, lowerOperands, lowerMap, upperOperands,
                                     upperMap, *step, loop.getInitArgs());
}

static Operation *raiseBranch(ImplicitLocOpBuilder &b, scf::IfOp branch) {
  Reader reader(b.getContext());
  Reader::Exprs exprs;
  SmallVector<bool> isEq;
  if (!reader.readCondition(branch.getCondition(), exprs, isEq))
    return nullptr;
  return affine::AffineIfOp::create(
      b, branch.getResultTypes(),
      IntegerSet::get(reader.dims.size(), reader.symbols.size(), exprs, isEq),
      reader.getOperands(), !branch.getElseRegion().empty());
}

template <typename Op>
static Operation *raiseAccess(ImplicitLocOpBuilder &b, Op access) {
  Reader reader(b.getContext());
  Reader::Exprs exprs;
  for (Value index : access.getIndices())
    llvm::append_range(exprs, reader.read(index));
  if (exprs.size() != access.getIndices().size())
    return nullptr;
  auto [map, operands] = reader.getMap(exprs);
  if constexpr (std::is_same_v<Op, memref::LoadOp>)
    return affine::AffineLoadOp::create(b, access.getMemRef(), map, operands);
  else
    return affine::AffineStoreOp::create(b, access.getValue(),
                                         access.getMemRef(), map, operands);
}

/// Outer loops go first, since their counters are the dimensions of the rest.
static void raiseBlock(Block &block, bool inNest) {
  for (Operation &each : llvm::make_early_inc_range(block)) {
    Operation *op = &each, *raised = nullptr;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto loop = dyn_cast<scf::ForOp>(op);
    bool wasAffine = loop && op->hasAttr(attr::affine);
    if (wasAffine)
      raised = raiseLoop(b, loop);
    else if (auto branch = dyn_cast<scf::IfOp>(op); branch && inNest)
      raised = raiseBranch(b, branch);
    else if (auto load = dyn_cast<memref::LoadOp>(op); load && inNest)
      raised = raiseAccess(b, load);
    else if (auto store = dyn_cast<memref::StoreOp>(op); store && inNest)
      raised = raiseAccess(b, store);
    if (raised)
      replace(std::exchange(op, raised), raised);
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        raiseBlock(inner, inNest || wasAffine);
  }
}

void ad::raiseToAffine(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    WalkResult search = function.walk([](scf::ForOp loop) {
      return loop->hasAttr(attr::affine) ? WalkResult::interrupt()
                                         : WalkResult::advance();
    });
    if (!search.wasInterrupted())
      continue;
    module.getContext()->loadDialect<affine::AffineDialect>();
    for (Block &block : function.getBody())
      raiseBlock(block, false);
    // The arithmetic that the maps now hold would make the nests imperfect.
    function.getBody().walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          if (isOpTriviallyDead(op))
            op->erase();
        });
  }
}
