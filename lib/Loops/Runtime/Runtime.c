// The schedule of a checkpointed loop. Its first run takes snapshots at even
// distances, since it may not know how long it will be. The reverse sweep then
// takes each stretch between two of them by the binomial scheme of Griewank and
// Walther, down to leaves of a few iterations, which it tapes.

#include "Watched.h"

#define HELPER __attribute__((weak, visibility("hidden"), nothrow))

void *__ad_tape_create(void);
void __ad_tape_release(void *tape);
uint64_t __ad_tape_used(void *tape);

enum {
  /// Fewer snapshots than this would make the time grow too fast.
  LeastSnapshots = 3,
  MostEvenSnapshots = 1024,
  LeastDistance = 16,
  /// The tape of a leaf should stay in the cache, yet outweigh a snapshot.
  LeastLeafBytes = 256 << 10,
  LeafBytesPerState = 16,
  /// Until an iteration says otherwise.
  DefaultBudget = 256 << 20,
};

typedef struct {
  uint64_t position;
  Buffer copy;
} Snapshot;

typedef struct {
  /// The next iterations to run. Generated code reads these, and `tape`.
  uint64_t first, count;
  void *tape;

  Watched watched;
  uint64_t budget;
  /// The first `held` are in use. The others keep their storage.
  Buffer snapshots;
  uint64_t held, distance;
  /// The results of the ops that do not run again. `logged` is part of the
  /// state.
  Buffer log;
  uint64_t logged;

  /// The iterations from `end` on are reversed. A leaf has `leaf` of them.
  uint64_t end, leaf;
  /// Whether memory stands where the last order has left it.
  int hasAdvanced;
  uint64_t tapeAtStart;
  /// What the reverse sweep has found in memory, and has to leave there.
  Buffer found[2];
} Loop;

static uint64_t min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t max(uint64_t a, uint64_t b) { return a > b ? a : b; }

static Snapshot *snapshotAt(const Loop *loop, uint64_t index) {
  return (Snapshot *)loop->snapshots.data + index;
}

static uint64_t leafBytes(const Loop *loop) {
  return min(
      loop->budget / 4,
      max(LeastLeafBytes, LeafBytesPerState * loop->watched.state.bytes));
}

/// The snapshots that fit beside a leaf and the first and final copies.
static uint64_t capacity(const Loop *loop) {
  const Watched *watched = &loop->watched;
  uint64_t fixed = (2 * leafBytes(loop)) + (2 * watched->touched[0].bytes) +
                   watched->touched[1].bytes + watched->state.bytes;
  uint64_t each = watched->state.bytes + sizeof(Snapshot);
  return max(LeastSnapshots, (loop->budget - min(loop->budget, fixed)) / each);
}

static void takeSnapshot(Loop *loop, uint64_t position) {
  if (loop->held == loop->snapshots.size / sizeof(Snapshot))
    *(Snapshot *)extend(&loop->snapshots, sizeof(Snapshot)) = (Snapshot){0};
  Snapshot *snapshot = snapshotAt(loop, loop->held++);
  snapshot->position = position;
  save(&loop->watched.state, &snapshot->copy);
}

HELPER void __ad_loop_watch(Loop *loop, char *start, uint64_t bytes,
                            uint64_t writes) {
  Run *recent =
      &loop->watched.recent[writes][hash((uintptr_t)start) % RecentRuns];
  if (recent->start == start && recent->bytes >= bytes)
    return;
  *recent = (Run){start, bytes};
  watch(&loop->watched, *recent, (int)writes);
}

/// `carried` is the record of the loop's own values.
HELPER Loop *__ad_loop_begin(char *carried, uint64_t bytes) {
  Loop *loop = allocateZeroed(sizeof(Loop));
  loop->tape = __ad_tape_create();
  loop->budget = DefaultBudget;
  loop->distance = LeastDistance;
  for (int writes = 0; writes < 2; ++writes) {
    watch(&loop->watched, (Run){carried, bytes}, writes);
    watch(&loop->watched, (Run){(char *)&loop->logged, 8}, writes);
  }
  return loop;
}

HELPER void __ad_loop_budget(Loop *loop, int64_t bytes) {
  loop->budget = bytes < 0 ? 0 : bytes;
}

/// The place of the next entry of the log, in the first run and in any other.
HELPER void *__ad_loop_entry(Loop *loop, uint64_t bytes) {
  if (loop->logged == loop->log.size)
    extend(&loop->log, bytes);
  loop->logged += bytes;
  return loop->log.data + loop->logged - bytes;
}

static void dropEveryOther(Loop *loop) {
  uint64_t kept = 0;
  loop->distance *= 2;
  for (uint64_t i = 0; i < loop->held; ++i)
    if (snapshotAt(loop, i)->position % loop->distance == 0) {
      Snapshot spare = *snapshotAt(loop, kept);
      *snapshotAt(loop, kept++) = *snapshotAt(loop, i);
      *snapshotAt(loop, i) = spare;
    }
  loop->held = kept;
}

