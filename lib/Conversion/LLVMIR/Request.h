// A call of one of Enzyme's entry points, as its markers describe it.

#ifndef AD_CONVERSION_LLVMIR_REQUEST_H
#define AD_CONVERSION_LLVMIR_REQUEST_H

#include "Program.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/Support/Error.h"

namespace llvm::ad {

/// Where a value is among the operands of the call.
struct Operand {
  unsigned index;
  /// If set, the operand points to memory that has the value at this offset.
  std::optional<uint64_t> offset;
  /// If set, this operand times `lane` is added to the pointer, in bytes.
  std::optional<unsigned> stride;
  unsigned lane = 0;
};

struct Parameter {
  Argument *formal;
  Activity activity;
  Operand primal;
  SmallVector<Operand, 1> shadows;
  /// A function or integer that the root can be specialised for.
  Constant *known = nullptr;
};

struct Request {
  Mode mode;
  Function *callee;
  unsigned width = 1;
  /// The parameters of the callee, without the address of a result in memory.
  SmallVector<Parameter> parameters;
  bool activeResult = false;
  /// Whether the call gives the value of the callee.
  bool returnsPrimal = false;
  /// For each lane, a pointer to the seed of a result in memory, or else a seed
  /// per floating member of the result. If empty, the seeds are 1.
  SmallVector<Operand> seeds;
  std::optional<Operand> tape;
  /// Whether `tape` is the caller's block, which holds a pointer to ours.
  bool tapeInBlock = false;
  bool keepTape = false;
};

/// The size of the caller's block, for `__enzyme_augmentsize`.
inline constexpr uint64_t tapeBlockSize = 8;

/// The position of the function among the operands.
inline unsigned getCalleeIndex(const CallBase &call) {
  return call.hasStructRetAttr() ? 1 : 0;
}

/// Looks through casts, stack slots and constant memory. A read of a marker
/// gives the marker's global.
Value *trace(Value *value);

/// The name of the marker that `global` is, or an empty string.
std::string getMarkerName(const Value *global);
bool isKnownMarker(StringRef name);

/// The functions that `value` can be. Empty unless all are known.
SmallVector<Function *> traceFunctions(Value *value);

/// Matches the operands of `call` with the parameters of `callee`.
Expected<Request> parseRequest(CallBase &call, Mode mode, Function &callee);

/// A function with the signature of `adapter` that makes the request of `call`.
Function *createRepeat(Program &program, CallBase &call, Function &adapter,
                       StringRef entryPoint, ArrayRef<Request> requests);

/// Computes the value of a call of `__enzyme_iter`, before it.
Value *createIterationCount(CallBase &call);
/// Makes the request in `adapter` count for those values.
void countOrderIn(Function &adapter);

/// Makes `call` call a helper that converts between its operands and a stub.
/// There is a request for each function that the call may name.
class RequestLowering {
public:
  explicit RequestLowering(Program &program) : program(program) {}

  void lowerDerivative(CallBase &call, StringRef entryPoint,
                       ArrayRef<Request> requests);
  void lowerFreeCaches(CallBase &call);
  void lowerTrim(CallBase &call);
  LogicalResult lowerInactiveCall(CallBase &call, Function &callee);
  /// The call gives its operand, with derivative zero.
  void lowerStopGradient(CallBase &call);
  /// The call is in a wrapper whose arguments are unknown; it ends the program.
  void lowerToFailure(CallBase &call);

private:
  friend class AdapterBuilder;
  Function *createAdapter(CallBase &call);
  Function *getRoot(const Request &request, const Site &site);
  Function *addStub(Stub stub, FunctionType *type, bool mayUnwind);

  Program &program;
  /// Both halves of split mode must differentiate the same root.
  DenseMap<std::pair<Function *, FunctionType *>, Function *> roots;
};

/// Inlines and promotes around a request whose function or markers are out of
/// sight. Returns whether anything changed; the call may be gone if so.
class RequestExposer {
public:
  RequestExposer(Program &program, RequestLowering &lowering)
      : program(program), lowering(lowering) {}

  bool expose(CallBase &call);
  /// Inlines an `always_inline` wrapper now, so that its requests see the
  /// callers' constants. May erase it.
  bool inlineIfAsked(Function &wrapper);
  /// Whether a caller passes the address of a marker as one of the operands.
  static bool receivesMarker(CallBase &call);

private:
  bool inlineIntoCallers(CallBase &call);

  Program &program;
  RequestLowering &lowering;
  SmallPtrSet<Function *, 8> promoted;
  /// The wrappers that have been inlined into their callers.
  SmallPtrSet<Function *, 8> spent;
};

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_REQUEST_H
