// Coroutines, and logging to a wide stream.
// RUN: %run-c --levels=O0,O2 --flags=-std=c++20 %s

#include "../Memory/Inputs/gradient.h"
#include <coroutine>
#include <sstream>

struct Generator {
  struct promise_type {
    double value;
    Generator get_return_object() {
      return {std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(double next) {
      return value = next, std::suspend_always();
    }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};

static Generator products(const double *x, int n) {
  double product = 1;
  for (int i = 0; i < n; i++)
    co_yield product *= x[i];
}

static double sum(const double *x, int n) {
  auto handle = products(x, n).handle;
  double total = 0;
  for (handle.resume(); !handle.done(); handle.resume())
    total += handle.promise().value;
  handle.destroy();
  std::wostringstream log;
  log << L"total " << total;
  return total;
}

int main() { CHECK_GRADIENT(sum, 1e-6, 1e-7); }
