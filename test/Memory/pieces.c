// Floats that are edited by the word, or copied and serialised by the byte.
// RUN: %run-c --levels=O0,O2 %s

#include "Inputs/gradient.h"
#include <stdint.h>
#include <string.h>

typedef union {
  double real;
  uint32_t words[2];
  unsigned char bytes[8];
} Parts;

static int32_t high(double x) { return (int32_t)(Parts){x}.words[1]; }

static double withHigh(double x, uint32_t word) {
  Parts parts = {x};
  parts.words[1] = word;
  return parts.real;
}

static double fraction(double x, int *exponent) {
  int32_t word = high(x);
  *exponent = 0;
  if ((word & 0x7fffffff) < 0x3fe00000) {
    x *= 0x1p54;
    word = high(x);
    *exponent = -54;
  }
  *exponent += ((word & 0x7fffffff) >> 20) - 1022;
  return withHigh(x, (word & 0x800fffff) | 0x3fe00000);
}

static double edits(const double *x, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) {
    int exponent;
    double mantissa = fraction(x[i], &exponent);
    sum += mantissa * mantissa * exponent;
    sum += withHigh(x[i], high(x[i]) + (i << 20));
    sum += withHigh(x[i], (high(x[i]) & 0x7fffffff) | (high(x[1]) & 1U << 31));
    Parts parts = {x[i]};
    parts.bytes[7] ^= 0x80;
    sum += 3 * parts.real;
    // A head of few bits and its tail, whose slopes add up to one.
    parts.words[0] = 0;
    sum += parts.real + (-x[i] - parts.real);
  }
  return sum;
}

static double wordsFromMemory(const double *x, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) {
    uint32_t words[2];
    memcpy(words, x + i, 8);
    words[1] -= 2 << 20;
    double quarter;
    memcpy(&quarter, words, 8);
    sum += quarter * quarter;
  }
  return sum;
}

static double merges(const double *x, int n) {
  uint64_t u, v, mask = -(uint64_t)(x[n - 1] > 0);
  memcpy(&u, x, 8);
  memcpy(&v, x + 1, 8);
  u ^= (u ^ v) & mask;
  double chosen;
  memcpy(&chosen, &u, 8);
  return chosen * x[0] * x[1];
}

static double mix(const double *y, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += (i + 1) * y[i] * y[(i + 1) % n];
  return sum;
}

static void move(void *to, const void *from, size_t size) {
  char *target = to;
  const char *source = from;
  if (target < source)
    while (size--)
      *target++ = *source++;
  else
    while (size--)
      target[size] = source[size];
}

static double bothWays(const double *x, int n) {
  double y[6];
  move(y + 1, x, n * sizeof *x);
  move(y + 2, y + 1, n * sizeof *x);
  move(y, y + 3, 3 * sizeof *x);
  return mix(y, n + 2);
}

// Each loop repeats the double that it starts from.
static double smears(const double *x, int n) {
  double y[8] = {x[0], 0, 0, 0, 0, 0, 0, x[1]};
  char *bytes = (char *)y;
  for (int i = 0; i < 8 * (n - 1); i++)
    bytes[i + 8] = bytes[i];
  for (int i = 8 * (n - 1); i-- > 0;)
    bytes[32 + i] = bytes[40 + i];
  return mix(y, 2 * n);
}

static double twoCopies(const double *x, int n) {
  double older[4], old[4] = {x[3], x[2], x[1], x[1]};
  for (int i = 0; i < 8 * n; i++) {
    ((char *)older)[i] = ((char *)old)[i];
    ((char *)old)[i] = ((const char *)x)[i];
  }
  return mix(older, n) * mix(old, n);
}

typedef uint16_t Half __attribute__((may_alias));
typedef uint32_t Word __attribute__((may_alias));

static double widerPieces(const double *x, int n) {
  double y[4], z[4];
  for (size_t i = 0; i < n * sizeof *x / sizeof(Half); i++)
    ((Half *)y)[i] = ((const Half *)x)[i];
  for (size_t i = 0; i < n * sizeof *x / sizeof(Word); i++)
    ((Word *)z)[i] = ((Word *)y)[i];
  return mix(z, n);
}

typedef struct {
  unsigned char *bytes;
  int position;
} Stream;

static void put(Stream *stream, const void *data, int size) {
  for (int i = 0; i < size; i++)
    stream->bytes[stream->position++] = ((const unsigned char *)data)[i];
}

static void get(Stream *stream, void *data, int size) {
  for (unsigned char *byte = data; size > 0; size--)
    *byte++ = *stream->bytes++;
}

static double cursors(const double *x, int n) {
  unsigned char buffer[40];
  Stream streams[2] = {{buffer}, {buffer}};
  double y[5];
  for (int i = 0; i <= n; i++)
    put(&streams[n % 2], x + i % n, sizeof *x);
  get(&streams[1 - n % 2], y, streams[n % 2].position);
  return mix(y, n + 1);
}

static double littleEndian(const double *x, int n) {
  unsigned char buffer[32];
  for (int i = 0; i < n; i++) {
    double square = x[i] * x[i];
    uint64_t bits;
    memcpy(&bits, &square, 8);
    unsigned char *bytes = buffer + 8L * i;
    for (int k = 0; k < 8; k++)
      bytes[k] = bits >> 8 * k;
  }
  double y[4];
  for (int i = 0; i < n; i++) {
    uint64_t bits = 0;
    for (int k = 0; k < 8; k++)
      bits |= (uint64_t)buffer[8 * i + k] << 8 * k;
    memcpy(y + i, &bits, 8);
  }
  return mix(y, n);
}

int main(void) {
  CHECK_GRADIENT(edits, 1e-6, 1e-7);
  CHECK_GRADIENT(wordsFromMemory, 1e-6, 1e-7);
  CHECK_GRADIENT(merges, 1e-6, 1e-7);
  CHECK_GRADIENT(bothWays, 1e-6, 1e-7);
  CHECK_GRADIENT(smears, 1e-6, 1e-7);
  CHECK_GRADIENT(twoCopies, 1e-6, 1e-7);
  CHECK_GRADIENT(widerPieces, 1e-6, 1e-7);
  CHECK_GRADIENT(cursors, 1e-6, 1e-7);
  CHECK_GRADIENT(littleEndian, 1e-6, 1e-7);
}
