// Turns `scf.parallel` and `scf.forall` into nests of `scf.for`.

#include "Dialect/RuleBuilder.h"
#include "Steps.h"

#include "mlir/Analysis/AliasAnalysis/LocalAliasAnalysis.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

namespace {
struct Bounds {
  SmallVector<Value> lower, upper, step;

  explicit Bounds(scf::ParallelOp loop)
      : lower(loop.getLowerBound()), upper(loop.getUpperBound()),
        step(loop.getStep()) {}
  Bounds(Emitter &b, ValueRange sizes)
      : lower(sizes.size(), b.zero(b.getIndexType())), upper(sizes),
        step(sizes.size(), arith::ConstantIndexOp::create(b, 1)) {}

  Value count(Emitter &b, size_t axis) const {
    Value end = b.createOrFold<arith::MaxSIOp>(upper[axis], lower[axis]);
    return b.createOrFold<arith::CeilDivUIOp>(
        b.createOrFold<arith::SubIOp>(end, lower[axis]), step[axis]);
  }

  /// `body` takes the counters and the carried values, and returns the next.
  scf::LoopNest
  nest(Emitter &b, ValueRange inits,
       function_ref<scf::ValueVector(ValueRange, ValueRange)> body) const {
    return scf::buildLoopNest(
        b, b.getLoc(), lower, upper, step, inits,
        [&](OpBuilder &inner, Location, ValueRange at, ValueRange carried) {
          OpBuilder::InsertionGuard guard(b);
          b.setInsertionPoint(inner.getInsertionBlock(),
                              inner.getInsertionPoint());
          return body(at, carried);
        });
  }
};
} // namespace

/// Moves all but the terminator of `body` to the insertion point.
static void moveBody(Emitter &b, Block &body, ValueRange arguments) {
  for (auto [old, now] : llvm::zip(body.getArguments(), arguments))
    old.replaceAllUsesWith(now);
  b.getInsertionBlock()->getOperations().splice(
      b.getInsertionPoint(), body.getOperations(), body.begin(),
      body.getTerminator()->getIterator());
}

static Value combine(Emitter &b, Region &reduction, Value left, Value right) {
  IRMapping mapping;
  mapping.map(reduction.getArguments(), ValueRange{left, right});
  for (Operation &op : reduction.front().without_terminator())
    b.clone(op, mapping);
  return mapping.lookupOrDefault(reduction.front().back().getOperand(0));
}

static bool isSum(Region &reduction) {
  Block &block = reduction.front();
  Operation &first = block.front();
  return isa<arith::AddFOp, arith::AddIOp>(first) &&
         block.back().getOperand(0) == first.getResult(0) &&
         first.getOperand(0) != first.getOperand(1) &&
         llvm::all_of(first.getOperands(), [&](Value operand) {
           return operand.getParentBlock() == &block;
         });
}

scf::ParallelOp parallel::convertToParallel(scf::ForallOp loop) {
  IRRewriter rewriter(loop);
  scf::ParallelOp made;
  if (loop.getNumResults() == 0)
    (void)scf::forallToParallelLoop(rewriter, loop, &made);
  return made;
}

void parallel::serialize(scf::ParallelOp loop) {
  Emitter b(loop);
  Operation *reduce = loop.getBody()->getTerminator();
  scf::LoopNest nest = Bounds(loop).nest(
      b, loop.getInitVals(), [&](ValueRange at, ValueRange carried) {
        moveBody(b, *loop.getBody(), at);
        scf::ValueVector next;
        for (auto [reduction, sum, term] :
             llvm::zip(reduce->getRegions(), carried, reduce->getOperands()))
          next.push_back(combine(b, reduction, sum, term));
        return next;
      });
  loop->replaceAllUsesWith(nest.results);
  loop.erase();
}

