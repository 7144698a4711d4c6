// Rules of the llvm dialect's memory ops, addresses and aggregates.

#include "CoreRules.h"
#include "Parallel/Parallel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"

#include <numeric>

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::LLVM;

static int64_t allocationSize(const DataLayout &layout, Type type) {
  return static_cast<int64_t>(
      llvm::alignTo(layout.getTypeSize(type).getKnownMinValue(),
                    layout.getTypeABIAlignment(type)));
}

static Offsets scaled(const Offsets &offsets, int64_t factor) {
  if (factor <= -Offsets::limit || factor >= Offsets::limit ||
      std::abs(offsets.phase) > (1 << 20) || offsets.stride > (1 << 20))
    return Offsets::multiples(offsets.stride == 0 && offsets.phase == 0 ? 0
                                                                        : 1);
  return Offsets::exactly(offsets.phase * factor) +
         Offsets::multiples(offsets.stride * factor);
}

Offsets ad::possibleValues(Value index, unsigned depth) {
  APInt number;
  if (matchPattern(index, m_ConstantInt(&number)))
    return number.getSignificantBits() > 40
               ? Offsets::multiples(1)
               : Offsets::exactly(number.getSExtValue());
  Operation *op = index.getDefiningOp();
  if (!op || depth > 6)
    return Offsets::multiples(1);
  auto operand = [&](unsigned i) {
    return possibleValues(op->getOperand(i), depth + 1);
  };
  if (isa<SExtOp, ZExtOp, arith::ExtSIOp, arith::IndexCastOp>(op))
    return operand(0).isExact() ? Offsets::multiples(1) : operand(0);
  if (isa<AddOp, arith::AddIOp>(op))
    return operand(0) + operand(1);
  if (isa<SubOp, arith::SubIOp>(op))
    return operand(0) + -operand(1);
  if (isa<MulOp, arith::MulIOp>(op)) {
    Offsets left = operand(0), right = operand(1);
    if (left.isExact())
      std::swap(left, right);
    if (right.isExact())
      return scaled(left, right.phase);
    return scaled(Offsets::multiples(std::gcd(left.phase, left.stride)),
                  std::gcd(right.phase, right.stride));
  }
  if (isa<ShlOp, arith::ShLIOp>(op))
    if (Offsets bits = operand(1);
        bits.isExact() && bits.phase >= 0 && bits.phase < 20)
      return scaled(operand(0), int64_t{1} << bits.phase);
  return Offsets::multiples(1);
}

/// Whether a variable index may be trusted to stay inside its array. Programs
/// do run from one row of a matrix into the next, and past a last member of
/// length 1.
static bool staysInside(GEPOp op, LLVMArrayType array) {
  auto isMatrix = [](Type type) {
    auto outer = dyn_cast<LLVMArrayType>(type);
    return outer && isa<LLVMArrayType>(outer.getElementType());
  };
  auto base = op.getBase().getDefiningOp<GEPOp>();
  auto slot = op.getBase().getDefiningOp<AllocaOp>();
  return array.getNumElements() > 1 && !isMatrix(op.getElemType()) &&
         !op.getBase().getDefiningOp<AddressOfOp>() &&
         !(base && isa<LLVMArrayType>(base.getElemType())) &&
         !(slot && isMatrix(slot.getElemType()));
}

static Offsets offsetsOf(GEPOp op) {
  DataLayout layout = DataLayout::closest(op);
  // An address one past the end is only made to be compared or stepped back.
  bool isAccessed = llvm::all_of(op->getUses(), [](OpOperand &use) {
    return isa<LLVM::LoadOp>(use.getOwner()) ||
           (isa<LLVM::StoreOp>(use.getOwner()) && use.getOperandNumber() == 1);
  });
  Offsets total;
  Type type;
  for (auto index : op.getIndices()) {
    auto constant = dyn_cast<IntegerAttr>(index);
    if (auto record = dyn_cast_or_null<LLVMStructType>(type)) {
      int64_t offset = 0;
      for (Type member : record.getBody().take_front(constant.getInt() + 1)) {
        if (type != record)
          offset += allocationSize(layout, type);
        type = member;
        if (!record.isPacked())
          offset = static_cast<int64_t>(
              llvm::alignTo(offset, layout.getTypeABIAlignment(member)));
      }
      total = total + Offsets::exactly(offset);
      continue;
    }
    auto array = dyn_cast_or_null<LLVMArrayType>(type);
    type = !type   ? op.getElemType()
           : array ? array.getElementType()
                   : cast<VectorType>(type).getElementType();
    int64_t size = allocationSize(layout, type);
    Offsets step = constant ? Offsets::exactly(constant.getInt() * size)
                            : scaled(possibleValues(cast<Value>(index)), size);
    if (!step.isExact() && array && staysInside(op, array)) {
      int64_t last =
          (static_cast<int64_t>(array.getNumElements()) - isAccessed) * size;
      if (step.meets(0, last))
        step = step.within(0, last);
    }
    total = total + step;
  }
  return total;
}

