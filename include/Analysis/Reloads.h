// Which loads a linear sweep can repeat, because memory still holds the value.

#ifndef AD_ANALYSIS_RELOADS_H
#define AD_ANALYSIS_RELOADS_H

#include "Analysis/Effects.h"
#include "Analysis/Inequalities.h"

namespace mlir::ad {

/// The writes of one run of a function, or of one iteration of a loop.
class Writes {
public:
  Writes(const Effects &effects, Prover &prover, Operation *scope);

  /// Whether what `read` finds at `memory` is not written again in the scope.
  /// Outside a loop, it does not count as a write that memory is freed.
  bool spare(Operation *read, Value memory) const;
  /// Whether no iteration of the scope writes what a plain load reads in any.
  bool avoid(Operation *load) const;

private:
  /// Those that may reach one object, or one class of them.
  struct List {
    /// When one of unknown extent may last happen.
    unsigned barrier = 0;
    /// The others, latest first.
    SmallVector<const Effect *, 2> known;
  };

  void add(const Object &object, Operation *op, const Effect *known);
  /// Which writes count: those after the read, or all.
  enum class When : uint8_t { Later, Ever };
  bool spare(Operation *read, Value memory, When when) const;
  bool misses(const List &list, const Target &target, Operation *read,
              bool isSameObject, When when) const;
  bool canMeet(Operation *read, const Extent &early, Operation *write,
               const Extent &late, Operation *loop, When when) const;
  bool staysClear(Operation *read, Operation *write) const;
  bool neverMeets(Operation *read, Operation *write) const;

  const Effects &effects;
  Prover &prover;
  Operation *scope;
  DenseMap<Operation *, FlowGraph::Span> spans;
  DenseMap<const Object *, List> byObject;
  /// The caller's pointers may lead to any of its memory, and to globals.
  List external, globals;
  /// Through pointers from unknown code, and to our objects that it knows of.
  List foreign, exposed;
};

class Reloads {
public:
  Reloads(const Effects &effects, Prover &prover);

  /// Whether the memory is the caller's, and keeps what `read` finds until the
  /// request returns.
  bool isUnchanged(Operation *read, Value memory) const;
  /// The same for any memory, if the objects that this gives are made to last.
  std::optional<SmallVector<int32_t>> findLasting(Operation *load) const;
  /// Whether the memory keeps it until the end of the iteration of `loop`,
  /// which is an outermost one of the root.
  bool isSteady(Operation *load, Operation *loop);

private:
  /// Whether making it last would cost no more than a note on the tape.
  bool lastsCheaply(const Object &object) const;

  const Effects &effects;
  Prover &prover;
  Writes whole;
  DenseMap<Operation *, std::unique_ptr<Writes>> iterations;
  mutable DenseMap<const Object *, bool> cheap;
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_RELOADS_H
