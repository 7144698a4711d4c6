// Guarded buffers, and a pool that spares each call the system calls and page
// faults of new ones.

#include "Memory.h"
#include "Trap.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

using namespace mlir::ad::python;
using Region = GuardedBuffer::Region;

Allocation::~Allocation() {
  // The C library aborts if the program returned memory of another kind.
  runTrapped([&] { std::free(reinterpret_cast<void *>(address)); });
}

static Region mapRegion(size_t capacity) {
  // The first guard is beyond the reach of an `int` index into doubles. The
  // second is for processes with a limit on their address space.
  for (size_t guard : {size_t{16} << 30, size_t{1} << 20}) {
    Region region{nullptr, guard, capacity};
    void *start = mmap(nullptr, region.getSize(), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
      continue;
    region.start = static_cast<char *>(start);
    if (!mprotect(region.start + guard, capacity, PROT_READ | PROT_WRITE))
      return region;
    munmap(start, region.getSize());
  }
  throw std::bad_alloc();
}

namespace {
class Pool {
public:
  /// It is never destroyed, because arrays may outlive static objects.
  static Pool &get() {
    static Pool &pool = *new Pool;
    return pool;
  }

  Region take(size_t capacity) {
    std::lock_guard lock(mutex);
    auto found = std::ranges::find(spare, capacity, &Region::capacity);
    if (found == spare.end())
      return mapRegion(capacity);
    Region region = *found;
    spare.erase(found);
    spareBytes -= capacity;
    return region;
  }

  void give(Region region) {
    constexpr size_t maxBytes = 256 << 20, maxRegions = 64;
    std::lock_guard lock(mutex);
    spare.push_back(region);
    spareBytes += region.capacity;
    while (spareBytes > maxBytes || spare.size() > maxRegions) {
      munmap(spare.front().start, spare.front().getSize());
      spareBytes -= spare.front().capacity;
      spare.erase(spare.begin());
    }
  }

private:
  std::mutex mutex;
  /// The oldest first.
  std::vector<Region> spare;
  size_t spareBytes = 0;
};
} // namespace

GuardedBuffer::GuardedBuffer(size_t bytes) : bytes(bytes) {
  if (bytes > size_t{1} << 46)
    throw std::bad_alloc();
  region = Pool::get().take(
      std::bit_ceil(std::max<size_t>(bytes, sysconf(_SC_PAGESIZE))));
}

GuardedBuffer::~GuardedBuffer() { Pool::get().give(region); }

uintptr_t GuardedBuffer::getAddress() const {
  return reinterpret_cast<uintptr_t>(region.start) + region.guard +
         region.capacity - bytes;
}

bool GuardedBuffer::surrounds(uintptr_t address) const {
  return address - reinterpret_cast<uintptr_t>(region.start) < region.getSize();
}
