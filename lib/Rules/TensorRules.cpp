// Rules of the tensor dialect. Its ops only move elements, so each is its own
// derivative. Those with a body, or a list of indices, are expanded beforehand.

#include "ArrayRules.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// A part of a tensor.
struct Slice {
  Sizes offsets, sizes, strides;

  /// The slice of a linear op, for its transpose.
  static Slice of(TransposeBuilder &b, OffsetSizeAndStrideOpInterface op) {
    return {getPrimalSizes(b, op.getMixedOffsets()),
            getPrimalSizes(b, op.getMixedSizes()),
            getPrimalSizes(b, op.getMixedStrides())};
  }
  static Slice dense(Builder &b, Sizes offsets, Sizes sizes) {
    Sizes strides(sizes.size(), b.getIndexAttr(1));
    return {std::move(offsets), std::move(sizes), strides};
  }

  Value extract(LinearBuilder &b, Type type, Value whole) const {
    return b.linear<tensor::ExtractSliceOp>(cast<RankedTensorType>(type), whole,
                                            offsets, sizes, strides);
  }
  Value insert(LinearBuilder &b, Value part, Value whole) const {
    return b.linear<tensor::InsertSliceOp>(part, whole, offsets, sizes,
                                           strides);
  }
};
} // namespace

static Value paddingOf(tensor::PadOp op) {
  return op.getBody()->getTerminator()->getOperand(0);
}

static LogicalResult linearizePad(RuleBuilder &b, tensor::PadOp op) {
  auto primal = cast<tensor::PadOp>(clonePrimal(b, op));
  Value padding = op.getRegion().isAncestor(paddingOf(op).getParentRegion())
                      ? op.getSource()
                      : paddingOf(op);
  Directions tangents(b, {op.getSource(), padding});
  Directions::bind(
      b, op.getResult(), primal.getResult(), [&](unsigned, unsigned lane) {
        Type element = op.getResultType().getElementType();
        Sizes sizes = getSizes(b, primal);
        Slice inner = Slice::dense(b, primal.getMixedLowPad(),
                                   getSizes(b, primal.getSource()));
        Value source =
            orZerosLike(b, tangents.get(0, lane), primal.getSource());
        Value border =
            padding == op.getSource() ? Value() : tangents.get(1, lane);
        LinearScope scope(b);
        border = b.orZero(border, element);
        return inner.insert(
            b, source,
            fillArray(b, border, createArray(b, sizes, element, false)));
      });
  return success();
}

static void attachElementTransposes(MLIRContext *context) {
  using namespace tensor;
  attachArrayTranspose<ExtractOp>(
      context, [](TransposeBuilder &b, ExtractOp op) {
        SmallVector<Value> at = primalsOf(b, op.getIndices());
        updateAdjoint(b, op.getTensor(), [&](Value sum) {
          Value element = b.add(readElement(b, sum, at), b.adjoint(op));
          return writeElement(b, element, sum, at);
        });
      });
  attachArrayTranspose<InsertOp>(context, [](TransposeBuilder &b, InsertOp op) {
    SmallVector<Value> at = primalsOf(b, op.getIndices());
    Value adjoint = b.adjoint(op);
    b.accumulate(op.getScalar(), readElement(b, adjoint, at));
    accumulateTensor(
        b, op.getDest(),
        writeElement(b, b.zero(op.getScalar().getType()), adjoint, at));
  });
  attachArrayTranspose<FromElementsOp>(context, [](TransposeBuilder &b,
                                                   FromElementsOp op) {
    SmallVector<int64_t> strides = computeStrides(op.getType().getShape());
    for (auto [number, element] : llvm::enumerate(op.getElements())) {
      SmallVector<Value> at;
      if (!strides.empty())
        for (int64_t index : delinearize(static_cast<int64_t>(number), strides))
          at.push_back(arith::ConstantIndexOp::create(b, index));
      b.accumulate(element, readElement(b, b.adjoint(op), at));
    }
  });
  attachArrayTranspose<SplatOp>(context, [](TransposeBuilder &b, SplatOp op) {
    if (!needsAdjoint(b, op.getInput()))
      return;
    Value zero = createZeros(b, {}, op.getInput().getType());
    auto sum = linalg::ReduceOp::create(
        b, b.adjoint(op), zero,
        llvm::to_vector(llvm::seq(op.getType().getRank())),
        [](OpBuilder &inside, Location loc, ValueRange terms) {
          LinearBuilder body(loc, inside);
          linalg::YieldOp::create(body, body.add(terms[1], terms[0]));
        });
    b.accumulate(op.getInput(), readElement(b, sum.getResult(0), {}));
  });
}

