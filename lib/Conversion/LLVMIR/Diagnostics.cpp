// Reporting MLIR's diagnostics as the host compiler's own.

#include "Prepare.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/IR/DebugInfoMetadata.h"

namespace llvm::ad {
namespace {
/// One level of an inlined call stack. Either part may be unknown.
struct Frame {
  StringRef function;
  mlir::FileLineColLoc place;
};
} // namespace

static void addFrames(mlir::Location location, StringRef function,
                      SmallVectorImpl<Frame> &frames) {
  if (auto call = dyn_cast<mlir::CallSiteLoc>(location)) {
    addFrames(call.getCallee(), function, frames);
    addFrames(call.getCaller(), "", frames);
  } else if (auto named = dyn_cast<mlir::NameLoc>(location)) {
    addFrames(named.getChildLoc(), named.getName(), frames);
  } else if (auto fused = dyn_cast<mlir::FusedLoc>(location);
             fused && !fused.getLocations().empty()) {
    addFrames(fused.getLocations().front(), function, frames);
  } else {
    auto place = dyn_cast<mlir::FileLineColLoc>(location);
    if (place && !place.getLine())
      place = nullptr;
    if (place || !function.empty())
      frames.push_back({function, place});
  }
}

static bool isInLibrary(Frame frame) {
  constexpr StringLiteral folders[] = {
      "usr/include/",   "/lib/",           "/rustc/",          "/rust/deps/",
      "/registry/src/", "/git/checkouts/", "rust/mlir-ad/src/"};
  constexpr StringLiteral prefixes[] = {"std::", "_",
                                        "core::", "alloc::", "mlir_ad::"};
  if (frame.place)
    return any_of(folders, [&](StringRef folder) {
      return frame.place.getFilename().strref().contains(folder);
    });
  return any_of(prefixes, [&](StringRef prefix) {
    return frame.function.ltrim('<').starts_with(prefix);
  });
}

static bool isOnSameLine(Frame left, Frame right) {
  return left.place && right.place &&
         left.place.getFilename() == right.place.getFilename() &&
         left.place.getLine() == right.place.getLine();
}

/// The call stack, from the innermost frame that the user wrote.
static SmallVector<Frame> getFrames(mlir::Location location) {
  SmallVector<Frame> frames;
  addFrames(location, "", frames);
  if (auto *own = find_if_not(frames, isInLibrary); own != frames.end())
    frames.erase(frames.begin(), own);
  return frames;
}

static void printNote(raw_ostream &stream, Frame frame, const Twine &text) {
  stream << '\n';
  if (frame.place)
    stream << frame.place.getFilename().strref() << ':' << frame.place.getLine()
           << ':' << frame.place.getColumn() << ": ";
  stream << "note: " << text;
  if (!frame.place && !frame.function.empty())
    stream << " (in '" << frame.function << "')";
}

/// Without a line, the compiler points at the declaration of the function.
static Site getSite(Program &program, Frame frame) {
  Site site = program.stubs.front().site;
  if (!frame.place && frame.function.empty())
    return site;
  for (Function &function : program.module)
    if (!function.isDeclaration() &&
        getSourceName(function) == frame.function) {
      site = {&function};
      break;
    }
  if (!frame.place)
    return site;
  LLVMContext &context = program.module.getContext();
  DIFile *file = DIFile::get(context, frame.place.getFilename().strref(), "");
  DISubprogram *scope = DISubprogram::getDistinct(
      context, file, frame.function, "", file, 0, nullptr, 0, nullptr, 0, 0,
      DINode::FlagZero, DISubprogram::SPFlagZero, nullptr);
  site.location = DILocation::get(context, frame.place.getLine(),
                                  frame.place.getColumn(), scope);
  return site;
}

void forwardDiagnostic(Program &program, mlir::Diagnostic &diagnostic) {
  SmallVector<Frame> frames = getFrames(diagnostic.getLocation());
  Frame first = frames.empty() ? Frame() : frames.front();
  std::string text = diagnostic.str();
  raw_string_ostream stream(text);
  if (!first.place && !first.function.empty())
    stream << " (in '" << first.function << "'; -g gives the line)";
  // A closure and the call that it is given to often share a line.
  Frame last = first;
  for (Frame caller : drop_begin(frames, !frames.empty()))
    if (!isInLibrary(caller) &&
        !isOnSameLine(caller, std::exchange(last, caller)))
      printNote(stream, caller, "reached from here");
  for (mlir::Diagnostic &note : diagnostic.getNotes()) {
    SmallVector<Frame> noted = getFrames(note.getLocation());
    printNote(stream, noted.empty() ? Frame() : noted.front(), note.str());
  }
  bool isError = diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error;
  program.report(getSite(program, first), text,
                 isError ? DS_Error : DS_Warning);
}

} // namespace llvm::ad
