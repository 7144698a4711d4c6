// Unions that hold a float at some times and an integer or a pointer at others.
// RUN: %run-c %s --levels=O0,O2
#include "Inputs/gradient.h"

#include <string.h>

struct value {
  int kind;
  union {
    double real;
    long integer;
  };
};

static struct value boxed(double x, int n) {
  struct value made = {x > 0};
  if (made.kind)
    made.real = x * x;
  else
    made.integer = n + 1;
  return made;
}

static double numbers(double *x, int n) {
  double product = 1;
  for (int i = 0; i < n; i++) {
    struct value *held = malloc(sizeof *held);
    *held = boxed(x[i], i);
    struct value each = *held;
    product *= each.kind ? each.real : (double)each.integer;
    free(held);
  }
  return product;
}

union cell {
  float narrow;
  double *pointer;
};

static void assign(union cell *to, const union cell *from) { *to = *from; }

static double float_or_pointer(double *x, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) {
    union cell first, second;
    if (x[i] > 0.5)
      first.narrow = (float)(x[i] * x[0]);
    else
      first.pointer = x + i;
    assign(&second, &first);
    sum += x[i] > 0.5 ? second.narrow * first.narrow : *second.pointer * x[1];
  }
  return sum;
}

int main(void) {
  CHECK_GRADIENT(numbers, 1e-6, 1e-7);
  CHECK_GRADIENT(float_or_pointer, 0x1p-7, 1e-3);
}
