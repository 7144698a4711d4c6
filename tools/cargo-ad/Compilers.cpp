// cargo-ad in the places of rustc, rustdoc and the linker.

#include "CargoAD.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cstdlib>

namespace llvm::cargo {

/// Each line of a file that is named as `@file` is an argument.
static Command expandFiles(const Command &arguments) {
  Command expanded;
  for (StringRef word : arguments) {
    std::unique_ptr<MemoryBuffer> file;
    if (word.starts_with("@"))
      if (auto read = MemoryBuffer::getFile(word.drop_front()))
        file = std::move(*read);
    if (!file)
      expanded.push_back(word.str());
    else
      for (StringRef line : split(file->getBuffer().rtrim('\n'), '\n'))
        expanded.push_back(line.str());
  }
  return expanded;
}

namespace {
/// The options of one run of rustc.
class Options {
public:
  explicit Options(const Command &arguments) : words(expandFiles(arguments)) {}

  SmallVector<StringRef> getAll(StringRef option) const {
    SmallVector<StringRef> values;
    for (auto [index, word] : enumerate(words)) {
      StringRef rest = word;
      if (!rest.consume_front(option))
        continue;
      if (rest.empty() && index + 1 < words.size())
        values.push_back(words[index + 1]);
      else if (rest.consume_front("=") || option == "-C")
        values.push_back(rest);
    }
    return values;
  }

  StringRef get(StringRef option) const {
    SmallVector<StringRef> values = getAll(option);
    return values.empty() ? "" : values.back();
  }

  /// The last value of an option of `-C`, which is empty for a bare flag.
  std::optional<StringRef> getCodegen(StringRef name) const {
    std::optional<StringRef> value;
    for (StringRef option : getAll("-C"))
      if (option.split('=').first == name)
        value = option.split('=').second;
    return value;
  }

