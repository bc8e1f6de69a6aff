#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tabiya/leela/util/text.h"
#include "tabiya/leela/util/unpacking_reader.h"

namespace tabiya::leela {

/// Streams the text of a file or a pipe, which may be compressed and in any encoding, as UTF-8.
/// An archive must hold just one file.
class TextReader {
 public:
  static constexpr size_t kMaxLineBytes = 1 << 20;

  /// "-" is stdin. Throws an Error if the file cannot be opened, or the encoding is unknown.
  explicit TextReader(const std::string& path, const std::string& encoding = {});

  /// Returns the next piece, which lasts until the next call, or an empty one at the end. Throws an
  /// Error if the file is cut short or damaged.
  std::string_view next();
  /// Returns the next line without its LF, CRLF or CR, or nothing at the end. It also throws an
  /// Error for a line that is too long or has a NUL byte before its end. Do not mix it with next().
  std::optional<std::string> next_line();

 private:
  std::string name_;
  UnpackingReader bytes_;
  TextDecoder decoder_;
  std::string_view unread_;  ///< What next_line() has left of the last piece.
  bool follows_return_ = false;
};

}  // namespace tabiya::leela
