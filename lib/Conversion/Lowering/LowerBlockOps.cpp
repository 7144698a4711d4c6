// Lowers `ad.copy` and `ad.mirror`, which walk a block of shadow memory by its
// layout.

#include "Dialect/ReplayAttributes.h"
#include "Dialect/StageAttributes.h"
#include "ShadowWords.h"
#include "Steps.h"
#include "Words.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
enum class Action { Move, Transpose, Mirror };

/// Consecutive elements of one kind within a period.
struct Run {
  enum Kind { Float, Mixed, Either, MixedEither, Unknown, Bytes };

  Kind kind;
  Type type;
  int64_t offset, count;

  int64_t size() const { return type.getIntOrFloatBitWidth() / 8; }
  /// An f80 has padding.
  int64_t stride() const { return llvm::bit_ceil<uint64_t>(size()); }
  int64_t end() const { return offset + (count - 1) * stride() + size(); }
  bool isWord() const {
    return kind == Mixed || kind == MixedEither || kind == Unknown;
  }
  bool hasEitherWidth() const { return kind == Either || kind == MixedEither; }

  /// How many elements end within the first `bytes` bytes of the period.
  int64_t countWithin(int64_t bytes) const {
    int64_t room = bytes - offset + stride() - size();
    return std::clamp<int64_t>(room / stride(), 0, count);
  }
};

/// The same position in both blocks. There may be no source.
struct Position {
  Value target, source;
};

class BlockEmitter {
public:
  BlockEmitter(Operation *op, Runtime &runtime, Action action, int64_t period,
               SmallVector<Run> runs)
      : b(op), words(b, runtime), isTagged(op->hasAttr(attr::tagged)),
        coversSeeds(op->hasAttr(attr::displaced)),
        isUnsplit(op->hasAttr(attr::unsplit)), action(action), period(period),
        runs(std::move(runs)) {}

  void emit(Position start, Value bytes);

private:
  template <typename... Step>
  Position advance(Position at, Step... step) {
    Value target = b.advance(at.target, step...);
    return {target, at.source ? b.advance(at.source, step...) : Value()};
  }
  Value load(const Run &run, Value address) {
    return LLVM::LoadOp::create(b, run.type, address, /*alignment=*/1);
  }
  Operation *store(Value value, Value address) {
    return LLVM::StoreOp::create(b, value, address, /*alignment=*/1);
  }

  Words::Place placeOf(const Run &run, Value address) {
    // A mirrored integer is no adjoint either.
    bool transposed = action == Action::Transpose;
    return {address, run.isWord() || transposed, transposed};
  }

  Value readElement(const Run &run, Position at);
  void writeElement(const Run &run, Position at, Value value);
  void addElement(const Run &run, Position at, Value value);
  void emitElements(ArrayRef<Run> elements, Position start);
  std::optional<SmallVector<Run>> listElements(int64_t bytes);

  bool isBulk(const Run &run) const;
  void emitLoop(Value count, function_ref<void(Value)> body);
  void emitRun(const Run &run, Position start, Value count);
  void emitPeriod(Position start, Value bytes);
  void emitLoops(Position start, Value bytes);

  Emitter b;
  Words words;
  /// The source has the widths of its adjoints noted.
  bool isTagged;
  bool coversSeeds, isUnsplit;
  Action action;
  int64_t period;
  SmallVector<Run> runs;
  bool descending = false;
};
} // namespace

/// Blocks of at most this many elements need no loop.
constexpr size_t straightLineLimit = 24;

/// Reads what moves: the adjoint in the target, or else the source.
Value BlockEmitter::readElement(const Run &run, Position at) {
  bool isWordValue = run.hasEitherWidth() && action != Action::Mirror;
  if (!at.source)
    return b.zero(isWordValue ? getWordType(b.getContext()) : run.type);
  if (isWordValue)
    return words.close(words.load(
        placeOf(run, action == Action::Transpose ? at.target : at.source)));
  Value value = load(run, action == Action::Transpose ? at.target : at.source);
  return run.isWord() && action != Action::Mirror ? tangentOfWord(b, value)
                                                  : value;
}

void BlockEmitter::writeElement(const Run &run, Position at, Value value) {
  if (isWordType(value.getType()))
    return words.store(words.open(value), placeOf(run, at.target));
  if (run.isWord()) {
    Value old = load(run, at.target);
    if (run.hasEitherWidth()) {
      Value kept = b.select(words.isAddress(old), b.i64(0), old);
      value = b.select(words.isAddress(value), value, kept);
    } else if (action == Action::Mirror) {
      Value kept = tangentOfWord(b, old);
      value = b.select(isAddressLike(b, value), value, kept);
    } else {
      value = overwriteWord(b, old, value);
    }
  }
  Operation *made = store(value, at.target);
  if (coversSeeds && run.isWord())
    setFlag(made, attr::displaced);
}