  const Command words;
};
} // namespace

/// Leaves the code as it was written, since an optimiser may change
/// derivatives, and gives errors their lines.
static void addCompileFlags(const Options &options, Command &command) {
  command.push_back("-Cno-prepopulate-passes");
  StringRef debugInfo = options.getCodegen("debuginfo").value_or("0");
  if (debugInfo == "0" || debugInfo == "none")
    command.push_back("-Cdebuginfo=line-tables-only");
}

static void addLinkFlags(Command &command) {
  append_values(command, "-Clto=fat", "-Cembed-bitcode=yes",
                "-Clinker-plugin-lto",
                "-Clinker=" + getVariable(variable::linker));
}

/// Whether a line of rustc's output repeats what the linker has said.
static bool quotesLinker(StringRef line) {
  Expected<json::Value> parsed = json::parse(line);
  if (!parsed) {
    consumeError(parsed.takeError());
    return false;
  }
  const json::Object *fields = parsed->getAsObject();
  StringRef message = fields ? fields->getString("message").value_or("") : "";
  return message.starts_with("linking with ") ||
         message.starts_with("linker stderr");
}

/// Runs a rustc that links. It would bury the plugin's errors in a linker's
/// command line, and drop its warnings.
static Expected<int> compileAndLink(Command command, bool isRepeat) {
  addLinkFlags(command);
  SmallString<128> path;
  if (std::error_code error =
          sys::fs::createTemporaryFile("cargo-ad", "", path))
    return createFileError(path, error);
  FileRemover remover(path);
  setenv(variable::report, path.c_str(), /*replace=*/1);
  Expected<Outcome> outcome = capture(command, Stream::Error);
  if (!outcome)
    return outcome.takeError();
  auto file = MemoryBuffer::getFile(path);
  std::string report = file ? convertReport((*file)->getBuffer()) : "";
  bool explained = StringRef(report).contains(R"("level":"error")") ||
                   (!report.empty() && !outcome->status);
  errs() << report;
  if (!isRepeat || outcome->status)
    for (StringRef line : split(outcome->text, '\n'))
      if (!line.empty() && !(explained && quotesLinker(line)))
        errs() << line << '\n';
  return outcome->status;
}

/// Tells Cargo that the output depends on the plugin.
static Error addDependency(const Options &options) {
  std::string path =
      (options.get("--out-dir") + "/" + options.get("--crate-name") +
       options.getCodegen("extra-filename").value_or("") + ".d")
          .str();
  std::error_code error;
  raw_fd_ostream file(path, error, sys::fs::OF_Append);
  if (!error) {
    file << "# env-dep:" << variable::stamp << '='
         << getVariable(variable::stamp) << '\n';
    file.close();
    error = file.error();
    file.clear_error();
  }
  return error ? createFileError(path, error) : Error::success();
}

/// rustc cannot apply LTO to one of several outputs, so a `cdylib` among them
/// is made again, alone.
static Expected<int> compileWithSharedLibrary(const Command &command) {
  Expected<Outcome> all = capture(command, Stream::Error);
  if (!all)
    return all.takeError();
  errs() << all->text;
  if (all->status)
    return all->status;
  Command alone, words = expandFiles(command);
  for (size_t index = 0; index < words.size(); ++index) {
    if (words[index] == "--crate-type")
      ++index;
    else if (!StringRef(words[index]).starts_with("--emit="))
      alone.push_back(words[index]);
  }
  alone.push_back("--crate-type=cdylib");
  return compileAndLink(alone, /*isRepeat=*/true);
}

Expected<int> runRustc(Command arguments) {
  if (arguments.empty())
    return createStringError("the compiler to run is missing");
  const Options options(arguments);
  Command command = std::move(arguments);
  if (std::string own = getVariable(variable::wrapper); !own.empty())
    command.insert(command.begin(), own);

  // Cargo asks for no bitcode from what only runs during the build.
  SmallVector<StringRef> types = options.getAll("--crate-type");
  bool isForBuild = is_contained(options.getAll("-C"), "embed-bitcode=no") &&
                    !options.getCodegen("lto");
  if (isForBuild || is_contained(types, "proc-macro") ||
      !options.get("--emit").contains("link") || options.get("--json").empty())
    return becomeCommand(command);
  bool isShared = is_contained(types, "cdylib");
  if (is_contained(types, "staticlib") || is_contained(types, "dylib"))
    if (any_of(options.getAll("--extern"),
               [](StringRef crate) { return crate.starts_with("mlir_ad="); }))
      errs() << formatWarning(
          "the derivatives in a `staticlib` or `dylib` will panic: `cargo ad` "
          "makes them only when it links a program or a `cdylib`");
  if (types.size() == 1 && types.front() == "staticlib")
    return becomeCommand(command);

  addCompileFlags(options, command);
  if (!isShared && !options.getCodegen("lto"))
    return becomeCommand(command);
  Expected<int> status = isShared && types.size() > 1
                             ? compileWithSharedLibrary(command)
                             : compileAndLink(command, /*isRepeat=*/false);
  if (status && *status == 0)
    if (Error error = addDependency(options))
      return error;
  return status;
}

Expected<int> runRustdoc(Command arguments) {
  const Options options(arguments);
  Command command = std::move(arguments);
  command.insert(command.begin(), getVariable(variable::rustdoc, "rustdoc"));
  if (is_contained(options.words, "--test") &&
      !is_contained(options.getAll("--crate-type"), "proc-macro")) {
    addCompileFlags(options, command);
    addLinkFlags(command);
  }
  return becomeCommand(command);
}

Expected<int> runLinker(Command arguments) {
  // Nothing has been optimised yet, so the whole pipeline has to follow the
  // plugin, which runs in `lto<O0>`.
  std::string level = "0";
  for (StringRef word : expandFiles(arguments))
    if (word.consume_front("-Wl,-plugin-opt=O") && !word.empty())
      level = word.take_front();
  Command command = std::move(arguments);
  command.insert(command.begin(), MLIR_AD_LLVM_TOOLS "/clang");
  append_values(command, "--ld-path=" MLIR_AD_LLVM_TOOLS "/ld.lld",
                "-Wno-unused-command-line-argument", "-Xlinker",
                "--load-pass-plugin=" + getVariable(variable::plugin),
                "-Xlinker",
                "--lto-newpm-passes=globaldce,lto<O0>,default<O" + level + ">");
  Expected<Outcome> outcome = capture(command, Stream::Error);
  if (!outcome)
    return outcome.takeError();
  errs() << outcome->text;
  if (std::string path = getVariable(variable::report); !path.empty())
    if (Error error = writeToOutput(path, [&](raw_ostream &file) {
          file << outcome->text;
          return Error::success();
        }))
      return error;
  return outcome->status;
}

} // namespace llvm::cargo
