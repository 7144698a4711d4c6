// Wraps a loop nest in the rounds that Runtime/Sums.h directs.

#include "Access.h"
#include "Calls.h"
#include "Ranges.h"
#include "Runtime/Layout.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

/// Accesses that lie further apart get spans of their own.
constexpr int64_t maxGap = 512;

namespace {
/// Accesses whose addresses differ by constants.
struct Span {
  /// Of the lowest.
  LinearForm form;
  int64_t bytes, unit;
  SmallVector<Operation *> ops;
  /// It has no form, and its range is learnt as the nest runs.
  bool isOpen = false;
};

class NestRewriter {
public:
  NestRewriter(scf::ForOp nest, bool isAtomic, Helpers &helpers)
      : nest(nest), isAtomic(isAtomic), helpers(helpers), b(nest) {}

  void run(ArrayRef<Operation *> sums) {
    SmallVector<Operation *> plain = collect(nest, [&](Operation *op) {
      return isa<LoadOp, StoreOp, CopyOp>(op) &&
             llvm::any_of(
                 sums, [&](Operation *sum) { return mayShareObject(op, sum); });
    });
    bool allowsBuffers = llvm::all_of(plain, [](Operation *op) {
      return !Access::is(op) || Access(op).hasAddress();
    });
    if (!allowsBuffers)
      plain.clear();
    // A call before each access costs nothing outside the innermost loops, and
    // it is the only way where the arrays interleave.
    auto *drained = llvm::partition(plain, [&](Operation *op) {
      return Access::is(op) && Access(op).isPredictableIn(nest) &&
             isInInnermostLoop(op) && llvm::none_of(sums, [&](Operation *sum) {
               return !Access(sum).isBoundedIn(nest) && mayShareObject(op, sum);
             });
    });
    for (Operation *op : sums)
      addToSpan(op, allowsBuffers && !op->getAttr("mixed") ? Access(op).unit()
                                                           : ADNoBuffer);
    for (Operation *op : llvm::make_range(plain.begin(), drained))
      addToSpan(op, ADPlainAccess);

    record =
        createPrivateSlot(b, sizeof(ADNest) + (spans.size() * sizeof(ADSpan)));
    buildRounds();
    for (Operation *op : llvm::make_range(drained, plain.end()))
      drainBefore(op);
  }

private:
  static bool isInInnermostLoop(Operation *op) {
    return collect(op->getParentOfType<scf::ForOp>(), llvm::IsaPred<scf::ForOp>)
        .empty();
  }

  void addToSpan(Operation *op, int64_t unit) {
    Access access(op);
    Emitter at(op);
    Value address = addresses[op] = access.address(at, layouts, nest);
    if (!access.isBoundedIn(nest))
      return spans.push_back({{}, 0, unit, {op}, true});
    LinearForm form = LinearForm::of(address);
    if (unit > 0 && !form.movesInStepsOf(unit, nest))
      unit = ADNoBuffer;
    for (Span &span : spans) {
      int64_t gap = form.constant - span.form.constant;
      if (span.isOpen || span.unit != unit || !span.form.hasSameTerms(form) ||
          std::abs(gap) > maxGap || (unit > 0 && gap % unit))
        continue;
      span.bytes = std::max(span.bytes, gap + access.bytes()) -
                   std::min<int64_t>(gap, 0);
      span.form.constant += std::min<int64_t>(gap, 0);
      return span.ops.push_back(op);
    }
    spans.push_back({std::move(form), access.bytes(), unit, {op}});
  }

  Value field(size_t offset) {
    return b.advance(record, static_cast<int64_t>(offset));
  }
  Value field(size_t span, size_t offset) {
    return field(sizeof(ADNest) + (span * sizeof(ADSpan)) + offset);
  }

  void describeIterations(Value from, Value to) {
    Ranges ranges(b, nest, from, arith::SubIOp::create(b, to, b.i64(1)));
    Value work = b.zero(b.getF64Type());
    for (auto [i, span] : llvm::enumerate(spans)) {
      auto [low, high] = ranges.addresses(span.form, span.bytes);
      LLVM::StoreOp::create(b, low, field(i, offsetof(ADSpan, low)));
      LLVM::StoreOp::create(b, high, field(i, offsetof(ADSpan, high)));
      LLVM::StoreOp::create(b, b.i64(span.unit),
                            field(i, offsetof(ADSpan, unit)));
      if (span.unit == ADPlainAccess)
        continue;
      Value count = arith::ConstantOp::create(
          b, b.getF64FloatAttr(static_cast<double>(span.ops.size())));
      work = arith::AddFOp::create(
          b, work,
          arith::MulFOp::create(b, count, ranges.repetitions(span.ops[0])));
    }
    LLVM::StoreOp::create(b, work, field(offsetof(ADNest, work)));
  }

