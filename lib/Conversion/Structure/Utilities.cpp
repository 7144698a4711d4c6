// Small builders and queries that the steps of structuring share.

#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::ad;

Value structure::createBool(OpBuilder &builder, Location loc, bool value) {
  return arith::ConstantOp::create(builder, loc, builder.getBoolAttr(value));
}

Value structure::createPoison(OpBuilder &builder, Location loc, Type type) {
  return ub::PoisonOp::create(builder, loc, type);
}

static LLVM::ICmpPredicate invert(LLVM::ICmpPredicate predicate) {
  using enum LLVM::ICmpPredicate;
  for (auto [a, b] :
       {std::pair{eq, ne}, {slt, sge}, {sle, sgt}, {ult, uge}, {ule, ugt}})
    if (predicate == a || predicate == b)
      return predicate == a ? b : a;
  return predicate;
}

Value structure::createNot(OpBuilder &builder, Location loc, Value condition) {
  // An inverted comparison keeps a loop's exit test recognisable.
  if (auto compare = condition.getDefiningOp<LLVM::ICmpOp>())
    return LLVM::ICmpOp::create(builder, compare.getLoc(),
                                invert(compare.getPredicate()),
                                compare.getLhs(), compare.getRhs());
  if (auto compare = condition.getDefiningOp<arith::CmpIOp>())
    return arith::CmpIOp::create(builder, compare.getLoc(),
                                 arith::invertPredicate(compare.getPredicate()),
                                 compare.getLhs(), compare.getRhs());
  return arith::XOrIOp::create(builder, loc, condition,
                               createBool(builder, loc, true));
}

bool structure::isUndefined(Value value) {
  return isa_and_nonnull<ub::PoisonOp, LLVM::PoisonOp, LLVM::UndefOp>(
      value.getDefiningOp());
}

bool structure::isDefinedOutside(Value value, Operation *op) {
  return !op->isAncestor(value.getParentBlock()->getParentOp());
}

scf::WhileOp structure::createDoWhile(OpBuilder &builder, Location loc,
                                      ValueRange inits, Block *body) {
  auto loop = scf::WhileOp::create(builder, loc, inits.getTypes(), inits);
  loop.getBefore().push_back(body);
  OpBuilder::InsertionGuard guard(builder);
  Block *after = builder.createBlock(&loop.getAfter(), {}, inits.getTypes(),
                                     SmallVector<Location>(inits.size(), loc));
  scf::YieldOp::create(builder, loc, after->getArguments());
  return loop;
}

Operation *structure::recreate(Operation *op, ValueRange operands,
                               TypeRange resultTypes) {
  OperationState state(op->getLoc(), op->getName(), operands, resultTypes,
                       op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  return OpBuilder(op).create(state);
}
