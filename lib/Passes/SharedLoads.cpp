// Finds the loads that can share slots of the tape, and builds their tables.

#include "SharedLoads.h"
#include "../Loops/LockStep.h"
#include "Analysis/Reloads.h"
#include "Parallel/Ops.h"
#include "TapePlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::ad;

/// The loops around a load, the values behind its address, and the loops of a
/// request that are looked at.
constexpr size_t maxNest = 6, maxValues = 64, maxLoops = 256;
/// A table of this many slots cannot be allocated, and its size does not wrap.
constexpr int64_t tooManySlots = int64_t{1} << 56;

using SteadyTest = function_ref<bool(Operation *load, Operation *loop)>;

static bool isInside(Value value, Operation *loop) {
  return loop->isAncestor(value.getParentBlock()->getParentOp());
}

static scf::ForOp loopCountedBy(Value value) {
  scf::ForOp loop = scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value ? loop : nullptr;
}

static Polynomial symbolFor(Value value) {
  return Polynomial(Polynomial::Symbol(value, false));
}

namespace {
/// Lays out the table of one load for one loop.
class TableFinder {
public:
  /// `nest` has the loops around the load, from the innermost to the table's.
  TableFinder(Operation *load, ArrayRef<Operation *> nest, Prover &prover,
              SteadyTest isSteady)
      : load(load), loop(nest.back()), nest(nest), prover(prover),
        isSteady(isSteady) {}

  std::optional<LoadTable> run() {
    if (!addCounters(load->getOperands(), loose) ||
        (nest.size() == 1 && !loose.empty()))
      return std::nullopt;
    LoadTable table{load, loop};
    std::vector<Polynomial> sums = findSums();
    if (sums.size() >= nest.size())
      return std::nullopt;
    for (const Polynomial &sum : sums) {
      std::optional<Polynomial> most = findMost(sum);
      std::optional<Polynomial> negatedLeast = findMost(sum * -1);
      if (!most || !negatedLeast)
        return std::nullopt;
      table.axes.push_back({sum, *negatedLeast * -1, *most});
    }
    table.saved = nest.size() - sums.size();
    return table;
  }

private:
  /// Adds the counters that the values follow from, unless more goes into them.
  bool addCounters(ValueRange values, llvm::SetVector<Value> &counters) {
    llvm::SetVector<Value> work(values.begin(), values.end());
    for (size_t i = 0; i < work.size(); ++i) {
      Value value = work[i];
      if (!isInside(value, loop))
        continue;
      if (loopCountedBy(value)) {
        counters.insert(value);
        continue;
      }
      // Float arithmetic may round otherwise from one iteration to the next.
      Operation *op = value.getDefiningOp();
      if (!op || op->getNumRegions() || i > maxValues ||
          isa<CallOpInterface>(op) ||
          llvm::any_of(op->getOperandTypes(), isFloatLike) ||
          !(plainAddress(op) ? isSteady(op, loop) : isMemoryEffectFree(op)))
        return false;
      work.insert_range(op->getOperands());
    }
    return true;
  }

  bool isInvariant(Value value) {
    llvm::SetVector<Value> counters;
    return addCounters(value, counters) && counters.empty();
  }

