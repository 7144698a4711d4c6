// Splits each MPI call into a helper, which makes the call and returns a record
// of it, and a move, which does nothing but stands for the data. Only moves
// have derivatives, and those are moves again, so requests nest.

#include "Calls.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::mpi;

namespace {
/// One buffer of a call.
struct Side {
  Value memory;
  Datatype type{Datatype::Integers};
  int64_t bytes = Offsets::limit;
};

class Recorder {
public:
  Recorder(SymbolTable &symbols, bool hasLooseInPlace)
      : symbols(symbols),
        b(symbols.getOp()->getLoc(), symbols.getOp()->getContext()),
        pointer(b.getType<LLVM::LLVMPointerType>()),
        hasLooseInPlace(hasLooseInPlace) {}

  void visit(LLVM::CallOp call);
  /// Makes `root` stop the program if it leaves a receive pending.
  void enclose(func::FuncOp root);

private:
  void declare(StringRef name, LLVM::LLVMFunctionType type);
  Value callHelper(StringRef name, Type result, ValueRange operands);
  Value createSite();
  void resolveInPlace(Side &send, const Side &receive);
  void addMoves(const Routine &routine, LLVM::CallOp call, Value record,
                const Side &send, const Side &receive);
  void record(const Routine &routine, LLVM::CallOp call);

  SymbolTable &symbols;
  ImplicitLocOpBuilder b;
  Type pointer;
  bool hasLooseInPlace, startsRequests = false;
  llvm::StringMap<LLVM::GlobalOp> sites;
};
} // namespace

static bool isInInactiveCode(Operation *op) {
  return op->getParentOfType<func::FuncOp>()->hasAttr(attr::inactive);
}

void Recorder::declare(StringRef name, LLVM::LLVMFunctionType type) {
  OpBuilder detached(b.getContext());
  if (!symbols.lookup(name))
    symbols.insert(
        LLVM::LLVMFuncOp::create(detached, b.getUnknownLoc(), name, type));
}

Value Recorder::callHelper(StringRef name, Type result, ValueRange operands) {
  std::string full = (helperPrefix + name).str();
  auto type =
      LLVM::LLVMFunctionType::get(result, llvm::to_vector(operands.getTypes()));
  declare(full, type);
  return LLVM::CallOp::create(b, type, full, operands).getResult();
}

/// The current location as text, for the errors that only a run can find.
Value Recorder::createSite() {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (auto place = b.getLoc()->findInstanceOf<FileLineColLoc>())
    stream << place.getFilename().getValue() << ':' << place.getLine() << ':'
           << place.getColumn();
  else if (auto name = b.getLoc()->findInstanceOf<NameLoc>())
    stream << "in '" << name.getName().getValue() << "'";
  else
    stream << "mlir-ad";
  stream << '\0';
  LLVM::GlobalOp &global = sites[text];
  if (!global) {
    OpBuilder detached(b.getContext());
    global = LLVM::GlobalOp::create(
        detached, b.getUnknownLoc(),
        LLVM::LLVMArrayType::get(b.getI8Type(), text.size()),
        /*isConstant=*/true, LLVM::Linkage::Private, "ad.mpi.site",
        b.getStringAttr(text));
    symbols.insert(global);
  }
  return LLVM::AddressOfOp::create(b, global);
}

/// The roles are those of the buffer, its datatype and its count.
static Side readSide(const Routine &routine, ValueRange operands,
                     StringRef memory, StringRef type, StringRef count) {
  Side side{routine.find(operands, memory)};
  if (!side.memory)
    return side;
  side.type = classifyDatatype(routine.find(operands, type));
  APInt items;
  if (Value given = routine.find(operands, count);
      given && side.type.size && matchPattern(given, m_ConstantInt(&items)) &&
      items.isStrictlyPositive())
    side.bytes = items.getSExtValue() * side.type.size;
  return side;
}

/// In place, a collective sends from its receive buffer.
void Recorder::resolveInPlace(Side &send, const Side &receive) {
  if (isInPlace(send.memory)) {
    send = receive;
    return;
  }
  if (!hasLooseInPlace || send.memory == receive.memory ||
      isa_and_nonnull<LLVM::AllocaOp, LLVM::AddressOfOp, LLVM::GEPOp,
                      LLVM::ZeroOp>(send.memory.getDefiningOp()))
    return;
  auto is = [&](int64_t number) -> Value {
    Value marker = LLVM::IntToPtrOp::create(
        b, pointer, arith::ConstantIntOp::create(b, number, 64).getResult());
    return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, send.memory,
                                marker);
  };
  Value inOpenMpi = is(1), inMpich = is(-1);
  send.memory =
      LLVM::SelectOp::create(b, arith::OrIOp::create(b, inOpenMpi, inMpich),
                             receive.memory, send.memory);
  send.bytes = std::max(send.bytes, receive.bytes);
  if (send.type.element != receive.type.element)
    send.type = {};
}

static Message::Buffer describe(const Side &side, int64_t operand) {
  if (!side.memory || isSentinel(side.memory) ||
      side.type.kind == Datatype::Integers)
    return {};
  return {operand, side.type.element, side.bytes};
}

