// Prints an explanation as text, or as one page of HTML.

#include "Explainer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::ad;
using Note = RequestReport::Note;

constexpr StringLiteral topicNames[] = {"active",     "zero",     "taped",
                                        "recomputed", "reloaded", "check"};
constexpr StringLiteral noRequests = "There is no request to explain.";
constexpr StringLiteral noLines = "compile with -g for source lines";

static StringRef getTopic(const Note &note) {
  return topicNames[static_cast<size_t>(note.first)];
}

namespace {
/// Reads each source once.
class Sources {
public:
  explicit Sources(const Explanation &explanation) : explanation(explanation) {}

  /// Empty if the line cannot be read.
  StringRef getLine(const std::string &file, unsigned line) {
    const std::vector<std::string> &all = getLines(file);
    return line && line <= all.size() ? StringRef(all[line - 1]) : "";
  }

  const std::vector<std::string> &getLines(const std::string &file) {
    auto [known, isNew] = lines.try_emplace(file);
    if (!isNew)
      return known->second;
    std::string text;
    if (auto given = explanation.sources.find(file);
        given != explanation.sources.end())
      text = given->second;
    else if (llvm::sys::fs::is_regular_file(file))
      if (auto buffer = llvm::MemoryBuffer::getFile(file))
        text = (*buffer)->getBuffer();
    for (StringRef line : llvm::split(text, '\n'))
      known->second.push_back(line.rtrim().str());
    return known->second;
  }

private:
  const Explanation &explanation;
  std::map<std::string, std::vector<std::string>> lines;
};
} // namespace

static std::string getHeading(const RequestReport &report) {
  if (report.place.file.empty())
    return report.title;
  return report.title + ", requested " + (report.place.line ? "at " : "in ") +
         describeLine(report.place, {});
}

void Explanation::printText(raw_ostream &out) const {
  if (requests.empty())
    out << noRequests << '\n';
  Sources files(*this);
  llvm::ListSeparator gap("\n");
  for (const RequestReport &report : requests) {
    out << gap << "== " << getHeading(report) << '\n';
    for (const std::string &sentence : report.summary)
      out << sentence << '\n';
    if (!report.notes.empty())
      out << '\n';
    for (const auto &[place, notes] : report.notes) {
      if (place.line)
        out << place.file << ':' << place.line << ": "
            << files.getLine(place.file, place.line).ltrim() << '\n';
      else
        out << "In " << describeLine(place, {}) << " (" << noLines << "):\n";
      for (const Note &note : notes)
        out << "    " << getTopic(note) << ": " << note.second << '\n';
    }
  }
}

//===----------------------------------------------------------------------===//
// HTML
//===----------------------------------------------------------------------===//

constexpr StringLiteral pageStart = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Derivatives, explained</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 90em; padding: 0 1em; }
h2 { margin-top: 1.8em; }
table { border-collapse: collapse; width: 100%; table-layout: fixed; }
th, td { vertical-align: top; text-align: left; padding: 1px 8px; overflow-wrap: anywhere; }
th { width: 3.5em; text-align: right; font-weight: normal; opacity: .7; }
code { white-space: pre-wrap; tab-size: 4; font-size: 13px; }
.noted { background: #8881; border-block: 1px solid #8883; }
td div { font-size: 13px; padding: 1px 0 1px 7.5em; text-indent: -7.5em; }
b { display: inline-block; width: 7em; margin-right: .5em; text-indent: 0; text-align: center;
    border-radius: 3px; color: white; font-weight: 500; }
.active { background: #1f62b5; } .zero { background: #b3261e; } .taped { background: #8a5300; }
.recomputed, .reloaded { background: #1d6f42; } .check { background: #6a3fb5; }
</style>
<h1>Derivatives, explained</h1>
)";

static std::string escape(StringRef text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(llvm::json::isUTF8(text) ? text.str()
                                                  : llvm::json::fixUTF8(text),
                         stream);
  return escaped;
}

static void printRow(raw_ostream &out, StringRef number, StringRef code,
                     ArrayRef<Note> notes = {}) {
  out << (notes.empty() ? "<tr>" : "<tr class=\"noted\">") << "<th>" << number
      << "</th><td><code>" << escape(code) << "</code></td><td>";
  for (const Note &note : notes)
    out << "<div><b class=\"" << getTopic(note) << "\">" << getTopic(note)
        << "</b>" << escape(note.second) << "</div>";
  out << "</td></tr>\n";
}

/// Prints the lines of one file that have notes, with those around them.
static void printFile(raw_ostream &out, const RequestReport &report,
                      const std::string &file, Sources &files) {
  constexpr unsigned context = 6;
  out << "<h3>" << escape(file) << "</h3>\n<table>\n";
  unsigned next = 1;
  auto printUpTo = [&](size_t end) {
    for (; next < std::min(end, files.getLines(file).size()); ++next)
      printRow(out, std::to_string(next), files.getLine(file, next));
  };
  for (auto each = report.notes.lower_bound({file, 0});
       each != report.notes.end() && each->first.file == file; ++each) {
    unsigned line = each->first.line;
    if (!line) {
      printRow(out, "", noLines, each->second);
      continue;
    }
    if (next > 1)
      printUpTo(std::min(line, next + context));
    if (line > next + context) {
      printRow(out, "&#8942;", "");
      next = line - context;
    }
    printUpTo(line);
    printRow(out, std::to_string(line), files.getLine(file, line),
             each->second);
    next = line + 1;
  }
  if (next > 1)
    printUpTo(size_t{next} + context);
  out << "</table>\n";
}

void Explanation::printHTML(raw_ostream &out) const {
  out << pageStart;
  if (requests.empty())
    out << "<p>" << noRequests << "</p>\n";
  Sources files(*this);
  for (const RequestReport &report : requests) {
    out << "<h2>" << escape(getHeading(report)) << "</h2>\n<ul>\n";
    for (const std::string &sentence : report.summary)
      out << "<li>" << escape(sentence) << "</li>\n";
    out << "</ul>\n";
    const std::string *previous = nullptr;
    for (const SourceLine &place : llvm::make_first_range(report.notes)) {
      if (!previous || *previous != place.file)
        printFile(out, report, place.file, files);
      previous = &place.file;
    }
  }
  out << "</html>\n";
}

llvm::Error Explanation::write(StringRef path, StringRef input) const {
  if (path.empty()) {
    printText(llvm::errs());
    return llvm::Error::success();
  }
  SmallString<128> file(path);
  if (llvm::sys::fs::is_directory(path))
    llvm::sys::path::append(file, llvm::sys::path::filename(input) + ".html");
  return llvm::writeToOutput(file, [&](raw_ostream &out) {
    if (file.ends_with(".html"))
      printHTML(out);
    else
      printText(out);
    return llvm::Error::success();
  });
}
