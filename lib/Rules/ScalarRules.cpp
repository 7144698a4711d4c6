// Ties the float ops of the arith, math and llvm dialects to their formulas.

#include "ScalarRules.h"

#include "Formulas.h"
#include "Lanes.h"
#include "LibraryTables.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

static void attachArithRules(MLIRContext *context, arith::ArithDialect *) {
  using namespace arith;
  attachFormula<AddFOp, "add">(context);
  attachFormula<SubFOp, "sub">(context);
  attachFormula<MulFOp, "mul">(context);
  attachFormula<DivFOp, "div">(context);
  attachFormula<RemFOp, "fmod">(context);
  attachFormula<NegFOp, "neg">(context);
  attachFormula<MaxNumFOp, "fmax">(context);
  attachFormula<MaximumFOp, "fmax">(context);
  attachFormula<MinNumFOp, "fmin">(context);
  attachFormula<MinimumFOp, "fmin">(context);
  attachConversionRule<ExtFOp, TruncFOp>(context);
  attachConstantRule<CmpFOp, FPToSIOp, FPToUIOp>(context);
}

static void attachMathRules(MLIRContext *context, math::MathDialect *) {
  using namespace math;
  attachFormula<AbsFOp, "fabs">(context);
  attachFormula<AcosOp, "acos">(context);
  attachFormula<AcoshOp, "acosh">(context);
  attachFormula<AsinOp, "asin">(context);
  attachFormula<AsinhOp, "asinh">(context);
  attachFormula<AtanOp, "atan">(context);
  attachFormula<Atan2Op, "atan2">(context);
  attachFormula<AtanhOp, "atanh">(context);
  attachFormula<CbrtOp, "cbrt">(context);
  attachFormula<ClampFOp, "clamp">(context);
  attachFormula<CopySignOp, "copysign">(context);
  attachFormula<CosOp, "cos">(context);
  attachFormula<CoshOp, "cosh">(context);
  attachFormula<ErfOp, "erf">(context);
  attachFormula<ErfcOp, "erfc">(context);
  attachFormula<ExpOp, "exp">(context);
  attachFormula<Exp2Op, "exp2">(context);
  attachFormula<ExpM1Op, "expm1">(context);
  attachFormula<FmaOp, "fma">(context);
  attachFormula<FPowIOp, "powi">(context);
  attachFormula<LogOp, "log">(context);
  attachFormula<Log10Op, "log10">(context);
  attachFormula<Log1pOp, "log1p">(context);
  attachFormula<Log2Op, "log2">(context);
  attachFormula<PowFOp, "pow">(context);
  attachFormula<RsqrtOp, "rsqrt">(context);
  attachFormula<SinOp, "sin">(context);
  attachFormula<SinhOp, "sinh">(context);
  attachFormula<SqrtOp, "sqrt">(context);
  attachFormula<TanOp, "tan">(context);
  attachFormula<TanhOp, "tanh">(context);
  attachConstantRule<CeilOp, FloorOp, RoundOp, RoundEvenOp, TruncOp, IsFiniteOp,
                     IsInfOp, IsNaNOp, IsNormalOp>(context);
  attachRule<SincosOp>(
      context,
      [](FlowBuilder &flow, SincosOp op) {
        for (Value result : op->getResults())
          flow.compute(op.getOperand(), result);
      },
      [](RuleBuilder &b, SincosOp op) {
        Value x = op.getOperand();
        if (failed(lookupFormula("sin")->linearize(b, x, op.getSin())))
          return failure();
        return lookupFormula("cos")->linearize(b, x, op.getCos());
      });
}

/// The rule of an intrinsic that takes and gives only integers.
static KnownFunction getIntegerIntrinsic() {
  return {[](FlowBuilder &flow, Operation *op) {
            flow.inactive({});
            for (Value operand : op->getOperands())
              for (Leaf leaf : getResultLeaves(op).value_or(Leaves()))
                flow.scramble(operand, leaf.value);
          },
          [](RuleBuilder &, Operation *) { return success(); }};
}

static bool holdsOnlyIntegers(Type type) {
  if (auto record = dyn_cast<LLVM::LLVMStructType>(type))
    return llvm::all_of(record.getBody(), holdsOnlyIntegers);
  return isa<IntegerType>(getElementTypeOrSelf(type));
}

/// The rule of an intrinsic, whether or not the dialect has an op for it.
static KnownFunction getIntrinsicRule(Operation *op) {
  std::string name = op->getName().stripDialect().str();
  if (auto call = dyn_cast<LLVM::CallIntrinsicOp>(op))
    name = call.getIntrin();
  else
    name.replace(0, StringRef("intr").size(), "llvm");
  if (std::optional<KnownFunction> known = lookupKnownFunction(name, op))
    return *known;
  if (llvm::all_of(op->getOperandTypes(), holdsOnlyIntegers) &&
      llvm::all_of(op->getResultTypes(), holdsOnlyIntegers) &&
      getResultLeaves(op))
    return getIntegerIntrinsic();
  return {[](FlowBuilder &flow, Operation *) { flow.opaque(); },
          [name](RuleBuilder &b, Operation *) {
            return b.refuse("the intrinsic '" + name +
                            "' has no derivative rule; write the step in plain "
                            "arithmetic, or give its function a custom rule");
          }};
}

template <typename... Ops>
static void attachIntrinsicRule(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Operation *op) {
         getIntrinsicRule(op).describe(flow, op);
       },
       [](RuleBuilder &b, Operation *op) {
         return getIntrinsicRule(op).linearize(b, op);
       }),
   ...);
}

static void attachLLVMRules(MLIRContext *context, LLVM::LLVMDialect *) {
  using namespace LLVM;
  attachFormula<FAddOp, "add">(context);
  attachFormula<FSubOp, "sub">(context);
  attachFormula<FMulOp, "mul">(context);
  attachFormula<FDivOp, "div">(context);
  attachFormula<FRemOp, "fmod">(context);
  attachFormula<FNegOp, "neg">(context);
  attachConversionRule<FPExtOp, FPTruncOp, ConstrainedFPExtIntr,
                       ConstrainedFPTruncIntr>(context);
  attachConstantRule<FCmpOp, FPToSIOp, FPToUIOp, IsFPClass, FCeilOp, FFloorOp,
                     FTruncOp, RoundOp, RoundEvenOp, RintOp, NearbyintOp,
                     LrintOp, LlrintOp, LroundOp, LlroundOp, EhTypeidForOp>(
      context);
  attachIntrinsicRule<CallIntrinsicOp, ACosOp, ASinOp, ATanOp, ATan2Op,
                      CopySignOp, CosOp, CoshOp, ExpOp, Exp2Op, Exp10Op, FAbsOp,
                      FMAOp, FMulAddOp, FractionExpOp, LoadExpOp, LogOp, Log2Op,
                      Log10Op, MaximumOp, MaxNumOp, MinimumOp, MinNumOp, PowOp,
                      PowIOp, SinOp, SincosOp, SinhOp, SqrtOp, TanOp, TanhOp>(
      context);
  attachIntrinsicRule<vector_reduce_add, vector_reduce_and, vector_reduce_mul,
                      vector_reduce_or, vector_reduce_smax, vector_reduce_smin,
                      vector_reduce_umax, vector_reduce_umin,
                      vector_reduce_xor>(context);
  attachLaneRules(context);
  attachAssemblyRule(context);
  attachBlasTransposes(context);
}

void ad::registerScalarRules(DialectRegistry &registry) {
  registry.addExtension(attachArithRules);
  registry.addExtension(attachMathRules);
  registry.addExtension(attachLLVMRules);
}
