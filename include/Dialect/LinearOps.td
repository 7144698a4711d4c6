// Internal ops on tangents and on shadow memory. The set is closed under
// transposition.

#ifndef AD_LINEAR_OPS_TD
#define AD_LINEAR_OPS_TD

include "Dialect/ADBase.td"
include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def AD_Memory : AnyTypeOf<[LLVM_AnyPointer, AnyMemRef]>;

def AD_ScaleOp : AD_Op<"scale", [Pure, SameOperandsAndResultType]> {
  let summary = "Internal: a partial derivative times a tangent";
  let description = [{
    The product is zero if either factor is, even if the other is infinite or
    NaN. Its own derivative is the product rule, so the test for zero costs no
    second derivative. `plain` says that the test is not needed.
  }];
  let arguments = (ins AnyType:$partial, AnyType:$tangent, UnitAttr:$plain);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$partial `,` $tangent attr-dict `:` type($result)";
}

def AD_SizedOp : AD_Op<"sized", [AllTypesMatch<["tangent", "result"]>]> {
  let summary = "Internal: a tangent with its dynamic sizes";
  let description = [{
    Gives `tangent`. The transpose needs the sizes to make a zero of that shape,
    so the op stays until then even if it is unused.
  }];
  let arguments = (ins AnyRankedTensor:$tangent, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$tangent `[` $sizes `]` attr-dict `:` type($result)";
}

def AD_WordCastOp : AD_Op<"word.cast", [Pure]> {
  let summary = "Internal: makes or opens a tangent of either width";
  let description = [{
    Eight bytes may hold an f64 in one run and two f32 in another. Their tangent
    is a *word*, a `vector<2xi64>` of the bits and the width: 32, 64, or 0 if it
    is not known. This op converts between a word and an `f64` or a
    `vector<2xf32>`. With `checked`, opening a word of the other width stops the
    program unless it is zero.
  }];
  let arguments = (ins AnyType:$input, UnitAttr:$checked);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def AD_WordAddOp : AD_Op<"word.add", [Pure, SameOperandsAndResultType]> {
  let summary = "Internal: the sum of two words";
  let description = [{
    Stops the program if neither is zero and neither has a width.
  }];
  let arguments = (ins VectorOfLengthAndType<[2], [I64]>:$left,
                       VectorOfLengthAndType<[2], [I64]>:$right);
  let results = (outs VectorOfLengthAndType<[2], [I64]>:$result);
  let assemblyFormat = "$left `,` $right attr-dict `:` type($result)";
}

def AD_WordForgetOp : AD_Op<"word.forget"> {
  let summary = "Internal: empties this thread's table of widths";
  let description = [{
    An `ad.accumulate` with the attribute `ad.tagged` notes the width of what it
    adds in a table, by address. Loads and copies of words look it up there.
  }];
  let assemblyFormat = "attr-dict";
}

class AD_AccessOp<string mnemonic> : AD_Op<mnemonic> {
  string wordsDescription = [{
    `memory` is a pointer, or a memref with its `indices`.

    With `mixed`, the value is made of f64 and each 8-byte word may hold a shadow
    pointer instead. A word is *address-like* if, as an unsigned integer, it is
    in [1, 2^48): as an f64 that is a subnormal below 1.4e-309. Such a word reads
    as zero, and writing zero leaves it in place. A word of either width (see
    `ad.word.cast`) is not address-like in [2^23, 2^32), where it is an f32.
  }];
  let description = wordsDescription;
  let hasVerifier = 1;
}

def AD_LoadOp : AD_AccessOp<"load"> {
  let summary = "Internal: reads a tangent from a shadow";
  let arguments = (ins Arg<AD_Memory, "", [MemRead]>:$memory,
                       Variadic<Index>:$indices, UnitAttr:$mixed);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $memory `[` $indices `]` attr-dict `:` type($memory) `,` type($result)
  }];
}

class AD_UpdateOp<string mnemonic> : AD_AccessOp<mnemonic> {
  let description = "`memory`, `indices` and `mixed` are as on `ad.load`.";
  let arguments = (ins AnyType:$value,
                       Arg<AD_Memory, "", [MemRead, MemWrite]>:$memory,
                       Variadic<Index>:$indices, UnitAttr:$mixed);
  let assemblyFormat = [{
    $value `,` $memory `[` $indices `]` attr-dict `:` type($memory) `,`
    type($value)
  }];
}

