// Our bodies for libstdc++'s trees and lists must do what its own do.
// RUN: %run-c --levels=O1 %s

#include "check.h"

#include <list>
#include <map>

double __enzyme_fwddiff(void *, ...);

// Depends on the shape and colours of the tree, and is linear in x.
static double churn(double x, int steps) {
  std::map<int, double> tree;
  std::list<double> first, second;
  double sum = 0;
  for (unsigned step = 0, random = 1; step < unsigned(steps); step++) {
    random = random * 1103515245 + 12345;
    int key = (random >> 16) % 37;
    if (!tree.erase(key))
      tree[key] = x * key;
    for (auto node = tree.end(); node != tree.begin();) {
      --node;
      sum += node->second *
             (1 + node._M_node->_M_color + 2 * !node._M_node->_M_left);
    }
    first.push_back(x * key);
    if (key % 3 == 0)
      second.splice(second.begin(), first, first.begin());
    if (key % 5 == 0)
      first.swap(second);
    if (key % 7 == 0)
      first.reverse();
    if (key % 2 == 0 && !first.empty())
      sum += first.front(), first.pop_front();
  }
  for (auto [key, value] : tree)
    sum = sum * 0.5 + value;
  return sum;
}

int main() {
  int steps = opaque_int(2000);
  CHECK_CLOSE(__enzyme_fwddiff((void *)churn, opaque(2), 1.0, steps),
              churn(1, steps), 1e-14);
}
