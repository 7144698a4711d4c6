// Sets of byte offsets, as strided intervals.

#ifndef AD_DIALECT_OFFSETS_H
#define AD_DIALECT_OFFSETS_H

#include <cstdint>

namespace mlir::ad {

/// The offsets in [low, high] that equal `phase` modulo `stride`. A stride of
/// zero means the one offset `phase`.
struct Offsets {
  /// Stands for infinity, and is small enough that sums cannot overflow.
  static constexpr int64_t limit = int64_t{1} << 40;

  int64_t phase = 0, stride = 0, low = 0, high = 0;

  static Offsets exactly(int64_t offset);
  /// Every multiple of `stride`.
  static Offsets multiples(int64_t stride);
  /// The first `count` multiples of `stride`, from zero up.
  static Offsets elements(int64_t stride, int64_t count = limit);

  bool isExact() const { return stride == 0; }
  bool operator==(const Offsets &) const = default;
  Offsets operator+(const Offsets &other) const;
  Offsets operator-() const;

  /// The smallest set that holds both.
  Offsets join(const Offsets &other) const;
  /// Whether a member lies in [from, to].
  bool meets(int64_t from, int64_t to) const;
  /// Drops the members outside [from, to]; one must be inside.
  Offsets within(int64_t from, int64_t to) const;
};

/// Whether `leftSize` bytes at one of `left` can overlap `rightSize` bytes at
/// one of `right`.
bool mayOverlap(const Offsets &left, int64_t leftSize, const Offsets &right,
                int64_t rightSize);

} // namespace mlir::ad

#endif // AD_DIALECT_OFFSETS_H
