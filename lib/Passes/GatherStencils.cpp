// The adjoint of a stencil adds to neighbouring elements, so each iteration
// waits for the stores of the one before. This keeps the pending sums in
// registers, and adds to each element once; LLVM vectorises such recurrences.

#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::ad;

/// The widest stencil, in elements, and the largest loop that is worth a copy.
constexpr int64_t maxSpan = 8;
constexpr size_t maxAccesses = 64;
constexpr int64_t maxFactor = int64_t{1} << 20;

namespace {
/// An address: a sum of values from outside the loop, a multiple of its
/// counter, and a constant.
struct Affine {
  std::map<void *, int64_t> terms;
  int64_t stride = 0, offset = 0;
};

struct Access {
  Operation *op;
  Value address;
  Affine form;
  int64_t size;
};
} // namespace

static bool addTerm(Affine &form, Value value, int64_t factor, scf::ForOp loop,
                    unsigned depth = 0) {
  APInt number;
  if (std::abs(factor) > maxFactor || depth > 16)
    return false;
  if (matchPattern(value, m_ConstantInt(&number))) {
    form.offset += factor * number.trySExtValue().value_or(0);
    return number.getSignificantBits() <= 32;
  }
  if (value == loop.getInductionVar()) {
    form.stride += factor;
    return true;
  }
  if (loop.isDefinedOutsideOfLoop(value)) {
    form.terms[value.getAsOpaquePointer()] += factor;
    return true;
  }
  Operation *op = value.getDefiningOp();
  auto add = [&](unsigned i, int64_t times) {
    return addTerm(form, op->getOperand(i), factor * times, loop, depth + 1);
  };
  if (auto offset = dyn_cast_or_null<LLVM::GEPOp>(op)) {
    Type element = offset.getElemType();
    if (offset.getIndices().size() != 1 ||
        !(element.isF32() || element.isF64() || element.isInteger(8)))
      return false;
    int64_t size = element.getIntOrFloatBitWidth() / 8;
    if (offset.getDynamicIndices().empty())
      form.offset += factor * size * offset.getRawConstantIndices()[0];
    return add(0, 1) && (offset.getDynamicIndices().empty() || add(1, size));
  }
  // Narrower arithmetic may wrap.
  if (!op || !value.getType().isInteger(64))
    return false;
  if (isa<LLVM::AddOp, arith::AddIOp>(op))
    return add(0, 1) && add(1, 1);
  if (isa<LLVM::SubOp, arith::SubIOp>(op))
    return add(0, 1) && add(1, -1);
  if (isa<LLVM::MulOp, arith::MulIOp>(op))
    for (unsigned i : {0, 1})
      if (matchPattern(op->getOperand(i), m_ConstantInt(&number)) &&
          number.getSignificantBits() <= 20)
        return add(1 - i, number.getSExtValue());
  return false;
}

/// The linear accesses of a loop without control flow, if all are affine.
static std::optional<SmallVector<Access>> findAccesses(scf::ForOp loop) {
  SmallVector<Access> accesses;
  for (Operation &op : loop.getBody()->without_terminator()) {
    // Any other load is of the tape, or of primal memory.
    if (op.getNumRegions() == 0 &&
        (isMemoryEffectFree(&op) || isa<LLVM::LoadOp>(op)))
      continue;
    if (!isa<LoadOp, StoreOp, AccumulateOp>(op) || op.getAttr("mixed") ||
        op.hasAttr(attr::tagged))
      return std::nullopt;
    bool reads = isa<LoadOp>(op);
    Access access{&op, op.getOperand(reads ? 0 : 1)};
    Type type = reads ? op.getResult(0).getType() : op.getOperand(0).getType();
    if (!isa<LLVM::LLVMPointerType>(access.address.getType()) ||
        !(type.isF32() || type.isF64()) ||
        !addTerm(access.form, access.address, 1, loop) ||
        accesses.size() == maxAccesses)
      return std::nullopt;
    access.size = type.getIntOrFloatBitWidth() / 8;
    accesses.push_back(access);
  }
  return accesses;
}

