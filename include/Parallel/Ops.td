// Internal ops by which the threads of a parallel loop wait for each other.

#ifndef AD_PARALLEL_OPS_TD
#define AD_PARALLEL_OPS_TD

include "Dialect/ADBase.td"
include "mlir/Dialect/LLVMIR/LLVMOpBase.td"

def AD_TeamSizeOp : AD_Op<"team.size"> {
  let summary = "Internal: how many threads a team would have here";
  let description = "`requested` is zero for OpenMP's default.";
  let arguments = (ins I32:$requested);
  let results = (outs I32:$result);
  let assemblyFormat = "$requested attr-dict";
}

def AD_BarrierOp : AD_Op<"barrier"> {
  let summary = "Internal: waits for all threads of the team";
  let description = "As a linear op, it is its own transpose.";
  let assemblyFormat = "attr-dict";
}

def AD_LockOp : AD_Op<"lock"> {
  let summary = "Internal: takes the lock that joins a primal and its tangent";
  let assemblyFormat = "attr-dict";
}

def AD_UnlockOp : AD_Op<"unlock"> {
  let summary = "Internal: releases the lock of `ad.lock`";
  let assemblyFormat = "attr-dict";
}

def AD_TicketOp : AD_Op<"ticket"> {
  let summary = "Internal: numbers a moment of the primal sweep";
  let description = [{
    Tickets follow the order in which the threads of a team got here. Those with
    `bounds` are taken by one thread, before and after the team runs.
  }];
  let arguments = (ins UnitAttr:$bounds);
  let results = (outs I64:$result);
  let assemblyFormat = "attr-dict";
}

def AD_AwaitOp : AD_Op<"await"> {
  let summary = "Internal: the linear counterpart of `ad.ticket`";
  let description = [{
    Waits until all lower tickets have passed, or all higher ones if `reversed`.
  }];
  let arguments = (ins I64:$ticket, UnitAttr:$bounds, UnitAttr:$reversed);
  let assemblyFormat = "$ticket attr-dict";
}

def AD_SpinOp : AD_Op<"spin"> {
  let summary = "Internal: waits until a counter has a value";
  let arguments = (ins LLVM_AnyPointer:$counter, I64:$value);
  let assemblyFormat = "$counter `,` $value attr-dict `:` type($counter)";
}

#endif // AD_PARALLEL_OPS_TD
