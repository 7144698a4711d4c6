// The interfaces through which an op is differentiated.

#ifndef AD_INTERFACES_TD
#define AD_INTERFACES_TD

include "mlir/IR/OpBase.td"

def DifferentiableOpInterface : OpInterface<"DifferentiableOpInterface"> {
  let cppNamespace = "::mlir::ad";
  let description = [{
    The forward derivative of an op. Reverse mode is derived from it.
  }];
  let methods = [
    InterfaceMethod<"Says how values and memory flow through the op.",
      "void", "describeFlow", (ins "::mlir::ad::FlowBuilder &":$flow)>,
    InterfaceMethod<[{
        Builds the tangents and shadows of the op, after its primal. Called once
        per direction, and only if the op meets active data.
      }],
      "::llvm::LogicalResult", "linearize",
      (ins "::mlir::ad::RuleBuilder &":$builder)>
  ];
}

def LinearOpInterface : OpInterface<"LinearOpInterface"> {
  let cppNamespace = "::mlir::ad";
  let description = [{
    The transpose of an op that forward rules apply to tangents.
  }];
  let methods = [
    InterfaceMethod<"Adds the adjoints of the results to those of the operands.",
      "::llvm::LogicalResult", "transpose",
      (ins "::mlir::ad::TransposeBuilder &":$builder)>
  ];
}

#endif // AD_INTERFACES_TD
