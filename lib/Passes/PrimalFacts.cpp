// Turns the analyses of the primal into attributes and fast-math flags.

#include "PrimalFacts.h"
#include "../Loops/Loops.h"
#include "Analysis/Iterations.h"
#include "Analysis/Precision.h"
#include "Parallel/Ops.h"
#include "SharedLoads.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;

/// The loops of the root whose iterations are looked into.
constexpr size_t maxLoops = 64;
/// On a multiply-add in a loop that will not vectorise. Apart, only the sum
/// waits for the iteration before.
constexpr StringLiteral unfusedMark = "ad.unfused";

static bool isLoop(Operation *op) { return isa<scf::ForOp, scf::WhileOp>(op); }

static void setObjects(Operation *op, StringRef name,
                       ArrayRef<int32_t> objects) {
  op->setAttr(name, DenseI32ArrayAttr::get(op->getContext(), objects));
}

namespace {
enum class Rounding : uint8_t { Strict, Approximate, Reordered };
} // namespace

/// Adds the fast-math flags of `rounding`, or for `Strict` drops all.
static void setRounding(Operation *op, Rounding rounding) {
  auto change = [&]<typename Flags>(Flags own) {
    return rounding == Rounding::Strict ? Flags::none
           : rounding == Rounding::Approximate
               ? own | Flags::afn
               : own | Flags::reassoc | Flags::nsz;
  };
  if (auto native = dyn_cast<LLVM::FastmathFlagsInterface>(op))
    op->setAttr(
        native.getFastmathAttrName(),
        LLVM::FastmathFlagsAttr::get(
            op->getContext(), change(native.getFastmathAttr().getValue())));
  if (auto generic = dyn_cast<arith::ArithFastMathInterface>(op)) {
    arith::FastMathFlagsAttr own = generic.getFastMathFlagsAttr();
    op->setAttr(generic.getFastMathAttrName(),
                arith::FastMathFlagsAttr::get(
                    op->getContext(),
                    change(own ? own.getValue() : arith::FastMathFlags::none)));
  }
}

PrimalFacts::PrimalFacts(const Request &request,
                         const ActivityAnalysis &analysis, bool isOutermost)
    : request(request), effects(analysis, request.mode == Request::Mode::Split
                                              ? ArrayRef<Activity>()
                                              : request.arguments),
      ops(effects.opsUnder(effects.graph.root)) {
  if (request.mode == Request::Mode::Reverse) {
    reloads.emplace(effects, prover);
    markReloads();
  }
  if (request.mode != Request::Mode::Forward)
    markCheckpoints(isOutermost);
  if (request.mode == Request::Mode::Reverse)
    markScratch(func::FuncOp(effects.graph.root).front());
  if (request.mode == Request::Mode::Forward && isOutermost)
    markBlocks();
  if (isOutermost)
    markUnwrittenLoads(ops.getArrayRef(), effects, prover,
                       /*hasTape=*/request.mode != Request::Mode::Forward);
  // The halves of split mode share their code with those that want the results.
  if (request.mode != Request::Mode::Split)
    relaxRounding();
}

bool PrimalFacts::staysUnchanged(Operation *op, Value memory) const {
  return request.mode == Request::Mode::Forward ||
         (reloads && reloads->isUnchanged(op, memory));
}

void PrimalFacts::markLasting(ArrayRef<int32_t> objects) {
  auto add = [](Operation *op, int32_t number) {
    SmallVector<int32_t> all{number};
    if (auto known = op->getAttrOfType<DenseI32ArrayAttr>(attr::lasting))
      llvm::append_range(all, known.asArrayRef());
    setObjects(op, attr::lasting, all);
  };
  for (int32_t number : objects) {
    const Object &object = effects.graph.objects[number - 1];
    if (!lasting.insert(number).second)
      continue;
    if (object.origin == Object::Origin::Stack)
      add(object.site, number);
    for (const Effect &effect : effects.on(object))
      if (effect.kind == Effect::Free)
        add(effect.op, number);
  }
}

