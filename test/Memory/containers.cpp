// RUN: %run-c %s --levels=O0,O2
// Standard containers of floats and of records, where one abstract object holds
// pointers, sizes and active data.
#include "Inputs/gradient.h"
#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <queue>
#include <string>
#include <unordered_map>
#include <valarray>
#include <variant>
#include <vector>

static double queues(const double *x, int n) {
  std::deque<double> line;
  std::list<double> chain;
  std::priority_queue<std::pair<double, int>> heap;
  for (int i = 0; i < 40 * n; i++) {
    line.push_front(x[i % n] * (1 + 0.01 * i));
    if (i % 3 == 0)
      line.pop_back();
  }
  for (int i = 0; i < n; i++)
    chain.push_back(line[7 * i]), heap.push({x[i] * x[i], i});
  chain.reverse();
  heap.pop();
  return chain.front() * chain.back() + heap.top().first * heap.top().second;
}

static double single_precision(const double *x, int n) {
  std::unordered_map<int, float> sparse;
  std::map<int, float> sorted;
  std::vector<std::pair<int, float>> pairs;
  for (int i = 0; i < 3 * n; i++)
    sparse[i % 5] += float(x[i % n]), sorted[i % 3] += float(x[i % n] * x[0]);
  for (auto [key, value] : sparse)
    pairs.emplace_back(key, value * sorted[key % 3]);
  std::sort(pairs.begin(), pairs.end());
  float scale = x[1];
  std::function<float(float)> scaled = [scale](float v) { return v * scale; };
  auto copy = scaled;
  return copy(pairs[1].second) + pairs[3].second * pairs[3].first;
}

struct Named {
  std::string name;
  double value;
};

static double named_values(const double *x, int n) {
  std::vector<Named> all;
  for (int i = 0; i < n; i++)
    all.push_back({std::string(1 + 9 * i, char('d' - i)), x[i] * x[i]});
  all[0].name += all[3].name;
  std::sort(all.begin(), all.end(),
            [](auto &a, auto &b) { return a.name < b.name; });
  return all[0].value * all[1].value + all[3].value * all[3].name.size();
}

struct Expression {
  virtual ~Expression() = default;
  virtual double value() const = 0;
};
struct Number : Expression {
  double number;
  explicit Number(double number) : number(number) {}
  double value() const override { return number; }
};
struct Product : Expression {
  std::vector<std::shared_ptr<Expression>> factors;
  double value() const override {
    double product = 1;
    for (auto &factor : factors)
      product *= factor->value();
    return product;
  }
};

static double expression_tree(const double *x, int n) {
  std::shared_ptr<Expression> tree = std::make_shared<Number>(x[0]);
  for (int i = 1; i < n; i++) {
    auto product = std::make_shared<Product>();
    product->factors = {tree, std::make_shared<Number>(std::sin(x[i])), tree};
    tree = product;
  }
  return tree->value();
}

static double variants(const double *x, int n) {
  std::vector<std::variant<int, double, std::vector<double>>> cells;
  for (int i = 0; i < n; i++) {
    cells.insert(cells.begin(), x[i] * x[i]);
    cells.emplace_back(i - 2);
    cells.emplace_back(std::vector<double>(x, x + i + 1));
  }
  cells.erase(cells.begin() + 1);
  std::valarray<double> all(x, n);
  double sum = (all * all).sum();
  for (auto &cell : cells) {
    if (auto *number = std::get_if<double>(&cell))
      sum += *number;
    else if (auto *count = std::get_if<int>(&cell))
      sum += *count * x[0];
    else
      sum += std::get<2>(cell).back() * x[1];
  }
  return sum;
}

static double static_workspace(const double *x, int n) {
  static std::vector<double> work;
  work.resize(n);
  for (int i = 0; i < n; i++)
    work[i] = x[i] * x[n - 1 - i];
  return work[0] * work[1];
}

int main() {
  CHECK_GRADIENT(queues, 1e-6, 1e-7);
  CHECK_GRADIENT(single_precision, 1e-2, 1e-3);
  CHECK_GRADIENT(named_values, 1e-6, 1e-7);
  CHECK_GRADIENT(expression_tree, 1e-6, 1e-7);
  CHECK_GRADIENT(variants, 1e-6, 1e-7);
  CHECK_GRADIENT(static_workspace, 1e-6, 1e-7);
}
