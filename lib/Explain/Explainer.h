// Watches the stages at work, and fills in the reports of `Passes/Explain.h`.

#ifndef AD_LIB_EXPLAIN_EXPLAINER_H
#define AD_LIB_EXPLAIN_EXPLAINER_H

#include "Passes/Explain.h"
#include "Passes/Stages.h"

namespace mlir::ad {

class ActivityAnalysis;
struct FunctionPlan;

/// Its methods are called in this order for each level of nesting.
class Explainer {
public:
  explicit Explainer(Explanation &explanation) : explanation(explanation) {}

  /// Starts a report on each specialized request.
  void noteActivity(ModuleOp module);
  /// Says of a loop that it is not taped whole, but has this fate.
  void noteLoop(Operation *request, Location loop, StringRef fate);
  /// Takes plans that are laid out, but not carried out yet. Those of such
  /// loops come before those of the `whole` request.
  void noteTape(Operation *request, const std::deque<FunctionPlan> &plans,
                bool whole);
  /// Looks at the code that has replaced the requests.
  void noteChecks(ModuleOp module);

private:
  struct Watched {
    /// It may have been erased, and serves only as a key.
    Operation *request;
    /// The calls that replace it are in this function, with this location.
    Operation *function;
    Location location;
    RequestReport *report;
  };

  RequestReport *reportOn(Operation *request) const;

  Explanation &explanation;
  std::vector<Watched> watched;
};

/// The stages, with an explainer that may be null.
LogicalResult differentiateModule(ModuleOp module, bool tapeEverything,
                                  bool check, Explainer *explainer);
LogicalResult planTapes(ModuleOp module, bool tapeEverything,
                        Explainer *explainer);

/// Adds what is active and why, and where derivatives end.
void explainActivity(const Request &request, const ActivityAnalysis &analysis,
                     ArrayRef<std::string> argumentNames,
                     RequestReport &report);

/// The innermost line of the location that is not in a library.
SourceLine findSourceLine(Location location);
/// Names `line` for a reader who is looking at `from`.
std::string describeLine(const SourceLine &line, const SourceLine &from);
/// A callee's name, or an op's without its dialect, in quotes.
std::string describeOp(Operation *op);
/// "a, b and c".
std::string joinWords(ArrayRef<std::string> words);

} // namespace mlir::ad

#endif // AD_LIB_EXPLAIN_EXPLAINER_H
