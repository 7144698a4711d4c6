// What the calls in the user's module can reach.

#include "Prepare.h"

#include "Rules/KnownFunctions.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/InstIterator.h"

namespace llvm::ad {

bool isLibraryFunction(const Function &function) {
  StringRef name = function.getName();
  if (!mlir::ad::isKnownFunction(name))
    return false;
  // A program may well define a `gamma` or `y1` of its own.
  return function.isDeclarationForLinker() || name.starts_with("_") ||
         mlir::ad::lookupAllocator(name, nullptr);
}

static bool isAddressUse(const Use &use) {
  const User *user = use.getUser();
  if (auto *call = dyn_cast<CallBase>(user))
    return !call->isCallee(&use) || !call->getCalledFunction();
  if (auto *global = dyn_cast<GlobalVariable>(user))
    return !isRegistration(*global);
  if (isa<Function, ICmpInst>(user))
    return false;
  return !isa<Constant>(user) || any_of(user->uses(), isAddressUse);
}

namespace {
/// What some functions reach through direct calls and requests.
struct Reach {
  Reach(Program &program, Function *start) {
    functions.insert(start);
    for (unsigned next = 0; next < functions.size(); ++next) {
      Function *function = functions[next];
      if (function->isDeclaration())
        for (const Stub &stub : program.stubs)
          if (stub.declaration == function && stub.root) {
            roots.push_back(stub.root);
            functions.insert(stub.root);
          }
      for (Instruction &instruction : instructions(*function)) {
        auto *call = dyn_cast<CallBase>(&instruction);
        if (!call || call->isInlineAsm())
          continue;
        if (auto *callee = dyn_cast<Function>(
                call->getCalledOperand()->stripPointerCastsAndAliases()))
          functions.insert(callee);
        else
          indirectCalls.insert(call->getFunctionType());
      }
    }
  }

  SetVector<Function *> functions;
  SmallVector<Function *> roots;
  SmallPtrSet<FunctionType *, 4> indirectCalls;
};
} // namespace

bool reachesUnknownCode(Program &program, Function &start) {
  Reach reach(program, &start);
  TargetLibraryInfoImpl library(program.module.getTargetTriple());
  return !reach.indirectCalls.empty() ||
         any_of(reach.functions, [&](Function *function) {
           LibFunc unused;
           return function->isDeclaration() && !function->isIntrinsic() &&
                  !function->getName().contains("__enzyme_") &&
                  !function->doesNotReturn() && !isLibraryFunction(*function) &&
                  !program.annotations.contains(function) &&
                  !TargetLibraryInfo(library).getLibFunc(*function, unused);
         });
}

SmallVector<Function *> findCallTargets(Program &program, FunctionType *type) {
  // A function whose own request makes such a call would nest without end.
  auto nestsForever = [&](Function &function) {
    return any_of(Reach(program, &function).roots, [&](Function *root) {
      return Reach(program, root).indirectCalls.contains(type);
    });
  };
  SmallVector<Function *> targets;
  for (Function &function : program.module)
    if (function.getFunctionType() == type &&
        any_of(function.uses(), isAddressUse) && !nestsForever(function))
      targets.push_back(&function);
  return targets;
}

} // namespace llvm::ad
