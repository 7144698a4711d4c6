// Rules of atomics, of the ops by which threads wait, and of OpenMP's runtime.

#include "Rules/Rules.h"
#include "Parallel/Parallel.h"
#include "Steps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// What the atomic updates of the two dialects have in common.
struct Update {
  enum Kind : uint8_t { Add, Subtract, Multiply, Maximum, Minimum, Assign };

  explicit Update(memref::AtomicRMWOp op)
      : op(op), value(op.getValue()), memory(op.getMemref()),
        indices(op.getIndices()) {
    using enum arith::AtomicRMWKind;
    arith::AtomicRMWKind given = op.getKind();
    kind = given == addf                           ? Add
           : given == mulf                         ? Multiply
           : given == maximumf || given == maxnumf ? Maximum
           : given == minimumf || given == minnumf ? Minimum
                                                   : Assign;
  }

  explicit Update(LLVM::AtomicRMWOp op)
      : op(op), value(op.getVal()), memory(op.getPtr()) {
    using enum LLVM::AtomicBinOp;
    LLVM::AtomicBinOp given = op.getBinOp();
    kind = given == fadd                        ? Add
           : given == fsub                      ? Subtract
           : given == fmax || given == fmaximum ? Maximum
           : given == fmin || given == fminimum ? Minimum
                                                : Assign;
  }

  /// The result stands for the stored value too.
  void describe(FlowBuilder &flow) const {
    Value old = op->getResult(0);
    flow.load(memory, old);
    if (isFloatLike(value.getType()))
      flow.compute(value, old);
    else if (kind == Assign)
      flow.copy(value, old);
    flow.store(old, memory);
  }

  LogicalResult linearize(RuleBuilder &b) const {
    Value old = op->getResult(0);
    Type type = value.getType();
    if (!isFloatLike(type))
      return b.isActive(old) ? b.refuse("the bits of an active float are "
                                        "updated atomically as an integer; use "
                                        "a memref of floats")
                             : success();
    auto at =
        llvm::map_to_vector(indices, [&](Value i) { return b.primal(i); });
    if (!op->hasAttr(attr::locked)) {
      if (Value term = newTangent(b, {}))
        b.ifShadowed(memory, [&] {
          setFlag(b.linear<AccumulateOp>(term, b.shadow(memory), at, false),
                  attr::atomic);
          return Value();
        });
      return success();
    }
    if (failed(b.load(memory, at, old)))
      return failure();
    Value tangent = newTangent(b, b.tangent(old));
    if (!isa<MemRefType>(memory.getType()))
      return b.storeTangent(tangent, type, memory);
    b.ifShadowed(memory, [&] {
      b.linear<StoreOp>(b.orZero(tangent, type), b.shadow(memory), at, false);
      return Value();
    });
    return success();
  }

private:
  Value newTangent(RuleBuilder &b, Value oldTangent) const {
    Value old = b.primal(op->getResult(0)), given = b.primal(value);
    Value tangent = b.tangent(value);
    switch (kind) {
    case Add:
      return b.add(oldTangent, tangent);
    case Subtract:
      return b.add(oldTangent, b.negate(tangent));
    case Multiply:
      return b.add(b.scale(given, oldTangent), b.scale(old, tangent));
    case Assign:
      return tangent;
    case Maximum:
    case Minimum:
      break;
    }
    // Ties go as for fmax(old, given) and fmin(old, given).
    using enum arith::CmpFPredicate;
    Value wins =
        arith::CmpFOp::create(b, kind == Maximum ? OGT : OLE, given, old);
    wins =
        arith::OrIOp::create(b, wins, arith::CmpFOp::create(b, UNO, old, old));
    return b.select(wins, tangent, oldTangent);
  }

  Operation *op;
  Value value, memory;
  ValueRange indices;
  Kind kind;
};
} // namespace

