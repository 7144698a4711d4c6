// Code that has to be rewritten before it is imported.
// RUN: %run-c --levels=O0,O2 %s

#include "check.h"

#include <stdarg.h>

double __enzyme_autodiff(void *, ...);

static double interpret(double x, const char *program) {
  static void *const steps[] = {&&square, &&triple, &&stop};
  goto *steps[*program++];
square:
  x *= x;
  goto *steps[*program++];
triple:
  x *= 3;
  goto *steps[*program++];
stop:
  return x;
}

static void copyBytes(char *to, const char *from, int size) {
  while (size--)
    *to++ = *from++;
}

// The copy overlaps its source, and so repeats the first element.
static double repeat(double *x, int n) {
  copyBytes((char *)(x + 1), (char *)x, (n - 1) * sizeof *x);
  return x[n - 1] * x[1];
}

static double walk(const double *x, int n) {
  double sum = 0;
  unsigned char wraps = 250;
  for (const double *p = x + n; p != x; wraps += 3)
    sum += *--p * wraps;
  return sum;
}

typedef struct {
  double a, b;
} Two;
static double weigh(int count, ...) {
  va_list list;
  va_start(list, count);
  double sum = 0;
  while (count--)
    sum = 10 * sum + va_arg(list, double);
  va_end(list);
  return sum;
}
static double mixed(int unused, ...) {
  va_list list;
  va_start(list, unused);
  int times = va_arg(list, int);
  Two two = va_arg(list, Two);
  long double wide = va_arg(list, long double);
  va_end(list);
  return times * two.b * wide;
}
static double variadic(double x) {
  return weigh(2, x, x * x) + mixed(0, 3, (Two){0, x}, 100.0L);
}

// Never written, so its pointer is as good as a constant.
static double scratch[2];
static struct {
  double *data;
} workspace = {scratch};
static double viaWorkspace(double x) {
  return workspace.data[1] = x * x, scratch[1] * x;
}

static double aligned(double x) {
  double *memory;
  if (posix_memalign((void **)&memory, 64, sizeof x))
    abort();
  *memory = x * x;
  x *= *memory;
  free(memory);
  return x;
}

int main(void) {
  CHECK_CLOSE(__enzyme_autodiff(variadic, opaque(2)), 314, 0);
  CHECK_CLOSE(__enzyme_autodiff(viaWorkspace, opaque(2)), 12, 0);
  CHECK_CLOSE(__enzyme_autodiff(aligned, opaque(2)), 12, 0);
  CHECK_CLOSE(__enzyme_autodiff(interpret, opaque(2), enzyme_const, "\1\0\2"),
              36, 0);

  double x[4] = {opaque(3), 1, 1, 1}, dx[4] = {0};
  __enzyme_autodiff(repeat, x, dx, opaque_int(4));
  CHECK_CLOSE(x[3], 3, 0);
  CHECK_CLOSE(dx[0], 6, 0);

  dx[0] = 0;
  __enzyme_autodiff(walk, x, dx, opaque_int(4));
  CHECK_CLOSE(dx[3], 250, 0);
  CHECK_CLOSE(dx[0], 3, 0);
}