static void transposeConcat(TransposeBuilder &b, tensor::ConcatOp op) {
  Sizes offsets(op.getRank(), b.getIndexAttr(0));
  OpFoldResult &start = offsets[op.getDim()];
  for (Value input : op.getInputs()) {
    Slice part = Slice::dense(b, offsets, getLinearSizes(b, input));
    accumulateTensor(b, input, part.extract(b, input.getType(), b.adjoint(op)));
    start = getAsOpFoldResult(b.createOrFold<arith::AddIOp>(
        asIndex(b, start), asIndex(b, part.sizes[op.getDim()])));
  }
}

static void attachSliceTransposes(MLIRContext *context) {
  using namespace tensor;
  attachArrayTranspose<ExtractSliceOp>(
      context, [](TransposeBuilder &b, ExtractSliceOp op) {
        Slice slice = Slice::of(b, op);
        updateAdjoint(b, op.getSource(), [&](Value sum) {
          Value part = b.adjoint(op);
          if (!isZeroTangent(sum))
            part = b.add(slice.extract(b, op.getType(), sum), part);
          return slice.insert(b, part, sum);
        });
      });
  attachArrayTranspose<InsertSliceOp>(context, [](TransposeBuilder &b,
                                                  InsertSliceOp op) {
    Slice slice = Slice::of(b, op);
    Value part = slice.extract(b, op.getSourceType(), b.adjoint(op));
    accumulateTensor(b, op.getSource(), part);
    accumulateTensor(b, op.getDest(),
                     slice.insert(b, orZerosLike(b, {}, part), b.adjoint(op)));
  });
  attachArrayTranspose<ConcatOp>(context, [](TransposeBuilder &b, ConcatOp op) {
    transposeConcat(b, op);
  });
}

static void attachShapeTransposes(MLIRContext *context) {
  using namespace tensor;
  attachArrayTranspose<CastOp>(context, [](TransposeBuilder &b, CastOp op) {
    accumulateTensor(b, op.getSource(), b.adjoint(op));
  });
  attachArrayTranspose<ExpandShapeOp>(
      context, [](TransposeBuilder &b, ExpandShapeOp op) {
        accumulateTensor(b, op.getSrc(),
                         CollapseShapeOp::create(b, b.adjoint(op),
                                                 op.getReassociationIndices()));
      });
  attachArrayTranspose<CollapseShapeOp>(context, [](TransposeBuilder &b,
                                                    CollapseShapeOp op) {
    accumulateTensor(b, op.getSrc(),
                     ExpandShapeOp::create(b, op.getSrcType(), b.adjoint(op),
                                           op.getReassociationIndices(),
                                           getLinearSizes(b, op.getSrc())));
  });
  attachArrayTranspose<ReshapeOp>(context, [](TransposeBuilder &b,
                                              ReshapeOp op) {
    SmallVector<Value> sizes;
    for (OpFoldResult size : getLinearSizes(b, op.getSource()))
      sizes.push_back(asIndex(b, size));
    auto type = RankedTensorType::get(static_cast<int64_t>(sizes.size()),
                                      b.getIndexType());
    accumulateTensor(b, op.getSource(),
                     ReshapeOp::create(b, op.getSource().getType(),
                                       b.adjoint(op),
                                       FromElementsOp::create(b, type, sizes)));
  });
  attachTranspose<EmptyOp>(context, [](TransposeBuilder &, EmptyOp) {});
}

static void attachTensorRules(MLIRContext *context, tensor::TensorDialect *) {
  using namespace tensor;
  attachMoveRule<CastOp, CollapseShapeOp, ConcatOp, ExpandShapeOp, ExtractOp,
                 ExtractSliceOp, FromElementsOp, InsertOp, InsertSliceOp,
                 SplatOp>(context);
  attachRule<ReshapeOp>(
      context, [](FlowBuilder &flow, ReshapeOp op) { describeMove(flow, op); },
      [](RuleBuilder &b, ReshapeOp op) {
        if (b.isActive(op) && !op.getSource().getType().hasRank())
          return b.refuse("an active tensor of unknown rank is reshaped; cast "
                          "it to a ranked type first");
        return linearizeMove(b, op);
      });
  attachRule<PadOp>(
      context,
      [](FlowBuilder &flow, PadOp op) {
        describeMove(flow, op);
        describeElements(flow, paddingOf(op), op);
      },
      [](RuleBuilder &b, PadOp op) { return linearizePad(b, op); });
  attachBitcastRule<BitcastOp>(context);
  attachConstantRule<DimOp, EmptyOp, RankOp>(context);
  attachElementTransposes(context);
  attachSliceTransposes(context);
  attachShapeTransposes(context);
}

void ad::registerTensorRules(DialectRegistry &registry) {
  registry.addExtension(attachTensorRules);
}
