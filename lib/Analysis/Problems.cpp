// Finds the places where a derivative would vanish unnoticed: unknown code that
// active data reaches, bits that return to a float, and memory without a shadow
// that is read back.

#include "Analysis/ActivityAnalysis.h"
#include "Analysis/Tables.h"
#include "Dialect/StageAttributes.h"
#include "Traces.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;

namespace {
class ProblemFinder {
public:
  explicit ProblemFinder(FlowGraph &graph)
      : graph(graph), traces(traceLosses(graph)) {}

  DenseMap<Operation *, Problem> run(ArrayRef<Activity> results) {
    for (const Edge &edge : graph.edges)
      check(edge);
    Operation *exit = graph.root.getBody().front().getTerminator();
    for (auto [result, activity] : llvm::zip(exit->getOperands(), results))
      if (isDifferentiated(activity))
        reportDropped(graph.cell(result));
    for (Operation *op : graph.opaqueOps)
      checkOpaque(op);
    for (Operation *op : graph.customCalls)
      checkActiveGlobals(op, "has a custom rule");
    return std::move(problems);
  }

private:
  void report(Operation *op, Problem problem) {
    auto [known, isNew] = problems.try_emplace(op, problem);
    if (!isNew && known->second.isWarning)
      known->second = std::move(problem);
  }

  void reportDropped(const Cell &cell) {
    Operation *store = cell.droppedBy;
    if (!store)
      return;
    const Cell *cause = nullptr;
    for (Value operand : store->getOperands())
      if (graph.cell(operand).varied)
        cause = &graph.cell(operand);
    report(store,
           {(Twine("active data ") + (cell.surelyDropped ? "is" : "may be") +
             " stored in memory that has no shadow (it is const, or unknown "
             "code leads to it), and what is read "
             "back feeds an active result; "
             "pass that memory as dup (enzyme_dup) with a shadow, or use "
             "stop-gradient (an inactive function) if no derivative is wanted")
                .str(),
            cause, nullptr, "", !cell.surelyDropped});
  }

  void reportScrambled(Operation *op, const Cell &bits) {
    report(op,
           {"mantissa bits of an active float return to a float through "
            "integer arithmetic, which has no derivative; compute the value "
            "with floating-point operations, or give this function a custom "
            "rule",
            bits.varied ? &bits : nullptr,
            bits.scrambledBy ? bits.scrambledBy : bits.reshapedBy,
            "the bits are changed here"});
  }

  /// Whether a narrow integer that comes from a float goes into one, and is not
  /// just another member of a union.
  static bool writesPartOfFloat(const Slot &own, const Cell &value) {
    bool isArray = !own.offsets.isExact() && own.offsets.stride <= value.size;
    // What is also given plain integers is a tag, a flag or a count.
    if (!isArray && llvm::any_of(own.overlapping, [&](Slot *other) {
          return other->cell.plainInteger && other->cell.size == value.size;
        }))
      return false;
    return llvm::any_of(own.overlapping, [&](Slot *other) {
      Kinds floats = other->activeFloats() &
                     (value.varied ? value.varied : Kinds{kinds::Floats});
      if (!floats || (floats & kinds::fitting(value.size)) ||
          value.size >= other->cell.size)
        return false;
      if (isArray)
        return value.varied != 0;
      bool startsInside = llvm::mod(own.offsets.phase - other->offsets.phase,
                                    other->cell.size) != 0;
      bool spansAll = own.offsets.isExact()
                          ? other->offsets.isExact() ||
                                other->offsets.stride == other->cell.size
                          : own.offsets.stride == other->offsets.stride;
      if (!startsInside || !spansAll)
        return false;
      // Where the float is only surmised, a copy of it has a first piece too.
      bool isSure = other->generation == 0 &&
                    other->offsets.stride == own.offsets.stride &&
                    other->cell.computedKinds &&
                    !(other->cell.kinds & kinds::Pointer);
      return isSure || !value.varied ||
             llvm::any_of(other->overlapping, [&](Slot *first) {
               return first->cell.size == value.size && first->cell.varied &&
                      first->cell.writtenAsInteger &&
                      !first->cell.plainInteger &&
                      first->offsets.stride == own.offsets.stride &&
                      first->offsets.phase == own.offsets.phase - value.size;
             });
    });
  }

