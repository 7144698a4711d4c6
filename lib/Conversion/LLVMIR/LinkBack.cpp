// Moving the generated code into the user's module.
//
// The two modules share a context, so definitions move as they are. Unlike the
// upstream linker, this lets them refer to the user's internal symbols.

#include "Program.h"

#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"

namespace llvm::ad {
namespace {

class Mover {
public:
  Mover(Program &program, Module &generated,
        const StringMap<GlobalValue *> &originals)
      : module(program.module), generated(generated) {
    for (GlobalValue &symbol : generated.global_values())
      if (GlobalValue *original = originals.lookup(symbol.getName()))
        counterparts[&symbol] = original;
  }

  /// Gives the stub its body, and moves whatever that needs.
  void define(Stub &stub);

private:
  void request(Value *value);
  void resolve(GlobalValue &symbol, Function &requester);
  void move(GlobalValue &symbol);

  Module &module, &generated;
  DenseMap<GlobalValue *, GlobalValue *> counterparts;
  SmallVector<GlobalValue *> pending;
  SmallPtrSet<Constant *, 32> seen;
};

} // namespace

void Mover::request(Value *value) {
  auto *constant = dyn_cast<Constant>(value);
  if (!constant || isa<ConstantData>(constant) || !seen.insert(constant).second)
    return;
  if (auto *symbol = dyn_cast<GlobalValue>(constant)) {
    if (symbol->getParent() == &generated)
      pending.push_back(symbol);
    return;
  }
  for (Value *operand : constant->operands())
    request(operand);
}

void Mover::move(GlobalValue &symbol) {
  symbol.removeFromParent();
  if (auto *variable = dyn_cast<GlobalVariable>(&symbol))
    module.insertGlobalVariable(variable);
  else
    module.getFunctionList().push_back(cast<Function>(&symbol));
  auto &object = cast<GlobalObject>(symbol);
  if (Comdat *group = object.getComdat())
    object.setComdat(module.getOrInsertComdat(group->getName()));
}

void Mover::resolve(GlobalValue &symbol, Function &requester) {
  // Only the helpers of generated code are meant to be shared between files.
  if (!symbol.isDeclaration() && symbol.hasExternalLinkage())
    symbol.setLinkage(GlobalValue::InternalLinkage);
  GlobalValue *counterpart = counterparts.lookup(&symbol);
  if (!counterpart && !symbol.hasLocalLinkage()) {
    counterpart = module.getNamedValue(symbol.getName());
    if (counterpart && counterpart->hasLocalLinkage()) {
      // A static of the user's is not the library function of the same name.
      counterpart->setName(symbol.getName() + ".local");
      counterpart = nullptr;
    }
  }
  if (counterpart) {
    symbol.replaceAllUsesWith(counterpart);
    return;
  }

  move(symbol);
  for (Value *operand : symbol.operands())
    request(operand);
  auto *function = dyn_cast<Function>(&symbol);
  if (!function || function->isDeclaration())
    return;
  copyCodegenAttributes(requester, *function);
  for (Instruction &instruction : instructions(*function))
    for (Value *operand : instruction.operands())
      request(operand);
}

void Mover::define(Stub &stub) {
  Function *declaration = stub.declaration;
  Function *body = generated.getFunction(declaration->getName());
  if (!body)
    return;
  // Another stub's code may already have been sent to the declaration.
  counterparts.erase(body);
  seen.insert(body);
  resolve(*body, *declaration);
  while (!pending.empty())
    resolve(*pending.pop_back_val(), *declaration);
  declaration->replaceAllUsesWith(body);
  body->takeName(declaration);
}

void linkBack(Program &program, Module &generated,
              const StringMap<GlobalValue *> &originals) {
  // The user's compile unit decides whether line tables are emitted.
  if (DICompileUnit *unit = program.getDebugUnit()) {
    DebugInfoFinder found;
    found.processModule(generated);
    for (DISubprogram *scope : found.subprograms())
      scope->replaceUnit(unit);
  } else {
    StripDebugInfo(generated);
  }
  Mover mover(program, generated, originals);
  for (Stub &stub : program.stubs)
    mover.define(stub);
  // What stays behind must not count as a user of the moved symbols.
  generated.dropAllReferences();
  for (Stub &stub : program.stubs)
    if (stub.declaration->use_empty())
      stub.declaration->eraseFromParent();
  program.stubs.clear();
}

} // namespace llvm::ad