  /// Sums of counters that determine the address. Counters with the same factor
  /// in it, as in `x[i + j]`, make one sum.
  std::vector<Polynomial> findSums() {
    DenseMap<Value, Polynomial> factors;
    llvm::SetVector<Value> alone = loose;
    if (std::optional<Extent> extent = prover.extentOf(load, false)) {
      SmallVector<Value> opaque{extent->base};
      for (const auto &[monomial, count] : extent->start.terms) {
        SmallVector<Value> moving;
        Polynomial factor;
        factor.terms[{}] = count;
        for (Polynomial::Symbol symbol : monomial)
          if (isInvariant(symbol.getPointer()))
            factor = factor * Polynomial(symbol);
          else
            moving.push_back(symbol.getPointer());
        if (moving.size() == 1 && loopCountedBy(moving[0]))
          factors[moving[0]] = factors[moving[0]] + factor;
        else
          llvm::append_range(opaque, moving);
      }
      alone.clear();
      if (!addCounters(opaque, alone))
        alone = loose;
    }

    std::vector<Polynomial> sums, shared;
    for (Operation *each : nest) {
      auto counted = dyn_cast<scf::ForOp>(each);
      Value counter = counted ? counted.getInductionVar() : Value();
      if (!alone.contains(counter) && !factors.contains(counter))
        continue;
      Polynomial factor = alone.contains(counter) ? 0 : factors[counter];
      auto same = llvm::find_if(shared, [&](const Polynomial &other) {
        return factor != 0 && (other == factor || other == factor * -1);
      });
      if (same == shared.end()) {
        shared.push_back(factor);
        sums.push_back(symbolFor(counter));
      } else {
        Polynomial &sum = sums[same - shared.begin()];
        sum = sum + (symbolFor(counter) * (*same == factor ? 1 : -1));
      }
    }
    return sums;
  }

  /// Puts for each counter, innermost first, the end of its range that makes
  /// `sum` largest. With factors of one, a table is no sparser than its loops.
  std::optional<Polynomial> findMost(Polynomial sum) {
    for (Operation *each : nest) {
      auto counted = dyn_cast<scf::ForOp>(each);
      Value counter = counted ? counted.getInductionVar() : Value();
      if (!sum.mentions([&](Value value) { return value == counter; }))
        continue;
      Polynomial factor = sum.with(counter, symbolFor(counter) + 1) - sum;
      if ((factor != 1 && factor != -1) || counted.getUnsignedCmp() ||
          !matchPattern(counted.getStep(), m_One()))
        return std::nullopt;
      Value end =
          factor == 1 ? counted.getUpperBound() : counted.getLowerBound();
      Polynomial last = isInvariant(end) && !matchPattern(end, m_Constant())
                            ? symbolFor(end)
                            : prover.valueAt(end, each->getBlock());
      sum = sum.with(counter, factor == 1 ? last - 1 : last);
    }
    auto isSimple = [&](const auto &term) {
      return term.first.size() <= 1 && abs(term.second) < INT32_MAX;
    };
    if (sum.mentions([&](Value value) { return !isInvariant(value); }) ||
        !llvm::all_of(sum.terms, isSimple))
      return std::nullopt;
    return sum;
  }

  Operation *load, *loop;
  ArrayRef<Operation *> nest;
  Prover &prover;
  SteadyTest isSteady;
  /// All the counters that go into the address.
  llvm::SetVector<Value> loose;
};
} // namespace

/// The serial loops around `op`, innermost first.
static SmallVector<Operation *> findNest(Operation *op) {
  SmallVector<Operation *> nest;
  for (op = op->getParentOp(); isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op) &&
                               !isParallel(op) && nest.size() < maxNest;
       op = op->getParentOp())
    if (!isa<scf::IfOp>(op))
      nest.push_back(op);
  return nest;
}

/// Whether no other thread or library can have a say while the loop runs, and
/// its ops are not also those of a deeper call.
static bool isSelfContained(Operation *loop, const Effects &effects) {
  return llvm::all_of(effects.opsUnder(loop), [&](Operation *op) {
    if (isa<CallOpInterface>(op))
      return !effects.isLibraryCall(op);
    if (isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op))
      return op != loop && !isParallel(op);
    return plainAddress(op) ||
           isa<GuardOp, LLVM::AllocaOp, LLVM::AssumeOp, LLVM::LifetimeStartOp,
               LLVM::LifetimeEndOp, LLVM::MemcpyOp, LLVM::MemmoveOp,
               LLVM::MemsetOp>(op) ||
           isMemoryEffectFree(op);
  });
}

