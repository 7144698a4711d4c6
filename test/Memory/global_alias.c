// A global that is reached both by name and through a pointer set beforehand
// stops the program. One that the pointer does not lead to is no obstacle.
// RUN: %clang -O2 -g -fpass-plugin=%plugin %s -o %t
// RUN: %t
// RUN: not %t alias 2>&1 | FileCheck %s

double __enzyme_autodiff(void *, ...);

static double table[2], other[2] = {3, 4}, *view;

static double product(double x, int n) {
  table[n] = x * x;
  // CHECK: :[[@LINE+1]]:{{.*}}error: this pointer leads to the global 'table'
  return view[n] * table[0];
}

int main(int argc, char **argv) {
  view = argc > 1 ? table : other;
  return __enzyme_autodiff((void *)product, 2.0, argc - 1) != 12;
}
