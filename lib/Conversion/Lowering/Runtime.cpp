// Copies helpers from Runtime.mlir into a module, and declares what they call.

#include "Runtime.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::ad;

constexpr StringLiteral runtimeSource =
#include "Conversion/Runtime.mlir.inc"
    ;

/// Whether the symbol is a definition that the linker never sees.
static bool isLocal(Operation *symbol) {
  auto hidden = [](LLVM::Linkage linkage) {
    return linkage == LLVM::Linkage::Internal ||
           linkage == LLVM::Linkage::Private;
  };
  if (auto function = dyn_cast<LLVM::LLVMFuncOp>(symbol))
    return hidden(function.getLinkage());
  if (auto global = dyn_cast<LLVM::GlobalOp>(symbol))
    return hidden(global.getLinkage());
  auto generic = dyn_cast<SymbolOpInterface>(symbol);
  return generic && generic.isPrivate() && !generic.isDeclaration();
}

LLVM::LLVMFuncOp Runtime::getLibraryFunction(StringRef name,
                                             LLVM::LLVMFunctionType type) {
  Operation *existing = symbols.lookup(name);
  if (existing && isLocal(existing) &&
      succeeded(symbols.renameToUnique(existing, {})))
    existing = nullptr;
  if (!existing) {
    OpBuilder b(module.getContext());
    auto function = LLVM::LLVMFuncOp::create(b, b.getUnknownLoc(), name, type);
    symbols.insert(function);
    return function;
  }
  auto function = dyn_cast<LLVM::LLVMFuncOp>(existing);
  if (name.starts_with("\01") && function)
    return function;
  if (function && function.getFunctionType() == type)
    return function;
  // The module knows the function by another type. With LLVM's escape from
  // mangling, a second declaration names the same symbol.
  return getLibraryFunction(("\01" + name).str(), type);
}

Operation *Runtime::import(StringRef name) {
  if (Operation *known = imported.lookup(name))
    return known;
  Operation *original = source->lookupSymbol(name);
  auto function = dyn_cast<LLVM::LLVMFuncOp>(original);
  if (function && function.isExternal())
    return imported[name] =
               getLibraryFunction(name, function.getFunctionType());
  // An earlier lowering of this module may have left its copy.
  Operation *existing = symbols.lookup(name);
  if (existing && existing->getName() == original->getName())
    return imported[name] = existing;

  Operation *copy = original->clone();
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr use) {
    return std::pair<Attribute, WalkResult>(
        FlatSymbolRefAttr::get(import(use.getValue())), WalkResult::skip());
  });
  replacer.addReplacement([](LocationAttr location) -> Attribute {
    return UnknownLoc::get(location.getContext());
  });
  replacer.recursivelyReplaceElementsIn(copy, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/true);
  // Only now, or a rename that makes way for libc would change the copy too.
  symbols.insert(copy);
  return imported[name] = copy;
}

LLVM::LLVMFuncOp Runtime::getHelper(StringRef name) {
  if (!source)
    source = parseSourceString<ModuleOp>(
        text.empty() ? StringRef(runtimeSource) : text,
        ParserConfig(module.getContext(), /*verifyAfterParse=*/false));
  return cast<LLVM::LLVMFuncOp>(import(name));
}

LLVM::GlobalOp Runtime::getString(StringRef text) {
  LLVM::GlobalOp &global = strings[text];
  if (global)
    return global;
  OpBuilder b(module.getContext());
  std::string bytes = text.str() + '\0';
  global = LLVM::GlobalOp::create(
      b, b.getUnknownLoc(),
      LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
      /*isConstant=*/true, LLVM::Linkage::Private,
      "__ad_message_" + std::to_string(strings.size()), b.getStringAttr(bytes));
  global.setUnnamedAddr(LLVM::UnnamedAddr::Global);
  symbols.insert(global);
  return global;
}
