// The ad dialect and its attributes.

#ifndef AD_BASE_TD
#define AD_BASE_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def AD_Dialect : Dialect {
  let name = "ad";
  let cppNamespace = "::mlir::ad";
  let summary = "Automatic differentiation";
  let description = [{
    A *request* (`ad.forward`, `ad.reverse`, `ad.autodiff`, `ad.record`) calls a
    derivative of a function. `--ad-differentiate` replaces every request with
    code in upstream dialects.

    The requests, `ad.stop_gradient`, `ad.tape.release`, `ad.tape.trim` and the
    activities are public. Every op whose summary starts with "Internal" exists
    only between stages and may change in any release.
  }];
  let useDefaultAttributePrinterParser = 1;
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect",
    "::mlir::ub::UBDialect"
  ];
}

def AD_Activity : I32EnumAttr<"Activity", "activity of an argument or result", [
    I32EnumAttrCase<"Const", 0, "const">,
    I32EnumAttrCase<"Active", 1, "active">,
    I32EnumAttrCase<"Dup", 2, "dup">,
    I32EnumAttrCase<"ConstNoNeed", 3, "constnoneed">,
    I32EnumAttrCase<"ActiveNoNeed", 4, "activenoneed">,
    I32EnumAttrCase<"DupNoNeed", 5, "dupnoneed">]> {
  let cppNamespace = "::mlir::ad";
  let genSpecializedAttr = 0;
}

def AD_ActivityAttr : EnumAttr<AD_Dialect, AD_Activity, "activity"> {
  let assemblyFormat = "`<` $value `>`";
  let description = [{
    `const` has no derivative. `active` is a value whose adjoint is returned or
    seeded. `dup` is followed by its shadow or tangent. The `...noneed` forms
    say that the primal is not wanted.
  }];
}

def AD_Activities : TypedArrayAttrBase<AD_ActivityAttr, "list of activities">;

class AD_Op<string mnemonic, list<Trait> traits = []>
    : Op<AD_Dialect, mnemonic, traits>;

#endif // AD_BASE_TD
