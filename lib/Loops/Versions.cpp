// Makes the code of a checkpointed loop fit for its first run, or for another.

#include "Versions.h"
#include "../Parallel/Calls.h"
#include "../Parallel/LinearForm.h"
#include "../Passes/TapePlan.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;
using namespace mlir::ad;
using parallel::LinearForm;

constexpr StringLiteral watchName = "__ad_loop_watch";

static Rerun rerunOf(Operation *op) {
  return static_cast<Rerun>(getCount(op, attr::rerun));
}

static bool isWatched(Operation *op) {
  return rerunOf(op) != Rerun::Repeat && rerunOf(op) != Rerun::Recall;
}

static bool isBlockOp(Operation *op) {
  auto mirror = dyn_cast<MirrorOp>(op);
  // The floats of a shadow are not the primal's to restore.
  return isa<LLVM::MemcpyOp, LLVM::MemmoveOp, LLVM::MemsetOp>(op) ||
         (mirror && mirror.getFields().empty() && !op->hasAttr(attr::tagged));
}

static bool hasLayout(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && buffer.isStrided() && !buffer.getMemorySpace() &&
         !isa<BaseMemRefType>(buffer.getElementType());
}

Operation *ad::findUnwatchable(Operation *loop, SymbolTable &symbols) {
  for (Operation *op : parallel::opsUnder(loop, symbols)) {
    auto isKnown = [&](Type type) {
      return !isMemoryType(type) || hasLayout(type);
    };
    if (op->getAttr("mixed") || isParallel(op) ||
        (isWatched(op) && !isa<LLVM::LoadOp, LLVM::StoreOp>(op) &&
         !isBlockOp(op) && !llvm::all_of(op->getOperandTypes(), isKnown)))
      return op;
  }
  return nullptr;
}

static int64_t sizeOf(Type type, Operation *scope) {
  return static_cast<int64_t>(
      DataLayout::closest(scope).getTypeSize(type).getKnownMinValue());
}

/// The bytes of one element of a memref, or without `indices` those from its
/// lowest element to its highest.
static std::pair<Value, Value> locate(Emitter &b, Value memory,
                                      std::optional<ValueRange> indices) {
  auto parts = memref::ExtractStridedMetadataOp::create(b, memory);
  auto number = [&](OpFoldResult each) {
    auto value = dyn_cast<Value>(each);
    return value ? castInteger(b, value, b.getI64Type())
                 : b.i64(cast<IntegerAttr>(cast<Attribute>(each)).getInt());
  };
  auto add = [&](Value x, Value y) {
    return b.createOrFold<arith::AddIOp>(x, y);
  };
  auto times = [&](Value x, Value y) {
    return b.createOrFold<arith::MulIOp>(x, y);
  };
  Value low = number(parts.getConstifiedMixedOffset()), count = b.i64(1);
  Value isEmpty = b.zero(b.getI1Type());
  for (auto [axis, size, stride] :
       llvm::enumerate(parts.getConstifiedMixedSizes(),
                       parts.getConstifiedMixedStrides())) {
    if (indices) {
      low = add(low, times(number((*indices)[axis]), number(stride)));
      continue;
    }
    Value reach = times(add(number(size), b.i64(-1)), number(stride));
    Value back = arith::MinSIOp::create(b, reach, b.i64(0));
    low = add(low, back);
    count = add(count, add(reach, times(back, b.i64(-2))));
    isEmpty = arith::OrIOp::create(
        b, isEmpty,
        b.compare(arith::CmpIPredicate::eq, number(size), b.i64(0)));
  }
  Type element = cast<MemRefType>(memory.getType()).getElementType();
  auto size = static_cast<int64_t>(llvm::PowerOf2Ceil(sizeOf(element, parts)));
  Value base = LLVM::IntToPtrOp::create(
      b, b.ptrType(),
      number(memref::ExtractAlignedPointerAsIndexOp::create(b, memory)
                 .getResult()));
  return {b.advance(base, low, size),
          b.select(isEmpty, b.i64(0), times(count, b.i64(size)))};
}

static void watch(Operation *op, Value state, parallel::Helpers &helpers) {
  Emitter b(op);
  auto note = [&](std::pair<Value, Value> place, bool writes) {
    if (rerunOf(op) != (writes ? Rerun::RestoreSource : Rerun::RestoreTarget))
      helpers.call(b, watchName,
                   {state, place.first,
                    castInteger(b, place.second, b.getI64Type()),
                    b.i64(writes)});
  };
  if (auto load = dyn_cast<LLVM::LoadOp>(op))
    return note({load.getAddr(), b.i64(sizeOf(load.getType(), op))}, false);
  if (auto store = dyn_cast<LLVM::StoreOp>(op))
    return note(
        {store.getAddr(), b.i64(sizeOf(store.getValue().getType(), op))}, true);
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return note(locate(b, load.getMemRef(), load.getIndices()), false);
  if (auto store = dyn_cast<memref::StoreOp>(op))
    return note(locate(b, store.getMemRef(), store.getIndices()), true);
  if (isBlockOp(op)) {
    Value bytes = op->getOperands().back();
    if (isMemoryType(op->getOperand(1).getType()))
      note({op->getOperand(1), bytes}, false);
    return note({op->getOperand(0), bytes}, true);
  }
  for (Value operand : op->getOperands())
    if (isMemoryType(operand.getType())) {
      bool isTarget = isa<memref::CopyOp>(op) && operand == op->getOperand(1);
      if (!isTarget)
        note(locate(b, operand, std::nullopt), false);
      if (!isa<MemoryEffectOpInterface>(op) ||
          hasEffect<MemoryEffects::Write>(op, operand))
        note(locate(b, operand, std::nullopt), true);
    }
}

