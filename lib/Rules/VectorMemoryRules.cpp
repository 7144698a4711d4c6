// Rules of the vector dialect's reads and writes, of buffers and of tensors.
// Each read has a write that reaches the same elements, and their transposes
// are made of that pair.

#include "ArrayRules.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::vector;

/// The operand that fills the lanes which a read skips, or null.
static OpOperand *getFiller(Operation *op) {
  return TypeSwitch<Operation *, OpOperand *>(op)
      .Case([](TransferReadOp read) { return &read.getPaddingMutable(); })
      .Case<MaskedLoadOp, ExpandLoadOp, GatherOp>(
          [](auto read) { return &read.getPassThruMutable(); })
      .Default([](Operation *) { return nullptr; });
}

/// Adds the tangent of the filler in the lanes that a read skips.
static Value addFiller(RuleBuilder &b, Operation *op, Value read,
                       Value filler) {
  auto transfer = dyn_cast<TransferReadOp>(op);
  if (!transfer)
    return b.select(b.primal(op->getOperands().end()[-2]), read, filler);
  // A lane is padding if it follows the padding, whatever the map and the mask.
  VectorType type = transfer.getVectorType();
  auto follows = [&](double number) -> Value {
    FloatAttr padding = b.getFloatAttr(type.getElementType(), number);
    Value scalar = arith::ConstantOp::create(b, padding);
    auto probe = cast<TransferReadOp>(clonePrimal(b, op));
    probe.getPaddingMutable().assign(scalar);
    return arith::CmpFOp::create(
        b, arith::CmpFPredicate::OEQ, probe,
        arith::ConstantOp::create(b, DenseElementsAttr::get(type, padding)));
  };
  Value followsZero = follows(0);
  Value isPadding = arith::AndIOp::create(b, followsZero, follows(1));
  return b.select(isPadding, b.linear<BroadcastOp>(type, filler), read);
}

static LogicalResult linearizeRead(RuleBuilder &b, Operation *op) {
  Value base = op->getOperand(0), result = op->getResult(0);
  if (!b.isActive(result))
    return success();
  if (b.tangentType(result) != result.getType())
    return b.refuse("a memref of integers holds the bits of active floats; use "
                    "a memref of floats");
  OpOperand *filler = getFiller(op);
  if (filler && isa<TransferReadOp>(op) &&
      isa<VectorType>(filler->get().getType()) && b.isActive(filler->get()))
    return b.refuse("a transfer from a memref of vectors has active padding; "
                    "select the padding after the transfer");
  auto read = [&](Value from) -> Value {
    Value zero = filler ? b.zero(filler->get().getType()) : Value();
    Operation *copy = clonePrimal(b, op);
    copy->setOperand(0, from);
    if (filler)
      copy->setOperand(filler->getOperandNumber(), zero);
    dropAlignment(copy);
    b.markLinear(copy);
    return copy->getResult(0);
  };
  Value tangent;
  if (isMemoryType(base.getType()))
    tangent = b.ifShadowed(base, [&] { return read(b.shadow(base)); });
  else if (b.tangent(base))
    tangent = read(b.tangent(base));
  if (filler && b.tangent(filler->get()))
    tangent = addFiller(b, op, tangent, b.tangent(filler->get()));
  b.setTangent(result, tangent);
  return success();
}

static LogicalResult linearizeWrite(RuleBuilder &b, Operation *op, Value value,
                                    Value base) {
  if (!isFloatLike(value.getType()))
    return b.isActive(value) && b.holdsFloatBits(value)
               ? b.refuse("a memref of integers holds the bits of active "
                          "floats; use a memref of floats")
               : success();
  if (!isMemoryType(base.getType()))
    return linearizeMove(b, op);
  LogicalResult status = success();
  b.ifShadowed(base, [&] {
    status = linearizeMove(b, op);
    return Value();
  });
  return status;
}

