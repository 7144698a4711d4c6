// Replaces a checkpointed loop, and its adjoint, with loops that follow the
// schedule of Runtime/Runtime.c. Both call a *segment*: the loop, cut down to a
// given range of its iterations.

#include "../Parallel/Calls.h"
#include "../Passes/TapePlan.h"
#include "Loops.h"
#include "Versions.h"

using namespace mlir;
using namespace mlir::ad;
using Predicate = arith::CmpIPredicate;

constexpr char runtimeSource[] = {
#include "LoopsRuntime.inc"
    0};

// What `__ad_loop_next` gives, and the offsets of the fields of its `Loop`.
constexpr int64_t finishOrder = 0, advanceOrder = 1;
constexpr int64_t firstField = 0, countField = 8, tapeField = 16;

void ad::warnOfWholeTape(Location marker, Operation *op, const Twine &reason) {
  InFlightDiagnostic warning =
      emitWarning(op ? op->getLoc() : marker)
      << "a loop that asks for checkpoints is taped whole: " << reason;
  if (op)
    warning.attachNote(marker) << "the checkpoints are asked for here";
}

template <typename... Ranges>
static SmallVector<Value> join(Ranges &&...ranges) {
  SmallVector<Value> all;
  (llvm::append_range(all, ValueRange(ranges)), ...);
  return all;
}

/// `do { values = body(values) } while (condition)`, where `body` returns the
/// condition first.
static ValueRange buildLoop(Emitter &b, ValueRange inits,
                            function_ref<SmallVector<Value>(ValueRange)> body) {
  OpBuilder::InsertionGuard keep(b);
  auto loop = scf::WhileOp::create(b, inits.getTypes(), inits);
  SmallVector<Location> places(inits.size(), b.getLoc());
  SmallVector<Value> next =
      body(b.createBlock(&loop.getBefore(), {}, inits.getTypes(), places)
               ->getArguments());
  scf::ConditionOp::create(b, next.front(), ArrayRef(next).drop_front());
  scf::YieldOp::create(
      b, b.createBlock(&loop.getAfter(), {}, inits.getTypes(), places)
             ->getArguments());
  return loop.getResults();
}

namespace {
class Checkpointer {
public:
  Checkpointer(SweepPair &pair, Operation *loop, ReplayOp replay,
               const LoopPlanner &planner, parallel::Helpers &helpers)
      : pair(pair), loop(loop), replay(replay), planner(planner),
        helpers(helpers), forward(loop), backward(replay) {}

  LogicalResult run() {
    FailureOr<TapeRecord> layout =
        TapeRecord::get(loop->getResultTypes(), loop);
    if (failed(layout))
      return failure();
    carried = *layout;
    planner.note(loop->getLoc(), "is run again from checkpoints");
    size_t count = loop->getNumResults();
    SmallVector<Value> inits(loop->getOperands().take_back(count));
    SmallVector<Value> seeds(replay.getInits());
    // These stand for the results until the loops that give them are built.
    auto results = UnrealizedConversionCastOp::create(
        forward, loop->getResultTypes(), ValueRange());
    auto adjoints = UnrealizedConversionCastOp::create(
        backward, replay.getResultTypes(), ValueRange());
    loop->replaceAllUsesWith(results);
    replay->replaceAllUsesWith(adjoints);
    forward.setInsertionPoint(results);
    backward.setInsertionPoint(adjoints);

    outlineSegment();
    func::FuncOp first = copyWithoutTape(), again = copyWithoutTape();
    if (failed(adapt(first, true)) || failed(adapt(again, false)) ||
        failed(adapt(segment.primal, false)))
      return failure();
    FailureOr<PlannedSweeps> taped = planner.plan(segment);
    if (failed(taped))
      return failure();
    results->replaceAllUsesWith(runFirst(first, inits));
    adjoints->replaceAllUsesWith(runBackwards(again, *taped, seeds));
    results.erase();
    adjoints.erase();
    pair.refresh();
    return success();
  }

private:
  /// Makes a counted loop run `count` iterations from number `first` on, and
  /// returns whether any are left, and how many it has run.
  std::pair<Value, Value> cutCounted(Emitter &b, Value first, Value count) {
    auto counted = cast<scf::ForOp>(loop);
    Value lower = counted.getLowerBound(), step = counted.getStep();
    Value left = arith::SubIOp::create(b, total, first);
    Value more = b.compare(Predicate::ult, count, left);
    auto counterAt = [&](Value position) -> Value {
      return arith::AddIOp::create(
          b, lower,
          arith::MulIOp::create(b, castInteger(b, position, step.getType()),
                                step));
    };
    counted.setLowerBound(counterAt(first));
    counted.setUpperBound(
        b.select(more, counterAt(arith::AddIOp::create(b, first, count)),
                 counted.getUpperBound()));
    loop->removeAttr(attr::affine);
    return {more, b.select(more, count, left)};
  }

