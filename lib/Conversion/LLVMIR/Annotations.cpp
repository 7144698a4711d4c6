// Reading what the user has said about functions and globals.

#include "Program.h"

#include "llvm/Analysis/ValueTracking.h"

namespace llvm::ad {

static constexpr StringLiteral registrations[] = {
    "__enzyme_register_gradient",
    "__enzyme_register_derivative",
    "__enzyme_register_splitderivative",
    "__enzyme_inactivefn",
    "__enzyme_inactivenoblockfn",
    "__enzyme_inactive_global",
    "__enzyme_function_like",
    "__enzyme_allocation_like",
    "__enzyme_nofree",
    "__enzyme_shouldrecompute"};

static StringRef getRegistrationKind(const GlobalVariable &global) {
  for (StringRef kind : registrations)
    if (global.hasInitializer() && global.getName().contains(kind))
      return kind;
  return "";
}

bool isRegistration(const GlobalVariable &global) {
  return global.getName().starts_with("llvm.") ||
         global.getName().starts_with(twinTableName) ||
         global.getName().starts_with(repeatSlotName) ||
         !getRegistrationKind(global).empty();
}

static void addEntries(Constant *constant, SmallVectorImpl<Constant *> &list) {
  if (!isa<ConstantAggregate>(constant)) {
    list.push_back(cast<Constant>(constant->stripPointerCastsAndAliases()));
    return;
  }
  for (Value *member : constant->operands())
    addEntries(cast<Constant>(member), list);
}

static StringRef getString(Constant *constant) {
  StringRef text;
  return getConstantStringInfo(constant, text) ? text : "";
}

/// An allocator with the signatures of `malloc` and `free` has their rules. Any
/// other is differentiated through its body, like ordinary code.
static void readAllocator(Program &program, Function &allocate,
                          ArrayRef<Constant *> entries) {
  auto *release =
      entries.size() == 4 ? dyn_cast<Function>(entries[3]) : nullptr;
  if (!release || allocate.arg_size() != 1 || release->arg_size() != 1)
    return;
  program.annotations[&allocate].like = "malloc";
  program.annotations[release].like = "free";
}

/// Returns the form that the registration should have had, if it is malformed.
static StringRef readRegistration(Program &program, StringRef kind,
                                  ArrayRef<Constant *> entries) {
  auto function = [&](unsigned index) {
    return index < entries.size() ? dyn_cast<Function>(entries[index])
                                  : nullptr;
  };
  auto &annotations = program.annotations;
  if (kind.starts_with("__enzyme_inactive")) {
    for (Constant *entry : entries) {
      // The Clang plugin names the variables that a file only declares.
      if (auto *name = dyn_cast<ConstantDataArray>(entry);
          name && name->isCString()) {
        if (GlobalValue *symbol =
                program.module.getNamedValue(name->getAsCString()))
          annotations[symbol].inactive = true;
        continue;
      }
      if (!isa<GlobalValue>(entry))
        return "the address of a function or global";
      annotations[cast<GlobalValue>(entry)].inactive = true;
    }
  } else if (kind == "__enzyme_register_derivative") {
    if (!function(0) || !function(1))
      return "{function, forward rule}";
    annotations[function(0)].forward = function(1);
  } else if (kind == "__enzyme_register_gradient") {
    if (!function(0) || !function(1) || !function(2))
      return "{function, augmented rule, reverse rule}";
    annotations[function(0)].augment = function(1);
    annotations[function(0)].reverse = function(2);
  } else if (kind == "__enzyme_register_splitderivative") {
    if (!function(0) || !function(1) || !function(2))
      return "{function, augmented rule, split forward rule}";
    annotations[function(0)].splitAugment = function(1);
    annotations[function(0)].splitForward = function(2);
  } else if (kind == "__enzyme_function_like") {
    if (!function(0) || entries.size() < 2 || getString(entries[1]).empty())
      return "{function, \"name of a library function\"}";
    annotations[function(0)].like = getString(entries[1]);
  } else if (kind == "__enzyme_allocation_like") {
    if (!function(0))
      return "{allocate, index of the size, \"arguments of release\", release}";
    readAllocator(program, *function(0), entries);
  }
  return "";
}

static void readAnnotateStrings(Program &program) {
  GlobalVariable *list =
      program.module.getNamedGlobal("llvm.global.annotations");
  if (!list || !list->hasInitializer())
    return;
  for (Value *item : list->getInitializer()->operands()) {
    SmallVector<Constant *> entries;
    addEntries(cast<Constant>(item), entries);
    auto *symbol =
        entries.size() < 2 ? nullptr : dyn_cast<GlobalValue>(entries[0]);
    if (!symbol)
      continue;
    StringRef text = getString(entries[1]);
    if (text == "enzyme_inactive" || text == "enzyme_inactivenoblock")
      program.annotations[symbol].inactive = true;
    else if (text.consume_front("enzyme_function_like="))
      program.annotations[symbol].like = text;
  }
}

void collectAnnotations(Program &program) {
  Module &module = program.module;
  readAnnotateStrings(program);
  for (Function &function : module) {
    if (function.hasFnAttribute("enzyme_inactive"))
      program.annotations[&function].inactive = true;
    if (function.hasFnAttribute("enzyme_math"))
      program.annotations[&function].like =
          function.getFnAttribute("enzyme_math").getValueAsString();
  }
  for (GlobalVariable &global : module.globals()) {
    StringRef kind = getRegistrationKind(global);
    if (kind.empty())
      continue;
    SmallVector<Constant *> entries;
    addEntries(global.getInitializer(), entries);
    StringRef form = readRegistration(program, kind, entries);
    if (form.empty())
      continue;
    // A diagnostic needs a function to stand in.
    auto holder = find_if(
        module, [](Function &function) { return !function.isDeclaration(); });
    if (holder != module.end())
      (void)program.error({&*holder}, "'" + getSourceName(global) +
                                          "' must be initialised with " + form);
  }
}

} // namespace llvm::ad
