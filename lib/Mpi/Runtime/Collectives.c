// Collectives as the primal asks for them, with a record of the parts of its
// buffers that each rank gives and gets.

#include "Records.h"

/// The arguments that describe one buffer.
typedef struct {
  const void *memory;
  Handle type;
  int count;
  /// Those of a call with a block per rank. Without `displacements`, the blocks
  /// follow each other.
  const int *counts, *displacements;
} Buffer;

typedef struct {
  Record *record;
  Handle comm;
  int rank, size;
} Call;

static Call beginCall(const char *site, Pattern pattern, int root,
                      Handle comm) {
  Call call = {.record = makeRecord(site, pattern), .comm = comm};
  call.record->root = root;
  int isInter;
  PMPI_Comm_test_inter(comm, &isInter);
  if (isInter)
    fail(site, "a collective on an intercommunicator has no derivative; merge "
               "it with MPI_Intercomm_merge, or use sends and receives");
  PMPI_Comm_rank(comm, &call.rank);
  PMPI_Comm_size(comm, &call.size);
  return call;
}

/// All ranks agree on whether there are floats, since their types must match.
static Record *endCall(Call call) {
  const Layout *out = call.record->send.layout;
  const Layout *in = call.record->receive.layout;
  if ((out && out->floats) || (in && in->floats))
    useChannel(call.record, openChannel(call.comm));
  return call.record;
}

static Side oneBlock(Call call, Buffer buffer) {
  return makeSide(call.record->site, buffer.memory, buffer.count, buffer.type);
}

static Side blockPerRank(Call call, Buffer buffer) {
  Block *blocks = allocateZeros(call.size, sizeof(Block));
  long total = 0;
  for (int i = 0; i < call.size; ++i) {
    blocks[i].first = buffer.displacements ? buffer.displacements[i] : total;
    blocks[i].count = buffer.counts ? buffer.counts[i] : buffer.count;
    total += blocks[i].count;
  }
  Side side = makeSide(call.record->site, buffer.memory, total, buffer.type);
  side.blocks = blocks;
  side.ranks = call.size;
  return side;
}

HELPER Record *__ad_mpi_Bcast(const char *site, void *buffer, int count,
                              Handle type, int root, Handle comm) {
  Call call = beginCall(site, Broadcast, root, comm);
  Buffer both = {buffer, type, .count = count};
  call.record->receive = oneBlock(call, both);
  if (call.rank == root) {
    call.record->send = oneBlock(call, both);
    call.record->receive.only.kept = true;
  }
  return noteResult(endCall(call), MPI_Bcast(buffer, count, type, root, comm));
}

/// A gather or a scatter, between the root's `many` blocks and `one` per rank.
static Record *describeRooted(const char *site, Pattern pattern, Buffer one,
                              Buffer many, int root, Handle comm) {
  Call call = beginCall(site, pattern, root, comm);
  Record *record = call.record;
  Side *single = pattern == Gather ? &record->send : &record->receive;
  Side *all = pattern == Gather ? &record->receive : &record->send;
  if (one.memory != IN_PLACE)
    *single = oneBlock(call, one);
  if (call.rank == root) {
    *all = blockPerRank(call, many);
    if (one.memory == IN_PLACE)
      all->blocks[root].count = 0;
  }
  return endCall(call);
}

HELPER Record *__ad_mpi_Gather(const char *site, const void *out, int outCount,
                               Handle outType, void *in, int inCount,
                               Handle inType, int root, Handle comm) {
  Record *record =
      describeRooted(site, Gather, (Buffer){out, outType, .count = outCount},
                     (Buffer){in, inType, .count = inCount}, root, comm);
  return noteResult(record, MPI_Gather(out, outCount, outType, in, inCount,
                                       inType, root, comm));
}

HELPER Record *__ad_mpi_Gatherv(const char *site, const void *out, int outCount,
                                Handle outType, void *in, const int *counts,
                                const int *displacements, Handle inType,
                                int root, Handle comm) {
  Record *record = describeRooted(
      site, Gather, (Buffer){out, outType, .count = outCount},
      (Buffer){in, inType, 0, counts, displacements}, root, comm);
  return noteResult(record, MPI_Gatherv(out, outCount, outType, in, counts,
                                        displacements, inType, root, comm));
}

