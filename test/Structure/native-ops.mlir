// Each of upstream's structured ops reduces to the three that later stages know.
// RUN: ad-opt %s --ad-structure -o %t.mlir
// RUN: not grep -E "affine\.|index_switch|execute_region|alloca_scope|unsigned| cf\." %t.mlir
// RUN: ad-opt %t.mlir --emit-llvm | lli | FileCheck %s

llvm.func @printf(!llvm.ptr, ...) -> i32
llvm.mlir.global internal constant @format("%ld\0A\00")

func.func @print(%value: index) {
  %format = llvm.mlir.addressof @format : !llvm.ptr
  %wide = arith.index_cast %value : index to i64
  llvm.call @printf(%format, %wide) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr, i64) -> i32
  return
}

func.func @switch(%key: index) {
  %r = scf.index_switch %key -> index
  case 1 { %c = arith.constant 10 : index  scf.yield %c : index }
  case 4294967297 { %c = arith.constant 20 : index  scf.yield %c : index }
  case -3 { %c = arith.constant 30 : index  scf.yield %c : index }
  case 7 { %c = arith.constant 40 : index  scf.yield %c : index }
  case 5 { %c = arith.constant 50 : index  scf.yield %c : index }
  default { scf.yield %key : index }
  call @print(%r) : (index) -> ()
  return
}

func.func @main() -> i32 {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c10 = arith.constant 10 : index
  %wide = arith.constant 4294967297 : index
  %negative = arith.constant -3 : index
  // CHECK: {{^}}20{{$}}
  call @switch(%wide) : (index) -> ()
  // CHECK-NEXT: {{^}}30{{$}}
  call @switch(%negative) : (index) -> ()
  // CHECK-NEXT: {{^}}3{{$}}
  call @switch(%c3) : (index) -> ()

  // CHECK-NEXT: {{^}}100{{$}}
  // CHECK-NEXT: {{^}}150{{$}}
  %from = arith.constant 100 : i8
  %to = arith.constant 200 : i8
  %step = arith.constant 50 : i8
  scf.for unsigned %i = %from to %to step %step : i8 {
    %value = arith.index_castui %i : i8 to index
    func.call @print(%value) : (index) -> ()
  }

  // The slots would overflow the stack if they outlived their scope.
  // CHECK-NEXT: {{^}}499500{{$}}
  %sum = affine.for %i = 0 to 1000 iter_args(%total = %c0) -> index {
    %r = memref.alloca_scope -> index {
      %slot = memref.alloca() : memref<100000xindex>
      memref.store %i, %slot[%i] : memref<100000xindex>
      %value = memref.load %slot[%i] : memref<100000xindex>
      memref.alloca_scope.return %value : index
    }
    %next = arith.addi %total, %r : index
    affine.yield %next : index
  }
  call @print(%sum) : (index) -> ()

  // CHECK-NEXT: {{^}}12{{$}}
  %first = scf.execute_region -> index {
    cf.br ^head(%c0 : index)
  ^head(%i: index):
    %below = arith.cmpi slt, %i, %c10 : index
    cf.cond_br %below, ^body, ^exit
  ^body:
    %next = arith.addi %i, %c3 : index
    cf.br ^head(%next : index)
  ^exit:
    scf.yield %i : index
  }
  call @print(%first) : (index) -> ()
  %status = arith.constant 0 : i32
  return %status : i32
}
