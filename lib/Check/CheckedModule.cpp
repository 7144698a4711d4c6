// Bringing the runtime of the checking mode into a module, and calling it.

#include "CheckedModule.h"

#include "Analysis/ActivityAnalysis.h"
#include "mlir/Dialect/DLTI/DLTI.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Target/LLVMIR/Import.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace mlir::ad;

alignas(4) constexpr unsigned char bitcode[] = {
#include "CheckRuntime.inc"
};
constexpr StringLiteral prefix = "__ad_check.";

static OwningOpRef<ModuleOp> importRuntime(MLIRContext *context) {
  context->loadDialect<DLTIDialect>();
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> source = cantFail(llvm::parseBitcodeFile(
      llvm::MemoryBufferRef(llvm::toStringRef(ArrayRef(bitcode)), "check"),
      llvmContext));
  for (llvm::GlobalValue &symbol : source->global_values()) {
    if (symbol.isDeclaration())
      continue;
    symbol.setName(prefix + symbol.getName().str());
    symbol.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  // The code takes the target of the module that it joins.
  for (llvm::Function &function : *source)
    for (StringRef name : {"target-cpu", "target-features", "tune-cpu"})
      function.removeFnAttr(name);
  return translateLLVMIRToModule(std::move(source), context,
                                 /*emitExpensiveWarnings=*/false,
                                 /*dropDICompositeTypeElements=*/true,
                                 /*loadAllDialects=*/false);
}

LogicalResult CheckedModule::addRuntime() {
  if (symbols.lookup((prefix + "begin").str()))
    return success();
  OwningOpRef<ModuleOp> source = importRuntime(module.getContext());
  if (!source)
    return failure();
  for (auto function : source->getOps<LLVM::LLVMFuncOp>())
    if (function.isExternal() &&
        failed(SymbolTable::replaceAllSymbolUses(
            function.getNameAttr(),
            runtime
                .getLibraryFunction(function.getName(),
                                    function.getFunctionType())
                .getNameAttr(),
            *source)))
      return failure();
  for (auto symbol :
       llvm::make_early_inc_range(source->getOps<SymbolOpInterface>())) {
    if (!symbol.getName().starts_with(prefix))
      continue;
    symbol->remove();
    symbols.insert(symbol);
  }
  return success();
}

Value CheckedModule::call(ImplicitLocOpBuilder &b, StringRef name,
                          ValueRange arguments) {
  auto function = symbols.lookup<LLVM::LLVMFuncOp>((prefix + name).str());
  return LLVM::CallOp::create(b, function, arguments).getResult();
}

Value CheckedModule::text(ImplicitLocOpBuilder &b, StringRef string) {
  return LLVM::AddressOfOp::create(b, runtime.getString(string));
}

FunctionOpInterface CheckedModule::copy(FunctionOpInterface function,
                                        StringRef suffix) {
  auto clone = cast<FunctionOpInterface>(function->clone());
  clone->setAttr(attr::sourceName,
                 StringAttr::get(module.getContext(), sourceName(function)));
  clone->removeAttr(attr::addressTaken);
  clone->removeAttr("llvm.emit_c_interface");
  clone.setName((function.getName() + suffix).str());
  clone.setPrivate();
  if (auto native = dyn_cast<LLVM::LLVMFuncOp>(*clone)) {
    native.setLinkage(LLVM::Linkage::Internal);
    native.setVisibility_(LLVM::Visibility::Default);
    native.removeComdatAttr();
    native.removeMemoryEffectsAttr();
  }
  // A debug scope belongs to one function.
  AttrTypeReplacer replacer;
  replacer.addReplacement([](FusedLoc fused) -> Attribute {
    return FusedLoc::get(fused.getContext(), fused.getLocations());
  });
  replacer.recursivelyReplaceElementsIn(clone, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/true);
  symbols.insert(clone);
  return clone;
}

FlatSymbolRefAttr ad::getCalleeName(Operation *op) {
  return isRequest(op) || isa<CallOpInterface>(op)
             ? op->getAttrOfType<FlatSymbolRefAttr>("callee")
             : nullptr;
}

SetVector<Operation *> CheckedModule::getAddressTaken() {
  SetVector<Operation *> taken;
  module.walk([&](Operation *op) {
    if (auto address = dyn_cast<LLVM::AddressOfOp>(op))
      taken.insert(symbols.lookup(address.getGlobalName()));
    else if (auto address = dyn_cast<func::ConstantOp>(op))
      taken.insert(symbols.lookup(address.getValue()));
    else if (op->hasAttr(attr::addressTaken))
      taken.insert(op);
  });
  taken.remove_if(std::not_fn(llvm::IsaAndPresentPred<FunctionOpInterface>));
  return taken;
}

SetVector<Operation *> CheckedModule::reachedFrom(ArrayRef<Operation *> roots) {
  SetVector<Operation *> reached(roots.begin(), roots.end());
  bool callsIndirectly = false;
  for (size_t i = 0; i < reached.size(); ++i)
    reached[i]->walk([&](Operation *op) {
      op->getAttrDictionary().walk([&](FlatSymbolRefAttr name) {
        if (Operation *symbol = symbols.lookup(name.getAttr()))
          reached.insert(symbol);
      });
      if (isa<CallOpInterface>(op) && !getCalleeName(op) &&
          !std::exchange(callsIndirectly, true))
        reached.insert_range(getAddressTaken());
    });
  return reached;
}
