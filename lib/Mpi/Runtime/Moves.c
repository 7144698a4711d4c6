// The linear part of a recorded call: tangents follow its data, and adjoints go
// back the same way.

#include "Records.h"

/// The adjoint of a buffer that was compiled as constant. It is a NaN, so it
/// survives sums, and an active sender that meets it stops the program.
static const uint64_t objection = 0x7ffad0ad0ad0ad00;

/// One buffer in a move.
typedef struct {
  const Side *side;
  /// Null if it has none in this run.
  char *shadow;
  enum MpiMode mode;
} End;

typedef struct {
  const Record *record;
  uint64_t lane;
  bool transposed;
} Move;

static bool isLive(End end) { return end.shadow && end.mode == MpiLive; }

/// Reads `count` derivatives. An adjoint is used up by that.
static void readEnd(Move move, End end, double *wire, long count) {
  if (isLive(end))
    visitSide(end.side, Load, end.shadow, wire);
  else if (end.mode == MpiStrict)
    for (long i = 0; i < count; ++i)
      memcpy(&wire[i], &objection, sizeof objection);
  if (move.transposed && end.shadow)
    visitSide(end.side, Clear, end.shadow, NULL);
}

static void checkIncoming(Move move, End end, const double *wire, long count) {
  bool objects = false, differs = false;
  for (long i = 0; i < count; ++i) {
    uint64_t bits;
    memcpy(&bits, &wire[i], sizeof bits);
    objects |= bits << 1 == objection << 1;
    differs |= bits << 1 != 0 && bits << 1 != objection << 1;
  }
  if (isLive(end) && objects)
    fail(
        move.record->site,
        "the active data that is sent here is received where its derivative "
        "would be lost: it goes to memory without a shadow, or to code without "
        "a derivative; pass that memory as dup (enzyme_dup), or make the call "
        "in an inactive function; forward mode names the receiving call");
  if (end.mode == MpiStrict && differs)
    fail(move.record->site,
         "the data that is received here is active, but it goes to memory "
         "without a shadow, or to code without a derivative; pass that memory "
         "as dup (enzyme_dup), or make the call in an inactive function");
}

/// Stores tangents or adds adjoints. With a `count` of zero they are all zero.
static void writeEnd(Move move, End end, double *wire, long count) {
  checkIncoming(move, end, wire, count);
  if (isLive(end) && count)
    visitSide(end.side, move.transposed ? Add : Store, end.shadow, wire);
  else if (end.shadow && !move.transposed)
    visitSide(end.side, Clear, end.shadow, NULL);
}

static void give(Move move, End end, const Edge *edge) {
  if (!edge->floats)
    return readEnd(move, end, NULL, 0);
  bool hasData = isLive(end) || end.mode == MpiStrict;
  if (hasData && edge->floats > INT_MAX - HeaderWords)
    fail(move.record->site, "this message has more than 2^31 floats; split it");
  Parcel *parcel = makeParcel(hasData ? edge->floats : 0);
  parcel->header = headerFor(edge, move.lane, move.transposed);
  readEnd(move, end, parcel->data, parcel->floats);
  sendParcel(move.record, edge, parcel);
}

static void take(Move move, End end, const Edge *edge) {
  if (!edge->floats)
    return writeEnd(move, end, NULL, 0);
  Parcel *parcel = awaitParcel(move.record, edge,
                               headerFor(edge, move.lane, move.transposed));
  writeEnd(move, end, parcel->data, parcel->floats);
  free(parcel);
  linger(move.record->channel);
}

static Binding *findBinding(const Record *record, uint64_t lane) {
  for (Binding *each = record->bindings; each; each = each->next)
    if (each->lane == lane)
      return each;
  return NULL;
}

static void moveCompleted(Move move, const Record *posting) {
  if (posting->pattern != Posting)
    return;
  move.record = posting;
  const Binding *binding = findBinding(posting, move.lane);
  if (!binding && posting->from.floats)
    fail(posting->site, "this receive starts and completes at different levels "
                        "of nested derivative requests; do both in one");
  if (binding)
    (move.transposed ? give : take)(
        move, (End){&posting->receive, binding->shadow, binding->mode},
        &posting->from);
}

/// Going back, the completion has used the bound shadow before this is reached.
static void movePosting(Move move, char *shadow) {
  Binding *binding = findBinding(move.record, move.lane);
  if (!move.transposed)
    binding->shadow = shadow;
  else if (binding->shadow != shadow)
    fail(move.record->site, "a non-blocking receive keeps its shadow on the "
                            "tape; pass the same shadows to both halves");
}

/// The floats of one side of a collective, and where each rank's are.
typedef struct {
  double *data;
  int total, *counts, *starts;
} Wire;

static Wire makeWire(const Record *record, const Side *side) {
  long total = countFloats(side);
  if (total > INT_MAX)
    fail(record->site, "this collective has more than 2^31 floats; split it");
  Wire wire = {allocateZeros(total, sizeof(double)), .total = (int)total};
  if (!side->blocks)
    return wire;
  wire.counts = allocateZeros(side->ranks, 2 * sizeof(int));
  wire.starts = wire.counts + side->ranks;
  for (int i = 0, start = 0; i < side->ranks; start += wire.counts[i++]) {
    wire.counts[i] = (int)(side->blocks[i].count * side->layout->floats);
    wire.starts[i] = start;
  }
  return wire;
}

