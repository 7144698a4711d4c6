// Needs the installed plugin and the installed header.

#include <ad.h>
#include <math.h>
#include <stdio.h>

static double f(const double *x, size_t n, void *data) {
  return x[0] * exp(sin(x[0]));
}

int main(void) {
  double x = 0.5, slope;
  ad_gradient(f, &x, 1, NULL, &slope);
  printf("%g\n", slope);
}
