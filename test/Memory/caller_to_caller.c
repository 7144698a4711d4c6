// RUN: %run-c %s --levels=O0,O2
// A block that goes from one of the caller's arrays to another and is never
// read as any type.
#include "check.h"
#include <string.h>

void __enzyme_autodiff(void *, ...);

static void copy(void *to, const void *from, size_t bytes) {
  memcpy(to, from, bytes);
}

int main(void) {
  float from[3] = {1, 2, 3}, to[3], d_from[3] = {0}, d_to[3] = {4, 5, 6};
  size_t bytes = opaque_int(sizeof from);
  __enzyme_autodiff((void *)copy, enzyme_dup, to, d_to, enzyme_dup, from,
                    d_from, bytes);
  for (int i = 0; i < 3; i++) {
    CHECK_CLOSE(d_from[i], 4 + i, 0);
    CHECK_CLOSE(d_to[i], 0, 0);
  }
}
