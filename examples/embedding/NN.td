// A dialect of two ops. It says nothing of derivatives: NN.cpp attaches those.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def NN_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::nn";
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect"];
}

class NN_Op<string mnemonic>
    : Op<NN_Dialect, mnemonic, [Pure, SameOperandsAndResultType]> {
  let results = (outs F64:$result);
  let assemblyFormat = "operands attr-dict";
}

def NN_SigmoidOp : NN_Op<"sigmoid"> {
  let summary = "1 / (1 + exp(-x))";
  let arguments = (ins F64:$x);
}

def NN_MixOp : NN_Op<"mix"> {
  let summary = "(1 - weight) * from + weight * to";
  let arguments = (ins F64:$weight, F64:$from, F64:$to);
}
