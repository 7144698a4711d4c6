// What is active in a request, what its memory holds, and why.

#ifndef AD_ANALYSIS_ACTIVITYANALYSIS_H
#define AD_ANALYSIS_ACTIVITYANALYSIS_H

#include "Analysis/FlowGraph.h"

namespace mlir::ad {

/// What some bytes of shadowed memory may hold, over the whole request.
struct Contents {
  /// The kinds of active floats.
  Kinds floats = 0;
  bool pointers = false;
  /// Floats and pointers share the bytes for sure.
  bool surelyShared = false;
  /// The caller may see the shadow.
  bool visible = false;
  /// The object holds more than integers.
  bool structured = false;
  /// The reverse sweep notes the widths of the adjoints here.
  bool tagged = false;
};

/// The tangents in a block of memory, in the form that `ad.copy` takes.
struct BlockLayout {
  int64_t period = 0;
  SmallVector<int64_t> fields;
  /// Whether there may be more than floats.
  bool needsMirror = false;
  /// The fields hold pointers at times, so the primal sweep copies every byte.
  /// In our own shadows floats are still zero then. Going back, pointers are
  /// added as if they were adjoints, and the stores that made them clear that
  /// again.
  bool mirrorsFields = false;
  /// Nothing is known of the block, which may end in half a word: a float, if
  /// anything.
  bool mayEndInFloat = false;
  /// Some fields are words of either width.
  bool hasWords = false;
};

/// An op that cannot be differentiated.
struct Problem {
  std::string message;
  /// The active data that it meets, if that is known.
  const Cell *cause = nullptr;
  /// Another op that has a part in it, and what that part is.
  Operation *related = nullptr;
  std::string note;
  bool isWarning = false;
};

class ActivityAnalysis {
public:
  /// `root` and its callees are structured, and belong to this request alone.
  ActivityAnalysis(func::FuncOp root, ArrayRef<Activity> arguments,
                   ArrayRef<Activity> results, SymbolTable &symbols);

  /// See RuleBuilder for these.
  Type tangentType(Value value) const;
  bool hasShadow(Value value) const;
  bool holdsFloatBits(Value value) const;
  bool ownsShadow(Value memory) const;
  bool freesShadow(Value memory) const;
  /// Whether, in some runs, the pointer's shadow is null or the pointer itself.
  bool mayLackShadow(Value memory) const;

  /// Whether the pointer may lead to memory whose shadow is a window.
  bool mayNeedWindow(Value memory) const;
  /// Whether the pointer leads to allocations whose shadows go when the request
  /// ends.
  bool isRetained(Value memory) const;
  bool frees(Operation *op) const { return freeing.contains(op); }

  /// Whether the op, or one inside it or called by it, meets active data.
  bool isInvolved(Operation *op) const { return involved.contains(op); }
  /// Whether the rule of the op builds its primal too.
  bool isDifferentiatedCall(Operation *op) const {
    return graph.callees.contains(op) || graph.customCalls.contains(op);
  }
  /// Whether nothing is known of the op. It is harmless unless it has a
  /// problem.
  bool isOpaque(Operation *op) const { return graph.opaqueOps.contains(op); }
  /// Whether the block is the arm of an indirect call that cannot be taken.
  bool isDormant(Block *block) const {
    return graph.dormantArms.contains(block);
  }

  Contents contents(Value memory, Type accessed) const;
  /// Numbers for the shadows that `memory` may lead to. All that the caller can
  /// see share the number zero, since they may be reached by several ways.
  /// Those that one thread of a parallel loop has to itself are negative.
  SmallVector<int32_t> shadowObjects(Value memory) const;
  /// Whether the word at `memory` may be a pointer that has a shadow.
  bool holdsShadowedPointer(Value memory) const;
  /// Fails if the block holds things that cannot be told apart at run time.
  FailureOr<BlockLayout> layout(Value target, Value source,
                                std::optional<int64_t> bytes) const;
  FailureOr<BlockLayout> layout(const Cell *target, const Cell *source,
                                int64_t bytes) const;
  /// Whether the shadow that `memory` leads to has its widths noted.
  bool isTagged(Value memory) const;

  /// Whether an active float may be stored at `memory` after `op`.
  bool mayReceiveFloat(Value memory, Operation *op) const;
  /// Whether `op` allocates memory whose shadow the caller never sees.
  bool allocatesHiddenShadow(Operation *op) const;
  /// Two const arguments, and a store of active data through the first that a
  /// load through the second would see if they were equal.
  SmallVector<std::tuple<Value, Value, Operation *>>
  constantsThatMustDiffer() const;

  const Problem *problem(Operation *op) const;
  /// The active data that the op meets, or null.
  const Cell *activeInput(Operation *op) const;
  /// Attaches the chain from an active input to `cell`.
  void explain(const Cell *cell, Diagnostic &diagnostic) const;

  const FlowGraph &getGraph() const { return graph; }

private:
  void seedArguments(ArrayRef<Activity> arguments);
  void assignShadows(ArrayRef<Activity> results);
  void findRetained();
  void findTagged();
  void findInvolvedOps();

  FlowGraph graph;
  DenseSet<Operation *> involved, freeing;
  DenseMap<Operation *, Problem> problems;
  DenseSet<const Object *> threadPrivate;
};

/// Reports each active value with its reasons, and what each shadowed object
/// holds.
void emitActivityRemarks(const ActivityAnalysis &analysis);

/// Adds slots for the floats that the types of the caller's records declare.
void declareMembers(FlowGraph &graph);

/// Sets `Cell::eitherWidth`, once objects have their shadows.
void findEitherWidths(FlowGraph &graph);

/// Finds the ops through which a derivative would be lost.
DenseMap<Operation *, Problem> findProblems(FlowGraph &graph,
                                            ArrayRef<Activity> results);

/// A slot with active data in what `cell` leads to, or null.
const Cell *reachableActiveData(const Cell &cell);
/// Whether the slot may hold an active float.
bool holdsActiveData(const Slot &slot);

/// Whether `value` is one of two bytes that are loaded and stored in each
/// other's place. Parts of adjoints cannot be added, but a swap only ever moves
/// them.
bool isSwappedByte(Value value);

/// The name that the user knows a function or global by.
StringRef sourceName(Operation *symbol);

} // namespace mlir::ad

#endif // AD_ANALYSIS_ACTIVITYANALYSIS_H
