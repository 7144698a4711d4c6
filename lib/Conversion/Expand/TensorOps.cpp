// Expansions of the tensor and bufferization dialects, of arithmetic on
// tensors, and of the one complex op that upstream does not lower.

#include "Dialect/AD.h"
#include "Steps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::expand;
using MaterializeOp = bufferization::MaterializeInDestinationOp;

/// An uninitialised tensor of `type`, for sizes that `type` may know better.
static Value createWithSizes(ImplicitLocOpBuilder &b, RankedTensorType type,
                             ArrayRef<OpFoldResult> sizes) {
  SmallVector<Value> dynamic;
  for (auto [axis, size] : llvm::enumerate(sizes))
    if (type.isDynamicDim(axis))
      dynamic.push_back(asIndex(b, size));
  return tensor::EmptyOp::create(b, type, dynamic);
}

static Replacement expandGenerate(ImplicitLocOpBuilder &b,
                                  tensor::GenerateOp op) {
  Value empty =
      tensor::EmptyOp::create(b, op.getType(), op.getDynamicExtents());
  return replaceWith(buildElements(b, empty, [&](ValueRange at) {
    return inlineBlock(b, op.getBody().front(), at).front();
  }));
}

/// A body that computes its value only runs on the border.
static Replacement expandPad(ImplicitLocOpBuilder &b, tensor::PadOp op) {
  if (op.getConstantPaddingValue() && op.getBody()->getOperations().size() <= 2)
    return std::nullopt;
  Sizes inner = getSizes(b, op.getSource()), outer;
  for (auto [size, low, high] :
       llvm::zip(inner, op.getMixedLowPad(), op.getMixedHighPad()))
    outer.push_back(b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::AddIOp>(asIndex(b, size), asIndex(b, low)),
        asIndex(b, high)));
  auto pick = [&](ValueRange at) -> Value {
    SmallVector<Value> from;
    Value isInside = arith::ConstantIntOp::create(b, 1, 1);
    for (auto [index, low, size] : llvm::zip(at, op.getMixedLowPad(), inner)) {
      from.push_back(arith::SubIOp::create(b, index, asIndex(b, low)));
      Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                         from.back(), asIndex(b, size));
      isInside = arith::AndIOp::create(b, isInside, fits);
    }
    auto choice = scf::IfOp::create(b, op.getResultType().getElementType(),
                                    isInside, true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(choice.thenBlock());
    scf::YieldOp::create(b, readElement(b, op.getSource(), from));
    b.setInsertionPointToEnd(choice.elseBlock());
    scf::YieldOp::create(b, inlineBlock(b, *op.getBody(), at));
    return choice.getResult(0);
  };
  return replaceWith(
      buildElements(b, createWithSizes(b, op.getResultType(), outer), pick));
}

/// Where the element `at` of the packed side of a gather or a scatter lies in
/// `whole`.
static SmallVector<Value> locate(ImplicitLocOpBuilder &b, ValueRange at,
                                 Value whole, Value indices,
                                 ArrayRef<int64_t> axes) {
  int64_t rank = cast<ShapedType>(whole.getType()).getRank();
  int64_t batch = cast<ShapedType>(indices.getType()).getRank() - 1;
  bool keepsAxes = static_cast<int64_t>(at.size()) == batch + rank;
  SmallVector<Value> place, entry(at.take_front(batch));
  ValueRange rest = at.drop_front(batch);
  for (int64_t axis : llvm::seq(rank)) {
    const int64_t *listed = llvm::find(axes, axis);
    if (listed == axes.end()) {
      place.push_back(rest.front());
    } else {
      entry.push_back(arith::ConstantIndexOp::create(b, listed - axes.begin()));
      Value index = readElement(b, indices, entry);
      entry.pop_back();
      place.push_back(
          index.getType().isIndex()
              ? index
              : arith::IndexCastOp::create(b, b.getIndexType(), index));
    }
    if (listed == axes.end() || keepsAxes)
      rest = rest.drop_front();
  }
  return place;
}

static Replacement expandGather(ImplicitLocOpBuilder &b, tensor::GatherOp op) {
  Sizes sizes = getSizes(b, op.getIndices());
  sizes.pop_back();
  bool keepsAxes =
      op.getResultType().getRank() ==
      static_cast<int64_t>(sizes.size()) + op.getSourceType().getRank();
  for (auto [axis, size] : llvm::enumerate(getSizes(b, op.getSource())))
    if (!llvm::is_contained(op.getGatherDims(), static_cast<int64_t>(axis)))
      sizes.push_back(size);
    else if (keepsAxes)
      sizes.push_back(b.getIndexAttr(1));
  return replaceWith(buildElements(
      b, createWithSizes(b, op.getResultType(), sizes), [&](ValueRange at) {
        return readElement(
            b, op.getSource(),
            locate(b, at, op.getSource(), op.getIndices(), op.getGatherDims()));
      }));
}

