// Copying functions from the user's module into a module of their own.

#include "Copier.h"

#include "RustLibrary.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/GlobalStatus.h"

namespace llvm::ad {

Copier::Copier(Program &program, Module &target)
    : program(program), target(target), debugInfo(target) {
  target.setDataLayout(program.module.getDataLayout());
  target.setTargetTriple(program.module.getTargetTriple());
  target.addModuleFlag(Module::Warning, "Debug Info Version",
                       DEBUG_METADATA_VERSION);
  debugInfo.createCompileUnit(dwarf::DW_LANG_C, debugInfo.createFile("ad", ""),
                              "", /*isOptimized=*/true, "", 0, "",
                              DICompileUnit::LineTablesOnly);
}

/// Also true of a static that nothing writes, such as a table without `const`.
static bool isConstant(const GlobalVariable &variable) {
  GlobalStatus status;
  return variable.isConstant() ||
         (variable.hasLocalLinkage() &&
          !GlobalStatus::analyzeGlobal(&variable, status) &&
          status.StoredType == GlobalStatus::NotStored);
}

GlobalValue *Copier::createDeclaration(GlobalValue *original,
                                       const Twine &name) {
  auto linkage = original->hasExternalWeakLinkage()
                     ? GlobalValue::ExternalWeakLinkage
                     : GlobalValue::ExternalLinkage;
  if (auto *type = dyn_cast<FunctionType>(original->getValueType())) {
    // A pass may have declared it for the copies, and it cannot be renamed.
    if (Function *known = target.getFunction(original->getName());
        known && known->isIntrinsic())
      return known;
    Function *declaration = Function::Create(type, linkage, name, target);
    if (auto *function = dyn_cast<Function>(original)) {
      declaration->setAttributes(function->getAttributes());
      declaration->setCallingConv(function->getCallingConv());
    }
    return declaration;
  }
  auto *variable = dyn_cast<GlobalVariable>(original);
  if (Constant *value = variable ? getBaselineFeatures(*variable) : nullptr) {
    auto *folded = new GlobalVariable(target, value->getType(), true,
                                      GlobalValue::AvailableExternallyLinkage,
                                      value, name);
    folded->setAlignment(variable->getAlign());
    return folded;
  }
  bool constant = variable && isConstant(*variable);
  auto *declaration = new GlobalVariable(
      target, original->getValueType(), constant, linkage, nullptr, name,
      nullptr, original->getThreadLocalMode(), original->getAddressSpace());
  if (variable)
    declaration->setAlignment(variable->getAlign());
  if (constant && variable->hasDefinitiveInitializer())
    uninitialized.push_back(declaration);
  return declaration;
}

GlobalValue *Copier::declare(GlobalValue *original) {
  if (auto *alias = dyn_cast<GlobalAlias>(original);
      alias && !alias->isInterposable())
    if (auto *aliasee = dyn_cast<GlobalValue>(
            alias->getAliasee()->stripPointerCastsAndAliases()))
      original = aliasee;
  GlobalValue *&declaration = declarations[original];
  if (!declaration) {
    declaration = createDeclaration(
        original, original->hasName() ? original->getName() : "ad.unnamed");
    originals[declaration] = original;
  }
  return declaration;
}

Value *Copier::materialize(Value *value) {
  auto *symbol = dyn_cast<GlobalValue>(value);
  return symbol ? declare(symbol) : nullptr;
}

void Copier::copyInitializers() {
  ValueToValueMapTy map;
  while (!uninitialized.empty()) {
    GlobalVariable *variable = uninitialized.pop_back_val();
    Constant *value =
        cast<GlobalVariable>(originals[variable])->getInitializer();
    variable->setInitializer(MapValue(value, map, RF_None, nullptr, this));
    variable->setLinkage(GlobalValue::AvailableExternallyLinkage);
  }
}

DIFile *Copier::mapFile(DIFile *file) {
  DIFile *&mapped = files[file];
  if (!mapped)
    mapped = debugInfo.createFile(getPath(file), "");
  return mapped;
}

DISubprogram *Copier::createScope(StringRef name, DIFile *file, unsigned line) {
  file = mapFile(file);
  return debugInfo.createFunction(
      file, name, "", file, line,
      debugInfo.createSubroutineType(debugInfo.getOrCreateTypeArray({})), line,
      DINode::FlagZero, DISubprogram::SPFlagDefinition);
}

/// Keeps the file, line and function, and none of the types and variables.
DILocation *Copier::mapLocation(DILocation *location) {
  if (!location)
    return nullptr;
  if (DILocation *known = locations.lookup(location))
    return known;
  DISubprogram *function = location->getScope()->getSubprogram();
  DISubprogram *&mapped = scopes[function];
  if (!mapped)
    mapped = createScope(function->getName(), function->getFile(),
                         function->getLine());
  DILocalScope *scope = mapped;
  if (DIFile *file = mapFile(location->getFile()); file != scope->getFile())
    scope = debugInfo.createLexicalBlockFile(scope, file);
  DILocation *result = DILocation::get(target.getContext(), location->getLine(),
                                       location->getColumn(), scope,
                                       mapLocation(location->getInlinedAt()));
  return locations[location] = result;
}

/// Drops what would make the passes treat the copy differently at each -O, or
/// let them assume more than the instructions say.
static void resetAttributes(Function &copy) {
  LLVMContext &context = copy.getContext();
  AttrBuilder kept(context);
  for (Attribute::AttrKind kind :
       {Attribute::NoUnwind, Attribute::NoReturn, Attribute::MustProgress,
        Attribute::NullPointerIsValid, Attribute::StrictFP})
    if (copy.hasFnAttribute(kind))
      kept.addAttribute(kind);
  copy.setAttributes(
      copy.getAttributes().removeFnAttributes(context).addFnAttributes(context,
                                                                       kept));
}

Function *Copier::copy(Function &original) {
  Function *copy =
      Function::Create(original.getFunctionType(), GlobalValue::InternalLinkage,
                       original.getName() + ".ad", target);
  copy->setAttributes(original.getAttributes());
  copy->setCallingConv(original.getCallingConv());
  resetAttributes(*copy);
  ValueToValueMapTy map;
  if (original.hasPersonalityFn())
    copy->setPersonalityFn(
        MapValue(original.getPersonalityFn(), map, RF_None, nullptr, this));
  for (auto [from, to] : zip(original.args(), copy->args()))
    map[&from] = &to;
  for (BasicBlock &block : original)
    map[&block] = CloneBasicBlock(&block, map, "", copy, nullptr,
                                  /*MapAtoms=*/false);

  // A helper is placed where it was asked for.
  Site site = program.helpers.lookup(&original);
  Function *owner = site.function ? site.function : &original;
  DISubprogram *source = owner->getSubprogram();
  DILocation *place = site.location.get();
  unsigned line = place ? place->getLine() : source ? source->getLine() : 0;
  DISubprogram *scope = createScope(getSourceName(*owner),
                                    place    ? place->getFile()
                                    : source ? source->getFile()
                                             : nullptr,
                                    line);
  copy->setSubprogram(scope);
  if (original.getSubprogram())
    scopes[source] = scope;
  locations.clear();
  DILocation *fallback = DILocation::get(target.getContext(), line,
                                         place ? place->getColumn() : 0, scope);

  for (Instruction &instruction : instructions(*copy)) {
    DILocation *location = instruction.getDebugLoc().get();
    instruction.dropDbgRecords();
    instruction.setDebugLoc({});
    instruction.setMetadata(LLVMContext::MD_DIAssignID, nullptr);
    SmallVector<unsigned> kept{LLVMContext::MD_tbaa,
                               LLVMContext::MD_tbaa_struct};
    if (instruction.hasMetadata(LLVMContext::MD_nonnull))
      kept.append({LLVMContext::MD_nonnull, LLVMContext::MD_noundef});
    instruction.dropUnknownNonDebugMetadata(kept);
    RemapInstruction(&instruction, map, RF_NoModuleLevelChanges, nullptr, this);
    instruction.setDebugLoc(location && original.getSubprogram()
                                ? mapLocation(location)
                                : fallback);
  }
  copyInitializers();
  return copy;
}

} // namespace llvm::ad