void BlockEmitter::addElement(const Run &run, Position at, Value value) {
  if (run.hasEitherWidth())
    return words.accumulate(words.open(value), placeOf(run, at.source));
  Value old = load(run, at.source);
  Value sum = run.isWord() ? tangentOfWord(b, old) : old;
  if (run.kind == Run::Unknown) {
    Value zero = b.zero(run.type);
    Value taken = b.compare(arith::CmpIPredicate::ne, sum, zero);
    Value arrives = b.compare(arith::CmpIPredicate::ne, value, zero);
    b.ifThen(b.both(taken, arrives), [&] {
      FailOp::create(
          b, "cannot add the derivatives of memory that is only ever copied "
             "here, because its type is unknown; copy it element by element, "
             "through pointers of its own type");
    });
    sum = b.select(taken, sum, value);
  } else {
    sum = arith::AddFOp::create(b, sum, value, derivativeFlags);
    if (isTagged && (run.type.isF32() || run.type.isF64()))
      words.claim(at.source, run.type, /*evicts=*/false);
  }
  store(run.isWord() ? overwriteWord(b, old, sum) : sum, at.source);
}

/// Reads every element before it writes any, which is right for any overlap.
void BlockEmitter::emitElements(ArrayRef<Run> elements, Position start) {
  SmallVector<Position> positions;
  SmallVector<Value> values;
  for (const Run &element : elements) {
    positions.push_back(advance(start, element.offset));
    values.push_back(readElement(element, positions.back()));
  }
  bool transposed = action == Action::Transpose;
  for (auto [element, at, value] : llvm::zip(elements, positions, values))
    writeElement(element, at, transposed ? b.zero(value.getType()) : value);
  if (transposed)
    for (auto [element, at, value] : llvm::zip(elements, positions, values))
      addElement(element, at, value);
}

/// The single elements of a block of `bytes` bytes, unless they are too many.
std::optional<SmallVector<Run>> BlockEmitter::listElements(int64_t bytes) {
  SmallVector<Run> elements;
  for (int64_t base = 0; base < bytes; base += period) {
    for (const Run &run : runs) {
      int64_t offset = base + run.offset;
      int64_t end = offset + run.countWithin(bytes - base) * run.stride();
      // The block may start in the middle of a word.
      if (isUnsplit && run.kind == Run::Bytes && end - offset >= 8)
        return std::nullopt;
      while (offset < end) {
        Run element{run.kind, run.type, offset, 1};
        // The widest aligned piece.
        if (run.kind == Run::Bytes)
          element.type = b.getIntegerType(
              8 * std::min(llvm::MinAlign(offset, 8),
                           llvm::bit_floor<uint64_t>(end - offset)));
        if (elements.size() == straightLineLimit)
          return std::nullopt;
        elements.push_back(element);
        offset += element.stride();
      }
    }
  }
  return elements;
}

/// Whether memmove or memset does the work for the run.
bool BlockEmitter::isBulk(const Run &run) const {
  return action != Action::Transpose && !run.isWord() &&
         run.size() == run.stride();
}

void BlockEmitter::emitLoop(Value count, function_ref<void(Value)> body) {
  if (isConstantIntValue(count, 0))
    return;
  Value zero = b.i64(0);
  if (isConstantIntValue(count, 1))
    return body(zero);
  Value one = b.i64(1);
  auto loop = scf::ForOp::create(b, zero, count, one);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value index = loop.getInductionVar();
  if (descending)
    index = arith::SubIOp::create(b, b.createOrFold<arith::SubIOp>(count, one),
                                  index);
  body(index);
}

void BlockEmitter::emitRun(const Run &run, Position start, Value count) {
  if (isConstantIntValue(count, 0))
    return;
  start = advance(start, run.offset);
  Run element{run.kind, run.type, 0, 1};
  if (isConstantIntValue(count, 1))
    return emitElements(element, start);
  if (!isBulk(run))
    return emitLoop(count, [&](Value index) {
      emitElements(element, advance(start, index, run.stride()));
    });
  Value bytes = b.createOrFold<arith::MulIOp>(count, b.i64(run.stride()));
  if (start.source)
    LLVM::MemmoveOp::create(b, start.target, start.source, bytes,
                            /*isVolatile=*/false);
  else
    LLVM::MemsetOp::create(b, start.target, b.zero(b.getI8Type()), bytes,
                           /*isVolatile=*/false);
}

/// Walks the first `bytes` bytes of one period.
void BlockEmitter::emitPeriod(Position start, Value bytes) {
  for (size_t i = 0; i < runs.size(); ++i) {
    const Run &run = runs[descending ? runs.size() - 1 - i : i];
    Value room = b.createOrFold<arith::AddIOp>(
        bytes, b.i64(run.stride() - run.size() - run.offset));
    room = b.createOrFold<arith::MaxSIOp>(room, b.i64(0));
    Value count = b.createOrFold<arith::DivUIOp>(room, b.i64(run.stride()));
    emitRun(run, start,
            b.createOrFold<arith::MinSIOp>(count, b.i64(run.count)));
  }
}

