// Deep recursion needs a bounded multiple of the primal's stack in every mode.
// RUN: %clang -O0 -fpass-plugin=%plugin %s -lm -o %t && %t
// RUN: %clang -O2 -fpass-plugin=%plugin %s -lm -o %t && %t

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
double __enzyme_reverse(void *, ...);
extern int enzyme_noret;

enum { DEPTH = 2000, STACK = 32 << 20, PAINT = 0x5a };
// A frame of the primal counts as at least this many bytes.
enum { LEAST_FRAME = 32 };

static double chain(double x, int n) {
  return n ? sin(chain(x * 0.999, n - 1)) * x : x;
}

static double odd(double x, int n);
static double even(double x, int n) { return n ? cos(odd(x, n - 1) * x) : x; }
static double odd(double x, int n) { return n ? x * even(sin(x), n - 1) : x; }

static double with_array(double x, int n) {
  double local[64];
  for (int i = 0; i < 64; ++i)
    local[i] = sin(x * i);
  return n ? with_array(local[n & 63], n - 1) * local[(n + 7) & 63] : x;
}

#define STEP(x) x = sin(x) * cos((x) + y) + 0.1 * exp(-(x) * (x));
#define EIGHT(step) step step step step step step step step
// The tape has many values per call, and the primal holds few at a time.
static double long_body(double x, int n) {
  double y = x;
  EIGHT(STEP(x))
  EIGHT(STEP(x))
  return n ? sin(long_body(x, n - 1)) * y : x;
}

static double in_loop(double x, int n) {
  for (int i = 0; i < 2 + (n & 1); ++i)
    x = i == 1 && n ? sin(in_loop(x, n - 1)) * x : cos(x);
  return x;
}

static volatile double input = 0.7, output;
static volatile int depth = DEPTH;
static char *stack;
static int failures;

static size_t measure(void *(*work)(void *)) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, STACK);
  if (pthread_create(&thread, &attributes, work, NULL) != 0)
    abort();
  pthread_join(thread, NULL);
  size_t untouched = 0;
  while (stack[untouched] == PAINT)
    ++untouched;
  memset(stack + untouched, PAINT, STACK - untouched);
  return (STACK - untouched) / DEPTH;
}

static void compare(const char *name, size_t multiple,
                    void *(*const modes[4])(void *)) {
  size_t primal = measure(modes[0]);
  printf("%-12s bytes a call: primal %zu; forward, reverse, split", name,
         primal);
  for (int i = 1; i < 4; ++i) {
    size_t used = measure(modes[i]);
    printf(" %zu", used);
    failures += used > multiple * (primal < LEAST_FRAME ? LEAST_FRAME : primal);
  }
  puts("");
}

#define WORK(name, call)                                                       \
  static void *name(void *unused) {                                            \
    double x = input;                                                          \
    int n = depth;                                                             \
    output = call;                                                             \
    return unused;                                                             \
  }
#define DEFINE(f)                                                              \
  WORK(f##_primal, f(x, n))                                                    \
  WORK(f##_forward, __enzyme_fwddiff(f, x, 1.0, n))                            \
  WORK(f##_reverse, __enzyme_autodiff(f, x, n))                                \
  WORK(f##_split,                                                              \
       __enzyme_reverse(f, x, n, 1.0,                                          \
                        __enzyme_augmentfwd(f, enzyme_noret, x, n)))           \
  static void *(*const f##_modes[])(void *) = {f##_primal, f##_forward,        \
                                               f##_reverse, f##_split};
DEFINE(chain)
DEFINE(even)
DEFINE(with_array)
DEFINE(long_body)
DEFINE(in_loop)

int main(void) {
  stack = aligned_alloc(4096, STACK);
  memset(stack, PAINT, STACK);
  compare("chain", 4, chain_modes);
  compare("even", 4, even_modes);
  compare("with_array", 4, with_array_modes);
  // What a call tapes before it recurses may wait on the stack until it returns.
  compare("in_loop", 10, in_loop_modes);
  compare("long_body", 16, long_body_modes);
  free(stack);
  return failures;
}
