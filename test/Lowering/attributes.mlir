// What the front end says about functions, loops and lines reaches LLVM.

// RUN: ad-opt %s --emit-llvm | opt -passes=verify -S 2>&1 | FileCheck %s

// CHECK-NOT: warning
// CHECK: target datalayout = "e-i64:64"

#file = #llvm.di_file<"model.c" in "/src">
#unit = #llvm.di_compile_unit<id = distinct[0]<>, sourceLanguage = DW_LANG_C11, file = #file,
                              isOptimized = true, emissionKind = LineTablesOnly>
#f = #llvm.di_subprogram<id = distinct[1]<>, compileUnit = #unit, scope = #file, name = "f", file = #file,
                         line = 3, subprogramFlags = Definition, type = #llvm.di_subroutine_type<>>
#start = loc(fused<#f>["model.c":3:1])
#line = loc(fused<#f>["model.c":5:9])
#loop = #llvm.loop_annotation<mustProgress = true, startLoc = #line>

module attributes {llvm.data_layout = "e-i64:64"} {
// CHECK: define internal fastcc double @f(ptr noalias %0) #[[ATTRIBUTES:[0-9]+]] !dbg
func.func private @f(%p: !llvm.ptr {llvm.noalias}) -> f64
    attributes {llvm.CConv = #llvm.cconv<fastcc>, llvm.no_inline, llvm.target_cpu = "haswell"} {
  %x = llvm.load %p : !llvm.ptr -> f64 loc(#line)
  return %x : f64
} loc(#start)

// CHECK: define void @copy({{.*}} !dbg ![[COPY:[0-9]+]]
// CHECK: call fastcc double @f({{.*}} !dbg ![[CALL:[0-9]+]]
// CHECK: add nsw i32
// CHECK: br {{.*}} !llvm.loop
func.func @copy(%p: !llvm.ptr, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c2 = arith.constant 2 : i32
  scf.for %i = %c0 to %n step %c2 : i32 {
    func.call @f(%p) : (!llvm.ptr) -> f64 loc(#line)
  } {loop_annotation = #loop}
  call @f(%p) : (!llvm.ptr) -> f64 loc(unknown)
  return
} loc(#start)

// CHECK: define double @generated({{.*}} !dbg
func.func @generated(%p: !llvm.ptr) -> f64 {
  %x = call @f(%p) : (!llvm.ptr) -> f64 loc(#line)
  return %x : f64
}
}

// CHECK: attributes #[[ATTRIBUTES]] = { noinline "target-cpu"="haswell" }
// CHECK: ![[COPY]] = distinct !DISubprogram(name: "copy"
// CHECK: ![[CALL]] = !DILocation(line: 5, column: 9, {{.*}} inlinedAt:
// CHECK: llvm.loop.mustprogress