namespace {
/// The elements that a linear read or write reaches.
class Access {
public:
  Access(TransposeBuilder &b, Operation *op, VectorType type)
      : b(b), op(op), type(type) {
    TypeSwitch<Operation *>(op)
        .Case<GatherOp, ScatterOp>([&](auto access) {
          indices = primalsOf(b, access.getOffsets());
          offsets = b.primal(access.getIndices());
          mask = b.primal(access.getMask());
        })
        .template Case<vector::LoadOp, vector::StoreOp>(
            [&](auto access) { indices = primalsOf(b, access.getIndices()); })
        .template Case<MaskedLoadOp, MaskedStoreOp, ExpandLoadOp,
                       CompressStoreOp, TransferReadOp, TransferWriteOp>(
            [&](auto access) {
              indices = primalsOf(b, access.getIndices());
              mask = access.getMask() ? b.primal(access.getMask()) : Value();
            });
  }

  /// Adds `adjoint` to the elements. Gives the new tensor, or the buffer again.
  Value addTo(Value array, Value adjoint) {
    if (!offsets)
      return write(b.add(read(array), adjoint), array);
    return forEachLane(array, adjoint,
                       [&](Access &one, Value &sum, Value lane) {
                         sum = one.write(b.add(one.read(sum), lane), sum);
                         return lane;
                       });
  }

  /// Moves the elements out of `array`, and leaves zeros.
  Value take(Value &array) {
    Value zeros = b.zero(type);
    if (!offsets) {
      Value taken = read(array);
      array = write(zeros, array);
      return taken;
    }
    array =
        forEachLane(array, zeros, [&](Access &one, Value &rest, Value lane) {
          Value taken = one.read(rest);
          rest = one.write(lane, rest);
          return taken;
        });
    return lanes;
  }

private:
  Value read(Value array) {
    if (isa<vector::LoadOp, vector::StoreOp>(op))
      return vector::LoadOp::create(b, type, array, indices);
    if (auto transfer = dyn_cast<VectorTransferOpInterface>(op))
      return TransferReadOp::create(
          b, type, array, indices, transfer.getPermutationMap(),
          b.zero(cast<ShapedType>(array.getType()).getElementType()), mask,
          transfer.getInBounds());
    if (offsets)
      return GatherOp::create(b, type, array, indices, offsets, mask,
                              b.zero(type));
    if (isa<MaskedLoadOp, MaskedStoreOp>(op))
      return MaskedLoadOp::create(b, type, array, indices, mask, b.zero(type));
    return ExpandLoadOp::create(b, type, array, indices, mask, b.zero(type));
  }

  Value write(Value value, Value array) {
    Type result = isa<TensorType>(array.getType()) ? array.getType() : Type();
    Operation *made = nullptr;
    if (isa<vector::LoadOp, vector::StoreOp>(op))
      made = vector::StoreOp::create(b, value, array, indices);
    else if (auto transfer = dyn_cast<VectorTransferOpInterface>(op))
      made = TransferWriteOp::create(b, result, value, array, indices,
                                     transfer.getPermutationMap(), mask,
                                     transfer.getInBounds());
    else if (offsets)
      made = ScatterOp::create(b, result, array, indices, offsets, mask, value);
    else if (isa<MaskedLoadOp, MaskedStoreOp>(op))
      made = MaskedStoreOp::create(b, array, indices, mask, value);
    else
      made = CompressStoreOp::create(b, array, indices, mask, value,
                                     IntegerAttr());
    return result ? made->getResult(0) : array;
  }

  /// Several lanes of a gather or a scatter may reach one element, so they take
  /// turns, the last one first. `step` changes the array, and gives a lane of
  /// `lanes`. Returns the array.
  Value forEachLane(Value array, Value values,
                    function_ref<Value(Access &, Value &, Value)> step) {
    auto flatten = [&](Value vector) -> Value {
      auto flat =
          VectorType::get(type.getNumElements(), getElementTypeOrSelf(vector));
      return b.createOrFold<ShapeCastOp>(flat, vector);
    };
    Value allOffsets = flatten(offsets), allFlags = flatten(mask);
    Value last = arith::ConstantIndexOp::create(b, type.getNumElements() - 1);
    SmallVector<Value> inits{flatten(values)};
    if (isa<TensorType>(array.getType()))
      inits.push_back(array);
    auto oneLane = [&](ValueRange counter, ValueRange carried) {
      OpFoldResult at = arith::SubIOp::create(b, last, counter[0]).getResult();
      auto pick = [&](Value vector) -> Value {
        return BroadcastOp::create(
            b, VectorType::get(1, getElementTypeOrSelf(vector)),
            ExtractOp::create(b, vector, at));
      };
      Access one(*this);
      one.type = VectorType::get(1, type.getElementType());
      one.offsets = pick(allOffsets);
      one.mask = pick(allFlags);
      Value current = carried.size() > 1 ? carried[1] : array;
      Value lane =
          ExtractOp::create(b, step(one, current, pick(carried[0])), 0);
      SmallVector<Value> next{InsertOp::create(b, lane, carried[0], at),
                              current};
      next.truncate(carried.size());
      return next;
    };
    SmallVector<Value> results = buildLoops(
        b, OpFoldResult(b.getIndexAttr(type.getNumElements())), inits, oneLane);
    lanes = b.createOrFold<ShapeCastOp>(type, results[0]);
    return results.size() > 1 ? results[1] : array;
  }

