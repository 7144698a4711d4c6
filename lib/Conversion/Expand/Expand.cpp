// Applies the expansions of each dialect until none is left to apply.
// Upstream's greedy driver is not used: its folds keep values but not
// derivatives.

#include "Conversion/Expand.h"
#include "Steps.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/SymbolTable.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expand;

SmallVector<Value> expand::inlineBlock(OpBuilder &b, Block &block,
                                       ValueRange arguments) {
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector(
      block.getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

static bool usesArrays(Operation *op) {
  auto isArray = llvm::IsaPred<TensorType, VectorType>;
  return llvm::any_of(op->getOperandTypes(), isArray) ||
         llvm::any_of(op->getResultTypes(), isArray) ||
         llvm::is_contained({"bufferization", "complex", "linalg", "vector"},
                            op->getName().getDialectNamespace());
}

static Replacement expandOp(Operation *op, Purpose purpose,
                            const Callers &callers) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  StringRef dialect = op->getName().getDialectNamespace();
  if (dialect == "linalg")
    return expandLinalgOp(b, op, purpose, callers);
  if (dialect == "vector")
    return expandVectorOp(b, op, purpose);
  return expandTensorOp(b, op, purpose);
}

static void expandAll(Operation *root, Purpose purpose,
                      const Callers &callers) {
  for (bool changed = true; changed;) {
    changed = false;
    root->walk([&](Operation *op) {
      // What stands under a mask is expanded together with it.
      if (op == root || !usesArrays(op) ||
          op->getParentOp()->getName().getStringRef() == "vector.mask")
        return;
      if (Replacement values = expandOp(op, purpose, callers)) {
        op->replaceAllUsesWith(*values);
        op->erase();
        changed = true;
      }
    });
  }
}

/// Loads what expansions and rules build, unless the code has no use for it.
static void loadDialects(Operation *root) {
  bool hasTensors = false, hasVectors = false;
  root->walk([&](Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    hasVectors |= dialect == "vector";
    hasTensors |=
        dialect == "linalg" || dialect == "bufferization" ||
        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>);
  });
  MLIRContext *context = root->getContext();
  if (hasTensors)
    for (StringRef name : {"bufferization", "complex", "linalg", "tensor"})
      context->getOrLoadDialect(name);
  if (hasTensors || hasVectors)
    for (StringRef name : {"math", "memref", "scf"})
      context->getOrLoadDialect(name);
}

void ad::expandForRules(ArrayRef<func::FuncOp> functions) {
  DenseMap<StringRef, Operation *> byName;
  for (func::FuncOp function : functions)
    byName[function.getSymName()] = function;
  for (func::FuncOp function : functions) {
    // Expansions move calls, so these are found anew for each function.
    Callers callers;
    bool hasStructuredOps =
        function
            .walk([](Operation *op) {
              return op->getName().getDialectNamespace() == "linalg"
                         ? WalkResult::interrupt()
                         : WalkResult::advance();
            })
            .wasInterrupted();
    if (hasStructuredOps)
      for (func::FuncOp caller : functions)
        if (caller != function)
          caller.walk([&](func::CallOp call) {
            callers[byName.lookup(call.getCallee())].push_back(call);
          });
    loadDialects(function);
    expandAll(function, Purpose::Rules, callers);
  }
}

static void inlineScope(memref::AllocaScopeOp op) {
  Block &body = op.getBodyRegion().front();
  Operation *end = body.getTerminator();
  auto find = [](Operation *inner) {
    return isa<memref::AllocaOp, LLVM::AllocaOp>(inner)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  if (body.walk(find).wasInterrupted()) {
    OpBuilder builder(op);
    Value stack = LLVM::StackSaveOp::create(
        builder, op.getLoc(), builder.getType<LLVM::LLVMPointerType>());
    builder.setInsertionPoint(end);
    LLVM::StackRestoreOp::create(builder, op.getLoc(), stack);
  }
  op->replaceAllUsesWith(end->getOperands());
  end->erase();
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         body.getOperations());
  op.erase();
}

void ad::inlineAllocaScopes(Operation *root) { root->walk(inlineScope); }

void ad::expandForLowering(ModuleOp module) {
  inlineAllocaScopes(module);
  loadDialects(module);
  expandAll(module, Purpose::Lowering, Callers());
}
