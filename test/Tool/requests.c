// ad-opt resolves the requests in LLVM IR, or shows them as MLIR.

// RUN: %clang -g -c -emit-llvm %s -o %t.bc
// RUN: ad-opt %t.bc --ad-pipeline --emit-llvm | opt -passes=verify | %clang -x ir - -o %t && %t
// RUN: ad-opt %t.bc --ad-differentiate=tape-everything | ad-opt --emit-llvm | %clang -x ir - -o %t && %t
// RUN: ad-opt %t.bc --import-requests | FileCheck %s
// RUN: %clang -g -DBAD -S -emit-llvm %s -o - | not ad-opt --ad-pipeline 2>&1 | FileCheck %s --check-prefix=BAD

// CHECK: ad.reverse

double __enzyme_autodiff(void *, ...), unknown(double);

static double f(double x) {
#ifdef BAD
  // BAD: requests.c:[[@LINE+1]]:7: error: active data reaches 'unknown'
  x = unknown(x);
#endif
  while (x < 10)
    x *= x;
  return x;
}

int main(void) { return __enzyme_autodiff((void *)f, 2.0) != 32; }
