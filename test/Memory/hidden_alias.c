// Aliases that only the run can show stop the program.
// RUN: %clang -O2 -g -DREQUESTS -fpass-plugin=%plugin -c %s -o %t.o
// RUN: %clang %s %t.o -o %t
// RUN: %t
// RUN: not %t global 2>&1 | FileCheck %s --check-prefix=GLOBAL
// RUN: not %t constant 2>&1 | FileCheck %s --check-prefix=CONSTANT

extern double table[2], *view;
double global_slope(int n);
double constant_slope(double *written, double *read);

#ifdef REQUESTS
double __enzyme_autodiff(void *, ...);
extern int enzyme_const;

static double product(double x, int n) {
  table[n] = x * x;
  // GLOBAL: :[[@LINE+1]]:{{.*}}error: this pointer leads to the global 'table'
  return view[n] * table[0];
}

double global_slope(int n) {
  return __enzyme_autodiff((void *)product, 2.0, n);
}

static double logged(double x, double *written, const double *read) {
  // CONSTANT: :[[@LINE+1]]:{{.*}}error: active data is stored through a const argument
  *written = x * x;
  return x * *read;
}

double constant_slope(double *written, double *read) {
  return __enzyme_autodiff((void *)logged, 2.0, enzyme_const, written,
                           enzyme_const, read);
}
#else
double table[2], *view;

int main(int argc, char **argv) {
  double other[2] = {3, 4}, log = 0;
  int mode = argc > 1 ? argv[1][0] : 0;
  view = mode == 'g' ? table : other;
  return global_slope(0) != 12 ||
         constant_slope(mode == 'c' ? other : &log, other) != 3;
}
#endif
