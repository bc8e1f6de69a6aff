#pragma once

// Parses the games of one block of PGN.

#include <optional>
#include <string_view>

#include "tabiya/chess/pgn.h"
#include "tabiya/chess/pgn/blocks.h"

namespace tabiya::chess::pgn {

class Parser {
 public:
  /// The block must outlive the parser.
  explicit Parser(const Block& block, int64_t first_line = 1)
      : all_(block.text),
        text_(all_),
        is_cut_off_(block.ends_in_a_game),
        counted_(all_.begin()),
        line_(first_line) {}

  /// Returns the next game, without its number, or nothing at the end.
  std::optional<PgnGame> next();
  /// Returns the offset at which that game began.
  size_t last_start() const { return last_start_; }
  /// Returns the line on which the block ends. Call it after the last game.
  int64_t last_line() { return line_at(all_.end()); }

 private:
  /// The text up to a result or the next tags. It is a game, unless the result was a stray one.
  struct Part {
    PgnGame game;
    size_t start = 0;
    int lines_before = 0;  ///< The line ends between the previous part and this one.
    int64_t result_line = 0;
    std::optional<int> last_number;
  };
  struct Movetext;

  std::optional<Part> read_part();
  /// Removes titles, comments and other text that stands between games.
  int skip_to_game();
  void read_movetext(Part& part);
  void add_word(std::string_view text, Part& part, Movetext& state);
  void add_comment(Part& part, Movetext& state);
  /// Returns a comment that belongs to the result before it, or an empty one, and leaves it unread.
  std::string_view comment_after_result() const;
  /// Returns the offset of the } that closes the comment at the start of the text. If there is
  /// none, it returns that of the next game's tags, or the text's size.
  size_t comment_end();
  /// Returns false if `next` is another game.
  static bool absorb(Part& part, const Part& next);
  /// Places must be given in order.
  int64_t line_at(const char* place);

  std::string_view all_;
  std::string_view text_;  ///< What is still unread.
  bool is_cut_off_;
  std::optional<Part> ahead_;
  size_t last_start_ = 0;
  const char* counted_;
  int64_t line_;
  // Before these offsets, the braces are known not to balance, and known not to close at all.
  size_t unbalanced_until_ = 0;
  size_t unclosed_until_ = 0;
};

}  // namespace tabiya::chess::pgn
