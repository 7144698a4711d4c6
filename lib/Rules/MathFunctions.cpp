// Finds the rule of a libm function or a math intrinsic from its name.

#include "Formulas.h"
#include "LibraryTables.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::ad;

/// Formulas of ops, whose names a program is free to use for something else.
constexpr StringLiteral notInLibm[] = {"add",   "sub",  "mul",      "div",
                                       "neg",   "rcp",  "identity", "clamp",
                                       "rsqrt", "powi", "fraction"};

/// Functions whose slope is zero wherever they have one.
constexpr StringLiteral stepFunctions[] = {
    "ceil",         "floor",         "trunc",      "round",     "roundeven",
    "rint",         "nearbyint",     "lrint",      "llrint",    "lround",
    "llround",      "logb",          "ilogb",      "isnan",     "isinf",
    "finite",       "__isnan",       "__isinf",    "__finite",  "__signbit",
    "__fpclassify", "__issignaling", "fptosi.sat", "fptoui.sat"};

static StringRef getFormulaName(StringRef name, bool intrinsic) {
  if (intrinsic)
    return llvm::StringSwitch<StringRef>(name)
        .Cases({"maxnum", "maximum", "maximumnum"}, "fmax")
        .Cases({"minnum", "minimum", "minimumnum"}, "fmin")
        .Cases({"canonicalize", "arithmetic.fence"}, "identity")
        .Case("fmuladd", "fma")
        .Default(name);
  if (llvm::is_contained(notInLibm, name) || name.contains('.'))
    return "";
  return llvm::StringSwitch<StringRef>(name)
      .Cases({"fmaximum", "fmaximum_num"}, "fmax")
      .Cases({"fminimum", "fminimum_num"}, "fmin")
      .Cases({"scalbn", "scalbln"}, "ldexp")
      .Cases({"__powisf2", "__powidf2", "__powixf2", "__powitf2"}, "powi")
      .Case("nexttoward", "nextafter")
      .Case("drem", "remainder")
      .Case("pow10", "exp10")
      .Default(name);
}

/// The rule of a call that gives `formula` of its leading arguments, and stores
/// an integer through each of `numPointers` more.
static std::optional<KnownFunction>
getFormulaRule(const Formula &formula, Operation *call, size_t numPointers) {
  size_t count = formula.getNumOperands();
  if (call && (call->getNumResults() != 1 ||
               call->getNumOperands() != count + numPointers ||
               !formula.fits(ValueRange(call->getOperands().take_front(count)),
                             call->getResult(0).getType())))
    return std::nullopt;
  return KnownFunction{
      [&formula, count](FlowBuilder &flow, Operation *op) {
        formula.describe(flow, op->getOperands(), op->getResult(0));
        if (op->getNumOperands() > count)
          flow.inactive(op->getOperands().drop_front(count));
      },
      [&formula, count](RuleBuilder &b, Operation *op) {
        return formula.linearize(b, op->getOperands().take_front(count),
                                 op->getResult(0));
      }};
}

namespace {

/// A function of one float with two results. The intrinsic returns both; libm
/// stores the last one or two through pointers.
struct PairFunction {
  bool secondIsInteger;
  /// The tangent of a result. `second` is the second result.
  expr::Tangent (*tangent)(int64_t position, const expr::Var &x,
                           const expr::Expr &second);

  bool fits(Operation *call) const;
  void describe(FlowBuilder &flow, Operation *call) const;
  LogicalResult linearize(RuleBuilder &b, Operation *call) const;

  bool isFloat(int64_t position) const {
    return position == 0 || !secondIsInteger;
  }
};

} // namespace

bool PairFunction::fits(Operation *call) const {
  SmallVector<Type> results = getResultLeafTypes(call);
  if (call->getNumOperands() == 0 || !getResultLeaves(call) ||
      call->getNumOperands() + results.size() != 3)
    return false;
  Type type = call->getOperand(0).getType();
  for (auto [position, result] : llvm::enumerate(results))
    if (isFloat(position) ? result != type : isFloatLike(result))
      return false;
  return isFloatLike(type) &&
         llvm::all_of(TypeRange(call->getOperands().drop_front()),
                      llvm::IsaPred<LLVM::LLVMPointerType>);
}

void PairFunction::describe(FlowBuilder &flow, Operation *call) const {
  Value x = call->getOperand(0);
  for (Leaf leaf : getResultLeaves(call).value_or(Leaves()))
    if (isFloat(leaf.position))
      flow.compute(x, leaf.value);
  for (Value pointer : call->getOperands().drop_front()) {
    if (secondIsInteger)
      flow.inactive(pointer);
    else
      flow.writeArray(pointer, x.getType(), x);
  }
}