def AD_StoreOp : AD_UpdateOp<"store"> {
  let summary = "Internal: writes a tangent to a shadow";
}

def AD_AccumulateOp : AD_UpdateOp<"accumulate"> {
  let summary = "Internal: adds a tangent to a shadow";
}

def AD_CopyOp : AD_Op<"copy"> {
  let summary = "Internal: moves the tangents of a block of memory";
  let description = [{
    `target` and `source` are shadows of `bytes` bytes that may overlap, as for
    `memmove`. Without a `source` the tangents are cleared.

    The layout repeats every `period` bytes. `fields` lists its tangents as
    triples: offset in the period, count of consecutive elements, and kind (16,
    32, 64, 80 or 128 for a float of that many bits; 1 for a `mixed` word as on
    `ad.load`; 2 for a word of either width; 3 for one that is also `mixed`; 0
    for 8 bytes of unknown type). Other bytes are left alone, and so is an
    element that ends past `bytes`.

    With `transposed`, each element of `target` is read, cleared and then added
    to `source`, in the order that is right for overlapping blocks. Unknown bytes
    cannot be added: they are moved if either side is zero, and otherwise the
    program stops. Address-like unknown words stay in place, as mixed ones do.
  }];
  let arguments = (ins Arg<LLVM_AnyPointer, "", [MemRead, MemWrite]>:$target,
      Arg<Optional<LLVM_AnyPointer>, "", [MemRead, MemWrite]>:$source,
      I64:$bytes, I64Attr:$period, DenseI64ArrayAttr:$fields,
      UnitAttr:$transposed);
  let assemblyFormat = [{
    $target (`from` $source^ `:` type($source))? `,` $bytes attr-dict `:`
    type($target)
  }];
  let hasVerifier = 1;
}

def AD_MirrorOp : AD_Op<"mirror"> {
  let summary = "Internal: copies what is not a tangent between shadows";
  let description = [{
    The primal-sweep half of a block copy, with the operands of `ad.copy`. Bytes
    outside `fields` are copied (zeroed without a `source`); float elements are
    left alone. A mixed or unknown word is copied if it is address-like in the
    source, and otherwise zeroed if it is address-like in the target.
  }];
  let arguments = (ins Arg<LLVM_AnyPointer, "", [MemRead, MemWrite]>:$target,
      Arg<Optional<LLVM_AnyPointer>, "", [MemRead]>:$source,
      I64:$bytes, I64Attr:$period, DenseI64ArrayAttr:$fields);
  let assemblyFormat = [{
    $target (`from` $source^ `:` type($source))? `,` $bytes attr-dict `:`
    type($target)
  }];
  let hasVerifier = 1;
}

def AD_RequireOp
    : AD_Op<"require", [NoMemoryEffect, AllTypesMatch<["tangent", "result"]>]> {
  let summary = "Internal: a tangent that is only right under a condition";
  let description = [{
    Gives `tangent`. If the result is used and `condition` is false, the program
    stops as by `ad.fail`.
  }];
  let arguments = (ins I1:$condition, AnyType:$tangent, StrAttr:$message);
  let results = (outs AnyType:$result);
  let assemblyFormat =
      "$condition `,` $tangent `,` $message attr-dict `:` type($result)";
}

def AD_RuleCallOp : AD_Op<"rule_call", [AttrSizedOperandSegments]> {
  let summary = "Internal: an opaque linear call with a user's reverse rule";
  let description = [{
    Its transpose calls `reverse` with `primals`, the adjoints of the results and
    `saved`, and adds what that returns to the adjoints of `tangents`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$reverse, Variadic<AnyType>:$primals,
                       LLVM_AnyPointer:$saved, Variadic<AnyType>:$tangents);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = [{
    $reverse `(` $primals `)` $saved `(` $tangents `)` attr-dict `:`
    functional-type(operands, results)
  }];
}

#endif // AD_LINEAR_OPS_TD
