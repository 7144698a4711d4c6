// Sends and receives as the primal asks for them, with a record of which
// message each one turned out to be.
//
// Every call starts and completes under the lock, and waits by testing, so that
// threads count messages in the order in which MPI matches them.

#include "Records.h"

static void takeFingerprint(Edge *edge, Side side, const char *buffer) {
  enum { Sample = 32 };
  double first[Sample / sizeof(float)];
  if (side.byteLimit > Sample)
    side.byteLimit = Sample;
  long count = visitSide(&side, Load, buffer, first);
  edge->fingerprint = edge->floats;
  for (long i = 0; i < count; ++i) {
    uint64_t bits;
    memcpy(&bits, &first[i], sizeof bits);
    edge->fingerprint = (edge->fingerprint ^ bits ^ bits >> 32) * 0x100000001b3;
  }
}

/// The caller holds the lock.
static void addPending(Record *record, Handle request) {
  record->request = request;
  record->thread = pthread_self();
  record->serial = ++STATE.serial;
  Record **link = &STATE.pending;
  while (*link)
    link = &(*link)->next;
  *link = __ad_mpi_retain(record);
}

/// Requests that are complete from the start may share one handle. None of them
/// brings a message, but `__ad_mpi_leave` drops what is left, so this prefers
/// the calling thread's newest. Gives null if there is none.
static Record **findPending(Handle request) {
  Record **found = NULL;
  for (Record **link = &STATE.pending; *link; link = &(*link)->next)
    if ((*link)->request == request && !(*link)->outcome &&
        (!found || pthread_equal((*link)->thread, pthread_self())))
      found = link;
  return found;
}

static Record *takePending(Record **link) {
  Record *record = *link;
  *link = record->next;
  record->next = NULL;
  return record;
}

static void describeSend(Record *record, const void *buffer, int count,
                         Handle type, int peer, int tag, Handle comm) {
  if (peer == ProcNull || count <= 0)
    return;
  record->send = makeSide(record->site, buffer, count, type);
  record->to = (Edge){peer, tag, .floats = countFloats(&record->send)};
  if (!record->to.floats)
    return;
  takeFingerprint(&record->to, record->send, buffer);
  if (!record->channel)
    useChannel(record, requireChannel(record->site, comm));
}

static void startSend(Record *record, StartSend *start, const void *buffer,
                      int count, Handle type, int peer, int tag, Handle comm,
                      Handle *request) {
  lock();
  int error = start(buffer, count, type, peer, tag, comm, request);
  if (record->to.floats)
    countMessage(record->channel, &record->to, true);
  unlock();
  noteResult(record, error);
}

static void startReceive(Record *record, void *buffer, int count, Handle type,
                         int peer, int tag, Handle comm, Handle *request) {
  record->buffer = buffer;
  record->from = (Edge){.peer = peer, .tag = tag};
  record->matched = peer == ProcNull || count <= 0;
  if (!record->matched) {
    record->receive = makeSide(record->site, buffer, count, type);
    if (record->receive.layout->floats && !record->channel)
      useChannel(record, requireChannel(record->site, comm));
  }
  lock();
  int error = MPI_Irecv(buffer, count, type, peer, tag, comm, request);
  if (!error)
    addPending(record, *request);
  unlock();
  noteResult(record, error);
}

static bool awaitsFloats(const Record *record) {
  return !record->matched && record->receive.layout &&
         record->receive.layout->floats;
}

/// Notes which message a receive got. An earlier receive that could have taken
/// it has been matched before, and so is counted before.
static void match(Record *record, const Status *status) {
  if (record->matched || !record->receive.layout)
    return;
  record->matched = true;
  PMPI_Get_elements_x(status, TYPE_BYTE, &record->receive.byteLimit);
  record->from = (Edge){status->source, status->tag,
                        .floats = countFloats(&record->receive)};
  if (!record->from.floats)
    return;
  for (Record *each = STATE.pending; each != record; each = each->next) {
    const Edge *asked = &each->from;
    if (!awaitsFloats(each) || each->channel != record->channel ||
        (asked->peer != AnySource && asked->peer != status->source) ||
        (asked->tag != AnyTag && asked->tag != status->tag))
      continue;
    Status earlier;
    int done = 0;
    for (unsigned polls = 0; !done; relax(&polls))
      PMPI_Request_get_status(each->request, &done, &earlier);
    match(each, &earlier);
  }
  countMessage(record->channel, &record->from, false);
}