void parallel::serialize(scf::ForallOp loop) {
  Emitter b(loop);
  Bounds bounds(b, loop.getUpperBound(b));
  bounds.lower = loop.getLowerBound(b);
  bounds.step = loop.getStep(b);
  scf::LoopNest nest =
      bounds.nest(b, loop.getOutputs(), [&](ValueRange at, ValueRange carried) {
        scf::ValueVector next(carried);
        moveBody(b, *loop.getBody(), at);
        for (Operation &op : loop.getTerminator().getYieldingOps()) {
          auto insert = cast<tensor::ParallelInsertSliceOp>(op);
          Value &output =
              next[cast<BlockArgument>(insert.getDest()).getArgNumber() -
                   loop.getRank()];
          output = tensor::InsertSliceOp::create(
              b, insert.getSource(), output, insert.getMixedOffsets(),
              insert.getMixedSizes(), insert.getMixedStrides());
        }
        for (auto [old, now] : llvm::zip(loop.getRegionIterArgs(), carried))
          old.replaceAllUsesWith(now);
        return next;
      });
  loop->replaceAllUsesWith(nest.results);
  loop.erase();
}

bool parallel::canSplit(scf::ParallelOp loop) {
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(loop.getRegion(), captured);
  bool selfContained = llvm::all_of(
      loop.getBody()->getTerminator()->getRegions(), [&](Region &reduction) {
        llvm::SetVector<Value> used;
        getUsedValuesDefinedAbove(reduction, used);
        return llvm::all_of(used, [&](Value value) {
          return loop.isDefinedOutsideOfLoop(value);
        });
      });
  // Bufferization may write to a tensor in place, which threads must not.
  return selfContained &&
         llvm::all_of(loop.getResultTypes(), MemRefType::isValidElementType) &&
         llvm::none_of(ValueRange(captured.getArrayRef()).getTypes(),
                       llvm::IsaPred<TensorType>);
}

static Value allocate(Emitter &b, Type element, ValueRange sizes) {
  SmallVector<int64_t> shape(sizes.size(), ShapedType::kDynamic);
  return memref::AllocOp::create(b, MemRefType::get(shape, element), sizes);
}

/// Combines `inits` with each element of `partials` in turn, and frees those.
static SmallVector<Value>
combinePartials(Emitter &b, ValueRange partials, ValueRange inits, Value count,
                function_ref<Value(size_t, Value, Value)> join) {
  if (partials.empty())
    return {};
  scf::LoopNest nest =
      Bounds(b, count).nest(b, inits, [&](ValueRange at, ValueRange carried) {
        scf::ValueVector next;
        for (auto [i, partial] : llvm::enumerate(partials))
          next.push_back(
              join(i, carried[i], memref::LoadOp::create(b, partial, at)));
        return next;
      });
  for (Value partial : partials)
    memref::DeallocOp::create(b, partial);
  return nest.results;
}

/// The first axis that is not known to be short, or else the longest.
static size_t chooseAxis(ArrayRef<Value> counts) {
  constexpr int64_t enough = 64;
  auto length = [&](Value count) {
    return std::min(enough, getConstantIntValue(count).value_or(enough));
  };
  return llvm::max_element(counts,
                           [&](Value left, Value right) {
                             return length(left) < length(right);
                           }) -
         counts.begin();
}

/// Runs the iterations within `bounds`, of which there is at least one, and
/// returns their reductions. Those need not have a neutral element.
static SmallVector<Value> reduceChunk(Emitter &b, scf::ParallelOp loop,
                                      const Bounds &bounds) {
  Operation *reduce = loop.getBody()->getTerminator();
  SmallVector<Value> inits;
  for (auto [reduction, init] :
       llvm::zip(reduce->getRegions(), loop.getInitVals()))
    inits.push_back(isSum(reduction) ? b.zero(init.getType()) : init);
  scf::LoopNest nest =
      bounds.nest(b, inits, [&](ValueRange at, ValueRange carried) {
        moveBody(b, *loop.getBody(), at);
        scf::ValueVector next;
        for (auto [reduction, sum, term] :
             llvm::zip(reduce->getRegions(), carried, reduce->getOperands())) {
          if (isSum(reduction)) {
            next.push_back(combine(b, reduction, sum, term));
            continue;
          }
          Value isFirst = arith::ConstantIntOp::create(b, 1, 1);
          for (auto [counter, start] : llvm::zip(at, bounds.lower))
            isFirst = b.both(
                isFirst, b.compare(arith::CmpIPredicate::eq, counter, start));
          auto choice =
              scf::IfOp::create(b, term.getType(), isFirst, true, true);
          OpBuilder::InsertionGuard guard(b);
          b.setInsertionPointToEnd(choice.thenBlock());
          scf::YieldOp::create(b, term);
          b.setInsertionPointToEnd(choice.elseBlock());
          scf::YieldOp::create(b, combine(b, reduction, sum, term));
          next.push_back(choice.getResult(0));
        }
        return next;
      });
  return nest.results;
}

