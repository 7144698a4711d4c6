// What the ops of a request do to primal memory, by op and by object.

#ifndef AD_ANALYSIS_EFFECTS_H
#define AD_ANALYSIS_EFFECTS_H

#include "Analysis/ActivityAnalysis.h"

namespace mlir::ad {

struct Effect {
  enum Kind : uint8_t {
    Read,
    Write,
    /// Frees the memory, and does nothing else.
    Free,
    /// Asks the allocator about it, as `realloc` does.
    Resize,
    /// Code that we do not see may read all that the pointer leads to,
    Inspect,
    /// or write it too.
    Change,
  };
  Kind kind;
  Operation *op;
  const Cell *pointer;
  /// Of a read or a write; Offsets::limit if unknown.
  int64_t size = Offsets::limit;
};

class Effects {
public:
  /// `arguments` are the request's. Stores that it does not need are left out.
  Effects(const ActivityAnalysis &analysis, ArrayRef<Activity> arguments);

  ArrayRef<Effect> of(Operation *op) const;
  /// The effects whose own pointers may lead to the object.
  ArrayRef<Effect> on(const Object &object) const {
    return byObject[object.number];
  }
  /// The objects with a slot that may point to this one.
  ArrayRef<const Object *> holders(const Object &object) const {
    return byPointee[object.number];
  }
  /// What `op` allocates, or null.
  const Object *allocatedBy(Operation *op) const { return sites.lookup(op); }

  /// Whether the op may write memory that none of its operands leads to.
  bool writesAnywhere(Operation *op) const;
  /// Whether the op is a call of a function whose body we do not have, and
  /// which is not known to be arithmetic or an allocator.
  bool isLibraryCall(Operation *op) const;
  /// Whether it calls a known function that a runtime needs, but the program
  /// does not notice.
  bool isQuietCall(Operation *op) const;
  /// Whether a garbage collector frees the object, and can be told not to.
  bool isCollected(const Object &object) const;
  /// Whether the caller does not care what the object ends up holding.
  bool isUnwanted(const Object &object) const {
    return unwanted.contains(&object);
  }
  /// Whether the op stores a float there that nothing will read.
  bool isNeedless(Operation *op) const { return needless.contains(op); }
  /// Whether the object lasts until an op that we see, or its frame, ends it.
  bool hasKnownEnd(const Object &object) const;
  /// Whether it could be made to last as long as the tape.
  bool canLast(const Object &object) const;

  /// The ops that may run inside `owner`, in its callees too, outer ones first.
  llvm::SetVector<Operation *> opsUnder(Operation *owner) const;

  const ActivityAnalysis &analysis;
  const FlowGraph &graph;

  /// Whether code that we do not see is given the object's address. It may keep
  /// that, and use it or hand it back in any later call.
  bool isExposed(const Object &object) const {
    return exposed.contains(const_cast<Object *>(&object));
  }

private:
  void collect();
  void dropNeedlessStores();

  DenseMap<Operation *, SmallVector<Effect, 1>> byOp;
  std::vector<SmallVector<Effect, 0>> byObject;
  std::vector<SmallVector<const Object *, 1>> byPointee;
  DenseMap<Operation *, const Object *> sites;
  DenseSet<const Object *> unwanted;
  DenseSet<Operation *> needless;
  llvm::SetVector<Object *> exposed;
};

/// Adds the objects that `start` leads to, through any number of pointers.
void addReachable(ArrayRef<Target> start, llvm::SetVector<Object *> &found);

/// The address of a load or store that is neither volatile nor atomic, or null.
Value plainAddress(Operation *op);

} // namespace mlir::ad

#endif // AD_ANALYSIS_EFFECTS_H
