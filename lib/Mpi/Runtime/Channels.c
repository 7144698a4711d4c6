// The private communicators on which derivatives travel, out of reach of the
// user's receives. Sending on one never blocks, so running the sends and
// receives of the primal backwards cannot deadlock.

#include "Records.h"

enum { HeaderWords = sizeof(Header) / sizeof(double) };
/// How long a rank waits for a derivative before it says what it is doing.
static const double patienceInSeconds = 60;

static void append(Queue *queue, Parcel *parcel) {
  parcel->next = NULL;
  *(queue->first ? &queue->last->next : &queue->first) = parcel;
  queue->last = parcel;
}

/// Takes out the parcel after `previous`, or the first if that is null.
static Parcel *takeAfter(Queue *queue, Parcel *previous) {
  Parcel **link = previous ? &previous->next : &queue->first;
  Parcel *parcel = *link;
  *link = parcel->next;
  if (queue->last == parcel)
    queue->last = previous;
  return parcel;
}

static Parcel *makeParcel(long floats) {
  Parcel *parcel =
      checkMemory(malloc(sizeof(Parcel) + floats * sizeof(double)));
  parcel->helped = false;
  parcel->floats = floats;
  return parcel;
}

/// Moves a parcel from `peer`, if one has arrived, to the channel's queue.
static bool collect(Channel *channel, int peer) {
  int arrived, words;
  Status status;
  PMPI_Iprobe(peer, 0, channel->comm, &arrived, &status);
  if (!arrived)
    return false;
  PMPI_Get_count(&status, TYPE_DOUBLE, &words);
  Parcel *parcel = makeParcel(words - HeaderWords);
  parcel->peer = status.source;
  PMPI_Recv(&parcel->header, words, TYPE_DOUBLE, status.source, 0,
            channel->comm, STATUS_IGNORE);
  append(&channel->early, parcel);
  return true;
}

/// A derivative that nobody took shows a call that was not differentiated.
static void discardUnclaimed(Channel *channel) {
  while (collect(channel, AnySource))
    continue;
  bool warned = false;
  while (channel->early.first) {
    Parcel *parcel = takeAfter(&channel->early, NULL);
    if (parcel->floats && !warned)
      fprintf(stderr,
              "warning: rank %d never took the derivative of a message with "
              "tag %d from rank %d; both ends of a message must be inside "
              "derivative requests of the same mode\n",
              channel->rank, parcel->header.tag, parcel->peer);
    warned |= parcel->floats != 0;
    free(parcel);
  }
}

static void releaseChannel(Channel *channel) {
  if (!channel || --channel->references != 0)
    return;
  int finalized;
  PMPI_Finalized(&finalized);
  if (!finalized) {
    discardUnclaimed(channel);
    PMPI_Comm_free(&channel->comm);
  }
  tdestroy(channel->counters, free);
  free(channel);
}

static Channel *findChannel(Handle comm) {
  Channel *channel;
  int found;
  PMPI_Comm_get_attr(comm, STATE.channelKey, &channel, &found);
  return found ? channel : NULL;
}

static int copyNothing(Handle, int, void *, void *, void *, int *copied) {
  return *copied = 0;
}

static int forgetLayout(Handle, int, void *layout, void *) {
  releaseLayout(layout);
  return 0;
}

static int forgetChannel(Handle comm, int, void *channel, void *) {
  // These two end while MPI does, when it may be too late to call it.
  if (comm != COMM_WORLD && comm != COMM_SELF)
    releaseChannel(channel);
  return 0;
}

/// Runs as MPI_Finalize starts. Other ranks may still need what we have sent.
static int finish(Handle, int, void *, void *) {
  Channel *world = findChannel(COMM_WORLD);
  if (world) {
    PMPI_Barrier(world->comm);
    discardUnclaimed(world);
  }
  for (Parcel *each = STATE.outgoing.first; each; each = each->next) {
    if (world)
      PMPI_Request_free(&each->request);
    else
      PMPI_Wait(&each->request, STATUS_IGNORE);
  }
  return 0;
}

