// `cargo ad`: runs Cargo with full LTO, in a target folder of its own.

#include "CargoAD.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/xxhash.h"

#include <cstdlib>

namespace llvm::cargo {

constexpr StringLiteral usage =
    R"(Builds a package with the derivatives that the crate mlir-ad asks for.

Usage: cargo ad <build|run|test|bench> [Cargo's usual arguments]

The output goes to `ad` in the target folder, such as target/ad/debug.
`cargo check`, `cargo clippy` and `cargo doc` need no `ad`.

Environment:
  MLIR_AD_PLUGIN   The path of ADPlugin.so, if it is not installed with cargo-ad
  MLIR_AD_OPTIONS  Options for the plugin
)";

namespace {
/// What has to be known of the arguments that go on to Cargo.
struct Arguments {
  Command passed;
  /// Those that decide where the target folder is.
  Command forMetadata;
  std::string profile, targetFolder;
  bool wantsHelp = false;
};
} // namespace

static Arguments readArguments(ArrayRef<std::string> words, bool runs) {
  constexpr StringLiteral takeValue[] = {
      "-p",        "--package",      "--bin",
      "--example", "--features",     "-F",
      "-j",        "--jobs",         "--target",
      "--profile", "--target-dir",   "--manifest-path",
      "--config",  "--color",        "--message-format",
      "-Z",        "--lockfile-path"};
  Arguments arguments;
  while (!words.empty()) {
    StringRef word = words.front();
    // The rest is for the program.
    if (word == "--" || (runs && !word.starts_with("-")))
      break;
    auto [name, value] = word.split('=');
    size_t count = is_contained(takeValue, word) && words.size() > 1 ? 2 : 1;
    if (count == 2)
      value = words[1];
    ArrayRef<std::string> option = words.take_front(count);
    words = words.drop_front(count);
    if (name == "--target-dir" && !value.empty()) {
      arguments.targetFolder = value;
      continue;
    }
    append_range(arguments.passed, option);
    arguments.wantsHelp |= word == "--help" || word == "-h";
    if (name == "--profile")
      arguments.profile = value;
    else if (name == "--manifest-path" || name == "--config")
      append_range(arguments.forMetadata, option);
  }
  append_range(arguments.passed, words);
  return arguments;
}

static Expected<std::string> findPlugin(StringRef self) {
  if (std::string given = getVariable("MLIR_AD_PLUGIN"); !given.empty()) {
    SmallString<128> path;
    if (sys::fs::real_path(given, path) || !sys::fs::is_regular_file(path))
      return createStringError("MLIR_AD_PLUGIN names `" + given +
                               "`, which is not a file");
    return path.str().str();
  }
  for (StringRef folder : {MLIR_AD_LIBDIR, "lib"}) {
    SmallString<128> path(folder);
    sys::path::make_absolute(
        sys::path::parent_path(sys::path::parent_path(self)), path);
    sys::path::append(path, "ADPlugin.so");
    if (sys::fs::is_regular_file(path))
      return path.str().str();
  }
  return createStringError("cannot find ADPlugin.so in the `lib` folder beside "
                           "that of `" +
                           self + "`; set MLIR_AD_PLUGIN to its path");
}

/// LLVM reads the bitcode of older versions, but not of newer ones.
static Error checkCompiler() {
  Expected<Outcome> version =
      capture({getVariable("RUSTC", "rustc"), "-vV"}, Stream::Output);
  if (!version)
    return version.takeError();
  StringRef text = version->text, number = text.split("LLVM version: ").second;
  unsigned major = 0;
  if (number.consumeInteger(10, major) || major <= LLVM_VERSION_MAJOR)
    return Error::success();
  return createStringError(formatv(
      "{0} uses LLVM {1}, whose bitcode mlir-ad cannot read, as it is built on "
      "LLVM {2}; use an older toolchain, as in `cargo +1.95 ad`",
      text.split('\n').first, major, LLVM_VERSION_MAJOR));
}

static std::string getStamp(ArrayRef<StringRef> files) {
  std::string facts = getVariable("MLIR_AD_OPTIONS");
  for (StringRef file : files)
    if (sys::fs::file_status status; !sys::fs::status(file, status))
      facts +=
          formatv("\n{0} {1} {2}", file, status.getSize(),
                  status.getLastModificationTime().time_since_epoch().count());
  return utohexstr(xxh3_64bits(facts));
}

/// Makes `folder/name` a link to `self`. Another run may be using it meanwhile.
static Expected<std::string> link(StringRef self, StringRef folder,
                                  StringRef name) {
  std::string path = (folder + "/" + name).str();
  if (sys::fs::equivalent(self, path))
    return path;
  std::string fresh = formatv("{0}.{1}", path, sys::Process::getProcessId());
  std::error_code error = sys::fs::create_directories(folder);
  if (!error)
    error = sys::fs::create_link(self, fresh);
  if (!error)
    error = sys::fs::rename(fresh, path);
  if (error)
    return createFileError(path, error);
  return path;
}

/// Puts a link in the place of one of Cargo's tools, and saves the user's
/// choice.
static Error interpose(StringRef self, StringRef folder, StringRef name,
                       const char *setting, const char *saved) {
  Expected<std::string> path = link(self, folder, name);
  if (!path)
    return path.takeError();
  // Under another `cargo ad`, the user's choice has been saved already.
  if (std::string own = getVariable(setting);
      saved && sys::path::filename(own) != name)
    setenv(saved, own.c_str(), /*replace=*/1);
  setenv(setting, path->c_str(), /*replace=*/1);
  return Error::success();
}

static Error prepareEnvironment(StringRef targetFolder) {
  std::string self = sys::fs::getMainExecutable("cargo-ad", nullptr);
  Expected<std::string> plugin = findPlugin(self);
  if (!plugin)
    return plugin.takeError();
  setenv(variable::plugin, plugin->c_str(), /*replace=*/1);
  setenv(variable::stamp, getStamp({self, *plugin}).c_str(), /*replace=*/1);
  std::string folder = (targetFolder + "/tools").str();
  if (Error error = interpose(self, folder, rustcLink, "RUSTC_WRAPPER",
                              variable::wrapper))
    return error;
  if (Error error =
          interpose(self, folder, rustdocLink, "RUSTDOC", variable::rustdoc))
    return error;
  return interpose(self, folder, linkerLink, variable::linker, nullptr);
}

/// JSON's strings are TOML's too.
static std::string quoted(StringRef text) {
  return formatv("{0}", json::Value(text));
}

/// Adds the options that keep our files apart from the plain build's, and gives
/// the folder.
static Expected<std::string> chooseFolders(const Arguments &arguments,
                                           StringRef metadata,
                                           Command &command) {
  Expected<json::Value> parsed = json::parse(metadata);
  if (!parsed)
    return parsed.takeError();
  const json::Object *fields = parsed->getAsObject();
  std::optional<StringRef> target =
      fields ? fields->getString("target_directory") : std::nullopt;
  if (!target)
    return createStringError("`cargo metadata` names no target folder");
  if (StringRef build = fields->getString("build_directory").value_or(*target);
      build != *target)
    command.push_back("--config=build.build-dir=" +
                      quoted(build.str() + "/ad"));
  SmallString<128> folder(
      arguments.targetFolder.empty() ? *target : arguments.targetFolder);
  if (std::error_code error = sys::fs::make_absolute(folder))
    return createFileError(folder, error);
  sys::path::append(folder, "ad");
  command.push_back(("--target-dir=" + folder).str());
  return folder.str().str();
}

static Expected<int> build(StringRef subcommand, const Arguments &arguments) {
  std::string cargo = getVariable("CARGO", "cargo");
  Command command{cargo, subcommand.str()};
  if (arguments.wantsHelp)
    return becomeCommand({cargo, subcommand.str(), "--help"});

  Command query{cargo, "metadata", "--no-deps", "--format-version=1", "-q"};
  append_range(query, arguments.forMetadata);
  Expected<Outcome> metadata = capture(query, Stream::Output);
  if (!metadata)
    return metadata.takeError();
  if (metadata->status)
    return metadata->status;
  if (Error error = checkCompiler())
    return error;
  Expected<std::string> folder =
      chooseFolders(arguments, metadata->text, command);
  if (!folder)
    return folder.takeError();
  if (Error error = prepareEnvironment(*folder))
    return error;

  // Only full LTO shows the plugin the bodies of the standard library.
  for (StringRef profile :
       {StringRef("dev"), StringRef("release"), StringRef("test"),
        StringRef("bench"), StringRef(arguments.profile)})
    if (!profile.empty() && json::isUTF8(profile))
      command.push_back("--config=profile." + quoted(profile) + ".lto='fat'");
  append_range(command, arguments.passed);
  return becomeCommand(command);
}

Expected<int> runCargo(Command arguments) {
  ArrayRef<std::string> words = arguments;
  if (!words.empty() && words.front() == "ad")
    words = words.drop_front();
  StringRef subcommand = words.empty() ? "" : StringRef(words.front());
  if (is_contained({"-h", "--help", "help"}, subcommand)) {
    outs() << usage;
    return 0;
  }
  if (is_contained({"-V", "--version"}, subcommand)) {
    outs() << "cargo-ad " MLIR_AD_VERSION " (LLVM " LLVM_VERSION_STRING ")\n";
    return 0;
  }
  if (!is_contained({"build", "b", "run", "r", "test", "t", "bench"},
                    subcommand))
    return createStringError(
        (words.empty() ? "a subcommand is missing"
                       : "unknown subcommand `" + subcommand.str() + "`") +
        "\n\n" + usage.rtrim());
  return build(subcommand, readArguments(words.drop_front(),
                                         /*runs=*/subcommand.front() == 'r'));
}

} // namespace llvm::cargo
