// The records that generated code shares with its helpers. Every field is a
// word.

#ifndef AD_LIB_PARALLEL_RUNTIME_LAYOUT_H
#define AD_LIB_PARALLEL_RUNTIME_LAYOUT_H

// NOLINTBEGIN(performance-enum-size): this is C too.
/// Values of `ADSpan::unit` that are no size.
enum { ADNoBuffer = 0, ADPlainAccess = -1 };
// NOLINTEND(performance-enum-size)

/// The addresses that some accesses of a loop nest may touch.
struct ADSpan {
  // Generated code writes these.
  long low, high;
  /// The size of the floats that are added, if a buffer may take them.
  long unit;
  // It reads these: what is added to the address `a` goes to
  // `base + (a - origin)`. A null base asks for an atomic sum.
  char *base;
  long origin;

  char *buffer;
  long bytes, firstLow, firstHigh, isClaimed, misses;
};

/// The sole right to add to some spans, or a request for it.
struct ADClaim {
  struct ADClaim *next;
  struct ADSpan *spans;
  long count;
};

/// A claim on one span.
struct ADSingleClaim {
  struct ADClaim claim;
  struct ADSpan span;
};

/// One run of a loop nest. Its spans follow it.
struct ADNest {
  /// The iterations whose spans are wanted next.
  long from, to;
  /// About how many sums those iterations make.
  double work;

  struct ADClaim claim;
  long begin, end, strip, stage, isAtomic, holdsClaim;
};

/// The header of a tape, as in Lowering/Runtime.mlir, and what a thread's own
/// tape adds to it.
struct ADTape {
  struct ADTape *root;
  char *cursor, *end;
  void *chunks, **deferred;
  long earlier;
  /// 0 or 1 in a root. In a thread's tape, the function that gives it storage.
  unsigned long supplier;
};

#endif // AD_LIB_PARALLEL_RUNTIME_LAYOUT_H
