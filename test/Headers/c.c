// Each function of ad.h against a closed form.

// RUN: %clang -std=c99 -Wall -Wextra -Werror -I%root/include -fpass-plugin=%plugin -O0 %s -lm -o %t && %t
// RUN: %clang -I%root/include -fpass-plugin=%plugin -O2 %s -lm -o %t && %t

#include <ad.h>
#include <assert.h>
#include <math.h>

// The header leaves Enzyme's own names free.
static const int enzyme_out = 0;
float __enzyme_autodiff(float (*)(float), float);

static double cube(double x) { return x * x * x; }
static double slope(double x) { return ad_derivative(cube, x); }
static double frozen(double x) { return x * ad_stop_gradient(x); }

static double weighted(const double *x, size_t n, void *data) {
  double sum = 0;
  for (size_t i = 0; i < n; ++i)
    sum += ((double *)data)[i] * x[i] * x[i];
  return sum;
}

// y[i] is x[i] times its neighbour, both taken round the circle.
static void neighbours(const double *x, size_t n, double *y, size_t m,
                       void *data) {
  (void)data;
  for (size_t i = 0; i < m; ++i)
    y[i] = x[i % n] * x[(i + 1) % n];
}

int main(void) {
  assert(ad_derivative(cube, 2) == 12 && ad_derivative(slope, 2) == 12);
  assert(ad_derivative(frozen, 3) == 3);

  double x[] = {2, 3, 5}, weights[] = {1, 2, 3}, dx[] = {NAN, NAN, NAN};
  assert(ad_gradient(weighted, x, 3, weights, dx) == 97);
  ad_release_cache();
  assert(dx[0] == 4 && dx[1] == 12 && dx[2] == 30);

  double y[2], dy[] = {NAN, NAN}, seed[] = {1, 10};
  ad_jvp(neighbours, x, 3, y, 2, NULL, weights, dy);
  assert(y[0] == 6 && y[1] == 15 && dy[0] == 7 && dy[1] == 19);
  ad_vjp(neighbours, x, 3, y, 2, NULL, seed, dx);
  assert(dx[0] == 3 && dx[1] == 52 && dx[2] == 30);

  const double expected[] = {3, 2, 0, 0, 5, 3, 5, 0, 2, 3, 2, 0};
  for (size_t m = 0; m <= 4; ++m) {
    double jacobian[12];
    assert(ad_jacobian(neighbours, x, 3, m, NULL, jacobian) == 0);
    for (size_t i = 0; i < 3 * m; ++i)
      assert(jacobian[i] == expected[i]);
  }
  return enzyme_out;
}