/// The caller holds the lock.
static void createKeys(void) {
  if (STATE.hasKeys)
    return;
  STATE.hasKeys = true;
  int finishKey;
  PMPI_Comm_create_keyval(copyNothing, forgetChannel, &STATE.channelKey, NULL);
  PMPI_Type_create_keyval(copyNothing, forgetLayout, &STATE.layoutKey, NULL);
  PMPI_Comm_create_keyval(copyNothing, finish, &finishKey, NULL);
  PMPI_Comm_set_attr(COMM_SELF, finishKey, NULL);
}

/// Gives `comm` its channel, unless it has one. All its ranks must call this.
static Channel *openChannel(Handle comm) {
  lock();
  createKeys();
  unlock();
  Channel *channel = findChannel(comm);
  if (channel)
    return channel;
  channel = allocateZeros(1, sizeof(Channel));
  channel->references = 1;
  PMPI_Comm_rank(comm, &channel->rank);
  PMPI_Comm_size(comm, &channel->size);
  // Unlike a duplicate, this does not run the user's attribute callbacks.
  if (PMPI_Comm_split(comm, 0, channel->rank, &channel->comm))
    fail("mlir-ad", "MPI has no communicator left to send derivatives on");
  PMPI_Comm_set_errhandler(channel->comm, ERRORS_ARE_FATAL);
  PMPI_Comm_set_attr(comm, STATE.channelKey, channel);
  return channel;
}

/// The channel for a send or a receive, which cannot be opened now because the
/// other ranks may never come by.
static Channel *requireChannel(const char *site, Handle comm) {
  Channel *channel = findChannel(comm);
  if (channel)
    return channel;
  int size, isInter;
  PMPI_Comm_size(comm, &size);
  PMPI_Comm_test_inter(comm, &isInter);
  if (size > 1 || isInter)
    fail(site, "this communicator has no channel for derivatives, because it "
               "was made before this code was loaded or not through MPI's C "
               "functions; call `void ad_mpi_attach(MPI_Comm)` for it on all "
               "its ranks first");
  return openChannel(comm);
}

typedef struct {
  int key[3];
  uint64_t count;
} Counter;

static int compareCounters(const void *left, const void *right) {
  return memcmp(left, right, sizeof(int[3]));
}

/// Gives the edge its number. The caller holds the lock.
static void countMessage(Channel *channel, Edge *edge, bool isSend) {
  Counter wanted = {{edge->peer, edge->tag, isSend}, 0};
  Counter **node =
      checkMemory(tsearch(&wanted, &channel->counters, compareCounters));
  if (*node == &wanted)
    *node = memcpy(allocateZeros(1, sizeof wanted), &wanted, sizeof wanted);
  edge->number = (*node)->count++;
}

/// Frees parcels that have left, and gives up at the second that has not.
static void reapOutgoing(void) {
  for (int misses = 0; misses < 2 && STATE.outgoing.first;) {
    Parcel *parcel = takeAfter(&STATE.outgoing, NULL);
    int done;
    PMPI_Test(&parcel->request, &done, STATUS_IGNORE);
    if (done)
      free(parcel);
    else
      append(&STATE.outgoing, parcel);
    misses += !done;
  }
}

static Header headerFor(const Edge *edge, uint64_t lane, bool transposed) {
  return (Header){edge->tag, transposed, edge->number, lane, edge->fingerprint};
}

/// Sends the parcel along `edge`, and frees it in due course.
static void sendParcel(const Record *record, const Edge *edge, Parcel *parcel) {
  lock();
  PMPI_Isend(&parcel->header, (int)parcel->floats + HeaderWords, TYPE_DOUBLE,
             edge->peer, 0, record->channel->comm, &parcel->request);
  append(&STATE.outgoing, parcel);
  reapOutgoing();
  unlock();
}

