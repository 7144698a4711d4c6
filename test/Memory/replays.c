// A replay in one direction leaves nothing behind for the next.
// RUN: %run-c %s --levels=O0,O2
#include "check.h"

typedef struct {
  void *tape;
  double value;
} Recorded;
Recorded __enzyme_augmentfwd(void *, ...);
double __enzyme_fwdsplit(void *, ...);
double __enzyme_reverse(void *, ...);
void __enzyme_free_caches(void *);

static double power(double x, int n) {
  double local[8], *heap = malloc(sizeof(double));
  heap = realloc(heap, n * sizeof(double));
  for (int i = 0; i < n; i++) {
    local[i] = i ? heap[i - 1] : 1;
    heap[i] = local[i] * x;
  }
  double result = heap[n - 1];
  free(heap);
  return result;
}

int main(void) {
  double x = opaque(2);
  int n = opaque_int(3);
  Recorded run = __enzyme_augmentfwd((void *)power, x, n);
  for (int round = 0; round < 2; round++) {
    CHECK_CLOSE(
        __enzyme_fwdsplit((void *)power, enzyme_nofree, x, 1.0, n, run.tape),
        12, 0);
    CHECK_CLOSE(
        __enzyme_reverse((void *)power, enzyme_nofree, x, n, 1.0, run.tape), 12,
        0);
  }
  __enzyme_free_caches(run.tape);
}