/// Whether the op is a load that a linear sweep could repeat.
static bool isPlainLoad(Operation *op) {
  return plainAddress(op) && op->getNumResults() == 1 &&
         isa<scf::IfOp, scf::ForOp, scf::WhileOp, func::FuncOp>(
             op->getParentOp());
}

void PrimalFacts::markReloads() {
  for (Operation *op : ops) {
    if (!isPlainLoad(op) ||
        !effects.analysis.isInvolved(op->getParentOfType<func::FuncOp>()))
      continue;
    std::optional<SmallVector<int32_t>> objects = reloads->findLasting(op);
    if (!objects)
      continue;
    setFlag(op, attr::reloadable);
    if (!objects->empty())
      setObjects(op, attr::lasting, *objects);
    markLasting(*objects);
  }
}

void PrimalFacts::markBlocks() {
  for (Operation *op : ops) {
    const Cell *pointer =
        isa<LLVM::LoadOp, LLVM::StoreOp>(op) && plainAddress(op)
            ? effects.graph.find(plainAddress(op))
            : nullptr;
    if (!pointer || pointer->targets.empty() ||
        !effects.analysis.isInvolved(op->getParentOfType<func::FuncOp>()))
      continue;
    llvm::SmallSetVector<int32_t, 4> numbers;
    for (const Target &target : pointer->targets) {
      const Object &object = *target.object;
      // An inner tape gives its storage to others without a call in between.
      bool isApart = object.isOwn() && !object.escapes &&
                     !effects.isExposed(object) &&
                     object.origin != Object::Origin::Tape;
      numbers.insert(isApart ? static_cast<int32_t>(object.number) : 0);
    }
    setObjects(op, blocksMark, numbers.getArrayRef());
  }
}

void PrimalFacts::markScratch(Block &block) {
  size_t count = 0;
  block.walk<WalkOrder::PreOrder>([&](Operation *loop) {
    if (isa<scf::IfOp>(loop))
      return WalkResult::advance();
    if (!isLoop(loop) || !effects.analysis.isInvolved(loop) ||
        !ops.contains(loop) || ++count > maxLoops)
      return WalkResult::skip();
    Iterations iterations(effects, prover, loop);
    if (isParallel(loop) || llvm::any_of(iterations.ops, [](Operation *op) {
          return isParallel(op) || op->hasAttr(attr::checkpointed);
        }))
      return WalkResult::skip();
    if (std::optional<SmallVector<int32_t>> scratch =
            iterations.findScratch()) {
      setObjects(loop, attr::scratch, *scratch);
      loop->walk([&](Operation *op) {
        if (ops.contains(op) && isPlainLoad(op) && reloads->isSteady(op, loop))
          setFlag(op, attr::steady);
      });
    }
    return WalkResult::skip();
  });
}

void PrimalFacts::markReruns(Operation *loop, Operation *marker) {
  Iterations iterations(effects, prover, loop);
  Reruns reruns(iterations, *reloads);
  auto isTaken = [](Operation *op) {
    return op->hasAttr(attr::checkpointed) || op->hasAttr(attr::rerun);
  };
  if (reruns.obstacle)
    return warnOfWholeTape(marker->getLoc(), reruns.obstacle, reruns.reason);
  if (isTaken(loop) || llvm::any_of(iterations.ops, isTaken))
    return warnOfWholeTape(marker->getLoc(), nullptr,
                           "it shares code with another such loop, or lies in "
                           "one; ask in the outermost loop alone");
  // Each run has to round alike, or it could take another path.
  for (Operation *op : iterations.ops) {
    setRounding(op, Rounding::Strict);
    if (isLoop(op))
      setCount(op, attr::rerun, 0);
  }
  for (auto [op, rerun] : reruns.ops)
    setCount(op, attr::rerun, static_cast<size_t>(rerun));
  setFlag(loop, attr::checkpointed);
  setFlag(marker, attr::checkpointed);
  setObjects(loop, attr::lasting, reruns.lasting);
  markLasting(reruns.lasting);
  for (Operation *site : reruns.collected)
    setFlag(site, attr::checkpointed);
}