scf::ForOp parallel::splitIntoChunks(scf::ParallelOp loop, Value limit) {
  Emitter b(loop);
  Bounds bounds(loop);
  SmallVector<Value> counts;
  for (size_t axis : llvm::seq(bounds.lower.size()))
    counts.push_back(bounds.count(b, axis));
  size_t axis = chooseAxis(counts);
  Value zero = b.zero(b.getIndexType());
  Value chunks = b.createOrFold<arith::MinUIOp>(counts[axis], limit);
  for (Value count : counts)
    chunks = b.select(b.compare(arith::CmpIPredicate::eq, count, zero), zero,
                      chunks);
  SmallVector<Value> partials;
  for (Type type : loop.getResultTypes())
    partials.push_back(allocate(b, type, chunks));

  Bounds all(b, chunks);
  scf::LoopNest outer = all.nest(b, {}, [&](ValueRange at, ValueRange) {
    auto start = [&](Value chunk) -> Value {
      Value before = arith::DivUIOp::create(
          b, arith::MulIOp::create(b, chunk, counts[axis]), chunks);
      return b.createOrFold<arith::AddIOp>(
          bounds.lower[axis],
          b.createOrFold<arith::MulIOp>(before, bounds.step[axis]));
    };
    Bounds own = bounds;
    own.lower[axis] = start(at[0]);
    own.upper[axis] = start(arith::AddIOp::create(b, at[0], all.step[0]));
    for (auto [value, partial] : llvm::zip(reduceChunk(b, loop, own), partials))
      memref::StoreOp::create(b, value, partial, at);
    return scf::ValueVector();
  });
  setParallelism(outer.loops.front(), Parallelism::Chunks);

  Operation *reduce = loop.getBody()->getTerminator();
  loop->replaceAllUsesWith(
      combinePartials(b, partials, loop.getInitVals(), chunks,
                      [&](size_t i, Value left, Value right) {
                        return combine(b, reduce->getRegion(i), left, right);
                      }));
  loop.erase();
  return outer.loops.front();
}

FailureOr<scf::ForOp> parallel::separateSums(scf::ForOp loop) {
  if (loop.getNumResults() == 0)
    return loop;
  if (!llvm::all_of(loop.getResultTypes(), [](Type type) {
        return isFloatLike(type) && !isa<TensorType>(type);
      }))
    return failure();
  // The loops of an adjoint count from zero.
  Emitter b(loop);
  Value count = convertInteger(b, loop.getUpperBound(), b.getIndexType());
  SmallVector<Value> partials, arguments(1);
  for (Type type : loop.getResultTypes()) {
    partials.push_back(allocate(b, type, count));
    arguments.push_back(createZero(b, b.getLoc(), type));
  }
  auto plain = scf::ForOp::create(b, loop.getLowerBound(), loop.getUpperBound(),
                                  loop.getStep());
  plain->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  b.setInsertionPointToStart(plain.getBody());
  arguments[0] = plain.getInductionVar();
  moveBody(b, *loop.getBody(), arguments);
  Value at = convertInteger(b, arguments[0], b.getIndexType());
  for (auto [sum, partial] : llvm::zip(loop.getYieldedValues(), partials))
    memref::StoreOp::create(b, sum, partial, at);

  b.setInsertionPoint(loop);
  loop->replaceAllUsesWith(combinePartials(
      b, partials, loop.getInitArgs(), count,
      [&](size_t, Value left, Value right) {
        return LinearBuilder(b.getLoc(), static_cast<OpBuilder &>(b))
            .add(left, right);
      }));
  loop.erase();
  return plain;
}

