// The roles of cargo-ad, and what they share.
//
// `cargo ad` runs Cargo with links to this program in the places of rustc and
// rustdoc, and those put another link in the place of the linker. So it adds
// flags after Cargo has chosen its own, and sees what the plugin reports.

#ifndef AD_TOOLS_CARGO_AD_CARGOAD_H
#define AD_TOOLS_CARGO_AD_CARGOAD_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace llvm::cargo {

using Command = std::vector<std::string>;

/// Each role gives an exit status.
Expected<int> runCargo(Command arguments);
Expected<int> runRustc(Command arguments);
Expected<int> runRustdoc(Command arguments);
Expected<int> runLinker(Command arguments);

/// The names of the links. rustc tells a linker's syntax from its name.
inline constexpr StringLiteral rustcLink = "cargo-ad-rustc",
                               rustdocLink = "cargo-ad-rustdoc",
                               linkerLink = "cargo-ad-clang";

/// The variables by which one role speaks to the next.
namespace variable {
inline constexpr const char *linker = "CARGO_AD_LINKER";
inline constexpr const char *plugin = "CARGO_AD_PLUGIN";
/// Changes whenever a link would give another result.
inline constexpr const char *stamp = "CARGO_AD_STAMP";
/// The file that gets a copy of the linker's messages.
inline constexpr const char *report = "CARGO_AD_REPORT";
/// The user's own RUSTC_WRAPPER and RUSTDOC.
inline constexpr const char *wrapper = "CARGO_AD_RUSTC_WRAPPER";
inline constexpr const char *rustdoc = "CARGO_AD_RUSTDOC";
} // namespace variable

/// The value of an environment variable, or `fallback` if it has none.
std::string getVariable(const char *name, StringRef fallback = "");

/// Replaces this process, and so returns only if it cannot.
Error becomeCommand(const Command &command);

enum class Stream : uint8_t { Output = 1, Error = 2 };
struct Outcome {
  int status;
  std::string text;
};
/// Runs a command, and collects one of its streams.
Expected<Outcome> capture(const Command &command, Stream stream);

/// The plugin's messages among the linker's, as lines of rustc's JSON.
std::string convertReport(StringRef linkerOutput);
/// A warning without a place, in the same form.
std::string formatWarning(const Twine &message);

} // namespace llvm::cargo

#endif // AD_TOOLS_CARGO_AD_CARGOAD_H
