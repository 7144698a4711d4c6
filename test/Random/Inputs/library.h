// What random programs may call. The plugin and the oracle both compile this.

#include "world.h"

typedef unsigned long u64;
typedef unsigned u32;
typedef long long2 __attribute__((vector_size(16)));
typedef int int4 __attribute__((vector_size(16)));

#ifndef __cplusplus
void *malloc(u64), *calloc(u64, u64), *realloc(void *, u64);
void *memcpy(void *, const void *, u64), *memmove(void *, const void *, u64);
void *memset(void *, int, u64), free(void *), abort(void);
void qsort(void *, u64, u64, int (*)(const void *, const void *));
#endif

#define BITS __builtin_bit_cast
#define NOINLINE __attribute__((noinline))
#define SIGN ((u64)1 << 63)
#define SIGNF ((u32)1 << 31)
#define BUCKET(x) ((int)((x) * 7.3) & 3)

static const double constants[4] = {0.3, -0.8, 1.1, 0.6};

struct pair {
  double re, im;
};

static struct pair make_pair(double re, double im) {
  struct pair z = {re, im};
  return z;
}

NOINLINE static struct pair turn(struct pair z) {
  return make_pair(z.re * z.re - z.im, 2.0 * z.re * z.im);
}

struct node {
  struct node *next;
  double value;
};

static struct node *push(struct node *next, double value) {
  struct node *head = (struct node *)malloc(sizeof(struct node));
  head->next = next;
  head->value = value;
  return head;
}

static struct node *turn_around(struct node *head) {
  struct node *done = 0;
  while (head) {
    struct node *next = head->next;
    head->next = done;
    done = head;
    head = next;
  }
  return done;
}

static double drain(struct node *head) {
  double total = 0.25;
  while (head) {
    struct node *next = head->next;
    total = total * cos(head->value) + head->value;
    free(head);
    head = next;
  }
  return total;
}

struct tree {
  float weight;
  struct tree *child[2];
  double key;
};

static void insert(struct tree **at, double key) {
  while (*at)
    at = &(*at)->child[key > (*at)->key];
  *at = (struct tree *)calloc(1, sizeof(struct tree));
  (*at)->key = key;
  (*at)->weight = (float)cos(key);
}

static double fell(struct tree *t) {
  if (!t)
    return 0.5;
  double left = fell(t->child[0]), right = fell(t->child[1]);
  double total = sin(left * t->key) + right * (double)t->weight;
  free(t);
  return total;
}

struct list {
  double *data;
  int size, capacity;
};

static void append(struct list *l, double value) {
  if (l->size == l->capacity) {
    l->capacity = 2 * l->capacity + 1;
    l->data = (double *)realloc(l->data, l->capacity * sizeof(double));
  }
  l->data[l->size++] = value;
}

struct arena {
  char *base;
  u64 used;
};

static void *take(struct arena *from, u64 bytes) {
  void *block = from->base + from->used;
  from->used += (bytes + 15) & ~(u64)15;
  return block;
}

static void copy_bytes(void *to, const void *from, u64 size) {
  for (u64 i = 0; i < size; ++i)
    ((char *)to)[i] = ((const char *)from)[i];
}

typedef u32 __attribute__((may_alias)) any32;
typedef u64 __attribute__((may_alias)) any64;

static void copy_words(void *to, const void *from, u64 size) {
  if (size % 8 == 0)
    for (u64 i = 0; i < size / 8; ++i)
      ((any64 *)to)[i] = ((const any64 *)from)[i];
  else
    for (u64 i = 0; i < size / 4; ++i)
      ((any32 *)to)[i] = ((const any32 *)from)[i];
}

static int ascending(const void *x, const void *y) {
  return (*(const double *)x > *(const double *)y) -
         (*(const double *)x < *(const double *)y);
}

static double mix(int count, ...) {
  __builtin_va_list rest;
  __builtin_va_start(rest, count);
  double total = 0.1;
  while (count--)
    total = sin(total + __builtin_va_arg(rest, double));
  __builtin_va_end(rest);
  return total;
}
