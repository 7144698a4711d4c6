// Telling Julia's collector which objects are in use.
//
// Only Julia's address spaces show what is a reference, and differentiation
// needs them gone. So the import adds a call of `root` for each reference that
// is live across a collection. The calls travel with the code as it is inlined
// and split, and in the end each gets a slot in a frame of its function.

#include "Steps.h"

#include "Rules/KnownFunctions.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"

namespace llvm::ad::julia {

bool holdsTracked(Type *type) {
  if (type->isPointerTy())
    return type->getPointerAddressSpace() == trackedSpace;
  return any_of(type->subtypes(), holdsTracked);
}

/// Whether control can only leave the block by an exception.
static bool endsInThrow(const BasicBlock &block) {
  return isa<UnreachableInst>(block.getTerminator());
}

namespace {

/// When a call may run the collector.
enum class Collects : uint8_t { Never, BeforeThrowing, Always };

class Collections {
public:
  explicit Collections(Module &module) {
    for (bool changed = true; changed;) {
      changed = false;
      for (Function &function : module)
        for (Instruction &instruction : instructions(function)) {
          Collects found = of(instruction);
          if (endsInThrow(*instruction.getParent()))
            found = std::min(found, Collects::BeforeThrowing);
          if (found > bodies.lookup(&function)) {
            bodies[&function] = found;
            changed = true;
          }
        }
    }
  }

  Collects of(Instruction &instruction) const {
    auto *call = dyn_cast<CallBase>(&instruction);
    if (!call || call->isInlineAsm())
      return Collects::Never;
    auto *callee = dyn_cast<Function>(call->getCalledOperand());
    if (!callee || isa<InvokeInst>(call))
      return Collects::Always;
    if (!callee->isDeclaration())
      return bodies.lookup(callee);
    StringRef name = callee->getName();
    if (name.starts_with("julia."))
      return is_contained({"julia.gc_alloc_obj", "julia.call", "julia.call2",
                           "julia.safepoint"},
                          name)
                 ? Collects::Always
                 : Collects::Never;
    return name.starts_with("llvm.") || name == root ||
                   mlir::ad::lookupMathFunction(name, nullptr)
               ? Collects::Never
               : Collects::Always;
  }

private:
  DenseMap<Function *, Collects> bodies;
};

class RootPlacer {
public:
  RootPlacer(Function &function, const Collections &collections, bool taped)
      : function(function), collections(collections), dominators(function),
        taped(taped) {}

  void run();

private:
  SetVector<Instruction *> findCollections(Instruction &definition) const;
  void rootDefinition(Instruction &definition);
  void rootStackWrite(Instruction &instruction);
  void addRoots(Value *value, BasicBlock::iterator before);

