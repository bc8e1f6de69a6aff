#pragma once

// Turns bytes into text, and compares text. All of it is ICU's work. Text is always UTF-8.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct UConverter;

namespace tabiya::leela {

/// Decodes a stream. A byte-order mark decides the encoding. Without one it is the encoding that
/// the caller names, or else UTF-8, in which any invalid byte is read as Windows-1252.
class TextDecoder {
 public:
  /// `encoding` is empty, or a name such as "windows-1251". An unknown name is an Error.
  explicit TextDecoder(const std::string& encoding = {});
  TextDecoder(const TextDecoder&) = delete;
  TextDecoder& operator=(const TextDecoder&) = delete;

  /// Returns the text of the next bytes, which lasts until the next call. It has no byte-order
  /// marks. The first call must have the stream's first four bytes.
  std::string_view decode(std::string_view bytes, bool is_last);

  /// Returns a cause and a fix for a warning if the text so far may be misread, or else nothing.
  struct Doubt {
    std::string cause;
    std::string fix;
  };
  std::optional<Doubt> doubt() const;

 private:
  using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;
  static Converter open(const std::string& encoding);
  void start(std::string_view bytes);
  /// Appends to `text_`.
  void convert(std::string_view bytes, bool is_last);

  std::string encoding_;  ///< Empty if neither the caller nor a byte-order mark has named one.
  Converter source_;
  Converter fallback_;
  Converter utf8_;
  bool has_started_ = false;
  bool has_invalid_bytes_ = false;
  std::string text_;
};

/// Decodes a whole file, as TextDecoder does.
std::string decode_text(std::string_view bytes, const std::string& encoding = {});
/// Returns the bytes of a text in that encoding, or nothing if it lacks one of the characters.
std::optional<std::string> encode_text(std::string_view text, const std::string& encoding);

struct Character {
  std::optional<char32_t> code;  ///< It is absent if the bytes are not UTF-8.
  std::string_view bytes;
};
/// Removes the first character from a text that is not empty.
Character take_character(std::string_view& text);
bool is_utf8(std::string_view bytes);

/// Returns a form that is equal for texts that differ only in letter case, in how their accents are
/// composed, or in invisible characters (Unicode's NFKC_Casefold).
std::string folded_text(std::string_view text);
/// Returns a word as it is, in small letters, in capitals and with one capital, also by the rules
/// of Turkish. Some of those may be equal.
std::vector<std::string> letter_cases_of(std::string_view word);

}  // namespace tabiya::leela