void ad::markUnwrittenLoads(ArrayRef<Operation *> ops, const Effects &effects,
                            Prover &prover, bool hasTape) {
  DenseMap<Operation *, std::unique_ptr<Writes>> writes;
  auto isUnwritten = [&](Operation *load, Operation *loop) {
    if (!writes.contains(loop) && writes.size() == maxLoops)
      return false;
    auto [known, isNew] = writes.try_emplace(loop);
    if (isNew && isSelfContained(loop, effects)) {
      known->second = std::make_unique<Writes>(effects, prover, loop);
      setCount(loop, attr::loopNumber, writes.size());
    }
    return known->second && known->second->avoid(load);
  };
  auto mayBeSteady = [](Operation *, Operation *) { return true; };
  DenseMap<Operation *, bool> inLockStep;
  auto mayRunInLockStep = [&](Operation *loop) {
    auto [known, isNew] = inLockStep.try_emplace(loop);
    if (auto counted = dyn_cast<scf::ForOp>(loop); counted && isNew)
      known->second = LockStep::find(counted, /*isSource=*/true).has_value();
    return known->second;
  };

  for (Operation *op : ops) {
    if (!plainAddress(op) || op->getNumResults() != 1 ||
        !effects.analysis.isInvolved(op->getParentOfType<func::FuncOp>()))
      continue;
    SmallVector<Operation *> nest = findNest(op);
    SmallVector<int32_t> numbers;
    for (auto [depth, loop] : llvm::enumerate(nest)) {
      ArrayRef<Operation *> inner = ArrayRef(nest).take_front(depth + 1);
      if (!mayRunInLockStep(loop) &&
          (!hasTape || op->hasAttr(attr::reloadable) ||
           !TableFinder(op, inner, prover, mayBeSteady).run()))
        continue;
      if (!isUnwritten(op, loop))
        break;
      numbers.push_back(static_cast<int32_t>(getCount(loop, attr::loopNumber)));
    }
    if (!numbers.empty())
      op->setAttr(attr::unwrittenIn,
                  DenseI32ArrayAttr::get(op->getContext(), numbers));
  }
}

bool ad::isUnwrittenIn(Operation *load, Operation *loop) {
  auto numbers = load->getAttrOfType<DenseI32ArrayAttr>(attr::unwrittenIn);
  return numbers && llvm::is_contained(
                        numbers.asArrayRef(),
                        static_cast<int32_t>(getCount(loop, attr::loopNumber)));
}

std::vector<LoadTable> ad::findLoadTables(func::FuncOp primal) {
  auto isSteady = [](Operation *load, Operation *loop) {
    return load->hasAttr(attr::reloadable) || isUnwrittenIn(load, loop);
  };
  std::vector<LoadTable> tables;
  Prover prover;
  primal.walk([&](Operation *op) {
    if (!op->hasAttr(attr::unwrittenIn) || op->hasAttr(attr::reloadable) ||
        !plainAddress(op) || !op->getResult(0).getType().isIntOrIndexOrFloat())
      return;
    SmallVector<Operation *> nest = findNest(op);
    std::optional<LoadTable> best;
    for (auto [depth, loop] : llvm::enumerate(nest)) {
      if (!isUnwrittenIn(op, loop))
        continue;
      ArrayRef<Operation *> inner = ArrayRef(nest).take_front(depth + 1);
      std::optional<LoadTable> table =
          TableFinder(op, inner, prover, isSteady).run();
      if (table && (!best || table->saved > best->saved))
        best = std::move(table);
    }
    if (best)
      tables.push_back(std::move(*best));
  });
  return tables;
}

/// An order of values that all dominate one place.
static bool precedes(Value left, Value right) {
  if (left.getParentBlock() != right.getParentBlock())
    return left.getParentRegion()->isAncestor(right.getParentRegion());
  Operation *first = left.getDefiningOp(), *second = right.getDefiningOp();
  if (first != second)
    return !first || (second && first->isBeforeInBlock(second));
  return first ? cast<OpResult>(left).getResultNumber() <
                     cast<OpResult>(right).getResultNumber()
               : cast<BlockArgument>(left).getArgNumber() <
                     cast<BlockArgument>(right).getArgNumber();
}

