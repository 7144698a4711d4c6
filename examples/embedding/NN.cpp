// The rules of the nn dialect, and its lowering.

#include "NN.h"

#include "Rules/Rules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include "NNDialect.cpp.inc"
#define GET_OP_CLASSES
#include "NNOps.cpp.inc"

using namespace mlir;
using namespace mlir::ad;

void nn::NNDialect::initialize() { addOperations<SigmoidOp, MixOp>(); }

static Value createOne(ImplicitLocOpBuilder &b) {
  return arith::ConstantOp::create(b, b.getF64FloatAttr(1));
}

static Value createComplement(ImplicitLocOpBuilder &b, Value x) {
  return arith::SubFOp::create(b, createOne(b), x);
}

/// Tells the analysis that the result is arithmetic on all operands.
static constexpr auto computes = [](FlowBuilder &flow, Operation *op) {
  flow.compute(op->getOperands(), op->getResult(0));
};

/// The forward rule is all that an op needs: reverse mode and higher orders are
/// derived from it.
static void attachSigmoidRule(MLIRContext *context) {
  attachRule<nn::SigmoidOp>(
      context, computes, [](RuleBuilder &b, nn::SigmoidOp op) {
        Value y = b.primal(op);
        Value slope = arith::MulFOp::create(b, y, createComplement(b, y));
        b.setTangent(op, b.scale(slope, b.tangent(op.getX())));
        return success();
      });
}

/// This rule applies the op itself to tangents, so that forward derivatives
/// stay in the dialect. For reverse mode, that use needs a transpose.
static void attachMixRule(MLIRContext *context) {
  attachRule<nn::MixOp>(context, computes, [](RuleBuilder &b, nn::MixOp op) {
    Value from = b.tangent(op.getFrom()), to = b.tangent(op.getTo());
    // A null tangent is zero.
    Value mixed;
    if (from || to)
      mixed = b.linear<nn::MixOp>(b.primal(op.getWeight()),
                                  b.orZero(from, op.getType()),
                                  b.orZero(to, op.getType()));
    Value gap =
        arith::SubFOp::create(b, b.primal(op.getTo()), b.primal(op.getFrom()));
    b.setTangent(op, b.add(mixed, b.scale(gap, b.tangent(op.getWeight()))));
    return success();
  });
  attachTranspose<nn::MixOp>(context, [](TransposeBuilder &b, nn::MixOp op) {
    Value weight = b.primal(op.getWeight()), adjoint = b.adjoint(op);
    b.accumulate(op.getFrom(), b.scale(createComplement(b, weight), adjoint));
    b.accumulate(op.getTo(), b.scale(weight, adjoint));
  });
}

void nn::registerDialect(DialectRegistry &registry) {
  registry.insert<NNDialect>();
  registry.addExtension(+[](MLIRContext *context, NNDialect *) {
    attachSigmoidRule(context);
    attachMixRule(context);
  });
}

void nn::lower(Operation *root) {
  root->walk([](SigmoidOp op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value decay = math::ExpOp::create(b, arith::NegFOp::create(b, op.getX()));
    Value sum = arith::AddFOp::create(b, createOne(b), decay);
    op->replaceAllUsesWith(arith::DivFOp::create(b, createOne(b), sum));
    op.erase();
  });
  root->walk([](MixOp op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value rest = createComplement(b, op.getWeight());
    Value from = arith::MulFOp::create(b, rest, op.getFrom());
    Value to = arith::MulFOp::create(b, op.getWeight(), op.getTo());
    op->replaceAllUsesWith(arith::AddFOp::create(b, from, to));
    op.erase();
  });
}
