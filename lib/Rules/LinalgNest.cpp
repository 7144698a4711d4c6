// Makes structured ops from one scalar draft.

#include "LinalgNest.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

static bool spans(AffineMap map, unsigned loop) {
  return llvm::is_contained(map.getResults(),
                            getAffineDimExpr(loop, map.getContext()));
}

SmallVector<utils::IteratorType>
ad::inferIterators(ArrayRef<AffineMap> outputs) {
  SmallVector<utils::IteratorType> iterators;
  for (unsigned loop : llvm::seq(outputs.front().getNumDims()))
    iterators.push_back(
        llvm::all_of(outputs, [&](AffineMap map) { return spans(map, loop); })
            ? utils::IteratorType::parallel
            : utils::IteratorType::reduction);
  return iterators;
}

Nest::Nest(LinearBuilder &b, linalg::LinalgOp like, Stage stage,
           std::function<OpFoldResult(unsigned)> loopSize)
    : b(b), stage(stage), onBuffers(like.hasPureBufferSemantics()),
      loopSize(std::move(loopSize)) {}

Nest::~Nest() {
  for (Value buffer : buffers) {
    auto free = memref::DeallocOp::create(b, buffer);
    if (stage == Stage::Linearize)
      free->setAttr(attr::freesShadow, b.getBoolAttr(true));
  }
}

Value Nest::addPlaceholder(Type element) {
  return draft.addArgument(element, b.getLoc());
}

Value Nest::addInput(Type element, AffineMap map, bool isLinear,
                     std::function<Value()> array) {
  Value argument = addPlaceholder(element);
  inputs.try_emplace(argument, Input{map, isLinear, std::move(array)});
  return argument;
}

std::optional<std::pair<Value, AffineMap>> Nest::getInput(Value element) {
  auto found = inputs.find(element);
  if (found == inputs.end())
    return std::nullopt;
  return std::pair(found->second.get(), found->second.map);
}

Value Nest::createScratch(ArrayRef<OpFoldResult> sizes, Type element) {
  Value array = createArray(b, sizes, element, onBuffers);
  if (!onBuffers)
    return array;
  // The tape takes such a buffer over, as it does a shadow.
  if (stage == Stage::Linearize)
    setCount(array.getDefiningOp(), attr::ownedShadow, 0);
  return buffers.emplace_back(array);
}

Value Nest::createCopy(Value buffer) {
  Value copy = createScratch(getSizes(b, buffer), getElementTypeOrSelf(buffer));
  linalg::CopyOp::create(b, ValueRange(buffer), ValueRange(copy));
  return copy;
}

void Nest::mark(Operation *op, ArrayRef<unsigned> primals) {
  b.markLinear(op);
  if (!onBuffers)
    return;
  SmallVector<bool> isShadow(op->getNumOperands(), true);
  for (unsigned index : primals)
    isShadow[index] = false;
  op->setAttr(shadowOperands, b.getDenseBoolArrayAttr(isShadow));
}

Value Nest::clear(Value array) {
  Value zero = b.zero(getElementTypeOrSelf(array));
  auto fill = linalg::FillOp::create(b, ValueRange(zero), ValueRange(array));
  mark(fill);
  return onBuffers ? array : fill.getResult(0);
}

void Nest::copyShadow(Value from, Value to) {
  mark(linalg::CopyOp::create(b, ValueRange(from), ValueRange(to)));
}

Nest::Slice Nest::slice(ValueRange roots) {
  DenseSet<Value> needed(roots.begin(), roots.end());
  auto isNeeded = [&](Value value) { return needed.contains(value); };
  Slice found;
  for (Operation &op : llvm::reverse(draft))
    if (llvm::any_of(op.getResults(), isNeeded)) {
      found.ops.push_back(&op);
      needed.insert_range(op.getOperands());
    }
  std::reverse(found.ops.begin(), found.ops.end());
  llvm::copy_if(draft.getArguments(), std::back_inserter(found.arguments),
                isNeeded);
  return found;
}

/// A `linalg.fill` if that is all there is to do, else null.
Operation *Nest::buildNamed(const Output &output, const Slice &body) {
  Value element = output.next;
  if (!output.map.isPermutation() || !body.arguments.empty() ||
      body.ops.size() > 1 || isa<VectorType>(element.getType()))
    return nullptr;
  if (!body.ops.empty()) {
    if (!body.ops.front()->hasTrait<OpTrait::ConstantLike>())
      return nullptr;
    element = b.clone(*body.ops.front())->getResult(0);
  }
  return linalg::FillOp::create(b, ValueRange(element),
                                ValueRange(output.array));
}

