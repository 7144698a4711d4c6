// The planning stage: decides what each sweep stores, and lays that out.

#include "../Explain/Explainer.h"
#include "../Loops/Loops.h"
#include "Driver.h"
#include "MinimumCut.h"
#include "SharedLoads.h"
#include "TapePlan.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SetVector.h"

#include <deque>

using namespace mlir;
using namespace mlir::ad;
using Form = BlockPlan::Form;

/// Beyond these numbers, residuals travel in a record and not as results.
constexpr size_t maxFlatResiduals = 8, maxRootResiduals = 256;
/// With more than this, a link in each record costs little.
constexpr size_t maxSegmentResiduals = 4;
/// More streams than this defeat the prefetcher.
constexpr size_t maxColumns = 8;

static void eraseDeadOps(func::FuncOp function) {
  function.getBody().walk<WalkOrder::PostOrder, ReverseIterator>(
      [](Operation *op) {
        if (isOpTriviallyDead(op))
          op->erase();
      });
}

int64_t ad::scopeOf(Operation *op) {
  if (auto replay = dyn_cast<ReplayOp>(op))
    return static_cast<int64_t>(replay.getScope());
  return getCount(op, attr::scope);
}

/// The values that depend on the shadows that the function is given.
static DenseSet<Value> derivedFromShadows(func::FuncOp function) {
  llvm::SetVector<Value> derived;
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), attr::shadow))
      derived.insert(argument);
  for (size_t i = 0; i < derived.size(); ++i)
    for (Operation *user : derived[i].getUsers()) {
      if (user->hasTrait<OpTrait::IsTerminator>())
        user = user->getParentOp();
      if (isa<func::FuncOp>(user))
        continue;
      SmallVector<Value> reached(user->getResults());
      for (Region &region : user->getRegions())
        llvm::append_range(reached, region.getArguments());
      for (Value value : reached)
        if (!isFloatLike(value.getType()) &&
            (user->getNumRegions() == 0 || isMemoryType(value.getType())))
          derived.insert(value);
    }
  return {derived.begin(), derived.end()};
}

namespace {
class Planner {
public:
  Planner(SymbolTable &symbols, bool isSplit, bool isOutermost,
          bool tapeEverything)
      : symbols(symbols), isSplit(isSplit), isOutermost(isOutermost),
        tapeEverything(tapeEverything) {}

  FailureOr<PlannedSweeps>
  run(func::FuncOp primal, func::FuncOp tangent, func::FuncOp adjoint,
      bool isStep,
      function_ref<void(const std::deque<FunctionPlan> &)> inspect) {
    FunctionPlan &root = discover(primal, tangent, adjoint);
    if (hasOpaqueCall)
      for (FunctionPlan &plan : plans)
        plan.tangent = nullptr;
    // What a recursive callee wants passed is not known at the first try.
    for (bool changed = true; changed;) {
      changed = false;
      for (FunctionPlan *plan : calleesFirst)
        changed |= cut(*plan) && plan->isRecursive;
    }
    for (FunctionPlan *plan : findPlansWithResiduals())
      if (plan->isRecursive)
        plan->exports[plan->primal] = {pointerType()};
    for (FunctionPlan *plan : calleesFirst)
      if (failed(layOutFunction(*plan, plan == &root)))
        return failure();
    inspect(plans);

    for (FunctionPlan &plan : plans)
      for (func::FuncOp linear : plan.linearSweeps())
        emitTapeReads(plan, linear);
    bool interchanges = !tapeEverything && isOutermost &&
                        llvm::none_of(plans, [](const FunctionPlan &plan) {
                          return plan.isRecursive;
                        });
    for (FunctionPlan &plan : plans) {
      emitTapeWrites(plan);
      eraseDeadOps(plan.primal);
      if (interchanges)
        interchangeLoops(plan.primal);
      addAliasFacts(plan.primal, false, isStep);
      if (!tapeEverything) {
        if (isOutermost)
          hoistShadowChecks(plan.adjoint);
        if (interchanges)
          interchangeLoops(plan.adjoint);
        shortenChains(plan.adjoint, isOutermost);
        versionInnerLoops(plan.adjoint, isOutermost, /*isPrimal=*/false);
      }
      if (!tapeEverything && isOutermost) {
        sumFixedPlaces(plan.adjoint);
        tryPlainProducts(plan, isStep && &plan == &root);
      }
      for (func::FuncOp linear : plan.linearSweeps())
        addAliasFacts(linear, true, isStep);
    }
    return PlannedSweeps{
        root.primal,  root.tangent,
        root.adjoint, static_cast<unsigned>(root.exports[root.primal].size()),
        root.passed,  recordsShadows};
  }

