// Walks through the calls among generated functions, and hands values down
// them.

#include "Calls.h"

using namespace mlir;
using namespace mlir::ad;

func::FuncOp parallel::generatedCallee(Operation *op, SymbolTable &symbols) {
  auto call = dyn_cast<func::CallOp>(op);
  auto callee = call ? symbols.lookup<func::FuncOp>(call.getCallee()) : nullptr;
  return callee && callee->hasAttr(attr::generated) ? callee : nullptr;
}

SmallVector<Operation *> parallel::opsUnder(ArrayRef<Operation *> roots,
                                            SymbolTable &symbols,
                                            OpTest skips) {
  llvm::SetVector<Operation *> work(roots.begin(), roots.end()), found;
  for (size_t i = 0; i < work.size(); ++i)
    for (Region &region : work[i]->getRegions())
      region.walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (!found.insert(op) || isa<GuardOp>(op) || (skips && skips(op)))
          return WalkResult::skip();
        if (func::FuncOp callee = generatedCallee(op, symbols))
          work.insert(callee);
        return WalkResult::advance();
      });
  return found.takeVector();
}

SmallVector<func::FuncOp> parallel::functionsUnder(func::FuncOp root,
                                                   SymbolTable &symbols) {
  llvm::SetVector<func::FuncOp> found;
  found.insert(root);
  for (size_t i = 0; i < found.size(); ++i)
    found[i]->walk([&](Operation *op) {
      if (func::FuncOp callee = generatedCallee(op, symbols))
        found.insert(callee);
    });
  return found.takeVector();
}

SmallVector<Operation *> parallel::collect(Operation *root, OpTest test) {
  SmallVector<Operation *> found;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op == root)
      return WalkResult::advance();
    // A nested module has its own symbols, and its own turn.
    if (op->hasTrait<OpTrait::SymbolTable>())
      return WalkResult::skip();
    if (test(op))
      found.push_back(op);
    return WalkResult::advance();
  });
  return found;
}

StringRef parallel::calleeName(Operation *op) {
  auto call = dyn_cast<CallOpInterface>(op);
  auto name =
      call ? dyn_cast<SymbolRefAttr>(call.getCallableForCallee()) : nullptr;
  return name ? name.getLeafReference().getValue() : StringRef();
}

parallel::Supply::Supply(ModuleOp module, OpTest isOwner, Maker make)
    : isOwner(isOwner), make(make) {
  for (Operation *call : collect(module, llvm::IsaPred<func::CallOp>))
    callers[cast<func::CallOp>(call).getCalleeAttr().getAttr()].push_back(call);
}

Value parallel::Supply::get(Operation *user) {
  auto function = user->getParentOfType<FunctionOpInterface>();
  if (Value value = known.lookup(function))
    return value;
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(user->getLoc(), &function.front());
  if (!function->hasAttr(attr::generated) || isOwner(function))
    return known[function] = make(b);
  (void)function.insertArgument(function.getNumArguments(),
                                b.getType<LLVM::LLVMPointerType>(), {},
                                function.getLoc());
  Value argument = known[function] = function.getArguments().back();
  for (Operation *call : callers.lookup(function.getNameAttr()))
    call->insertOperands(call->getNumOperands(), get(call));
  return argument;
}
