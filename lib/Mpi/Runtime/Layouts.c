// Finds the floats in a datatype, and moves them between shadows and arrays of
// doubles, which is how all derivatives travel.

#include "Records.h"

static long widthOf(Content content) {
  return content == Floats        ? sizeof(float)
         : content == Doubles     ? sizeof(double)
         : content == LongDoubles ? sizeof(long double)
                                  : 1;
}

static void releaseLayout(Layout *layout) {
  if (layout && --layout->references == 0) {
    free(layout->runs);
    free(layout);
  }
}

static void addRun(Layout *layout, Run run) {
  if (run.bytes == 0)
    return;
  if (run.content >= Floats)
    layout->floats += run.bytes / widthOf(run.content);
  Run *last = layout->count ? &layout->runs[layout->count - 1] : NULL;
  if (last && last->content == run.content &&
      last->offset + last->bytes == run.offset) {
    last->bytes += run.bytes;
    return;
  }
  if (layout->count == layout->capacity) {
    layout->capacity = 2 * layout->capacity + 1;
    layout->runs =
        checkMemory(realloc(layout->runs, layout->capacity * sizeof(Run)));
  }
  layout->runs[layout->count++] = run;
}

static bool isDense(const Layout *layout) {
  return layout->count == 1 && layout->runs->bytes == layout->extent;
}

/// Adds `count` elements of `part`, from `offset` on.
static void addElements(Layout *whole, const Layout *part, long offset,
                        long count) {
  whole->untyped |= part->untyped;
  whole->unknown |= part->unknown;
  bool dense = isDense(part);
  for (long i = 0; i < (dense ? 1 : count); ++i)
    for (long k = 0; k < part->count; ++k) {
      Run run = part->runs[k];
      run.offset += offset + i * part->extent;
      run.bytes *= dense ? count : 1;
      addRun(whole, run);
    }
}

/// The names of the predefined types say what they hold, in every library.
static void describeNamed(Layout *layout, Handle type) {
  char name[MaxObjectName];
  int length;
  PMPI_Type_get_name(type, name, &length);
  bool isComplex = strstr(name, "COMPLEX");
  if (!isComplex && !strstr(name, "DOUBLE") && !strstr(name, "FLOAT") &&
      !strstr(name, "REAL")) {
    layout->untyped = type == TYPE_BYTE || type == TYPE_PACKED;
    addRun(layout, (Run){0, layout->size, layout->size > 1 ? Integers : Bytes});
    return;
  }
  long index = strstr(name, "_INT") ? sizeof(int) : 0;
  long bytes = layout->size - index;
  long width = bytes / (1 + isComplex) / (1 + (strstr(name, "MPI_2") != NULL));
  Content content = width == sizeof(float)    ? Floats
                    : width == sizeof(double) ? Doubles
                                              : LongDoubles;
  layout->unknown = content == LongDoubles && !strstr(name, "LONG_DOUBLE");
  addRun(layout, (Run){0, bytes, content});
  addRun(layout, (Run){bytes, index, Integers});
}

/// `shape` holds the number of dimensions, the sizes, the subsizes, the starts
/// and the order. The dimensions before `depth` have led to element `offset`.
static void addSubarray(Layout *whole, const Layout *part, const int *shape,
                        int depth, long offset) {
  int rank = shape[0];
  const int *sizes = shape + 1, *counts = sizes + rank, *starts = counts + rank;
  int axis = starts[rank] == OrderC ? depth : rank - 1 - depth;
  offset = offset * sizes[axis] + starts[axis];
  if (depth == rank - 1)
    addElements(whole, part, offset * part->extent, counts[axis]);
  else
    for (int i = 0; i < counts[axis]; ++i)
      addSubarray(whole, part, shape, depth + 1, offset + i);
}

/// The arguments of the call that made a datatype.
typedef struct {
  enum Combiner combiner;
  int *numbers;
  long *addresses;
  Layout **parts;
} Recipe;

