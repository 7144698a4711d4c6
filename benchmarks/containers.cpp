// Statistics of groups of samples, kept in a map of vectors that grow as the
// samples come in.
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>
#include <vector>

enum { N = 100000, M = 500, INPUTS = N, DATA = N };

using Group = std::vector<double>;

static int keyOf(double datum, int m) {
  return static_cast<int>((datum + 0.5) * m);
}

static Group centred(const Group &samples) {
  double mean =
      std::accumulate(samples.begin(), samples.end(), 0.0) / samples.size();
  Group result;
  for (double sample : samples)
    result.push_back(sample - mean);
  return result;
}

static double spread(const Group &offsets) {
  return std::sqrt(
      std::inner_product(offsets.begin(), offsets.end(), offsets.begin(), 1.0));
}

static double objective(const double *x, const double *data, int n, int m) {
  std::map<int, Group> groups;
  for (int i = 0; i < n; i++)
    groups[keyOf(data[i], m)].push_back(x[i] * (x[i] + data[i]));
  double total = 0;
  for (const auto &[key, samples] : groups)
    total += spread(centred(samples));
  return total;
}

// Each sample gives way to its adjoint. The tape is the group that it went to.
static void reference(const double *x, double *__restrict dx,
                      const double *data, int n, int m) {
  static Group *tape[N];
  std::map<int, Group> groups;
  for (int i = 0; i < n; i++) {
    tape[i] = &groups[keyOf(data[i], m)];
    tape[i]->push_back(x[i] * (x[i] + data[i]));
  }
  for (auto &[key, samples] : groups) {
#pragma clang fp reassociate(on)
    Group offsets = centred(samples);
    double seed = 1 / spread(offsets), sum = 0;
    for (double offset : offsets)
      sum += offset;
    double mean = sum / offsets.size();
    for (size_t k = 0; k < offsets.size(); k++)
      samples[k] = seed * (offsets[k] - mean);
  }
  for (int i = n - 1; i >= 0; i--) {
    dx[i] += tape[i]->back() * (2 * x[i] + data[i]);
    tape[i]->pop_back();
  }
}

#include "harness.h"