  /// Whether a loop copies, one by one, bytes that hold a shadowed pointer.
  bool copiesPartOfAddress(const Edge &edge) {
    auto store = dyn_cast<LLVM::StoreOp>(edge.op);
    auto load =
        store ? store.getValue().getDefiningOp<LLVM::LoadOp>() : nullptr;
    if (!load || edge.from->size != 1 ||
        !isa<LoopLikeOpInterface>(store->getParentOp()))
      return false;
    bool found = false;
    forSlots(graph, graph.cell(load.getAddr()), edge.from->size,
             [&](Object &, Slot &own) {
               found |= own.offsets.stride == own.cell.size &&
                        llvm::any_of(own.overlapping, [](Slot *other) {
                          return reachableActiveData(other->cell) != nullptr;
                        });
             });
    return found;
  }

  /// Whether the stored integer may be computed from bytes of an active float,
  /// and not just from an integer of the caller's.
  bool mayBeEdit(const Edge &edge) {
    auto store = dyn_cast<LLVM::StoreOp>(edge.op);
    if (!store || edge.from->scrambled)
      return true;
    llvm::SetVector<Value> inputs;
    inputs.insert(store.getValue());
    for (size_t i = 0; i < inputs.size(); ++i) {
      Operation *op = inputs[i].getDefiningOp();
      if (auto load = dyn_cast_or_null<LLVM::LoadOp>(op)) {
        bool readsFloat = false;
        forSlots(graph, graph.cell(load.getAddr()), graph.cell(load).size,
                 [&](Object &, Slot &own) {
                   readsFloat |= writesPartOfFloat(own, graph.cell(load));
                 });
        if (readsFloat)
          return true;
      } else if (op && !op->getNumRegions()) {
        inputs.insert_range(op->getOperands());
      }
    }
    return false;
  }

  static bool hasTwoWidths(const Cell &value) {
    return value.isActive() && !value.isWord() &&
           (value.eitherWidth || !llvm::has_single_bit(value.floatKind()));
  }

  void reportTwoWidths(Operation *op, const Cell &value) {
    report(op, {"this value copies floats of more than one width, and their "
                "derivatives cannot be told apart; copy them under their own "
                "type, or with memcpy",
                &value});
  }

  void checkStore(const Edge &edge) {
    if (copiesPartOfAddress(edge))
      report(edge.op, {"a pointer to active memory is copied byte by byte; "
                       "copy it whole, or with memcpy"});
    const Cell &value = *edge.from;
    forSlots(graph, *edge.to, value.size, [&](Object &object, Slot &own) {
      if (object.origin == Origin::Duplicated)
        reportDropped(value);
      if (object.shadowed && hasTwoWidths(value))
        reportTwoWidths(edge.op, value);
      if (kinds::of(value.type) || !object.shadowed)
        return;
      if (isa<LLVM::StoreOp>(edge.op) && isSwappedByte(edge.op->getOperand(0)))
        return;
      if (!value.isActive() &&
          (value.varied ||
           (traces.derived.contains(&value) && mayBeEdit(edge))) &&
          writesPartOfFloat(own, value))
        report(
            edge.op,
            {"an active float is copied or changed in pieces smaller than "
             "itself (bytes or narrow integers); move it whole or with memcpy, "
             "and change its bits through an integer of its own size",
             value.varied ? &value : nullptr});
    });
  }

