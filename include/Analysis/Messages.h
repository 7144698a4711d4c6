// Data that leaves the request for another process, or comes in from one.
//
// The analysis cannot see the other end. So what is sent counts as feeding an
// active result, and what is received as active. If only the latter makes the
// request fail, the message is taken as constant instead, and its rule has to
// check that at run time.

#ifndef AD_ANALYSIS_MESSAGES_H
#define AD_ANALYSIS_MESSAGES_H

#include "Analysis/ActivityAnalysis.h"

namespace mlir::ad {

/// An attribute of an op that other processes wait for. The op's rule runs even
/// if the op meets no active data.
struct Message {
  struct Buffer {
    /// The operand that points to it; negative if there is none.
    int64_t operand = -1;
    /// The type of its floats; null if that is only known at run time.
    Type element;
    int64_t bytes = Offsets::limit;
  };
  enum class Verdict : uint8_t { Open, Constant, Active };

  Buffer sent, received;
  /// What `reviseMessages` has found.
  bool sendsActiveData = false;
  Verdict verdict = Verdict::Open;

  static std::optional<Message> of(Operation *op);
  void attachTo(Operation *op) const;
};

/// Adds the edges of the op's message, if it has one.
void addMessageFlow(FlowGraph &graph, Operation *op);

/// Notes on each message what the analysis says of it. Returns whether a
/// verdict has changed, so that the analysis has to run again.
bool reviseMessages(const ActivityAnalysis &analysis);

} // namespace mlir::ad

#endif // AD_ANALYSIS_MESSAGES_H
