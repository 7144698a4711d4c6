// Each iteration of a parallel loop makes a request that needs a tape.
// RUN: %run-loops %s %t 200

func.func private @orbit(%start: f64, %steps: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %end = scf.for %i = %c0 to %steps step %c1 iter_args(%at = %start) -> f64 {
    %next = math.sin %at : f64
    scf.yield %next : f64
  }
  return %end : f64
}

func.func @f(%x: memref<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %n = memref.dim %x, %c0 : memref<?xf64>
  %sum = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%zero) -> f64 {
    %start = memref.load %x[%i] : memref<?xf64>
    %slope = ad.reverse @orbit(%start, %i, %start) [active, const] -> [activenoneed] : (f64, index, f64) -> f64
    scf.reduce(%slope : f64) {
    ^bb0(%left: f64, %right: f64):
      %both = arith.addf %left, %right : f64
      scf.reduce.return %both : f64
    }
  }
  return %sum : f64
}
