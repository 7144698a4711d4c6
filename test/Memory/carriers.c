// RUN: %run-c %s --levels=O0,O2
// Floats that travel in integers, unions and other unusual places.
#include "Inputs/gradient.h"
#include <complex.h>
#include <stdint.h>
#include <string.h>

typedef struct {
  float a;
  int k;
} Tagged;

typedef struct {
  float x, y, z;
} Vector;
__attribute__((noinline)) Tagged squared(float a, int k) {
  return (Tagged){a * a, k};
}
__attribute__((noinline)) Vector cross(Vector a, Vector b) {
  return (Vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z,
                  a.x * b.y - a.y * b.x};
}
static Tagged descend(Tagged v, int n) {
  if (!n)
    return v;
  Tagged r = descend(squared(v.a * 0.9f, v.k + 1), n - 1);
  r.a += v.a * r.k;
  return r;
}

static double floats_in_integers(const double *x, int n) {
  Tagged r = descend((Tagged){x[0], 1}, n);
  Vector c = cross((Vector){x[0], x[1], x[2]}, (Vector){x[3], 1, x[0]});
  return r.a * r.k + c.x * c.y + c.z;
}

typedef union {
  double d;
  float f;
  long i;
  void *p;
} Word;
static Word pass(Word u, int n) { return n ? pass(u, n - 1) : u; }

static double returned_unions(const double *x, int n) {
  Word a = {.d = x[0] * x[1]}, b = {.p = (void *)(x + 2)}, c = {.i = n};
  return pass(a, n).d * *(double *)pass(b, n).p * pass(c, n).i;
}
static int by_value(const void *a, const void *b) {
  float x = *(float *)a, y = *(float *)b;
  return (x > y) - (x < y);
}

static double sorted_floats(const double *x, int n) {
  float v[4];
  for (int i = 0; i < n; i++)
    v[i] = x[i] * x[i];
  qsort(v, n, 4, by_value);
  return v[0] + 2 * v[1] * v[3];
}

static double hashed_index(const double *x, int n) {
  double t[8] = {0};
  for (int i = 0; i < n; i++) {
    double q = floor(x[i] * 3);
    uint64_t b;
    memcpy(&b, &q, 8);
    b *= 0x9E3779B97F4A7C15ull;
    t[b >> 61] += x[i] * x[i];
  }
  double s = 0;
  for (int i = 0; i < 8; i++)
    s += (i + 1) * t[i];
  return s;
}

typedef struct {
  int n;
  double d[];
} Flex;

static double flexible_member(const double *x, int n) {
  Flex *f = malloc(sizeof(Flex) + 8 * n);
  f->n = n;
  for (int i = 0; i < n; i++)
    f->d[i] = x[i] * x[i];
  f = realloc(f, sizeof(Flex) + 16 * n);
  for (int i = 0; i < n; i++)
    f->d[f->n++] = f->d[i] * x[0];
  double s = 0;
  for (int i = 0; i < f->n; i++)
    s += f->d[i] * f->n;
  free(f);
  return s;
}
static _Thread_local double per_thread[4];

static double thread_local_scratch(const double *x, int n) {
  for (int i = 0; i < n; i++)
    per_thread[i] = x[i] * x[0];
  return per_thread[1] * per_thread[n - 1];
}

static double long_doubles(const double *x, int n) {
  long double a[4], b[4];
  for (int i = 0; i < n; i++)
    a[i] = x[i] * (long double)x[i];
  memcpy(b, a, n * sizeof *a);
  long double complex z = b[0] + I * b[1];
  z *= z;
  return creall(z) * b[3];
}

static double volatiles(const double *x, int n) {
  volatile double t = x[0] * x[1];
  _Atomic int c = 0;
  c += n;
  return t * t * c;
}

static double nan_boxing(const double *x, int n) {
  uint64_t v[4];
  for (int i = 0; i < n; i++) {
    double d = x[i] * x[i];
    if (i & 1)
      memcpy(v + i, &d, 8);
    else
      v[i] = 0xfffc000000000000ull | i;
  }
  double s = 1;
  for (int i = 0; i < n; i++) {
    double d;
    if ((v[i] >> 48) == 0xfffc)
      d = (int)v[i] + 1;
    else
      memcpy(&d, v + i, 8);
    s *= d;
  }
  return s;
}
static void swap(void *a, void *b, size_t n) {
  char t[64];
  memcpy(t, a, n);
  memcpy(a, b, n);
  memcpy(b, t, n);
}

static double generic_swap(const double *x, int n) {
  struct {
    int k;
    double v;
    const double *p;
  } s[4];
  for (int i = 0; i < n; i++)
    s[i].k = i, s[i].v = x[i] * x[i], s[i].p = x + i;
  swap(s, s + n - 1, sizeof *s);
  swap(&s[1].v, &s[2].v, 2 * n);
  return s[0].v * s[0].k * *s[1].p + s[1].v;
}

int main(void) {
  CHECK_GRADIENT(floats_in_integers, 1e-3, 3e-3);
  CHECK_GRADIENT(returned_unions, 1e-6, 1e-6);
  CHECK_GRADIENT(sorted_floats, 1e-3, 2e-3);
  CHECK_GRADIENT(hashed_index, 1e-6, 1e-6);
  CHECK_GRADIENT(flexible_member, 1e-6, 1e-6);
  CHECK_GRADIENT(thread_local_scratch, 1e-6, 1e-6);
  CHECK_GRADIENT(long_doubles, 1e-6, 1e-6);
  CHECK_GRADIENT(volatiles, 1e-6, 1e-6);
  CHECK_GRADIENT(nan_boxing, 1e-6, 1e-6);
  CHECK_GRADIENT(generic_swap, 1e-6, 1e-6);
}