/// Takes the parcel from `peer` with this header, if it has arrived.
static Parcel *findParcel(Channel *channel, int peer, const Header *wanted) {
  Queue *queue = &channel->early;
  for (Parcel *previous = NULL;;) {
    if (!(previous ? previous->next : queue->first) && !collect(channel, peer))
      return NULL;
    Parcel *parcel = previous ? previous->next : queue->first;
    if (parcel->peer == peer &&
        !memcmp(&parcel->header, wanted, offsetof(Header, fingerprint)))
      return takeAfter(queue, previous);
    previous = parcel;
  }
}

static Parcel *awaitParcel(const Record *record, const Edge *edge,
                           Header wanted) {
  double deadline = PMPI_Wtime() + patienceInSeconds;
  for (unsigned polls = 0;; relax(&polls)) {
    lock();
    Parcel *parcel = findParcel(record->channel, edge->peer, &wanted);
    unlock();
    if (parcel && (parcel->header.fingerprint != wanted.fingerprint ||
                   (parcel->floats && parcel->floats != edge->floats)))
      fail(record->site,
           "the derivative that came for this message belongs to another, so "
           "an earlier message had only one end inside a derivative request; "
           "make both calls inside requests, or both outside");
    if (parcel)
      return parcel;
    if (PMPI_Wtime() > deadline) {
      fprintf(stderr,
              "%s: warning: still waiting for rank %d to give the derivative "
              "of this message; both ends of a message must be inside "
              "derivative requests of the same mode and width\n",
              record->site, edge->peer);
      deadline = __builtin_inf();
    }
  }
}

/// A long parcel may only move while its sender is inside MPI, so a rank that
/// went on computing would hold up its neighbour for a whole step. This stays
/// about as long as the transfer takes, once per parcel, and never for good.
static void linger(Channel *channel) {
  const double latency = 2e-4, secondsPerFloat = 1e-8;
  long floats = 0;
  lock();
  for (Parcel *each = STATE.outgoing.first; each; each = each->next) {
    floats += each->helped ? 0 : each->floats;
    each->helped = true;
  }
  double deadline = PMPI_Wtime() + latency + secondsPerFloat * (double)floats;
  for (unsigned polls = 0;
       floats && STATE.outgoing.first && PMPI_Wtime() < deadline;
       relax(&polls)) {
    // The neighbour may be lingering too.
    collect(channel, AnySource);
    reapOutgoing();
  }
  unlock();
}

static Record *makeRecord(const char *site, Pattern pattern) {
  Record *record = allocateZeros(1, sizeof(Record));
  record->references = 1;
  record->site = site;
  record->pattern = pattern;
  return record;
}

static void useChannel(Record *record, Channel *channel) {
  ++channel->references;
  record->channel = channel;
}

HELPER Record *__ad_mpi_retain(Record *record) {
  ++record->references;
  return record;
}

HELPER void __ad_mpi_release(Record *record) {
  if (--record->references != 0)
    return;
  for (Record *each = record->completed, *next; each; each = next) {
    next = each->next;
    __ad_mpi_release(each);
  }
  for (Binding *each = record->bindings, *next; each; each = next) {
    next = each->next;
    free(each);
  }
  releaseChannel(record->channel);
  releaseLayout(record->send.layout);
  releaseLayout(record->receive.layout);
  free(record->send.blocks);
  free(record->receive.blocks);
  free(record->supplies);
  free(record);
}

/// Ends the primal's use of a record, and gives what its call returned.
HELPER int __ad_mpi_close(Record *record) {
  int error = record->error;
  __ad_mpi_release(record);
  return error;
}

/// Keeps what a call returned. Nobody can say what data a failed one has moved.
static Record *noteResult(Record *record, int error) {
  if (error && record->channel)
    fail(record->site, "this MPI call failed, so it has no derivative");
  record->error = error;
  return record;
}
