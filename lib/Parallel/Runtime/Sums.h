// Chooses, as a loop nest runs, where its sums into shared memory go.
//
// Generated code asks `__ad_nest_enter` and `__ad_nest_leave` in turn, each
// time with the spans of the iterations [from, to). The first rounds run no
// iteration and only look at spans. A span that the first and the last
// iteration share gets a private buffer. One that moves with the loop is
// claimed strip by strip, so threads that are far apart add directly.

#include "Waiting.h"

void *calloc(unsigned long count, unsigned long size);
void free(void *memory);

enum { LookAtAll, LookAtFirst, LookAtLast, Run };
enum {
  /// Less work than this is not worth a plan.
  SmallWork = 512,
  WorkPerStrip = 4096,
  FewestStrips = 4,
  MostStrips = 32,
  /// A buffer has at most this many elements per sum.
  Sparsity = 4,
  /// Where addresses depend on data, it takes this many sums per element.
  Reuse = 2,
  FewestMisses = 64,
  /// Threads add their buffers in pieces, one behind the other.
  PieceBytes = 16384,
};

// An element that is zero is not touched: it may be another thread's own, or
// lie outside the array.
#define ADD_NONZERO(Float)                                                     \
  for (long i = 0; i < bytes / (long)sizeof(Float); ++i) {                     \
    Float term = ((const Float *)buffer)[i], *sum = (Float *)target + i;       \
    if (term != 0 && isAtomic)                                                 \
      __atomic_fetch_add(sum, term, __ATOMIC_RELAXED);                         \
    else if (term != 0)                                                        \
      *sum += term;                                                            \
  }

HELPER void __ad_add_block(char *target, const char *buffer, long bytes,
                           long unit, long isAtomic) {
  if (unit == sizeof(float))
    ADD_NONZERO(float)
  else
    ADD_NONZERO(double)
}

HELPER void __ad_nest_begin(struct ADNest *nest, long begin, long end,
                            long spans, long isAtomic) {
  nest->from = nest->begin = begin;
  nest->to = nest->end = end;
  nest->stage = LookAtAll;
  nest->isAtomic = isAtomic;
  nest->holdsClaim = 0;
  nest->claim.spans = (struct ADSpan *)(nest + 1);
  nest->claim.count = spans;
  for (long i = 0; i < spans; ++i) {
    struct ADSpan *span = &nest->claim.spans[i];
    span->base = span->buffer = 0;
    span->origin = span->bytes = span->misses = 0;
  }
}

#define EACH_SPAN(span, nest)                                                  \
  for (struct ADSpan *span = (nest)->claim.spans;                              \
       span != (nest)->claim.spans + (nest)->claim.count; ++span)

/// Notes in `bytes` the spans that a buffer could stand in for.
INLINE int findCandidates(struct ADNest *nest) {
  int found = 0;
  EACH_SPAN(span, nest) {
    long bytes = span->high - span->low;
    int suits = span->unit > 0 && bytes > 0 &&
                (double)bytes <= nest->work * (double)(Sparsity * span->unit);
    // The nest must not read what it has put aside.
    EACH_SPAN(other, nest) {
      if (other->unit == ADPlainAccess &&
          overlap(span->low, span->high, other->low, other->high))
        suits = 0;
    }
    span->origin = span->low;
    span->bytes = suits ? bytes : 0;
    found |= suits;
  }
  return found;
}

INLINE long stripLength(const struct ADNest *nest) {
  double wanted = nest->work / WorkPerStrip;
  long strips = wanted < FewestStrips ? FewestStrips
                : wanted < MostStrips ? (long)wanted
                                      : MostStrips;
  return (nest->end - nest->begin + strips - 1) / strips;
}

INLINE void wantStrip(struct ADNest *nest, long from, long length) {
  nest->from = from;
  nest->to = length < nest->end - from ? from + length : nest->end;
}

INLINE void startRunning(struct ADNest *nest) {
  int needsClaims = 0;
  EACH_SPAN(span, nest) {
    needsClaims |= span->unit != ADPlainAccess && !span->buffer;
  }
  if (nest->isAtomic || !needsClaims)
    nest->strip = nest->end - nest->begin;
  nest->stage = Run;
  wantStrip(nest, nest->begin, nest->strip);
}

