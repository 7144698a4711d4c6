// The derivative rules of the upstream dialects, and the helpers that attach
// rules to any op.

#ifndef AD_RULES_RULES_H
#define AD_RULES_RULES_H

#include "Dialect/RuleBuilder.h"

namespace mlir::ad {

/// Attaches our rules to the upstream dialects and to our own.
void registerRules(DialectRegistry &registry);

/// Gives `Op` its forward rule. `Describe` is a lambda without captures that
/// takes (FlowBuilder &, Op); `Linearize` takes (RuleBuilder &, Op) and returns
/// a LogicalResult.
template <typename Op, typename Describe, typename Linearize>
void attachRule(MLIRContext *context, Describe, Linearize) {
  struct Model : DifferentiableOpInterface::ExternalModel<Model, Op> {
    void describeFlow(Operation *op, FlowBuilder &flow) const {
      Describe()(flow, cast<Op>(op));
    }
    LogicalResult linearize(Operation *op, RuleBuilder &builder) const {
      return Linearize()(builder, cast<Op>(op));
    }
  };
  Op::template attachInterface<Model>(*context);
}

/// Gives `Op` its transpose. `Transpose` is a lambda without captures that
/// takes (TransposeBuilder &, Op).
template <typename Op, typename Transpose>
void attachTranspose(MLIRContext *context, Transpose) {
  struct Model : LinearOpInterface::ExternalModel<Model, Op> {
    LogicalResult transpose(Operation *op, TransposeBuilder &builder) const {
      Transpose()(builder, cast<Op>(op));
      return success();
    }
  };
  Op::template attachInterface<Model>(*context);
}

/// Says that the results of `Ops` have derivative zero, and that they touch no
/// memory that matters: comparisons, rounding, sizes, hints.
template <typename... Ops>
void attachConstantRule(MLIRContext *context) {
  (attachRule<Ops>(
       context, [](FlowBuilder &, Operation *) {},
       [](RuleBuilder &, Operation *) { return success(); }),
   ...);
}

} // namespace mlir::ad

#endif // AD_RULES_RULES_H