static LogicalResult linearizeExchange(RuleBuilder &b, Operation *op) {
  auto exchange = cast<LLVM::AtomicCmpXchgOp>(op);
  Value stored = LLVM::ExtractValueOp::create(b, b.primal(exchange), 1);
  auto choice = scf::IfOp::create(b, stored, true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  return b.store(exchange.getVal(), exchange.getPtr(), {});
}

std::optional<KnownFunction> ad::lookupFloatAtomic(Operation *op) {
  if (parallel::isFloatUpdate(op))
    return KnownFunction{
        [](FlowBuilder &flow, Operation *op) {
          Update(cast<LLVM::AtomicRMWOp>(op)).describe(flow);
        },
        [](RuleBuilder &b, Operation *op) {
          return Update(cast<LLVM::AtomicRMWOp>(op)).linearize(b);
        }};
  if (!isa<LLVM::AtomicCmpXchgOp>(op) || !op->hasAttr(attr::locked))
    return std::nullopt;
  return KnownFunction{[](FlowBuilder &flow, Operation *op) {
                         auto exchange = cast<LLVM::AtomicCmpXchgOp>(op);
                         flow.store(exchange.getVal(), exchange.getPtr());
                       },
                       linearizeExchange};
}

static void attachWaitingRules(MLIRContext *context) {
  attachConstantRule<TeamSizeOp, LockOp, UnlockOp, SpinOp>(context);
  attachRule<BarrierOp>(
      context, [](FlowBuilder &, BarrierOp) {},
      [](RuleBuilder &b, BarrierOp) {
        // One serves all directions.
        Operation *last = &*std::prev(b.getInsertionPoint());
        if (!last->hasAttr(attr::linear))
          b.linear<BarrierOp>();
        return success();
      });
  attachRule<TicketOp>(
      context, [](FlowBuilder &, TicketOp) {},
      [](RuleBuilder &b, TicketOp op) {
        if (Value ticket = b.primal(op); ticket.use_empty())
          b.linear<AwaitOp>(ticket, op.getBounds(), false);
        return success();
      });
  attachTranspose<BarrierOp>(
      context, [](TransposeBuilder &b, BarrierOp) { b.linear<BarrierOp>(); });
  attachTranspose<AwaitOp>(context, [](TransposeBuilder &b, AwaitOp op) {
    b.linear<AwaitOp>(b.primal(op.getTicket()), op.getBounds(),
                      !op.getReversed());
  });
}

void ad::registerParallelRules(DialectRegistry &registry) {
  registry.addExtension(
      +[](MLIRContext *context, ADDialect *) { attachWaitingRules(context); });
  registry.addExtension(+[](MLIRContext *context, memref::MemRefDialect *) {
    attachRule<memref::AtomicRMWOp>(
        context,
        [](FlowBuilder &flow, memref::AtomicRMWOp op) {
          Update(op).describe(flow);
        },
        [](RuleBuilder &b, memref::AtomicRMWOp op) {
          return Update(op).linearize(b);
        });
  });
}

/// The scheduling calls write to stack slots that the front end made for them.
/// Ordering.cpp has the functions among these that make threads wait.
static bool isInactive(StringRef name) {
  if (name.consume_front("__kmpc_"))
    return llvm::StringSwitch<bool>(name)
        .StartsWith("for_static_", true)
        .StartsWith("dispatch_", true)
        .StartsWith("doacross_", true)
        .Cases({"global_thread_num", "push_proc_bind", "flush", "single",
                "end_single", "master", "end_master", "masked", "end_masked",
                "critical", "critical_with_hint", "end_critical", "ordered",
                "end_ordered", "taskgroup", "end_taskgroup", "omp_taskwait",
                "omp_taskyield"},
               true)
        .Default(false);
  if (!name.consume_front("omp_"))
    return false;
  return llvm::StringSwitch<bool>(name)
      .Cases({"init_lock",
              "init_nest_lock",
              "init_lock_with_hint",
              "destroy_lock",
              "destroy_nest_lock",
              "set_lock",
              "set_nest_lock",
              "unset_lock",
              "unset_nest_lock",
              "test_lock",
              "test_nest_lock",
              "set_num_threads",
              "set_dynamic",
              "set_nested",
              "set_schedule",
              "set_max_active_levels",
              "in_parallel",
              "in_final",
              "get_dynamic",
              "get_nested",
              "get_num_procs",
              "get_level",
              "get_active_level",
              "get_max_active_levels",
              "get_thread_limit",
              "get_team_size",
              "get_ancestor_thread_num",
              "get_wtick"},
             true)
      .Default(false);
}

std::optional<KnownFunction> ad::lookupOpenMPFunction(StringRef name,
                                                      Operation *) {
  if (!isInactive(name))
    return std::nullopt;
  return KnownFunction{
      [](FlowBuilder &flow, Operation *) { flow.inactive({}); },
      [](RuleBuilder &, Operation *) { return success(); }};
}
