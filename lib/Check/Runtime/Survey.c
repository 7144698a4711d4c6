// Finding the floats behind pointer arguments, by watching the function run.

#include "State.h"

#include <sys/mman.h>

/// What is known of an address.
typedef struct {
  const char *address;
  /// As a pointer: the distance to its shadow, or zero if it has none.
  intptr_t toShadow;
  /// The argument that it comes from, and that argument if it points there too.
  const char *origin;
  int argument;
  bool isPointer;
  /// As a place: whether it has been accessed, and its float if it has one.
  bool wasAccessed;
  Cell *cell;
} Entry;

enum { TableSize = 1 << 24 };
static Entry *table;
static long entries;

static bool isBusy;

static bool lock(void) {
  bool surveys = check->step == StepSurvey;
  while (surveys && __atomic_test_and_set(&isBusy, __ATOMIC_ACQUIRE))
    continue;
  return surveys;
}

static void unlock(const bool *holds) {
  if (*holds)
    __atomic_clear(&isBusy, __ATOMIC_RELEASE);
}

/// The function may have parallel loops.
#define LOCK_FOR_SCOPE                                                         \
  __attribute__((cleanup(unlock), unused)) const bool holds = lock()

static Entry *findEntry(const char *address, bool adds) {
  if (!table)
    table = mmap(NULL, TableSize * sizeof *table, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (table == MAP_FAILED || entries > TableSize / 2)
    giveUp("it uses too much memory", "");
  // Neighbours stay together, so that few pages of the table are touched.
  uintptr_t bits = (uintptr_t)address;
  uintptr_t slot =
      ((bits >> 12) * 0x9e3779b97f4a7c15 >> 40) + (bits & 4095) / 4;
  while (table[slot % TableSize].address &&
         table[slot % TableSize].address != address)
    slot += 1031;
  Entry *entry = &table[slot % TableSize];
  if (adds && !entry->address) {
    entry->address = address;
    ++entries;
  }
  return entry;
}

/// What is known of a pointer that has a shadow; null for any other.
static const Entry *findShadowed(const char *pointer) {
  if (check->step != StepSurvey)
    return NULL;
  const Entry *entry = findEntry(pointer, false);
  return entry->toShadow ? entry : NULL;
}

static void addPointer(const char *pointer, intptr_t toShadow, int argument,
                       const char *origin) {
  if (!pointer)
    return;
  Entry *entry = findEntry(pointer, true);
  if (entry->isPointer)
    return;
  entry->isPointer = true;
  entry->toShadow = toShadow;
  entry->argument = argument;
  entry->origin = origin;
}

static intptr_t distance(const char *primal, const char *shadow) {
  return shadow ? (intptr_t)((uintptr_t)shadow - (uintptr_t)primal) : 0;
}

/// Gives a pointer argument back, so that the optimiser cannot fold what it
/// points to. A constant one is its own shadow.
const char *pointer(int argument, const char *primal, const char *shadow) {
  if (primal && !shadow && check->flags & CheckOwnSeeds)
    giveUp("its first half is given no shadows", "");
  if (check->step == StepSurvey)
    addPointer(primal, distance(primal, shadow), argument, primal);
  const char *volatile hidden = primal;
  return hidden;
}

/// `result` is `base` plus an offset.
void derive(const char *base, const char *result) {
  LOCK_FOR_SCOPE;
  const Entry *from = findShadowed(base);
  if (from)
    addPointer(result, from->toShadow, from->argument, from->origin);
}

/// `address` is of a variable, even if an argument happens to end there.
void forget(const char *address) {
  LOCK_FOR_SCOPE;
  if (findShadowed(address) && findShadowed(address)->origin != address)
    findEntry(address, false)->toShadow = 0;
}

static void followPointer(const Entry *base, const char *address) {
  const char *primal, *shadow;
  __builtin_memcpy((void *)&primal, address, sizeof primal);
  __builtin_memcpy((void *)&shadow, address + base->toShadow, sizeof shadow);
  if ((uintptr_t)primal - 0x10000 < 1UL << 47 &&
      (uintptr_t)shadow - 0x10000 < 1UL << 47)
    addPointer(primal, distance(primal, shadow), base->argument, NULL);
}

static void touch(const Entry *base, char *address, int kind, bool isGuess,
                  bool writes) {
  Entry *place = findEntry(address, true);
  if (place->cell && place->cell->isGuess && !isGuess)
    place->cell->kind = kind, place->cell->isGuess = false;
  if (place->wasAccessed)
    return;
  place->wasAccessed = true;
  if (!writes &&
      (kind == KindPointer || (isGuess && !((uintptr_t)address % 8))))
    followPointer(base, address);
  if (kind == KindPointer)
    return;
  Cell *cell = place->cell = addCell(base->argument);
  *cell = (Cell){.primal = address,
                 .shadow = address + base->toShadow,
                 .index = base->origin ? (address - base->origin) /
                                             (kind == KindExtended ? 16 : kind)
                                       : -1,
                 .argument = base->argument,
                 .kind = kind,
                 .isInput = !writes,
                 .isOutput = true,
                 .isGuess = isGuess};
}

/// The function reads or writes `bytes` at `address`, an offset from `base`.
void accessBytes(const char *base, char *address, long bytes, int kind,
                 int writes) {
  LOCK_FOR_SCOPE;
  const Entry *from = findShadowed(base);
  if (!from)
    return;
  bool isGuess = kind == KindUntyped;
  if (isGuess)
    kind = check->flags & CheckOnlySingle ? 4 : 8;
  int size = kind == KindPointer ? 8 : kind == KindExtended ? 16 : kind;
  for (long offset = 0; offset + size <= bytes; offset += size)
    touch(from, address + offset, kind, isGuess, writes);
}

/// BLAS uses `count` runs of `length` floats, which start `stride` apart.
void strided(char *base, long count, long length, long stride, int kind) {
  for (long i = 0; i < count; ++i)
    accessBytes(base, base + i * (stride < 0 ? -stride : stride) * kind,
                length * kind, kind, false);
}

/// The function hands `address` to something that cannot be watched.
void escape(const char *address, const char *name) {
  LOCK_FOR_SCOPE;
  if (findShadowed(address))
    giveUp("memory with a shadow goes out of sight in ", name);
}
