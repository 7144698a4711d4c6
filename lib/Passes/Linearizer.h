// The RuleBuilder that the linearize stage gives to rules.

#ifndef AD_LIB_PASSES_LINEARIZER_H
#define AD_LIB_PASSES_LINEARIZER_H

#include "Passes/Stages.h"
#include "PrimalFacts.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::ad {

/// What the functions of one request share while they are linearized.
struct Linearization {
  const Request &request;
  const ActivityAnalysis &analysis;
  const PrimalFacts &facts;
  SymbolTable &symbols;
  /// No other request will differentiate this one's derivative.
  bool isOutermost;

  struct Function {
    func::FuncOp derivative;
    Companions arguments, results;
  };
  /// In order of first call; the bodies are built in that order.
  llvm::MapVector<func::FuncOp, Function> functions;
  llvm::MapVector<std::pair<Operation *, unsigned>, FlatSymbolRefAttr>
      globalShadows;
  /// One list of windows per direction, if any is needed.
  SmallVector<Attribute> windows;
  /// Whether the reverse sweep needs the table of widths.
  bool notesWidths = false;
  /// Whether pointers may replace seeds in the primal sweep.
  bool displacesSeeds = false;
  /// Where a diagnostic has been given, since copies repeat it.
  DenseSet<Location> reported = DenseSet<Location>();

  Function declare(func::FuncOp source, Companions arguments,
                   Companions results);
};

/// Builds the forward derivative of one function.
class Linearizer final : public RuleBuilder {
public:
  Linearizer(Linearization &whole, func::FuncOp source);
  LogicalResult run();

  Value primal(Value value) override { return primals.lookupOrDefault(value); }
  Type tangentType(Value value) override;
  bool holdsFloatBits(Value value) override {
    return analysis.holdsFloatBits(value);
  }
  Value tangent(Value value) override {
    Value known = tangents.lookup({value, lane});
    return known && isWordType(known.getType())
               ? reshape(known, tangentType(value))
               : known;
  }
  void setTangent(Value value, Value tangent) override;
  bool hasShadow(Value value) override { return analysis.hasShadow(value); }
  Value shadow(Value value) override;
  void setShadow(Value value, Value shadow) override {
    shadows[{value, lane}] = shadow;
  }

  // In ShadowMemory.cpp.
  Value shadowCondition(Value memory) override;
  Value ifShadowed(Value memory, function_ref<Value()> body) override;
  LogicalResult load(Value memory, ValueRange indices, Value result) override;
  LogicalResult store(Value value, Value memory, ValueRange indices) override;
  LogicalResult storeTangent(Value tangent, Type type, Value memory) override;
  LogicalResult copyMemory(Value target, Value source, Value bytes) override;
  FailureOr<Value> globalShadow(FlatSymbolRefAttr global,
                                Value address) override;
  LogicalResult beginLifetime(Value memory, Value bytes) override;
  bool staysUnchanged(Value memory) override {
    return whole.facts.staysUnchanged(current, memory);
  }
  bool ownsShadow(Value memory) override { return analysis.ownsShadow(memory); }
  bool freesShadow(Value memory) override {
    return analysis.freesShadow(memory);
  }

  Operation *lookup(FlatSymbolRefAttr symbol) override {
    return whole.symbols.lookup(symbol.getAttr());
  }
  FailureOr<FlatSymbolRefAttr> declare(StringRef name,
                                       LLVM::LLVMFunctionType type) override;

  Companions companions(ValueRange values) override;
  SmallVector<Value> gather(ValueRange values,
                            const Companions &shape) override;
  void bind(ValueRange values, const Companions &shape,
            ValueRange built) override;
  LogicalResult linearizeBlock(Block &block) override;
  LogicalResult linearizeCall(FunctionOpInterface callee) override;
  LogicalResult refuse(const Twine &message) override;

private:
  void checkConstantAliases();
  SmallVector<Value> sizesOf(Value value);
  LogicalResult linearizeOp(Operation *op);
  LogicalResult followCheckpoints(Operation *last);
  LogicalResult applyRule(DifferentiableOpInterface rule);
  LogicalResult report(const Problem &problem);
  /// Whether the current op may well never run, so that it is refused only when
  /// it does.
  bool isSpeculative() const;

  // In CustomRules.cpp.
  LogicalResult applyCustomRule(FunctionOpInterface callee);
  FailureOr<SmallVector<Value>> callRule(FunctionOpInterface callee,
                                         StringRef kind, ValueRange operands,
                                         TypeRange results);

  // In GlobalShadows.cpp.
  /// Hands the shadows that the ops after `last` allocate or free to the window
  /// list.
  LogicalResult retainShadows(Operation *last);
  /// Gives a loaded pointer into a global the shadow of that global.
  LogicalResult findGlobalShadow(Value pointer);
  /// Stops the program if `pointer`, which a global led to, is a second way to
  /// a global that the request names, and the analysis did not foresee that.
  LogicalResult checkGlobalAliases(Value pointer);
  FlatSymbolRefAttr windowList();

  // In ShadowMemory.cpp.
  LogicalResult loadShadow(Value memory, ValueRange indices, Value result);
  Value orPrimal(Value shadow, Value primal);
  Value loadLinear(Type type, Value memory, ValueRange indices, bool mixed);
  void storeLinear(Value tangent, Value memory, ValueRange indices, bool mixed);
  Value mirrorLoad(Value memory, ValueRange indices, Type type);
  void mirrorStore(Value value, Value memory, ValueRange indices);
  void noteSeeds(Value memory, Value bytes);
  void mirrorMixedStore(Value value, Value memory);
  LogicalResult storeWord(Value value, Value memory, const Contents &contents);
  void describeAccess(Operation *access, Value memory, Type type);
  LogicalResult writeTangent(Value tangent, Type type, Value memory,
                             ValueRange indices, const Contents &contents);
  void copyElements(Value target, Value source);
  /// Runs `build`, which calls a library that may repoint `memory`'s first
  /// word.
  LogicalResult followLibraryWrites(function_ref<LogicalResult()> build);

  Linearization &whole;
  const ActivityAnalysis &analysis;
  func::FuncOp source;
  /// The op whose rule is running, and the direction that it runs for.
  Operation *current = nullptr;
  unsigned lane = 0;
  bool hasFailed = false;

  IRMapping primals;
  DenseMap<std::pair<Value, unsigned>, Value> tangents, shadows, conditions;
};

} // namespace mlir::ad

#endif // AD_LIB_PASSES_LINEARIZER_H
