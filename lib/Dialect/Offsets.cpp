// Arithmetic on strided intervals.

#include "Dialect/Offsets.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

using namespace mlir::ad;

constexpr int64_t limit = Offsets::limit;

/// Moves finite bounds onto members, so that equal sets compare equal.
static Offsets normalize(int64_t phase, int64_t stride, int64_t low,
                         int64_t high) {
  if (stride == 0)
    return Offsets::exactly(phase);
  phase = llvm::mod(phase, stride);
  low = low <= -limit / 2 || low >= limit / 2
            ? -limit
            : low + llvm::mod(phase - low, stride);
  high = high >= limit / 2 || high <= -limit / 2
             ? limit
             : high - llvm::mod(high - phase, stride);
  if (low >= high)
    return Offsets::exactly(low);
  return {phase, stride, low, high};
}

Offsets Offsets::exactly(int64_t offset) {
  if (offset <= -limit / 2 || offset >= limit / 2)
    return multiples(1);
  return {offset, 0, offset, offset};
}

Offsets Offsets::multiples(int64_t stride) {
  if (stride <= -limit || stride >= limit)
    stride = 1;
  return normalize(0, std::abs(stride), -limit, limit);
}

Offsets Offsets::elements(int64_t stride, int64_t count) {
  if (stride <= 0 || count <= 1)
    return exactly(0);
  return normalize(0, stride, 0,
                   count >= limit / stride ? limit : (count - 1) * stride);
}

Offsets Offsets::operator+(const Offsets &other) const {
  return normalize(phase + other.phase, std::gcd(stride, other.stride),
                   low + other.low, high + other.high);
}

Offsets Offsets::operator-() const {
  return normalize(-phase, stride, -high, -low);
}

Offsets Offsets::join(const Offsets &other) const {
  return normalize(
      phase, std::gcd(std::gcd(stride, other.stride), phase - other.phase),
      std::min(low, other.low), std::max(high, other.high));
}

bool Offsets::meets(int64_t from, int64_t to) const {
  from = std::max(from, low);
  to = std::min(to, high);
  return from <= to &&
         (stride == 0 || from + llvm::mod(phase - from, stride) <= to);
}

Offsets Offsets::within(int64_t from, int64_t to) const {
  return normalize(phase, stride, std::max(from, low), std::min(to, high));
}

bool mlir::ad::mayOverlap(const Offsets &left, int64_t leftSize,
                          const Offsets &right, int64_t rightSize) {
  return (right + -left).meets(1 - rightSize, leftSize - 1);
}
