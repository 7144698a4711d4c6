// RUN: %run-c %s --levels=O0,O2 --flags='-DREVERSE -fsanitize=address'
// RUN: %run-c %s --levels=O0,O2 --flags=-fsanitize=address
// An exception that leaves a request reaches the caller after the primal's
// cleanups, and the tape and the shadows are released.
#include "check.h"
#include <stdexcept>
#include <vector>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

static int cleanups;
struct Counted {
  ~Counted() { cleanups++; }
};

static double series(double x, int n) {
  Counted counted;
  std::vector<double> powers{1};
  for (int i = 0; i < n; i++) {
    powers.push_back(powers.back() * x);
    if (powers.back() > 100)
      throw std::overflow_error("too large");
  }
  return powers.back();
}

static double slope(double x, int n) {
#ifdef REVERSE
  return __enzyme_autodiff((void *)series, x, n);
#else
  return __enzyme_fwddiff((void *)series, x, 1.0, n);
#endif
}

int main() {
  int n = opaque_int(9), caught = 0;
  try {
    slope(opaque(2), n);
  } catch (const std::overflow_error &) {
    caught++;
  }
  CHECK_CLOSE(caught, 1, 0);
  CHECK_CLOSE(cleanups, 1, 0);
  CHECK_CLOSE(slope(opaque(1), n), 9, 0);
}
