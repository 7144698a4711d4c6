// Threads share buffers, and keep tensors to themselves. This copies tensors to
// and from buffers where they enter and leave a parallel loop, so that what is
// shared is only ever accessed element by element.

#include "Steps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::parallel;

static bool fitsBuffer(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         MemRefType::isValidElementType(tensor.getElementType());
}

static SmallVector<Value> capturedTensors(Operation *loop) {
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(loop->getRegions(), captured);
  return llvm::filter_to_vector(
      captured, [](Value value) { return isa<TensorType>(value.getType()); });
}

static Value allocateLike(Emitter &b, Value array) {
  auto type = cast<ShapedType>(array.getType());
  SmallVector<Value> sizes;
  for (auto [axis, size] : llvm::enumerate(type.getShape()))
    if (ShapedType::isDynamic(size))
      sizes.push_back(isa<TensorType>(type)
                          ? b.createOrFold<tensor::DimOp>(array, axis)
                          : b.createOrFold<memref::DimOp>(array, axis));
  return memref::AllocOp::create(
      b, MemRefType::get(type.getShape(), type.getElementType()), sizes);
}

static void write(Emitter &b, Value tensor, Value buffer) {
  bufferization::MaterializeInDestinationOp::create(b, tensor, buffer)
      .setWritable(true);
}

/// The expansion for the rules follows each `to_tensor` with a copy, so the
/// buffer may go at once.
static Value readAndFree(Emitter &b, Type type, Value buffer) {
  Value tensor =
      bufferization::ToTensorOp::create(b, type, buffer, /*restrict=*/true);
  memref::DeallocOp::create(b, buffer);
  return tensor;
}

static Value readShared(Emitter &b, Type type, Value buffer) {
  Value own = allocateLike(b, buffer);
  memref::CopyOp::create(b, buffer, own);
  return readAndFree(b, type, own);
}

static Value viewOf(Emitter &b, Value buffer, ShapedType part,
                    OffsetSizeAndStrideOpInterface slice) {
  MemRefType type = memref::SubViewOp::inferRankReducedResultType(
      part.getShape(), cast<MemRefType>(buffer.getType()),
      slice.getMixedOffsets(), slice.getMixedSizes(), slice.getMixedStrides());
  return memref::SubViewOp::create(b, type, buffer, slice.getMixedOffsets(),
                                   slice.getMixedSizes(),
                                   slice.getMixedStrides());
}

/// Makes the ops inside `loop` read `buffer` in place of `tensor`.
static void readFromBuffer(Value tensor, Value buffer, Operation *loop) {
  for (OpOperand &use : llvm::make_early_inc_range(tensor.getUses())) {
    Operation *user = use.getOwner();
    if (!loop->isProperAncestor(user))
      continue;
    // Nothing else may stand among the writes that end an `scf.forall`.
    Operation *parent = user->getParentOp();
    Emitter b(isa<scf::InParallelOp>(parent) ? parent : user);
    Value result;
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(user))
      result = readShared(b, slice.getType(),
                          viewOf(b, buffer, slice.getType(), slice));
    else if (auto element = dyn_cast<tensor::ExtractOp>(user))
      result = memref::LoadOp::create(b, buffer, element.getIndices());
    else if (auto size = dyn_cast<tensor::DimOp>(user))
      result = memref::DimOp::create(b, buffer, size.getIndex());
    if (!result) {
      use.set(readShared(b, tensor.getType(), buffer));
      continue;
    }
    user->getResult(0).replaceAllUsesWith(result);
    user->erase();
  }
}

static Value copyToBuffer(Operation *loop, Value tensor) {
  Emitter b(loop);
  Value buffer = allocateLike(b, tensor);
  write(b, tensor, buffer);
  return buffer;
}

static scf::ForallOp removeOutputs(scf::ForallOp loop) {
  SmallVector<Value> buffers;
  for (Value init : loop.getOutputs())
    buffers.push_back(copyToBuffer(loop, init));
  Emitter b(loop.getTerminator());
  for (Operation &op :
       llvm::make_early_inc_range(loop.getTerminator().getYieldingOps())) {
    auto insert = cast<tensor::ParallelInsertSliceOp>(op);
    Value buffer =
        buffers[cast<BlockArgument>(insert.getDest()).getArgNumber() -
                loop.getRank()];
    write(b, insert.getSource(),
          viewOf(b, buffer, insert.getSourceType(), insert));
    op.erase();
  }
  for (auto [output, buffer] : llvm::zip(loop.getRegionIterArgs(), buffers))
    readFromBuffer(output, buffer, loop);
  loop.getBody()->eraseArguments(loop.getRank(), buffers.size());

  b.setInsertionPoint(loop);
  auto plain = scf::ForallOp::create(
      b, loop.getMixedLowerBound(), loop.getMixedUpperBound(),
      loop.getMixedStep(), ValueRange(), loop.getMapping());
  plain.getRegion().takeBody(loop.getRegion());
  for (auto [result, buffer] : llvm::zip(loop.getResults(), buffers))
    result.replaceAllUsesWith(readAndFree(b, result.getType(), buffer));
  loop.erase();
  return plain;
}

Operation *parallel::shareThroughBuffers(Operation *loop) {
  auto forall = dyn_cast<scf::ForallOp>(loop);
  SmallVector<Value> tensors = capturedTensors(loop);
  if (forall)
    llvm::append_range(tensors, forall.getOutputs());
  if (tensors.empty() ||
      !llvm::all_of(ValueRange(tensors).getTypes(), fitsBuffer))
    return loop;
  for (StringRef name : {"bufferization", "tensor"})
    loop->getContext()->getOrLoadDialect(name);
  if (forall && forall.getNumResults() != 0)
    loop = removeOutputs(forall);
  for (Value tensor : capturedTensors(loop)) {
    Value buffer = copyToBuffer(loop, tensor);
    readFromBuffer(tensor, buffer, loop);
    Emitter after(loop->getNextNode());
    memref::DeallocOp::create(after, buffer);
  }
  return loop;
}

void parallel::readPrivately(Operation *op) {
  auto view = dyn_cast<bufferization::ToTensorOp>(op);
  if (!view || !isa<MemRefType>(view.getBuffer().getType()))
    return;
  auto own = view.getBuffer().getDefiningOp<memref::AllocOp>();
  if (own && own->getBlock() == view->getBlock())
    return;
  Emitter b(view);
  view.replaceAllUsesWith(readShared(b, view.getType(), view.getBuffer()));
  view.erase();
}

void parallel::copyCapturedTensors(scf::ForOp loop) {
  for (Value tensor : capturedTensors(loop)) {
    loop.getContext()->getOrLoadDialect("bufferization");
    Emitter b(&loop.getBody()->front());
    auto type = cast<RankedTensorType>(tensor.getType());
    Operation *own =
        bufferization::AllocTensorOp::create(b, type, ValueRange(), tensor);
    tensor.replaceUsesWithIf(own->getResult(0), [&](OpOperand &use) {
      return use.getOwner() != own && loop->isProperAncestor(use.getOwner());
    });
  }
}
