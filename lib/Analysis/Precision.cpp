// Follows the need for exact bits backwards along the flow graph.

#include "Analysis/Precision.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether the op calls one of these functions of libm, for doubles or floats.
static bool callsLibm(Operation *op, ArrayRef<StringRef> names) {
  auto call = dyn_cast<LLVM::CallOp>(op);
  StringRef name = call ? call.getCallee().value_or("") : "";
  return llvm::is_contained(names, name) ||
         (name.consume_back("f") && llvm::is_contained(names, name));
}

/// The smooth functions for which LLVM has no intrinsic.
static const StringRef withoutIntrinsic[] = {"erf", "erfc", "expm1", "log1p",
                                             "asinh"};

bool ad::isTranscendental(Operation *op) {
  if (auto call = dyn_cast<LLVM::CallOp>(op)) {
    LLVM::MemoryEffectsAttr effects = call.getMemoryEffectsAttr();
    return callsLibm(op, withoutIntrinsic) && call.getResult() && effects &&
           effects.getOther() == LLVM::ModRefInfo::NoModRef &&
           effects.getErrnoMem() == LLVM::ModRefInfo::NoModRef;
  }
  return isa<math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op,
             math::Log10Op, math::SinOp, math::CosOp, math::TanOp, math::SinhOp,
             math::CoshOp, math::TanhOp, math::AtanOp, math::PowFOp,
             LLVM::ExpOp, LLVM::Exp2Op, LLVM::LogOp, LLVM::Log2Op,
             LLVM::Log10Op, LLVM::SinOp, LLVM::CosOp, LLVM::TanOp, LLVM::SinhOp,
             LLVM::CoshOp, LLVM::TanhOp, LLVM::ATanOp, LLVM::PowOp>(op);
}

bool ad::isSmooth(Operation *op) {
  return isTranscendental(op) ||
         isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
             arith::NegFOp, arith::ExtFOp, arith::TruncFOp, math::FmaOp,
             math::SqrtOp, LLVM::FAddOp, LLVM::FSubOp, LLVM::FMulOp,
             LLVM::FDivOp, LLVM::FNegOp, LLVM::FPExtOp, LLVM::FPTruncOp,
             LLVM::FMulAddOp, LLVM::FMAOp, LLVM::SqrtOp>(op);
}

void Precision::require(const Cell *cell) {
  if (cell)
    exact.insert(cell);
}

void Precision::require(const Object &object) {
  if (whole.insert(&object).second)
    for (const Slot &slot : object.slots)
      require(&slot.cell);
}

/// Most ops need their operands as they are. These only pass them on.
void Precision::requireOperands(Operation *op) {
  const FlowGraph &graph = effects.graph;
  Operation *owner =
      op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op;
  bool passesOn = isSmooth(op) || plainAddress(op) ||
                  graph.callees.contains(op) ||
                  isa<scf::ForOp, scf::WhileOp, scf::IfOp, InvokeOp,
                      func::FuncOp, arith::SelectOp, LLVM::SelectOp>(owner);
  // A library's `exp` is smooth too, though its own rounding is fixed.
  if (callsLibm(op, {"exp", "log", "sin", "cos", "tanh", "sqrt"}) ||
      callsLibm(op, withoutIntrinsic))
    passesOn |= !effects.isLibraryCall(op);
  llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
  if (isa<GuardOp>(op))
    op->walk(
        [&](Operation *inner) { used.insert_range(inner->getOperands()); });
  for (Value operand : used)
    if (!passesOn || !isFloatLike(operand.getType()))
      require(graph.find(operand));
}

void Precision::passBack(const Edge &edge) {
  auto slotsAt = [&](const Cell *pointer, int64_t size,
                     function_ref<void(const Slot &)> visit) {
    for (const Target &target : pointer->targets)
      if (const Slot *own =
              effects.graph.findSlot(*target.object, target.offsets, size))
        visit(*own);
  };
  if (edge.kind < Edge::Load && exact.contains(edge.to))
    require(edge.from);
  if (edge.kind == Edge::Load && exact.contains(edge.to))
    slotsAt(edge.from, edge.to->size, [&](const Slot &own) {
      for (const Slot *other : own.overlapping)
        require(&other->cell);
    });
  if (edge.kind == Edge::Store && !effects.isNeedless(edge.op))
    slotsAt(edge.to, edge.from->size, [&](const Slot &own) {
      if (exact.contains(&own.cell))
        require(edge.from);
    });
  if (edge.kind == Edge::CopyMemory &&
      llvm::any_of(edge.to->targets, [&](const Target &target) {
        return whole.contains(target.object) || touched.contains(target.object);
      }))
    for (const Target &target : edge.from->targets)
      require(*target.object);
}

Precision::Precision(const Effects &effects, ArrayRef<Activity> results)
    : effects(effects) {
  const FlowGraph &graph = effects.graph;
  func::FuncOp root = graph.root;
  SmallVector<Target> seen;
  for (auto [result, activity] :
       llvm::zip(root.front().getTerminator()->getOperands(), results))
    if (const Cell *cell = graph.find(result); cell && needsPrimal(activity)) {
      require(cell);
      llvm::append_range(seen, cell->targets);
    }
  for (Operation *op : effects.opsUnder(root)) {
    requireOperands(op);
    bool isPlain = plainAddress(op) || isa<LLVM::MemcpyOp, LLVM::MemmoveOp>(op);
    for (const Effect &effect : effects.of(op))
      if (effect.kind >= Effect::Inspect ||
          (effect.kind == Effect::Read && !isPlain))
        llvm::append_range(seen, effect.pointer->targets);
    for (const Effect &effect : effects.of(op))
      if (effect.kind == Effect::Write && effect.pointer->targets.empty())
        for (Value operand : op->getOperands())
          if (const Cell *cell = graph.find(operand)) {
            require(cell);
            llvm::append_range(seen, cell->targets);
          }
  }
  for (const Object &object : graph.objects)
    if (!object.isOwn() && !effects.isUnwanted(object))
      seen.push_back({const_cast<Object *>(&object), {}});
  llvm::SetVector<Object *> visible;
  addReachable(seen, visible);
  for (const Object *object : visible)
    require(*object);

  // Edges are in the order of the flow, so few rounds are needed.
  for (size_t known = 0, wholes = 0;
       known != exact.size() || wholes != whole.size();) {
    wholes = whole.size();
    for (; known < exact.size(); ++known)
      if (exact[known]->owner)
        touched.insert(exact[known]->owner);
    for (const Edge &edge : llvm::reverse(graph.edges))
      passBack(edge);
  }
}

bool Precision::isExact(Value value) const {
  const Cell *cell = effects.graph.find(value);
  return !cell || exact.contains(cell);
}
