// Refusals of C code, each with its reason.
// RUN: not %clang -g -w -ferror-limit=0 -fpass-plugin=%plugin -c %s -o %t 2>&1 | FileCheck %s

#include <setjmp.h>
#include <stdlib.h>

void __enzyme_autodiff(void *, ...), __enzyme_fwddiff(void *, ...);
extern int enzyme_width;

double (*find(void))(double, char);
double indirect(double *x, int n) {
  // CHECK-DAG: error: active data reaches an indirect call
  return find()(*x, 0);
}

double assembly(double *x, int n) {
  double y;
  // CHECK-DAG: error: active data reaches 'llvm.inline_asm', which has no derivative rule
  __asm__("sqrtsd %1, %0" : "=x"(y) : "x"(*x));
  return y;
}

double shared;
void notify(void);
double exposed(double *x, int n) {
  shared = *x;
  // CHECK-DAG: error: 'notify' has no body here, and may use the global 'shared'
  notify();
  return shared;
}

static double *workspace;
double resizes(double *x, int n) {
  workspace[0] = *x;
  // CHECK-DAG: error: a workspace that a global points to is resized
  workspace = realloc(workspace, n);
  return workspace[0];
}

double selectsBytes(double *x, int n) {
  typedef char Bytes __attribute__((vector_size(16)));
  typedef double Pair __attribute__((vector_size(16)));
  Pair pair = {x[0], x[1]};
  // CHECK-DAG: error: a part of an active float is moved on its own
  Bytes bytes = __builtin_shufflevector((Bytes)pair, (Bytes)pair, 1, 0, 2, 3, 4,
                                        5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  return ((Pair)bytes)[n];
}

typedef union {
  float narrow;
  void *address;
} Either;
double sharesBytes(Either *e, double *x, int n) {
  // CHECK-DAG: error: {{.*}} which cannot be told apart in {{its|the}} shadow
  if (n)
    e[n].address = x;
  else
    e[n].narrow = (float)*x;
  return n ? *(double *)e[1].address : e[0].narrow;
}

void scale(double *x);
void scaleForward(double *x, double *dx) {}
void *__enzyme_register_derivative_scale[] = {scale, scaleForward};
void twoDirections(double *x) {
  // CHECK-DAG: error: the custom rule of 'scale' takes one direction
  scale(x);
}

static jmp_buf escape;
double jumps(double *x, int n) {
  // CHECK-DAG: error: '_setjmp' may return twice
  return setjmp(escape) ? 0 : *x;
}

__attribute__((weak)) double replaceable(double x) { return x; }
double callsWeak(double *x, int n) {
  // CHECK-DAG: error: {{.*}}'replaceable', which has no body here that can be differentiated; its definition is weak
  return replaceable(*x);
}

double branchesInAssembly(double x) {
  __asm__ goto("" : : : : other);
  return x;
other:
  return -x;
}
double callsAssembly(double *x, int n) {
  // CHECK-DAG: error: {{.*}}'branchesInAssembly', which has no body {{.*}} its body uses asm goto
  return branchesInAssembly(*x);
}

double elsewhere(double);
double callsElsewhere(double *x, int n) {
  // CHECK-DAG: error: {{.*}}'elsewhere', which has no body {{.*}} compile both with -flto=full
  return elsewhere(*x);
}

typedef union {
  long double wide;
  double narrow;
} Long;
double copiesLong(Long *l, int n) {
  l[0].wide *= 2;
  // CHECK-DAG: error: {{.*}} things whose adjoints cannot be told apart
  l[n] = l[0];
  return n ? l[0].narrow * 2 : (double)l[1].wide;
}

double swapsAway(double *x, int n) {
  char *bytes = (char *)x, kept[64] = {0};
  for (int i = 0; i < n; i++) {
    char byte = bytes[i];
    bytes[i] = kept[i];
    // CHECK-DAG: error: an active float is swapped, byte by byte, into memory that is never read as floats
    kept[i] = byte;
  }
  return x[0] * x[1] + kept[n];
}

double *spaces[2];
double loadsBoth(double *x, int n) {
  typedef long Pair __attribute__((vector_size(16), aligned(8)));
  // CHECK-DAG: error: several pointers to a workspace are loaded from a global at once
  Pair both = *(Pair *)spaces;
  double *space = (double *)both[n];
  space[n] = *x;
  return space[0] * space[1];
}

void requests(double *x, double *dx, int n) {
  __enzyme_autodiff(indirect, x, dx, n);
  __enzyme_autodiff(assembly, x, dx, n);
  __enzyme_autodiff(exposed, x, dx, n);
  __enzyme_autodiff(resizes, x, dx, n);
  __enzyme_autodiff(jumps, x, dx, n);
  __enzyme_autodiff(callsWeak, x, dx, n);
  __enzyme_autodiff(callsAssembly, x, dx, n);
  __enzyme_autodiff(callsElsewhere, x, dx, n);
  __enzyme_autodiff(copiesLong, x, dx, n);
  __enzyme_autodiff(swapsAway, x, dx, n);
  __enzyme_autodiff(loadsBoth, x, dx, n);
  __enzyme_autodiff(selectsBytes, x, dx, n);
  __enzyme_autodiff(sharesBytes, x, dx, x, dx, n);
  __enzyme_fwddiff(twoDirections, enzyme_width, 2, x, dx, dx + 1);
}
