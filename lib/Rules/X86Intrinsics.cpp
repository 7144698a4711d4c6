// The rules of the SSE and AVX intrinsics that Clang does not turn into plain
// vector ops.

#include "Formulas.h"
#include "Lanes.h"
#include "LibraryTables.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expr;

namespace {

/// A call of an intrinsic that gives a vector of floats.
struct Call {
  Scope &scope;
  Operation *op;

  RuleBuilder &b() const { return scope.builder; }
  VectorType type() const { return cast<VectorType>(scope.type); }
  int32_t lanes() const { return static_cast<int32_t>(type().getDimSize(0)); }
  /// Most intrinsics act on each 128 bits on their own.
  int32_t blockLanes() const {
    return static_cast<int32_t>(128 / type().getElementTypeBitWidth());
  }
  Var operator[](unsigned i) const { return {scope, op->getOperand(i)}; }
  Expr result() const { return b().primal(op->getResult(0)); }

  /// The last operand, which LLVM requires to be a constant.
  unsigned immediate() const {
    APInt bits;
    matchPattern(op->getOperands().back(), m_ConstantInt(&bits));
    return bits.getZExtValue();
  }

  /// Lane `i` of the result is lane `pick(i)` of `first` and then `second`.
  Tangent shuffle(Tangent first, Tangent second,
                  function_ref<int32_t(int32_t)> pick) const {
    SmallVector<int32_t> mask = llvm::map_to_vector(llvm::seq(lanes()), pick);
    return {&scope, shuffleLanes(b(), type(), first.value, second.value, mask)};
  }

  /// Takes from `first` the lanes that `keep` names, and the rest from `other`.
  Tangent blend(Tangent first, Tangent other,
                function_ref<bool(int32_t)> keep) const {
    return shuffle(first, other,
                   [&](int32_t i) { return keep(i) ? i : lanes() + i; });
  }
};

struct Intrinsic {
  /// How many of the leading operands the tangent depends on.
  unsigned numInputs = 0;
  Tangent (*tangent)(const Call &) = nullptr;
};

} // namespace

/// The even (0) or odd (1) lanes of two operands, as `hadd` pairs them.
static Tangent takeAlternate(const Call &x, int32_t parity) {
  int32_t block = x.blockLanes(), half = block / 2;
  return x.shuffle(x[0].d, x[1].d, [&](int32_t i) {
    int32_t source = i % block < half ? 0 : x.lanes();
    return source + (i / block * block) + (i % half * 2) + parity;
  });
}

/// Subtracts in the even lanes and adds in the odd ones.
static Tangent addSub(const Call &x, Tangent left, Tangent right) {
  return left + x.blend(-right, right, [](int32_t i) { return i % 2 == 0; });
}

static Tangent dotProduct(const Call &x) {
  unsigned bits = x.immediate();
  int32_t block = x.blockLanes();
  Tangent products = x[1] * x[0].d + x[0] * x[1].d, sum = products.zero();
  for (int32_t term = 0; term < block; ++term) {
    if (!(bits >> (4 + term) & 1))
      continue;
    sum = sum + x.shuffle(products, products.zero(), [&](int32_t i) {
      return bits >> (i % block) & 1 ? (i / block * block) + term : x.lanes();
    });
  }
  return sum;
}

static Tangent insertFloat(const Call &x) {
  auto bits = static_cast<int32_t>(x.immediate());
  Tangent merged = x.shuffle(x[0].d, x[1].d, [&](int32_t i) {
    return i == (bits >> 4 & 3) ? x.lanes() + (bits >> 6 & 3) : i;
  });
  return x.blend(merged.zero(), merged,
                 [&](int32_t i) { return bits >> i & 1; });
}

/// A permutation within each `block` lanes, whose indices are the second
/// operand shifted right by `shift`.
static Tangent permute(const Call &x, int32_t block, int shift) {
  RuleBuilder &b = x.b();
  Value source = x[0].d.value, result;
  for (int32_t i = 0; i < x.lanes(); ++i) {
    Value lane = getLaneIndex(b, i);
    Value index = LLVM::ExtractElementOp::create(b, x[1].get(x.scope), lane);
    auto constant = [&](int64_t number) {
      return arith::ConstantIntOp::create(b, index.getType(), number);
    };
    index = arith::ShRUIOp::create(b, index, constant(shift));
    index = arith::AndIOp::create(b, index, constant(block - 1));
    index = arith::OrIOp::create(b, index, constant(i - (i % block)));
    result =
        insertLane(b, x.type(), result, extractLane(b, source, index), lane);
  }
  return {&x.scope, result};
}

/// Narrows doubles to floats, and pads the result with zeros.
static Tangent narrow(const Call &x, unsigned operand) {
  auto wide = cast<VectorType>(x.op->getOperand(operand).getType());
  auto type = cast<VectorType>(wide.clone(x.type().getElementType()));
  auto count = static_cast<int32_t>(type.getDimSize(0));
  SmallVector<int32_t> mask = llvm::map_to_vector(
      llvm::seq(x.lanes()), [&](int32_t i) { return std::min(i, count); });
  Value tangent = x.b().convert(x[operand].d.value, type);
  return {&x.scope, shuffleLanes(x.b(), type, tangent, {}, mask)};
}

template <FormulaName Name>
static Tangent unary(const Call &x) {
  return (*lookupFormula(Name.text))({x[0]}, x.result());
}