  /// The span's buffer may change at each miss.
  void redirectOpen(size_t index) {
    Operation *sum = spans[index].ops.front();
    int64_t unit = spans[index].unit;
    if (unit == ADNoBuffer)
      return makeAtomic(sum, helpers);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(sum);
    auto load = [&](Type type, size_t offset) -> Value {
      return LLVM::LoadOp::create(b, type, field(index, offset));
    };
    Type i64 = b.getI64Type();
    Value address = convertInteger(b, addresses[sum], i64);
    Value offset =
        arith::SubIOp::create(b, address, load(i64, offsetof(ADSpan, origin)));
    Value hits = b.both(b.compare(arith::CmpIPredicate::ult, offset,
                                  load(i64, offsetof(ADSpan, bytes))),
                        b.compare(arith::CmpIPredicate::eq,
                                  b.both(offset, b.i64(unit - 1)), b.i64(0)));
    b.ifElse(hits, [&](bool isBuffered) {
      if (isBuffered) {
        Value own =
            b.advance(load(b.ptrType(), offsetof(ADSpan, base)), offset);
        return b.clone(*sum)->setOperands({sum->getOperand(0), own});
      }
      makeAtomic(b.clone(*sum), helpers);
      helpers.call(
          b, "__ad_nest_miss",
          {record, b.i64(static_cast<int64_t>(index)), address, b.i64(unit)});
    });
    sum->erase();
  }

  void redirect(Operation *sum, Value base, Value origin) {
    Emitter at(sum);
    auto addToBase = [&] {
      Value offset = arith::SubIOp::create(
          at, convertInteger(at, addresses[sum], at.getI64Type()), origin);
      Value address = at.advance(base, offset);
      at.clone(*sum)->setOperands({sum->getOperand(0), address});
    };
    if (isAtomic)
      at.ifElse(at.isNonNull(base), [&](bool isBuffered) {
        isBuffered ? addToBase() : makeAtomic(at.clone(*sum), helpers);
      });
    else
      addToBase();
    sum->erase();
  }

  void buildRounds() {
    Type i64 = b.getI64Type(), counter = nest.getInductionVar().getType();
    helpers.call(b, "__ad_nest_begin",
                 {record, convertInteger(b, nest.getLowerBound(), i64),
                  convertInteger(b, nest.getUpperBound(), i64),
                  b.i64(std::ssize(spans)), b.i64(isAtomic)});
    TypeRange types = nest.getResultTypes();
    SmallVector<Location> places(types.size(), b.getLoc());
    auto rounds = scf::WhileOp::create(b, types, nest.getInitArgs());
    nest->replaceAllUsesWith(rounds);
    scf::YieldOp::create(
        b,
        b.createBlock(&rounds.getAfter(), {}, types, places)->getArguments());
    Block *round = b.createBlock(&rounds.getBefore(), {}, types, places);

    Value from = LLVM::LoadOp::create(b, i64, field(offsetof(ADNest, from)));
    describeIterations(
        from, LLVM::LoadOp::create(b, i64, field(offsetof(ADNest, to))));
    Value to = helpers.call(b, "__ad_nest_enter", record);
    for (auto [i, span] : llvm::enumerate(spans)) {
      if (span.isOpen)
        redirectOpen(i);
      if (span.isOpen || span.unit == ADPlainAccess)
        continue;
      Value base = LLVM::LoadOp::create(b, b.ptrType(),
                                        field(i, offsetof(ADSpan, base)));
      Value origin =
          LLVM::LoadOp::create(b, i64, field(i, offsetof(ADSpan, origin)));
      for (Operation *sum : span.ops)
        redirect(sum, base, origin);
    }
    nest.setLowerBound(convertInteger(b, from, counter));
    nest.setUpperBound(convertInteger(b, to, counter));
    nest.getInitArgsMutable().assign(round->getArguments());
    nest->moveBefore(round, round->end());
    Value more = helpers.call(b, "__ad_nest_leave", record);
    scf::ConditionOp::create(
        b, b.compare(arith::CmpIPredicate::ne, more, b.i64(0)),
        nest.getResults());
  }

  void drainBefore(Operation *op) {
    Emitter at(op);
    auto copy = dyn_cast<CopyOp>(op);
    Value start = copy ? copy.getTarget() : Access(op).address(at, layouts);
    helpers.call(at, "__ad_nest_drain",
                 {record, convertInteger(at, start, at.getI64Type()),
                  copy ? copy.getBytes() : at.i64(Access(op).bytes())});
  }

  scf::ForOp nest;
  bool isAtomic;
  Helpers &helpers;
  Emitter b;
  Value record;
  SmallVector<Span> spans;
  Layouts layouts;
  DenseMap<Operation *, Value> addresses;
};
} // namespace

void parallel::protectNest(scf::ForOp nest, ArrayRef<Operation *> sums,
                           bool isAtomic, Helpers &helpers) {
  NestRewriter(nest, isAtomic, helpers).run(sums);
}