  void check(const Edge &edge) {
    switch (edge.kind) {
    case Edge::Convert:
      if (edge.from->scrambled ||
          (edge.from->punned && !traces.sometimesInteger.contains(edge.from)))
        reportScrambled(edge.op, *edge.from);
      return;
    case Edge::Copy:
      if (edge.from->unknownAddress && edge.from->addressLostBy)
        report(edge.op,
               {"the address of active memory is rebuilt by integer arithmetic "
                "that cannot be followed; keep it as a pointer, or only add "
                "offsets and tag bits to it",
                nullptr, edge.from->addressLostBy,
                "the address is taken apart here"});
      if (isFloatLike(edge.to->type) && hasTwoWidths(*edge.from))
        reportTwoWidths(edge.op, *edge.from);
      if (isFloatLike(edge.to->type) && !isFloatLike(edge.from->type) &&
          (edge.from->scrambled || edge.from->reshapedBy))
        reportScrambled(edge.op, *edge.from);
      return;
    case Edge::Load:
      if (isFloatLike(edge.to->type) && edge.to->scrambled)
        reportScrambled(edge.op, *edge.to);
      checkException(edge);
      return checkBytesForLibrary(edge);
    case Edge::Store:
      return checkStore(edge);
    case Edge::Free:
      return checkResize(edge);
    case Edge::CopyMemory:
      for (const Target &target : edge.to->targets)
        if (target.object->origin == Origin::Duplicated)
          for (const Slot &slot : target.object->slots)
            reportDropped(slot.cell);
      return;
    default:
      return;
    }
  }

  static bool isActiveWorkspace(const Target &target) {
    return target.object->origin == Origin::Workspace &&
           target.object->shadowed;
  }

  /// A window does not know how much of it a `realloc` has to move.
  void checkResize(const Edge &edge) {
    for (const Target &target : edge.to->targets)
      for (const Slot &slot : target.object->slots)
        if (edge.size && isActiveWorkspace(target) && slot.cell.isActive() &&
            graph.mayFollow(slot.cell.reason, edge.op))
          report(edge.op, {"a workspace that a global points to is resized "
                           "while it holds active data; resize it before it is "
                           "filled, or pass it as a dup argument",
                           &slot.cell});
  }

  /// A library that keeps bytes may hand them back, without their derivative.
  void checkBytesForLibrary(const Edge &edge) {
    if (!isa<CallOpInterface>(edge.op) || !edge.to->type.isInteger(8) ||
        edge.to->frozen)
      return;
    forSlots(graph, *edge.from, 1, [&](Object &, Slot &own) {
      for (Slot *other : own.overlapping)
        if (other->activeFloats() && !(other->cell.kinds & kinds::Pointer) &&
            (own.offsets == other->offsets ||
             (own.offsets.isExact() &&
              other->offsets.stride == other->cell.size &&
              own.offsets.phase == 0)))
          report(edge.op,
                 {"the bytes of an active float are handed to library code, "
                  "which does not carry their derivative; keep them in a "
                  "buffer of your own, or do this in an inactive function",
                  other->cell.varied ? &other->cell : nullptr});
    });
  }

  /// Paths that throw are not differentiated, so what they throw has no shadow.
  void checkException(const Edge &edge) {
    auto isCaught = [&](const Object *object) {
      while (object->parent)
        object = object->parent;
      return object->origin == Origin::Foreign &&
             llvm::any_of(object->site->getOperands(), [&](Value operand) {
               return llvm::any_of(
                   graph.cell(operand).targets, [](const Target &target) {
                     Operation *site = target.object->site;
                     return isa_and_nonnull<LLVM::ExtractValueOp>(site) &&
                            site->getOperand(0).getDefiningOp<InvokeOp>();
                   });
             });
    };
    if (edge.to->computedKinds && !edge.to->frozen &&
        llvm::any_of(edge.from->targets, [&](const Target &target) {
          return isCaught(target.object);
        }))
      report(edge.op, {"a float is read from a caught exception, which carries "
                       "no derivative; return the value instead, or catch the "
                       "exception in an inactive function"});
  }

