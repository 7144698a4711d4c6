// The known functions of Rust. Everything else in its standard library is
// differentiated through its body.

#include "Rules/RustFunctions.h"

#include "CoreRules.h"
#include "LibraryTables.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
struct Group {
  RustRole role;
  /// Patterns for demangled paths, separated by `|`. The two manglings write a
  /// method as `<Type>::name` and `Type::name`; both are matched as the latter.
  StringLiteral patterns;
};
} // namespace

constexpr Group table[] = {
    {RustRole::Allocate, "__rustc::__rust_alloc"},
    {RustRole::AllocateZeroed, "__rustc::__rust_alloc_zeroed"},
    {RustRole::Deallocate, "__rustc::__rust_dealloc"},
    {RustRole::Reallocate, "__rustc::__rust_realloc"},
    {RustRole::Observe, "__rustc::__rust_no_alloc_shim_is_unstable*"},
    // Output and formatting.
    {RustRole::Observe, "std::io::stdio::_print|std::io::stdio::_eprint|"
                        "std::io::stdio::stdout|std::io::stdio::stderr"},
    {RustRole::WriteText,
     "core::fmt::write|alloc::fmt::format::format_inner|"
     "core::fmt::Formatter::{write,pad,debug}*|core::fmt::builders::*|"
     "<* as core::fmt::*>::fmt|*<impl core::fmt::* for *>::fmt|"
     "std::io::default_write_fmt*|std::io::stdio::Std{out,err}::*|"
     "<{,&}std::io::stdio::Std{out,err}* as std::io::Write>::*"},
    // Time, the seeds of hash maps, and the processor's features.
    {RustRole::WriteText, "std::time::Instant::*|std::time::SystemTime::*|"
                          "std::sys::random::*hashmap_random_keys|"
                          "std_detect::detect::cache::detect_and_initialize"},
    // Waiting for a lock, and asking whether it is poisoned.
    {RustRole::Observe,
     "std::sys::sync::mutex::*::Mutex::{lock_contended,wake}|"
     "std::sys::sync::rwlock::*::RwLock::{*_contended,wake_*}|"
     "std::panicking::panic_count::is_zero_slow_path"},
    {RustRole::TestForZero, "*alloc::vec::is_zero::IsZero>::is_zero*|"
                            "*alloc::vec::spec_from_elem::SpecFromElem>::*|"
                            "alloc::vec::from_elem{,::<*}"},
    {RustRole::Checkpoint, "mlir_ad::checkpoint::checkpoint"},
    {RustRole::Describe, "mlir_ad::request::describe"},
    {RustRole::DetectedFeatures, "std_detect::detect::cache::CACHE"},
    // The destructor runs after the request.
    {RustRole::Observe, "std::sys::thread_local::destructors::*register"},
    {RustRole::StopGradient, "mlir_ad::constant::run{,::<*}"},
};

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

/// One name of a path in the legacy mangling, such as `_$LT$a..B$GT$`.
static void appendUnescaped(StringRef name, std::string &path) {
  if (name.starts_with("_$"))
    name = name.drop_front();
  while (!name.empty()) {
    if (name.consume_front("..")) {
      path += "::";
    } else if (name.consume_front("$")) {
      auto [code, rest] = name.split('$');
      unsigned character = StringSwitch<char>(code)
                               .Case("SP", '@')
                               .Case("BP", '*')
                               .Case("RF", '&')
                               .Case("LT", '<')
                               .Case("GT", '>')
                               .Case("LP", '(')
                               .Case("RP", ')')
                               .Case("C", ',')
                               .Default('?');
      if (code.consume_front("u") &&
          (code.getAsInteger(16, character) || character > 127))
        character = '?';
      path += static_cast<char>(character);
      name = rest;
    } else {
      path += name.front();
      name = name.drop_front();
    }
  }
}

/// A legacy symbol is a nested name of C++ whose last part is a hash.
static std::optional<std::string> demangleLegacy(StringRef names) {
  std::string path;
  size_t length = 0;
  while (!names.consumeInteger(10, length) && length < names.size()) {
    StringRef name = names.take_front(length);
    names = names.drop_front(length);
    if (names.front() == 'E' && length == 17 && name.consume_front("h") &&
        llvm::all_of(name, llvm::isHexDigit))
      return path;
    if (!path.empty())
      path += "::";
    appendUnescaped(name, path);
  }
  return std::nullopt;
}

