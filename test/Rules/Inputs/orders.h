// Checks functions of one double in both modes, and to second order, against
// finite differences.

#include "check.h"

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

#ifndef STEP
#define STEP 1e-6
#endif
#ifndef TOLERANCE
#define TOLERANCE 1e-7
#endif

// glibc defines its CMPLX macros only for GCC.
#define COMPLEX(type, re, im) __builtin_complex((type)(re), (type)(im))

typedef double Function(double);
typedef struct {
  const char *name;
  Function *plain, *first[2], *second[3];
} Derivatives;

#define DEFINE(name, ...)                                                      \
  static double of_##name(double x) { return __VA_ARGS__; }                    \
  static double r_##name(double x) {                                           \
    return __enzyme_autodiff((void *)of_##name, x);                            \
  }                                                                            \
  static double f_##name(double x) {                                           \
    return __enzyme_fwddiff((void *)of_##name, x, 1.0);                        \
  }                                                                            \
  static double fr_##name(double x) {                                          \
    return __enzyme_fwddiff((void *)r_##name, x, 1.0);                         \
  }                                                                            \
  static double rr_##name(double x) {                                          \
    return __enzyme_autodiff((void *)r_##name, x);                             \
  }                                                                            \
  static double rf_##name(double x) {                                          \
    return __enzyme_autodiff((void *)f_##name, x);                             \
  }                                                                            \
  static const Derivatives name##_all = {#name,                                \
                                         of_##name,                            \
                                         {r_##name, f_##name},                 \
                                         {fr_##name, rr_##name, rf_##name}};

static int failures;

static void expect(const Derivatives *f, const char *order, int way, double x,
                   double got, double want, double scale) {
  if (!check_not_finite(got) && fabs(got - want) <= TOLERANCE * scale)
    return;
  printf("%s at %g: %s derivative (way %d) is %.15g, expected %.15g\n", f->name,
         x, order, way, got, want);
  failures++;
}

static inline double difference(Function *f, double x) {
  double near = f(x + STEP) - f(x - STEP);
  double far = f(x + 2 * STEP) - f(x - 2 * STEP);
  return (8 * near - far) / (12 * STEP);
}

static inline void check_near(const Derivatives *f, double x) {
  double first = difference(f->plain, x), second = difference(f->first[0], x);
  for (int i = 0; i < 2; i++)
    expect(f, "first", i, x, f->first[i](x), first, fmax(1, fabs(first)));
  for (int i = 0; i < 3; i++)
    expect(f, "second", i, x, f->second[i](x), second, fmax(1, fabs(second)));
}

// The tolerance is relative, so that a zero must be exact.
static inline void check_exact(const Derivatives *f, double x, double first,
                               double second) {
  for (int i = 0; i < 2; i++)
    expect(f, "first", i, x, f->first[i](x), first, fabs(first));
  for (int i = 0; i < 3; i++)
    expect(f, "second", i, x, f->second[i](x), second, fabs(second));
}

#define CHECK(name, ...) check_near(&name##_all, x);

// Defines and checks each X(name, expression in x) of a list at two points.
#define CHECK_ALL(FUNCTIONS, one, other)                                       \
  FUNCTIONS(DEFINE)                                                            \
  int main(void) {                                                             \
    for (int point = 0; point < 2; point++) {                                  \
      double x = opaque(point ? other : one);                                  \
      FUNCTIONS(CHECK)                                                         \
    }                                                                          \
    return failures != 0;                                                      \
  }
