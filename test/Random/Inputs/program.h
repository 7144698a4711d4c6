// What a random program may use, once `real`, `single` and their conversions
// are defined. PROGRAM names the file that holds it.

#include <stdlib.h>
#include <string.h>

enum { SIZE = 8, POINTS = 2 };

typedef real (*function)(real *, real *, real, int);

struct record {
  real x;
  int tag;
  single y;
  real *data;
};

struct pair {
  real re, im;
};

union cell {
  real value;
  real *pointer;
};

struct node {
  struct node *next;
  real value;
};

static int fuel;
static real workspace[4];
static const real constants[4] = {REAL(0.3), REAL(-0.8), REAL(1.1), REAL(0.6)};

__attribute__((noinline)) static struct record scale(struct record r, real by) {
  r.x = r.x * cos(by);
  return r;
}

static struct pair make_pair(real re, real im) {
  struct pair z = {re, im};
  return z;
}

__attribute__((noinline)) static struct pair turn(struct pair z) {
  return make_pair(z.re * z.re - z.im, 2.0 * z.re * z.im);
}

static struct node *push(struct node *next, real value) {
  struct node *head = (struct node *)malloc(sizeof(struct node));
  head->next = next;
  head->value = value;
  return head;
}

static real drain(struct node *head) {
  real total = REAL(0.25);
  while (head) {
    struct node *next = head->next;
    total = total * cos(head->value) + head->value;
    free(head);
    head = next;
  }
  return total;
}

#include PROGRAM

// The derivatives are those of the result plus the weighted final memory.
static double input(int point, int i) {
  return sin(1.7 * i + 2.9 * point + 0.4);
}
static double direction(int i) { return cos(2.3 * i + 0.1); }
static double weight(int i) { return 0.5 + 0.25 * i; }
