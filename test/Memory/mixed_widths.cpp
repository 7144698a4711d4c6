// Bytes that hold floats of two widths, or floats and pointers, at different
// times or only seem to.
// RUN: %clangxx -std=c++20 -O0 -I%cases -fpass-plugin=%plugin %s -o %t && %t
// RUN: %clangxx -std=c++20 -O2 -I%cases -fpass-plugin=%plugin %s -o %t && %t
// RUN: %clangxx -std=c++20 -O2 -ffast-math -I%cases -fpass-plugin=%plugin %s -o %t && %t
#include "Inputs/gradient.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <variant>
#include <vector>

union Either {
  float narrow[2];
  double wide;
};

struct Tagged {
  int isWide;
  Either value;
};

static double read(const Tagged &each) {
  return each.isWide ? each.value.wide * each.value.wide
                     : each.value.narrow[0] * each.value.narrow[1];
}

static Tagged make(double x) {
  Tagged made;
  made.isWide = x > 0.5;
  if (made.isWide) {
    made.value.wide = x;
  } else {
    made.value.narrow[0] = static_cast<float>(x);
    made.value.narrow[1] = static_cast<float>(x * x);
  }
  return made;
}

double block_copy(double *x, int n) {
  Tagged first[4], second[4];
  for (int i = 0; i < n; i++)
    first[i] = make(x[i]);
  std::memcpy(second, first, n * sizeof(Tagged));
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += read(first[i]) * read(second[n - 1 - i]) + read(second[i]);
  return sum;
}

__attribute__((noinline)) static Tagged pass(Tagged each, int depth) {
  return depth == 0 ? each : pass(each, depth - 1);
}

double by_value(double *x, int n) {
  double sum = 0;
  Tagged last = make(x[0]);
  for (int i = 0; i < n; i++) {
    Tagged each = make(x[i]);
    sum += read(pass(each, i)) * read(each) + read(last);
    last = each;
  }
  return sum;
}

double partly_written(double *x, int n) {
  Either one;
  double sum = 0;
  for (int i = 0; i < n; i++) {
    if (i % 2)
      one.narrow[0] = static_cast<float>(x[i]);
    else
      one.wide = x[i] * sum + x[i];
    Either copy = one;
    sum += i % 2 ? copy.narrow[0] * one.narrow[0] : copy.wide * one.wide;
  }
  return sum;
}

double variants(double *x, int n) {
  using Item = std::variant<float, double, double *>;
  std::vector<Item> items;
  for (int i = 0; i < 3 * n; i++) {
    if (i % 3 == 0)
      items.emplace_back(static_cast<float>(x[i % n]));
    else if (i % 3 == 1)
      items.emplace_back(x[i % n] * x[0]);
    else
      items.emplace_back(x + i % n);
  }
  std::vector<Item> copy = items;
  std::reverse(copy.begin(), copy.end());
  auto number = [](const Item &item) -> double {
    if (auto *pointer = std::get_if<double *>(&item))
      return **pointer;
    return item.index() ? std::get<double>(item) : std::get<float>(item);
  };
  double sum = 0;
  for (size_t i = 0; i < items.size(); i++)
    sum += number(items[i]) * number(copy[i]) * (i + 1) / 16;
  return sum;
}

struct Layer {
  float weights[5];
  int count;
  double scale;
  double *input;
};

static double dot(const float *weights, const double *input, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++)
    sum += weights[i] * input[i];
  return sum;
}

static double apply(const Layer *layer) {
  return dot(layer->weights, layer->input, layer->count) * layer->scale;
}

double array_member(double *x, int n) {
  std::vector<Layer> layers(n);
  for (int k = 0; k < n; k++) {
    float *weights = layers[k].weights;
    for (int i = 0; i < n; i++)
      weights[i] = static_cast<float>(x[i] + x[k]);
    layers[k].count = n;
    layers[k].scale = x[k];
    layers[k].input = x;
  }
  std::vector<Layer> copy = layers;
  double sum = 0;
  for (int k = 0; k < n; k++)
    sum += apply(&layers[k]) * apply(&copy[k]) / 16;
  return sum;
}

static double copy_out(const Layer *from, Layer *to, int n) {
  std::memcpy(to, from, n * sizeof(Layer));
  return apply(to) + apply(from);
}

static void check_callers_memory() {
  double input[2] = {2, 3}, dinput[2] = {0, 0};
  Layer from = {{1.5f, 4}, 2, 10, input}, to = {};
  Layer dfrom = {{100, 0}, 2, 1000, dinput}, dto = {{0, 7}, 0, 0.5, nullptr};
  __enzyme_autodiff((void *)copy_out, enzyme_dup, &from, &dfrom, enzyme_dup,
                    &to, &dto, opaque_int(1));
  CHECK_CLOSE(dfrom.weights[0], 100 + 40, 0);
  CHECK_CLOSE(dfrom.weights[1], 60 + 7, 0);
  CHECK_CLOSE(dfrom.scale, 1000 + 30 + 0.5, 0);
  CHECK_CLOSE(dinput[0], 30, 0);
  CHECK_CLOSE(dinput[1], 80, 0);
  CHECK_CLOSE(dto.input == dinput && dfrom.input == dinput, 1, 0);
  CHECK_CLOSE(dto.weights[1], 0, 0);
}

static double sum_items(const Tagged *items, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += read(pass(items[i], n)) + read(items[i]);
  return sum;
}

static void check_callers_unions() {
  Tagged items[2] = {make(3), make(-2)}, shadows[2] = {};
  for (int round = 1; round <= 2; round++) {
    __enzyme_autodiff((void *)sum_items, enzyme_dup, items, shadows,
                      opaque_int(2));
    CHECK_CLOSE(shadows[0].value.wide, 12 * round, 0);
    CHECK_CLOSE(shadows[1].value.narrow[0], 8 * round, 0);
    CHECK_CLOSE(shadows[1].value.narrow[1], -4 * round, 0);
  }
}

int main() {
  CHECK_GRADIENT(block_copy, 0x1p-7, 1e-3);
  CHECK_GRADIENT(by_value, 0x1p-7, 1e-3);
  CHECK_GRADIENT(partly_written, 0x1p-9, 1e-3);
  CHECK_GRADIENT(variants, 0x1p-7, 1e-3);
  CHECK_GRADIENT(array_member, 0x1p-7, 1e-3);
  check_callers_memory();
  check_callers_unions();
}