static Replacement expandScatter(ImplicitLocOpBuilder &b,
                                 tensor::ScatterOp op) {
  return buildLoops(
      b, getSizes(b, op.getSource()), op.getDest(),
      [&](ValueRange at, ValueRange whole) {
        Value element = readElement(b, op.getSource(), at);
        return SmallVector<Value>{writeElement(
            b, element, whole[0],
            locate(b, at, whole[0], op.getIndices(), op.getScatterDims()))};
      });
}

/// The arms of a select with one condition may differ in size.
static Replacement expandSelect(ImplicitLocOpBuilder &b, arith::SelectOp op) {
  auto choice = scf::IfOp::create(b, op.getType(), op.getCondition(), true);
  for (auto [arm, value] :
       llvm::zip(choice->getRegions(), op->getOperands().drop_front())) {
    b.setInsertionPointToEnd(&arm.front());
    scf::YieldOp::create(b, value);
  }
  return replaceWith(choice.getResults());
}

/// The scalar rules build constants of their operand's type, so they take
/// tensors of static shape only. Nor do they follow bits through tensors.
static bool needsScalarRule(Operation *op) {
  if (!OpTrait::hasElementwiseMappableTraits(op) ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return false;
  Type result = op->getResult(0).getType();
  return isa<arith::BitcastOp>(op) ||
         (isFloatLike(result) && hasDynamicSizes(result)) ||
         isa<ComplexType>(getElementTypeOrSelf(result));
}

static Replacement expandElementwise(ImplicitLocOpBuilder &b, Operation *op) {
  auto tensors = llvm::filter_to_vector(op->getOperands(), [](Value operand) {
    return isa<TensorType>(operand.getType());
  });
  Sizes sizes = getSizes(b, tensors.front());
  SmallVector<Value> inits;
  SmallVector<Type> elements;
  for (Type type : op->getResultTypes()) {
    inits.push_back(createWithSizes(b, cast<RankedTensorType>(type), sizes));
    elements.push_back(getElementTypeOrSelf(type));
  }
  auto generic = linalg::GenericOp::create(
      b, op->getResultTypes(), tensors, inits,
      SmallVector<AffineMap>(tensors.size() + inits.size(),
                             b.getMultiDimIdentityMap(sizes.size())),
      SmallVector<utils::IteratorType>(sizes.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &inside, Location loc, ValueRange arguments) {
        IRMapping mapping;
        mapping.map(tensors, arguments);
        Operation *scalar = inside.clone(*op, mapping);
        for (auto [result, type] : llvm::zip(scalar->getResults(), elements))
          result.setType(type);
        linalg::YieldOp::create(inside, loc, scalar->getResults());
      });
  return replaceWith(generic.getResults());
}

/// Lifting control flow leaves poison, which has no buffer.
static Replacement expandPoison(ImplicitLocOpBuilder &b, ub::PoisonOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type)
    return std::nullopt;
  return replaceWith(
      createWithSizes(b, type, Sizes(type.getRank(), b.getIndexAttr(0))));
}

static Replacement expandPowi(ImplicitLocOpBuilder &b, complex::PowiOp op) {
  Type part = cast<ComplexType>(op.getType()).getElementType();
  Value real = arith::SIToFPOp::create(b, part, op.getRhs());
  Value exponent = complex::CreateOp::create(b, op.getType(), real,
                                             createZero(b, b.getLoc(), part));
  return replaceWith({complex::PowOp::create(b, op.getLhs(), exponent)});
}

//===----------------------------------------------------------------------===//
// Between tensors and buffers
//===----------------------------------------------------------------------===//

/// The derivative reads a tensor later than the primal does, when its buffer
/// may have changed or gone.
static Replacement expandToTensor(ImplicitLocOpBuilder &b,
                                  bufferization::ToTensorOp op) {
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!type || op->use_empty() ||
      llvm::all_of(op->getUsers(), [&](Operation *user) {
        return user == op->getNextNode() &&
               isa<bufferization::AllocTensorOp>(user);
      }))
    return std::nullopt;
  Value view = bufferization::ToTensorOp::create(b, type, op.getBuffer(),
                                                 /*restrict=*/true);
  return replaceWith(
      {bufferization::AllocTensorOp::create(b, type, ValueRange(), view)});
}

