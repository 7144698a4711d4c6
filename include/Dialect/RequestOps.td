// The public ops: requests for derivatives.

#ifndef AD_REQUEST_OPS_TD
#define AD_REQUEST_OPS_TD

include "Dialect/ADBase.td"
include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class AD_RequestOp<string mnemonic, list<Trait> traits = []>
    : AD_Op<mnemonic,
            traits # [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  dag requestArguments = (ins
    FlatSymbolRefAttr:$callee,
    Variadic<AnyType>:$inputs,
    AD_Activities:$arg_activities,
    AD_Activities:$result_activities,
    DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$width);
  let results = (outs Variadic<AnyType>:$outputs);
}

class AD_SweepOp<string mnemonic>
    : AD_RequestOp<mnemonic, [AttrSizedOperandSegments]> {
  let arguments = !con(requestArguments,
    (ins Optional<LLVM_AnyPointer>:$tape, UnitAttr:$keep_tape));
  let assemblyFormat = [{
    $callee `(` $inputs `)` (`tape` `(` $tape^ `:` type($tape) `)`)?
    custom<Activities>($arg_activities) `->`
    custom<Activities>($result_activities) attr-dict `:`
    functional-type($inputs, $outputs)
  }];
}

def AD_ForwardOp : AD_SweepOp<"forward"> {
  let summary = "Calls a function and its directional derivative";
  let description = [{
    The operands are each argument, then its tangent or shadow if it is `dup` or
    `dupnoneed`. The results are each primal result unless it is `...noneed`,
    then its tangent if it is `dup` or `dupnoneed`. The shadow of memory that is
    read holds the input direction; that of memory that is written receives the
    tangent. With `width = N`, each tangent and shadow appears N times in a row.

    ```mlir
    %y, %dy = ad.forward @f(%x, %dx) [dup] -> [dup]
        : (memref<?xf64>, memref<?xf64>) -> (f64, f64)
    ```

    With `tape(...)` it replays a tape of `ad.record` instead of calling the
    function, so every result must be `...noneed`. It releases the tape unless
    `keep_tape` is set.
  }];
}

def AD_ReverseOp : AD_SweepOp<"reverse"> {
  let summary = "Calls a function, then pulls seeds back to its arguments";
  let description = [{
    The operands are each argument, then its shadow if it is `dup` or
    `dupnoneed`; then a seed per `active` or `activenoneed` result. The results
    are the primal results that are not `...noneed`, then an adjoint per `active`
    argument. The shadow of memory that is read is added to; that of memory that
    is written holds the seed of its final value, and is consumed. With
    `width = N`, each shadow, seed and adjoint appears N times in a row.

    ```mlir
    %y = ad.reverse @f(%x, %dx, %seed) [dup] -> [active]
        : (memref<?xf64>, memref<?xf64>, f64) -> f64
    ```

    `tape(...)` and `keep_tape` are as on `ad.forward`.
  }];
}

def AD_RecordOp : AD_RequestOp<"record"> {
  let summary = "Calls a function and records a tape for either mode";
  let description = [{
    The first half of split mode. Activities and operands are those of
    `ad.reverse`, without the seeds. The results are the tape, then the primal
    results that are not `...noneed`. The tape owns its memory: the caller may
    change or free the arguments before it replays the tape.

    ```mlir
    %tape, %y = ad.record @f(%x) [active] -> [active] : (f64) -> (!llvm.ptr, f64)
    %dx = ad.reverse @f(%x, %seed) tape(%tape : !llvm.ptr)
        [active] -> [activenoneed] : (f64, f64) -> f64
    ```
  }];
  let arguments = requestArguments;
  let assemblyFormat = [{
    $callee `(` $inputs `)` custom<Activities>($arg_activities) `->`
    custom<Activities>($result_activities) attr-dict `:`
    functional-type($inputs, $outputs)
  }];
}

def AD_AutodiffOp : AD_RequestOp<"autodiff"> {
  let summary = "Gives the derivatives of a function's results";
  let description = [{
    Takes the function's own arguments, each `active` or `const`, and returns one
    derivative per result and active argument, shaped result by argument. It
    picks the mode and expands into `ad.forward` or `ad.reverse`. The derivative
    by a memref is a new buffer, which the caller frees.

    ```mlir
    %da, %db = ad.autodiff @g(%a, %b) [active, active] : (f64, f64) -> (f64, f64)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$inputs,
                       AD_Activities:$arg_activities);
  let assemblyFormat = [{
    $callee `(` $inputs `)` custom<Activities>($arg_activities) attr-dict `:`
    functional-type($inputs, $outputs)
  }];
}

def AD_StopGradientOp
    : AD_Op<"stop_gradient", [Pure, SameOperandsAndResultType]> {
  let summary = "Gives its operand, with derivative zero";
  let arguments = (ins AnyType:$input);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def AD_CheckpointOp : AD_Op<"checkpoint"> {
  let summary = "Asks that the loop around it be reversed within a memory budget";
  let description = [{
    Reverse mode then keeps snapshots of the loop's state in about `bytes` bytes,
    and runs iterations again instead of taping them all. Elsewhere the op does
    nothing.

    ```mlir
    scf.for %t = %c0 to %steps step %c1 {
      ad.checkpoint %bytes
      func.call @step(%state) : (memref<?xf64>) -> ()
    }
    ```
  }];
  let arguments = (ins I64:$bytes);
  let assemblyFormat = "$bytes attr-dict";
}

#endif // AD_REQUEST_OPS_TD
