// OpenMP as C++ programs use it, with containers, mutexes and custom rules.
// RUN: %serial
// RUN: %openmp -O0 && %t < %t.expected
// RUN: %openmp -O2 -flto=full -fuse-ld=lld -Wl,--load-pass-plugin=%plugin && %t < %t.expected
// RUN: %races

#include "Inputs/compare.h"

#include <atomic>
#include <complex>
#include <mutex>
#include <vector>

struct Moments {
  double first = 0, second = 0;
  void add(const Moments &other) {
    first += other.first;
    second += other.second;
  }
};
#pragma omp declare reduction(moments:Moments : omp_out.add(omp_in))

static void smooth(const std::vector<double> &from, std::vector<double> &to) {
#pragma omp parallel for
  for (size_t i = 1; i < from.size() - 1; ++i)
    to[i] = from[i] + (0.1 * from[i - 1] * from[i + 1]);
}

static double vectors(double *x, int n) {
  std::vector<double> u(x, x + n), v(u), found;
  for (int t = 0; t < 2; ++t) {
    smooth(u, v);
    u.swap(v);
  }
  Moments total;
  std::mutex lock;
#pragma omp parallel reduction(moments : total)
  {
    std::vector<double> own;
#pragma omp for schedule(dynamic, 50) nowait
    for (double value : u) {
      total.add({value, value * value});
      if (value > 1)
        own.push_back(std::abs(std::complex<double>(value, u[0])));
    }
    std::scoped_lock guard(lock);
    found.insert(found.end(), own.begin(), own.end());
  }
  double sum = total.first * total.second / n;
  for (double value : found)
    sum += value * value;
  return sum;
}
DERIVE(vectors)

// One thread hands a number to another by a flag.
static double handover(double *x, int n) {
  std::atomic<bool> ready{false};
  std::atomic<double> product{1};
  double message = 0, answer = 0;
#pragma omp parallel
  {
#pragma omp for schedule(static, 1) nowait
    for (int i = 0; i < 2; ++i) {
      if (i == 0) {
        message = x[0] * x[1];
        ready.store(true, std::memory_order_release);
        continue;
      }
      while (!ready.load(std::memory_order_acquire))
        ;
      answer = sin(message);
    }
#pragma omp for
    for (int i = 0; i < n; ++i) {
      double old = product.load();
      while (!product.compare_exchange_weak(old, old * (x[i] + 0.25)))
        ;
    }
  }
  return answer * product.load();
}
DERIVE(handover)

__attribute__((noinline)) static void cube(const double *x, double *y) {
  *y = *x * *x * *x;
}
static void *cubeAugment(const double *x, double *, double *y, double *) {
  cube(x, y);
  return nullptr;
}
static void cubeReverse(const double *x, double *dx, double *, double *dy,
                        void *) {
  *dx += 3 * *x * *x * *dy;
  *dy = 0;
}
void *__enzyme_register_gradient_cube[] = {(void *)cube, (void *)cubeAugment,
                                           (void *)cubeReverse};

static double ruled(double *x, int n) {
  double sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < n; ++i) {
    double y;
    cube(x + (i % 3), &y);
    sum += y * x[(i * i) % n];
  }
  return sum;
}
static void reverseRuled(double *x, double *out, int n) {
  __enzyme_autodiff((void *)ruled, enzyme_dup, x, out, n);
}

int main() {
  check_vectors(2000);
  check_handover(24);
  compare("ruled", reverseRuled, ruled, 200);
  return failures != 0;
}
