// Where threads order each other by anything but a barrier, the primal sweep
// draws tickets: after it has waited, and before it lets another thread go on.
// A linear sweep passes those points in the same order, or in the opposite one.
// That order agrees with all waiting of the primal, so it cannot deadlock.

#include "Steps.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

namespace {
enum Role : uint8_t { None = 0, Acquires = 1, Releases = 2, Both = 3 };
} // namespace

static Role roleOfFunction(StringRef name) {
  return llvm::StringSwitch<Role>(name)
      .Cases({"__kmpc_critical", "__kmpc_critical_with_hint", "__kmpc_ordered",
              "__kmpc_doacross_wait", "__kmpc_flush", "omp_set_lock",
              "omp_set_nest_lock", "omp_test_lock", "omp_test_nest_lock",
              "pthread_mutex_lock", "pthread_mutex_trylock",
              "pthread_rwlock_rdlock", "pthread_rwlock_wrlock",
              "pthread_spin_lock", "mtx_lock", "sem_wait",
              "__cxa_guard_acquire"},
             Acquires)
      .Cases({"__kmpc_end_critical", "__kmpc_end_ordered",
              "__kmpc_doacross_post", "omp_unset_lock", "omp_unset_nest_lock",
              "pthread_mutex_unlock", "pthread_rwlock_unlock",
              "pthread_spin_unlock", "mtx_unlock", "sem_post",
              "__cxa_guard_release"},
             Releases)
      .Cases({"pthread_barrier_wait", "pthread_cond_wait",
              "pthread_cond_timedwait", "pthread_cond_clockwait", "cnd_wait"},
             Both)
      .StartsWith("_ZNSt18condition_variable4wait", Both)
      .Default(None);
}

static Role roleOfOrdering(LLVM::AtomicOrdering ordering, Role most) {
  using enum LLVM::AtomicOrdering;
  Role role = ordering == acquire                          ? Acquires
              : ordering == release                        ? Releases
              : ordering == acq_rel || ordering == seq_cst ? Both
                                                           : None;
  return static_cast<Role>(role & most);
}

static Role roleOf(Operation *op) {
  if (op->hasAttr(attr::locked))
    return None;
  return llvm::TypeSwitch<Operation *, Role>(op)
      .Case<LockOp, SpinOp, LLVM::FenceOp>([](auto) { return Acquires; })
      .Case([](UnlockOp) { return Releases; })
      .Case([](LLVM::LoadOp load) {
        return roleOfOrdering(load.getOrdering(), Acquires);
      })
      .Case([](LLVM::StoreOp store) {
        return roleOfOrdering(store.getOrdering(), Releases);
      })
      .Case([](LLVM::AtomicRMWOp update) {
        return roleOfOrdering(update.getOrdering(), Both);
      })
      .Case([](LLVM::AtomicCmpXchgOp exchange) {
        return roleOfOrdering(exchange.getSuccessOrdering(), Both);
      })
      .Default(
          [](Operation *other) { return roleOfFunction(calleeName(other)); });
}

bool parallel::synchronizes(Operation *op) { return roleOf(op) != None; }

static void drawTickets(Operation *op, Role role, bool bounds) {
  if (isa<InvokeOp>(op->getParentOp()))
    op = op->getParentOp();
  Emitter b(op);
  auto draw = [&] {
    setFlag(TicketOp::create(b, b.getI64Type(), bounds), attr::linearizes);
  };
  if (role & Releases)
    draw();
  b.setInsertionPointAfter(op);
  if (role & Acquires)
    draw();
}

void parallel::insertTickets(ArrayRef<func::FuncOp> copies,
                             SymbolTable &symbols) {
  SmallVector<Operation *> teams;
  for (func::FuncOp function : copies)
    llvm::append_range(teams, collect(function, [](Operation *op) {
                         return getParallelism(op) == Parallelism::Team;
                       }));
  llvm::SetVector<Operation *> inTeam(llvm::from_range,
                                      opsUnder(teams, symbols));
  if (llvm::none_of(inTeam, synchronizes))
    return;

  // Serial code bounds each team, and each call of what a team calls too.
  SmallVector<Operation *> entries;
  for (func::FuncOp function : copies)
    llvm::append_range(
        entries, collect(function, [&](Operation *op) {
          func::FuncOp callee = generatedCallee(op, symbols);
          Operation *entered = callee ? callee : op;
          return !inTeam.contains(op) &&
                 (callee ? inTeam.contains(&callee.front().back())
                         : llvm::is_contained(teams, op)) &&
                 llvm::any_of(opsUnder(entered, symbols), synchronizes);
        }));
  for (Operation *op : entries)
    drawTickets(op, Both, true);
  for (Operation *op : inTeam)
    drawTickets(op, roleOf(op), false);
}

static void resolve(TicketOp op, Value counter) {
  Emitter b(op);
  op->replaceAllUsesWith(
      LLVM::AtomicRMWOp::create(b, LLVM::AtomicBinOp::add, counter, b.i64(1),
                                LLVM::AtomicOrdering::monotonic));
}

/// The counter says how many tickets lie before the one whose turn it is.
static void resolve(AwaitOp op, Value counter) {
  Emitter b(op);
  Value before = op.getTicket();
  Value after = arith::AddIOp::create(b, before, b.i64(1));
  if (op.getReversed())
    std::swap(before, after);
  if (!op.getBounds())
    SpinOp::create(b, counter, before);
  LLVM::StoreOp::create(b, after, counter, 8)
      .setOrdering(op.getBounds() ? LLVM::AtomicOrdering::monotonic
                                  : LLVM::AtomicOrdering::release);
}

template <typename Op>
static void resolveAll(ModuleOp module) {
  SmallVector<Operation *> ops = collect(module, llvm::IsaPred<Op>);
  if (ops.empty())
    return;
  DenseSet<Operation *> owners;
  for (Operation *op : ops)
    if (cast<Op>(op).getBounds())
      owners.insert(op->getParentOfType<FunctionOpInterface>());
  auto isOwner = [&](Operation *function) { return owners.contains(function); };
  auto make = [](ImplicitLocOpBuilder &b) -> Value {
    Value counter = LLVM::AllocaOp::create(
        b, b.getType<LLVM::LLVMPointerType>(), b.getI64Type(),
        arith::ConstantIntOp::create(b, 1, 64), 64);
    LLVM::StoreOp::create(b, arith::ConstantIntOp::create(b, 0, 64), counter);
    return counter;
  };
  Supply counters(module, isOwner, make);
  for (Operation *op : ops) {
    resolve(cast<Op>(op), counters.get(op));
    op->erase();
  }
}

void parallel::resolveTickets(ModuleOp module) {
  resolveAll<AwaitOp>(module);
  resolveAll<TicketOp>(module);
}