HELPER Record *__ad_mpi_Scatter(const char *site, const void *out, int outCount,
                                Handle outType, void *in, int inCount,
                                Handle inType, int root, Handle comm) {
  Record *record =
      describeRooted(site, Scatter, (Buffer){in, inType, .count = inCount},
                     (Buffer){out, outType, .count = outCount}, root, comm);
  return noteResult(record, MPI_Scatter(out, outCount, outType, in, inCount,
                                        inType, root, comm));
}

HELPER Record *__ad_mpi_Scatterv(const char *site, const void *out,
                                 const int *counts, const int *displacements,
                                 Handle outType, void *in, int inCount,
                                 Handle inType, int root, Handle comm) {
  Record *record = describeRooted(
      site, Scatter, (Buffer){in, inType, .count = inCount},
      (Buffer){out, outType, 0, counts, displacements}, root, comm);
  return noteResult(record, MPI_Scatterv(out, counts, displacements, outType,
                                         in, inCount, inType, root, comm));
}

static Record *describeAllgather(const char *site, Buffer out, Buffer in,
                                 Handle comm) {
  Call call = beginCall(site, GatherEverywhere, 0, comm);
  Record *record = call.record;
  record->receive = blockPerRank(call, in);
  if (out.memory != IN_PLACE) {
    record->send = oneBlock(call, out);
    return endCall(call);
  }
  Block *own = &record->receive.blocks[call.rank];
  record->send = oneBlock(call, in);
  record->send.only = *own;
  own->kept = true;
  return endCall(call);
}

HELPER Record *__ad_mpi_Allgather(const char *site, const void *out,
                                  int outCount, Handle outType, void *in,
                                  int inCount, Handle inType, Handle comm) {
  Record *record =
      describeAllgather(site, (Buffer){out, outType, .count = outCount},
                        (Buffer){in, inType, .count = inCount}, comm);
  return noteResult(
      record, MPI_Allgather(out, outCount, outType, in, inCount, inType, comm));
}

HELPER Record *__ad_mpi_Allgatherv(const char *site, const void *out,
                                   int outCount, Handle outType, void *in,
                                   const int *counts, const int *displacements,
                                   Handle inType, Handle comm) {
  Record *record =
      describeAllgather(site, (Buffer){out, outType, .count = outCount},
                        (Buffer){in, inType, 0, counts, displacements}, comm);
  return noteResult(record, MPI_Allgatherv(out, outCount, outType, in, counts,
                                           displacements, inType, comm));
}

static Record *describeAlltoall(const char *site, Buffer out, Buffer in,
                                Handle comm) {
  Call call = beginCall(site, AllToAll, 0, comm);
  call.record->send = blockPerRank(call, out.memory == IN_PLACE ? in : out);
  call.record->receive = blockPerRank(call, in);
  return endCall(call);
}

HELPER Record *__ad_mpi_Alltoall(const char *site, const void *out,
                                 int outCount, Handle outType, void *in,
                                 int inCount, Handle inType, Handle comm) {
  Record *record =
      describeAlltoall(site, (Buffer){out, outType, .count = outCount},
                       (Buffer){in, inType, .count = inCount}, comm);
  return noteResult(
      record, MPI_Alltoall(out, outCount, outType, in, inCount, inType, comm));
}

HELPER Record *__ad_mpi_Alltoallv(const char *site, const void *out,
                                  const int *outCounts, const int *outStarts,
                                  Handle outType, void *in, const int *inCounts,
                                  const int *inStarts, Handle inType,
                                  Handle comm) {
  Record *record =
      describeAlltoall(site, (Buffer){out, outType, 0, outCounts, outStarts},
                       (Buffer){in, inType, 0, inCounts, inStarts}, comm);
  return noteResult(record,
                    MPI_Alltoallv(out, outCounts, outStarts, outType, in,
                                  inCounts, inStarts, inType, comm));
}