/// Ends a pending call, and passes on the reference that the list had.
static Record *complete(Record **link, const Status *status) {
  match(*link, status);
  Record *record = takePending(link);
  if (record->from.floats)
    takeFingerprint(&record->from, record->receive, record->buffer);
  return record;
}

/// As MPI does for a single call, this leaves the error field alone.
static void giveStatus(Status *given, Status found) {
  if (given == STATUS_IGNORE)
    return;
  found.error = given->error;
  *given = found;
}

/// Waits for a request of a blocking call. `status` is null for a send.
static void finishBlocking(Record *record, Handle request, Status *status) {
  int done = 0;
  for (unsigned polls = 0; !done && !record->error; relax(&polls)) {
    lock();
    int error = MPI_Test(&request, &done, status ? status : STATUS_IGNORE);
    noteResult(record, error);
    if (status && (done || error)) {
      Record **link = &STATE.pending;
      while (*link != record)
        link = &(*link)->next;
      __ad_mpi_release(complete(link, status));
    }
    unlock();
  }
}

#define DEFINE_SENDS(blocking, immediate)                                      \
  HELPER Record *__ad_mpi_##blocking(const char *site, const void *buffer,     \
                                     int count, Handle type, int peer,         \
                                     int tag, Handle comm) {                   \
    Record *record = makeRecord(site, Exchange);                               \
    Handle request = REQUEST_NULL;                                             \
    describeSend(record, buffer, count, type, peer, tag, comm);                \
    startSend(record, MPI_##immediate, buffer, count, type, peer, tag, comm,   \
              &request);                                                       \
    finishBlocking(record, request, NULL);                                     \
    return record;                                                             \
  }                                                                            \
  HELPER Record *__ad_mpi_##immediate(const char *site, const void *buffer,    \
                                      int count, Handle type, int peer,        \
                                      int tag, Handle comm, Handle *request) { \
    Record *record = makeRecord(site, Exchange);                               \
    describeSend(record, buffer, count, type, peer, tag, comm);                \
    startSend(record, MPI_##immediate, buffer, count, type, peer, tag, comm,   \
              request);                                                        \
    return keepPending(record, request);                                       \
  }

static Record *keepPending(Record *record, const Handle *request) {
  lock();
  if (!record->error)
    addPending(record, *request);
  unlock();
  return record;
}

DEFINE_SENDS(Send, Isend)
DEFINE_SENDS(Ssend, Issend)
DEFINE_SENDS(Bsend, Ibsend)
DEFINE_SENDS(Rsend, Irsend)

HELPER Record *__ad_mpi_Ibarrier(const char *site, Handle comm,
                                 Handle *request) {
  Record *record = makeRecord(site, Nothing);
  return keepPending(noteResult(record, MPI_Ibarrier(comm, request)), request);
}

HELPER Record *__ad_mpi_Irecv(const char *site, void *buffer, int count,
                              Handle type, int peer, int tag, Handle comm,
                              Handle *request) {
  Record *record = makeRecord(site, Posting);
  startReceive(record, buffer, count, type, peer, tag, comm, request);
  return record;
}

static void finishReceive(Record *record, Handle request, Status *status) {
  Status found = {0};
  finishBlocking(record, request, &found);
  // MPICH 4.0 leaves the status of a non-blocking receive from nobody unset.
  if (record->from.peer == ProcNull)
    found = (Status){.source = ProcNull, .tag = AnyTag};
  giveStatus(status, found);
}

HELPER Record *__ad_mpi_Recv(const char *site, void *buffer, int count,
                             Handle type, int peer, int tag, Handle comm,
                             Status *status) {
  Record *record = makeRecord(site, Exchange);
  Handle request = REQUEST_NULL;
  startReceive(record, buffer, count, type, peer, tag, comm, &request);
  finishReceive(record, request, status);
  return record;
}

