// Finding registrations that the linker dropped before any plugin could run.
//
// Nothing refers to a registration global, so LTO discards it unless we kept it
// alive at compile time. Only the linker's input files still show it.

#include "Program.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Object/Archive.h"
#include "llvm/Support/MemoryBuffer.h"

namespace llvm::ad {

static void checkBitcode(Program &program, MemoryBufferRef file,
                         bool isArchiveMember) {
  LLVMContext context;
  std::optional<std::unique_ptr<Module>> input = expectedToOptional(
      getLazyBitcodeModule(file, context, /*ShouldLazyLoadMetadata=*/true));
  if (!input)
    return;
  auto isLinked = [&](GlobalValue &symbol) {
    GlobalValue *linked = program.module.getNamedValue(symbol.getName());
    return symbol.hasExternalLinkage() && !symbol.isDeclaration() && linked &&
           !linked->isDeclaration();
  };
  if (isArchiveMember && none_of((*input)->global_values(), isLinked))
    return;
  for (GlobalVariable &global : (*input)->globals()) {
    if (!isRegistration(global) || !global.hasExternalLinkage() ||
        program.module.getNamedValue(global.getName()))
      continue;
    Constant *subject = global.getInitializer();
    while (isa<ConstantAggregate>(subject))
      subject = subject->getAggregateElement(0U);
    if (auto *symbol = dyn_cast<GlobalValue>(subject))
      (void)program.error(
          program.stubs.front().site,
          "'" + getSourceName(*symbol) + "' is registered by '" +
              getSourceName(global) + "' in " + file.getBufferIdentifier() +
              ", but the linker has dropped that, and it may have been "
              "inlined; compile every file with -fpass-plugin=ADPlugin.so too");
  }
}

void checkNothingWasDropped(Program &program) {
  for (const std::string &path : program.options.linkInputs) {
    auto file = MemoryBuffer::getFile(path, /*IsText=*/false,
                                      /*RequiresNullTerminator=*/false);
    if (!file)
      continue;
    checkBitcode(program, **file, /*isArchiveMember=*/false);
    auto archive = expectedToOptional(object::Archive::create(**file));
    if (!archive)
      continue;
    Error error = Error::success();
    for (const object::Archive::Child &member : (*archive)->children(error))
      if (auto contents = expectedToOptional(member.getMemoryBufferRef()))
        checkBitcode(program, *contents, /*isArchiveMember=*/true);
    consumeError(std::move(error));
  }
}

} // namespace llvm::ad
