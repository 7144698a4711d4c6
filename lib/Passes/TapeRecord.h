// How values lie in tape storage.

#ifndef AD_LIB_PASSES_TAPERECORD_H
#define AD_LIB_PASSES_TAPERECORD_H

#include "mlir/IR/Builders.h"

namespace mlir::ad {

/// The bytes that a value of the type takes; zero if it cannot be stored.
int64_t sizeOnTape(Type type, Operation *scope);

/// A fixed list of values at one address.
class TapeRecord {
public:
  /// Fails, with an error at `scope`, on a type that cannot be stored.
  static FailureOr<TapeRecord> get(TypeRange types, Operation *scope);

  /// Storage for `count` records, or for one if that is null.
  Value allocate(ImplicitLocOpBuilder &b, Value tape, Value count = {}) const;
  /// The address of record `index` of such an array.
  Value element(ImplicitLocOpBuilder &b, Value array, Value index) const;
  /// A tensor is copied to a buffer that `tape` owns.
  void store(ImplicitLocOpBuilder &b, Value tape, Value value, Value record,
             unsigned field) const;
  Value load(ImplicitLocOpBuilder &b, Value record, unsigned field) const;
  /// Allocates a record and fills it.
  Value pack(ImplicitLocOpBuilder &b, Value tape, ValueRange values) const;
  /// The distance between records that are allocated one after the other.
  int64_t spacing() const { return (size + 7) / 8 * 8; }

private:
  Value address(ImplicitLocOpBuilder &b, Value record, unsigned field) const;

  SmallVector<Type> types;
  SmallVector<int64_t> offsets;
  int64_t size = 0;
};

/// Unit, on a load or store of a record, until alias facts replace it.
inline constexpr StringLiteral tapeAccessMark = "ad.tape_access";

} // namespace mlir::ad

#endif // AD_LIB_PASSES_TAPERECORD_H