static LogicalResult linearizeAlloca(RuleBuilder &b, AllocaOp op) {
  if (!b.hasShadow(op))
    return success();
  Value size = arith::ConstantIntOp::create(
      b, allocationSize(DataLayout::closest(op), op.getElemType()), 64);
  Value bytes = b.createOrFold<arith::MulIOp>(
      asBytes(b, b.primal(op.getArraySize())), size);
  unsigned alignment = op.getAlignment().value_or(16);
  // Long arrays of a round size would fall into the same few sets of the cache,
  // one for each direction. Aligning one also aligns LLVM's spilled vectors.
  constexpr int64_t cacheLine = 64, roundSize = 1024;
  if (APInt known;
      matchPattern(bytes, m_ConstantInt(&known)) && known.sge(roundSize)) {
    alignment = std::max<unsigned>(alignment, cacheLine);
    if (known.urem(roundSize) == 0)
      bytes =
          arith::ConstantIntOp::create(b, known.getSExtValue() + cacheLine, 64);
  }
  adoptShadow(
      b, op, AllocaOp::create(b, op.getType(), b.getI8Type(), bytes, alignment),
      0, alignment);
  return success();
}

template <typename... Ops>
static void attachBlockCopyRules(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Ops op) {
         flow.copyMemory(op.getDst(), op.getSrc(), op.getLen());
       },
       [](RuleBuilder &b, Ops op) {
         return b.copyMemory(op.getDst(), op.getSrc(),
                             asBytes(b, b.primal(op.getLen())));
       }),
   ...);
}

template <typename... Ops>
static void attachAliasRules(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Operation *op) {
         flow.copy(op->getOperand(0), op->getResult(0));
       },
       [](RuleBuilder &b, Operation *op) { return linearizeView(b, op); }),
   ...);
}

/// Counters and flags are kept in step in the shadow, as other integers are.
static bool isCounter(AtomicRMWOp op) {
  return op.getType().isInteger() &&
         (op.getBinOp() != AtomicBinOp::xchg || !op.getType().isInteger(64));
}

static void attachAtomicRules(MLIRContext *context) {
  attachRule<AtomicRMWOp>(
      context,
      [](FlowBuilder &flow, AtomicRMWOp op) {
        if (std::optional<KnownFunction> rule = lookupFloatAtomic(op))
          return rule->describe(flow, op);
        if (isCounter(op))
          return flow.store(op.getRes(), op.getPtr());
        flow.opaque();
      },
      [](RuleBuilder &b, AtomicRMWOp op) {
        if (std::optional<KnownFunction> rule = lookupFloatAtomic(op))
          return rule->linearize(b, op);
        b.ifShadowed(op.getPtr(), [&] {
          if (!b.ownsShadow(op.getPtr()))
            repeatOnShadows(b, op);
          return Value();
        });
        return success();
      });
  attachRule<AtomicCmpXchgOp>(
      context,
      [](FlowBuilder &flow, AtomicCmpXchgOp op) {
        if (std::optional<KnownFunction> rule = lookupFloatAtomic(op))
          return rule->describe(flow, op);
        Type type = op.getVal().getType();
        if (type.isInteger() && type.getIntOrFloatBitWidth() < 64)
          return flow.store(op.getVal(), op.getPtr());
        flow.opaque();
      },
      [](RuleBuilder &b, AtomicCmpXchgOp op) {
        if (std::optional<KnownFunction> rule = lookupFloatAtomic(op))
          return rule->linearize(b, op);
        if (b.isActive(op.getVal()))
          return b.refuse(
              "an active float is exchanged atomically; use a plain "
              "store, or give this function a custom rule");
        b.ifShadowed(op.getPtr(), [&] {
          if (!b.ownsShadow(op.getPtr()))
            repeatOnShadows(b, op);
          return Value();
        });
        return success();
      });
}

