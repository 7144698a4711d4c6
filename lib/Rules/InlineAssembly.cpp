// The rules of the inline assembly that numerical libraries use to steer the
// compiler: empty barriers, and single x86 instructions.

#include "Formulas.h"
#include "LibraryTables.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

/// What `$N` stands for in the text.
struct AsmOperand {
  /// The value on entry, if it is given by value.
  Value input;
  /// For an output, the position among the results or else the address.
  std::optional<int64_t> result;
  Value address;
};
using AsmOperands = SmallVector<AsmOperand>;

} // namespace

static std::optional<AsmOperands> parseOperands(LLVM::InlineAsmOp op) {
  AsmOperands operands;
  ValueRange arguments = op.getOperands();
  int64_t results = 0;
  auto constraints = llvm::InlineAsm::ParseConstraints(op.getConstraints());
  for (const llvm::InlineAsm::ConstraintInfo &constraint : constraints) {
    if (constraint.Type == llvm::InlineAsm::isClobber)
      continue;
    AsmOperand &operand = operands.emplace_back();
    bool isOutput = constraint.Type == llvm::InlineAsm::isOutput;
    if (isOutput && !constraint.isIndirect) {
      operand.result = results++;
      continue;
    }
    if (arguments.empty())
      return std::nullopt;
    if (isOutput)
      operand.address = arguments.front();
    else if (!constraint.isIndirect)
      operand.input = arguments.front();
    arguments = arguments.drop_front();
    // An input that is tied to an output has the output's number as its code.
    const auto &codes = constraint.isMultipleAlternative
                            ? constraint.multipleAlternatives.front().Codes
                            : constraint.Codes;
    size_t tied = 0;
    if (!codes.empty() && llvm::to_integer(codes.front(), tied) &&
        tied < operands.size())
      operands[tied].input = operand.input;
  }
  // The importer gives a statement without outputs a result of type void.
  SmallVector<Type> types = getResultLeafTypes(op);
  llvm::erase_if(types, llvm::IsaPred<LLVM::LLVMVoidType>);
  if (!arguments.empty() || std::ssize(types) != results)
    return std::nullopt;
  return operands;
}

/// Without an instruction, each output is the input that is tied to it.
static std::optional<KnownFunction>
getBarrierRule(Operation *op, const AsmOperands &operands) {
  std::optional<Leaves> leaves = getResultLeaves(op);
  if (!leaves)
    return std::nullopt;
  SmallVector<std::pair<Value, Value>> copies, stores;
  for (const AsmOperand &operand : operands) {
    if (operand.address && operand.input)
      stores.emplace_back(operand.input, operand.address);
    for (Leaf leaf : *leaves) {
      if (leaf.position != operand.result)
        continue;
      if (!operand.input || operand.input.getType() != leaf.value.getType())
        return std::nullopt;
      copies.emplace_back(operand.input, leaf.value);
    }
  }
  return KnownFunction{[=](FlowBuilder &flow, Operation *) {
                         for (auto [source, result] : copies)
                           flow.copy(source, result);
                         for (auto [value, address] : stores)
                           flow.store(value, address);
                       },
                       [=](RuleBuilder &b, Operation *) {
                         for (auto [source, result] : copies) {
                           b.setTangent(result, b.tangent(source));
                           if (b.hasShadow(result))
                             b.setShadow(result, b.shadow(source));
                         }
                         for (auto [value, address] : stores)
                           if (failed(b.store(value, address, {})))
                             return failure();
                         return success();
                       }};
}

/// `text` is one packed instruction in AT&T's syntax, whose target is `$0`.
static std::optional<KnownFunction>
getInstructionRule(Operation *op, StringRef text, const AsmOperands &operands) {
  auto [mnemonic, rest] = llvm::getToken(text);
  SmallVector<Value> inputs;
  size_t number = 0;
  for (StringRef operand : llvm::split(rest, ',')) {
    operand = operand.trim();
    if (!operand.consume_front("$") || !llvm::to_integer(operand, number) ||
        number >= operands.size())
      return std::nullopt;
    inputs.insert(inputs.begin(), operands[number].input);
  }
  if (number != 0 || op->getNumResults() != 1 || operands.front().result != 0 ||
      llvm::any_of(operands,
                   [](const AsmOperand &each) { return each.address; }))
    return std::nullopt;
  auto type = dyn_cast<VectorType>(op->getResult(0).getType());
  if (!type ||
      !mnemonic.consume_back(type.getElementType().isF32() ? "ps" : "pd"))
    return std::nullopt;

  const Formula *formula = nullptr;
  if (mnemonic == "vfmadd231") {
    formula = lookupFormula("fma");
    std::rotate(inputs.begin(), inputs.begin() + 1, inputs.end());
  } else {
    // AVX's forms do not read their target.
    if (mnemonic.consume_front("v"))
      inputs.erase(inputs.begin());
    if (mnemonic == "min" || mnemonic == "max")
      formula = lookupFormula(("x86." + mnemonic).str());
  }
  if (!formula || llvm::is_contained(inputs, Value()) ||
      !formula->fits(ValueRange(inputs), type))
    return std::nullopt;
  return KnownFunction{[=](FlowBuilder &flow, Operation *call) {
                         formula->describe(flow, inputs, call->getResult(0));
                       },
                       [=](RuleBuilder &b, Operation *call) {
                         return formula->linearize(b, inputs,
                                                   call->getResult(0));
                       }};
}

static std::optional<KnownFunction> lookupAssembly(LLVM::InlineAsmOp op) {
  std::optional<AsmOperands> operands = parseOperands(op);
  StringRef text = op.getAsmString().trim();
  if (!operands || text.contains('\n'))
    return std::nullopt;
  if (text.empty() || text.starts_with("#"))
    return getBarrierRule(op, *operands);
  if (op.getAsmDialect() == LLVM::AsmDialect::AD_Intel)
    return std::nullopt;
  return getInstructionRule(op, text, *operands);
}

void ad::attachAssemblyRule(MLIRContext *context) {
  attachRule<LLVM::InlineAsmOp>(
      context,
      [](FlowBuilder &flow, LLVM::InlineAsmOp op) {
        std::optional<KnownFunction> known = lookupAssembly(op);
        return known ? known->describe(flow, op) : flow.opaque();
      },
      [](RuleBuilder &b, LLVM::InlineAsmOp op) {
        std::optional<KnownFunction> known = lookupAssembly(op);
        return known ? known->linearize(b, op) : failure();
      });
}