/// Whether two elements of a predefined type are equal, padding aside.
static bool areEqual(const Layout *layout, const char *left,
                     const char *right) {
  for (const Run *run = layout->runs; run < layout->runs + layout->count;
       ++run) {
    bool isPadded = run->content == LongDoubles && __LDBL_MANT_DIG__ == 64;
    if (memcmp(left + run->offset, right + run->offset,
               isPadded ? 10 : run->bytes))
      return false;
  }
  return true;
}

/// Finds the extrema that this rank supplies. A tie goes to the lowest rank.
static void findSuppliers(Record *record, const char *mine, int count,
                          Handle type, Handle op) {
  const Layout *layout = record->send.layout;
  const Channel *channel = record->channel;
  char *best = allocateZeros(count, layout->extent);
  int *ranks = allocateZeros(count, sizeof(int));
  PMPI_Allreduce(mine, best, count, type, op, channel->comm);
  for (long i = 0, at = 0; i < count; ++i, at += layout->extent)
    ranks[i] = areEqual(layout, mine + at, best + at) ? channel->rank : INT_MAX;
  PMPI_Allreduce(IN_PLACE, ranks, count, TYPE_INT, OP_MIN, channel->comm);
  record->supplies = allocateZeros(count, sizeof(bool));
  for (int i = 0; i < count; ++i)
    record->supplies[i] = ranks[i] == channel->rank;
  free(best);
  free(ranks);
}

/// A reduction of the elements of `buffer`, which has the result's counts. It
/// runs before the primal, which may overwrite its input.
static Record *describeReduction(const char *site, Pattern pattern,
                                 const void *out, Buffer buffer, Handle op,
                                 int root, Handle comm) {
  Call call = beginCall(site, pattern, root, comm);
  Record *record = call.record;
  Buffer source = buffer;
  if (out != IN_PLACE)
    source.memory = out;
  bool scatters = pattern == SumAndScatter;
  record->send = (scatters ? blockPerRank : oneBlock)(call, source);
  if (scatters)
    buffer.count = (int)record->send.blocks[call.rank].count;
  if (pattern == Sum ? call.rank == root
                     : pattern != ExclusiveScan || call.rank > 0)
    record->receive = oneBlock(call, buffer);
  endCall(call);
  if (op == OP_SUM || !record->channel)
    return record;

  bool chooses =
      op == OP_MIN || op == OP_MAX || op == OP_MINLOC || op == OP_MAXLOC;
  if (!chooses || pattern == InclusiveScan || pattern == ExclusiveScan ||
      record->send.layout->floats != 1)
    record->pattern = OpaqueReduction;
  else
    findSuppliers(record, source.memory, (int)countFloats(&record->send),
                  buffer.type, op);
  return record;
}

HELPER Record *__ad_mpi_Reduce(const char *site, const void *out, void *in,
                               int count, Handle type, Handle op, int root,
                               Handle comm) {
  Record *record = describeReduction(
      site, Sum, out, (Buffer){in, type, .count = count}, op, root, comm);
  return noteResult(record, MPI_Reduce(out, in, count, type, op, root, comm));
}

#define DEFINE_REDUCTION(name, pattern)                                        \
  HELPER Record *__ad_mpi_##name(const char *site, const void *out, void *in,  \
                                 int count, Handle type, Handle op,            \
                                 Handle comm) {                                \
    Record *record = describeReduction(                                        \
        site, pattern, out, (Buffer){in, type, .count = count}, op, 0, comm);  \
    return noteResult(record, MPI_##name(out, in, count, type, op, comm));     \
  }
DEFINE_REDUCTION(Allreduce, SumEverywhere)
DEFINE_REDUCTION(Scan, InclusiveScan)
DEFINE_REDUCTION(Exscan, ExclusiveScan)
DEFINE_REDUCTION(Reduce_scatter_block, SumAndScatter)

HELPER Record *__ad_mpi_Reduce_scatter(const char *site, const void *out,
                                       void *in, const int *counts, Handle type,
                                       Handle op, Handle comm) {
  Record *record =
      describeReduction(site, SumAndScatter, out,
                        (Buffer){in, type, .counts = counts}, op, 0, comm);
  return noteResult(record,
                    MPI_Reduce_scatter(out, in, counts, type, op, comm));
}
