// Decides what becomes of each op of a checkpointed loop when its iteration
// runs again. Memory is of three kinds: the iteration's own; that of libraries,
// whose reads are logged and whose writes are not repeated; and the rest, which
// snapshots restore.

#include "Analysis/Iterations.h"
#include "Parallel/Ops.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/CastInterfaces.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

constexpr StringLiteral survives =
    "this memory is allocated or freed in the loop, and outlives an iteration; "
    "allocate it before the loop, and swap or overwrite it";
constexpr StringLiteral unseen =
    "a function without a body may change this memory while the loop runs; "
    "move that call out of the loop, or give it a body";
constexpr StringLiteral unmeasured =
    "snapshots cannot tell which memory this touches; write it as a plain loop";
constexpr StringLiteral unrepeatable =
    "threads, messages, custom rules and handlers of exceptions cannot be run "
    "again; ask for checkpoints in a loop without them";
constexpr StringLiteral cannotLast =
    "its memory cannot be kept until the reverse sweep, because it is resized, "
    "or freed in a way that cannot wait; let the caller own that memory";

namespace {
class Classifier {
public:
  Classifier(Reruns &result, Iterations &iterations, const Reloads &reloads)
      : result(result), iterations(iterations), effects(iterations.effects),
        reloads(reloads) {}

  void run() {
    findLibraryMemory();
    for (Operation *op : iterations.ops)
      if (!result.obstacle)
        classify(op);
    for (size_t i = 0; i < restored.size(); ++i)
      keep(*restored[i]);
  }

private:
  void refuse(Operation *op, StringRef reason) {
    if (!result.obstacle)
      std::tie(result.obstacle, result.reason) = std::pair(op, reason);
  }

  void keep(const Object &object) {
    if (effects.isCollected(object) &&
        effects.analysis.isInvolved(
            object.site->getParentOfType<func::FuncOp>())) {
      result.collected.push_back(object.site);
      // It may be a mere part of a block that the collector knows.
      for (const Object *holder : effects.holders(object))
        if (effects.isCollected(*holder))
          restored.insert(holder);
    } else if (object.isOwn()) {
      result.lasting.push_back(static_cast<int32_t>(object.number));
      // A block that nothing frees lasts as it is.
      if (!effects.canLast(object) &&
          (effects.isCollected(object) || object.origin != Origin::Heap ||
           isEnded(object)))
        refuse(object.site, cannotLast);
    } else if (isEnded(object)) {
      refuse(iterations.loop, cannotLast);
    }
  }

  bool isEnded(const Object &object) const {
    return llvm::any_of(effects.on(object), [](const Effect &effect) {
      return effect.kind == Effect::Free || effect.kind == Effect::Resize;
    });
  }

  /// Whether the op itself reaches outside the program's own memory.
  bool isExternal(Operation *op) const {
    if (op->getNumRegions() == 0 && effects.graph.opaqueOps.contains(op))
      return !isMemoryEffectFree(op);
    if (isa<LLVM::LoadOp, LLVM::StoreOp>(op))
      return !plainAddress(op);
    return effects.isLibraryCall(op) ||
           isa<LLVM::AtomicRMWOp, LLVM::AtomicCmpXchgOp, LLVM::InlineAsmOp>(op);
  }

  bool isLibrary(Object *object) const {
    return library.contains(object) ||
           (!object->readOnly && object->origin == Origin::Foreign) ||
           (hasUnseenWrites && !object->isOwn() && !object->shadowed &&
            !object->readOnly && !object->unaliased);
  }

  void findLibraryMemory() {
    for (Operation *op : iterations.ops)
      hasUnseenWrites |= effects.writesAnywhere(op);
    // An access that is not repeated is not for any of its objects.
    for (size_t known = ~size_t{0}; known != library.size();) {
      known = library.size();
      for (Operation *op : iterations.ops)
        for (const Effect &effect : effects.of(op)) {
          ArrayRef<Target> targets = effect.pointer->targets;
          if (effect.kind == Effect::Change)
            addReachable(targets, library);
          else if (effect.kind != Effect::Read &&
                   effect.kind < Effect::Inspect &&
                   (isExternal(op) || touchesLibrary(effect)))
            for (const Target &target : targets)
              library.insert(target.object);
        }
    }
  }

  bool touchesLibrary(const Effect &effect) const {
    return llvm::any_of(effect.pointer->targets, [&](const Target &target) {
      return isLibrary(target.object);
    });
  }

