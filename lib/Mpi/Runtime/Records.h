// What the MPI helpers remember of a call, and the state that they share.

#ifndef AD_MPI_RUNTIME_RECORDS_H
#define AD_MPI_RUNTIME_RECORDS_H

#include "Abi.h"
#include "Flags.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/// Generated code calls these. Being weak, they keep their names and signatures
/// through the optimiser, so a later request still knows them.
#define HELPER __attribute__((weak, visibility("hidden")))
/// One definition serves the whole process.
#define SHARED __attribute__((weak, visibility("default")))

typedef enum { Integers, Bytes, Floats, Doubles, LongDoubles } Content;

/// Adjacent bytes of a datatype that hold one kind of thing.
typedef struct {
  long offset, bytes;
  Content content;
} Run;

/// A datatype, flattened. It outlives the datatype while a tape needs it.
typedef struct {
  _Atomic long references;
  long extent, size, floats;
  /// It has bytes that may be floats in disguise.
  bool untyped;
  /// We cannot tell which memory it covers.
  bool unknown;
  long count, capacity;
  Run *runs;
} Layout;

/// The elements of a buffer that go to or come from one rank.
typedef struct {
  long first, count;
  /// The rank's own part of an in-place result, which the call does not write.
  bool kept;
} Block;

/// The part of a buffer that a call reads or writes.
typedef struct {
  /// Null if the call does not use the buffer on this rank.
  Layout *layout;
  /// A block per rank, or else null and `only`.
  Block *blocks, only;
  int ranks;
  /// A receive may end inside an element.
  long byteLimit;
} Side;

/// Names a message: it is the `number`th with floats and this tag between two
/// ranks. Both ends count alike, since such messages never overtake each other.
typedef struct {
  int peer, tag;
  uint64_t number;
  /// A hash of its length and first floats, which shows if they miscount.
  uint64_t fingerprint;
  long floats;
} Edge;

/// What precedes the doubles of a derivative message.
typedef struct {
  int32_t tag, transposed;
  uint64_t number, lane, fingerprint;
} Header;

/// A derivative message on its way. If it has no floats, they are all zero.
typedef struct Parcel {
  struct Parcel *next;
  Handle request;
  int peer;
  /// Whether its sender has lingered for it.
  bool helped;
  long floats;
  Header header;
  double data[];
} Parcel;

typedef struct {
  Parcel *first, *last;
} Queue;

/// The private twin of one of the user's communicators.
typedef struct {
  _Atomic long references;
  Handle comm;
  int rank, size;
  /// A search tree of the counts behind `Edge.number`.
  void *counters;
  /// Parcels that came before they were wanted.
  Queue early;
} Channel;

/// The shadow, in one lane, of the buffer of a non-blocking receive.
typedef struct Binding {
  struct Binding *next;
  uint64_t lane;
  char *shadow;
  enum MpiMode mode;
} Binding;

typedef enum {
  Nothing,
  /// A send, a blocking receive, or both.
  Exchange,
  /// A non-blocking receive, whose derivative comes with its `Completion`.
  Posting,
  Completion,
  // The collectives, each beside its transpose.
  Broadcast,
  Sum,
  Gather,
  Scatter,
  GatherEverywhere,
  SumAndScatter,
  SumEverywhere,
  AllToAll,
  InclusiveScan,
  ExclusiveScan,
  /// A reduction that has no derivative.
  OpaqueReduction,
} Pattern;

/// One call of the primal. The tape holds a reference.
typedef struct Record {
  _Atomic long references;
  /// The place of the call in the source, and what it returned.
  const char *site;
  int error;
  Pattern pattern;
  Channel *channel;
  Side send, receive;

  int root;
  /// For a minimum or maximum, whether this rank supplied each result.
  bool *supplies;

  Edge to, from;
  const char *buffer;
  Binding *bindings;
  /// Whether `from` has its number, and not just what the receive asked for.
  bool matched;

  /// While the call is pending: its request, and who started it when.
  Handle request;
  pthread_t thread;
  uint64_t serial;
  /// Its status, for the moment in which it is found complete.
  const Status *outcome;
  /// The next pending call; afterwards, the next one of a `Completion`.
  struct Record *next;
  struct Record *completed;
} Record;

typedef struct {
  /// Guards all that follows, and the counters and queues of the channels.
  pthread_mutex_t lock;
  bool hasKeys;
  int channelKey, layoutKey;
  /// Parcels that MPI has not finished sending.
  Queue outgoing;
  /// The non-blocking calls in progress, oldest first.
  Record *pending;
  uint64_t serial;
} State;

/// LTO must not make this local, or helpers that are added at the link would
/// get a second one.
__attribute__((used)) SHARED State __ad_mpi_state = {
    .lock = PTHREAD_MUTEX_INITIALIZER};
#define STATE __ad_mpi_state

static inline void lock(void) { pthread_mutex_lock(&STATE.lock); }
static inline void unlock(void) { pthread_mutex_unlock(&STATE.lock); }

/// Ends all ranks, since the others would wait for this one.
__attribute__((cold)) static _Noreturn void fail(const char *site,
                                                 const char *message) {
  fprintf(stderr, "%s: error: %s\n", site, message);
  // MPICH's launcher drops the output that it has not read by then.
  nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
  PMPI_Abort(COMM_WORLD, 1);
  exit(1);
}

static void *checkMemory(void *memory) {
  if (!memory)
    fail("mlir-ad", "out of memory for the derivative of a message");
  return memory;
}

static void *allocateZeros(size_t count, size_t size) {
  return checkMemory(calloc(count ? count : 1, size));
}

/// Gives way to other ranks on the same core, once a wait has gone on a while.
static void relax(unsigned *polls) {
  if (++*polls > 64)
    sched_yield();
}

static void createKeys(void);

#endif // AD_MPI_RUNTIME_RECORDS_H
