// Keeping functions as they were written until a full LTO link.
//
// Each file is optimised before the link, which may change derivatives and
// inlines functions that turn out to have rules. So each function gets a twin
// that the optimiser leaves alone. The link differentiates the twins, then
// drops them.

#include "Request.h"

#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

namespace llvm::ad {

static Function *createTwin(Function &function) {
  ValueToValueMapTy map;
  Function *twin = CloneFunction(&function, map);
  twin->setName(function.getName() + ".twin");
  twin->setLinkage(GlobalValue::InternalLinkage);
  twin->setComdat(nullptr);
  for (Attribute::AttrKind kind :
       {Attribute::AlwaysInline, Attribute::MinSize, Attribute::OptimizeForSize,
        Attribute::OptimizeForDebugging, Attribute::SanitizeAddress,
        Attribute::SanitizeHWAddress, Attribute::SanitizeThread})
    twin->removeFnAttr(kind);
  twin->addFnAttr(Attribute::NoInline);
  twin->addFnAttr(Attribute::OptimizeNone);
  return twin;
}

static bool needsTwin(Function &function) {
  return !function.isDeclaration() && !function.hasOptNone() &&
         !GlobalValue::isInterposableLinkage(function.getLinkage()) &&
         none_of(function,
                 [](BasicBlock &block) { return block.hasAddressTaken(); });
}

static SmallVector<GlobalVariable *> getTwinTables(Module &module) {
  SmallVector<GlobalVariable *> tables;
  for (GlobalVariable &global : module.globals())
    if (global.getName().starts_with(twinTableName) && global.hasInitializer())
      tables.push_back(&global);
  return tables;
}

void keepUntilLink(Program &program) {
  Module &module = program.module;
  if (!getTwinTables(module).empty())
    return;
  // The table lists each symbol with its twin, or with itself. Being listed
  // keeps a symbol alive, and keeps a function's signature.
  SmallVector<Constant *> entries;
  for (GlobalVariable &global : module.globals())
    if (!global.getName().starts_with("llvm.") && global.hasInitializer() &&
        (isRegistration(global) || !getMarkerName(&global).empty()))
      entries.append(2, &global);
  for (Function *function : to_vector(make_pointer_range(module))) {
    // Two requests must not become one call with a choice of markers.
    if (function->isDeclaration() && function->getName().contains("__enzyme_"))
      function->addFnAttr(Attribute::NoMerge);
    if (needsTwin(*function))
      entries.append({function, createTwin(*function)});
    if (program.annotations.contains(function))
      function->removeFnAttr(Attribute::AlwaysInline);
  }
  // If the linker lacks the plugin, its own error then says what to add.
  if (program.repeats.empty() && hasRequests(module))
    entries.append(
        2, module.getOrInsertGlobal("derivatives need the linker flag "
                                    "-Wl,--load-pass-plugin=ADPlugin.so",
                                    Type::getInt8Ty(module.getContext())));
  if (entries.empty())
    return;
  auto *type = ArrayType::get(PointerType::getUnqual(module.getContext()),
                              entries.size());
  appendToCompilerUsed(module,
                       new GlobalVariable(module, type, /*isConstant=*/true,
                                          GlobalValue::InternalLinkage,
                                          ConstantArray::get(type, entries),
                                          twinTableName));
}

void collectTwins(Program &program) {
  for (GlobalVariable *table : getTwinTables(program.module)) {
    Constant *entries = table->getInitializer();
    for (unsigned index = 0; index + 1 < entries->getNumOperands();
         index += 2) {
      auto *function = dyn_cast<Function>(
          entries->getOperand(index)->stripPointerCastsAndAliases());
      auto *twin = dyn_cast<Function>(entries->getOperand(index + 1));
      if (!function || !twin)
        continue;
      program.twinOf.try_emplace(function, twin);
      program.twins.insert(twin);
    }
  }
}

LogicalResult checkNothingWasInlined(Program &program) {
  checkNothingWasDropped(program);
  for (auto &[symbol, annotation] : program.annotations) {
    auto *function = dyn_cast<Function>(symbol);
    if (!function || function->isDeclaration() ||
        function->hasFnAttribute(Attribute::NoInline) ||
        program.twinOf.contains(function) || program.twins.contains(function) ||
        program.helpers.contains(function))
      continue;
    (void)program.error(
        {function}, "'" + getSourceName(*function) + "' " +
                        (annotation.inactive ? "is inactive" : "has a rule") +
                        ", but may have been inlined before the link; "
                        "compile with -fpass-plugin=ADPlugin.so too");
  }
  return failure(program.hadError);
}

void dropTwins(Program &program) {
  SmallVector<GlobalVariable *> tables = getTwinTables(program.module);
  if (tables.empty())
    return;
  removeFromUsedLists(program.module, [&](Constant *entry) {
    return is_contained(tables, entry);
  });
  for (GlobalVariable *table : tables) {
    table->removeDeadConstantUsers();
    table->eraseFromParent();
  }
  for (Function *twin : program.twins) {
    twin->removeDeadConstantUsers();
    if (twin->use_empty())
      twin->eraseFromParent();
  }
}

} // namespace llvm::ad