  Operation *calleeOf(Operation *op) {
    auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
    return name ? graph.symbols.lookup(name.getAttr()) : nullptr;
  }

  std::string describeUnknown(Operation *op) {
    if (Operation *callee = calleeOf(op)) {
      auto hint = callee->getAttrOfType<StringAttr>(attr::bodyHint);
      return ("active data reaches '" + sourceName(callee) +
              "', which has no body here that can be differentiated; " +
              (hint ? hint.getValue() : "supply its body") +
              ", give it a custom rule, or mark it inactive")
          .str();
    }
    if (isa<CallOpInterface>(op))
      return "active data reaches an indirect call whose callee is none of the "
             "functions with a body here; define the callee in this module (or "
             "link with -flto), or call it through an inactive function";
    std::string name = op->getName().getStringRef().str();
    if (auto intrinsic = dyn_cast<LLVM::CallIntrinsicOp>(op))
      name = intrinsic.getIntrin();
    return "active data reaches '" + name +
           "', which has no derivative rule; rewrite it with other operations, "
           "move it into a function with a custom rule, or implement "
           "DifferentiableOpInterface for it";
  }

  void checkOpaque(Operation *op) {
    if (op->getParentOfType<func::FuncOp>()->hasAttr(attr::inactive))
      return;
    Operation *callee = calleeOf(op);
    if (callee && callee->hasAttr(attr::inactive))
      return;
    if (callee && callee->hasAttr(attr::returnsTwice))
      report(op, {("'" + sourceName(callee) +
                   "' may return twice, and the path of the second return is "
                   "not differentiated; call it outside the request, or report "
                   "the failure by a return value")
                      .str()});
    // What its regions use reaches it too.
    op->walk([&](Operation *user) {
      for (Value operand : user->getOperands()) {
        const Cell &cell = graph.cell(operand);
        const Cell *cause = cell.isActive() ? &cell : reachableActiveData(cell);
        if (cause)
          report(op, {describeUnknown(op), cause});
      }
      for (Value result : user->getResults())
        if (user != op && graph.cell(result).hasShadow())
          report(op, {describeUnknown(op)});
    });
    if (isa<CallOpInterface>(op) && !isMemoryEffectFree(op))
      checkActiveGlobals(op, "has no body here");
  }

  /// Code that we cannot see may name a global, or call back to one who does.
  void checkActiveGlobals(Operation *op, StringRef why) {
    bool callsBack = llvm::any_of(op->getOperands(), [&](Value operand) {
      return llvm::any_of(graph.cell(operand).targets,
                          [](const Target &target) {
                            return target.object->origin == Origin::Function;
                          });
    });
    Operation *callee = calleeOf(op);
    for (Object &object : graph.objects) {
      if (object.origin != Origin::Global || !object.shadowed)
        continue;
      auto global = dyn_cast<LLVM::GlobalOp>(object.site);
      bool hidden = object.site->hasAttr(attr::fileLocal) ||
                    object.site->hasAttr(attr::generated) ||
                    (global ? global.getLinkage() == LLVM::Linkage::Internal ||
                                  global.getLinkage() == LLVM::Linkage::Private
                            : cast<SymbolOpInterface>(object.site).isPrivate());
      if (hidden && !callsBack && !op->hasAttr(callsBackName))
        continue;
      report(op,
             {("'" + (callee ? sourceName(callee) : "the callee") + "' " + why +
               ", and may use the global '" + sourceName(object.site) +
               "', which holds active data; make the global static, or "
               "mark one of the two inactive")
                  .str(),
              nullptr, nullptr, "", graph.customCalls.contains(op)});
    }
  }

  FlowGraph &graph;
  DenseMap<Operation *, Problem> problems;
  Traces traces;
};
} // namespace

DenseMap<Operation *, Problem> ad::findProblems(FlowGraph &graph,
                                                ArrayRef<Activity> results) {
  return ProblemFinder(graph).run(results);
}
