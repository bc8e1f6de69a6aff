#include "tabiya/chess/pgn/blocks.h"

#include <cctype>
#include <utility>

#include "tabiya/chess/pgn/header.h"
#include "tabiya/chess/pgn/parser.h"
#include "tabiya/chess/pgn/words.h"

namespace tabiya::chess::pgn {
namespace {

constexpr size_t kMinBlockBytes = 32 << 10;

/// Finds a line that starts with a main tag and follows a result. A game begins there, whatever
/// came before, so the text need not be parsed.
size_t plain_boundary(std::string_view text) {
  for (size_t at = text.find('[', kMinBlockBytes); at != kNowhere; at = text.find('[', at + 1)) {
    if (kEndsLine(text[at - 1]) && starts_with_main_tag(text.substr(at)) &&
        starts_with_tag(text.substr(at)) && ends_with_result(text.substr(at - 256, 256))) {
      return at;
    }
  }
  return kNowhere;
}

/// Parses the text to find where its last game begins. Without a game, that is its last line.
size_t parsed_boundary(std::string_view text) {
  const Block block = {std::string(text)};
  Parser parser(block);
  size_t start = text.find_last_of("\r\n", text.size() - 2) + 1;
  while (parser.next()) start = parser.last_start();
  return start > 0 && text.substr(start - 1, 2) == "\r\n" ? start - 1 : start;
}

bool alternates_with_nuls(std::string_view text) {
  for (size_t i = 0; i + 6 < text.size(); ++i) {
    if (text[i] == 0 && text[i + 1] != 0 && text[i + 2] == 0 && text[i + 3] != 0 &&
        text[i + 4] == 0 && text[i + 5] != 0 && text[i + 6] == 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Block> Blocks::next() {
  for (size_t size = 2 * kMinBlockBytes; fill(size); size *= 2) {
    const std::string_view text = std::string_view(buffer_).substr(0, size);
    size_t end = plain_boundary(text);
    if (end == kNowhere) end = parsed_boundary(text);
    if (end > 0) return take(end);
    if (size >= kMaxPgnGameBytes) return Block{take(size).text, /*ends_in_a_game=*/true};
  }
  if (buffer_.empty()) return std::nullopt;
  return take(buffer_.size());
}

bool Blocks::fill(size_t bytes) {
  while (buffer_.size() < bytes && !has_ended_) {
    const std::string_view piece = source_();
    has_ended_ = piece.empty();
    append(piece);
  }
  return buffer_.size() >= bytes;
}

void Blocks::append(std::string_view piece) {
  if (piece.find('\0') == kNowhere) {
    end_nuls(piece);
    buffer_ += piece;
    return;
  }
  has_utf16_ = has_utf16_ || alternates_with_nuls(piece);
  for (const char byte : piece) {
    if (byte == 0) {
      ++nuls_;
    } else {
      end_nuls({&byte, 1});
      buffer_ += byte;
    }
  }
}

void Blocks::end_nuls(std::string_view next) {
  constexpr size_t kMaxInUtf16 = 3;
  constexpr size_t kMaxPadding = 255;
  const size_t count = std::exchange(nuls_, 0);
  if (count <= (has_utf16_ ? kMaxInUtf16 : 0)) return;
  // Programs leave a few NULs after a string. Before a letter, they may have replaced another.
  const bool is_padding = count <= kMaxPadding &&
                          (next.empty() || std::isalnum(static_cast<unsigned char>(next[0])) == 0);
  has_holes_ = has_holes_ || !is_padding;
  buffer_ += is_padding ? ' ' : '\0';
}

Block Blocks::take(size_t bytes) {
  Block block = {buffer_.substr(0, bytes)};
  buffer_.erase(0, bytes);
  return block;
}

}  // namespace tabiya::chess::pgn
