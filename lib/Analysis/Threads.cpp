// What parallel loops mean to the analysis: which objects one thread has to
// itself, and which uses of threads cannot be differentiated.

#include "Analysis/Threads.h"
#include "Dialect/StageAttributes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// In how many parallel loops each op may run, as a bit per depth.
class Depths {
public:
  /// Stands for all greater depths too.
  static constexpr unsigned deepest = 1U << 8;

  explicit Depths(const FlowGraph &graph) {
    ofFunction[graph.root] = 1;
    bool isParallel = llvm::any_of(graph.functions, [](func::FuncOp function) {
      return function
          .walk([](Operation *op) {
            return op->hasAttr(attr::parallel) ? WalkResult::interrupt()
                                               : WalkResult::advance();
          })
          .wasInterrupted();
    });
    isSerial = !isParallel;
    for (bool changed = isParallel; changed;) {
      changed = false;
      for (auto [call, callee] : graph.callees) {
        unsigned added = of(call);
        unsigned &known = ofFunction[callee];
        changed |= (added & ~known) != 0;
        known |= added;
      }
    }
  }

  unsigned of(Operation *op) const {
    unsigned depths = ofFunction.lookup(op->getParentOfType<func::FuncOp>());
    for (Operation *above = op->getParentOp(); above;
         above = above->getParentOp())
      if (above->hasAttr(attr::parallel))
        depths = ((depths << 1) & (2 * deepest - 1)) | (depths & deepest);
    return depths;
  }

  bool isInParallel(Operation *op) const { return !isSerial && of(op) > 1; }

  bool isSerial;

private:
  DenseMap<Operation *, unsigned> ofFunction;
};
} // namespace

DenseSet<const Object *> ad::findPrivateObjects(const FlowGraph &graph) {
  Depths depths(graph);
  if (depths.isSerial)
    return {};
  DenseMap<const Object *, unsigned> depthOf;
  for (const Object &object : graph.objects)
    if (unsigned depth =
            object.isOwn() && !object.escapes ? depths.of(object.site) : 0;
        depth > 1 && depth < Depths::deepest && llvm::has_single_bit(depth))
      depthOf[&object] = depth;

  // A nested team shares the objects of the thread that started it.
  for (const Edge &edge : graph.edges)
    for (const Cell *cell : {edge.from, edge.to})
      for (const Target &target : cell ? cell->targets : ArrayRef<Target>())
        if (unsigned depth = depthOf.lookup(target.object);
            depth && depths.of(edge.op) >= 2 * depth)
          depthOf.erase(target.object);

  // Any other thread would have to find the address in shared memory.
  for (bool changed = true; changed;) {
    changed = false;
    for (const Object &holder : graph.objects)
      for (const Slot &slot : holder.slots)
        for (const Target &target : slot.cell.targets)
          if (depthOf.lookup(&holder) < depthOf.lookup(target.object))
            changed |= depthOf.erase(target.object);
  }
  return {llvm::from_range, llvm::make_first_range(depthOf)};
}

/// The construct that a call of this function stands for, if it runs code on
/// threads that we do not follow.
static StringRef foreignThreads(StringRef name) {
  return llvm::StringSwitch<StringRef>(name)
      .StartsWith("__kmpc_taskloop", "an OpenMP taskloop")
      .StartsWith("__kmpc_taskred", "an OpenMP task reduction")
      .StartsWith("__kmpc_omp_task", "an OpenMP task")
      .StartsWith("__kmpc_omp_target_task", "an OpenMP target task")
      .Case("__kmpc_fork_teams", "an OpenMP teams construct")
      .StartsWith("__tgt_target", "an OpenMP target region")
      .StartsWith("GOMP_", "a construct of GCC's OpenMP runtime")
      .Case("pthread_create", "a raw thread (pthread_create)")
      .Case("thrd_create", "a raw thread (thrd_create)")
      .StartsWith("_ZNSt6thread15_M_start_thread",
                  "a raw thread (std::thread or std::async)")
      .Default("");
}

/// The same, if it makes threads wait in a way that no sweep can replay.
static StringRef foreignWaiting(StringRef name) {
  return llvm::StringSwitch<StringRef>(name)
      .StartsWith("__kmpc_cancel", "OpenMP cancellation")
      .Case("__kmpc_copyprivate",
            "an OpenMP copyprivate clause outside its region's function")
      .Case("__kmpc_serialized_parallel",
            "a nested OpenMP region that the optimiser has inlined")
      .Default("");
}

static void checkCall(Operation *call, const FlowGraph &graph,
                      const Depths &depths,
                      DenseMap<Operation *, Problem> &problems) {
  auto name = call->getAttrOfType<FlatSymbolRefAttr>("callee");
  if (!name)
    return;
  if (StringRef what = foreignWaiting(name.getValue());
      !what.empty() && depths.isInParallel(call))
    problems[call] = {
        (what + " cannot be differentiated; write the region without it")
            .str()};

  StringRef what = foreignThreads(name.getValue());
  if (what.empty() ||
      call->getParentOfType<func::FuncOp>()->hasAttr(attr::inactive))
    return;
  // The code that it runs may name any global.
  auto global = llvm::find_if(graph.objects, [](const Object &object) {
    return object.origin == Object::Origin::Global && object.shadowed;
  });
  bool isReached = problems.contains(call);
  if (!isReached && global == graph.objects.end())
    return;
  std::string how = isReached ? "active data reaches "
                              : ("the global '" + sourceName(global->site) +
                                 "' holds active data, and so may reach ")
                                    .str();
  problems[call].message =
      (how + what +
       ", which cannot be differentiated; use an OpenMP parallel loop, or move "
       "it into a function that has a custom rule or is marked inactive")
          .str();
  problems[call].isWarning = false;
}

void ad::findThreadProblems(const FlowGraph &graph,
                            DenseMap<Operation *, Problem> &problems) {
  Depths depths(graph);
  for (Operation *op : graph.opaqueOps)
    checkCall(op, graph, depths, problems);
  if (depths.isSerial)
    return;

  // A request can only clear the shadow that its own thread has of these.
  DenseSet<const Object *> perThread;
  for (const Edge &edge : graph.edges)
    if (isa<LLVM::ThreadlocalAddressOp>(edge.op) &&
        depths.isInParallel(edge.op))
      for (const Target &target : edge.from->targets)
        if (target.object->shadowed)
          perThread.insert(target.object);
  for (const Edge &edge : graph.edges) {
    bool reads = edge.kind == Edge::Load || edge.kind == Edge::CopyMemory;
    if (!reads || !depths.isInParallel(edge.op))
      continue;
    for (const Target &target : edge.from->targets)
      if (perThread.contains(target.object))
        problems[edge.op] = {
            ("the threadprivate or thread-local variable '" +
             sourceName(target.object->site) +
             "' holds active data in a parallel region; declare it inside the "
             "region, or make it private")
                .str(),
            target.object->activeData};
  }
}
