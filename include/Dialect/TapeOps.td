// Ops on the tape: abstract slots before planning, storage after it.

#ifndef AD_TAPE_OPS_TD
#define AD_TAPE_OPS_TD

include "Dialect/ADBase.td"
include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def AD_Tape : LLVM_PointerInAddressSpace<0>;

def AD_TapeWriteOp : AD_Op<"tape.write"> {
  let summary = "Internal: offers a primal value to the linear part";
  let description = [{
    Planning decides whether the value is stored, recomputed or reloaded.
  }];
  let arguments = (ins AD_Tape:$tape, AnyType:$value, I64Attr:$slot);
  let assemblyFormat = "$tape `[` $slot `]` `,` $value attr-dict `:` type($value)";
}

def AD_TapeReadOp : AD_Op<"tape.read", [Pure]> {
  let summary = "Internal: the value written to a slot, in the same iteration";
  let arguments = (ins AD_Tape:$tape, I64Attr:$slot);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$tape `[` $slot `]` attr-dict `:` type($result)";
}

def AD_ReplayOp : AD_Op<"replay", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Internal: runs once per recorded iteration of a primal loop";
  let description = [{
    The loop is the one whose `ad.scope` attribute equals `scope`. The body takes
    and yields the carried values.
  }];
  let arguments = (ins AD_Tape:$tape, Variadic<AnyType>:$inits, I64Attr:$scope,
                       UnitAttr:$reversed);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $tape `[` $scope `]` `(` $inits `)` attr-dict `:`
    functional-type($inits, $results) $region
  }];
  let hasRegionVerifier = 1;
}

def AD_TapeCreateOp : AD_Op<"tape.create"> {
  let summary = "Internal: makes an empty tape";
  let description = [{
    A joined tape is released in the frame that made it, and borrows the thread's
    cached storage. A `detached` tape may outlive the frame and move between
    threads; the 8 bytes at its address are for the caller's own use.
  }];
  let arguments = (ins UnitAttr:$detached);
  let results = (outs AD_Tape:$tape);
  let assemblyFormat = "attr-dict";
}

def AD_TapeAllocOp : AD_Op<"tape.alloc"> {
  let summary = "Internal: uninitialised storage that never moves";
  let arguments = (ins AD_Tape:$tape, I64:$bytes, I64Attr:$alignment);
  let results = (outs Res<AD_Tape, "", [MemAlloc]>:$result);
  let assemblyFormat = "$tape `,` $bytes attr-dict";
}

def AD_TapeMarkOp : AD_Op<"tape.mark"> {
  let summary = "Internal: says how far a tape is filled";
  let arguments = (ins AD_Tape:$tape);
  let results = (outs AD_Tape:$cursor, AD_Tape:$end, AD_Tape:$deferred);
  let assemblyFormat = "$tape attr-dict";
}

def AD_TapeRewindOp : AD_Op<"tape.rewind"> {
  let summary = "Internal: releases what a tape has taken on since a mark";
  let description = "The mark is used up.";
  let arguments = (ins AD_Tape:$tape, AD_Tape:$cursor, AD_Tape:$end,
                       AD_Tape:$deferred);
  let assemblyFormat = "$tape `to` $cursor `,` $end `,` $deferred attr-dict";
}

def AD_TapeDeferOp : AD_Op<"tape.defer"> {
  let summary = "Internal: frees memory when the tape is released";
  let description = [{
    A pointer is passed to `deallocator`, followed by `extra` (a size, an
    alignment). A memref has no `deallocator` and is freed as by
    `memref.dealloc`.
  }];
  let arguments = (ins AD_Tape:$tape, AnyType:$memory, Variadic<I64>:$extra,
                       OptionalAttr<FlatSymbolRefAttr>:$deallocator);
  let assemblyFormat =
      "$tape `,` $memory `[` $extra `]` attr-dict `:` type($memory)";
}

def AD_TapeStoreOp : AD_Op<"tape.store"> {
  let summary = "Internal: stores a memref's descriptor in tape storage";
  let description = "A memref of rank R takes 8 * (3 + 2 * R) bytes.";
  let arguments = (ins AnyMemRef:$value, Arg<AD_Tape, "", [MemWrite]>:$address);
  let assemblyFormat = "$value `,` $address attr-dict `:` type($value)";
}

def AD_TapeLoadOp : AD_Op<"tape.load"> {
  let summary = "Internal: loads what `ad.tape.store` stored";
  let arguments = (ins Arg<AD_Tape, "", [MemRead]>:$address);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "$address attr-dict `:` type($result)";
}

def AD_TapeReleaseOp : AD_Op<"tape.release"> {
  let summary = "Releases a tape and all that it owns";
  let description = [{
    For a tape of `ad.record` that is never replayed, or only with `keep_tape`.
    A null tape is ignored.
  }];
  let arguments = (ins AD_Tape:$tape);
  let assemblyFormat = "$tape attr-dict";
}

def AD_TapeTrimOp : AD_Op<"tape.trim"> {
  let summary = "Frees the tape storage that this thread has cached";
  let description = [{
    A thread keeps the storage of its last tape for the next request, until it
    ends or runs this op.
  }];
  let assemblyFormat = "attr-dict";
}

#endif // AD_TAPE_OPS_TD