/// The memory that an atomic op of the memref dialect updates.
static Value updatedMemory(Operation *op) {
  if (auto update = dyn_cast<memref::AtomicRMWOp>(op))
    return update.getMemref();
  auto update = dyn_cast<memref::GenericAtomicRMWOp>(op);
  return update ? update.getMemref() : Value();
}

/// The values from inside `loop` that `op` uses.
static SmallVector<Value> varyingInputs(Operation *op, scf::ParallelOp loop) {
  llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  return llvm::filter_to_vector(
      used, [&](Value value) { return !loop.isDefinedOutsideOfLoop(value); });
}

static bool canPostpone(Operation *op, ArrayRef<Operation *> all,
                        scf::ParallelOp loop) {
  Value memory = updatedMemory(op);
  Operation *parent = op->getParentOp();
  while (isa<scf::IfOp>(parent))
    parent = parent->getParentOp();
  if (!memory || !op->use_empty() || parent != loop ||
      !loop.isDefinedOutsideOfLoop(memory) ||
      !llvm::all_of(ValueRange(varyingInputs(op, loop)).getTypes(),
                    MemRefType::isValidElementType))
    return false;
  LocalAliasAnalysis aliases;
  return collect(
             loop,
             [&](Operation *other) {
               return !llvm::is_contained(all, other) &&
                      !other->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
                      !other->hasTrait<OpTrait::IsTerminator>() &&
                      !aliases.getModRef(other, memory).isNoModRef();
             })
      .empty();
}

void parallel::postponeOrderedAtomics(scf::ParallelOp loop) {
  SmallVector<Operation *> ordered = collect(
      loop, [](Operation *op) { return isFloatUpdate(op) && !isPlainSum(op); });
  if (ordered.empty() || !llvm::all_of(ordered, [&](Operation *op) {
        return canPostpone(op, ordered, loop);
      }))
    return;

  Emitter b(loop);
  Bounds bounds(loop);
  SmallVector<Value> counts, position, buffers;
  for (size_t axis : llvm::seq(bounds.lower.size()))
    counts.push_back(bounds.count(b, axis));
  b.setInsertionPointToStart(loop.getBody());
  for (auto [counter, lower, step] :
       llvm::zip(loop.getInductionVars(), bounds.lower, bounds.step))
    position.push_back(b.createOrFold<arith::DivUIOp>(
        b.createOrFold<arith::SubIOp>(counter, lower), step));
  Value no = b.zero(b.getI1Type());

  b.setInsertionPointAfter(loop);
  Bounds(b, counts).nest(b, {}, [&](ValueRange at, ValueRange) {
    for (Operation *op : ordered) {
      Emitter before(loop), inside(op);
      auto keep = [&](Value value) {
        buffers.push_back(allocate(before, value.getType(), counts));
        memref::StoreOp::create(inside, value, buffers.back(), position);
        return memref::LoadOp::create(b, buffers.back(), at).getResult();
      };
      Value reached = keep(arith::ConstantIntOp::create(inside, 1, 1));
      Emitter start(no.getDefiningOp()->getNextNode());
      memref::StoreOp::create(start, no, buffers.back(), position);
      b.ifThen(reached, [&] {
        IRMapping inputs;
        for (Value value : varyingInputs(op, loop))
          inputs.map(value, keep(value));
        b.clone(*op, inputs);
      });
      op->erase();
    }
    return scf::ValueVector();
  });
  for (Value buffer : buffers)
    memref::DeallocOp::create(b, buffer);
}
