// Generated code keeps the lines of its source, for remarks and debuggers.
// RUN: %clang -O2 -fpass-plugin=%plugin -Rpass=loop-vectorize -c %s -o %t 2>&1 | FileCheck %s
// RUN: %clang -g -fpass-plugin=%plugin -S -emit-llvm %s -o - | opt -passes=verify -disable-output 2>&1 | count 0

void __enzyme_autodiff(void *, ...);

static double norm(const double *x, int n) {
  double sum = 0;
  // CHECK: line-tables.c:[[@LINE+1]]:{{.*}} remark: vectorized loop
  for (int i = 0; i < n; i++)
    sum += x[i] * x[i];
  return sum;
}

void gradient(const double *x, double *dx, int n) {
  __enzyme_autodiff(norm, x, dx, n);
}