  std::pair<Value, Value> cutWhile(Emitter &b, Value count) {
    loop = carryMore(loop, {b.zero(b.getI1Type()), b.i64(0)});
    scf::ConditionOp exit = cast<scf::WhileOp>(loop).getConditionOp();
    b.setInsertionPoint(exit);
    Value more = exit.getCondition();
    Value done = arith::AddIOp::create(
        b, exit->getBlock()->getArguments().back(), b.i64(1));
    exit.getConditionMutable().assign(
        b.both(more, b.compare(Predicate::ult, done, count)));
    exit.getArgsMutable().append({more, done});
    ValueRange added = loop->getResults().take_back(2);
    return {added[0], added[1]};
  }

  /// The segment takes the first iteration, their number and the carried
  /// values. It gives whether the loop goes on, the iterations done, and those
  /// values.
  void outlineSegment() {
    auto counted = dyn_cast<scf::ForOp>(loop);
    total = counted ? buildTripCount(forward, counted.getLowerBound(),
                                     counted.getUpperBound(), counted.getStep())
                    : forward.i64(0);
    Block primal, adjoint;
    Location loc = loop->getLoc();
    size_t count = loop->getNumResults();
    primal.addArguments({total.getType(), total.getType()}, {loc, loc});
    for (auto [op, block] : {std::pair(loop, &primal), {replay, &adjoint}}) {
      op->moveBefore(block, block->end());
      for (OpOperand &init : op->getOpOperands().take_back(op->getNumResults()))
        init.set(block->addArgument(init.get().getType(), loc));
    }
    Emitter b(loop);
    auto [more, done] =
        counted ? cutCounted(b, primal.getArgument(0), primal.getArgument(1))
                : cutWhile(b, primal.getArgument(1));
    b.setInsertionPointToEnd(&primal);
    scf::YieldOp::create(
        b, join(more, done, loop->getResults().take_front(count)));
    b.setInsertionPointToEnd(&adjoint);
    scf::YieldOp::create(b, replay.getResults());
    segment = outline(pair, primal, adjoint, planner.symbols);
  }

  /// The shadows of an iteration's own memory go at its end.
  func::FuncOp copyWithoutTape() {
    func::FuncOp copy = segment.primal.clone();
    planner.symbols.insert(copy);
    Value tape = copy.getArgument(0);
    Type pointer = tape.getType();
    for (Operation &op : copy.front())
      if (op.hasAttr(attr::checkpointed)) {
        Block &body = op.getRegion(0).front();
        Emitter b(&body.front());
        auto mark = TapeMarkOp::create(b, pointer, pointer, pointer, tape);
        b.setInsertionPoint(body.getTerminator());
        TapeRewindOp::create(b, tape, mark.getCursor(), mark.getEnd(),
                             mark.getDeferred());
      }
    for (func::FuncOp each : copyCallees(copy, planner.symbols))
      each.walk([](TapeWriteOp write) { write.erase(); });
    return copy;
  }

  LogicalResult adapt(func::FuncOp root, bool isFirstRun) {
    return adaptToSchedule(parallel::functionsUnder(root, planner.symbols),
                           isFirstRun, helpers, planner.symbols);
  }

  /// What the primal sweep leaves for the adjoint.
  struct Context {
    Value state, record;
    SmallVector<Value> captures;
  };

  static Value field(Emitter &b, Value state, Type type, int64_t offset) {
    return LLVM::LoadOp::create(b, type, b.advance(state, offset));
  }

  SmallVector<Value> loadCarried(Emitter &b, Value record) {
    return llvm::map_to_vector(
        llvm::seq<unsigned>(segment.primal.getNumArguments() -
                            segment.primalCaptures.size() - 4),
        [&](unsigned i) { return carried.load(b, record, i); });
  }

  SmallVector<Value> operandsFor(Emitter &b, const Context &at, Value first,
                                 Value count) {
    return join(field(b, at.state, b.ptrType(), tapeField), first, count,
                loadCarried(b, at.record), at.captures, at.state);
  }

  /// Returns whether the loop goes on, and the iterations done.
  ValueRange advance(Emitter &b, func::FuncOp version, const Context &at,
                     Value first, Value count) {
    ValueRange results =
        func::CallOp::create(b, version, operandsFor(b, at, first, count))
            .getResults();
    for (auto [i, value] : llvm::enumerate(results.drop_front(2)))
      carried.store(b, {}, value, at.record, i);
    return results.take_front(2);
  }

