// The rules of the dialects of arrays, and the steps that they share.

#ifndef AD_LIB_RULES_ARRAYRULES_H
#define AD_LIB_RULES_ARRAYRULES_H

#include "CoreRules.h"
#include "Rules/Arrays.h"

namespace mlir::ad {

void registerBufferizationRules(DialectRegistry &registry);
void registerComplexRules(DialectRegistry &registry);
void registerLinalgRules(DialectRegistry &registry);
void registerTensorRules(DialectRegistry &registry);
void registerVectorRules(DialectRegistry &registry);
void attachLinalgTransposes(MLIRContext *context);
void attachVectorMemoryRules(MLIRContext *context);

/// Marks as linear every op that a builder makes while this lives.
class LinearScope : OpBuilder::Listener {
public:
  explicit LinearScope(LinearBuilder &builder)
      : builder(builder), outer(builder.getListener()) {
    builder.setListener(this);
  }
  ~LinearScope() override { builder.setListener(outer); }
  LinearScope(const LinearScope &) = delete;
  LinearScope &operator=(const LinearScope &) = delete;

private:
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    builder.markLinear(op);
  }

  LinearBuilder &builder;
  OpBuilder::Listener *outer;
};

/// `attachTranspose`, for a transpose that builds its ops in any way.
template <typename Op, typename Transpose>
void attachArrayTranspose(MLIRContext *context, Transpose) {
  attachTranspose<Op>(context, [](TransposeBuilder &b, Op op) {
    LinearScope scope(b);
    Transpose()(b, op);
  });
}

//===----------------------------------------------------------------------===//
// Flow
//===----------------------------------------------------------------------===//

/// Says that `op` is opaque, and returns true, if it has tensors of vectors.
/// The analysis knows no tangent for those.
bool describeAsOpaque(FlowBuilder &flow, Operation *op);

/// `result` holds elements of `source`, or is computed from them.
void describeElements(FlowBuilder &flow, Value source, Value result);

/// The flow of an op whose results hold elements of its operands.
void describeMove(FlowBuilder &flow, Operation *op);

//===----------------------------------------------------------------------===//
// Tangents
//===----------------------------------------------------------------------===//

/// Whether a tangent is built from constants alone.
bool isZeroTangent(Value tangent);

/// A tensor tangent that is zero.
Value createZeros(LinearBuilder &b, ArrayRef<OpFoldResult> sizes, Type element);

/// `tangent`, or a zero of the type and the sizes of `primal`.
Value orZerosLike(LinearBuilder &b, Value tangent, Value primal);

/// The caller never promised that a shadow is aligned as its primal is.
void dropAlignment(Operation *access);

/// The rule of an op that is linear in all its floats: the same op again, on
/// their tangents and on the shadows of its memrefs.
LogicalResult linearizeMove(RuleBuilder &b, Operation *op);

template <typename... Ops>
void attachMoveRule(MLIRContext *context) {
  (attachRule<Ops>(
       context,
       [](FlowBuilder &flow, Operation *op) { describeMove(flow, op); },
       [](RuleBuilder &b, Operation *op) { return linearizeMove(b, op); }),
   ...);
}

/// The rule of an op that gives the bits of its operand another type.
LogicalResult linearizeBitcast(RuleBuilder &b, Operation *op);

template <typename Op>
void attachBitcastRule(MLIRContext *context) {
  attachRule<Op>(
      context,
      [](FlowBuilder &flow, Operation *op) {
        flow.copy(op->getOperand(0), op->getResult(0));
      },
      [](RuleBuilder &b, Operation *op) { return linearizeBitcast(b, op); });
}

/// The tangents and shadows of some values in every direction. The rule of an
/// op with a region needs them, because it runs once for all directions.
class Directions {
public:
  /// `values` are values of the original function.
  Directions(RuleBuilder &b, ValueRange values);

  /// The number of directions in which any of `values` has a derivative.
  static unsigned count(RuleBuilder &b, ValueRange values);
  /// Gives `values` their primals, and the tangents that `tangentOf` names.
  static void
  bind(RuleBuilder &b, ValueRange values, ValueRange primals,
       function_ref<Value(unsigned index, unsigned lane)> tangentOf);

  /// The tangent, or the shadow of a memref. Null stands for zero.
  Value get(unsigned index, unsigned lane) const {
    return derivatives.lookup({index, lane});
  }

private:
  DenseMap<std::pair<unsigned, unsigned>, Value> derivatives;
};

/// Builds the primal of an op with regions.
Operation *clonePrimal(RuleBuilder &b, Operation *op);

//===----------------------------------------------------------------------===//
// Adjoints
//===----------------------------------------------------------------------===//

/// Whether an operand of a linear op is a tangent that may not be zero.
bool needsAdjoint(TransposeBuilder &b, Value operand);

/// The sizes of a tensor that is an operand of a linear op.
Sizes getLinearSizes(TransposeBuilder &b, Value operand);

/// The primals of the values among `mixed`.
Sizes getPrimalSizes(TransposeBuilder &b, ArrayRef<OpFoldResult> mixed);

/// Replaces the adjoint of a tensor with what `update` makes of it, so that a
/// change to a few elements does not cost a pass over all.
void updateAdjoint(TransposeBuilder &b, Value operand,
                   function_ref<Value(Value sum)> update);

/// Adds a tensor to the adjoint of `operand`, whose type may know other sizes.
void accumulateTensor(TransposeBuilder &b, Value operand, Value adjoint);

} // namespace mlir::ad

#endif // AD_LIB_RULES_ARRAYRULES_H
