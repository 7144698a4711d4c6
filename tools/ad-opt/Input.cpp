// Reads the input of ad-opt and tells its format from its content.

#include "Input.h"

#include "llvm/AsmParser/LLParser.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/IR/AutoUpgrade.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

using namespace llvm;

std::unique_ptr<MemoryBuffer> mlir::ad::readInput(StringRef path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> file =
      MemoryBuffer::getFileOrSTDIN(path);
  if (!file) {
    WithColor::error(errs(), path)
        << "cannot read the input: " << file.getError().message() << "\n";
    return nullptr;
  }
  StringRef bytes = (*file)->getBuffer(), name = (*file)->getBufferIdentifier();
  if (bytes.consume_front("\xEF\xBB\xBF"))
    return MemoryBuffer::getMemBufferCopy(bytes, name);
  ArrayRef<char> raw(bytes.data(), bytes.size());
  if (!hasUTF16ByteOrderMark(raw))
    return std::move(*file);
  std::string text;
  if (convertUTF16ToUTF8String(raw, text))
    return MemoryBuffer::getMemBufferCopy(text, name);
  WithColor::error(errs(), path)
      << "the input is not valid UTF-16; save it as UTF-8\n";
  return nullptr;
}

bool mlir::ad::isLLVMIR(MemoryBufferRef input) {
  if (identify_magic(input.getBuffer()) == file_magic::bitcode)
    return true;
  // No MLIR text starts like a comment or a top-level entity of LLVM IR.
  Regex opening(R"(^(;|/\*|@|\$|source_filename|target |module asm|define |)"
                R"(declare |attributes #|%[^=]*= *type |![^=]*= *(distinct )?)"
                R"(!(\{|DI)))");
  StringRef firstLine = input.getBuffer().ltrim().split('\n').first;
  return opening.match(firstLine);
}

std::unique_ptr<Module> mlir::ad::parseLLVMIR(MemoryBufferRef input,
                                              LLVMContext &context) {
  SMDiagnostic diagnostic;
  std::unique_ptr<Module> module;
  if (identify_magic(input.getBuffer()) == file_magic::bitcode) {
    module = parseIR(input, diagnostic, context);
  } else {
    // The usual entry point aborts on a broken module that has debug info.
    SourceMgr sources;
    sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(input), SMLoc());
    module = std::make_unique<Module>(input.getBufferIdentifier(), context);
    if (LLParser(input.getBuffer(), sources, diagnostic, module.get(),
                 /*Index=*/nullptr, context)
            .Run(/*UpgradeDebugInfo=*/false))
      module = nullptr;
  }
  if (!module) {
    diagnostic.print(nullptr, errs());
    return nullptr;
  }
  std::string problems;
  raw_string_ostream stream(problems);
  bool brokenDebugInfo = false;
  if (verifyModule(*module, &stream, &brokenDebugInfo)) {
    WithColor::error(errs(), input.getBufferIdentifier())
        << "invalid LLVM IR: " << problems;
    return nullptr;
  }
  UpgradeDebugInfo(*module);
  return module;
}
