// What can only be known at run time stops there, with the way out.
// RUN: %clangxx -g -w -fpass-plugin=%plugin %s -o %t
// RUN: bash -c 'for n in 0 1 2 3 4 5 6; do %t $n && echo survived; done; true' 2>&1 | FileCheck %s --implicit-check-not=survived

#include <cstdint>
#include <cstdlib>
#include <cstring>

void __enzyme_autodiff(void *, ...), __enzyme_reverse(void *, ...);
void *__enzyme_augmentfwd(void *, ...);
extern int enzyme_noret, enzyme_const;

static double square(double x) { return x * x; }
static double cube(double x) { return x * x * x; }

static double walks(double *x, int n) {
  double sum = 0;
  for (double *p = x; *p > 0; p += (int)*p)
    sum += *p * *p;
  return sum;
}

static double risky(double x) {
  if (x > 8)
    throw 1;
  return x < 0 ? x : x * risky(2 * x);
}
static double catches(double x) {
  try {
    return risky(x * x);
  } catch (int) {
    return x;
  }
}

static double addsBits(double x, int n) {
  uint64_t bits;
  std::memcpy(&bits, &x, 8);
  bits += n;
  std::memcpy(&x, &bits, 8);
  return x;
}

static double tagsHigh(double *x, int n) {
  uint64_t words[8];
  std::memcpy(words + n, x, 8);
  words[n % 2] = (uintptr_t)x | (uint64_t)n << 56;
  double first;
  std::memcpy(&first, words + n, 8);
  return first * *(double *)(words[n / 4 - 1] & 0xffffffffffff);
}

struct Cursor {
  char *next;
};
static double overruns(double x, Cursor *cursor, const char *bytes, int n) {
  for (int i = 0; i < n; i++)
    *cursor->next++ = bytes[i];
  return x;
}

static double readsNarrow(double x, int n) {
  double square = x * x;
  float halves __attribute__((vector_size(8)));
  std::memcpy(&halves, &square, 8);
  return (halves * halves)[n % 5];
}

int main(int, char **words) {
  int n = std::atoi(words[1]);
  double x[3] = {1, 1, 0}, dx[3] = {}, other[3] = {};
  Cursor cursor = {(char *)&cursor};
  switch (n) {
  case 0:
    // CHECK: error: this tape was recorded for another function
    __enzyme_reverse((void *)cube, 1.0, 1.0,
                     __enzyme_augmentfwd((void *)square, enzyme_noret, 1.0));
    break;
  case 1:
    // CHECK: error: this function keeps pointers to its shadows on the tape
    __enzyme_reverse(
        (void *)walks, x, other, n, 1.0,
        __enzyme_augmentfwd((void *)walks, enzyme_noret, x, dx, n));
    break;
  case 2:
    // CHECK: error: an exception was thrown through differentiated code
    __enzyme_autodiff((void *)catches, 1.0);
    break;
  case 3:
    // CHECK: error: integer arithmetic changes the mantissa of an active float
    __enzyme_autodiff((void *)addsBits, 1.5, n);
    break;
  case 4:
    // CHECK: error: a pointer to active memory with a tag in its high bits
    __enzyme_autodiff((void *)tagsHigh, x, dx, n);
    break;
  case 5:
    // CHECK: does not overlap its own cursor
    __enzyme_autodiff((void *)overruns, 1.0, enzyme_const, &cursor,
                      enzyme_const, x, n);
    break;
  default:
    // CHECK: error: the bits of this active float are later read as a float of another width
    __enzyme_autodiff((void *)readsNarrow, 1.5, n);
  }
}
