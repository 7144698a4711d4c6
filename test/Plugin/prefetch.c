// The rows of a long tape are prefetched, once their loops are vectorised.
// RUN: %clang -O2 --target=x86_64-linux-gnu -mavx2 -fpass-plugin=%plugin -S -emit-llvm %s -o - \
// RUN:   | FileCheck %s

void __enzyme_autodiff(void *, ...);

static void square(double *restrict u, int n, int steps) {
  for (int step = 0; step < steps; ++step)
    for (int i = 0; i < n; ++i)
      u[i] *= u[i];
}

// CHECK-DAG: call void @llvm.prefetch.p0(ptr {{.*}}, i32 1, i32 3, i32 1)
// CHECK-DAG: call void @llvm.prefetch.p0(ptr {{.*}}, i32 0, i32 2, i32 1)
void gradient(double *u, double *du, int n, int steps) {
  __enzyme_autodiff((void *)square, u, du, n, steps);
}