  TransposeBuilder &b;
  Operation *op;
  VectorType type;
  SmallVector<Value> indices;
  Value mask, offsets, lanes;
};
} // namespace

/// A gather or a scatter is transposed lane by lane.
static LogicalResult checkLanes(RuleBuilder &b, Operation *op, Value vector) {
  if (isa<GatherOp, ScatterOp>(op) && b.isActive(vector) &&
      cast<VectorType>(vector.getType()).isScalable())
    return b.refuse("a gather or a scatter of a scalable vector has no "
                    "derivative rule; use a vector of a fixed length");
  return success();
}

template <typename... Ops>
static void attachReadRules(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Operation *op) {
         describeMove(flow, op);
         if (isMemoryType(op->getOperand(0).getType()))
           flow.load(op->getOperand(0), op->getResult(0));
       },
       [](RuleBuilder &b, Operation *op) {
         return failure(failed(checkLanes(b, op, op->getResult(0))) ||
                        failed(linearizeRead(b, op)));
       }),
   ...);
  (attachArrayTranspose<Ops>(
       context,
       [](TransposeBuilder &b, Operation *op) {
         Value base = op->getOperand(0), adjoint = b.adjoint(op->getResult(0));
         Access access(b, op, cast<VectorType>(adjoint.getType()));
         if (isMemoryType(base.getType()))
           access.addTo(b.primal(base), adjoint);
         else
           updateAdjoint(b, base,
                         [&](Value sum) { return access.addTo(sum, adjoint); });
       }),
   ...);
}

template <typename Op>
static void attachWriteRule(MLIRContext *context) {
  attachRule<Op>(
      context,
      [](FlowBuilder &flow, Op op) {
        describeMove(flow, op);
        if (isMemoryType(op.getBase().getType()))
          flow.store(op.getValueToStore(), op.getBase());
      },
      [](RuleBuilder &b, Op op) {
        Value value = op.getValueToStore();
        return failure(failed(checkLanes(b, op, value)) ||
                       failed(linearizeWrite(b, op, value, op.getBase())));
      });
  attachArrayTranspose<Op>(context, [](TransposeBuilder &b, Op op) {
    Value value = op.getValueToStore(), base = op.getBase();
    bool isBuffer = isMemoryType(base.getType());
    Value array = isBuffer ? b.primal(base) : b.adjoint(op->getResult(0));
    if (!array)
      return;
    b.accumulate(value,
                 Access(b, op, cast<VectorType>(value.getType())).take(array));
    if (!isBuffer)
      accumulateTensor(b, base, array);
  });
}

void ad::attachVectorMemoryRules(MLIRContext *context) {
  attachReadRules<ExpandLoadOp, GatherOp, vector::LoadOp, MaskedLoadOp,
                  TransferReadOp>(context);
  attachWriteRule<CompressStoreOp>(context);
  attachWriteRule<MaskedStoreOp>(context);
  attachWriteRule<ScatterOp>(context);
  attachWriteRule<vector::StoreOp>(context);
  attachWriteRule<TransferWriteOp>(context);
  attachRule<TypeCastOp>(
      context,
      [](FlowBuilder &flow, TypeCastOp op) { flow.copy(op.getMemref(), op); },
      [](RuleBuilder &b, TypeCastOp op) { return linearizeView(b, op); });
}
