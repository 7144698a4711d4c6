// The relatives of memcpy, as built-ins, as calls and with checked sizes.
// RUN: %run-c --levels=O0,O2 --flags=-fno-builtin %s
// RUN: %run-c --levels=O2 --flags=-D_FORTIFY_SOURCE=3 %s

#define _GNU_SOURCE
#include "../Memory/Inputs/gradient.h"
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <wchar.h>

static double mix(const double *y, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += (i + 1) * y[i] * y[(i + 1) % n];
  return sum;
}

static double appended(const double *x, int n) {
  double y[8];
  double *end = mempcpy(y, x, n * sizeof *x);
  end = mempcpy(end, x + 1, (n - 1) * sizeof *x);
  *end = x[0];
  bcopy(y, y + 1, n * sizeof *x);
  explicit_bzero(y, n / 4 * sizeof *x);
  return mix(y, 2 * n);
}

static double wide(const double *x, int n) {
  double y[8];
  size_t count = n * sizeof *x / sizeof(wchar_t);
  wchar_t *half = wmempcpy((wchar_t *)y, (const wchar_t *)x, count);
  wmemcpy(half, (const wchar_t *)x, count);
  wmemmove((wchar_t *)(y + 1), (wchar_t *)y, count);
  wmemset(half, 0, count / 4);
  wmemset((wchar_t *)y, 0x3ff00000, count / 4);
  return mix(y, 2 * n);
}

static double grown(const double *x, int n) {
  char name[8];
  memccpy(name, "ab:cd", ':', n + 1);
  double *y = reallocarray(NULL, n, sizeof *y);
  memcpy(y, x, n * sizeof *y);
  y = reallocarray(y, n + 1, sizeof *y);
  y[n] = x[(char *)memrchr(name, 'b', 3) - name];
  double result = mix(y, n + 1);
  free(y);
  return result;
}

int main(void) {
  CHECK_GRADIENT(appended, 1e-6, 1e-7);
  CHECK_GRADIENT(wide, 1e-6, 1e-7);
  CHECK_GRADIENT(grown, 1e-6, 1e-7);
}