  Function &function;
  const Collections &collections;
  DominatorTree dominators;
  bool taped;
};

} // namespace

/// Whether the result is only valid while the objects of the operands live.
static bool isDerived(Instruction &instruction) {
  if (isa<PHINode>(instruction))
    return !holdsTracked(instruction.getType());
  return isa<AddrSpaceCastInst, BitCastInst, GetElementPtrInst, SelectInst,
             FreezeInst, InsertValueInst, ExtractValueInst>(instruction) ||
         is_contained({"julia.gc_loaded", "julia.pointer_from_objref",
                       "llvm.julia.gc_preserve_begin"},
                      getCalleeName(instruction));
}

/// The calls during which `definition`, or something derived from it, is in
/// use.
SetVector<Instruction *>
RootPlacer::findCollections(Instruction &definition) const {
  SetVector<Instruction *> found, values;
  SmallPtrSet<BasicBlock *, 16> liveOut;
  // Each is the last instruction of a stretch in which the value is live.
  SmallVector<Instruction *> pending;
  auto addLiveOut = [&](BasicBlock *block) {
    if (liveOut.insert(block).second)
      pending.push_back(block->getTerminator());
  };
  values.insert(&definition);
  for (size_t next = 0; next < values.size(); ++next)
    for (Use &use : values[next]->uses()) {
      auto *user = cast<Instruction>(use.getUser());
      if (isDerived(*user))
        values.insert(user);
      // A callee counts on its caller to root the arguments.
      if (collections.of(*user) != Collects::Never)
        found.insert(user);
      if (auto *phi = dyn_cast<PHINode>(user))
        addLiveOut(phi->getIncomingBlock(use));
      else
        pending.push_back(user);
    }
  while (!pending.empty()) {
    Instruction *at = pending.pop_back_val();
    BasicBlock *block = at->getParent();
    for (; at && at != &definition; at = at->getPrevNode())
      if (collections.of(*at) == Collects::Always)
        found.insert(at);
    if (!at)
      for_each(predecessors(block), addLiveOut);
  }
  return found;
}

void RootPlacer::addRoots(Value *value, BasicBlock::iterator before) {
  IRBuilder<> builder(before->getParent(), before);
  if (!builder.getCurrentDebugLocation())
    if (DISubprogram *scope = function.getSubprogram())
      builder.SetCurrentDebugLocation(
          DILocation::get(function.getContext(), 0, 0, scope));
  Type *type = value->getType();
  if (type->isPointerTy()) {
    createCall(builder, root, builder.getVoidTy(),
               {value, builder.getInt1(taped)});
    return;
  }
  unsigned count = type->isArrayTy()    ? type->getArrayNumElements()
                   : type->isStructTy() ? type->getStructNumElements()
                                        : 0;
  for (unsigned i = 0; i < count; ++i)
    if (holdsTracked(ExtractValueInst::getIndexedType(type, i)))
      addRoots(builder.CreateExtractValue(value, i), before);
}

static BasicBlock::iterator after(Instruction &instruction) {
  if (auto *invoke = dyn_cast<InvokeInst>(&instruction))
    return invoke->getNormalDest()->getFirstInsertionPt();
  return isa<PHINode>(instruction)
             ? instruction.getParent()->getFirstInsertionPt()
             : std::next(instruction.getIterator());
}

void RootPlacer::rootDefinition(Instruction &definition) {
  SetVector<Instruction *> calls = findCollections(definition);
  // Bounds checks must cost a loop nothing until they fail.
  auto isCold = [&](Instruction *call) {
    return endsInThrow(*call->getParent()) &&
           call->getParent() != definition.getParent() &&
           dominators.dominates(&definition, call);
  };
  if (!all_of(calls, isCold))
    return addRoots(&definition, after(definition));
  SmallPtrSet<BasicBlock *, 8> done;
  for (Instruction *call : calls)
    if (done.insert(call->getParent()).second)
      addRoots(&definition, call->getParent()->getFirstInsertionPt());
}

/// The collector does not see the stack slots that are left.
void RootPlacer::rootStackWrite(Instruction &instruction) {
  if (auto *store = dyn_cast<StoreInst>(&instruction)) {
    Value *value = store->getValueOperand();
    if (holdsTracked(value->getType()) && !isa<Constant>(value) &&
        isa<AllocaInst>(getUnderlyingObject(store->getPointerOperand(), 0)))
      addRoots(value, store->getIterator());
    return;
  }
  auto *call = dyn_cast<CallBase>(&instruction);
  if (!call || (isa<IntrinsicInst>(call) && !isa<MemTransferInst>(call)))
    return;
  for (Use &operand : call->args()) {
    auto *slot = dyn_cast<AllocaInst>(getUnderlyingObject(operand, 0));
    if (!slot || !holdsTracked(slot->getAllocatedType()) ||
        call->onlyReadsMemory(operand.getOperandNo()))
      continue;
    BasicBlock::iterator place = after(*call);
    IRBuilder<> builder(place->getParent(), place);
    addRoots(builder.CreateLoad(slot->getAllocatedType(), slot), place);
  }
}

/// What is rooted must be an object or null, even where nothing uses it.
static void defineReferences(Instruction &instruction) {
  for (Use &operand : instruction.operands())
    if (isa<UndefValue>(operand) && holdsTracked(operand->getType()))
      operand = Constant::getNullValue(operand->getType());
  auto *slot = dyn_cast<AllocaInst>(&instruction);
  if (slot && holdsTracked(slot->getAllocatedType()))
    IRBuilder<>(slot->getParent(), after(*slot))
        .CreateStore(Constant::getNullValue(slot->getAllocatedType()), slot);
}

void RootPlacer::run() {
  auto all = to_vector(make_pointer_range(instructions(function)));
  if (all_of(all, [&](Instruction *each) {
        return collections.of(*each) == Collects::Never;
      }))
    return;
  for (Instruction *instruction : all)
    defineReferences(*instruction);
  for (Instruction *instruction : all) {
    // A tag is not always an address.
    if (holdsTracked(instruction->getType()) && !isDerived(*instruction) &&
        getCalleeName(*instruction) != "julia.typeof")
      rootDefinition(*instruction);
    rootStackWrite(*instruction);
  }
}

void placeRoots(Module &module, bool taped) {
  Collections collections(module);
  for (Function &function : module)
    if (!function.isDeclaration())
      RootPlacer(function, collections, taped).run();
}

//===----------------------------------------------------------------------===//
// Frames
//===----------------------------------------------------------------------===//

/// A frame holds its encoded size, the previous frame, and the references.
constexpr unsigned frameHeader = 2;

/// Links a frame for `roots` into the task's list at the builder's position.
/// Returns the list and its previous head.
static std::pair<Value *, Value *> pushFrame(IRBuilder<> &builder,
                                             ArrayRef<CallBase *> roots) {
  Type *pointer = builder.getPtrTy();
  Function *function = builder.GetInsertBlock()->getParent();
  BasicBlock &entry = function->getEntryBlock();
  Type *type = ArrayType::get(pointer, frameHeader + roots.size());
  Value *frame = IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  auto slot = [&](unsigned index) {
    return builder.CreateConstGEP1_32(pointer, frame, index);
  };
  Value *list = builder.CreateCall(
      function->getParent()->getOrInsertFunction("ijl_get_pgcstack", pointer));
  Value *previous = builder.CreateLoad(pointer, list);
  builder.CreateMemSet(slot(frameHeader), builder.getInt8(0), 8 * roots.size(),
                       Align(8));
  builder.CreateStore(builder.getInt64(roots.size() << 2), frame);
  builder.CreateStore(previous, slot(1));
  builder.CreateStore(frame, list);
  for (auto [index, call] : enumerate(roots)) {
    builder.SetInsertPoint(call);
    builder.CreateStore(call->getArgOperand(0), slot(frameHeader + index));
  }
  return {list, previous};
}

static void buildFrames(Function &function) {
  SmallVector<CallBase *> all, lasting;
  IRBuilder<> builder(function.getContext());
  for (BasicBlock &block : function) {
    SmallVector<CallBase *> roots;
    for (Instruction &instruction : block)
      if (getCalleeName(instruction) == root)
        roots.push_back(cast<CallBase>(&instruction));
    append_range(all, roots);
    if (!endsInThrow(block)) {
      append_range(lasting, roots);
    } else if (!roots.empty()) {
      // The handler that takes the exception unlinks this frame.
      builder.SetInsertPoint(roots.front());
      pushFrame(builder, roots);
    }
  }
  if (!lasting.empty()) {
    builder.SetInsertPointPastAllocas(&function);
    auto [list, previous] = pushFrame(builder, lasting);
    for (BasicBlock &block : function)
      if (isa<ReturnInst>(block.getTerminator()))
        IRBuilder<>(block.getTerminator()).CreateStore(previous, list);
  }
  for (CallBase *call : all)
    call->eraseFromParent();
}

void buildFrames(Module &module) {
  for (Function &function : module)
    buildFrames(function);
}

} // namespace llvm::ad::julia