/// Runs a send that is described already together with a receive.
static Record *exchange(Record *record, const void *out, int outCount,
                        Handle outType, int target, int outTag, void *in,
                        int inCount, Handle inType, int source, int inTag,
                        Handle comm, Status *status) {
  Handle sent = REQUEST_NULL, received = REQUEST_NULL;
  startSend(record, MPI_Isend, out, outCount, outType, target, outTag, comm,
            &sent);
  if (!record->error)
    startReceive(record, in, inCount, inType, source, inTag, comm, &received);
  finishReceive(record, received, status);
  finishBlocking(record, sent, NULL);
  return record;
}

HELPER Record *__ad_mpi_Sendrecv(const char *site, const void *out,
                                 int outCount, Handle outType, int target,
                                 int outTag, void *in, int inCount,
                                 Handle inType, int source, int inTag,
                                 Handle comm, Status *status) {
  Record *record = makeRecord(site, Exchange);
  describeSend(record, out, outCount, outType, target, outTag, comm);
  return exchange(record, out, outCount, outType, target, outTag, in, inCount,
                  inType, source, inTag, comm, status);
}

HELPER Record *__ad_mpi_Sendrecv_replace(const char *site, void *buffer,
                                         int count, Handle type, int target,
                                         int outTag, int source, int inTag,
                                         Handle comm, Status *status) {
  Record *record = makeRecord(site, Exchange);
  describeSend(record, buffer, count, type, target, outTag, comm);
  int room = 0, used = 0;
  PMPI_Pack_size(count, type, comm, &room);
  char *packed = allocateZeros(room, 1);
  PMPI_Pack(buffer, count, type, packed, room, &used, comm);
  exchange(record, packed, used, TYPE_PACKED, target, outTag, buffer, count,
           type, source, inTag, comm, status);
  free(packed);
  return record;
}

/// One call of the wait or test family.
typedef struct {
  enum { One, All, Any, Some } which;
  int count;
  Handle *requests;
  /// Null for a call that waits.
  int *done;
  /// Where Any puts its index, and Some its count and indices.
  int *number, *indices;
  Status *statuses;
  bool blocks;
} Query;

/// Tests once. `found` gets the status of each request that completes, in the
/// order that the call documents.
static int test(const Query *query, Status *found, int *done) {
  switch (query->which) {
  case One:
    return MPI_Test(query->requests, done, found);
  case All:
    return MPI_Testall(query->count, query->requests, done, found);
  case Any:
    return MPI_Testany(query->count, query->requests, query->number, done,
                       found);
  case Some: {
    int error = MPI_Testsome(query->count, query->requests, query->number,
                             query->indices, found);
    *done = *query->number != 0;
    return error;
  }
  }
}

/// How many statuses a finished query gives.
static int countStatuses(const Query *query) {
  if (query->which == Some)
    return *query->number == Undefined ? 0 : *query->number;
  return query->which == All ? query->count : 1;
}

/// The request that a status belongs to, or Undefined.
static int indexOfStatus(const Query *query, int status) {
  return query->which == Some  ? query->indices[status]
         : query->which == Any ? *query->number
                               : status;
}

/// Completes the pending calls among the requests that were `before`, in the
/// order in which they started.
static void completeAll(Record *record, const Query *query,
                        const Handle *before, const Status *found,
                        bool acceptsStrangers) {
  for (int i = 0; i < countStatuses(query); ++i) {
    int index = indexOfStatus(query, i);
    if (index == Undefined || before[index] == REQUEST_NULL)
      continue;
    Record **link = findPending(before[index]);
    if (link)
      (*link)->outcome = &found[i];
    else if (!acceptsStrangers)
      fail(record->site,
           "this call completes an MPI request that was not started in the "
           "differentiated code, so its message has no derivative; start and "
           "complete it on the same side of the derivative request");
  }
  Record **last = &record->completed;
  for (Record **link = &STATE.pending; *link;) {
    if (!(*link)->outcome) {
      link = &(*link)->next;
      continue;
    }
    *last = complete(link, (*link)->outcome);
    last = &(*last)->next;
  }
}

