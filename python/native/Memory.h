// Memory that NumPy arrays can view, other than NumPy's own.

#ifndef AD_PYTHON_MEMORY_H
#define AD_PYTHON_MEMORY_H

#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace mlir::ad::python {

/// A block from `malloc` that compiled code has returned.
class Allocation {
public:
  explicit Allocation(uintptr_t address) : address(address) {}
  Allocation(const Allocation &) = delete;
  ~Allocation();

private:
  uintptr_t address;
};

/// Uninitialised bytes that end where a wide inaccessible range begins. Code
/// that runs past the end faults at once, with no test in its loops.
class GuardedBuffer {
public:
  /// Throws `std::bad_alloc`.
  explicit GuardedBuffer(size_t bytes);
  GuardedBuffer(const GuardedBuffer &) = delete;
  ~GuardedBuffer();

  uintptr_t getAddress() const;
  /// Whether the address is in the buffer or in its guards.
  bool surrounds(uintptr_t address) const;

  /// A guard, `capacity` accessible bytes, and another guard.
  struct Region {
    char *start;
    size_t guard, capacity;
    size_t getSize() const { return 2 * guard + capacity; }
  };

private:
  Region region;
  size_t bytes;
};

} // namespace mlir::ad::python

#endif // AD_PYTHON_MEMORY_H
