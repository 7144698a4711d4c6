// The flow of messages, and the choice of which ones to take as constant.

#include "Analysis/Messages.h"
#include "Dialect/StageAttributes.h"

using namespace mlir;
using namespace mlir::ad;
using Origin = Object::Origin;
using Verdict = Message::Verdict;

constexpr StringLiteral messageName = "ad.message";
constexpr StringLiteral sentTypeName = "ad.sent",
                        receivedTypeName = "ad.received";

std::optional<Message> Message::of(Operation *op) {
  auto numbers =
      dyn_cast_or_null<DenseI64ArrayAttr>(op->getDiscardableAttr(messageName));
  int64_t operands = op->getNumOperands();
  if (!numbers || numbers.size() != 6 || numbers[0] >= operands ||
      numbers[2] >= operands)
    return std::nullopt;
  auto typeOf = [&](StringRef name) {
    auto type = op->getAttrOfType<TypeAttr>(name);
    return type ? type.getValue() : Type();
  };
  return Message{{numbers[0], typeOf(sentTypeName), numbers[1]},
                 {numbers[2], typeOf(receivedTypeName), numbers[3]},
                 numbers[4] != 0,
                 static_cast<Verdict>(numbers[5])};
}

void Message::attachTo(Operation *op) const {
  op->setAttr(messageName,
              DenseI64ArrayAttr::get(
                  op->getContext(),
                  {sent.operand, sent.bytes, received.operand, received.bytes,
                   sendsActiveData, llvm::to_underlying(verdict)}));
  for (auto [name, type] : {std::pair(sentTypeName, sent.element),
                            std::pair(receivedTypeName, received.element)}) {
    if (type)
      op->setAttr(name, TypeAttr::get(type));
    else
      op->removeAttr(name);
  }
}

namespace {
class MessageFlow {
public:
  MessageFlow(FlowGraph &graph, Operation *op)
      : graph(graph), op(op),
        pointer(LLVM::LLVMPointerType::get(op->getContext())) {}

  /// An op that computes with active data is given to its rule.
  void involve() {
    Type real = Float64Type::get(op->getContext());
    add(Edge::Compute, remoteFloat(real), graph.newCell(real));
  }

  /// The receiver is like a caller who reads the data from a `dup` argument.
  void send(const Message::Buffer &buffer) {
    Cell &outside = pointerTo(graph.newObject(Origin::Duplicated, op));
    if (!buffer.element) {
      add(Edge::CopyMemory, start(buffer), outside).size = buffer.bytes;
      return;
    }
    Cell &value = computedFloat(buffer.element);
    add(Edge::Load, elements(buffer), value);
    add(Edge::Store, value, outside);
  }

  void receive(const Message::Buffer &buffer) {
    if (buffer.element) {
      add(Edge::Store, remoteFloat(buffer.element), elements(buffer));
      return;
    }
    // Like the caller's bytes, these are whatever floats they are used as.
    Object &outside = graph.newObject(Origin::Stack, op);
    Cell &bytes = graph.slot(outside, Offsets::multiples(1), 1, true).cell;
    bytes.varied = kinds::Floats;
    bytes.reason = op;
    add(Edge::CopyMemory, pointerTo(outside), start(buffer)).size =
        buffer.bytes;
  }

private:
  Edge &add(Edge::Kind kind, Cell &from, Cell &to) {
    return graph.edges.emplace_back(Edge{kind, op, &from, &to});
  }
  Cell &computedFloat(Type type) {
    Cell &value = graph.newCell(type);
    value.computedKinds = value.kinds;
    return value;
  }
  /// A cell that has a reason but no source is where a message comes in.
  Cell &remoteFloat(Type type) {
    Cell &value = computedFloat(type);
    value.varied = value.kinds;
    value.reason = op;
    return value;
  }
  Cell &pointerTo(Object &object) {
    Cell &address = graph.newCell(pointer);
    addTarget(address, object, Offsets::exactly(0));
    return address;
  }
  Cell &start(const Message::Buffer &buffer) {
    return graph.cell(op->getOperand(buffer.operand));
  }
  Cell &elements(const Message::Buffer &buffer) {
    auto stride =
        static_cast<int64_t>(llvm::PowerOf2Ceil(graph.sizeOf(buffer.element)));
    Cell &any = graph.newCell(pointer);
    add(Edge::Offset, start(buffer), any).offsets =
        buffer.bytes == Offsets::limit
            ? Offsets::elements(stride)
            : Offsets::elements(stride,
                                std::max<int64_t>(buffer.bytes / stride, 1));
    return any;
  }

