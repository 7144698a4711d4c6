// Rules of the complex dialect. A complex number is a pair of reals, so the
// adjoint of `z` holds the derivatives by its real and by its imaginary part.

#include "ArrayRules.h"
#include "ComplexFormulas.h"
#include "Formulas.h"

#include "mlir/Dialect/Complex/IR/Complex.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expr;

static Type partOf(Value value) {
  return cast<ComplexType>(value.getType()).getElementType();
}

/// The tangent of one part. Parts that were just joined need not be split.
template <typename Part>
static Value splitTangent(LinearBuilder &b, Value tangent) {
  if (!tangent)
    return {};
  auto joined = tangent.getDefiningOp<complex::CreateOp>();
  if (!joined)
    return b.linear<Part>(partOf(tangent), tangent);
  Value part = joined->getOperand(std::is_same_v<Part, complex::ImOp>);
  return isZeroTangent(part) ? Value() : part;
}

static Value joinTangent(LinearBuilder &b, Type type, Value re, Value im) {
  if (!re && !im)
    return {};
  Type part = cast<ComplexType>(type).getElementType();
  re = b.orZero(re, part);
  im = b.orZero(im, part);
  return b.linear<complex::CreateOp>(type, re, im);
}

template <typename Part>
static Expr splitPrimal(Value value) {
  return Expr([value](Scope &scope) -> Value {
    return Part::create(scope.builder, scope.type, value);
  });
}

/// An operand in two parts. An integer exponent has no imaginary part.
static ComplexVar split(Scope &scope, Value operand) {
  RuleBuilder &b = scope.builder;
  Value primal = b.primal(operand);
  if (!isa<ComplexType>(operand.getType()))
    return {{toFloat(primal), {&scope, {}}}, {0.0, {&scope, {}}}};
  Value tangent = b.tangent(operand);
  return {{splitPrimal<complex::ReOp>(primal),
           {&scope, splitTangent<complex::ReOp>(b, tangent)}},
          {splitPrimal<complex::ImOp>(primal),
           {&scope, splitTangent<complex::ImOp>(b, tangent)}}};
}

static LogicalResult linearizeFunction(RuleBuilder &b, Operation *op,
                                       const ComplexFormula &formula) {
  Value result = op->getResult(0);
  if (!b.isActive(result))
    return success();
  Scope scope{b, partOf(op->getOperand(0))};
  SmallVector<ComplexVar, 2> operands;
  for (Value operand : op->getOperands())
    operands.push_back(split(scope, operand));
  Value primal = b.primal(result);
  if (formula.numResultParts == 1) {
    b.setTangent(result, formula.tangent(operands, {primal, 0.0}).re.value);
    return success();
  }
  auto [re, im] =
      formula.tangent(operands, {splitPrimal<complex::ReOp>(primal),
                                 splitPrimal<complex::ImOp>(primal)});
  b.setTangent(result, joinTangent(b, result.getType(), re.value, im.value));
  return success();
}

template <typename Op, FormulaName Name>
static void attachFunction(MLIRContext *context) {
  attachRule<Op>(
      context, [](FlowBuilder &flow, Operation *op) { describeMove(flow, op); },
      [](RuleBuilder &b, Operation *op) {
        return linearizeFunction(b, op, *lookupComplexFormula(Name.text));
      });
}

static void attachTransposes(MLIRContext *context) {
  using namespace complex;
  attachTranspose<CreateOp>(context, [](TransposeBuilder &b, CreateOp op) {
    b.accumulate(op.getReal(), splitTangent<ReOp>(b, b.adjoint(op)));
    b.accumulate(op.getImaginary(), splitTangent<ImOp>(b, b.adjoint(op)));
  });
  attachTranspose<ReOp>(context, [](TransposeBuilder &b, ReOp op) {
    Value z = op.getComplex();
    b.accumulate(z, joinTangent(b, z.getType(), b.adjoint(op), {}));
  });
  attachTranspose<ImOp>(context, [](TransposeBuilder &b, ImOp op) {
    Value z = op.getComplex();
    b.accumulate(z, joinTangent(b, z.getType(), {}, b.adjoint(op)));
  });
  attachTranspose<AddOp>(context, [](TransposeBuilder &b, AddOp op) {
    b.accumulate(op.getLhs(), b.adjoint(op));
    b.accumulate(op.getRhs(), b.adjoint(op));
  });
}

static void attachComplexRules(MLIRContext *context,
                               complex::ComplexDialect *) {
  using namespace complex;
  attachMoveRule<CreateOp>(context);
  attachFunction<AbsOp, "cabs">(context);
  attachFunction<AddOp, "__add">(context);
  attachFunction<AngleOp, "carg">(context);
  attachFunction<Atan2Op, "__atan2">(context);
  attachFunction<ConjOp, "conj">(context);
  attachFunction<CosOp, "ccos">(context);
  attachFunction<DivOp, "__div">(context);
  attachFunction<ExpOp, "cexp">(context);
  attachFunction<Expm1Op, "__expm1">(context);
  attachFunction<ImOp, "cimag">(context);
  attachFunction<Log1pOp, "__log1p">(context);
  attachFunction<LogOp, "clog">(context);
  attachFunction<MulOp, "__mul">(context);
  attachFunction<NegOp, "__neg">(context);
  attachFunction<PowOp, "cpow">(context);
  attachFunction<PowiOp, "cpow">(context);
  attachFunction<ReOp, "creal">(context);
  attachFunction<RsqrtOp, "__rsqrt">(context);
  attachFunction<SignOp, "__sign">(context);
  attachFunction<SinOp, "csin">(context);
  attachFunction<SqrtOp, "csqrt">(context);
  attachFunction<SubOp, "__sub">(context);
  attachFunction<TanOp, "ctan">(context);
  attachFunction<TanhOp, "ctanh">(context);
  attachBitcastRule<BitcastOp>(context);
  attachConstantRule<EqualOp, NotEqualOp>(context);
  attachTransposes(context);
}

void ad::registerComplexRules(DialectRegistry &registry) {
  registry.addExtension(attachComplexRules);
}