  /// Adds the objects that the linear sweeps now read again.
  void addReloaded(SmallVectorImpl<int32_t> &objects) const {
    for (const FunctionPlan &plan : plans)
      func::FuncOp(plan.adjoint).walk([&](Operation *op) {
        if (auto own = op->getAttrOfType<DenseI32ArrayAttr>(attr::lasting))
          llvm::append_range(objects, own.asArrayRef());
      });
  }

private:
  Type pointerType() {
    return LLVM::LLVMPointerType::get(symbols.getOp()->getContext());
  }

  /// Those that store a value or a loop's count, or call one that does.
  llvm::SetVector<FunctionPlan *> findPlansWithResiduals() {
    llvm::SetVector<FunctionPlan *> found;
    DenseMap<FunctionPlan *, SmallVector<FunctionPlan *, 1>> callers;
    for (FunctionPlan &plan : plans) {
      if (!plan.stored.empty() ||
          llvm::any_of(llvm::make_second_range(plan.scopes),
                       llvm::IsaPred<scf::WhileOp>))
        found.insert(&plan);
      for (FunctionPlan *callee : llvm::make_second_range(plan.callees))
        callers[callee].push_back(&plan);
    }
    for (size_t i = 0; i < found.size(); ++i)
      found.insert_range(callers[found[i]]);
    return found;
  }

  /// The calls of a plan that are yet to be followed, last first: each with the
  /// callees of the tangent and the adjoint sweep.
  using Calls =
      SmallVector<std::pair<func::CallOp, std::array<func::FuncOp, 2>>, 1>;

  /// Walks the call graph depth first, without using the stack.
  FunctionPlan &discover(func::FuncOp primal, func::FuncOp tangent,
                         func::FuncOp adjoint) {
    SmallVector<std::pair<FunctionPlan *, Calls>, 0> path;
    auto enter = [&](func::FuncOp function,
                     std::array<func::FuncOp, 2> linear) {
      FunctionPlan *&plan = planOf[function];
      if (plan) {
        plan->isRecursive |= !finished.contains(plan);
      } else {
        plan = &plans.emplace_back(function, linear[0], linear[1]);
        path.emplace_back(plan, survey(*plan));
      }
      return plan;
    };
    FunctionPlan *root = enter(primal, {tangent, adjoint});
    while (!path.empty()) {
      FunctionPlan *plan = path.back().first;
      if (path.back().second.empty()) {
        finished.insert(plan);
        calleesFirst.push_back(plan);
        path.pop_back();
        continue;
      }
      auto [call, linear] = path.back().second.pop_back_val();
      plan->callees[call] =
          enter(symbols.lookup<func::FuncOp>(call.getCallee()), linear);
    }
    return *root;
  }

  /// Finds the slots and scopes of a function.
  Calls survey(FunctionPlan &plan) {
    // Per scope, the callees of the tangent and the adjoint sweep.
    std::map<int64_t, std::array<func::FuncOp, 2>> used;
    for (func::FuncOp linear : plan.linearSweeps()) {
      eraseDeadOps(linear);
      linear.walk([&](Operation *op) {
        hasOpaqueCall |= isa<RuleCallOp>(op);
        if (int64_t scope = scopeOf(op)) {
          func::FuncOp &callee = used[scope][linear == plan.adjoint];
          if (auto call = dyn_cast<func::CallOp>(op))
            callee = symbols.lookup<func::FuncOp>(call.getCallee());
        }
      });
    }
    plan.primal.walk([&](Operation *op) {
      if (auto write = dyn_cast<TapeWriteOp>(op)) {
        plan.slots[static_cast<int64_t>(write.getSlot())] = write.getValue();
        write.erase();
      } else if (used.contains(scopeOf(op))) {
        plan.scopes[scopeOf(op)] = op;
      }
    });
    Calls calls;
    for (auto [scope, linear] : llvm::reverse(used))
      if (auto call = dyn_cast_or_null<func::CallOp>(plan.scopes.lookup(scope)))
        calls.emplace_back(call, linear);
    return calls;
  }