  FlowGraph &graph;
  Operation *op;
  Type pointer;
};
} // namespace

static bool isInInactiveCode(Operation *op) {
  return op->getParentOfType<func::FuncOp>()->hasAttr(attr::inactive);
}

void ad::addMessageFlow(FlowGraph &graph, Operation *op) {
  std::optional<Message> message = Message::of(op);
  if (!message)
    return;
  MessageFlow flow(graph, op);
  flow.involve();
  if (isInInactiveCode(op))
    return;
  if (message->sent.operand >= 0)
    flow.send(message->sent);
  if (message->received.operand >= 0 && message->verdict != Verdict::Constant)
    flow.receive(message->received);
}

/// Active data among what `op` sends, or null.
static const Cell *findSentData(const FlowGraph &graph, Operation *op) {
  Message::Buffer sent = Message::of(op)->sent;
  const Cell *pointer =
      sent.operand < 0 ? nullptr : graph.find(op->getOperand(sent.operand));
  if (!pointer || isInInactiveCode(op))
    return nullptr;
  for (const Target &target : pointer->targets)
    for (const Slot &slot : target.object->slots)
      if (holdsActiveData(slot) &&
          mayOverlap(target.offsets, sent.bytes, slot.offsets, slot.cell.size))
        return &slot.cell;
  return nullptr;
}

/// The message that first made `cell` active, or null.
static Operation *findOrigin(const Cell *cell) {
  while (cell && cell->source)
    cell = cell->source;
  return cell && cell->reason && Message::of(cell->reason) ? cell->reason
                                                           : nullptr;
}

/// A problem there is only reported if the op runs, which it may never do.
static bool isSpeculative(Operation *op) {
  for (; op; op = op->getParentOp())
    if (op->hasAttr(attr::speculative) || op->hasAttr(attr::candidate))
      return true;
  return false;
}

static bool changeVerdict(Operation *op, Verdict from, Verdict to) {
  std::optional<Message> message = op ? Message::of(op) : std::nullopt;
  if (!message || message->verdict != from)
    return false;
  message->verdict = to;
  message->attachTo(op);
  return true;
}

bool ad::reviseMessages(const ActivityAnalysis &analysis) {
  const FlowGraph &graph = analysis.getGraph();
  SmallVector<Operation *> messages, culprits;
  for (func::FuncOp function : graph.functions)
    function.walk([&](Operation *op) {
      bool isMessage = Message::of(op).has_value();
      if (isMessage)
        messages.push_back(op);
      const Problem *problem = analysis.problem(op);
      if (problem && !problem->isWarning && !isSpeculative(op))
        culprits.push_back(isMessage ? op
                           : problem->cause
                               ? findOrigin(problem->cause)
                               : findOrigin(analysis.activeInput(op)));
    });

  const Cell *anySent = nullptr;
  bool allActive = true;
  for (Operation *op : messages) {
    Message message = *Message::of(op);
    const Cell *data = findSentData(graph, op);
    anySent = anySent ? anySent : data;
    allActive &= data || message.sent.operand < 0;
    message.sendsActiveData = data != nullptr;
    message.attachTo(op);
  }

  bool changed = false;
  // The other ranks most likely send what this one does. If that is active
  // whatever we receive, an error now is better than one at run time.
  for (Operation *op : messages) {
    Message message = *Message::of(op);
    const Cell *data = message.sent.operand >= 0 ? findSentData(graph, op)
                       : allActive               ? anySent
                                                 : nullptr;
    if (message.verdict == Verdict::Constant && data && !changed)
      changed =
          changeVerdict(findOrigin(data), Verdict::Open, Verdict::Constant) ||
          changeVerdict(op, Verdict::Constant, Verdict::Active);
  }
  for (Operation *op : culprits)
    changed |= changeVerdict(op, Verdict::Open, Verdict::Constant);
  return changed;
}