template <FormulaName Name>
static Tangent binary(const Call &x) {
  return (*lookupFormula(Name.text))({x[0], x[1]}, x.result());
}

static Intrinsic getIntrinsic(StringRef operation) {
  using X = const Call &;
  // clang-format off
  return llvm::StringSwitch<Intrinsic>(operation)
    .Case("max",       {2, binary<"x86.max">})
    .Case("min",       {2, binary<"x86.min">})
    .Case("add",       {2, binary<"add">})
    .Case("sub",       {2, binary<"sub">})
    .Case("mul",       {2, binary<"mul">})
    .Case("div",       {2, binary<"div">})
    .Case("vfmadd",    {3, [](X x) { return x[1] * x[0].d + x[0] * x[1].d + x[2].d; }})
    .Case("vfmaddsub", {3, [](X x) { return addSub(x, x[1] * x[0].d + x[0] * x[1].d, x[2].d); }})
    .Case("addsub",    {2, [](X x) { return addSub(x, x[0].d, x[1].d); }})
    .Case("hadd",      {2, [](X x) { return takeAlternate(x, 0) + takeAlternate(x, 1); }})
    .Case("hsub",      {2, [](X x) { return takeAlternate(x, 0) - takeAlternate(x, 1); }})
    .Case("sqrt",      {1, unary<"sqrt">})
    .Case("rsqrt",     {1, unary<"rsqrt">})
    .Case("rcp",       {1, unary<"rcp">})
    .Cases({"blendv", "blendvps", "blendvpd"},
                       {2, [](X x) { return select(copysign(1, x[2]) < 0.0, x[1].d, x[0].d); }})
    .Cases({"dp", "dpps", "dppd"}, {2, dotProduct})
    .Case("insertps",  {2, insertFloat})
    .Case("vpermilvar", {1, [](X x) { return permute(x, x.blockLanes(), x.blockLanes() == 2 ? 1 : 0); }})
    .Cases({"permps", "permvar"}, {1, [](X x) { return permute(x, x.lanes(), 0); }})
    .Cases({"cvtpd2ps", "cvt"}, {1, [](X x) { return narrow(x, 0); }})
    .Case("cvtsd2ss",  {2, [](X x) { return narrow(x, 1); }})
    .Cases({"round", "cmp"}, {0, [](X x) { return x[0].d.zero(); }})
    .Default({});
  // clang-format on
}

/// Whether the intrinsic makes integers by comparing or rounding floats.
static bool isStep(StringRef operation) {
  constexpr StringLiteral prefixes[] = {"comi", "ucomi", "movmsk", "vtest",
                                        "cmp",  "cvt",   "vcvt",   "fpclass"};
  // A half is returned as an integer, which would hide its derivative.
  return !operation.contains("2ph") &&
         llvm::any_of(prefixes, [&](StringRef prefix) {
           return operation.starts_with(prefix);
         });
}

/// Whether the operands are what LLVM's verifier would demand, as far as the
/// rules rely on it.
static bool fits(Operation *call, const Intrinsic &intrinsic) {
  auto isRegister = [](Type type) {
    auto vector = dyn_cast<VectorType>(type);
    return vector && vector.getRank() == 1 && !vector.isScalable() &&
           (vector.getElementType().isF32() || vector.getElementType().isF64());
  };
  unsigned count = std::max(intrinsic.numInputs, 1U);
  return isRegister(call->getResult(0).getType()) &&
         call->getNumOperands() >= count &&
         llvm::all_of(TypeRange(call->getOperands().take_front(count)),
                      isRegister);
}

std::optional<KnownFunction> ad::lookupX86Intrinsic(StringRef name,
                                                    Operation *call) {
  if (call && name.starts_with("avx.mask"))
    return lookupX86MaskedAccess(call);
  if (!call || call->getNumResults() != 1)
    return std::nullopt;
  // The name is the instruction set, the operation and then the shape.
  auto [operation, shape] = name.split('.').second.split('.');
  if (isa<IntegerType>(getElementTypeOrSelf(call->getResult(0)))) {
    StringRef unmasked = operation == "mask" ? shape : operation;
    bool ofFloats = call->getNumOperands() > 0 &&
                    isFloatLike(call->getOperand(0).getType());
    if (ofFloats && isStep(unmasked))
      return getConstantFunction();
    return std::nullopt;
  }
  Intrinsic intrinsic = getIntrinsic(operation);
  if (!intrinsic.tangent || !fits(call, intrinsic))
    return std::nullopt;
  // These act on the first lane, and pass on the others of the first operand.
  bool scalar = shape == "ss" || shape == "sd" || operation == "cvtsd2ss";
  unsigned numInputs = std::max(intrinsic.numInputs, scalar ? 1U : 0U);
  return KnownFunction{
      [numInputs](FlowBuilder &flow, Operation *op) {
        flow.compute(op->getOperands().take_front(numInputs), op->getResult(0));
      },
      [=](RuleBuilder &b, Operation *op) {
        Value result = op->getResult(0);
        if (!b.isActive(result))
          return success();
        if (failed(checkArithmetic(b, op->getOperands().take_front(numInputs))))
          return failure();
        Scope scope{b, result.getType()};
        Call x{scope, op};
        Tangent tangent = intrinsic.tangent(x);
        if (scalar)
          tangent = x.blend(tangent, x[0].d, [](int32_t i) { return i == 0; });
        b.setTangent(result, tangent.value);
        return success();
      }};
}
