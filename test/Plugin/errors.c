// Each malformed request is an error on its own line.
// RUN: not %clang -g -fpass-plugin=%plugin -ferror-limit=0 -c %s -o %t 2>&1 | FileCheck %s

extern int enzyme_const, enzyme_dup, enzyme_out, enzyme_width, enzyme_dupv,
    enzyme_tape;
extern int enzyme_allocated, enzyme_primal_return, enzyme_typo;
double __enzyme_autodiff(void *, ...), __enzyme_fwddiff(void *, ...);
double __enzyme_reverse(void *, ...), __enzyme_batch(void *, ...);
double __enzyme_call_inactive(void *, ...), __enzyme_augmentsize(void *, ...);
double __enzyme_autodiff_nothing(void), __enzyme_ignore_derivatives(int);
float __enzyme_autodiff_float(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
void __enzyme_free_caches(int);
int __enzyme_virtualreverse(void *);

typedef struct {
  double a, b, c;
} Three;
double value(double), memory(double *), count(int), large(Three),
    many(double, ...);
void *unknown(void);

double requests(double x, double *p, int n, Three three) {
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: too few arguments: __enzyme_autodiff takes a function first
  __enzyme_autodiff_nothing();
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: the first argument of __enzyme_autodiff must be a function that is known
  __enzyme_autodiff(unknown(), x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: too few arguments: argument 1 of 'value' is missing
  __enzyme_autodiff(value);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: too many arguments: 'value' takes 1
  __enzyme_autodiff(value, x, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: 'many' is variadic
  __enzyme_autodiff(many, x, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: the shadow of argument 1 of 'memory' is missing: found enzyme_const
  __enzyme_autodiff(memory, p, enzyme_const);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: argument 1 of 'value' must be a double, but a 32-bit integer is passed
  __enzyme_autodiff(value, n);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: argument 1 of 'value' must be a double, but a struct is passed
  __enzyme_autodiff(value, three);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: unknown marker 'enzyme_typo'
  __enzyme_autodiff(value, enzyme_typo, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_out is for floating values, {{.*}} use enzyme_dup
  __enzyme_autodiff(memory, enzyme_out, p);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_out is for floating values, {{.*}} use enzyme_const
  __enzyme_autodiff(count, enzyme_out, n);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_out is for reverse mode
  __enzyme_fwddiff(value, enzyme_out, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: in reverse mode enzyme_dup is for pointers
  __enzyme_autodiff(value, enzyme_dup, x, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_dupv is for pointers
  __enzyme_fwddiff(value, enzyme_dupv, 8, x, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_dupv must be followed by a size in bytes
  __enzyme_fwddiff(memory, enzyme_dupv, p, p);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: the shadow of argument 1 of 'large' is passed by value
  __enzyme_autodiff(large, three, three);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_width must be followed by a positive constant
  __enzyme_autodiff(value, enzyme_width, n, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_width may appear only once
  __enzyme_autodiff(value, enzyme_width, 1, enzyme_width, 1, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_tape is only for the two halves
  __enzyme_autodiff(value, enzyme_tape, p, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_tape must be followed by a pointer
  __enzyme_augmentfwd(value, enzyme_tape, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_allocated gives 4 bytes, which is too small
  __enzyme_augmentfwd(value, enzyme_allocated, 4, enzyme_tape, p, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: enzyme_primal_return is not for split mode
  __enzyme_augmentfwd(value, enzyme_primal_return, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: too few arguments: the tape is missing
  __enzyme_reverse(value, x, 1.0);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: the request gives {double}, but is declared to return float
  *p = __enzyme_autodiff_float(value, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: the arguments and result of __enzyme_call_inactive must be those of 'value'
  __enzyme_call_inactive(value, p);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: __enzyme_call_inactive takes one function, not a choice
  __enzyme_call_inactive(n ? (void *)value : (void *)count, x);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: __enzyme_free_caches takes one argument, the tape
  __enzyme_free_caches(n);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: __enzyme_ignore_derivatives takes one scalar and returns it
  __enzyme_ignore_derivatives(n);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: __enzyme_augmentsize must return an integer
  *p = __enzyme_augmentsize(value, enzyme_out);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: __enzyme_virtualreverse must return the type of its first argument
  *p = __enzyme_virtualreverse(value);
  // CHECK: errors.c:[[@LINE+1]]:{{.*}} error: __enzyme_batch is not supported
  return __enzyme_batch(value, x);
}