/// Sums over the ranks below this one, or for the transpose over those above.
static void scan(Move move, Wire from, Wire to) {
  const Channel *channel = move.record->channel;
  size_t count = countFloats(&move.record->send);
  double *all = allocateZeros(count * channel->size, sizeof(double));
  memcpy(all + count * channel->rank, from.data, from.total * sizeof(double));
  PMPI_Allgather(IN_PLACE, 0, TYPE_DOUBLE, all, (int)count, TYPE_DOUBLE,
                 channel->comm);
  int step = move.transposed ? 1 : -1;
  int rank = channel->rank + (move.record->pattern == ExclusiveScan) * step;
  for (; rank >= 0 && rank < channel->size; rank += step)
    for (int i = 0; i < to.total; ++i)
      to.data[i] += all[count * rank + i];
  free(all);
}

static void communicate(Move move, Wire from, Wire to) {
  Pattern pattern = move.record->pattern;
  if (move.transposed && pattern <= SumAndScatter)
    pattern = Broadcast + ((pattern - Broadcast) ^ 1);
  Handle comm = move.record->channel->comm, real = TYPE_DOUBLE;
  int root = move.record->root;
  switch (pattern) {
  case Broadcast:
    memcpy(to.data, from.data, from.total * sizeof(double));
    PMPI_Bcast(to.data, to.total, real, root, comm);
    break;
  case Sum:
    PMPI_Reduce(from.data, to.data, from.total, real, OP_SUM, root, comm);
    break;
  case Gather:
    PMPI_Gatherv(from.data, from.total, real, to.data, to.counts, to.starts,
                 real, root, comm);
    break;
  case Scatter:
    PMPI_Scatterv(from.data, from.counts, from.starts, real, to.data, to.total,
                  real, root, comm);
    break;
  case GatherEverywhere:
    PMPI_Allgatherv(from.data, from.total, real, to.data, to.counts, to.starts,
                    real, comm);
    break;
  case SumAndScatter:
    PMPI_Reduce_scatter(from.data, to.data, from.counts, real, OP_SUM, comm);
    break;
  case SumEverywhere:
    PMPI_Allreduce(from.data, to.data, to.total, real, OP_SUM, comm);
    break;
  case AllToAll:
    PMPI_Alltoallv(from.data, from.counts, from.starts, real, to.data,
                   to.counts, to.starts, real, comm);
    break;
  default:
    scan(move, from, to);
  }
}

static void keepSupplied(const Record *record, Wire wire) {
  for (int i = 0; record->supplies && i < wire.total; ++i)
    if (!record->supplies[i])
      wire.data[i] = 0;
}

static void moveCollective(Move move, End source, End target) {
  const Record *record = move.record;
  Wire from = makeWire(record, source.side), to = makeWire(record, target.side);
  readEnd(move, source, from.data, from.total);
  if (!move.transposed)
    keepSupplied(record, from);
  if (record->channel && record->pattern != OpaqueReduction)
    communicate(move, from, to);
  if (move.transposed)
    keepSupplied(record, to);
  writeEnd(move, target, to.data, to.total);
  free(from.data);
  free(from.counts);
  free(to.data);
  free(to.counts);
}

static void checkSender(const Record *record, End send) {
  if (!isLive(send) || !send.side->layout)
    return;
  if (send.side->layout->untyped)
    fail(record->site,
         "memory with active floats is sent as bytes, which carry no "
         "derivative; use the datatype of the floats or a struct datatype, or "
         "make the call in an inactive function");
  if (record->pattern == OpaqueReduction)
    fail(record->site,
         "active data is reduced by an operation without a derivative, such as "
         "MPI_PROD or one from MPI_Op_create; gather the values and combine "
         "them in your own code, or make the call in an inactive function");
}

/// Applies the call of `record`, or its transpose, to shadows. `lane` tells the
/// directions and orders of derivative apart; zero is the primal itself.
HELPER void __ad_mpi_move(const Record *record, char *sendShadow,
                          char *receiveShadow, uint64_t lane, int flags) {
  if (lane == 0) {
    if (sendShadow == IN_PLACE)
      fail(record->site, "MPI_IN_PLACE comes from outside the differentiated "
                         "code; name it inside");
    return;
  }
  Move move = {record, lane, flags & MpiTransposed};
  End send = {&record->send, sendShadow, flags >> MpiSendShift & MpiModeMask};
  End receive = {&record->receive, receiveShadow,
                 flags >> MpiReceiveShift & MpiModeMask};
  End source = move.transposed ? receive : send;
  End target = move.transposed ? send : receive;
  checkSender(record, send);
  switch (record->pattern) {
  case Nothing:
    return;
  case Exchange:
    give(move, source, move.transposed ? &record->from : &record->to);
    return take(move, target, move.transposed ? &record->to : &record->from);
  case Posting:
    return movePosting(move, receiveShadow);
  case Completion:
    for (const Record *each = record->completed; each; each = each->next)
      moveCompleted(move, each);
    return;
  default:
    moveCollective(move, source, target);
  }
}

/// Tells a non-blocking receive its shadow, which the call that completes it
/// does not name. This belongs to the primal sweep.
HELPER void __ad_mpi_bind(Record *record, char *, char *shadow, uint64_t lane,
                          int flags) {
  if (lane == 0)
    return;
  Binding *binding = allocateZeros(1, sizeof(Binding));
  *binding = (Binding){record->bindings, lane, shadow,
                       flags >> MpiReceiveShift & MpiModeMask};
  record->bindings = binding;
}
