// Diagnostics and helper functions in the user's module.

#include "Program.h"

#include "Passes/Reproducer.h"
#include "Rules/RustFunctions.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace llvm::ad {

LogicalResult Program::error(const Site &site, const Twine &message) {
  report(site, message, DS_Error);
  return failure();
}

void Program::report(const Site &site, const Twine &message,
                     DiagnosticSeverity level) {
  hadError |= level == DS_Error;
  std::string text = message.str(), key = text;
  if (saveReproducer && StringRef(text).starts_with(mlir::ad::internalError))
    text += "\nnote: " + saveReproducer();
  raw_string_ostream stream(key);
  if (site.location)
    stream << site.location->getFilename() << site.location.getLine() << ':'
           << site.location.getCol();
  else
    stream << site.function->getName();
  if (reported.insert(key).second)
    module.getContext().diagnose(DiagnosticInfoUnsupported(
        *site.function, text, DiagnosticLocation(site.location), level));
}

Function *Program::createHelper(FunctionType *type, const Twine &name,
                                const Site &site) {
  Function *helper =
      Function::Create(type, GlobalValue::InternalLinkage, name, module);
  copyCodegenAttributes(*site.function, *helper);
  BasicBlock::Create(module.getContext(), "", helper);
  helpers[helper] = site;
  return helper;
}

DICompileUnit *Program::getDebugUnit() const {
  NamedMDNode *units = module.getNamedMetadata("llvm.dbg.cu");
  return units && units->getNumOperands()
             ? dyn_cast<DICompileUnit>(units->getOperand(0))
             : nullptr;
}

void Program::eraseUnusedHelpers() {
  auto eraseIfUnused = [](auto &entry) {
    if (!entry.first->use_empty())
      return false;
    entry.first->eraseFromParent();
    return true;
  };
  for (size_t before = 0; before != helpers.size();) {
    before = helpers.size();
    helpers.remove_if(eraseIfUnused);
  }
}

std::string getSourceName(const GlobalValue &symbol) {
  if (std::optional<std::string> path =
          mlir::ad::demangleRust(symbol.getName()))
    return *path;
  // Drop what the optimiser, the linker and we add to tell symbols apart.
  StringRef full = symbol.getName(), stem = full.split('.').first;
  std::string mangled =
      (isa<Function>(symbol) && !stem.empty() ? stem : full).str();
  ItaniumPartialDemangler demangler;
  if (demangler.partialDemangle(mangled.c_str()) || !demangler.isFunction())
    return demangle(mangled);
  std::unique_ptr<char, decltype(&std::free)> name(
      demangler.getFunctionName(nullptr, nullptr), &std::free);
  return name ? name.get() : mangled;
}

std::string getPath(const DIFile *file) {
  if (!file)
    return "";
  // Clang splits an absolute path where it leaves the current folder.
  SmallString<128> current, path(file->getDirectory());
  if (sys::path::is_absolute(file->getFilename()) ||
      (!sys::fs::current_path(current) && current == path))
    return file->getFilename().str();
  sys::path::append(path, file->getFilename());
  return path.str().str();
}

void copyCodegenAttributes(const Function &from, Function &to) {
  // Promises about NaNs and infinities are left out: derivatives test for them.
  for (StringRef name :
       {"target-cpu", "target-features", "tune-cpu", "prefer-vector-width",
        "frame-pointer", "probe-stack", "no-trapping-math", "denormal-fp-math"})
    if (from.hasFnAttribute(name))
      to.addFnAttr(from.getFnAttribute(name));
  for (Attribute::AttrKind kind :
       {Attribute::SanitizeAddress, Attribute::SanitizeHWAddress,
        Attribute::SanitizeMemory, Attribute::SanitizeThread,
        Attribute::UWTable, Attribute::NoRedZone})
    if (from.hasFnAttribute(kind))
      to.addFnAttr(from.getFnAttribute(kind));
}

void addTargetFeatures(const Function &from, Function &to) {
  StringRef extra = from.getFnAttribute("target-features").getValueAsString();
  StringRef own = to.getFnAttribute("target-features").getValueAsString();
  if (extra == own)
    return;
  SmallVector<StringRef> features;
  own.split(features, ',', -1, /*KeepEmpty=*/false);
  for (StringRef feature : split(extra, ',')) {
    if (!feature.starts_with("+") || is_contained(features, feature))
      continue;
    erase_if(features, [&](StringRef other) {
      return other.drop_front() == feature.drop_front();
    });
    features.push_back(feature);
  }
  to.addFnAttr("target-features", join(features, ","));
}

static bool hasCall(Module &module, function_ref<bool(CallBase &)> matches) {
  return any_of(module, [&](Function &function) {
    return any_of(instructions(function), [&](Instruction &instruction) {
      auto *call = dyn_cast<CallBase>(&instruction);
      return call && matches(*call);
    });
  });
}

static bool asksProcessor(Module &module) {
  return module.getNamedValue("__cpu_model") ||
         module.getNamedValue("__cpu_features2") ||
         hasCall(module, [](CallBase &call) {
           auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand());
           return assembly && assembly->getAsmString().contains("cpuid");
         });
}

/// Plain vector code can be compiled for any processor, but this call cannot.
static bool needsExtension(CallBase &call) {
  Function *callee = call.getCalledFunction();
  if (callee && callee->isIntrinsic())
    return callee->isTargetIntrinsic() &&
           !callee->getName().starts_with("llvm.x86.sse.") &&
           !callee->getName().starts_with("llvm.x86.sse2.");
  auto isVector = [](Value *value) { return value->getType()->isVectorTy(); };
  return (!callee || callee->isDeclaration()) &&
         (isVector(&call) || any_of(call.args(), isVector));
}

void limitTargetFeatures(Program &program, Module &prepared) {
  constexpr StringLiteral name = "target-features";
  auto widened = filter_to_vector(program.stubs, [&](const Stub &stub) {
    return stub.declaration->getFnAttribute(name) !=
           stub.site.function->getFnAttribute(name);
  });
  if (widened.empty() || !asksProcessor(program.module))
    return;
  if (hasCall(prepared, needsExtension))
    return program.report(
        widened.front().site,
        "this derivative needs the instruction set extensions of every "
        "function "
        "that it may call, even on a processor that lacks them; choose between "
        "requests in separate files, not inside a request",
        DS_Warning);
  for (const Stub &stub : widened) {
    stub.declaration->removeFnAttr(name);
    copyCodegenAttributes(*stub.site.function, *stub.declaration);
  }
}

} // namespace llvm::ad
