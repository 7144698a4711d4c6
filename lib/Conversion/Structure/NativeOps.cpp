// Reduces upstream's structured control flow to `scf.if`, `scf.for` and
// `scf.while` in normal form.

#include "Conversion/Expand.h"
#include "Dialect/StageAttributes.h"
#include "Steps.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::structure;

/// Whether the op has to go. The others only compute indices, and the affine
/// form of a derivative is easier to recover from them than from their steps.
static bool needsLowering(Operation *op) {
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return !apply->hasAttr(attr::affine);
  return op->getName().getDialectNamespace() == "affine" &&
         !isa<affine::AffineDelinearizeIndexOp, affine::AffineLinearizeIndexOp>(
             op);
}

/// An index. A quotient or a remainder stays an `affine.apply`, of dimensions
/// alone because its symbols may come from the tape.
static Value buildIndex(ImplicitLocOpBuilder &b, AffineMap map, unsigned number,
                        ValueRange operands) {
  AffineExpr expr = map.getResult(number);
  bool divides = false;
  expr.walk([&](AffineExpr part) {
    divides |=
        llvm::is_contained({AffineExprKind::Mod, AffineExprKind::FloorDiv,
                            AffineExprKind::CeilDiv},
                           part.getKind());
  });
  unsigned dims = map.getNumDims();
  if (!divides || !expr.isPureAffine())
    return affine::expandAffineExpr(b, b.getLoc(), expr,
                                    operands.take_front(dims),
                                    operands.drop_front(dims));
  SmallVector<AffineExpr> symbols;
  for (unsigned i : llvm::seq(dims, map.getNumInputs()))
    symbols.push_back(b.getAffineDimExpr(i));
  auto apply = affine::AffineApplyOp::create(
      b,
      AffineMap::get(map.getNumInputs(), 0,
                     expr.replaceDimsAndSymbols({}, symbols)),
      operands);
  setFlag(apply, attr::affine);
  return apply;
}

static void lowerIndices(Operation *op, AffineMap map, ValueRange operands) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  SmallVector<Value> indices;
  for (unsigned number : llvm::seq(map.getNumResults()))
    indices.push_back(buildIndex(b, map, number, operands));
  // Upstream reports a modulus that is not positive.
  if (llvm::is_contained(indices, nullptr))
    return;
  if (auto load = dyn_cast<affine::AffineLoadOp>(op))
    op->replaceAllUsesWith(
        memref::LoadOp::create(b, load.getMemRef(), indices));
  else if (auto store = dyn_cast<affine::AffineStoreOp>(op))
    memref::StoreOp::create(b, store.getValue(), store.getMemRef(), indices);
  else
    op->replaceAllUsesWith(indices);
  op->erase();
}

/// Marks the loops that were affine, for `raiseToAffine`.
static LogicalResult lowerAffineOps(func::FuncOp function) {
  auto find = [](Operation *op) {
    return needsLowering(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  if (!function.walk(find).wasInterrupted())
    return success();
  MLIRContext *context = function.getContext();
  context->getOrLoadDialect("vector");
  DenseSet<Operation *> plainLoops;
  function.walk([&](Operation *op) {
    if (isa<scf::ForOp>(op))
      plainLoops.insert(op);
    TypeSwitch<Operation *>(op)
        .Case<affine::AffineApplyOp, affine::AffineLoadOp,
              affine::AffineStoreOp>([](auto access) {
          lowerIndices(access, access.getAffineMap(), access.getMapOperands());
        });
  });
  RewritePatternSet patterns(context);
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !needsLowering(op); });
  if (failed(applyPartialConversion(function, target, std::move(patterns))))
    return failure();
  function.walk([&](scf::ForOp loop) {
    if (!plainLoops.contains(loop))
      setFlag(loop, attr::affine);
  });
  return success();
}

/// Replaces `op` with the ops of `block`, which has no terminator.
static void replaceWithBlock(Operation *op, Block &block, ValueRange results) {
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         block.getOperations());
  op->replaceAllUsesWith(results);
  op->erase();
}

static LogicalResult inlineRegion(scf::ExecuteRegionOp op) {
  auto results = liftRegion(op.getRegion(), op.getResultTypes());
  if (failed(results))
    return failure();
  replaceWithBlock(op, op.getRegion().front(), *results);
  return success();
}

