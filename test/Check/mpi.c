// A function that communicates cannot be run again by one rank alone.
// RUN: env MLIR_AD_OPTIONS=check %clang -fpass-plugin=%plugin -c %s -o %t 2>&1 | FileCheck %s
// CHECK: warning: the derivative of 'timed' is not checked: it calls MPI

double __enzyme_autodiff(void *, ...), MPI_Wtime(void);
static double timed(double x) { return x * MPI_Wtime(); }
double slope(double x) { return __enzyme_autodiff(timed, x); }