static void addBlock(Layout *whole, const Recipe *recipe, int i) {
  const int *rest = recipe->numbers + 1, blocks = recipe->numbers[0];
  const long *addresses = recipe->addresses;
  const Layout *part = recipe->parts[recipe->combiner == Struct ? i : 0];
  switch (recipe->combiner) {
  case Vector:
    return addElements(whole, part, part->extent * rest[1] * i, rest[0]);
  case HVector:
    return addElements(whole, part, addresses[0] * i, rest[0]);
  case Indexed:
    return addElements(whole, part, part->extent * rest[blocks + i], rest[i]);
  case IndexedBlock:
    return addElements(whole, part, part->extent * rest[1 + i], rest[0]);
  case HIndexedBlock:
    return addElements(whole, part, addresses[i], rest[0]);
  default:
    return addElements(whole, part, addresses[i], rest[i]);
  }
}

static void follow(Layout *whole, const Recipe *recipe) {
  switch (recipe->combiner) {
  case Dup:
  case Resized:
    return addElements(whole, recipe->parts[0], 0, 1);
  case Contiguous:
    return addElements(whole, recipe->parts[0], 0, recipe->numbers[0]);
  case Subarray:
    return addSubarray(whole, recipe->parts[0], recipe->numbers, 0, 0);
  case Vector:
  case HVector:
  case Indexed:
  case HIndexed:
  case IndexedBlock:
  case HIndexedBlock:
  case Struct:
    for (int i = 0; i < recipe->numbers[0]; ++i)
      addBlock(whole, recipe, i);
    return;
  default:
    whole->unknown = true;
  }
}

typedef struct {
  int numbers, addresses, types, combiner;
} Envelope;

static Envelope getEnvelope(Handle type) {
  Envelope found;
  PMPI_Type_get_envelope(type, &found.numbers, &found.addresses, &found.types,
                         &found.combiner);
  return found;
}

static Layout *flatten(Handle type) {
  Layout *layout = allocateZeros(1, sizeof(Layout));
  layout->references = 1;
  long lowerBound;
  PMPI_Type_get_extent(type, &lowerBound, &layout->extent);
  PMPI_Type_size_x(type, &layout->size);
  Envelope has = getEnvelope(type);
  if (has.combiner == Named) {
    describeNamed(layout, type);
    return layout;
  }
  Recipe recipe = {has.combiner, allocateZeros(has.numbers, sizeof(int)),
                   allocateZeros(has.addresses, sizeof(long)),
                   allocateZeros(has.types, sizeof(Layout *))};
  Handle *types = allocateZeros(has.types, sizeof(Handle));
  PMPI_Type_get_contents(type, has.numbers, has.addresses, has.types,
                         recipe.numbers, recipe.addresses, types);
  for (int i = 0; i < has.types; ++i)
    recipe.parts[i] = flatten(types[i]);
  follow(layout, &recipe);
  for (int i = 0; i < has.types; ++i) {
    releaseLayout(recipe.parts[i]);
    if (getEnvelope(types[i]).combiner != Named)
      PMPI_Type_free(&types[i]);
  }
  free(types);
  free(recipe.numbers);
  free(recipe.addresses);
  free(recipe.parts);
  return layout;
}

/// A new reference to the layout of `type`, which keeps it as an attribute.
static Layout *getLayout(Handle type) {
  Layout *layout;
  int found;
  lock();
  createKeys();
  PMPI_Type_get_attr(type, STATE.layoutKey, &layout, &found);
  if (!found) {
    layout = flatten(type);
    // Characters beside numbers are text. Alone, they may be anything.
    bool onlyBytes = layout->count > 0;
    for (long k = 0; k < layout->count; ++k)
      onlyBytes &= layout->runs[k].content == Bytes;
    layout->untyped |= onlyBytes;
    PMPI_Type_set_attr(type, STATE.layoutKey, layout);
  }
  ++layout->references;
  unlock();
  return layout;
}

