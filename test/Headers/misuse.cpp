// What cannot be differentiated does not compile, and the error says why.

// RUN: not %clangxx -std=c++20 -I%root/include -fsyntax-only %s 2>&1 | FileCheck %s

#include <ad.hpp>
#include <span>

// CHECK-DAG: error: {{.*}}int{{.*}} must be floating-point numbers
auto whole = ad::gradient([](int x) { return 1.0 * x; }, 2);

// CHECK-DAG: error: {{.*}}span{{.*}} copy a view or an expression into a container
auto view = ad::gradient([](auto x) { return x[0]; }, std::span<double>());

// CHECK-DAG: error: {{.*}} use ad::vjp or ad::jacobian
auto many = ad::gradient([](double x) { return std::vector{x}; }, 2.0);
