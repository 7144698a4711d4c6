// The rules of MPI's functions and of our helpers. The derivative of a move is
// the same move on shadows, in a lane of its own.

#include "Calls.h"
#include "Dialect/StageAttributes.h"

#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::mpi;

/// On a move: how many derivatives of it there are so far, over all directions
/// and levels of nesting. Every rank counts alike, so this names their lanes.
constexpr StringLiteral derivativesName = "ad.mpi_derivatives";

static uint64_t takeLane(Operation *primal, uint64_t parent) {
  unsigned number = getCount(primal, derivativesName) + 1;
  setCount(primal, derivativesName, number);
  return llvm::xxh3_64bits((Twine(parent) + "." + Twine(number)).str()) | 1;
}

static Value shadowOrNull(RuleBuilder &b, Value memory) {
  if (!b.hasShadow(memory))
    return {};
  Value condition = b.shadowCondition(memory);
  if (!condition)
    return b.shadow(memory);
  return LLVM::SelectOp::create(b, condition, b.shadow(memory),
                                LLVM::ZeroOp::create(b, memory.getType()));
}

/// Decides what the shadows of the buffers of `move` do. A buffer that carries
/// no derivative now carries none at a higher order either.
static void chooseModes(Move &move, bool isInactive) {
  Message &message = move.message;
  MpiMode &source = move.transposed ? move.receiveMode : move.sendMode;
  MpiMode &target = move.transposed ? move.sendMode : move.receiveMode;
  if (!message.sendsActiveData)
    source = std::max(source, MpiMute);
  if (isInactive)
    target = std::max(target, MpiMute);
  else if (message.verdict == Message::Verdict::Constant)
    target = MpiStrict;
  message = {source == MpiLive ? message.sent : Message::Buffer(),
             target == MpiLive ? message.received : Message::Buffer()};
}

static FailureOr<LLVM::CallOp> callOnRecord(RuleBuilder &b, StringRef name,
                                            Type result, Value record) {
  auto type = LLVM::LLVMFunctionType::get(result, {record.getType()});
  FailureOr<FlatSymbolRefAttr> callee =
      b.declare((helperPrefix + name).str(), type);
  if (failed(callee))
    return failure();
  return LLVM::CallOp::create(b, type, *callee, record);
}

/// The copy of `op` that precedes what its rule has built so far.
static Operation *findPrimal(RuleBuilder &b, Operation *op, const Move &move) {
  for (Operation &built : llvm::reverse(*b.getInsertionBlock()))
    if (std::optional<Move> other = Move::of(&built);
        other && other->lane == move.lane && other->callee == move.callee)
      return &built;
  return op;
}

static LogicalResult linearizeMove(RuleBuilder &b, Operation *op, Move move) {
  if (auto refusal = op->getAttrOfType<StringAttr>(refusalName);
      refusal && move.message.sendsActiveData)
    return b.refuse(refusal.getValue());
  Operation *primal = findPrimal(b, op, move);
  // An enclosing request comes to verdicts of its own.
  Message{move.message.sent, move.message.received}.attachTo(primal);
  move.lane = takeLane(primal, move.lane);
  chooseModes(move,
              op->getParentOfType<func::FuncOp>()->hasAttr(attr::inactive));
  move.record = b.primal(move.record);
  move.send = shadowOrNull(b, move.send);
  move.receive = shadowOrNull(b, move.receive);
  if (move.callee == Move::bindName) {
    move.create(b);
    return success();
  }

  // Like a shadow, the record is freed at once, or with the tape if there is
  // one.
  FailureOr<LLVM::CallOp> kept =
      callOnRecord(b, "retain", move.record.getType(), move.record);
  if (failed(kept))
    return failure();
  move.record = kept->getResult();
  b.markLinear(move.create(b));
  FailureOr<LLVM::CallOp> release =
      callOnRecord(b, "release", b.getType<LLVM::LLVMVoidType>(), move.record);
  if (succeeded(release))
    (*release)->setAttr(attr::freesShadow, b.getBoolAttr(false));
  return release;
}

LogicalResult ad::transposeMpiMove(TransposeBuilder &b, Operation *call) {
  std::optional<Move> move = Move::of(call);
  if (!move)
    return failure();
  for (Value *operand : {&move->record, &move->send, &move->receive})
    *operand = b.primal(*operand);
  move->transposed = !move->transposed;
  std::swap(move->message.sent, move->message.received);
  b.markLinear(move->create(b));
  return success();
}

static void describeWrite(FlowBuilder &flow, Value operand) {
  if (isa<LLVM::LLVMPointerType>(operand.getType()) && !isSentinel(operand))
    flow.overwrite(operand, {});
}

/// Its message has the rest of its flow.
static void describeMove(FlowBuilder &flow, Operation *call) {
  std::optional<Move> move = Move::of(call);
  if (!move || move->lane == 0)
    return;
  // A completion writes shadows that it does not name. So does a write to the
  // record, as far as the analysis knows.
  for (Value operand : {move->record, move->send, move->receive})
    describeWrite(flow, operand);
}

/// The rule of a move, and of any call that `recordMpiCalls` has refused.
static LogicalResult linearizeCall(RuleBuilder &b, Operation *call) {
  if (std::optional<Move> move = Move::of(call))
    return linearizeMove(b, call, *move);
  auto refusal = call->getAttrOfType<StringAttr>(refusalName);
  return refusal ? b.refuse(refusal.getValue()) : success();
}

/// A call that may write through some operands. `isWritten` takes the position
/// of one, and their number.
template <typename Predicate>
static KnownFunction getWriter(Predicate isWritten) {
  return {[=](FlowBuilder &flow, Operation *call) {
            flow.inactive({});
            for (auto [i, operand] : llvm::enumerate(call->getOperands()))
              if (isWritten(i, call->getNumOperands()))
                describeWrite(flow, operand);
          },
          linearizeCall};
}

std::optional<KnownFunction> ad::lookupMpiFunction(StringRef name,
                                                   Operation *call) {
  if (name == Move::moveName || name == Move::bindName)
    return KnownFunction{describeMove, linearizeCall};
  bool isHelper = name.starts_with(helperPrefix);
  StringRef stem =
      isHelper ? name.drop_front(helperPrefix.size()) : stripPrefix(name);
  if (stem.empty() && !name.starts_with("mpi_"))
    return std::nullopt;
  // A helper has the parameters of its routine last.
  if (const Routine *routine = findRoutine(stem))
    return getWriter([roles = routine->roles](size_t index, size_t count) {
      return index + roles.size() >= count &&
             StringRef("RBw").contains(roles[index + roles.size() - count]);
    });
  std::optional<unsigned> first = findHarmless(stem);
  if (!explainRefusal(name).empty())
    first = 0;
  if (!first && !isHelper)
    return std::nullopt;
  return getWriter(
      [first](size_t index, size_t) { return first && index >= *first; });
}
