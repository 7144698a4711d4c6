// The bytes that a checkpointed loop reads and writes, as it is seen to touch
// them, and copies of those bytes.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void *__ad_allocate(uint64_t bytes);

typedef struct {
  char *data;
  uint64_t size, capacity;
} Buffer;

/// Gives `bytes` more bytes at the end.
static void *extend(Buffer *buffer, uint64_t bytes) {
  if (buffer->size + bytes > buffer->capacity) {
    buffer->capacity = (2 * buffer->size) + bytes;
    char *larger = __ad_allocate(buffer->capacity);
    if (buffer->size)
      memcpy(larger, buffer->data, buffer->size);
    free(buffer->data);
    buffer->data = larger;
  }
  buffer->size += bytes;
  return buffer->data + buffer->size - bytes;
}

typedef struct {
  char *start;
  uint64_t bytes;
} Run;

/// Runs of memory in the order that they were added, so a copy that was made
/// earlier holds a prefix of them.
typedef struct {
  Buffer runs;
  uint64_t bytes;
} Region;

static Run *firstRun(const Region *region) { return (Run *)region->runs.data; }

static uint64_t countRuns(const Region *region) {
  return region->runs.size / sizeof(Run);
}

/// With `copy`, also appends the present content there.
static void addRun(Region *region, Buffer *copy, Run run) {
  Run *last = countRuns(region) ? firstRun(region) + countRuns(region) - 1 : 0;
  if (last && last->start + last->bytes == run.start)
    last->bytes += run.bytes;
  else
    *(Run *)extend(&region->runs, sizeof(Run)) = run;
  region->bytes += run.bytes;
  if (copy)
    memcpy(extend(copy, run.bytes), run.start, run.bytes);
}

static void save(const Region *region, Buffer *copy) {
  copy->size = 0;
  char *to = extend(copy, region->bytes);
  for (uint64_t i = 0; i < countRuns(region); ++i) {
    Run run = firstRun(region)[i];
    to = (char *)memcpy(to, run.start, run.bytes) + run.bytes;
  }
}

/// Puts back the bytes of `copy` from `from` on. Memory that is only read may
/// be write-protected or shared, so with `ifChanged` it is compared first.
static void restore(const Region *region, const Buffer *copy, uint64_t from,
                    int ifChanged) {
  for (uint64_t i = 0, at = 0; at < copy->size; ++i) {
    Run run = firstRun(region)[i];
    uint64_t low = at < from ? from : at;
    uint64_t high = at + run.bytes < copy->size ? at + run.bytes : copy->size;
    char *target = run.start + (low - at);
    if (low < high &&
        !(ifChanged && !memcmp(target, copy->data + low, high - low)))
      for (uint64_t step = ifChanged ? 1 : high - low; low < high;
           low += step, target += step)
        if (!ifChanged || *target != copy->data[low])
          memcpy(target, copy->data + low, step);
    at += run.bytes;
  }
}

enum { PageBytes = 4096, PageWords = PageBytes / 64, RecentRuns = 64 };

/// A bit per byte: whether it has been read, and whether written.
typedef struct {
  uintptr_t number;
  uint64_t bits[2][PageWords];
  /// How many of each are set.
  uint32_t counts[2];
} Page;

typedef struct {
  /// An open hash table, whose size is a power of two.
  Page **pages;
  uint64_t pageCount, tableSize;
  /// Runs that need no second look, for reads and for writes.
  Run recent[2][RecentRuns];
  /// What is read, what is written, and what is both: the state.
  Region touched[2], state;
  /// What was there when the bytes joined the first and the last of those. Up
  /// to then, either that was their content or nothing read it.
  Buffer firstRead, firstState;
} Watched;

static uint64_t hash(uint64_t key) { return key * 0x9E3779B97F4A7C15 >> 32; }

static Page **findPage(const Watched *watched, uintptr_t number) {
  for (uint64_t i = hash(number);; ++i) {
    Page **slot = watched->pages + (i & (watched->tableSize - 1));
    if (!*slot || (*slot)->number == number)
      return slot;
  }
}

static void *allocateZeroed(uint64_t bytes) {
  return memset(__ad_allocate(bytes), 0, bytes);
}

static Page *getPage(Watched *watched, uintptr_t number) {
  if (2 * watched->pageCount >= watched->tableSize) {
    Page **old = watched->pages;
    uint64_t size = watched->tableSize;
    watched->tableSize = size ? 2 * size : 64;
    watched->pages =
        (Page **)allocateZeroed(watched->tableSize * sizeof(Page *));
    for (uint64_t i = 0; i < size; ++i)
      if (old[i])
        *findPage(watched, old[i]->number) = old[i];
    free((void *)old);
  }
  Page **slot = findPage(watched, number);
  if (!*slot) {
    *slot = allocateZeroed(sizeof(Page));
    (*slot)->number = number;
    ++watched->pageCount;
  }
  return *slot;
}

/// Adds the bytes after `base` whose bits are set.
static void addBits(Region *region, Buffer *copy, char *base, uint64_t bits) {
  while (bits) {
    uint64_t rest = bits & (bits + (bits & -bits));
    addRun(
        region, copy,
        (Run){base + __builtin_ctzll(bits), __builtin_popcountll(bits ^ rest)});
    bits = rest;
  }
}

/// Notes a read or a write that is about to happen.
static __attribute__((noinline)) void watch(Watched *watched, Run run,
                                            int writes) {
  char *at = run.start, *end = run.start + run.bytes;
  while (at < end) {
    Page *page = getPage(watched, (uintptr_t)at / PageBytes);
    char *pageEnd = at + (PageBytes - ((uintptr_t)at % PageBytes));
    for (; at < end && at < pageEnd && page->counts[writes] < PageBytes;) {
      uint64_t skipped = (uintptr_t)at % 64,
               word = (uintptr_t)at % PageBytes / 64;
      char *base = at - skipped;
      uint64_t wanted = ~0ULL << skipped;
      if (end - base < 64)
        wanted &= ~(~0ULL << (end - base));
      uint64_t fresh = wanted & ~page->bits[writes][word];
      page->bits[writes][word] |= fresh;
      page->counts[writes] += __builtin_popcountll(fresh);
      addBits(&watched->touched[writes], writes ? 0 : &watched->firstRead, base,
              fresh);
      addBits(&watched->state, &watched->firstState, base,
              fresh & page->bits[!writes][word]);
      at = base + 64;
    }
    at = pageEnd;
  }
}

static void forgetPages(Watched *watched) {
  for (uint64_t i = 0; i < watched->tableSize; ++i)
    free(watched->pages[i]);
  free((void *)watched->pages);
  watched->pages = 0;
  watched->tableSize = watched->pageCount = 0;
}