  bool isInInnerLoop(Operation *op) const {
    Operation *above = op->getParentOp();
    while (!isa<scf::ForOp, scf::WhileOp, func::FuncOp>(above))
      above = above->getParentOp();
    return above != iterations.loop && !isa<func::FuncOp>(above);
  }

  void recall(Operation *op) {
    result.ops[op] = Rerun::Recall;
    for (const Effect &effect : effects.of(op))
      for (const Target &target : effect.pointer->targets)
        if (target.object->shadowed && effect.kind != Effect::Inspect)
          refuse(op, isExternal(op) && effect.kind != Effect::Change
                         ? unmeasured
                         : unseen);
    for (Value value : op->getResults()) {
      // A log of whole arrays would be larger than the tape.
      if (isa<ShapedType>(value.getType()) ||
          (isFloatLike(value.getType()) && plainAddress(op) &&
           isInInnerLoop(op)))
        refuse(op, unseen);
      if (const Cell *cell = effects.graph.find(value))
        for (const Target &target : cell->targets)
          if (target.object->shadowed ||
              (iterations.isLocal(*target.object) && !isLibrary(target.object)))
            refuse(op, unmeasured);
    }
  }

  void classifyAccess(Operation *op) {
    bool hasLocal = false, hasOuter = false;
    for (const Effect &effect : effects.of(op)) {
      bool isLocal = false, isOuter = effect.pointer->targets.empty();
      for (const Target &target : effect.pointer->targets) {
        const Object &object = *target.object;
        if (iterations.isLocal(object)) {
          isLocal = true;
        } else if (!object.readOnly && object.origin != Origin::Function) {
          isOuter = true;
          restored.insert(&object);
        }
      }
      if (isOuter && (isLocal || effect.kind > Effect::Write))
        refuse(op, survives);
      hasLocal |= isLocal;
      hasOuter |= isOuter;
    }
    Value address = op->getNumResults() ? plainAddress(op) : Value();
    if (!hasOuter || (address && reloads.isUnchanged(op, address) &&
                      !isWrittenInLoop(*effects.of(op).front().pointer)))
      result.ops[op] = Rerun::Repeat;
    else if (!hasLocal)
      result.ops[op] = Rerun::Restore;
    else
      result.ops[op] =
          isLocalTarget(op) ? Rerun::RestoreSource : Rerun::RestoreTarget;
    if (hasOuter && hasLocal &&
        !isa<LLVM::MemcpyOp, LLVM::MemmoveOp, memref::CopyOp>(op))
      refuse(op, unmeasured);
  }

  bool isLocalTarget(Operation *copy) const {
    return llvm::any_of(effects.of(copy).back().pointer->targets,
                        [&](const Target &target) {
                          return iterations.isLocal(*target.object);
                        });
  }

  bool isWrittenInLoop(const Cell &pointer) const {
    return llvm::any_of(pointer.targets, [&](const Target &target) {
      return llvm::any_of(effects.on(*target.object), [&](const Effect &each) {
        return each.kind == Effect::Write && iterations.ops.contains(each.op);
      });
    });
  }

  void classify(Operation *op) {
    auto invoke = dyn_cast<InvokeOp>(op);
    if (isParallel(op) || op->hasAttr(attr::linearizes) ||
        effects.graph.customCalls.contains(op) ||
        (invoke && invoke.getCatches()))
      return refuse(op, unrepeatable);
    ArrayRef<Effect> own = effects.of(op);
    const Object *made = effects.allocatedBy(op);
    if (made && made->origin == Origin::Heap &&
        library.contains(const_cast<Object *>(made)) && own.empty())
      return recall(op);
    if (made && !iterations.isLocal(*made))
      return refuse(op, survives);
    auto isLibraryAccess = [&](const Effect &each) {
      return touchesLibrary(each);
    };
    if (!isExternal(op) && llvm::none_of(own, isLibraryAccess)) {
      if (!own.empty())
        classifyAccess(op);
      return;
    }
    // What it writes has become the library's, unless it reads from there.
    for (const Effect &effect : own)
      if (effect.kind == Effect::Write && !touchesLibrary(effect))
        refuse(op, unseen);
    recall(op);
  }

  Reruns &result;
  Iterations &iterations;
  const Effects &effects;
  const Reloads &reloads;
  bool hasUnseenWrites = false;
  llvm::SetVector<Object *> library;
  llvm::SetVector<const Object *> restored;
};
} // namespace

Reruns::Reruns(Iterations &iterations, const Reloads &reloads) {
  Classifier(*this, iterations, reloads).run();
}