/// Describes `count` elements at the start of `buffer`.
static Side makeSide(const char *site, const void *buffer, long count,
                     Handle type) {
  Layout *layout = getLayout(type);
  if (layout->unknown)
    fail(site, "the datatype of this MPI call cannot be followed (it is a "
               "distributed array, or has floats of an unknown format); "
               "describe it with a subarray, vector, indexed or struct type");
  if (!buffer && count > 0 && layout->floats)
    fail(site, "the datatype of this MPI call holds absolute addresses "
               "(MPI_BOTTOM), whose shadows are not known; give its "
               "displacements from the start of one buffer");
  return (Side){layout, NULL, {0, count, false}, 1, LONG_MAX};
}

static const Block *blockOf(const Side *side, int rank) {
  return side->blocks ? &side->blocks[rank] : &side->only;
}

typedef enum { Count, Load, Store, Add, Clear } Action;

#define DEFINE_VISIT(name, Float)                                              \
  static void name(Action action, char *memory, double *wire, long count) {    \
    typedef Float __attribute__((aligned(1))) Unaligned;                       \
    Unaligned *at = (Unaligned *)memory;                                       \
    if (action == Load)                                                        \
      for (long i = 0; i < count; ++i)                                         \
        wire[i] = (double)at[i];                                               \
    else if (action == Store)                                                  \
      for (long i = 0; i < count; ++i)                                         \
        at[i] = (Float)wire[i];                                                \
    else                                                                       \
      for (long i = 0; i < count; ++i)                                         \
        at[i] += wire[i];                                                      \
  }
DEFINE_VISIT(visitFloats, float)
DEFINE_VISIT(visitDoubles, double)
DEFINE_VISIT(visitLongDoubles, long double)

typedef struct {
  Action action;
  char *memory;
  double *wire;
  long floats, bytesLeft;
} Visit;

static void visitRun(Visit *visit, const Layout *layout, Run run, bool kept) {
  if (run.bytes > visit->bytesLeft)
    run.bytes = visit->bytesLeft;
  visit->bytesLeft -= run.bytes;
  long count = run.content >= Floats ? run.bytes / widthOf(run.content) : 0;
  long done = visit->floats;
  visit->floats += count;
  if (visit->action == Count || kept)
    return;
  char *at = visit->memory + run.offset;
  bool overwrites = visit->action == Store || visit->action == Clear;
  if ((visit->action == Clear && count) ||
      (overwrites && run.content == Bytes && layout->untyped))
    memset(at, 0, run.bytes);
  else if (run.content == Floats && count)
    visitFloats(visit->action, at, visit->wire + done, count);
  else if (run.content == Doubles && count)
    visitDoubles(visit->action, at, visit->wire + done, count);
  else if (count)
    visitLongDoubles(visit->action, at, visit->wire + done, count);
}

/// Applies `action` to the floats of `side` in `memory`, which correspond in
/// order to those of `wire`. Returns their number.
static long visitSide(const Side *side, Action action, const char *memory,
                      double *wire) {
  const Layout *layout = side->layout;
  if (!layout || (!layout->floats && !layout->untyped))
    return 0;
  Visit visit = {action, (char *)memory, wire, 0, side->byteLimit};
  bool dense = isDense(layout);
  for (int rank = 0; rank < side->ranks; ++rank) {
    const Block *block = blockOf(side, rank);
    for (long i = 0; i < (dense ? 1 : block->count) && visit.bytesLeft; ++i)
      for (long k = 0; k < layout->count && visit.bytesLeft; ++k) {
        Run run = layout->runs[k];
        run.offset += (block->first + i) * layout->extent;
        run.bytes *= dense ? block->count : 1;
        visitRun(&visit, layout, run, block->kept);
      }
  }
  return visit.floats;
}

static long countFloats(const Side *side) {
  return visitSide(side, Count, NULL, NULL);
}
