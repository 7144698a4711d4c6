// Running code that may stop the process, and coming back instead.

#ifndef AD_PYTHON_TRAP_H
#define AD_PYTHON_TRAP_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <optional>
#include <string>

namespace mlir::ad::python {

/// Why trapped code did not return.
struct Stop {
  std::string message;
  /// The memory at fault, if any.
  uintptr_t address = 0;
};

/// Installs the signal handlers, where nothing or nobody has yet. A signal that
/// is raised outside `runTrapped` goes on to the handler that was there before.
void armTraps();

/// Runs `body` on this thread. A fault, an abort, a C++ exception or a call of
/// `stop` ends it early; but for the exception, its frames are then abandoned
/// with all that they own.
std::optional<Stop> runTrapped(llvm::function_ref<void()> body);

/// Leaves the innermost `runTrapped` of this thread.
[[noreturn]] void stop(const char *message, const void *address = nullptr);

} // namespace mlir::ad::python

#endif // AD_PYTHON_TRAP_H
