// Bringing the bodies of the Models folder into the user's module.

#include "Prepare.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace llvm::ad {

alignas(4) static constexpr unsigned char bitcode[] = {
#include "Models.inc"
};

/// Copies `model`, and the functions that it calls, as helpers.
static Function *bringIn(Program &program, Function &model, const Site &site) {
  Function *helper = program.createHelper(model.getFunctionType(),
                                          model.getName() + ".model", site);
  helper->getEntryBlock().eraseFromParent();
  ValueToValueMapTy map;
  for (auto [from, to] : zip(model.args(), helper->args()))
    map[&from] = &to;
  for (Instruction &instruction : instructions(model)) {
    auto *call = dyn_cast<CallBase>(&instruction);
    Function *callee = call ? call->getCalledFunction() : nullptr;
    if (!callee || map.count(callee))
      continue;
    map[callee] = !callee->isDeclaration()
                      ? bringIn(program, *callee, site)
                      : program.module
                            .getOrInsertFunction(callee->getName(),
                                                 callee->getFunctionType(),
                                                 callee->getAttributes())
                            .getCallee();
  }
  SmallVector<ReturnInst *> returns;
  CloneFunctionBodyInto(*helper, model, map, RF_NoModuleLevelChanges, returns);
  helper->setAttributes(model.getAttributes());
  return helper;
}

Function *getModel(Program &program, Function &declaration) {
  if (declaration.isIntrinsic())
    return nullptr;
  if (Function *known = program.modelled.lookup(&declaration))
    return known;
  if (!program.models)
    program.models = cantFail(parseBitcodeFile(
        MemoryBufferRef(toStringRef(ArrayRef(bitcode)), "models"),
        declaration.getContext()));
  Function *model = program.models->getFunction(declaration.getName());
  if (!model || !model->hasExternalLinkage() || model->isDeclaration() ||
      model->getFunctionType() != declaration.getFunctionType() ||
      model->getDataLayout() != declaration.getDataLayout())
    return nullptr;
  Function *helper = bringIn(program, *model, {&declaration});
  return program.modelled[&declaration] = helper;
}

} // namespace llvm::ad
