// Compares every mode of each case with finite differences of its value.

#include <math.h>
#include <stdio.h>

enum { N = 24 };
typedef struct {
  double at[N];
} Vector;
typedef struct {
  double *allocated, *aligned;
  long offset, size, stride;
} MemRef;
#define REF(v) (&(MemRef){(v).at, (v).at, 0, N, 1})

typedef struct {
  const char *name;
  double (*value)(MemRef *);
  double (*reverse)(MemRef *, MemRef *);
  double (*forward)(MemRef *, MemRef *, MemRef *);
  double (*split)(MemRef *, MemRef *, MemRef *);
  double (*second)(MemRef *, MemRef *, MemRef *, MemRef *);
  double (*twice)(MemRef *, MemRef *, MemRef *, MemRef *);
} Case;

#define CASE(f)                                                                \
  double _mlir_ciface_##f##_value(MemRef *);                                   \
  double _mlir_ciface_##f##_reverse(MemRef *, MemRef *);                       \
  double _mlir_ciface_##f##_forward(MemRef *, MemRef *, MemRef *);             \
  double _mlir_ciface_##f##_split(MemRef *, MemRef *, MemRef *);               \
  double _mlir_ciface_##f##_second(MemRef *, MemRef *, MemRef *, MemRef *);    \
  double _mlir_ciface_##f##_twice(MemRef *, MemRef *, MemRef *, MemRef *);
#include "cases.h"
#undef CASE
#define CASE(f)                                                                \
  {#f,                                                                         \
   _mlir_ciface_##f##_value,                                                   \
   _mlir_ciface_##f##_reverse,                                                 \
   _mlir_ciface_##f##_forward,                                                 \
   _mlir_ciface_##f##_split,                                                   \
   _mlir_ciface_##f##_second,                                                  \
   _mlir_ciface_##f##_twice},
static const Case cases[] = {
#include "cases.h"
};

static const double step = 1e-6, loose = 1e-6, tight = 1e-11;
static int failures;

static Vector wave(double frequency) {
  Vector v;
  for (int i = 0; i < N; ++i)
    v.at[i] = sin(frequency * (i + 1) * (i + 3));
  return v;
}

static Vector along(Vector x, double h, Vector u) {
  for (int i = 0; i < N; ++i)
    x.at[i] += h * u.at[i];
  return x;
}

static double dot(Vector u, Vector v) {
  double sum = 0;
  for (int i = 0; i < N; ++i)
    sum += u.at[i] * v.at[i];
  return sum;
}

static int expect(const Case *c, const char *what, double got, double want,
                  double tolerance) {
  if (fabs(got - want) <= tolerance * fmax(1, fabs(want)))
    return 1;
  printf("%s: %s is %.15g, expected %.15g\n", c->name, what, got, want);
  ++failures;
  return 0;
}

static void expectAll(const Case *c, const char *what, Vector got, Vector want,
                      double tolerance) {
  for (int i = 0; i < N; ++i)
    if (!expect(c, what, got.at[i], want.at[i], tolerance))
      return;
}

// The result, plus `seed` times what the function leaves in its argument.
static double objective(const Case *c, Vector x, Vector seed) {
  double y = c->value(REF(x));
  return y + dot(x, seed);
}

static Vector gradient(const Case *c, Vector x, Vector seed) {
  c->reverse(REF(x), REF(seed));
  return seed;
}

static void check(const Case *c) {
  const Vector x = wave(0.37), seed = wave(0.91), u = wave(1.73), zero = {0};
  Vector slopes, a = x, b = x, dx = seed;
  for (int i = 0; i < N; ++i) {
    Vector axis = zero;
    axis.at[i] = 1;
    slopes.at[i] = (objective(c, along(x, step, axis), seed) -
                    objective(c, along(x, -step, axis), seed)) /
                   (2 * step);
  }
  expect(c, "the value", c->reverse(REF(a), REF(dx)), c->value(REF(b)), 1e-14);
  expectAll(c, "the final memory", a, b, 1e-14);
  expectAll(c, "the gradient", dx, slopes, loose);
  Vector plain = gradient(c, x, zero);
  expect(c, "whether the gradient is not zero", dot(plain, plain) > 1e-6, 1, 0);

  Vector first = u, second = along(zero, -2, u);
  a = x;
  expect(c, "the tangent", c->forward(REF(a), REF(first), REF(second)),
         3 * dot(plain, u), tight);
  expect(c, "the final tangent", dot(first, seed), dot(dx, u) - dot(plain, u),
         tight);

  a = x, b = seed, first = u;
  expect(c, "the split tangent", c->split(REF(a), REF(b), REF(first)),
         dot(plain, u), tight);
  expectAll(c, "the split gradient", b, dx, tight);

  Vector change = along(gradient(c, along(x, step, u), zero), -1,
                        gradient(c, along(x, -step, u), zero));
  Vector curvature = zero, again = zero;
  a = x, b = zero, first = u;
  c->second(REF(a), REF(b), REF(first), REF(curvature));
  expectAll(c, "forward over reverse", curvature,
            along(zero, 0.5 / step, change), loose);
  a = x, b = zero, first = u;
  c->twice(REF(a), REF(b), REF(again), REF(first));
  expectAll(c, "reverse over reverse", again, curvature, tight);
}

int main(void) {
  setbuf(stdout, NULL);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    check(&cases[i]);
  return failures != 0;
}
