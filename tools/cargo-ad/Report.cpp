// Turns what the plugin said through the linker into diagnostics like rustc's.

#include "CargoAD.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"

namespace llvm::cargo {
namespace {
struct Message {
  std::string level, text, file;
  /// Zero if there is no place.
  unsigned line = 0, column = 0;
  std::vector<Message> notes;
};
} // namespace

static std::string asUTF8(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

/// `parts` are a file, a line, a column and a text.
static Message createMessage(StringRef level, ArrayRef<StringRef> parts) {
  Message message{level.str(), asUTF8(parts[3]), asUTF8(parts[0])};
  if (parts[1].getAsInteger(10, message.line) ||
      parts[2].getAsInteger(10, message.column))
    message.line = 0;
  message.column = std::max(message.column, 1U);
  return message;
}

static std::vector<Message> parse(StringRef output) {
  const Regex opening("^ld.lld: (error|warning): (.*):([0-9]+):([0-9]+): in "
                      "function [^ ]+ [^:]*: (.*)$");
  const Regex note("^((.*):([0-9]+):([0-9]+): )?(note|help): (.*)$");
  std::vector<Message> messages;
  bool isOpen = false;
  for (StringRef line : split(output, '\n')) {
    SmallVector<StringRef> parts;
    if (opening.match(line, &parts)) {
      messages.push_back(
          createMessage(parts[1], ArrayRef(parts).drop_front(2)));
      isOpen = true;
    } else if (isOpen && note.match(line, &parts)) {
      messages.back().notes.push_back(
          createMessage(parts[5], {parts[2], parts[3], parts[4], parts[6]}));
    } else {
      isOpen = false;
    }
  }
  return messages;
}

/// Adds the message to `rendered`, and gives its fields.
static json::Object convert(const Message &message, raw_ostream &rendered) {
  rendered << message.level << ": " << message.text << '\n';
  json::Array spans;
  if (message.line) {
    std::string margin(utostr(message.line).size(), ' ');
    rendered << formatv("{0}--> {1}:{2}:{3}\n", margin, message.file,
                        message.line, message.column);
    SourceMgr sources;
    SMLoc start;
    if (auto file = MemoryBuffer::getFile(message.file))
      start = sources.FindLocForLineAndColumn(
          sources.AddNewSourceBuffer(std::move(*file), SMLoc()), message.line,
          1);
    int64_t offset = 0;
    if (start.isValid()) {
      StringRef all = sources.getMemoryBuffer(1)->getBuffer();
      offset = start.getPointer() - all.data();
      std::string text = asUTF8(all.substr(offset).split('\n').first.rtrim());
      // Columns count characters, so a tab must take up one.
      llvm::replace(text, '\t', ' ');
      rendered << formatv("{0} |\n{1} | {2}\n{0} |{3}^\n", margin, message.line,
                          text, std::string(message.column, ' '));
      offset += std::min<int64_t>(message.column - 1, ssize_t(text.size()));
    }
    spans.push_back(json::Object{{"file_name", message.file},
                                 {"byte_start", offset},
                                 {"byte_end", offset},
                                 {"line_start", message.line},
                                 {"line_end", message.line},
                                 {"column_start", message.column},
                                 {"column_end", message.column},
                                 {"is_primary", true},
                                 {"text", json::Array()}});
  }
  json::Array children;
  for (const Message &note : message.notes)
    children.push_back(convert(note, rendered));
  return json::Object{{"message", message.text},
                      {"code", nullptr},
                      {"level", message.level},
                      {"spans", std::move(spans)},
                      {"children", std::move(children)}};
}

static std::string toLine(const Message &message) {
  std::string text;
  raw_string_ostream rendered(text);
  json::Object fields = convert(message, rendered);
  fields["$message_type"] = "diagnostic";
  fields["rendered"] = text + "\n";
  return formatv("{0}\n", json::Value(std::move(fields)));
}

std::string convertReport(StringRef linkerOutput) {
  std::string lines;
  for (Message &message : parse(linkerOutput)) {
    if (StringRef(message.text).contains("inactive"))
      message.notes.push_back(
          {"help", "in Rust, `dup` is `Duplicated` or `Dual`, and code inside "
                   "`mlir_ad::constant(|| ...)` is inactive"});
    lines += toLine(message);
  }
  return lines;
}

std::string formatWarning(const Twine &message) {
  return toLine({"warning", message.str()});
}

} // namespace llvm::cargo
