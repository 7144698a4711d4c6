// What a fault of ours leaves behind: a message that says so, and the input.

#ifndef AD_PASSES_REPRODUCER_H
#define AD_PASSES_REPRODUCER_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/PrettyStackTrace.h"

namespace mlir::ad {

/// How each message about a bug in this project starts.
inline constexpr StringLiteral internalError = "internal error in mlir-ad: ";

/// Verifies what a pass of ours has made. A failure is an internal error.
LogicalResult verifyOwnOutput(Operation *op, StringRef pass);

/// While it lives, a crash of this thread saves `input` and says how to replay
/// it, if the host prints LLVM's stack dumps.
class Reproducer : llvm::PrettyStackTraceEntry {
public:
  /// `flags` make ad-opt do the same again. `input` must outlive this.
  Reproducer(StringRef input, StringRef extension, std::string flags)
      : input(input), extension(extension), flags(std::move(flags)) {}

  /// Writes the input to a temporary file, once. Gives the advice to print.
  const std::string &save() const;

private:
  void print(raw_ostream &stream) const override;

  StringRef input, extension;
  std::string flags;
  mutable std::string advice;
};

/// `word` as a POSIX shell needs it.
std::string quoteForShell(StringRef word);

} // namespace mlir::ad

#endif // AD_PASSES_REPRODUCER_H