void Recorder::addMoves(const Routine &routine, LLVM::CallOp call, Value record,
                        const Side &send, const Side &receive) {
  Move move{Move::bindName, record, send.memory, receive.memory};
  move.message = {describe(send, Move::sendOperand),
                  describe(receive, Move::receiveOperand)};
  Value operation = routine.find(call.getOperands(), "o");
  bool multiplies = operation && isProduct(operation);
  // No rank can send active data in these ways.
  if (multiplies || receive.type.kind == Datatype::Bytes)
    move.message.received = {};
  auto create = [&] {
    declare(move.callee, Move::getType(b.getContext()));
    return move.create(b);
  };
  if (routine.kind == Routine::Start && receive.memory)
    create();
  move.callee = Move::moveName;
  LLVM::CallOp made = create();

  StringRef refusal;
  if (multiplies)
    refusal = "reduces active data by MPI_PROD, which has no derivative here; "
              "gather the values and multiply them in your own code";
  else if (send.type.kind == Datatype::Bytes)
    refusal = "sends memory with active floats as bytes (MPI_BYTE, MPI_CHAR or "
              "MPI_PACKED), which carry no derivative; use the datatype of the "
              "floats or a struct datatype";
  if (!refusal.empty())
    made->setAttr(
        refusalName,
        b.getStringAttr("'" + *call.getCallee() + "' " + refusal +
                        ", or make the call in an inactive function"));
}

void Recorder::record(const Routine &routine, LLVM::CallOp call) {
  ValueRange arguments = call.getOperands();
  Side send = readSide(routine, arguments, "SB", "sb", "13");
  Side receive = readSide(routine, arguments, "RB", "rb", "23");
  b.setInsertionPoint(call);
  b.setLoc(call.getLoc());
  if (routine.kind == Routine::Collective)
    resolveInPlace(send, receive);
  bool moves = routine.kind == Routine::Completion ||
               send.type.kind != Datatype::Integers ||
               receive.type.kind != Datatype::Integers;
  if (!moves && routine.kind <= Routine::Collective)
    return;

  SmallVector<Value> operands{createSite()};
  if (routine.kind == Routine::Completion)
    operands.push_back(
        arith::ConstantIntOp::create(b, isInInactiveCode(call), 32));
  llvm::append_range(operands, arguments);
  Value record = callHelper(routine.name, pointer, operands);
  if (moves)
    addMoves(routine, call, record, send, receive);
  call.getResult().replaceAllUsesWith(
      callHelper("close", b.getI32Type(), record));
  call.erase();
  startsRequests |= routine.kind == Routine::Start;
}

void Recorder::visit(LLVM::CallOp call) {
  Operation *callee = symbols.lookup(*call.getCallee());
  // What the user says of a function goes before what we know.
  for (StringRef said :
       {attr::inactive, attr::like, attr::forwardRule, attr::reverseRule})
    if (!callee || callee->hasAttr(said))
      return;
  StringRef name = *call.getCallee();
  const Routine *routine = findRoutine(stripPrefix(name));
  if (routine && routine->fits(call))
    return record(*routine, call);

  std::string refusal = explainRefusal(name);
  if (routine)
    refusal = ("'" + name +
               "' is not called with the types that Open MPI or MPICH declare; "
               "include the mpi.h of one of them")
                  .str();
  if (name == Move::moveName || name == Move::bindName) {
    if (!Move::of(call))
      refusal = "this derivative of an MPI call was made while another file "
                "was compiled; put both derivative requests in one file";
  }
  if (refusal.empty() || isInInactiveCode(call))
    return;
  call->setAttr(refusalName, b.getStringAttr(refusal));
  Message().attachTo(call);
}

void Recorder::enclose(func::FuncOp root) {
  if (!startsRequests)
    return;
  b.setLoc(root.getLoc());
  b.setInsertionPointToStart(&root.front());
  Value serial = callHelper("enter", b.getI64Type(), {});
  b.setInsertionPoint(root.front().getTerminator());
  callHelper("leave", b.getType<LLVM::LLVMVoidType>(), serial);
}

static bool callsMpi(Operation *op) {
  auto call = dyn_cast<LLVM::CallOp>(op);
  return call && call.getCallee() &&
         call.getCallee()
             ->take_front(helperPrefix.size())
             .contains_insensitive("mpi_");
}

void ad::recordMpiCalls(ArrayRef<func::FuncOp> copies, SymbolTable &symbols) {
  SmallVector<LLVM::CallOp> calls;
  // Whether MPI_IN_PLACE may reach a call by way of a choice or a variable.
  bool hasLooseInPlace = false;
  for (func::FuncOp function : copies)
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (callsMpi(op))
        calls.push_back(cast<LLVM::CallOp>(op));
      if (isa<LLVM::IntToPtrOp>(op) && isInPlace(op->getResult(0)))
        hasLooseInPlace |= !llvm::all_of(op->getUsers(), callsMpi);
      return isa<GuardOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
  Recorder recorder(symbols, hasLooseInPlace);
  for (LLVM::CallOp call : calls)
    recorder.visit(call);
  recorder.enclose(copies.front());
}