void BlockEmitter::emitLoops(Position start, Value bytes) {
  const Run &first = runs.front();
  if (first.offset == 0 && first.count * first.stride() == period) {
    Value padded = b.createOrFold<arith::AddIOp>(
        bytes, b.i64(first.stride() - first.size()));
    return emitRun(
        first, start,
        b.createOrFold<arith::DivUIOp>(padded, b.i64(first.stride())));
  }
  Value step = b.i64(period);
  Value whole = b.createOrFold<arith::DivUIOp>(bytes, step);
  auto emitRest = [&] {
    emitPeriod(advance(start, whole, period),
               b.createOrFold<arith::RemUIOp>(bytes, step));
  };
  if (descending)
    emitRest();
  emitLoop(whole, [&](Value index) {
    emitPeriod(advance(start, index, period), step);
  });
  if (!descending)
    emitRest();
}

void BlockEmitter::emit(Position start, Value bytes) {
  if (runs.empty())
    return;
  const Run &first = runs.front();
  bool oneCall = isBulk(first) && first.count * first.stride() == period;
  if (std::optional<int64_t> known = getConstantIntValue(bytes);
      known && !oneCall)
    if (std::optional<SmallVector<Run>> elements = listElements(*known))
      return emitElements(*elements, start);
  if (oneCall || !start.source ||
      start.source.getType() != start.target.getType())
    return emitLoops(start, bytes);

  // Only an overlap with the written side above the read side needs the walk
  // from the end. LLVM vectorises the other one, which is the common case.
  auto [from, to] = action == Action::Transpose
                        ? std::pair(start.target, start.source)
                        : std::pair(start.source, start.target);
  Value above = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ult, from, to);
  Value within = LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ult, to,
                                      b.advance(from, bytes));
  b.ifElse(b.both(above, within), [&](bool overlaps) {
    descending = overlaps;
    emitLoops(start, bytes);
  });
}

static Run makeRun(Builder b, int64_t offset, int64_t count, int64_t kind) {
  switch (kind) {
  case 0:
    return {Run::Unknown, b.getI64Type(), offset, count};
  case 1:
    return {Run::Mixed, b.getF64Type(), offset, count};
  case 2:
    return {Run::Either, b.getI64Type(), offset, count};
  case 3:
    return {Run::MixedEither, b.getI64Type(), offset, count};
  case 16:
    return {Run::Float, b.getF16Type(), offset, count};
  case 32:
    return {Run::Float, b.getF32Type(), offset, count};
  case 80:
    return {Run::Float, b.getF80Type(), offset, count};
  case 128:
    return {Run::Float, b.getF128Type(), offset, count};
  default:
    return {Run::Float, b.getF64Type(), offset, count};
  }
}

/// The fields of the op in order, with neighbours of one kind joined.
template <typename Op>
static FailureOr<SmallVector<Run>> readRuns(Op op) {
  if (failed(op.verify()))
    return failure();
  SmallVector<Run> fields, runs;
  for (ArrayRef<int64_t> rest = op.getFields(); !rest.empty();
       rest = rest.drop_front(3))
    fields.push_back(makeRun(Builder(op), rest[0], rest[1], rest[2]));
  llvm::sort(fields, [](auto &a, auto &b) { return a.offset < b.offset; });

  int64_t period = op.getPeriod();
  std::optional<int64_t> bytes = getConstantIntValue(op.getBytes());
  bool repeats = !bytes || *bytes > period;
  for (const Run &field : fields) {
    Run *last = runs.empty() ? nullptr : &runs.back();
    if ((last && field.offset < last->end()) ||
        (repeats && field.end() > period))
      return op.emitOpError("has fields that overlap");
    if (last && last->type == field.type && last->kind == field.kind &&
        last->offset + last->count * last->stride() == field.offset)
      last->count += field.count;
    else
      runs.push_back(field);
  }
  return runs;
}

LogicalResult mlir::ad::lowerBlockOp(CopyOp op, Runtime &runtime) {
  FailureOr<SmallVector<Run>> runs = readRuns(op);
  if (failed(runs))
    return failure();
  // Clearing is its own transpose.
  Action action =
      op.getTransposed() && op.getSource() ? Action::Transpose : Action::Move;
  BlockEmitter(op, runtime, action, op.getPeriod(), std::move(*runs))
      .emit({op.getTarget(), op.getSource()}, op.getBytes());
  op.erase();
  return success();
}

LogicalResult mlir::ad::lowerBlockOp(MirrorOp op, Runtime &runtime) {
  FailureOr<SmallVector<Run>> fields = readRuns(op);
  if (failed(fields))
    return failure();
  Builder b(op);
  SmallVector<Run> runs;
  int64_t covered = 0;
  auto addGap = [&](int64_t end) {
    if (covered < end)
      runs.push_back({Run::Bytes, b.getI8Type(), covered, end - covered});
  };
  for (const Run &field : *fields) {
    addGap(field.offset);
    if (field.isWord())
      runs.push_back({field.kind, b.getI64Type(), field.offset, field.count});
    covered = field.end();
  }
  addGap(op.getPeriod());
  BlockEmitter(op, runtime, Action::Mirror, op.getPeriod(), std::move(runs))
      .emit({op.getTarget(), op.getSource()}, op.getBytes());
  op.erase();
  return success();
}