LogicalResult PairFunction::linearize(RuleBuilder &b, Operation *call) const {
  Value operand = call->getOperand(0);
  if (failed(checkArithmetic(b, operand)))
    return failure();
  expr::Scope scope{b, operand.getType()};
  expr::Var x(scope, operand);
  ValueRange pointers = call->getOperands().drop_front();
  expr::Expr second([&](expr::Scope &) -> Value {
    if (pointers.empty())
      return getPrimalLeaf(b, call, 1);
    return LLVM::LoadOp::create(b,
                                secondIsInteger ? b.getI32Type() : scope.type,
                                b.primal(pointers.back()));
  });
  for (Leaf leaf : getResultLeaves(call).value_or(Leaves()))
    if (isFloat(leaf.position) && b.isActive(leaf.value))
      b.setTangent(leaf.value, tangent(leaf.position, x, second).value);
  auto position = static_cast<int64_t>(2 - pointers.size());
  for (Value pointer : pointers) {
    if (isFloat(position) &&
        failed(b.storeTangent(tangent(position, x, second).value, scope.type,
                              pointer)))
      return failure();
    ++position;
  }
  return success();
}

static std::optional<PairFunction> lookupPairFunction(StringRef name) {
  using expr::Expr, expr::Var;
  if (name == "sincos")
    return PairFunction{false, [](int64_t i, const Var &x, const Expr &) {
                          return (i == 0 ? cos(x) : -sin(x)) * x.d;
                        }};
  if (name == "modf")
    return PairFunction{false, [](int64_t i, const Var &x, const Expr &) {
                          return i == 0 ? x.d : x.d.zero();
                        }};
  if (name == "frexp")
    return PairFunction{true, [](int64_t, const Var &x, const Expr &n) {
                          return (*lookupFormula("fraction"))(
                              {x, Var(n, x.d.zero())}, x);
                        }};
  return std::nullopt;
}

/// `name` says nothing of precision.
static std::optional<KnownFunction> lookupStem(StringRef name, Operation *call,
                                               bool intrinsic) {
  if (const Formula *formula = lookupFormula(getFormulaName(name, intrinsic)))
    return getFormulaRule(*formula, call, 0);
  if (name == "remquo")
    return getFormulaRule(*lookupFormula("remainder"), call, 1);
  if (llvm::is_contained(stepFunctions, name)) {
    if (call && (call->getNumOperands() != 1 ||
                 !isFloatLike(call->getOperand(0).getType())))
      return std::nullopt;
    return getConstantFunction();
  }
  if (std::optional<PairFunction> pair = lookupPairFunction(name)) {
    if (call && !pair->fits(call))
      return std::nullopt;
    return KnownFunction{std::bind_front(&PairFunction::describe, *pair),
                         std::bind_front(&PairFunction::linearize, *pair)};
  }
  return intrinsic ? std::nullopt : lookupComplexFunction(name, call);
}

static std::optional<KnownFunction> lookupIntrinsic(StringRef name,
                                                    Operation *call) {
  if (name.consume_front("x86."))
    return lookupX86Intrinsic(name, call);
  // The name ends in the types that the intrinsic is overloaded on.
  for (;; name = name.rsplit('.').first) {
    if (auto known = lookupStem(name, call, /*intrinsic=*/true))
      return known;
    if (!name.contains('.'))
      return std::nullopt;
  }
}

std::optional<KnownFunction> ad::lookupMathFunction(StringRef name,
                                                    Operation *call) {
  if (name.consume_front("llvm."))
    return lookupIntrinsic(name, call);
  if (std::optional<KnownFunction> blas = lookupBlasFunction(name, call))
    return blas;
  // libmvec's variants without a mask, such as _ZGVdN4v_sin.
  if (name.starts_with("_ZGV") && name.substr(5).starts_with("N") &&
      name.find_first_of("0123456789") == 6 && !name.contains("sincos"))
    name = name.drop_front().split('_').second;
  if (name.starts_with("__") && name.consume_back("_finite"))
    name = name.drop_front(2);
  bool reentrant = name.consume_back("_r");
  for (StringRef suffix : {"", "f", "l", "f32", "f64", "f64x", "f128"}) {
    StringRef stem = name;
    if (!stem.consume_back(suffix))
      continue;
    if (reentrant && stem == "lgamma")
      return getFormulaRule(*lookupFormula(stem), call, 1);
    if (reentrant)
      continue;
    if (auto known = lookupStem(stem, call, /*intrinsic=*/false))
      return known;
  }
  return std::nullopt;
}
