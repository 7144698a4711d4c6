// A derivative that needs more memory than the process may have ends with a
// message and status 1. Each function by itself fits within the limit.
// RUN: %clang -O0 -fpass-plugin=%plugin %s -lm -o %t && %t
// RUN: %clang -O2 -fpass-plugin=%plugin %s -lm -o %t && %t

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
extern int enzyme_noret;

enum { LIMIT = 64 << 20, MOST = LIMIT / 8 * 6 / 10 };
static volatile long many = 20000000, most = MOST;
static double *workspace;

static double counted(double x, long steps) {
  for (long i = 0; i < steps; ++i)
    x = 3.9 * x * (1 - x);
  return x;
}

static double uncounted(double x, long steps) {
  while (x < 2 && steps--)
    x = 3.9 * x * (1 - x);
  return x;
}

static double churn(double x, long steps) {
  for (long i = 0; i < steps / 1000; ++i) {
    double *block = malloc(2000 * sizeof(double));
    for (int j = 0; j < 2000; ++j)
      block[j] = x * j;
    x = sin(block[(i & 1023) + 1]);
    free(block);
  }
  return x;
}

__attribute__((noinline)) static double fill(double *block, double x, long n) {
  for (long i = 0; i < n; ++i)
    block[i] = x;
  return block[n / 2] * block[n / 3];
}

static double finish(double *block, double x, long n) {
  if (!block)
    abort();
  x = fill(block, x, n);
  free(block);
  return x;
}

static double with_malloc(double x, long n) {
  return finish(malloc(n * sizeof x), x, n);
}
static double with_calloc(double x, long n) {
  return finish(calloc(n, sizeof x), x, n);
}
static double with_realloc(double x, long n) {
  return finish(realloc(malloc(sizeof x), n * sizeof x), x, n);
}
static double with_workspace(double x, long n) { return fill(workspace, x, n); }
static double slope(double x, long n) {
  return __enzyme_autodiff(counted, x, n);
}

#define CASES(CASE)                                                            \
  CASE(__enzyme_autodiff(counted, 0.3, many))                                  \
  CASE(__enzyme_autodiff(counted, 0.3, many << 37))                            \
  CASE(__enzyme_autodiff(uncounted, 0.3, many))                                \
  CASE(!__enzyme_augmentfwd(counted, enzyme_noret, 0.3, many))                 \
  CASE(__enzyme_autodiff(churn, 0.3, many))                                    \
  CASE(__enzyme_fwddiff(slope, 0.3, 1.0, most))                                \
  CASE(__enzyme_autodiff(with_malloc, 0.3, most))                              \
  CASE(__enzyme_autodiff(with_realloc, 0.3, most))                             \
  CASE(__enzyme_fwddiff(with_malloc, 0.3, 1.0, most))                          \
  CASE(__enzyme_fwddiff(with_calloc, 0.3, 1.0, most))                          \
  CASE(__enzyme_fwddiff(with_realloc, 0.3, 1.0, most))                         \
  CASE((workspace = malloc(most * sizeof(double)),                             \
        __enzyme_autodiff(with_workspace, 0.3, most)))

static int failures, ends[2];

// Says whether this is the child, which is limited and writes to the pipe.
static int start(void) {
  fflush(stdout);
  if (pipe(ends) != 0)
    abort();
  if (fork() != 0)
    return 0;
  struct rlimit limit = {LIMIT, LIMIT};
  setrlimit(RLIMIT_AS, &limit);
  dup2(ends[1], STDERR_FILENO);
  return 1;
}

static void judge(const char *what) {
  char message[400] = "";
  int status = 0;
  close(ends[1]);
  wait(&status);
  if (read(ends[0], message, sizeof message - 1) < 0)
    abort();
  close(ends[0]);
  if (WIFEXITED(status) && WEXITSTATUS(status) == 1 &&
      strstr(message, "error: ") && strstr(message, "memory"))
    return;
  printf("%s: wait status %#x, message '%s'\n", what, status, message);
  ++failures;
}

int main(void) {
#define CASE(call)                                                             \
  if (start())                                                                 \
    exit(printf("%g\n", (double)(call)) < 0 ? 2 : 0);                          \
  judge(#call);
  CASES(CASE)
  return failures;
}
