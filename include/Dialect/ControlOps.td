// Internal ops for control flow that scf cannot express.

#ifndef AD_CONTROL_OPS_TD
#define AD_CONTROL_OPS_TD

include "Dialect/ADBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def AD_YieldOp : AD_Op<"yield", [Pure, Terminator,
                                 ParentOneOf<["ReplayOp", "InvokeOp"]>]> {
  let summary = "Internal: ends the body of `ad.replay` or `ad.invoke`";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def AD_GuardOp : AD_Op<"guard"> {
  let summary = "Internal: a path that cannot return";
  let description = [{
    Enters the region if `condition` is true. The region is any control-flow
    graph that never leaves it except by ending the program or by unwinding, so
    it is not differentiated.
  }];
  let arguments = (ins I1:$condition);
  let regions = (region MinSizedRegion<1>:$region);
  let assemblyFormat = "$condition attr-dict-with-keyword $region";
}

def AD_InvokeOp : AD_Op<"invoke", [SingleBlock]> {
  let summary = "Internal: calls that also yield whether they unwound";
  let description = [{
    Runs the body. If a call in it unwinds, `unwound` is true, `exception` is the
    value of a landing pad with `clauses` and `cleanup`, and the other results
    are poison. `catches` says that the function may still return after that.
  }];
  let arguments = (ins Variadic<AnyType>:$clauses,
                       FlatSymbolRefAttr:$personality, UnitAttr:$cleanup,
                       UnitAttr:$catches);
  let results = (outs I1:$unwound, AnyType:$exception,
                      Variadic<AnyType>:$values);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $personality `(` $clauses `)` attr-dict `:`
    functional-type($clauses, results) $region
  }];
  let hasRegionVerifier = 1;
}

def AD_FailOp : AD_Op<"fail"> {
  let summary = "Internal: stops the program with a located message";
  let arguments = (ins StrAttr:$message);
  let assemblyFormat = "$message attr-dict";
}

#endif // AD_CONTROL_OPS_TD
