// Emits code for tangents whose width only the run can tell; see
// `ad.word.cast`.

#ifndef AD_CONVERSION_LOWERING_WORDS_H
#define AD_CONVERSION_LOWERING_WORDS_H

#include "Emitter.h"
#include "Runtime.h"

namespace mlir::ad {

class Words {
public:
  /// Two i64.
  struct Word {
    Value bits, width;
  };
  /// Eight bytes of a shadow. Only if it is `tagged` does its width matter.
  struct Place {
    Value address;
    bool mixed, tagged;
  };

  Words(Emitter &b, Runtime &runtime) : b(b), runtime(runtime) {}

  Word open(Value word);
  Value close(Word word);
  Value cast(Value input, Type type, bool checked);
  Word add(Word left, Word right);

  Word load(Place place);
  void store(Word word, Place place);
  void accumulate(Word word, Place place);
  /// Notes that floats of `type` are at `address`. If `evicts`, an address that
  /// their words still hold is cleared.
  void claim(Value address, Type type, bool evicts);
  Value isAddress(Value bits);
  void forget();

private:
  Value call(StringRef helper, ValueRange operands);
  Value integer(Value address);
  Value isZero(Value value);
  Value holdsAddress(Word word);
  Word read(Place place);

  Emitter &b;
  Runtime &runtime;
};

/// Makes lowered words fit for an outer request.
void separateWordPairs(ModuleOp module);

} // namespace mlir::ad

#endif // AD_CONVERSION_LOWERING_WORDS_H
