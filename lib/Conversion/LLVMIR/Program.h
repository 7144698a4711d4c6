// What the steps of the LLVM IR front end know about the user's module.

#ifndef AD_CONVERSION_LLVMIR_PROGRAM_H
#define AD_CONVERSION_LLVMIR_PROGRAM_H

#include "Conversion/LLVMIR.h"
#include "Dialect/AD.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ValueHandle.h"

namespace llvm::ad {

using mlir::ad::Activity;
using Options = mlir::ad::LLVMIROptions;

/// A place in the user's code. Without debug info only the function is known.
struct Site {
  Function *function = nullptr;
  DebugLoc location;

  static Site of(Instruction &at) {
    return {at.getFunction(), at.getDebugLoc()};
  }
};

enum class Mode {
  Forward,
  Reverse,
  Record,
  SplitForward,
  SplitReverse,
  Release,
  Trim
};

/// A declaration with a flat signature that stands for one request op. It takes
/// the op's inputs, then its tape, and returns its results as a struct.
struct Stub {
  Function *declaration;
  Site site;
  Mode mode;
  /// The function to differentiate, with a flat signature too.
  Function *root = nullptr;
  SmallVector<Activity> arguments, results;
  unsigned width = 1;
  bool keepTape = false;
  /// Whether the root's first argument is the address of the result.
  bool resultInSlot = false;
};

/// What the user has said about a function or global.
struct Annotation {
  bool inactive = false;
  std::string like;
  /// Custom rules, with Enzyme's signatures.
  Function *forward = nullptr, *augment = nullptr, *reverse = nullptr;
  Function *splitAugment = nullptr, *splitForward = nullptr;
  /// A helper to differentiate in place of the function's own body.
  Function *body = nullptr;

  /// Whether something else stands in for the derivative of the body.
  bool replacesBody() const {
    return !like.empty() || forward || reverse || splitForward;
  }
};

struct Program {
  Program(Module &module, const Options &options)
      : module(module), options(options) {}

  /// Reports an error, once per place and text.
  LogicalResult error(const Site &site, const Twine &message);
  void report(const Site &site, const Twine &message, DiagnosticSeverity level);

  /// Adds an internal function, compiled like the one that holds `site`.
  Function *createHelper(FunctionType *type, const Twine &name,
                         const Site &site);
  /// The module's first compile unit; null without debug info.
  DICompileUnit *getDebugUnit() const;
  /// Erases the helpers that nothing calls.
  void eraseUnusedHelpers();

  Module &module;
  const Options &options;
  std::vector<Stub> stubs;
  MapVector<GlobalValue *, Annotation> annotations;
  /// The functions that we added, and on whose behalf.
  MapVector<Function *, Site> helpers;
  /// Our library of bodies, and the helper that stands in for each modelled or
  /// variadic function.
  std::unique_ptr<Module> models;
  DenseMap<Function *, Function *> modelled;
  /// Under LTO: the unoptimised twin of each function, and all the twins.
  DenseMap<Function *, Function *> twinOf;
  SmallPtrSet<Function *, 8> twins;
  /// Before an LTO link: the adapter of each request, and its repeat.
  SmallVector<std::pair<WeakVH, Function *>> repeats;
  /// Saves the module as it arrived, and says how to replay it.
  std::function<std::string()> saveReproducer;
  bool hadError = false;

private:
  StringSet<> reported;
};

/// The name of a symbol as the source spells it.
std::string getSourceName(const GlobalValue &symbol);

/// The file's name as the user gave it, from the current folder.
std::string getPath(const DIFile *file);

/// Gives `to` the target and instrumentation attributes of `from`.
void copyCodegenAttributes(const Function &from, Function &to);

/// Lets `to` use the instruction set extensions of `from` too.
void addTargetFeatures(const Function &from, Function &to);

/// A program that asks the processor for its extensions must run without them.
/// Takes back what `addTargetFeatures` gave the stubs, unless `prepared` needs
/// it.
void limitTargetFeatures(Program &program, Module &prepared);

/// Reads registration globals, `annotate` strings and function attributes.
void collectAnnotations(Program &program);

/// Whether the global only tells the compiler something about its entries.
bool isRegistration(const GlobalVariable &global);

/// Whether anything in the module calls an entry point of the C interface.
bool hasRequests(Module &module);

/// Whether a request reaches code that only a link can supply.
bool needsOtherFiles(Program &program);

/// Before a full LTO link: makes twins, and keeps the registrations alive.
void keepUntilLink(Program &program);
/// At the link: finds the twins, and later erases them.
void collectTwins(Program &program);
void dropTwins(Program &program);
/// Refuses rules and inactive functions that an optimiser may have bypassed.
LogicalResult checkNothingWasInlined(Program &program);
void checkNothingWasDropped(Program &program);
inline constexpr StringLiteral twinTableName = "ad.twins";

/// Before a full LTO link: lets it resolve the finished requests again, with
/// the rules of all files. `takeRepeats` brings those requests back.
void offerRepeats(Program &program);
void takeRepeats(Module &module);
inline constexpr StringLiteral repeatSlotName = "ad.repeat";

/// Replaces each call of an entry point; derivatives become calls of stubs.
LogicalResult lowerRequests(Program &program);

/// Defines the markers that the module reads but only declares.
void defineMarkers(Module &module);

/// A function's custom rules, in the normal form of the `ad` dialect.
struct NormalRules {
  Function *forward = nullptr, *augment = nullptr, *reverse = nullptr;
};
NormalRules adaptCustomRules(Program &program, Function &function);

/// Rewrites the rules of functions that return structs to store them instead.
void wrapStructRules(Program &program);

/// In prepared copies: makes strict floating point plain, and gathers and
/// scatters scalar.
void expandIntrinsics(Module &module);
/// In the user's module: makes ordinary functions of coroutines, ahead of time.
void splitCoroutines(Module &module);

/// Moves the code that the stubs need from `generated` into the user's module.
/// `originals` says which of its symbols each declaration stands for.
void linkBack(Program &program, Module &generated,
              const StringMap<GlobalValue *> &originals);

} // namespace llvm::ad

#endif // AD_CONVERSION_LLVMIR_PROGRAM_H
