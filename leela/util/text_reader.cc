#include "tabiya/leela/util/text_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {

TextReader::TextReader(const std::string& path, const std::string& encoding)
    : name_(path == "-" ? "stdin" : path), bytes_(path), decoder_(encoding) {
  bytes_.next_member();
}

std::string_view TextReader::next() {
  while (true) {
    const std::string_view bytes = bytes_.next();
    if (bytes.empty() && bytes_.next_member())
      throw Error(name_ + ": the archive has several files", "unpack it, and name one of them");
    if (const std::string damage = bytes_.take_damage(); !damage.empty())
      throw Error(name_ + ": " + damage, "copy or download the file again");
    const std::string_view text = decoder_.decode(bytes, bytes.empty());
    if (!text.empty() || bytes.empty()) return text;
  }
}

std::optional<std::string> TextReader::next_line() {
  std::string line;
  bool has_nul = false;
  while (!unread_.empty() || !(unread_ = next()).empty()) {
    if (std::exchange(follows_return_, false) && unread_.starts_with('\n'))
      unread_.remove_prefix(1);
    const auto end = std::ranges::find_if(
        unread_, [](char byte) { return byte == '\n' || byte == '\r' || byte == '\0'; });
    const bool follows_nul = has_nul && end != unread_.begin();
    line.append(unread_.begin(), end);
    unread_ = {end, unread_.end()};
    if (line.size() > kMaxLineBytes) {
      throw Error(fmt::format("{}: a line has more than {} bytes", name_, kMaxLineBytes),
                  "check that this is the right file");
    }
    const bool is_at_nul = unread_.starts_with('\0');
    if (follows_nul || (is_at_nul && (has_nul || line.empty()))) {
      throw Error(name_ + ": has NUL bytes, so it is not text, or UTF-16 with no byte-order mark",
                  "check the file, or name its encoding, as in --encoding utf-16le");
    }
    if (is_at_nul) {
      // Some programs write a C string's terminator at the end of each line.
      has_nul = true;
      unread_.remove_prefix(1);
    }
    if (is_at_nul || unread_.empty()) continue;
    follows_return_ = unread_.front() == '\r';
    unread_.remove_prefix(1);
    return line;
  }
  return line.empty() ? std::nullopt : std::optional(line);
}

}  // namespace tabiya::leela
