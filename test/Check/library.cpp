// The checking mode sees through containers, virtual calls and BLAS, and an
// exception reaches the program once.
// RUN: env MLIR_AD_OPTIONS=check %clangxx -g -fpass-plugin=%plugin %s -lopenblas -o %t
// RUN: %t 2>&1 | FileCheck %s --implicit-check-not=warning --implicit-check-not=caught

#include <cblas.h>
#include <cstdio>
#include <vector>

double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);

struct Model {
  std::vector<double> weights;
  virtual ~Model() = default;
  virtual void step(std::vector<double> &state) const {
    std::vector<double> old = state;
    cblas_dgemv(CblasRowMajor, CblasNoTrans, 2, 2, old[0], weights.data(), 2,
                old.data(), 1, 0.5, state.data(), 1);
  }
};

static double loss(const Model &model, std::vector<double> &state) {
  for (int i = 0; i < 3; i++)
    model.step(state);
  return state[0] * state[1];
}

static double throws(double x) {
  if (x != 1)
    throw 1;
  return x;
}

int main() {
  Model model, shadow;
  model.weights = {0.1, 0.2, -0.3, 0.4};
  shadow.weights = {0, 0, 0, 0};
  std::vector<double> state = {1, 2}, seeds = {0.5, -1};
  // CHECK: note: the derivative of 'loss' agrees
  __enzyme_autodiff((void *)loss, &model, &shadow, &state, &seeds);
  // CHECK: note: the derivative of 'loss' agrees
  __enzyme_fwddiff((void *)loss, &model, &shadow, &state, &seeds);
  for (double x : {1, 2})
    try {
      // CHECK: warning: the derivative of 'throws' is not checked: finite differences are not defined here
      // CHECK: caught
      __enzyme_autodiff((void *)throws, x);
    } catch (int) {
      std::fputs("caught\n", stderr);
    }
}