  SmallVector<Value> runFirst(func::FuncOp first, ValueRange inits) {
    Emitter &b = forward;
    Value tape = pair.primal.getArgument(0);
    context.record = carried.pack(b, tape, inits);
    context.state = helpers.call(b, "__ad_loop_begin",
                                 {context.record, b.i64(carried.spacing())});
    context.captures = segment.primalCaptures;
    TapeDeferOp::create(b, tape, context.state, ValueRange(),
                        helpers.declare("__ad_loop_free"));
    iterations = buildLoop(b, b.i64(0), [&](ValueRange position) {
      Value count = helpers.call(b, "__ad_loop_pause",
                                 {context.state, position[0], total});
      ValueRange ran = advance(b, first, context, position[0], count);
      return join(ran[0],
                  arith::AddIOp::create(b, position[0], ran[1]).getResult());
    })[0];
    return loadCarried(b, context.record);
  }

  ValueRange runBackwards(func::FuncOp again, const PlannedSweeps &taped,
                          ValueRange seeds) {
    Emitter &b = backward;
    auto pass = [&](Value value) { return pair.pass(value, b); };
    Context at{pass(context.state), pass(context.record),
               llvm::map_to_vector(context.captures, pass)};
    helpers.call(b, "__ad_loop_turn", {at.state, pass(iterations)});
    ValueRange results = buildLoop(b, seeds, [&](ValueRange adjoints) {
      Value order = helpers.call(b, "__ad_loop_next", at.state);
      Value first = field(b, at.state, b.getI64Type(), firstField);
      Value count = field(b, at.state, b.getI64Type(), countField);
      b.ifThen(b.compare(Predicate::eq, order, b.i64(advanceOrder)),
               [&] { advance(b, again, at, first, count); });
      auto leaf = scf::IfOp::create(
          b, adjoints.getTypes(),
          b.compare(Predicate::sgt, order, b.i64(advanceOrder)), true, true);
      b.setInsertionPointToEnd(leaf.elseBlock());
      scf::YieldOp::create(b, adjoints);
      b.setInsertionPointToEnd(leaf.thenBlock());
      ValueRange earlier =
          callBoth(b, taped, operandsFor(b, at, first, count),
                   join(adjoints, segment.adjointCaptures),
                   [&] { helpers.call(b, "__ad_loop_measure", at.state); })
              .second;
      scf::YieldOp::create(b, earlier);
      b.setInsertionPointAfter(leaf);
      return join(b.compare(Predicate::ne, order, b.i64(finishOrder)),
                  leaf.getResults());
    });
    helpers.call(b, "__ad_loop_empty", at.state);
    return results;
  }

  SweepPair &pair;
  Operation *loop;
  ReplayOp replay;
  const LoopPlanner &planner;
  parallel::Helpers &helpers;
  /// Where the loop was, and where its adjoint was.
  Emitter forward, backward;
  TapeRecord carried;
  Outlined segment;
  Context context;
  /// The iterations that the loop will run, or zero; and those that it has run.
  Value total, iterations;
};
} // namespace

LogicalResult ad::checkpointLoops(func::FuncOp primal, func::FuncOp adjoint,
                                  const LoopPlanner &planner) {
  SymbolTable &symbols = planner.symbols;
  parallel::Helpers helpers(cast<ModuleOp>(symbols.getOp()), runtimeSource);
  llvm::SetVector<std::pair<func::FuncOp, func::FuncOp>> pairs;
  pairs.insert({primal, adjoint});
  for (size_t i = 0; i < pairs.size(); ++i) {
    SweepPair pair(pairs[i].first, pairs[i].second);
    SmallVector<Operation *> loops;
    pair.primal.walk([&](Operation *op) {
      Operation *counterpart = pair.counterpartOf(op);
      if (counterpart && op->hasAttr(attr::checkpointed))
        loops.push_back(op);
    });
    for (Operation *loop : loops) {
      if (Operation *obstacle = findUnwatchable(loop, symbols)) {
        warnOfWholeTape(
            loop->getLoc(), obstacle,
            "snapshots cannot tell which memory this touches; write "
            "it as a plain loop");
        continue;
      }
      makeLast(primal, loop->getAttrOfType<DenseI32ArrayAttr>(attr::lasting),
               symbols);
      if (failed(Checkpointer(pair, loop,
                              cast<ReplayOp>(pair.counterpartOf(loop)), planner,
                              helpers)
                     .run()))
        return failure();
    }
    pair.primal.walk([&](func::CallOp call) {
      if (Operation *counterpart = pair.counterpartOf(call))
        pairs.insert({parallel::generatedCallee(call, symbols),
                      parallel::generatedCallee(counterpart, symbols)});
    });
  }
  return success();
}