/// Whether a buffer, or a view of it, is freed or may outlive its block.
static bool escapes(Value buffer) {
  return llvm::any_of(buffer.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (user->hasTrait<OpTrait::IsTerminator>() ||
        isa<memref::DeallocOp>(user) ||
        (isa<memref::StoreOp>(user) && use.getOperandNumber() == 0))
      return true;
    return llvm::any_of(user->getResults(), [](Value result) {
      return isMemoryType(result.getType()) && escapes(result);
    });
  });
}

/// A new buffer with the sizes of `like`, or null if `type` cannot describe it.
static Value allocateAs(ImplicitLocOpBuilder &b, Type type, Value like) {
  auto wanted = dyn_cast<MemRefType>(type);
  if (!wanted || !cast<ShapedType>(like.getType()).hasRank())
    return {};
  MemRefType plain = MemRefType::Builder(wanted).setLayout({});
  if (!memref::CastOp::areCastCompatible(plain, wanted))
    return {};
  SmallVector<Value> sizes;
  for (unsigned axis : llvm::seq<unsigned>(plain.getRank()))
    if (plain.isDynamicDim(axis))
      sizes.push_back(asIndex(b, getSize(b, like, axis)));
  return memref::AllocOp::create(b, plain, sizes);
}

static Replacement expandToBuffer(ImplicitLocOpBuilder &b,
                                  bufferization::ToBufferOp op) {
  Value buffer = allocateAs(b, op.getType(), op.getTensor());
  if (!buffer)
    return std::nullopt;
  MaterializeOp::create(b, Type(), op.getTensor(), buffer, false, true);
  Value result = b.createOrFold<memref::CastOp>(op.getType(), buffer);
  if (!escapes(op)) {
    b.setInsertionPoint(op->getBlock()->getTerminator());
    memref::DeallocOp::create(b, buffer);
  }
  return replaceWith(result);
}

static Replacement expandClone(ImplicitLocOpBuilder &b,
                               bufferization::CloneOp op) {
  Value buffer = allocateAs(b, op.getType(), op.getInput());
  if (!buffer)
    return std::nullopt;
  memref::CopyOp::create(b, op.getInput(), buffer);
  return replaceWith(b.createOrFold<memref::CastOp>(op.getType(), buffer));
}

/// A destination that is a buffer in disguise has to be written.
static void revealDestinations(ImplicitLocOpBuilder &b,
                               bufferization::ToTensorOp op) {
  for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
    auto write = dyn_cast<MaterializeOp>(use.getOwner());
    if (!write || &use != &write.getDestMutable() || !op.getWritable())
      continue;
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(write);
    MaterializeOp::create(b, Type(), write.getSource(), op.getBuffer(), false,
                          true);
  }
}

Replacement expand::expandTensorOp(ImplicitLocOpBuilder &b, Operation *op,
                                   Purpose purpose) {
  if (auto gather = dyn_cast<tensor::GatherOp>(op))
    return expandGather(b, gather);
  if (auto scatter = dyn_cast<tensor::ScatterOp>(op))
    return expandScatter(b, scatter);
  if (auto poison = dyn_cast<ub::PoisonOp>(op))
    return expandPoison(b, poison);
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return expandPad(b, pad);
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && hasDynamicSizes(select.getType()) &&
      select.getCondition().getType().isInteger(1))
    return expandSelect(b, select);
  if (purpose == Purpose::Lowering) {
    auto power = dyn_cast<complex::PowiOp>(op);
    return power ? expandPowi(b, power) : std::nullopt;
  }
  if (needsScalarRule(op))
    return expandElementwise(b, op);
  return TypeSwitch<Operation *, Replacement>(op)
      .Case([&](tensor::GenerateOp generate) {
        return expandGenerate(b, generate);
      })
      .Case([&](bufferization::ToTensorOp view) {
        revealDestinations(b, view);
        return expandToTensor(b, view);
      })
      .Case([&](bufferization::ToBufferOp view) {
        return expandToBuffer(b, view);
      })
      .Case([&](bufferization::CloneOp copy) { return expandClone(b, copy); })
      // The tape may still need the tensor, and lowering frees it anyway.
      .Case([](bufferization::DeallocTensorOp) { return replaceWith({}); })
      .Default([](Operation *) { return std::nullopt; });
}
