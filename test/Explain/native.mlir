// The report on MLIR: as the output, beside the IR, as a page, and after a refusal.

// RUN: rm -rf %t && split-file %s %t
// RUN: ad-opt %t/good.mlir --ad-explain | FileCheck %s
// RUN: ad-opt --ad-explain < %t/good.mlir | FileCheck %s
// RUN: ad-opt %t/good.mlir --ad-explain --ad-pipeline --emit-llvm -o %t/explained.ll 2>&1 | FileCheck %s
// RUN: env MLIR_AD_OPTIONS=explain ad-opt %t/good.mlir --ad-pipeline -o /dev/null 2>&1 | FileCheck %s
// RUN: ad-opt %t/good.mlir --ad-pipeline --emit-llvm | diff - %t/explained.ll

// CHECK:      == Reverse mode of 'f'
// CHECK-NEXT: Argument 1 reaches an output.
// CHECK-NEXT: Argument 2 is an output
// CHECK-NEXT: Argument 3 reaches no output{{.*}} ends at line 4.
// CHECK-NEXT: Argument 4 reaches no output{{.*}} ends at line 7.
// CHECK:      :4: %held = ad.stop_gradient %frozen : f64
// CHECK-NEXT:   zero: the derivative is stopped here
// CHECK:        zero: the request takes this result as const

// RUN: ad-opt %t/good.mlir --ad-explain=%t/page.html
// RUN: FileCheck %s --check-prefix=PAGE --implicit-check-not='<script' --implicit-check-not=http < %t/page.html
// PAGE: <!DOCTYPE html>
// PAGE: &lt;script&gt;&amp;
// PAGE: <th>4</th><td><code>  %held = {{.*}}<b class="zero">zero</b>

// RUN: not ad-opt %t/refused.mlir --ad-explain 2>/dev/null | FileCheck %s --check-prefix=REFUSED
// REFUSED: == Forward mode of 'g'
// REFUSED-NEXT: Argument 1 may reach an output
// REFUSED: == Differentiation failed
// REFUSED-NEXT: At {{.*}}refused.mlir:3: {{.*}}unknown

// RUN: echo | ad-opt --ad-explain | FileCheck %s --check-prefix=NONE
// NONE: There is no request to explain.

// RUN: not ad-opt %t/good.mlir --ad-explain=%t/absent/page.html 2>&1 | FileCheck %s --check-prefix=UNWRITABLE
// UNWRITABLE: error: cannot write the explanation

//--- good.mlir
// <script>&
func.func @f(%x: f64, %out: memref<f64>, %frozen: f64, %aside: f64) -> f64 {
  %wave = math.sin %x : f64
  %held = ad.stop_gradient %frozen : f64
  %y = arith.mulf %wave, %held : f64
  memref.store %y, %out[] : memref<f64>
  return %aside : f64
}
func.func @df(%x: f64, %out: memref<f64>, %seed: memref<f64>) -> f64 {
  %r:3 = ad.reverse @f(%x, %out, %seed, %x, %x) [active, dup, active, active] -> [constnoneed]
      : (f64, memref<f64>, memref<f64>, f64, f64) -> (f64, f64, f64)
  return %r#0 : f64
}

//--- refused.mlir
func.func private @unknown(f64) -> f64
func.func @g(%x: f64) -> f64 {
  %y = func.call @unknown(%x) : (f64) -> f64
  return %y : f64
}
func.func @dg(%x: f64) -> f64 {
  %dy = ad.forward @g(%x, %x) [dup] -> [dupnoneed] : (f64, f64) -> f64
  return %dy : f64
}
