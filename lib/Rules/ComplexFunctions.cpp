// The rules of C99's complex functions and of the compiler's complex product
// and quotient, however the ABI passes the two parts.

#include "ComplexFormulas.h"
#include "Formulas.h"
#include "Lanes.h"
#include "LibraryTables.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expr;

/// The type of the parts of what `call` returns; null if it returns no float.
static Type getPartType(Operation *call) {
  SmallVector<Type> results = getResultLeafTypes(call);
  if (results.empty())
    return {};
  return dyn_cast<FloatType>(getElementTypeOrSelf(results.front()));
}

/// How many parts `types` hold, if they hold nothing else. A `float` pair is
/// passed as a vector, and a `long double` pair in memory.
static std::optional<size_t> countParts(TypeRange types, Type part) {
  size_t count = 0;
  for (Type type : types) {
    bool inMemory = part.isF80() && isa<LLVM::LLVMPointerType>(type);
    if (type != part && type != VectorType::get(2, part) && !inMemory)
      return std::nullopt;
    count += type == part ? 1 : 2;
  }
  return count;
}

static bool fits(const ComplexFormula &formula, Operation *call) {
  Type part = getPartType(call);
  return part && getResultLeaves(call) &&
         countParts(call->getOperandTypes(), part) == 2 * formula.numOperands &&
         countParts(getResultLeafTypes(call), part) == formula.numResultParts;
}

static void describe(FlowBuilder &flow, Operation *call) {
  for (Leaf leaf : getResultLeaves(call).value_or(Leaves())) {
    for (Value operand : call->getOperands()) {
      if (isa<LLVM::LLVMPointerType>(operand.getType()))
        flow.readArray(operand, getPartType(call), leaf.value);
      else
        flow.compute(operand, leaf.value);
    }
  }
}

static Expr getLane(Value vector, int64_t lane) {
  return Expr([=](Scope &scope) -> Value {
    return LLVM::ExtractElementOp::create(scope.builder, vector,
                                          getLaneIndex(scope.builder, lane));
  });
}

static Var loadPart(Scope &scope, Value memory, int32_t index) {
  RuleBuilder &b = scope.builder;
  auto getAddress = [&](Value base) -> Value {
    return LLVM::GEPOp::create(b, base.getType(), scope.type, base,
                               ArrayRef<LLVM::GEPArg>{index});
  };
  Value primal =
      LLVM::LoadOp::create(b, scope.type, getAddress(b.primal(memory)));
  Value tangent = b.ifShadowed(memory, [&]() -> Value {
    return b.linear<ad::LoadOp>(scope.type, getAddress(b.shadow(memory)),
                                ValueRange());
  });
  return {primal, {&scope, tangent}};
}

static SmallVector<Var> getOperandParts(Scope &scope, Operation *call) {
  RuleBuilder &b = scope.builder;
  SmallVector<Var> parts;
  for (Value operand : call->getOperands()) {
    Var whole(scope, operand);
    if (operand.getType() == scope.type) {
      parts.push_back(whole);
      continue;
    }
    for (int32_t i : {0, 1}) {
      if (!isa<VectorType>(operand.getType())) {
        parts.push_back(loadPart(scope, operand, i));
        continue;
      }
      Value tangent = extractLane(b, whole.d.value, getLaneIndex(b, i));
      parts.push_back({getLane(b.primal(operand), i), {&scope, tangent}});
    }
  }
  return parts;
}

static LogicalResult linearize(const ComplexFormula &formula, RuleBuilder &b,
                               Operation *call) {
  if (failed(checkArithmetic(b, call->getOperands())))
    return failure();
  Scope scope{b, getPartType(call)};
  SmallVector<Var> parts = getOperandParts(scope, call);
  SmallVector<ComplexVar, 2> operands;
  for (size_t i = 0; i < parts.size(); i += 2)
    operands.emplace_back(parts[i], parts[i + 1]);

  auto packed = dyn_cast<VectorType>(call->getResult(0).getType());
  auto getResultPart = [&](int64_t i) {
    if (packed)
      return getLane(b.primal(call->getResult(0)), i);
    return Expr([&b, call, i](Scope &) { return getPrimalLeaf(b, call, i); });
  };
  auto [re, im] =
      formula.tangent(operands, {getResultPart(0), getResultPart(1)});

  for (Leaf leaf : getResultLeaves(call).value_or(Leaves())) {
    Value tangent = leaf.position == 0 ? re.value : im.value;
    if (packed) {
      tangent = insertLane(b, packed, {}, re.value, getLaneIndex(b, 0));
      tangent = insertLane(b, packed, tangent, im.value, getLaneIndex(b, 1));
    }
    if (b.isActive(leaf.value))
      b.setTangent(leaf.value, tangent);
  }
  return success();
}

std::optional<KnownFunction> ad::lookupComplexFunction(StringRef name,
                                                       Operation *call) {
  // Of the names that are not C99's, the compiler's library has these two.
  if (name.starts_with("__")) {
    StringRef mode = name.substr(5);
    name = name.take_front(5);
    if ((name != "__mul" && name != "__div") ||
        !llvm::is_contained({"hc3", "sc3", "dc3", "xc3", "tc3"}, mode))
      return std::nullopt;
  }
  const ComplexFormula *formula = lookupComplexFormula(name);
  if (!formula || (call && !fits(*formula, call)))
    return std::nullopt;
  return KnownFunction{describe, std::bind_front(linearize, *formula)};
}
