// Copies the helpers of the Runtime folder into a module that calls them.

#include "Calls.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"

using namespace llvm;
using mlir::ad::mpi::helperPrefix;
using mlir::ad::mpi::Routine;

alignas(4) static constexpr unsigned char openMpiBitcode[] = {
#include "OPEN_MPI.inc"
};
alignas(4) static constexpr unsigned char mpichBitcode[] = {
#include "MPICH.inc"
};

static bool isMissingHelper(const Function &function) {
  return function.getName().starts_with(helperPrefix) &&
         function.isDeclaration() && !function.use_empty();
}

static bool sendsOrReceives(const Function &helper) {
  const Routine *routine = mlir::ad::mpi::findRoutine(
      helper.getName().drop_front(helperPrefix.size()));
  return routine && routine->kind != Routine::Collective &&
         routine->roles.find_first_of("SRB") != StringRef::npos;
}

/// Whether the two agree on the types of MPI's functions and of the helpers.
static bool fits(const Module &helpers, const Module &module) {
  return all_of(module, [&](const Function &function) {
    const Function *ours = helpers.getFunction(function.getName());
    if (!ours)
      return !isMissingHelper(function);
    return !function.getName().contains_insensitive("mpi_") ||
           function.isVarArg() ||
           ours->getFunctionType() == function.getFunctionType();
  });
}

/// The helpers for the library that `module` was compiled against.
static std::unique_ptr<Module> chooseHelpers(Module &module) {
  std::unique_ptr<Module> chosen;
  for (ArrayRef<unsigned char> bitcode :
       {ArrayRef(openMpiBitcode), ArrayRef<unsigned char>(mpichBitcode)}) {
    std::unique_ptr<Module> helpers = cantFail(parseBitcodeFile(
        MemoryBufferRef(toStringRef(bitcode), "mpi"), module.getContext()));
    if (!fits(*helpers, module))
      continue;
    if (chosen)
      return nullptr;
    chosen = std::move(helpers);
  }
  return chosen;
}

/// Only sends and receives need their channels opened ahead of time, so other
/// programs keep MPI's own constructors.
static void chooseConstructors(Module &helpers, Module &module, bool wanted) {
  for (Function &function : helpers) {
    bool isConstructor = function.getName().starts_with("MPI_");
    if (function.isDeclaration() ||
        (!isConstructor && function.getName() != "ad_mpi_attach"))
      continue;
    if (wanted)
      module.getOrInsertFunction(function.getName(),
                                 function.getFunctionType());
    else if (isConstructor)
      function.deleteBody();
  }
}

Error mlir::ad::linkMpiHelpers(Module &module) {
  if (none_of(module, isMissingHelper))
    return Error::success();
  std::unique_ptr<Module> helpers = chooseHelpers(module);
  if (!helpers)
    return createStringError(
        "the MPI calls of this file do not show whether they are for Open MPI "
        "or MPICH; include the mpi.h of one of them, and start each request in "
        "the differentiated code that completes it");
  Triple ours = helpers->getTargetTriple(), theirs = module.getTargetTriple();
  if (ours.getArch() != theirs.getArch() || ours.getOS() != theirs.getOS())
    return createStringError("MPI calls can only be differentiated for " +
                             ours.str() + "; build mlir-ad on the target");
  chooseConstructors(
      *helpers, module, any_of(module, [](const Function &function) {
        return isMissingHelper(function) && sendsOrReceives(function);
      }));
  helpers->setTargetTriple(theirs);
  helpers->setDataLayout(module.getDataLayout());
  for (NamedMDNode &node : make_early_inc_range(helpers->named_metadata()))
    helpers->eraseNamedMetadata(&node);
  // The linker lets a variable take the place of a weak function.
  auto isVariable = [&](const Function &helper) {
    return !helper.hasLocalLinkage() && module.getNamedGlobal(helper.getName());
  };
  if (any_of(*helpers, isVariable) ||
      Linker::linkModules(module, std::move(helpers), Linker::LinkOnlyNeeded))
    return createStringError("the helpers for MPI clash with a symbol of this "
                             "file; rename it");
  return Error::success();
}
