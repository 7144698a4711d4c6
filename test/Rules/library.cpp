// Input clears the derivative of what it overwrites and of nothing else; block
// functions move it; output and text leave it alone.
// RUN: %run-c %s --levels=O0 --flags=-fno-builtin
// RUN: %run-c %s --levels=O2 --flags=-D_FORTIFY_SOURCE=2

#include "check.h"
#include <charconv>
#include <chrono>
#include <cstring>
#include <sstream>
#include <string>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

// The second conversion fails.
static double scan(double x) {
  double first = x, second = x * x;
  int count = 0;
  if (sscanf("7% 1 5 no", "%d%% %*f %lf %lf", &count, &first, &second) != 2)
    abort();
  return count * first * x + second;
}

// The file is one item short.
static double read_file(double x) {
  double stored = 5, slots[2] = {x, x * x};
  FILE *file = tmpfile();
  fwrite(&stored, sizeof stored, 1, file);
  rewind(file);
  if (fread(slots, sizeof stored, 2, file) != 1)
    abort();
  fclose(file);
  return slots[0] * x + slots[1];
}

static double extract(double x) {
  double first = x, second = x * x;
  std::istringstream text("5");
  text >> first >> second;
  return first * x + second;
}

static double read_stream(double x) {
  double stored = 5, slots[2] = {x, x * x};
  std::stringstream bytes;
  bytes.write(reinterpret_cast<char *>(&stored), sizeof stored);
  bytes.read(reinterpret_cast<char *>(slots), sizeof slots);
  return slots[0] * x + slots[1];
}

static double parse(double x) {
  double first = x, second = x * x;
  char text[32];
  char *end = std::to_chars(text, text + sizeof text, x + 2).ptr;
  std::from_chars(text, end, first);
  std::from_chars(end, end, second);
  return first * x + second;
}

struct Left {
  virtual ~Left() = default;
  double left;
};
struct Right {
  virtual ~Right() = default;
  double right;
};
struct Both : Left, Right {
  double own;
};

static double downcast(double x) {
  Both both;
  both.left = x, both.right = x * x, both.own = 3 * x;
  Right *volatile base = &both;
  return dynamic_cast<Both *>(base)->own * dynamic_cast<Left *>(base)->left;
}

static double blocks(double x) {
  double from[3] = {x, x * x, x * x * x}, to[3];
  auto *copy = static_cast<double *>(memcpy(to, from, opaque_int(24)));
  memmove(to, to + 1, opaque_int(16));
  memset(to + 2, 0, opaque_int(8));
  return copy[0] + copy[1] + copy[2];
}

static double text(double x) {
  char buffer[32];
  snprintf(buffer, sizeof buffer, "%g", x);
  std::string label = std::to_string(x) + buffer;
  bool timed = std::chrono::steady_clock::now().time_since_epoch().count() != 0;
  return x * strtod(buffer, nullptr) * (timed && !label.empty());
}

#define CHECK(function, want)                                                  \
  CHECK_CLOSE(__enzyme_autodiff((void *)function, opaque(3)), want, 1e-14);    \
  CHECK_CLOSE(__enzyme_fwddiff((void *)function, opaque(3), 1.0), want, 1e-14)

int main() {
  CHECK(scan, 41);
  CHECK(read_file, 11);
  CHECK(extract, 11);
  CHECK(read_stream, 11);
  CHECK(parse, 11);
  CHECK(downcast, 18);
  CHECK(blocks, 33);
  CHECK(text, 3);
}