SmallVector<Value> Nest::build(ArrayRef<Output> outputs, bool isLinear) {
  auto arrays =
      llvm::map_to_vector(outputs, [](const Output &out) { return out.array; });
  auto outputMaps =
      llvm::map_to_vector(outputs, [](const Output &out) { return out.map; });
  auto yielded =
      llvm::map_to_vector(outputs, [](const Output &out) { return out.next; });
  Slice body = slice(yielded);
  SmallVector<unsigned> primals;
  auto finish = [&](Operation *op) {
    if (isLinear)
      mark(op, primals);
    return onBuffers ? arrays : SmallVector<Value>(op->getResults());
  };
  if (outputs.size() == 1)
    if (Operation *named = buildNamed(outputs.front(), body))
      return finish(named);

  SmallVector<Value> operands, elements;
  SmallVector<AffineMap> maps;
  for (Value argument : body.arguments) {
    if (llvm::any_of(outputs,
                     [&](const Output &out) { return out.old == argument; }))
      continue;
    Input &input = inputs.find(argument)->second;
    if (!input.isLinear)
      primals.push_back(operands.size());
    operands.push_back(input.get());
    maps.push_back(input.map);
    elements.push_back(argument);
  }
  // A loop takes its size from an operand, even one that is never read.
  unsigned loops = outputMaps.front().getNumDims();
  SmallVector<AffineExpr> unbounded;
  Sizes sizes;
  for (unsigned loop : llvm::seq(loops))
    if (llvm::none_of(llvm::concat<AffineMap>(maps, outputMaps),
                      [&](AffineMap map) { return spans(map, loop); })) {
      unbounded.push_back(b.getAffineDimExpr(loop));
      sizes.push_back(loopSize(loop));
    }
  if (!unbounded.empty()) {
    primals.push_back(operands.size());
    operands.push_back(createScratch(sizes, b.getI8Type()));
    if (isLinear && !onBuffers)
      b.markLinear(operands.back().getDefiningOp());
    maps.push_back(AffineMap::get(loops, 0, unbounded, b.getContext()));
    elements.emplace_back();
  }
  for (const Output &out : outputs)
    elements.push_back(out.old);
  llvm::append_range(maps, outputMaps);

  auto op = linalg::GenericOp::create(
      b, onBuffers ? TypeRange() : TypeRange(ValueRange(arrays)), operands,
      arrays, maps, inferIterators(outputMaps),
      [&](OpBuilder &outer, Location loc, ValueRange arguments) {
        // No listener: the draft has said which of its ops are linear.
        OpBuilder inside(outer);
        inside.setListener(nullptr);
        IRMapping mapping;
        for (auto [element, argument] : llvm::zip(elements, arguments))
          if (element)
            mapping.map(element, argument);
        for (Operation *step : body.ops)
          inside.clone(*step, mapping);
        for (Value &value : yielded)
          value = mapping.lookupOrDefault(value);
        linalg::YieldOp::create(inside, loc, yielded);
      });
  std::optional<LinearScope> scope;
  if (isLinear)
    scope.emplace(b);
  protectOutputs(b, op);
  return finish(op);
}

Value Nest::buildScatter(Value term, ValueRange indices, Value sum) {
  SmallVector<Value> roots(indices);
  roots.push_back(term);
  Slice body = slice(roots);
  // The term depends on the adjoint of an output, so there is an input.
  unsigned loops = 0;
  for (Value argument : body.arguments)
    loops = getInput(argument)->second.getNumDims();
  Sizes sizes;
  for (unsigned loop : llvm::seq(loops))
    sizes.push_back(loopSize(loop));
  auto addOne = [&](ValueRange counters, ValueRange carried) {
    IRMapping mapping;
    for (Value argument : body.arguments) {
      auto [array, map] = *getInput(argument);
      mapping.map(argument, readElement(b, array, applyMap(b, map, counters)));
    }
    OpBuilder inside(b.getInsertionBlock(), b.getInsertionPoint());
    for (Operation *step : body.ops) {
      if (auto counter = dyn_cast<linalg::IndexOp>(step))
        mapping.map(counter.getResult(), counters[counter.getDim()]);
      else
        inside.clone(*step, mapping);
    }
    auto at = llvm::map_to_vector(
        indices, [&](Value index) { return mapping.lookupOrDefault(index); });
    Value total = b.add(readElement(b, carried[0], at), mapping.lookup(term));
    return SmallVector<Value>{writeElement(b, total, carried[0], at)};
  };
  return buildLoops(b, sizes, sum, addOne).front();
}