  /// Gives tables to the loads that a cut would store if they had one.
  static void shareLoads(FunctionPlan &plan, MutableArrayRef<Value> needed,
                         CutOptions options) {
    std::vector<LoadTable> tables = findLoadTables(plan.primal);
    for (const LoadTable &table : tables)
      if (!options.avoided.contains(table.load->getResult(0)))
        options.shared[table.load->getResult(0)] = table.saved;
    if (options.shared.empty())
      return;
    DenseSet<Value> stored = chooseStoredValues(needed, options);
    IRMapping copies;
    for (const LoadTable &table : llvm::reverse(tables))
      if (Value value = table.load->getResult(0);
          stored.contains(value) && options.shared.contains(value))
        copies.map(value, buildLoadTable(table, plan.primal.getArgument(0)));
    for (Value &value : needed)
      value = copies.lookupOrDefault(value);
    for (Value &value : llvm::make_second_range(plan.slots))
      value = copies.lookupOrDefault(value);
  }

  /// Returns whether the function now wants more of its arguments.
  bool cut(FunctionPlan &plan) {
    SmallVector<Value> needed;
    for (func::FuncOp linear : plan.linearSweeps())
      linear.walk([&](Operation *op) {
        if (auto read = dyn_cast<TapeReadOp>(op))
          needed.push_back(
              plan.slots.lookup(static_cast<int64_t>(read.getSlot())));
        Operation *primal = plan.scopes.lookup(scopeOf(op));
        if (auto loop = dyn_cast_or_null<scf::ForOp>(primal))
          needed.append(
              {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
        if (const FunctionPlan *callee = plan.callees.lookup(primal))
          for (unsigned argument : callee->passed)
            needed.push_back(primal->getOperand(argument));
      });

    CutOptions options;
    options.tapeEverything = tapeEverything;
    for (unsigned argument : plan.passed)
      options.available.insert(plan.primal.getArgument(argument));
    // The second half of split mode may bring other shadows.
    if (isSplit)
      options.avoided = derivedFromShadows(plan.primal);
    if (!tapeEverything && !std::exchange(plan.hasTables, true))
      shareLoads(plan, needed, options);
    plan.stored = chooseStoredValues(needed, options);

    size_t before = plan.passed.size();
    plan.passed.clear();
    for (BlockArgument argument : plan.primal.getArguments())
      if (plan.stored.erase(argument) || options.available.contains(argument))
        plan.passed.push_back(argument.getArgNumber());
    recordsShadows |= llvm::any_of(plan.stored, [&](Value value) {
      return options.avoided.contains(value);
    });
    return plan.passed.size() != before;
  }

  LogicalResult collectResiduals(FunctionPlan &plan, Block &block) {
    SmallVector<Residual> residuals;
    auto addStored = [&](ValueRange values) {
      for (Value value : values)
        if (plan.stored.contains(value))
          residuals.push_back({value.getType(), value});
    };
    addStored(block.getArguments());
    for (Operation &op : block) {
      addStored(op.getResults());
      if (plan.scopes.lookup(scopeOf(&op)) != &op)
        continue;
      if (failed(layOutScope(plan, &op)))
        return failure();
      for (auto [index, type] : llvm::enumerate(plan.exports[&op]))
        residuals.push_back({type, {}, &op, static_cast<unsigned>(index)});
    }
    plan.blocks[&block].residuals = std::move(residuals);
    return success();
  }

  /// Gives the block its records, and returns the types that it exports.
  FailureOr<SmallVector<Type>> shape(BlockPlan &block, Form form,
                                     Operation *at) {
    block.form = form;
    SmallVector<Type> types(block.links, pointerType());
    for (const Residual &residual : block.residuals)
      types.push_back(residual.type);
    if (form == Form::Flat)
      return types;
    size_t count = form == Form::Columns ? types.size() : !types.empty();
    for (size_t i : llvm::seq(count)) {
      FailureOr<TapeRecord> record = TapeRecord::get(
          form == Form::Columns ? ArrayRef(types[i]) : ArrayRef(types), at);
      if (failed(record))
        return failure();
      block.records.push_back(*record);
    }
    if (form != Form::Linked && form != Form::Segments)
      return SmallVector<Type>(count, pointerType());
    SmallVector<Type> exports{IntegerType::get(at->getContext(), 64)};
    exports.append(form == Form::Segments ? 2 : block.links, pointerType());
    return exports;
  }

  bool isOnePointer(const BlockPlan &block) {
    return block.residuals.size() == 1 &&
           block.residuals[0].type == pointerType();
  }

  static bool hasTensors(const BlockPlan &block) {
    return llvm::any_of(block.residuals, [](const Residual &residual) {
      return isa<TensorType>(residual.type);
    });
  }

  static bool allocatesNothing(Operation *loop, const BlockPlan &block) {
    return llvm::all_of(block.residuals,
                        [](const Residual &residual) {
                          return residual.type.isIntOrIndexOrFloat() ||
                                 residual.value;
                        }) &&
           !hasTensors(block) &&
           !loop->walk([](Operation *op) {
                  return isa<TapeAllocOp, TapeDeferOp, TapeRewindOp,
                             func::CallOp>(op)
                             ? WalkResult::interrupt()
                             : WalkResult::advance();
                })
                .wasInterrupted();
  }

  Form chooseForm(const FunctionPlan &plan, Operation *op, BlockPlan &block) {
    size_t count = block.residuals.size();
    if (isa<scf::WhileOp>(op)) {
      if (isOutermost && !plan.tangent && count > 0 &&
          count <= maxSegmentResiduals && allocatesNothing(op, block))
        return Form::Segments;
      block.links = count == 0 ? 0 : plan.tangent ? 2 : 1;
      return Form::Linked;
    }
    if (isa<scf::ForOp>(op)) {
      bool isInnermost =
          llvm::none_of(op->getRegion(0).getOps(),
                        llvm::IsaPred<scf::ForOp, scf::WhileOp, func::CallOp>);
      return isInnermost && count <= maxColumns ? Form::Columns : Form::Packed;
    }
    // The other arm would have to make up a tensor.
    if (hasTensors(block))
      return Form::Packed;
    // The leaves of a recursion should not pay for the records of its forks.
    if (plan.isRecursive && !op->getParentOfType<scf::ForOp>())
      return count == 0 || isOnePointer(block) ? Form::Flat : Form::Packed;
    return count <= maxFlatResiduals ? Form::Flat : Form::Packed;
  }

  LogicalResult layOutScope(FunctionPlan &plan, Operation *op) {
    if (FunctionPlan *callee = plan.callees.lookup(op)) {
      SmallVector<Type> types = callee->exports[callee->primal];
      plan.exports[op] = std::move(types);
      return success();
    }
    // Only one arm runs, so the arms share exports of equal type. Pointers stay
    // apart if an outer derivative could take their records for one.
    SmallVector<Type> exports;
    for (Region &region :
         op->getRegions().take_front(isa<scf::IfOp>(op) ? 2 : 1)) {
      if (region.empty())
        continue;
      if (failed(collectResiduals(plan, region.front())))
        return failure();
      BlockPlan &block = plan.blocks[&region.front()];
      FailureOr<SmallVector<Type>> types =
          shape(block, chooseForm(plan, op, block), op);
      if (failed(types))
        return failure();
      for (Type type : *types) {
        unsigned index =
            isMemoryType(type) && !isOutermost ? exports.size() : 0;
        while (index < exports.size() &&
               (exports[index] != type ||
                llvm::is_contained(block.exports, index)))
          ++index;
        if (index == exports.size())
          exports.push_back(type);
        block.exports.push_back(index);
      }
    }
    plan.exports[op] = std::move(exports);
    return success();
  }

  LogicalResult layOutFunction(FunctionPlan &plan, bool isRoot) {
    if (failed(collectResiduals(plan, plan.primal.front())))
      return failure();
    BlockPlan &block = plan.blocks[&plan.primal.front()];
    bool flat = plan.isRecursive
                    ? isOnePointer(block) || block.residuals.empty()
                    : hasTensors(block) ||
                          block.residuals.size() <=
                              (isRoot ? maxRootResiduals : maxFlatResiduals);
    FailureOr<SmallVector<Type>> types =
        shape(block, flat ? Form::Flat : Form::Packed, plan.primal);
    if (failed(types))
      return failure();
    block.exports = llvm::to_vector(llvm::seq<unsigned>(types->size()));
    if (!plan.isRecursive)
      plan.exports[plan.primal] = *types;
    return success();
  }

  SymbolTable &symbols;
  /// No other request will differentiate an outermost one's sweeps.
  bool isSplit, isOutermost, tapeEverything;
  bool hasOpaqueCall = false, recordsShadows = false;
  std::deque<FunctionPlan> plans;
  DenseMap<Operation *, FunctionPlan *> planOf;
  DenseSet<FunctionPlan *> finished;
  SmallVector<FunctionPlan *> calleesFirst;
};
} // namespace

static FailureOr<PlannedSweeps> plan(const Request &request,
                                     bool tapeEverything, SymbolTable &symbols,
                                     Explainer *explainer) {
  func::FuncOp primal = request.function(attr::primalSweep, symbols);
  func::FuncOp tangent = request.function(attr::tangentSweep, symbols);
  func::FuncOp adjoint = request.function(attr::adjointSweep, symbols);
  if (tangent)
    relaxZeroGuards(tangent, false, symbols);
  relaxZeroGuards(adjoint, true, symbols);

  bool isSplit = request.mode == Request::Mode::Split;
  bool isOutermost = !request.op->hasAttr(nestedMark);
  SmallVector<int32_t> reloaded;
  auto planPart = [&](func::FuncOp first, func::FuncOp forwards,
                      func::FuncOp backwards) {
    Planner planner(symbols, isSplit, isOutermost, tapeEverything);
    FailureOr<PlannedSweeps> sweeps =
        planner.run(first, forwards, backwards, first != primal,
                    [&](const std::deque<FunctionPlan> &plans) {
                      if (explainer)
                        explainer->noteTape(request.op, plans, first == primal);
                    });
    planner.addReloaded(reloaded);
    return sweeps;
  };
  auto planOutlined = [&](const Outlined &part) {
    return planPart(part.primal, nullptr, part.adjoint);
  };
  auto note = [&](Location loop, StringRef fate) {
    if (explainer)
      explainer->noteLoop(request.op, loop, fate);
  };
  LoopPlanner loops{symbols, planOutlined, note};
  FailureOr<bool> isFused = false;
  if (!isSplit && failed(checkpointLoops(primal, adjoint, loops)))
    return failure();
  if (!isSplit && !tapeEverything && isOutermost)
    repeatRecurrences(primal, adjoint);
  if (!isSplit && !tapeEverything)
    isFused = fuseLoops(primal, adjoint, loops);
  if (failed(isFused))
    return failure();
  FailureOr<PlannedSweeps> sweeps = planPart(primal, tangent, adjoint);
  if (failed(sweeps))
    return failure();
  sweeps->takesSeeds = *isFused;
  if (*isFused && isOutermost) {
    hoistShadowChecks(primal);
    versionInnerLoops(primal, isOutermost, /*isPrimal=*/true);
    sumFixedPlaces(primal);
  }
  makeLast(primal, reloaded, symbols);
  return sweeps;
}

LogicalResult ad::planTapes(ModuleOp module, bool tapeEverything) {
  return planTapes(module, tapeEverything, nullptr);
}

LogicalResult ad::planTapes(ModuleOp module, bool tapeEverything,
                            Explainer *explainer) {
  SymbolTable symbols(module);
  DenseMap<Operation *, PlannedSweeps> made;

  for (const Request &request : Request::collect(module, attr::adjointSweep)) {
    func::FuncOp primal = request.function(attr::primalSweep, symbols);
    func::FuncOp adjoint = request.function(attr::adjointSweep, symbols);
    if (!primal || !adjoint)
      return request.op->emitError("a sweep of this request is missing");
    if (!made.contains(primal)) {
      FailureOr<PlannedSweeps> sweeps =
          plan(request, tapeEverything, symbols, explainer);
      if (failed(sweeps))
        return failure();
      made[primal] = *sweeps;
    }
    if (failed(replaceTapedRequest(request, made[primal], symbols)))
      return failure();
  }
  eraseUnusedFunctions(module);
  return success();
}