/// The value that `value` has when the counter is as `mapping` says.
static Value evaluate(OpBuilder &b, Value value, scf::ForOp loop,
                      IRMapping &mapping) {
  if (!mapping.contains(value) && !loop.isDefinedOutsideOfLoop(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      evaluate(b, operand, loop, mapping);
    b.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookupOrDefault(value);
}

namespace {
/// Accumulations into neighbouring elements, from the one that is left first.
using Stencil = SmallVector<const Access *>;

class Gatherer {
public:
  Gatherer(scf::ForOp loop, ArrayRef<Access> accesses)
      : loop(loop), accesses(accesses), b(loop.getLoc(), loop) {}

  void run() {
    findStencils();
    if (stencils.empty())
      return;
    // The pending sums are invisible to the other accesses, which must lie
    // apart.
    first.map(loop.getInductionVar(), loop.getLowerBound());
    last.map(loop.getInductionVar(),
             arith::SubIOp::create(b, loop.getUpperBound(), loop.getStep())
                 .getResult());
    Value safe =
        arith::CmpIOp::create(b, arith::CmpIPredicate::slt,
                              loop.getLowerBound(), loop.getUpperBound());
    for (const Stencil &stencil : stencils)
      for (const Access &other : accesses)
        if (!isa<AccumulateOp>(other.op))
          safe =
              LLVM::SelectOp::create(b, safe, lieApart(stencil, other), safe);

    auto choice = scf::IfOp::create(b, loop.getResultTypes(), safe, true, true);
    loop->replaceAllUsesWith(choice);
    b.setInsertionPointToEnd(choice.elseBlock());
    scf::YieldOp::create(b, b.clone(*loop)->getResults());
    b.setInsertionPointToEnd(choice.thenBlock());
    loop->moveBefore(scf::YieldOp::create(b, loop.getResults()));
    SmallVector<Value> ends;
    b.setInsertionPoint(loop);
    for (const Stencil &stencil : stencils)
      ends.push_back(evaluate(b, stencil.front()->address, loop, last));
    for (auto [stencil, end] : llvm::zip(stencils, ends))
      gather(stencil, end);
  }

private:
  static int64_t distance(const Access &from, const Access &to) {
    return (to.form.offset - from.form.offset) / from.form.stride;
  }

  void findStencils() {
    for (const Access &access : accesses) {
      if (!isa<AccumulateOp>(access.op) ||
          std::abs(access.form.stride) != access.size)
        continue;
      auto *known = llvm::find_if(stencils, [&](const Stencil &stencil) {
        const Access &other = *stencil.front();
        int64_t gap = other.form.offset - access.form.offset;
        return other.form.terms == access.form.terms &&
               other.form.stride == access.form.stride &&
               gap % access.size == 0 && std::abs(gap) <= maxSpan * access.size;
      });
      (known == stencils.end() ? stencils.emplace_back() : *known)
          .push_back(&access);
    }
    for (Stencil &stencil : stencils)
      llvm::sort(stencil, [](const Access *left, const Access *right) {
        int64_t ahead = distance(*left, *right);
        return ahead != 0 ? ahead > 0 : left < right;
      });
    llvm::erase_if(stencils, [](const Stencil &stencil) {
      return distance(*stencil.front(), *stencil.back()) == 0;
    });
  }

  Value lieApart(const Stencil &stencil, const Access &other) {
    // The lowest and highest address that is touched.
    auto bounds = [&](const Access &trailing, const Access &leading) {
      Value from = evaluate(b, trailing.address, loop, first);
      Value to = evaluate(b, leading.address, loop, last);
      return trailing.form.stride < 0 ? std::pair(to, from)
                                      : std::pair(from, to);
    };
    auto [low, high] = bounds(*stencil.front(), *stencil.back());
    auto [otherLow, otherHigh] = bounds(other, other);
    auto endsBefore = [&](Value end, int64_t size, Value start) -> Value {
      end = LLVM::GEPOp::create(
          b, end.getType(), b.getI8Type(), end,
          ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(size)});
      return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ule, end, start);
    };
    Value below = endsBefore(high, stencil.front()->size, otherLow);
    return arith::OrIOp::create(b, below,
                                endsBefore(otherHigh, other.size, low));
  }

  /// `end` is the element that the last iteration completes.
  void gather(const Stencil &stencil, Value end) {
    const Access &trailing = *stencil.front();
    auto kept = cast<AccumulateOp>(trailing.op);
    Type type = kept.getValue().getType();
    int64_t span = distance(trailing, *stencil.back());
    LinearBuilder linear(loop.getLoc(), loop);

    SmallVector<Value> zeros(span, linear.zero(type));

    IRRewriter rewriter(loop.getContext());
    unsigned before = loop.getNumResults();
    loop = cast<scf::ForOp>(**loop.replaceWithAdditionalYields(
        rewriter, zeros, false,
        [&](OpBuilder &inside, Location, ArrayRef<BlockArgument> pending) {
          linear.setInsertionPoint(inside.getInsertionBlock(),
                                   inside.getInsertionPoint());
          SmallVector<Value> sums(span + 1);
          for (const Access *access : stencil) {
            Value &sum = sums[distance(trailing, *access)];
            sum = linear.add(sum, cast<AccumulateOp>(access->op).getValue());
          }
          for (auto [sum, waiting] : llvm::zip(sums, pending))
            sum = linear.add(sum, waiting);
          kept->moveBefore(inside.getInsertionBlock(),
                           inside.getInsertionPoint());
          kept.getValueMutable().assign(sums.front());
          return SmallVector<Value>(llvm::drop_begin(sums));
        }));
    for (const Access *access : llvm::drop_begin(stencil))
      access->op->erase();

    linear.setInsertionPointAfter(loop);
    for (auto [i, sum] :
         llvm::enumerate(loop.getResults().drop_front(before))) {
      auto offset = static_cast<int32_t>(static_cast<int64_t>(i + 1) *
                                         trailing.form.stride);
      linear
          .linear<AccumulateOp>(
              sum,
              LLVM::GEPOp::create(linear, end.getType(), linear.getI8Type(),
                                  end, ArrayRef<LLVM::GEPArg>{offset}),
              ValueRange(), false)
          ->setDiscardableAttrs(kept->getDiscardableAttrDictionary());
    }
  }

  scf::ForOp loop;
  ArrayRef<Access> accesses;
  ImplicitLocOpBuilder b;
  SmallVector<Stencil> stencils;
  /// The first and the last iteration.
  IRMapping first, last;
};
} // namespace

void ad::gatherStencils(func::FuncOp adjoint) {
  SmallVector<scf::ForOp> loops;
  adjoint.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops)
    if (std::optional<SmallVector<Access>> accesses = findAccesses(loop))
      Gatherer(loop, *accesses).run();
}