static LogicalResult expandSwitch(scf::IndexSwitchOp op) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  auto graph = scf::ExecuteRegionOp::create(builder, loc, op.getResultTypes());
  Region &region = graph.getRegion();
  builder.createBlock(&region);
  SmallVector<Block *> arms;
  for (Region &arm : op->getRegions()) {
    arms.push_back(&arm.front());
    region.getBlocks().splice(region.end(), arm.getBlocks());
  }
  SmallVector<APInt> cases;
  for (int64_t value : op.getCases())
    cases.emplace_back(64, value, /*isSigned=*/true);
  Value flag = arith::IndexCastOp::create(builder, loc, builder.getI64Type(),
                                          op.getArg());
  // The default region comes first.
  cf::SwitchOp::create(builder, loc, flag, arms.front(), ValueRange(), cases,
                       ArrayRef(arms).drop_front(),
                       SmallVector<ValueRange>(cases.size()));
  op->replaceAllUsesWith(graph);
  op.erase();
  return inlineRegion(graph);
}

static void addElse(scf::IfOp op) {
  if (!op.getElseRegion().empty())
    return;
  OpBuilder builder(op);
  builder.createBlock(&op.getElseRegion());
  scf::YieldOp::create(builder, op.getLoc());
}

/// Flipping the top bit maps the unsigned order onto the signed one.
static void makeSigned(scf::ForOp op) {
  if (!op.getUnsignedCmp())
    return;
  OpBuilder builder(op);
  Location loc = op.getLoc();
  Value counter = op.getInductionVar();
  Type type = counter.getType();
  unsigned width = type.isIndex() ? IndexType::kInternalStorageBitWidth
                                  : type.getIntOrFloatBitWidth();
  Value topBit = arith::ConstantOp::create(
      builder, loc, builder.getIntegerAttr(type, APInt::getSignMask(width)));
  op.setLowerBound(
      arith::XOrIOp::create(builder, loc, op.getLowerBound(), topBit));
  op.setUpperBound(
      arith::XOrIOp::create(builder, loc, op.getUpperBound(), topBit));
  op.setUnsignedCmp(false);
  builder.setInsertionPointToStart(op.getBody());
  auto original = arith::XOrIOp::create(builder, loc, counter, topBit);
  counter.replaceAllUsesExcept(original, original);
}

static bool isDoWhile(scf::WhileOp op) {
  return llvm::hasSingleElement(*op.getAfterBody()) &&
         llvm::equal(op.getYieldOp().getOperands(), op.getAfterArguments());
}

/// Moves the second region into the first, under the loop's condition.
static void makeDoWhile(scf::WhileOp op) {
  if (isDoWhile(op))
    return;
  Location loc = op.getLoc();
  Block *body = op.getBeforeBody(), *after = op.getAfterBody();
  scf::ConditionOp condition = op.getConditionOp();
  SmallVector<Value> forwarded(condition.getArgs());
  for (auto [argument, value] : llvm::zip(after->getArguments(), forwarded))
    argument.replaceAllUsesWith(value);
  after->eraseArguments(0, after->getNumArguments());

  // On the way out a carried value stays as it is if it is a result. So does a
  // tensor, since poison has no buffer.
  OpBuilder builder(condition);
  auto step = scf::IfOp::create(builder, loc, body->getArgumentTypes(),
                                condition.getCondition(), false, false);
  step.getThenRegion().takeBody(op.getAfter());
  builder.createBlock(&step.getElseRegion());
  SmallVector<Value> last;
  for (Value argument : body->getArguments())
    last.push_back(llvm::is_contained(forwarded, argument) ||
                           isa<TensorType>(argument.getType())
                       ? argument
                       : createPoison(builder, loc, argument.getType()));
  scf::YieldOp::create(builder, loc, last);

  builder.setInsertionPoint(op);
  SmallVector<Value> inits(op.getInits()), next(step.getResults());
  SmallVector<unsigned> slots;
  for (Value value : forwarded) {
    slots.push_back(llvm::find(last, value) - last.begin());
    if (slots.back() < last.size())
      continue;
    last.push_back(value);
    next.push_back(value);
    inits.push_back(createPoison(builder, loc, value.getType()));
    body->addArgument(value.getType(), value.getLoc());
  }
  condition.getArgsMutable().assign(next);
  op.getBefore().getBlocks().remove(body);
  scf::WhileOp loop = createDoWhile(builder, loc, inits, body);
  loop->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  for (auto [result, slot] : llvm::zip(op.getResults(), slots))
    result.replaceAllUsesWith(loop.getResult(slot));
  op.erase();
}

LogicalResult structure::normalizeNativeOps(func::FuncOp function) {
  if (failed(lowerAffineOps(function)))
    return failure();
  inlineAllocaScopes(function);
  WalkResult result = function.walk([](Operation *op) -> WalkResult {
    if (auto region = dyn_cast<scf::ExecuteRegionOp>(op))
      return inlineRegion(region);
    if (auto choice = dyn_cast<scf::IndexSwitchOp>(op))
      return expandSwitch(choice);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      addElse(branch);
    else if (auto loop = dyn_cast<scf::ForOp>(op))
      makeSigned(loop);
    else if (auto loop = dyn_cast<scf::WhileOp>(op))
      makeDoWhile(loop);
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}
