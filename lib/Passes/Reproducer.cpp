// Reporting our own faults, with a file that replays them.

#include "Passes/Reproducer.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::ad;

LogicalResult ad::verifyOwnOutput(Operation *op, StringRef pass) {
  Location place = op->getLoc();
  std::string problem;
  {
    ScopedDiagnosticHandler handler(op->getContext(), [&](Diagnostic &found) {
      if (problem.empty())
        std::tie(place, problem) = std::pair(found.getLocation(), found.str());
    });
    if (succeeded(verify(op)))
      return success();
  }
  return emitError(place) << internalError << pass
                          << " made invalid code: " << problem;
}

std::string ad::quoteForShell(StringRef word) {
  if (!word.empty() && llvm::all_of(word, [](char c) {
        return llvm::isAlnum(c) || StringRef("-_./=,:").contains(c);
      }))
    return word.str();
  return "'" + llvm::join(llvm::to_vector(llvm::split(word, '\'')), "'\\''") +
         "'";
}

const std::string &Reproducer::save() const {
  if (!advice.empty())
    return advice;
  int descriptor = -1;
  SmallString<128> path;
  std::error_code error = llvm::sys::fs::createTemporaryFile(
      "mlir-ad-reproducer", extension, descriptor, path);
  if (!error) {
    llvm::raw_fd_ostream file(descriptor, /*shouldClose=*/true);
    file << input;
    file.close();
    error = file.error();
    file.clear_error();
  }
  advice = "this is a bug in mlir-ad; ";
  if (error)
    advice += "no reproducer could be written (" + error.message() +
              "), so set TMPDIR to a writable folder and try again";
  else
    advice += "please report it with the file that this command replays: "
              "ad-opt " +
              quoteForShell(path) + " " + flags;
  return advice;
}

void Reproducer::print(raw_ostream &stream) const {
  stream << internalError << "it crashed; " << save() << '\n';
}
