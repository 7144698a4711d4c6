// Tells a user what differentiation does with each line of a program.

#ifndef AD_PASSES_EXPLAIN_H
#define AD_PASSES_EXPLAIN_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/Support/Error.h"

#include <deque>
#include <map>

namespace mlir::ad {

/// A source line. Without one, `line` is zero and `file` names a function.
struct SourceLine {
  std::string file;
  unsigned line = 0;
  auto operator<=>(const SourceLine &) const = default;
};

/// What is known of one request.
struct RequestReport {
  enum class Topic : uint8_t {
    Active,
    /// A derivative ends here, or leads nowhere.
    Zero,
    Taped,
    Recomputed,
    Reloaded,
    Check,
  };
  using Note = std::pair<Topic, std::string>;

  /// Notes at one line stay in order of topic, and none is repeated.
  void add(const SourceLine &line, Topic topic, const Twine &text);

  std::string title;
  SourceLine place;
  /// What becomes of each argument, then the totals.
  std::vector<std::string> summary;
  std::map<SourceLine, std::vector<Note>> notes;
};

struct Explanation {
  void printText(raw_ostream &out) const;
  /// One page, with the annotated sources, that loads nothing else.
  void printHTML(raw_ostream &out) const;
  /// Writes text to standard error if `path` is empty, a page if it ends in
  /// `.html`, and text otherwise. In a folder it writes a page named after
  /// `input`.
  llvm::Error write(StringRef path, StringRef input) const;

  /// Inner requests come before those that differentiate them.
  std::deque<RequestReport> requests;
  /// The text of sources that are not files. The others are read when needed.
  std::map<std::string, std::string> sources;
  /// What to call the arguments of a function, if not by their numbers.
  std::map<std::string, std::vector<std::string>> argumentNames;
};

/// Differentiates a copy of `module`, and adds a report on each request. It
/// emits no diagnostics: a refusal is a part of the report.
void explainRequests(ModuleOp module, bool tapeEverything,
                     Explanation &explanation);

/// The same as a pass, which leaves the module as it is.
std::unique_ptr<Pass> createExplainPass(Explanation &explanation,
                                        bool tapeEverything = false);

/// The path in `explain=PATH` among the words of MLIR_AD_OPTIONS. It is empty
/// for `explain` alone.
std::optional<std::string> getExplainPathFromEnvironment();

} // namespace mlir::ad

#endif // AD_PASSES_EXPLAIN_H