INLINE void look(struct ADNest *nest) {
  if (nest->stage == LookAtAll) {
    nest->strip = stripLength(nest);
    if (!findCandidates(nest))
      return startRunning(nest);
    nest->stage = LookAtFirst;
    return wantStrip(nest, nest->begin, 1);
  }
  if (nest->stage == LookAtFirst) {
    EACH_SPAN(span, nest) {
      span->firstLow = span->low;
      span->firstHigh = span->high;
    }
    nest->stage = LookAtLast;
    return wantStrip(nest, nest->end - 1, 1);
  }
  EACH_SPAN(span, nest) {
    // A triangle has an iteration with nothing to do at one end.
    int stays = span->high <= span->low || span->firstHigh <= span->firstLow ||
                overlap(span->low, span->high, span->firstLow, span->firstHigh);
    if (span->bytes && stays)
      span->base = span->buffer = calloc(span->bytes, 1);
  }
  startRunning(nest);
}

/// Returns the end of the iterations to run now.
HELPER long __ad_nest_enter(struct ADNest *nest) {
  long from = nest->from;
  if (nest->stage == LookAtAll &&
      (nest->work < SmallWork || nest->to <= nest->from)) {
    nest->stage = Run;
    nest->strip = 0;
  } else if (nest->stage != Run) {
    look(nest);
    return from;
  }
  EACH_SPAN(span, nest) {
    span->isClaimed =
        span->unit != ADPlainAccess && !span->buffer && !nest->isAtomic;
    if (span->isClaimed) {
      span->origin = span->low;
      span->base = (char *)span->low; // NOLINT(performance-no-int-to-ptr)
      nest->holdsClaim = from < nest->to;
    }
  }
  if (nest->holdsClaim)
    __ad_acquire(&nest->claim);
  long to = nest->to;
  wantStrip(nest, to, nest->strip);
  return to;
}

INLINE char *shared(const struct ADSpan *span, long offset) {
  return (char *)(span->origin + offset); // NOLINT(performance-no-int-to-ptr)
}

INLINE void addBuffer(const struct ADNest *nest, const struct ADSpan *span) {
  for (long done = 0; done < span->bytes; done += PieceBytes) {
    long left = span->bytes - done;
    long bytes = left < PieceBytes ? left : PieceBytes;
    struct ADSingleClaim single;
    if (!nest->isAtomic)
      __ad_claim(&single, span->origin + done, span->origin + done + bytes);
    __ad_add_block(shared(span, done), span->buffer + done, bytes, span->unit,
                   nest->isAtomic);
    if (!nest->isAtomic)
      __ad_release(&single.claim);
  }
}

/// Notes an atomic sum of a span whose addresses depend on data. Once those
/// come back to the same elements, a buffer takes the range that they have
/// covered.
HELPER void __ad_nest_miss(struct ADNest *nest, long index, long address,
                           long unit) {
  struct ADSpan *span = &nest->claim.spans[index];
  if (address & (unit - 1))
    return;
  int isFirst = span->misses++ == 0 && !span->buffer;
  if (isFirst || address < span->low)
    span->low = address;
  if (isFirst || address + unit > span->high)
    span->high = address + unit;
  long bytes = span->high - span->low;
  if (span->misses < FewestMisses || span->misses * unit < Reuse * bytes)
    return;
  span->unit = unit;
  addBuffer(nest, span);
  free(span->buffer);
  span->base = span->buffer = calloc(bytes, 1);
  span->origin = span->low;
  span->bytes = span->buffer ? bytes : 0;
  span->misses = 0;
}

/// Returns whether there is another round.
HELPER long __ad_nest_leave(struct ADNest *nest) {
  if (nest->holdsClaim)
    __ad_release(&nest->claim);
  nest->holdsClaim = 0;
  if (nest->from < nest->end)
    return 1;
  EACH_SPAN(span, nest) {
    if (span->buffer) {
      addBuffer(nest, span);
      free(span->buffer);
    }
  }
  return 0;
}

/// Adds what the buffers hold for some bytes that the nest is about to read or
/// write. No other thread adds to those, or the primal would have had a race.
HELPER void __ad_nest_drain(struct ADNest *nest, long address, long bytes) {
  EACH_SPAN(span, nest) {
    long from = address - span->origin, to = from + bytes;
    if (!span->buffer || !overlap(from, to, 0, span->bytes))
      continue;
    from = from < 0 ? 0 : from & -span->unit;
    to = to > span->bytes ? span->bytes : (to + span->unit - 1) & -span->unit;
    __ad_add_block(shared(span, from), span->buffer + from, to - from,
                   span->unit, 0);
    __builtin_memset(span->buffer + from, 0, to - from);
  }
}