void PrimalFacts::markCheckpoints(bool isOutermost) {
  for (Operation *marker : ops) {
    if (!isa<CheckpointOp>(marker))
      continue;
    Operation *loop = marker;
    while (!isLoop(loop) && !isa<func::FuncOp>(loop))
      loop = loop->getParentOp();
    if (!effects.analysis.isInvolved(loop) || loop->hasAttr(attr::checkpointed))
      continue;
    if (!isLoop(loop))
      warnOfWholeTape(
          marker->getLoc(), nullptr,
          "no loop of this function is around the request for them; "
          "move it into the body of the loop");
    else if (request.mode == Request::Mode::Split || !isOutermost)
      warnOfWholeTape(marker->getLoc(), nullptr,
                      "they serve neither split mode nor a derivative that is "
                      "differentiated again; use plain reverse mode");
    else if (isParallel(loop) ||
             llvm::any_of(loop->getResultTypes(), llvm::IsaPred<TensorType>))
      warnOfWholeTape(marker->getLoc(), nullptr,
                      "it is parallel or carries tensors; ask in a serial loop "
                      "over memory");
    else
      markReruns(loop, marker);
  }
}

/// The ops that add to a carried value, if the loop does nothing else with it.
static SmallVector<Operation *> findSum(Value carried, OpOperand &yielded) {
  SmallVector<Operation *> chain;
  for (Value sum = carried; sum.hasOneUse(); sum = chain.back()->getResult(0)) {
    OpOperand &use = *sum.use_begin();
    Operation *op = use.getOwner();
    if (&use == &yielded)
      return chain;
    unsigned position = use.getOperandNumber();
    bool adds = isa<arith::AddFOp, LLVM::FAddOp>(op) ||
                (isa<arith::SubFOp, LLVM::FSubOp>(op) && position == 0) ||
                (isa<LLVM::FMulAddOp>(op) && position == 2);
    // To add and subtract a constant may be meant to round.
    if (!adds || (op->getNumOperands() == 2 &&
                  matchPattern(op->getOperand(1 - position), m_Constant())))
      break;
    chain.push_back(op);
  }
  return {};
}

static void relaxSums(scf::ForOp loop, const Precision &precision) {
  SmallVector<Operation *> sums;
  bool isSerial = false;
  for (BlockArgument carried : loop.getRegionIterArgs()) {
    SmallVector<Operation *> chain =
        findSum(carried, *loop.getTiedLoopYieldedValue(carried));
    if (!precision.isExact(carried))
      llvm::append_range(sums, chain);
    isSerial |= chain.empty() && isFloatLike(carried.getType());
  }
  for (Operation *sum : sums) {
    setRounding(sum, Rounding::Reordered);
    if (isSerial && isa<LLVM::FMulAddOp>(sum))
      setFlag(sum, unfusedMark);
  }
}

/// Only sums are reordered: elsewhere the order may be what keeps the digits.
void PrimalFacts::relaxRounding() {
  Precision precision(effects, request.results);
  for (Operation *op : ops) {
    if (isTranscendental(op) && !precision.isExact(op->getResult(0)))
      setRounding(op, Rounding::Approximate);
    if (auto loop = dyn_cast<scf::ForOp>(op))
      relaxSums(loop, precision);
  }
}

void ad::relaxPartials(func::FuncOp linearized) {
  linearized.walk([](LLVM::FMulAddOp op) {
    if (!op->hasAttr(unfusedMark))
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value product = LLVM::FMulOp::create(b, op.getA(), op.getB());
    op->replaceAllUsesWith(
        LLVM::FAddOp::create(b, product, op.getC(), op.getFastmathFlags()));
    op.erase();
  });
  DenseSet<Operation *> partials;
  linearized.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (!isSmooth(op) || !llvm::all_of(op->getUsers(), [&](Operation *user) {
          return isa<ScaleOp>(user) ? user->hasAttr(attr::linear)
                                    : partials.contains(user);
        }))
      return;
    partials.insert(op);
    if (isTranscendental(op))
      setRounding(op, Rounding::Approximate);
  });
}