std::optional<std::string> ad::demangleRust(StringRef symbol) {
  if (symbol.consume_front("_ZN"))
    return demangleLegacy(symbol);
  // Optimisers and linkers add suffixes to tell symbols apart.
  symbol = symbol.split('.').first;
  // Before 1.88 the allocator's symbols were not mangled.
  if (symbol.starts_with("__rust_"))
    return ("__rustc::" + symbol).str();
  std::unique_ptr<char, decltype(&std::free)> path(llvm::rustDemangle(symbol),
                                                   &std::free);
  return path ? std::optional<std::string>(path.get()) : std::nullopt;
}

std::optional<RustRole> ad::getRustRole(StringRef symbol) {
  static const auto patterns = [] {
    std::vector<std::pair<llvm::GlobPattern, RustRole>> all;
    for (const Group &group : table)
      for (StringRef pattern : llvm::split(group.patterns, '|'))
        all.emplace_back(
            llvm::cantFail(llvm::GlobPattern::create(pattern, /*MaxSub=*/8)),
            group.role);
    return all;
  }();
  std::optional<std::string> path = demangleRust(symbol);
  if (!path)
    return std::nullopt;
  if (size_t end = path->find(">::"); end != std::string::npos &&
                                      path->front() == '<' &&
                                      path->find_first_of(" <", 1) > end)
    path->erase(end, 1).erase(0, 1);
  for (const auto &[pattern, role] : patterns)
    if (pattern.match(*path))
      return role;
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Rules
//===----------------------------------------------------------------------===//

static KnownFunction getAllocation(bool zeroed) {
  // Enough for any float; a shadow promises no more than that.
  constexpr uint64_t alignment = 16;
  return {
      [](FlowBuilder &flow, Operation *call) {
        flow.allocate(call->getResult(0), Storage::Heap);
      },
      [zeroed](RuleBuilder &b, Operation *call) {
        Value memory = call->getResult(0);
        if (!b.hasShadow(memory))
          return success();
        Value bytes = b.primal(call->getOperand(0));
        Value isNull =
            LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, b.primal(memory),
                                 LLVM::ZeroOp::create(b, memory.getType()));
        // The allocator takes no empty requests, even after a failure.
        Value one = LLVM::ConstantOp::create(b, bytes.getType(), 1);
        bytes = LLVM::SelectOp::create(b, isNull, one, bytes);
        Operation *shadow = repeatOnShadows(b, call);
        shadow->setOperand(0, bytes);
        adoptShadow(b, memory, shadow, 0, alignment);
        return zeroed ? b.beginLifetime(memory, asBytes(b, bytes)) : success();
      }};
}

static KnownFunction getDeallocation() {
  return {[](FlowBuilder &flow, Operation *call) {
            flow.free(call->getOperand(0));
          },
          [](RuleBuilder &b, Operation *call) {
            freeShadow(b, call, call->getOperand(0));
            return success();
          }};
}

static KnownFunction getInactive(bool writes) {
  return {[writes](FlowBuilder &flow, Operation *call) {
            SmallVector<Value> written;
            for (Value operand : call->getOperands())
              if (writes && isMemoryType(operand.getType()))
                written.push_back(operand);
            flow.inactive(written);
            for (Leaf leaf : getResultLeaves(call).value_or(Leaves()))
              if (isMemoryType(leaf.value.getType()))
                flow.foreign(leaf.value);
          },
          [](RuleBuilder &, Operation *) { return success(); }};
}

std::optional<KnownFunction> ad::lookupRustFunction(StringRef name,
                                                    Operation *call) {
  std::optional<RustRole> role = getRustRole(name);
  if (role == RustRole::Observe || role == RustRole::WriteText ||
      role == RustRole::Describe)
    return getInactive(role == RustRole::WriteText);
  if (role == RustRole::Deallocate && (!call || hasOperands(call, "pii")))
    return getDeallocation();
  if ((role == RustRole::Allocate || role == RustRole::AllocateZeroed) &&
      (!call || (hasOperands(call, "ii") && call->getNumResults() == 1 &&
                 isMemoryType(call->getResult(0).getType()))))
    return getAllocation(role == RustRole::AllocateZeroed);
  return std::nullopt;
}
