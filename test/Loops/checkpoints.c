// Checkpointed loops against the same loops taped whole, under several budgets.
// RUN: %clang -O0 -Werror -I%root/include -I%cases -fpass-plugin=%plugin -fsanitize=address %s -lm -o %t && %t
// RUN: %clang -O2 -Werror -I%root/include -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t

#include "check.h"
#include <ad.h>
#include <string.h>

enum { SIZE = 24 };

typedef struct {
  int steps;
  size_t budget;
  double source[SIZE], last;
  long calls;
} Job;

// Each objective comes twice: with the annotation, and without.
#define BOTH(name)                                                             \
  static double name##_saved(const double *x, size_t n, void *job) {           \
    return name(x, n, job, 1);                                                 \
  }                                                                            \
  static double name##_taped(const double *x, size_t n, void *job) {           \
    return name(x, n, job, 0);                                                 \
  }
#define OBJECTIVE(name)                                                        \
  static double name(const double *x, size_t n, Job *job, int saves)

static void diffuse(const double *u, double *next, size_t n, const Job *job) {
  next[0] = u[0], next[n - 1] = u[n - 1];
  for (size_t i = 1; i < n - 1; ++i)
    next[i] = u[i] + (0.1 * (u[i - 1] - (2 * u[i]) + u[i + 1])) +
              (0.01 * job->source[i] * sin(u[i]));
}

static double norm(const double *u, size_t n) {
  double sum = 0;
  for (size_t i = 0; i < n; ++i)
    sum += u[i] * u[i];
  return sum;
}

// Buffers that swap, and are overwritten and freed after the loop.
OBJECTIVE(swapping) {
  double *u = malloc(n * sizeof *u), *next = malloc(n * sizeof *u), sum = 0;
  memcpy(u, x, n * sizeof *u);
  for (int t = 0; t < job->steps; ++t) {
    if (saves)
      ad_checkpoint(job->budget);
    diffuse(u, next, n, job);
    double *old = u;
    u = next, next = old;
    sum += u[t % n] * x[1];
  }
  sum += norm(u, n);
  memset(u, 0, n * sizeof *u);
  job->source[3] = 7;
  free(u), free(next);
  return sum;
}
BOTH(swapping)

// The count depends on the data, and each iteration has memory of its own.
OBJECTIVE(adaptive) {
  double u[SIZE], time = 0;
  memcpy(u, x, n * sizeof *u);
  while (time < job->steps) {
    if (saves)
      ad_checkpoint(job->budget);
    double *next = malloc(n * sizeof *u);
    diffuse(u, next, n, job);
    memcpy(u, next, n * sizeof *u);
    free(next);
    time += 1 / (1 + (u[2] * u[2]));
  }
  return time * norm(u, n);
}
BOTH(adaptive)

static long counted;
AD_INACTIVE static void count(void) { ++counted; }

// Effects happen once, and what a library returns is remembered.
OBJECTIVE(noisy) {
  double y = x[0];
  srand48(1);
  for (int t = 0; t < job->steps; ++t) {
    if (saves)
      ad_checkpoint(job->budget);
    y = sin(y + (drand48() * x[t % n]));
    job->last = ad_stop_gradient(y);
    job->calls += t;
    count();
  }
  job->source[0] = drand48() + (double)counted;
  counted = 0;
  return y;
}
BOTH(noisy)

typedef struct {
  double *now, *next;
} Fields;

__attribute__((noinline)) static void swap(Fields *fields, int depth) {
  if (depth) {
    swap(fields, depth - 1);
    return;
  }
  *fields = (Fields){fields->next, fields->now};
}

// The loop runs several times, and its state holds pointers.
OBJECTIVE(repeated) {
  double first[SIZE], second[SIZE], sum = 0;
  Fields fields = {first, second};
  for (size_t round = 0; round < n / 8; ++round) {
    for (size_t i = 0; i < n; ++i)
      fields.now[i] = x[i] * x[round];
    for (int t = 0; t < job->steps; ++t) {
      if (saves)
        ad_checkpoint(job->budget);
      diffuse(fields.now, fields.next, n, job);
      swap(&fields, t % 3);
    }
    sum += norm(fields.now, n);
  }
  return sum;
}
BOTH(repeated)

#define COMPARE(name)                                                          \
  do {                                                                         \
    Job saved = job, taped = job;                                              \
    double got[SIZE], want[SIZE];                                              \
    CHECK_CLOSE(ad_gradient(name##_saved, x, SIZE, &saved, got),               \
                ad_gradient(name##_taped, x, SIZE, &taped, want), 0);          \
    for (int i = 0; i < SIZE; ++i) {                                           \
      CHECK_CLOSE(got[i], want[i], 1e-12);                                     \
      CHECK_CLOSE(saved.source[i], taped.source[i], 0);                        \
    }                                                                          \
    CHECK_CLOSE(saved.last, taped.last, 0);                                    \
    CHECK_CLOSE(saved.calls, taped.calls, 0);                                  \
  } while (0)

int main(void) {
  const int steps[] = {0, 1, 2, 16, 17, 100, 1500};
  const size_t budgets[] = {0, 20000, 1 << 24};
  for (int run = 0; run < 21; ++run) {
    Job job = {.steps = steps[run / 3], .budget = budgets[run % 3]};
    double x[SIZE];
    for (int i = 0; i < SIZE; ++i)
      x[i] = cos(i), job.source[i] = sin(3 * i);
    COMPARE(swapping);
    COMPARE(adaptive);
    COMPARE(noisy);
    COMPARE(repeated);
  }
}
