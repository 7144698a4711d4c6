// Locks and claims. They need no thread library, so they serve any.

#include "Layout.h"

int sched_yield(void);

// One copy of each serves all the files of a program.
#define HELPER __attribute__((weak, visibility("hidden"), nothrow))
#define SHARED __attribute__((weak, visibility("hidden"), aligned(64)))
#define INLINE static inline __attribute__((always_inline))

/// Spins briefly, then lets the thread that is waited for have the core.
INLINE void backOff(int *tries) {
  if (++*tries > 256) {
    *tries = 256;
    sched_yield();
  }
}

INLINE void take(int *lock) {
  int tries = 0;
  while (__atomic_load_n(lock, __ATOMIC_RELAXED) ||
         __atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
    backOff(&tries);
}

INLINE void drop(int *lock) { __atomic_store_n(lock, 0, __ATOMIC_RELEASE); }

SHARED int __ad_atomic_lock, __ad_storage_lock, __ad_claims_lock;

HELPER void __ad_lock(void) { take(&__ad_atomic_lock); }
HELPER void __ad_unlock(void) { drop(&__ad_atomic_lock); }
HELPER void __ad_lock_storage(void) { take(&__ad_storage_lock); }
HELPER void __ad_unlock_storage(void) { drop(&__ad_storage_lock); }

HELPER void __ad_spin(const long *counter, long value) {
  int tries = 0;
  while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) != value)
    backOff(&tries);
}

/// The claims that are held or waited for, oldest first, and a count of those
/// released.
SHARED struct ADClaim *__ad_claims;
SHARED long __ad_releases;

INLINE int overlap(long low, long high, long otherLow, long otherHigh) {
  return low < otherHigh && otherLow < high;
}

INLINE int conflict(const struct ADClaim *left, const struct ADClaim *right) {
  for (long i = 0; i < left->count; ++i)
    for (long j = 0; left->spans[i].isClaimed && j < right->count; ++j)
      if (right->spans[j].isClaimed &&
          overlap(left->spans[i].low, left->spans[i].high, right->spans[j].low,
                  right->spans[j].high))
        return 1;
  return 0;
}

/// Waits for the older claims that overlap. A thread holds one claim at a time,
/// so none can wait in a circle.
HELPER void __ad_acquire(struct ADClaim *claim) {
  take(&__ad_claims_lock);
  struct ADClaim **last = &__ad_claims;
  while (*last)
    last = &(*last)->next;
  claim->next = 0;
  *last = claim;
  for (struct ADClaim *older = __ad_claims; older != claim;) {
    if (!conflict(older, claim)) {
      older = older->next;
      continue;
    }
    long seen = __atomic_load_n(&__ad_releases, __ATOMIC_RELAXED);
    drop(&__ad_claims_lock);
    int tries = 0;
    while (__atomic_load_n(&__ad_releases, __ATOMIC_RELAXED) == seen)
      backOff(&tries);
    take(&__ad_claims_lock);
    older = __ad_claims;
  }
  drop(&__ad_claims_lock);
}

HELPER void __ad_release(struct ADClaim *claim) {
  take(&__ad_claims_lock);
  struct ADClaim **link = &__ad_claims;
  while (*link != claim)
    link = &(*link)->next;
  *link = claim->next;
  __atomic_store_n(&__ad_releases,
                   __atomic_load_n(&__ad_releases, __ATOMIC_RELAXED) + 1,
                   __ATOMIC_RELAXED);
  drop(&__ad_claims_lock);
}

HELPER void __ad_claim(struct ADSingleClaim *single, long low, long high) {
  single->span.low = low;
  single->span.high = high;
  single->span.isClaimed = 1;
  single->claim.spans = &single->span;
  single->claim.count = 1;
  __ad_acquire(&single->claim);
}
