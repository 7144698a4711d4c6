// Atomic operations on floats. A plain sum stays as it is, and its tangent is
// another. Any other runs under a lock, which makes it one step with its
// tangent and gives the threads an order that a tape can record.

#include "Access.h"
#include "Steps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

bool parallel::isFloatUpdate(Operation *op) {
  return isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp,
             LLVM::AtomicRMWOp>(op) &&
         isFloatLike(op->getResult(0).getType());
}

bool parallel::isPlainSum(Operation *op) {
  if (!op->use_empty() || op->hasAttr(attr::locked))
    return false;
  if (auto update = dyn_cast<memref::AtomicRMWOp>(op))
    return update.getKind() == arith::AtomicRMWKind::addf;
  auto update = dyn_cast<LLVM::AtomicRMWOp>(op);
  return update &&
         (update.getBinOp() == LLVM::AtomicBinOp::fadd ||
          update.getBinOp() == LLVM::AtomicBinOp::fsub) &&
         update.getOrdering() == LLVM::AtomicOrdering::monotonic;
}

void parallel::recognizeSums(func::FuncOp function) {
  function.walk([](memref::GenericAtomicRMWOp op) {
    Block &body = op.getRegion().front();
    Value current = op.getCurrentValue();
    auto sum = body.back().getOperand(0).getDefiningOp<arith::AddFOp>();
    if (!sum || !current.hasOneUse() || *current.user_begin() != sum ||
        !sum->hasOneUse())
      return;
    for (Operation &inner : llvm::make_early_inc_range(body))
      if (&inner != sum && &inner != &body.back())
        inner.moveBefore(op);
    Emitter b(op);
    op->replaceAllUsesWith(memref::AtomicRMWOp::create(
        b, arith::AtomicRMWKind::addf, sum->getOperand(sum.getLhs() == current),
        op.getMemref(), op.getIndices()));
    op.erase();
  });
}

/// Leaves the builder before `op`, under the lock.
static Emitter lockAround(Operation *op) {
  Emitter b(op);
  b.setInsertionPointAfter(op);
  UnlockOp::create(b);
  b.setInsertionPoint(op);
  LockOp::create(b);
  op->walk([](Operation *inner) {
    if (isa<LLVM::LoadOp, LLVM::StoreOp, LLVM::AtomicRMWOp,
            LLVM::AtomicCmpXchgOp, memref::AtomicRMWOp>(inner))
      setFlag(inner, attr::locked);
  });
  return b;
}

static Value buildNewValue(Emitter &b, memref::GenericAtomicRMWOp op,
                           Value old) {
  IRMapping mapping;
  mapping.map(op.getCurrentValue(), old);
  Block &body = op.getRegion().front();
  for (Operation &inner : body.without_terminator())
    b.clone(inner, mapping);
  return mapping.lookupOrDefault(body.back().getOperand(0));
}

static void expand(memref::GenericAtomicRMWOp op) {
  Emitter b = lockAround(op);
  Value old = memref::LoadOp::create(b, op.getMemref(), op.getIndices());
  memref::StoreOp::create(b, buildNewValue(b, op, old), op.getMemref(),
                          op.getIndices());
  op.replaceAllUsesWith(old);
  op.erase();
}

static Value beforeCasts(Value value) {
  while (auto cast = value.getDefiningOp<LLVM::BitcastOp>())
    value = cast.getArg();
  return value;
}

static bool comesFromFloat(Value value) {
  return isFloatLike(beforeCasts(value).getType());
}

static bool becomesFloat(Value value) {
  return isFloatLike(value.getType()) ||
         llvm::any_of(value.getUsers(), [](Operation *user) {
           return isa<LLVM::BitcastOp>(user) &&
                  isFloatLike(user->getResult(0).getType());
         });
}

static bool isAtomicLoad(Operation *op) {
  auto load = dyn_cast_or_null<LLVM::LoadOp>(op);
  return load && load.getOrdering() != LLVM::AtomicOrdering::not_atomic;
}

/// The innermost loop around `op`, if it can hold the lock from start to end.
static scf::WhileOp retryLoop(Operation *op, Value address) {
  Operation *parent = op->getParentOp();
  while (isa<scf::IfOp>(parent))
    parent = parent->getParentOp();
  auto loop = dyn_cast<scf::WhileOp>(parent);
  auto mayWait = [&](Operation *other) {
    return other != op && (synchronizes(other) || isFloatUpdate(other) ||
                           isa<BarrierOp, func::CallOp>(other));
  };
  return loop && loop.isDefinedOutsideOfLoop(address) &&
                 collect(loop, mayWait).empty()
             ? loop
             : nullptr;
}

static Value loadCurrent(Emitter &b, LLVM::AtomicCmpXchgOp op, Type type) {
  Type word = op.getVal().getType();
  auto load = LLVM::LoadOp::create(b, word, op.getPtr(),
                                   word.getIntOrFloatBitWidth() / 8);
  load.setOrdering(LLVM::AtomicOrdering::monotonic);
  setFlag(load, attr::locked);
  return type == word ? load.getResult()
                      : LLVM::BitcastOp::create(b, type, load).getResult();
}