/// Emits a polynomial of degree one. Its own order is that of addresses, which
/// would differ from run to run.
static Value emitSum(ImplicitLocOpBuilder &b, const Polynomial &sum) {
  int64_t constant = 0;
  SmallVector<std::pair<Value, int64_t>> terms;
  for (const auto &[monomial, factor] : sum.terms)
    if (monomial.empty())
      constant = int64_t(factor);
    else
      terms.emplace_back(monomial[0].getPointer(), int64_t(factor));
  llvm::sort(terms, [](const auto &left, const auto &right) {
    return precedes(left.first, right.first);
  });
  Value total = arith::ConstantIntOp::create(b, constant, 64);
  for (auto [value, factor] : terms)
    total = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(
            castInteger(b, value, b.getI64Type()),
            arith::ConstantIntOp::create(b, factor, 64)),
        total);
  return total;
}

/// The product of the lengths, or `tooManySlots`.
static Value countSlots(ImplicitLocOpBuilder &b, ArrayRef<Value> lengths) {
  Value zero = arith::ConstantIntOp::create(b, 0, 64);
  Value limit = arith::ConstantIntOp::create(b, tooManySlots, 64);
  Value count = arith::ConstantIntOp::create(b, 1, 64);
  for (Value length : lengths) {
    auto product = arith::MulUIExtendedOp::create(
        b, count, arith::MaxSIOp::create(b, length, zero));
    Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                       product.getHigh(), zero);
    count = arith::SelectOp::create(
        b, fits, arith::MinUIOp::create(b, product.getLow(), limit), limit);
  }
  return count;
}

Value ad::buildLoadTable(const LoadTable &table, Value tape) {
  Value value = table.load->getResult(0);
  Type pointer = tape.getType();
  TapeRecord anchor = *TapeRecord::get(pointer, table.load);
  TapeRecord slot = *TapeRecord::get(value.getType(), table.load);
  auto repeatable = [](Value loaded) {
    Operation *op = loaded.getDefiningOp();
    setFlag(isa<LLVM::LoadOp>(op) ? op : op->getOperand(0).getDefiningOp(),
            attr::reloadable);
    return loaded;
  };
  auto named = [&](Value storage) {
    storage.getDefiningOp()->setAttr(attr::table, table.loop->getLoc());
    return storage;
  };

  ImplicitLocOpBuilder b(table.load->getLoc(), table.loop);
  Value null = LLVM::ZeroOp::create(b, pointer);
  Value cell = named(anchor.pack(b, tape, null));

  // The table is made on first use: before, its bounds may mean nothing.
  b.setInsertionPoint(findNest(table.load).front());
  SmallVector<Value> lengths;
  for (const LoadTable::Axis &axis : table.axes)
    lengths.push_back(emitSum(b, axis.most - axis.least + 1));
  Value isNew = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq,
                                     anchor.load(b, cell, 0), null);
  auto first = scf::IfOp::create(b, isNew, false);
  Value start = repeatable(anchor.load(b, cell, 0));
  b.setInsertionPointToStart(first.thenBlock());
  anchor.store(b, tape, named(slot.allocate(b, tape, countSlots(b, lengths))),
               cell, 0);

  b.setInsertionPointAfter(table.load);
  Value index = arith::ConstantIntOp::create(b, 0, 64);
  for (auto [axis, length] : llvm::reverse(llvm::zip(table.axes, lengths)))
    index = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(index, length),
        emitSum(b, axis.sum - axis.least));
  Value place = slot.element(b, start, index);
  Value copy = repeatable(slot.load(b, place, 0));
  value.replaceAllUsesWith(copy);
  b.setInsertionPointAfterValue(place);
  slot.store(b, tape, value, place, 0);
  return copy;
}
