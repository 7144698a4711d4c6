// The Cargo subcommand: picks its role by the name that it was started under.

#include "CargoAD.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/WithColor.h"

#include <unistd.h>

namespace llvm::cargo {

std::string getVariable(const char *name, StringRef fallback) {
  std::string value = sys::Process::GetEnv(name).value_or("");
  return value.empty() ? fallback.str() : value;
}

static Error cannotRun(const Command &command, const Twine &reason) {
  return createStringError("cannot run `" + command.front() + "`: " + reason);
}

Error becomeCommand(const Command &command) {
  std::vector<char *> words;
  for (const std::string &word : command)
    words.push_back(const_cast<char *>(word.c_str()));
  words.push_back(nullptr);
  execvp(words.front(), words.data());
  return cannotRun(command, errnoAsErrorCode().message());
}

Expected<Outcome> capture(const Command &command, Stream stream) {
  ErrorOr<std::string> program = sys::findProgramByName(command.front());
  if (!program)
    return cannotRun(command, program.getError().message());
  SmallString<128> path;
  if (std::error_code error =
          sys::fs::createTemporaryFile("cargo-ad", "", path))
    return createStringError("cannot create a temporary file: " +
                             error.message());
  FileRemover remover(path);
  std::optional<StringRef> redirects[3];
  redirects[to_underlying(stream)] = path;
  std::string problem;
  int status = sys::ExecuteAndWait(*program, to_vector_of<StringRef>(command),
                                   std::nullopt, redirects, 0, 0, &problem);
  auto text = MemoryBuffer::getFile(path);
  Outcome outcome{status, text ? (*text)->getBuffer().str() : ""};
  if (status >= 0)
    return outcome;
  errs() << outcome.text;
  return cannotRun(command, problem);
}

} // namespace llvm::cargo

int main(int argc, char **argv) {
  using namespace llvm;
  using namespace llvm::cargo;
  StringRef name = sys::path::filename(argv[0]);
  auto *role = name == rustcLink     ? runRustc
               : name == rustdocLink ? runRustdoc
               : name == linkerLink  ? runLinker
                                     : runCargo;
  Expected<int> status = role(Command(argv + 1, argv + argc));
  if (status)
    return *status;
  WithColor::error() << toString(status.takeError()) << '\n';
  return 1;
}
