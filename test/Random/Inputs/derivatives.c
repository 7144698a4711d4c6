// Prints a program's derivatives in each mode whose macro is defined.

#include <math.h>
#include <stdio.h>

typedef double real;
typedef float single;
#define REAL(x) (x)
#define NARROW(x) ((float)(x))
#define WIDEN(x) ((double)(x))
#define MULTIPLY(x, y) ((x) * (y))
#define BUCKET(x) ((int)((x) * 7.3) & 3)

#include "program.h"

extern int enzyme_dup;
void __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

static void start(int point, double *x) {
  for (int i = 0; i < SIZE; ++i)
    x[i] = input(point, i);
}

static void print(const char *mode, const double *values, int count) {
  for (int i = 0; i < count; ++i)
    printf("%s %.17g\n", mode, values[i]);
}

#if defined(FORWARD) || defined(REVERSE_OVER_FORWARD)
static double slope(double *x) {
  double dx[SIZE];
  for (int i = 0; i < SIZE; ++i)
    dx[i] = direction(i);
  double total = __enzyme_fwddiff((void *)program, enzyme_dup, x, dx);
  for (int i = 0; i < SIZE; ++i)
    total += weight(i) * dx[i];
  return total;
}
#endif

#if defined(REVERSE) || defined(FORWARD_OVER_REVERSE) ||                       \
    defined(REVERSE_OVER_REVERSE)
static void gradient(double *x, double *dx) {
  for (int i = 0; i < SIZE; ++i)
    dx[i] = weight(i);
  __enzyme_autodiff((void *)program, enzyme_dup, x, dx);
}
#endif

int main(void) {
  for (int point = 0; point < POINTS; ++point) {
    double x[SIZE], dx[SIZE], g[SIZE], dg[SIZE];
#ifdef FORWARD
    start(point, x);
    g[0] = slope(x);
    print("forward", g, 1);
#endif
#ifdef REVERSE
    start(point, x);
    gradient(x, g);
    print("reverse", g, SIZE);
#endif
#ifdef FORWARD_OVER_REVERSE
    start(point, x);
    for (int i = 0; i < SIZE; ++i)
      dx[i] = direction(i);
    __enzyme_fwddiff((void *)gradient, enzyme_dup, x, dx, enzyme_dup, g, dg);
    print("forward_over_reverse", dg, SIZE);
#endif
#ifdef REVERSE_OVER_FORWARD
    start(point, x);
    memset(dx, 0, sizeof dx);
    __enzyme_autodiff((void *)slope, enzyme_dup, x, dx);
    print("reverse_over_forward", dx, SIZE);
#endif
#ifdef REVERSE_OVER_REVERSE
    start(point, x);
    memset(dx, 0, sizeof dx);
    for (int i = 0; i < SIZE; ++i)
      dg[i] = direction(i);
    __enzyme_autodiff((void *)gradient, enzyme_dup, x, dx, enzyme_dup, g, dg);
    print("reverse_over_reverse", dx, SIZE);
#endif
  }
}
