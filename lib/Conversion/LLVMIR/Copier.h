// Copying functions from the user's module into a module of their own.

#ifndef AD_CONVERSION_LLVMIR_COPIER_H
#define AD_CONVERSION_LLVMIR_COPIER_H

#include "Program.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/Transforms/Utils/ValueMapper.h"

namespace llvm::ad {

/// In a copy, every symbol is a declaration that stands for the original, so
/// addresses keep their identity. Constants keep their initializers.
class Copier final : ValueMaterializer {
public:
  Copier(Program &program, Module &target);

  GlobalValue *declare(GlobalValue *original);
  /// The user's symbol that `declaration` stands for; null for a copy.
  GlobalValue *getOriginal(const Value *declaration) const {
    return originals.lookup(declaration);
  }
  /// Each instruction of the copy has a location that names its function, even
  /// if the original has no debug info.
  Function *copy(Function &original);
  void finish() { debugInfo.finalize(); }

private:
  Value *materialize(Value *value) override;
  GlobalValue *createDeclaration(GlobalValue *original, const Twine &name);
  void copyInitializers();
  DIFile *mapFile(DIFile *file);
  DISubprogram *createScope(StringRef name, DIFile *file, unsigned line);
  DILocation *mapLocation(DILocation *location);

  Program &program;
  Module &target;
  DIBuilder debugInfo;
  DenseMap<DIFile *, DIFile *> files;
  DenseMap<GlobalValue *, GlobalValue *> declarations;
  DenseMap<const Value *, GlobalValue *> originals;
  SmallVector<GlobalVariable *> uninitialized;
  DenseMap<DISubprogram *, DISubprogram *> scopes;
  DenseMap<DILocation *, DILocation *> locations;
};

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_COPIER_H
