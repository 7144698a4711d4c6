// What the tables of known functions share.

#include "LibraryTables.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::ad;

static bool returnsAggregate(Operation *call) {
  return call->getNumResults() == 1 &&
         isa<LLVM::LLVMStructType, LLVM::LLVMArrayType>(
             call->getResult(0).getType());
}

std::optional<Leaves> ad::getResultLeaves(Operation *call) {
  Leaves leaves;
  if (!returnsAggregate(call)) {
    for (OpResult result : call->getResults())
      leaves.push_back({result.getResultNumber(), result});
    return leaves;
  }
  for (Operation *user : call->getUsers()) {
    auto extract = dyn_cast<LLVM::ExtractValueOp>(user);
    if (!extract || extract.getPosition().size() != 1)
      return std::nullopt;
    leaves.push_back({extract.getPosition().front(), extract});
  }
  return leaves;
}

SmallVector<Type> ad::getResultLeafTypes(Operation *call) {
  if (!returnsAggregate(call))
    return llvm::to_vector(call->getResultTypes());
  Type type = call->getResult(0).getType();
  if (auto array = dyn_cast<LLVM::LLVMArrayType>(type))
    return SmallVector<Type>(array.getNumElements(), array.getElementType());
  return llvm::to_vector(cast<LLVM::LLVMStructType>(type).getBody());
}

Value ad::getPrimalLeaf(RuleBuilder &builder, Operation *call,
                        int64_t position) {
  if (!returnsAggregate(call))
    return builder.primal(call->getResult(position));
  return LLVM::ExtractValueOp::create(
      builder, builder.primal(call->getResult(0)), position);
}

bool ad::hasOperands(Operation *call, StringRef kinds) {
  if (call->getNumOperands() < kinds.size())
    return false;
  return llvm::all_of(llvm::zip(kinds, call->getOperandTypes()), [](auto pair) {
    auto [kind, type] = pair;
    return kind == 'p' ? isa<LLVM::LLVMPointerType>(type)
                       : isa<IntegerType>(type);
  });
}

KnownFunction ad::getConstantFunction() {
  return {[](FlowBuilder &flow, Operation *) { flow.inactive({}); },
          [](RuleBuilder &, Operation *) { return success(); }};
}