/// Aggregates are left only at the border of ops that take or give them whole.
static void attachAggregateRules(MLIRContext *context) {
  attachRule<ExtractValueOp>(
      context,
      [](FlowBuilder &flow, ExtractValueOp op) {
        if (isMemoryType(op.getType()))
          flow.foreign(op);
        else if (op.getType().isInteger())
          flow.scramble(op.getContainer(), op);
      },
      [](RuleBuilder &, ExtractValueOp) { return success(); });
  attachRule<InsertValueOp>(
      context,
      [](FlowBuilder &flow, InsertValueOp op) {
        flow.copy(op.getContainer(), op);
        flow.copy(op.getValue(), op);
      },
      [](RuleBuilder &, InsertValueOp) { return success(); });
}

void ad::attachPointerRules(MLIRContext *context) {
  attachRule<AllocaOp>(
      context,
      [](FlowBuilder &flow, AllocaOp op) { flow.allocate(op, Storage::Stack); },
      [](RuleBuilder &b, AllocaOp op) { return linearizeAlloca(b, op); });
  attachRule<GEPOp>(
      context,
      [](FlowBuilder &flow, GEPOp op) {
        flow.offset(op.getBase(), offsetsOf(op), op);
      },
      [](RuleBuilder &b, GEPOp op) { return linearizeView(b, op); });
  attachRule<AddressOfOp>(
      context,
      [](FlowBuilder &flow, AddressOfOp op) {
        flow.addressOf(op.getGlobalNameAttr(), op);
      },
      [](RuleBuilder &b, AddressOfOp op) -> LogicalResult {
        FailureOr<Value> shadow = b.globalShadow(op.getGlobalNameAttr(), op);
        if (succeeded(shadow))
          b.setShadow(op, *shadow);
        return shadow;
      });
  attachRule<LLVM::LoadOp>(
      context,
      [](FlowBuilder &flow, LLVM::LoadOp op) { flow.load(op.getAddr(), op); },
      [](RuleBuilder &b, LLVM::LoadOp op) {
        return b.load(op.getAddr(), {}, op);
      });
  attachRule<LLVM::StoreOp>(
      context,
      [](FlowBuilder &flow, LLVM::StoreOp op) {
        flow.store(op.getValue(), op.getAddr());
      },
      [](RuleBuilder &b, LLVM::StoreOp op) {
        return b.store(op.getValue(), op.getAddr(), {});
      });
  attachBlockCopyRules<MemcpyOp, MemmoveOp>(context);
  attachRule<MemcpyInlineOp>(
      context,
      [](FlowBuilder &flow, MemcpyInlineOp op) {
        flow.copyMemory(op.getDst(), op.getSrc(), {});
      },
      [](RuleBuilder &b, MemcpyInlineOp op) {
        return b.copyMemory(
            op.getDst(), op.getSrc(),
            arith::ConstantIntOp::create(b, op.getLen().getSExtValue(), 64));
      });
  attachRule<MemsetOp>(
      context,
      [](FlowBuilder &flow, MemsetOp op) {
        flow.overwrite(op.getDst(), op.getLen());
      },
      [](RuleBuilder &b, MemsetOp op) {
        return b.copyMemory(op.getDst(), {}, asBytes(b, b.primal(op.getLen())));
      });
  attachAliasRules<AddrSpaceCastOp, ThreadlocalAddressOp,
                   LaunderInvariantGroupOp, StripInvariantGroupOp,
                   PtrAnnotation>(context);
  attachAtomicRules(context);
  attachAggregateRules(context);
  attachConstantRule<ZeroOp, UndefOp, PoisonOp, FenceOp, Prefetch,
                     LifetimeStartOp, LifetimeEndOp, InvariantStartOp,
                     InvariantEndOp, AssumeOp, NoAliasScopeDeclOp, StackSaveOp,
                     StackRestoreOp, DbgValueOp, DbgDeclareOp, DbgLabelOp,
                     VarAnnotation, IsConstantOp, EhTypeidForOp, Trap,
                     DebugTrap, UBSanTrap>(context);
}