static Record *answer(const char *site, bool acceptsStrangers, Query query) {
  Record *record = makeRecord(site, Completion);
  int count = query.count > 0 ? query.count : 0, done = 0;
  Handle *before = allocateZeros(count, sizeof(Handle));
  Status *found = allocateZeros(count, sizeof(Status));
  for (int i = 0; i < count; ++i)
    before[i] = query.requests[i];
  unsigned polls = 0;
  do {
    relax(&polls);
    lock();
    if (test(&query, found, &done))
      fail(site, "this MPI call failed, so it has no derivative");
    if (done)
      completeAll(record, &query, before, found, acceptsStrangers);
    unlock();
  } while (!done && query.blocks);
  if (query.done)
    *query.done = done;
  if (done && query.statuses != STATUS_IGNORE)
    for (int i = 0; i < countStatuses(&query); ++i)
      giveStatus(&query.statuses[i], found[i]);
  free(before);
  free(found);
  return record;
}

// `lenient` is set in an inactive function, which may use calls that we do not
// follow.

HELPER Record *__ad_mpi_Wait(const char *site, int lenient, Handle *request,
                             Status *status) {
  return answer(site, lenient,
                (Query){One, 1, request, .statuses = status, .blocks = true});
}

HELPER Record *__ad_mpi_Test(const char *site, int lenient, Handle *request,
                             int *done, Status *status) {
  return answer(site, lenient,
                (Query){One, 1, request, done, .statuses = status});
}

HELPER Record *__ad_mpi_Waitall(const char *site, int lenient, int count,
                                Handle *requests, Status *statuses) {
  return answer(site, lenient,
                (Query){All, count, requests, .statuses = statuses, true});
}

HELPER Record *__ad_mpi_Testall(const char *site, int lenient, int count,
                                Handle *requests, int *done, Status *statuses) {
  return answer(site, lenient,
                (Query){All, count, requests, done, .statuses = statuses});
}

HELPER Record *__ad_mpi_Waitany(const char *site, int lenient, int count,
                                Handle *requests, int *index, Status *status) {
  return answer(site, lenient,
                (Query){Any, count, requests, NULL, index, NULL, status, true});
}

HELPER Record *__ad_mpi_Testany(const char *site, int lenient, int count,
                                Handle *requests, int *index, int *done,
                                Status *status) {
  return answer(site, lenient,
                (Query){Any, count, requests, done, index, .statuses = status});
}

HELPER Record *__ad_mpi_Waitsome(const char *site, int lenient, int count,
                                 Handle *requests, int *number, int *indices,
                                 Status *statuses) {
  return answer(
      site, lenient,
      (Query){Some, count, requests, NULL, number, indices, statuses, true});
}

HELPER Record *__ad_mpi_Testsome(const char *site, int lenient, int count,
                                 Handle *requests, int *number, int *indices,
                                 Status *statuses) {
  return answer(
      site, lenient,
      (Query){Some, count, requests, NULL, number, indices, statuses, false});
}

/// Forgets a pending call that we will not see complete.
static void abandon(Record **link) {
  if (awaitsFloats(*link) || (*link)->from.floats)
    fail((*link)->site,
         "this receive is not completed in the differentiated code, so its "
         "derivative cannot arrive; wait for it before the function returns, "
         "in code that has a body here");
  __ad_mpi_release(takePending(link));
}

HELPER Record *__ad_mpi_Request_free(const char *site, Handle *request) {
  lock();
  Record **link = findPending(*request);
  if (link)
    abandon(link);
  int error = MPI_Request_free(request);
  unlock();
  return noteResult(makeRecord(site, Nothing), error);
}

/// These two enclose a differentiated function that starts requests.
HELPER uint64_t __ad_mpi_enter(void) {
  lock();
  uint64_t serial = STATE.serial;
  unlock();
  return serial;
}

HELPER void __ad_mpi_leave(uint64_t serial) {
  lock();
  for (Record **link = &STATE.pending; *link;) {
    if ((*link)->serial > serial &&
        pthread_equal((*link)->thread, pthread_self()))
      abandon(link);
    else
      link = &(*link)->next;
  }
  unlock();
}
