// Parallel constructs that are refused by name, at their lines.
// RUN: not %clangxx -fopenmp -O1 -g -fpass-plugin=%plugin -c %s -o %t.o 2>&1 | FileCheck %s
// RUN: %clangxx -DRUNS -fopenmp -O1 -g -fpass-plugin=%plugin %s -o %t
// RUN: %t
// RUN: not %t 2 2>&1 | FileCheck %s --check-prefix=OUTER
// RUN: env OMP_THREAD_LIMIT=3 OMP_MAX_ACTIVE_LEVELS=2 not %t 1 nested 2>&1 | FileCheck %s --check-prefix=SMALL

#include <cstdlib>
#include <pthread.h>
#include <thread>

void __enzyme_autodiff(void *, ...);
#define REQUEST(f)                                                             \
  void derive_##f(double *x, double *dx) {                                     \
    __enzyme_autodiff((void *)f, x, dx);                                       \
  }

#ifndef RUNS
static double task(double *x) {
  double y = 0;
#pragma omp parallel
#pragma omp single
// CHECK-DAG: refused.cpp:[[@LINE+1]]:{{.*}}error: active data reaches an OpenMP task, which cannot be differentiated
#pragma omp task shared(y)
  y = x[0] * x[1];
  return y;
}
REQUEST(task)

static double taskloop(double *x) {
// CHECK-DAG: refused.cpp:[[@LINE+1]]:{{.*}}error: active data reaches an OpenMP task
#pragma omp taskloop
  for (int i = 0; i < 4; ++i)
    x[i] *= x[i];
  return x[0];
}
REQUEST(taskloop)

static double teams(double *x) {
// CHECK-DAG: refused.cpp:[[@LINE+1]]:{{.*}}error: active data reaches an OpenMP teams construct
#pragma omp teams distribute
  for (int i = 0; i < 4; ++i)
    x[i] *= x[i];
  return x[0];
}
REQUEST(teams)

static double cancels(double *x) {
#pragma omp parallel for
  for (int i = 0; i < 4; ++i) {
    x[i] *= x[i];
// CHECK-DAG: refused.cpp:[[@LINE+1]]:{{.*}}error: OpenMP cancellation cannot be differentiated
#pragma omp cancel for if (x[i] > 2)
  }
  return x[0];
}
REQUEST(cancels)

static double kept;
#pragma omp threadprivate(kept)
static double keeps(double *x) {
#pragma omp parallel for
  for (int i = 0; i < 4; ++i)
    // CHECK-DAG: refused.cpp:[[@LINE+1]]:{{.*}}error: the threadprivate or thread-local variable 'kept' holds active data
    x[i] = kept += x[i];
  return x[0];
}
REQUEST(keeps)

static void *square(void *x) {
  *static_cast<double *>(x) *= *static_cast<double *>(x);
  return nullptr;
}
static double raw(double *x) {
  pthread_t thread;
  // CHECK-DAG: refused.cpp:[[@LINE+1]]:{{.*}}error: active data reaches a raw thread (pthread_create)
  pthread_create(&thread, nullptr, square, x);
  pthread_join(thread, nullptr);
  return x[0];
}
REQUEST(raw)

static double standard(double *x) {
  // CHECK-DAG: refused.cpp:[[@LINE+1]]:{{.*}}active data reaches a raw thread (std::thread or std::async)
  std::thread([=] { x[0] *= x[1]; }).join();
  return x[0];
}
REQUEST(standard)

static double hidden;
static double throughGlobal(double *x) {
  hidden = x[0];
  // CHECK-DAG: the global 'hidden' holds active data, and so may reach a raw thread
  std::thread([] { hidden *= hidden; }).join();
  return hidden;
}
REQUEST(throughGlobal)

static double broadcast(const double *x, int depth) {
  double own = depth ? broadcast(x, depth - 1) * broadcast(x, depth / 2) : 1;
// CHECK-DAG: refused.cpp:[[@LINE+2]]:{{.*}}error: an OpenMP copyprivate clause outside its region's function
#pragma omp single copyprivate(own)
  own *= x[depth];
  return own;
}
static double broadcasts(double *x) {
#pragma omp parallel
  (void)broadcast(x, static_cast<int>(x[0]));
  return x[0];
}
REQUEST(broadcasts)

// The optimiser leaves this call of a region whose `if` clause is false.
extern "C" void __kmpc_serialized_parallel(void *, int);
static double inlined(double *x) {
#pragma omp parallel
  // CHECK-DAG: refused.cpp:[[@LINE+1]]:{{.*}}error: a nested OpenMP region that the optimiser has inlined
  __kmpc_serialized_parallel(nullptr, 0);
  return x[0];
}
REQUEST(inlined)

#else

// A task that never sees active data is no obstacle.
static double orphan(double *x) {
  int count = 0;
#pragma omp task shared(count)
  count = 2;
#pragma omp taskwait
// OUTER: refused.cpp:[[@LINE+1]]:{{.*}}error: this OpenMP construct belongs to a parallel region that began outside
#pragma omp for
  for (int i = 0; i < count; ++i)
    x[i] *= x[i];
  return x[0];
}
REQUEST(orphan)

// SMALL: error: OpenMP gave a parallel region of a derivative fewer threads
static double nested(double *x) {
#pragma omp parallel num_threads(2)
#pragma omp parallel for num_threads(3)
  for (int i = 0; i < 2; ++i)
#pragma omp atomic
    x[i] += 1;
  return x[0];
}
REQUEST(nested)

int main(int count, char **arguments) {
  double x[2] = {3, 4}, dx[2] = {0, 0};
  if (count > 2)
    derive_nested(x, dx);
#pragma omp parallel num_threads(count > 1 ? std::atoi(arguments[1]) : 1)
  derive_orphan(x, dx);
  return dx[0] == 6 ? 0 : 3;
}
#endif
