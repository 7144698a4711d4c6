// The gradient of a small function of a fixed size never calls the allocator.
// Nor does that of a recursion which has nothing to store.
// RUN: %clang -O2 -I%cases -fpass-plugin=%plugin -Wl,--wrap=malloc %s -lm -o %t && %t

#include "check.h"

void __enzyme_autodiff(void *, ...);

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses the name.
void *__wrap_malloc(size_t size) {
  (void)size;
  abort();
}

static double chain(const double *x) {
  double state[4] = {1, 1, 1, 1};
  for (int step = 0; step < 20; ++step)
    for (int i = 0; i < 4; ++i)
      state[i] *= x[i];
  return state[0] + state[1] + state[2] + state[3];
}

static double halves(const double *x, int depth) {
  return depth ? halves(x, depth - 1) + 0.5 * halves(x, depth - 1) : *x * *x;
}

int main(int argc, char **argv) {
  double x[4] = {0.9, 1.0, 1.1, argc}, dx[4] = {0};
  __enzyme_autodiff((void *)chain, x, dx);
  for (int i = 0; i < 4; ++i)
    CHECK_CLOSE(dx[i], 20 * pow(x[i], 19), 1e-13);
  double slope = 0;
  __enzyme_autodiff((void *)halves, x, &slope, opaque_int(16));
  CHECK_CLOSE(slope, 2 * x[0] * pow(1.5, 16), 1e-11);
}
