// RUN: %run-c %s --levels=O0,O3
// Memory whose type the IR does not state: arenas, generic swaps, packed
// records, and floats beside pointers.
#include "Inputs/gradient.h"
#include <stdint.h>
#include <string.h>

typedef struct {
  char *next;
} Arena;

static void *take(Arena *arena, size_t bytes) {
  char *start = (char *)(((uintptr_t)arena->next + 15) & ~(uintptr_t)15);
  arena->next = start + bytes;
  return start;
}

typedef struct Node {
  int weight;
  double value;
  struct Node *next;
} Node;

static double arena_list(const double *x, int n) {
  char *block = malloc(4096);
  double total = 0;
  for (int round = 0; round < 2; round++) {
    Arena arena = {block + 8 * round};
    Node *head = NULL;
    double *scratch = take(&arena, (n + round) * sizeof(double));
    for (int i = 0; i < n; i++) {
      Node *node = take(&arena, sizeof *node);
      scratch[i] = sin(x[i] + total);
      *node = (Node){i + 1, scratch[i] * x[i], head};
      head = node;
    }
    for (Node *node = head; node; node = node->next)
      total += 0.1 * node->weight * node->value * scratch[node->weight - 1];
  }
  free(block);
  return total;
}

static void swap_bytes(void *left, void *right, size_t size) {
  unsigned char *a = left, *b = right;
  while (size--) {
    unsigned char kept = *a;
    *a++ = *b;
    *b++ = kept;
  }
}

static double byte_swap(const double *x, int n) {
  struct {
    int key;
    double value;
  } rows[4];
  for (int i = 0; i < n; i++)
    rows[i].key = i + 1, rows[i].value = x[i] * x[i];
  double before = rows[0].value * rows[1].value;
  for (int i = 0; i < n; i++)
    swap_bytes(&rows[i], &rows[i * i % n], (n / 4) * sizeof *rows);
  return before + rows[0].value * x[1] + rows[1].key * rows[1].value +
         3 * rows[2].value * rows[3].value;
}

static double word_copy(const double *x, int n) {
  uint64_t words[4];
  double back[4];
  for (int i = 0; i < n; i++)
    memcpy(&words[n - 1 - i], &x[i], 8);
  for (int i = 0; i < n; i++)
    words[i] += UINT64_C(1) << 52;
  memcpy(back, words, n * 8);
  return back[0] * back[1] + sin(back[2]) * back[3];
}

typedef struct {
  float weights[4];
  const double *source;
  float bias;
  int count;
} Layer;

static void fill(float *to, const double *from, int n) {
  for (int i = 0; i < n; i++)
    to[i] = from[i] * from[i];
}

static double floats_beside_pointers(const double *x, int n) {
  Layer layers[3];
  fill(layers[0].weights, x, n);
  layers[0].source = x, layers[0].bias = x[1], layers[0].count = n;
  for (int i = 1; i < n - 1; i++)
    layers[i] = layers[i - 1], layers[i].bias *= x[i];
  double sum = 0;
  for (int i = 0; i < layers[n - 2].count; i++)
    sum +=
        layers[n - 2].weights[i] * layers[n - 2].source[i] * layers[i % 3].bias;
  return sum;
}

typedef struct __attribute__((packed)) {
  char tag;
  double value;
} Packed;

static double packed_records(const double *x, int n) {
  Packed first[4], second[4];
  for (int i = 0; i < n; i++)
    first[i] = (Packed){i, x[i] * x[i]};
  memcpy(second, first, n * sizeof(Packed));
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += second[i].value * x[second[n - 1 - i].tag];
  return sum;
}

static double rows(const double *x, int n) {
  double **matrix = calloc(n, sizeof *matrix), sum = 0;
  for (int i = 0; i < n; i++) {
    if (posix_memalign((void **)&matrix[i], 64, n * sizeof(double)))
      abort();
    for (int j = 0; j < n; j++)
      matrix[i][j] = x[i] * cos(x[j]);
  }
  double *first = matrix[0];
  memmove(matrix, matrix + 1, (n - 1) * sizeof *matrix);
  matrix[n - 1] = first;
  for (int i = 0; i < n; i++)
    sum += matrix[i][i] * (i + 1), free(matrix[i]);
  free(matrix);
  return sum;
}

static double table[4];
static double *const view = table;

static double through_initializer(const double *x, int n) {
  for (int i = 0; i < n; i++)
    table[i] = x[i] * x[i];
  return view[1] * view[n - 1];
}

int main(void) {
  CHECK_GRADIENT(arena_list, 1e-6, 1e-7);

  CHECK_GRADIENT(byte_swap, 1e-6, 1e-7);
  CHECK_GRADIENT(word_copy, 1e-6, 1e-7);
  CHECK_GRADIENT(floats_beside_pointers, 1e-3, 1e-3);
  CHECK_GRADIENT(packed_records, 1e-6, 1e-7);
  CHECK_GRADIENT(rows, 1e-6, 1e-7);
  CHECK_GRADIENT(through_initializer, 1e-6, 1e-7);
}
