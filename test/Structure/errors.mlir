// RUN: ad-opt %s --ad-structure --split-input-file --verify-diagnostics

func.func @computed_goto(%target: !llvm.ptr) {
  // expected-error @below {{cannot differentiate through the branch 'llvm.indirectbr'; use conditional branches or a switch}}
  llvm.indirectbr %target : !llvm.ptr, [^done]
^done:
  return
}

// -----

llvm.func @work()

func.func @no_personality() {
  // expected-error @below {{its function has no personality routine; name one in 'ad.personality'}}
  llvm.invoke @work() to ^done unwind ^pad : () -> ()
^done:
  return
^pad:
  %exception = llvm.landingpad cleanup : !llvm.struct<(ptr, i32)>
  llvm.unreachable
}

// -----

func.func @huge(%p: !llvm.ptr) -> f64 {
  // expected-error @below {{as one value, since it has more than 16384 members; pass it by pointer}}
  %all = llvm.load %p : !llvm.ptr -> !llvm.array<100000 x f64>
  %x = llvm.extractvalue %all[7] : !llvm.array<100000 x f64>
  return %x : f64
}