/// Watching more bytes than are touched could write to those of others, so an
/// access is only moved out of a loop in which it runs each time, without gaps
/// wider than a record.
static void hoistWatch(LLVM::CallOp call, scf::ForOp loop) {
  constexpr int64_t maxStride = 64;
  Value address = call.getOperand(1), bytes = call.getOperand(2);
  LinearForm form = LinearForm::of(address);
  int64_t stride = form.terms.lookup(loop.getInductionVar());
  form.terms.erase(loop.getInductionVar());
  auto isInvariant = [&](Value value) {
    return loop.isDefinedOutsideOfLoop(value);
  };
  if (!isInvariant(bytes) || std::abs(stride) > maxStride ||
      !llvm::all_of(llvm::make_first_range(form.terms), isInvariant))
    return;
  Emitter b(loop);
  auto wide = [&](Value value) {
    return parallel::convertInteger(b, value, b.getI64Type());
  };
  Value count = buildTripCount(b, loop.getLowerBound(), loop.getUpperBound(),
                               loop.getStep());
  Value steps = arith::SubIOp::create(b, count, b.i64(1));
  Value low = wide(loop.getLowerBound());
  if (stride < 0)
    low = arith::AddIOp::create(b, low, steps);
  Value start = arith::AddIOp::create(
      b, b.i64(form.constant), arith::MulIOp::create(b, low, b.i64(stride)));
  for (auto [value, factor] : form.terms)
    start = arith::AddIOp::create(
        b, start, arith::MulIOp::create(b, wide(value), b.i64(factor)));
  Value all = arith::AddIOp::create(
      b, bytes, arith::MulIOp::create(b, steps, b.i64(std::abs(stride))));
  call->setOperand(1, LLVM::IntToPtrOp::create(b, b.ptrType(), start));
  call->setOperand(
      2, b.select(b.compare(arith::CmpIPredicate::eq, count, b.i64(0)), count,
                  all));
  call->moveBefore(loop);
}

/// Takes the calls that watch out of the innermost loops that run to their end.
static void hoistWatches(func::FuncOp function) {
  function.walk([&](scf::ForOp loop) {
    auto isInTheWay = [&](Operation *op) {
      return op != loop && isa<LoopLikeOpInterface, func::CallOp>(op)
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    };
    if (loop->hasAttr(attr::checkpointed) || loop.getUnsignedCmp() ||
        !matchPattern(loop.getStep(), m_One()) ||
        loop->walk(isInTheWay).wasInterrupted())
      return;
    moveLoopInvariantCode(loop);
    // A loop that a check may stop is watched up to where it has come.
    bool mayStop = !loop.getOps<GuardOp>().empty();
    for (auto call : llvm::make_early_inc_range(loop.getOps<LLVM::CallOp>()))
      if (call.getCallee() == watchName && !mayStop)
        hoistWatch(call, loop);
  });
}

static LogicalResult recall(Operation *op, Value state, bool isFirstRun,
                            parallel::Helpers &helpers) {
  auto used =
      llvm::filter_to_vector(ValueRange(op->getResults()),
                             [](Value each) { return !each.use_empty(); });
  FailureOr<TapeRecord> layout =
      TapeRecord::get(ValueRange(used).getTypes(), op);
  if (failed(layout))
    return failure();
  Emitter b(op);
  b.setInsertionPointAfter(op);
  Value entry = used.empty() ? Value()
                             : helpers.call(b, "__ad_loop_entry",
                                            {state, b.i64(layout->spacing())});
  for (auto [field, value] : llvm::enumerate(used))
    if (isFirstRun)
      layout->store(b, {}, value, entry, field);
    else
      value.replaceAllUsesWith(layout->load(b, entry, field));
  if (!isFirstRun)
    op->erase();
  return success();
}

LogicalResult ad::adaptToSchedule(ArrayRef<func::FuncOp> functions,
                                  bool isFirstRun, parallel::Helpers &helpers,
                                  SymbolTable &symbols) {
  for (func::FuncOp function : functions) {
    (void)function.insertArgument(
        function.getNumArguments(),
        LLVM::LLVMPointerType::get(function.getContext()), {},
        function.getLoc());
    Value state = function.getArguments().back();
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (parallel::generatedCallee(op, symbols))
        op->insertOperands(op->getNumOperands(), state);
      if (auto marker = dyn_cast<CheckpointOp>(op);
          marker && isFirstRun && op->hasAttr(attr::checkpointed)) {
        Emitter b(op);
        helpers.call(b, "__ad_loop_budget", {state, marker.getBytes()});
      }
      if (isFirstRun && isWatched(op))
        watch(op, state, helpers);
      if (rerunOf(op) == Rerun::Recall &&
          failed(recall(op, state, isFirstRun, helpers)))
        return failure();
    }
    if (isFirstRun)
      hoistWatches(function);
  }
  return success();
}
