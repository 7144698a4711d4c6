// What a function does with the pointers that it is given: whether it writes
// through them, and whether it stays within their arrays.

#include "Compile.h"

#include "llvm/Analysis/MemoryLocation.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

/// The function that `call` enters, if its parameters can be followed.
static Function *getKnownCallee(CallBase &call) {
  Function *callee = call.getCalledFunction();
  return callee && !callee->isDeclaration() && !callee->isVarArg() ? callee
                                                                   : nullptr;
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

namespace {
/// Follows one argument through the program.
class AccessFinder {
public:
  explicit AccessFinder(Argument &argument) : root(argument.getParent()) {
    follow(&argument, /*isSure=*/true);
    while (!pending.empty()) {
      auto [pointer, isSure] = pending.pop_back_val();
      for (Use &use : pointer->uses())
        visit(use, isSure);
    }
  }

  json::Object describe() const {
    json::Object result{{"writes", writes ? "yes" : mayWrite ? "maybe" : "no"}};
    if (types.size() == 1 && !(*types.begin())->isAggregateType()) {
      std::string text;
      raw_string_ostream(text) << **types.begin();
      result["element"] = text;
    }
    return result;
  }

private:
  /// `isSure` is false once the pointer may be another one instead.
  void follow(Value *pointer, bool isSure) {
    if (seen[isSure].insert(pointer).second)
      pending.push_back({pointer, isSure});
  }

  void visit(Use &use, bool isSure) {
    User *user = use.getUser();
    if (isa<GetElementPtrInst, FreezeInst>(user)) {
      follow(user, isSure);
    } else if (isa<PHINode, SelectInst>(user)) {
      SmallVector<const Value *> objects;
      getUnderlyingObjects(user, objects);
      follow(user, isSure && objects.size() == 1);
    } else if (isa<CastInst, BinaryOperator>(user)) {
      follow(user, /*isSure=*/false);
    } else if (auto *exit = dyn_cast<ReturnInst>(user)) {
      mayWrite |= exit->getFunction() != root || !root->use_empty();
    } else if (isa<LoadInst>(user)) {
      types.insert(user->getType()->getScalarType());
    } else if (isa<StoreInst>(user) &&
               use.getOperandNo() == StoreInst::getPointerOperandIndex()) {
      types.insert(getLoadStoreType(user)->getScalarType());
      (isSure ? writes : mayWrite) = true;
    } else if (auto *call = dyn_cast<CallBase>(user);
               call && call->isArgOperand(&use)) {
      visitCall(*call, call->getArgOperandNo(&use), isSure);
    } else if (!isa<ICmpInst>(user)) {
      mayWrite = true;
    }
  }

  void visitCall(CallBase &call, unsigned number, bool isSure) {
    if (call.isByValArgument(number))
      return;
    if (Function *callee = getKnownCallee(call))
      follow(callee->getArg(number), isSure);
    else if (isa<MemIntrinsic>(call) && number == 0)
      (isSure ? writes : mayWrite) = true;
    else if (!call.onlyReadsMemory(number) || !call.doesNotCapture(number))
      mayWrite = true;
  }

  Function *root;
  SmallVector<std::pair<Value *, bool>> pending;
  SmallPtrSet<Value *, 16> seen[2];
  SmallPtrSet<Type *, 2> types;
  bool writes = false, mayWrite = false;
};
} // namespace

json::Array mlir::ad::python::describeAccesses(Function &function) {
  json::Array all;
  for (Argument &argument : function.args())
    all.push_back(argument.getType()->isPointerTy()
                      ? json::Value(AccessFinder(argument).describe())
                      : json::Value(nullptr));
  return all;
}

//===----------------------------------------------------------------------===//
// Bounds
//===----------------------------------------------------------------------===//

namespace {
/// The array that a pointer belongs to, as two i64.
struct Bounds {
  Value *start, *size;
};

/// Makes the checked copies. Bounds go along with a pointer through registers
/// and direct calls. One that is read from memory has none.
class BoundsChecker {
public:
  Function *getCopy(Function &original);
  void finish() {
    while (!pending.empty())
      instrument(*pending.pop_back_val());
  }

private:
  void instrument(Function &copy);
  void propagate(Function &copy);
  void visitCall(CallBase &call);
  void check(Instruction &access, Value *pointer, Value *bytes);
  void stopIf(Value *condition, Instruction &before, Value *start,
              StringRef problem);

  Bounds getBounds(Value *pointer) const {
    auto *i64 = Type::getInt64Ty(pointer->getContext());
    return bounds.lookup_or(pointer, Bounds{Constant::getNullValue(i64),
                                            Constant::getAllOnesValue(i64)});
  }

  DenseMap<Function *, Function *> copies;
  SmallVector<Function *> pending;
  DenseMap<Value *, Bounds> bounds;
};
} // namespace

Function *BoundsChecker::getCopy(Function &original) {
  Function *&copy = copies[&original];
  if (copy)
    return copy;
  SmallVector<Type *> types(original.getFunctionType()->params());
  for (Argument &argument : original.args())
    if (argument.getType()->isPointerTy())
      types.append(2, Type::getInt64Ty(original.getContext()));
  copy = Function::Create(
      FunctionType::get(original.getReturnType(), types, /*isVarArg=*/false),
      GlobalValue::InternalLinkage, original.getName() + ".checked",
      original.getParent());
  ValueToValueMapTy mapping;
  Argument *extra = copy->arg_begin() + original.arg_size();
  for (auto [from, to] : zip(original.args(), copy->args())) {
    mapping[&from] = &to;
    if (!from.getType()->isPointerTy())
      continue;
    if (!from.hasByValAttr())
      bounds[&to] = {extra, extra + 1};
    extra += 2;
  }
  SmallVector<ReturnInst *> returns;
  CloneFunctionInto(copy, &original, mapping,
                    CloneFunctionChangeType::LocalChangesOnly, returns);
  copy->setVisibility(GlobalValue::DefaultVisibility);
  copy->setDSOLocal(true);
  copy->removeFnAttr(Attribute::Memory);
  copy->removeFnAttr(Attribute::WillReturn);
  pending.push_back(copy);
  return copy;
}

/// Gives bounds to each pointer that is made from one that has them.
void BoundsChecker::propagate(Function &copy) {
  SmallVector<Value *> reached;
  for (Argument &argument : copy.args())
    if (bounds.contains(&argument))
      reached.push_back(&argument);
  // The bounds of a choice are like choices, whose operands come last.
  SmallVector<Instruction *> choices;
  while (!reached.empty()) {
    Value *pointer = reached.pop_back_val();
    for (User *user : pointer->users()) {
      if (!isa<GetElementPtrInst, PHINode, SelectInst>(user) ||
          !user->getType()->isPointerTy() || bounds.contains(user))
        continue;
      auto *made = cast<Instruction>(user);
      Bounds own = bounds.lookup(pointer);
      if (!isa<GetElementPtrInst>(made)) {
        for (Value **part : {&own.start, &own.size}) {
          Instruction *choice = made->clone();
          choice->mutateType((*part)->getType());
          choice->insertBefore(made->getIterator());
          for (Use &operand : choice->operands())
            if (operand->getType()->isPointerTy())
              operand.set(*part);
          *part = choice;
        }
        choices.push_back(made);
      }
      bounds[made] = own;
      reached.push_back(made);
    }
  }
  for (Instruction *choice : choices) {
    Bounds own = bounds.lookup(choice);
    for (Use &operand : choice->operands()) {
      if (!operand->getType()->isPointerTy())
        continue;
      Bounds given = getBounds(operand);
      cast<User>(own.start)->setOperand(operand.getOperandNo(), given.start);
      cast<User>(own.size)->setOperand(operand.getOperandNo(), given.size);
    }
  }
}

void BoundsChecker::stopIf(Value *condition, Instruction &before, Value *start,
                           StringRef problem) {
  std::string message;
  raw_string_ostream stream(message);
  if (DILocation *place = before.getDebugLoc(); place && place->getLine())
    stream << place->getFilename() << ':' << place->getLine() << ':'
           << place->getColumn() << ": ";
  stream << "error: " << problem;
  IRBuilder<> b(SplitBlockAndInsertIfThen(condition, before.getIterator(),
                                          /*Unreachable=*/true));
  FunctionCallee stop = before.getModule()->getOrInsertFunction(
      mlir::ad::python::stopSymbol, b.getVoidTy(), b.getPtrTy(), b.getPtrTy());
  b.CreateCall(stop, {b.CreateGlobalString(message),
                      b.CreateIntToPtr(start, b.getPtrTy())});
}

void BoundsChecker::check(Instruction &access, Value *pointer, Value *bytes) {
  if (!bounds.contains(pointer))
    return;
  auto [start, size] = bounds.lookup(pointer);
  IRBuilder<> b(&access);
  bytes = b.CreateZExtOrTrunc(bytes, b.getInt64Ty());
  // Otherwise a pointer far out of bounds is poison, and so is the test.
  if (auto *step = dyn_cast<GetElementPtrInst>(pointer))
    step->setNoWrapFlags(GEPNoWrapFlags::none());
  Value *offset = b.CreateSub(b.CreatePtrToInt(pointer, b.getInt64Ty()), start);
  // How many offsets leave room for the access; a loop computes it once.
  Value *limit = b.CreateBinaryIntrinsic(Intrinsic::usub_sat, size,
                                         b.CreateSub(bytes, b.getInt64(1)));
  stopIf(b.CreateAnd(b.CreateICmpUGE(offset, limit), b.CreateIsNotNull(bytes)),
         access, start, "out-of-bounds access");
}

void BoundsChecker::visitCall(CallBase &call) {
  if (none_of(call.args(), [&](Value *v) { return bounds.contains(v); }))
    return;
  if (auto *block = dyn_cast<MemIntrinsic>(&call)) {
    for (Value *pointer : call.args())
      check(call, pointer, block->getLength());
    return;
  }
  if (Function *declared = call.getCalledFunction();
      declared && is_contained({"free", "realloc"}, declared->getName())) {
    Value *start = getBounds(call.getArgOperand(0)).start;
    IRBuilder<> b(&call);
    stopIf(b.CreateAnd(b.CreateIsNotNull(start),
                       b.CreateIsNotNull(call.getArgOperand(0))),
           call, start, "the function frees memory that belongs to Python");
    return;
  }
  Function *callee = getKnownCallee(call);
  if (!callee || call.isMustTailCall())
    return;
  SmallVector<Value *> operands(call.args());
  for (Value *operand : call.args())
    if (operand->getType()->isPointerTy())
      operands.append({getBounds(operand).start, getBounds(operand).size});
  IRBuilder<> b(&call);
  CallBase *checked;
  if (auto *invoke = dyn_cast<InvokeInst>(&call))
    checked = b.CreateInvoke(getCopy(*callee), invoke->getNormalDest(),
                             invoke->getUnwindDest(), operands);
  else
    checked = b.CreateCall(getCopy(*callee), operands);
  checked->setCallingConv(call.getCallingConv());
  checked->setAttributes(
      call.getAttributes().removeFnAttributes(call.getContext()));
  call.replaceAllUsesWith(checked);
  call.eraseFromParent();
}

void BoundsChecker::instrument(Function &copy) {
  propagate(copy);
  auto *i64 = Type::getInt64Ty(copy.getContext());
  for (Instruction *instruction :
       to_vector(make_pointer_range(instructions(copy)))) {
    if (auto *call = dyn_cast<CallBase>(instruction))
      visitCall(*call);
    else if (auto place = MemoryLocation::getOrNone(instruction);
             place && place->Size.isPrecise())
      check(*instruction, const_cast<Value *>(place->Ptr),
            ConstantInt::get(i64, place->Size.getValue().getKnownMinValue()));
  }
}

void mlir::ad::python::checkBounds(MutableArrayRef<Function *> functions) {
  BoundsChecker checker;
  for (Function *&function : functions)
    function = checker.getCopy(*function);
  checker.finish();
}