/// Gives the iterations that the first run should do next. `total` is zero if
/// it is not known.
HELPER uint64_t __ad_loop_pause(Loop *loop, uint64_t position, uint64_t total) {
  // One iteration shows the budget, and the size of the state.
  if (position == 0)
    return 1;
  uint64_t most = min(MostEvenSnapshots, capacity(loop) / 2);
  if (position == 1)
    loop->distance = max(loop->distance, (total / (most + 1)) + 1);
  while (position % loop->distance == 0 && loop->held >= most)
    dropEveryOther(loop);
  if (position % loop->distance == 0)
    takeSnapshot(loop, position);
  return loop->distance - (position % loop->distance);
}

/// Starts the reverse sweep of a loop that has run `total` times.
HELPER void __ad_loop_turn(Loop *loop, uint64_t total) {
  Watched *watched = &loop->watched;
  forgetPages(watched);
  for (int writes = 0; writes < 2; ++writes)
    save(&watched->touched[writes], &loop->found[writes]);
  restore(&watched->touched[0], &watched->firstRead, 0, 1);
  loop->end = total;
  loop->leaf = 1;
  loop->count = 0;
}

/// The leaves that `snapshots` can reverse if none runs more than `runs` times.
static uint64_t reach(uint64_t snapshots, int64_t runs) {
  double leaves = runs >= 0;
  for (int64_t i = 1; i <= runs && leaves < 0x1p62; ++i)
    leaves = leaves * (double)(snapshots + i) / (double)i;
  return leaves < 0x1p62 ? (uint64_t)leaves : 1ULL << 62;
}

/// How many of `leaves` to pass before the next of `snapshots` is taken.
static uint64_t chooseSplit(uint64_t leaves, uint64_t snapshots) {
  if (snapshots == 1)
    return leaves - 1;
  int64_t runs = 1;
  while (reach(snapshots, runs) < leaves)
    ++runs;
  uint64_t right = min(leaves - 1, reach(snapshots - 1, runs));
  return max(leaves - right, reach(snapshots, runs - 2));
}

static uint64_t goBack(Loop *loop) {
  Watched *watched = &loop->watched;
  while (loop->held && snapshotAt(loop, loop->held - 1)->position >= loop->end)
    --loop->held;
  Snapshot last =
      loop->held ? *snapshotAt(loop, loop->held - 1) : (Snapshot){0};
  restore(&watched->state, &last.copy, 0, 0);
  restore(&watched->state, &watched->firstState, last.copy.size, 0);
  return last.position;
}

enum Order { Finish, Advance, Reverse };

/// Sets `first` and `count`, and says what to do with these iterations.
HELPER uint64_t __ad_loop_next(Loop *loop) {
  if (loop->end == 0) {
    restore(&loop->watched.touched[1], &loop->found[1], 0, 0);
    restore(&loop->watched.touched[0], &loop->found[0], 0, 1);
    return Finish;
  }
  uint64_t at = loop->hasAdvanced ? loop->first + loop->count : goBack(loop);
  uint64_t leaves = (loop->end - at + loop->leaf - 1) / loop->leaf;
  if (loop->hasAdvanced && leaves > 1)
    takeSnapshot(loop, at);
  loop->first = at;
  loop->hasAdvanced = leaves > 1;
  if (leaves > 1) {
    uint64_t unused = capacity(loop) - min(capacity(loop), loop->held);
    loop->count = loop->leaf * chooseSplit(leaves, unused + 1);
    return Advance;
  }
  loop->count = loop->end - at;
  loop->end = at;
  loop->tapeAtStart = __ad_tape_used(loop->tape);
  return Reverse;
}

/// Learns the length of the next leaves from the one that is on the tape.
HELPER void __ad_loop_measure(Loop *loop) {
  uint64_t bytes = __ad_tape_used(loop->tape) - loop->tapeAtStart;
  uint64_t fitting = leafBytes(loop) / ((bytes / loop->count) + 1);
  loop->leaf = max(1, min(fitting, 4 * loop->leaf));
}

/// Frees all but `loop` itself, and may be called again.
HELPER void __ad_loop_empty(Loop *loop) {
  Watched *watched = &loop->watched;
  forgetPages(watched);
  for (uint64_t i = 0; i < loop->snapshots.size / sizeof(Snapshot); ++i)
    free(snapshotAt(loop, i)->copy.data);
  Buffer *buffers[] = {&watched->touched[0].runs,
                       &watched->touched[1].runs,
                       &watched->state.runs,
                       &watched->firstRead,
                       &watched->firstState,
                       &loop->snapshots,
                       &loop->log,
                       &loop->found[0],
                       &loop->found[1]};
  for (size_t i = 0; i < sizeof buffers / sizeof *buffers; ++i) {
    free(buffers[i]->data);
    *buffers[i] = (Buffer){0};
  }
  __ad_tape_release(loop->tape);
  loop->tape = 0;
}

HELPER void __ad_loop_free(Loop *loop) {
  __ad_loop_empty(loop);
  free(loop);
}