/// Equal bits may have different tangents, so a loop that retries an exchange
/// has to read the old value under the lock too.
static void lockExchange(LLVM::AtomicCmpXchgOp op) {
  if (!comesFromFloat(op.getVal()) ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<LLVM::ExtractValueOp>))
    return;
  Value expected = beforeCasts(op.getCmp());
  scf::WhileOp loop = retryLoop(op, op.getPtr());
  auto carried = dyn_cast<BlockArgument>(expected);
  if (loop && carried && carried.getOwner() == loop.getBeforeBody()) {
    Emitter b = lockAround(loop);
    OpOperand &init = loop->getOpOperand(carried.getArgNumber());
    init.set(loadCurrent(b, op, expected.getType()));
  } else if (loop && isAtomicLoad(expected.getDefiningOp()) &&
             !loop.isDefinedOutsideOfLoop(expected)) {
    lockAround(loop);
  } else if (!isAtomicLoad(expected.getDefiningOp()) &&
             !(carried &&
               isa<scf::WhileOp>(carried.getOwner()->getParentOp()))) {
    lockAround(op);
  } else {
    return;
  }
  Emitter b(op);
  for (Operation *user : llvm::to_vector(op->getUsers()))
    if (cast<LLVM::ExtractValueOp>(user).getPosition().front() == 0) {
      user->getResult(0).replaceAllUsesWith(
          loadCurrent(b, op, op.getVal().getType()));
      user->erase();
    }
}

/// Clang leaves the atomics on long double and complex numbers to libatomic.
static void expandLibraryCall(LLVM::CallOp call) {
  StringRef name = calleeName(call);
  if (!name.consume_front("__atomic_") || call->getNumOperands() < 4)
    return;
  Value bytes = call.getOperand(0), address = call.getOperand(1);
  auto copy = [&](Emitter b, Value to, Value from) {
    LLVM::MemcpyOp::create(b, to, from, bytes, false);
  };
  if (name == "load") {
    copy(lockAround(call), call.getOperand(2), address);
  } else if (name == "store") {
    copy(lockAround(call), address, call.getOperand(2));
  } else if (name == "compare_exchange") {
    // Only the loop of `omp atomic`, which goes on until this succeeds.
    Value expected = call.getOperand(2);
    scf::WhileOp loop = retryLoop(call, address);
    Value again = loop ? loop.getConditionOp().getCondition() : Value();
    auto negation = again ? again.getDefiningOp<arith::XOrIOp>() : nullptr;
    if (!negation || negation.getLhs() != call.getResult() ||
        !loop.isDefinedOutsideOfLoop(expected) ||
        !loop.isDefinedOutsideOfLoop(bytes))
      return;
    copy(lockAround(loop), expected, address);
    Emitter b(call);
    copy(b, address, call.getOperand(3));
    call->replaceAllUsesWith(arith::ConstantIntOp::create(b, 1, 1));
  } else {
    return;
  }
  call.erase();
}

void parallel::lockOrderedUpdate(Operation *op, bool hasTeams) {
  if (op->hasAttr(attr::locked))
    return;
  if (auto exchange = dyn_cast<LLVM::AtomicCmpXchgOp>(op))
    return lockExchange(exchange);
  if (auto call = dyn_cast<LLVM::CallOp>(op); call && hasTeams)
    return expandLibraryCall(call);
  if (!isFloatUpdate(op) || isPlainSum(op))
    return;
  if (auto generic = dyn_cast<memref::GenericAtomicRMWOp>(op))
    return expand(generic);
  lockAround(op);
}

void parallel::lockAccess(Operation *op) {
  if (op->hasAttr(attr::locked))
    return;
  auto store = dyn_cast<LLVM::StoreOp>(op);
  if ((isAtomicLoad(op) && becomesFloat(op->getResult(0))) ||
      (store && store.getOrdering() != LLVM::AtomicOrdering::not_atomic &&
       comesFromFloat(store.getValue())))
    lockAround(op);
}

void parallel::lockSum(Operation *op) {
  if (isPlainSum(op))
    lockAround(op);
}

void parallel::expandToExchange(Operation *op) {
  auto generic = dyn_cast<memref::GenericAtomicRMWOp>(op);
  auto product = dyn_cast<memref::AtomicRMWOp>(op);
  if (!generic && (!product || product.getKind() != arith::AtomicRMWKind::mulf))
    return;
  ValueRange place = op->getOperands().drop_front(generic ? 0 : 1);
  if (!isAddressable(place.front().getType()))
    return;
  Emitter b(op);
  Layout layout(b, place.front());
  Value address = layout.element(b, place.drop_front());
  Type type = op->getResult(0).getType();
  Type word = b.getIntegerType(type.getIntOrFloatBitWidth());
  constexpr auto relaxed = LLVM::AtomicOrdering::monotonic;
  auto first =
      LLVM::LoadOp::create(b, word, address, word.getIntOrFloatBitWidth() / 8);
  first.setOrdering(relaxed);

  auto retry = scf::WhileOp::create(b, word, first.getResult());
  scf::YieldOp::create(
      b,
      b.createBlock(&retry.getAfter(), {}, word, b.getLoc())->getArguments());
  Value expected =
      b.createBlock(&retry.getBefore(), {}, word, b.getLoc())->getArgument(0);
  Value old = LLVM::BitcastOp::create(b, type, expected);
  Value next = generic ? buildNewValue(b, generic, old)
                       : arith::MulFOp::create(b, old, product.getValue());
  Value outcome = LLVM::AtomicCmpXchgOp::create(
      b, address, expected, LLVM::BitcastOp::create(b, word, next),
      LLVM::AtomicOrdering::acq_rel, relaxed);
  Value found = LLVM::ExtractValueOp::create(b, outcome, ArrayRef<int64_t>{0});
  scf::ConditionOp::create(
      b, b.compare(arith::CmpIPredicate::ne, found, expected), found);
  b.setInsertionPoint(op);
  op->replaceAllUsesWith(LLVM::BitcastOp::create(b, type, retry.getResult(0)));
  op->erase();
}
