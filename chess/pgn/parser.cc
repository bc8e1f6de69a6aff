#include "tabiya/chess/pgn/parser.h"

#include <utility>

#include "tabiya/chess/pgn/evaluations.h"
#include "tabiya/chess/pgn/header.h"
#include "tabiya/chess/pgn/words.h"

namespace tabiya::chess::pgn {
namespace {

constexpr ByteSet kMattersInComment("{}\r\n");
constexpr size_t kMaxShownBytes = 40;
constexpr size_t kMaxLastCommentBytes = 120;

/// Text in the wrong encoding has long runs of other characters than ASCII, with no blanks.
bool is_garbled(std::string_view word) {
  return std::ranges::count_if(word, [](unsigned char byte) { return byte >= 0x80; }) > 100;
}

PgnFault unknown_word(std::string_view word, int64_t line) {
  if (is_garbled(word)) {
    return {"unknown word", line,
            "the file may mix encodings; give each part its own file, and --encoding if needed"};
  }
  size_t shown = std::min(word.size(), kMaxShownBytes);
  while (shown < word.size() && shown > 0 && (word[shown] & 0xC0) == 0x80) --shown;
  return {
      "unknown word", line,
      '"' + std::string(word.substr(0, shown)) + "\" is no move; a comment belongs in {braces}"};
}

/// Whether the line that the text starts with has no move, or an unknown word and too few moves
/// for a game.
bool starts_with_title(std::string_view text) {
  constexpr int kMaxWords = 64;
  constexpr int kMovesOfAGame = 4;
  if (text.starts_with('(')) return true;
  bool has_unknown = false;
  bool has_number = false;
  int moves = 0;
  for (int i = 0; i < kMaxWords && !text.empty() && !ByteSet("{([;")(text[0]); ++i) {
    const std::string_view written = take_word(text);
    const Word word = read_word(written);
    has_unknown = has_unknown || word.is_unknown;
    has_number = has_number || word.number;
    moves += word.move.empty() || is_null_move(word.move) ? 0 : 1;
    if (moves == kMovesOfAGame || is_garbled(written)) return false;
    if (!word.result.empty()) return has_unknown && !(has_number && moves > 0);
    if (skip_space(text) > 0) return has_unknown || moves == 0;
  }
  return has_unknown;
}

/// Removes a line, up to any tag in it.
void skip_title(std::string_view& text) {
  constexpr ByteSet kMatters("[\r\n");
  do {
    text.remove_prefix(1);
    text.remove_prefix(kMatters.first_in(text));
  } while (text.starts_with('[') && !starts_with_tag(text));
}

/// Whether a line within a comment is the next game's first. A sentence may start like a tag too.
bool ends_comment(std::string_view text) {
  if (!starts_with_main_tag(text)) return false;
  return text.starts_with("[Event") ||
         (starts_with_tag(text) && trimmed(first_line_of(text)).ends_with(']'));
}

/// Whether the text of a comment has a move directly before a {, as if its own } were lost.
bool swallows_moves(std::string_view comment) {
  const size_t inner = comment.find('{');
  if (inner == kNowhere) return false;
  std::string_view before = comment.substr(0, inner);
  bool ends_in_move = false;
  bool follows_number = false;
  for (skip_space(before); !before.empty(); skip_space(before)) {
    const Word word = read_word(take_word(before));
    if (!word.move.empty() && (follows_number || word.number)) return true;
    if (word.is_unknown || !word.move.empty()) ends_in_move = !word.is_unknown;
    follows_number = word.number.has_value();
  }
  return ends_in_move;
}

}  // namespace

struct Parser::Movetext {
  int depth = 0;  ///< How many variations are open.
  int64_t opened_at = 0;
  std::optional<PgnNumber> number;  ///< The number that awaits its move.
  bool follows_move = false;        ///< No comment or variation has closed since the last move.
  bool hides_result = false;        ///< A comment after a ; ends in a result.
  std::vector<std::string_view> last_comments;  ///< Those since the last move.
  Evaluations evaluations;
};

std::optional<PgnGame> Parser::next() {
  std::optional<Part> part = std::exchange(ahead_, std::nullopt);
  while (!part || (part->game.tags.all.empty() && part->game.moves.empty() && !part->game.fault)) {
    part = read_part();
    if (!part) return std::nullopt;
  }
  for (ahead_ = read_part(); ahead_ && absorb(*part, *ahead_);) ahead_ = read_part();
  PgnGame& game = part->game;
  if (is_cut_off_ && !ahead_)
    game.fault = {"too long", game.line, "over " + std::to_string(kMaxPgnGameBytes >> 20) + " MiB"};
  if (!game.last_word.empty() && game.last_word != "*" && game.last_word != game.result()) {
    game.note(
        {"two results", part->result_line,
         std::string(game.result()) + " in the tag, and " + game.last_word + " after the moves"});
  }
  last_start_ = part->start;
  return std::move(game);
}

bool Parser::absorb(Part& part, const Part& next) {
  PgnGame& game = part.game;
  const PgnGame& rest = next.game;
  const bool has_tags = !rest.tags.all.empty();
  const bool is_adjacent = next.lines_before < 2;
  if (rest.moves.empty()) {
    if (has_tags || rest.fault) return false;
    if (!is_adjacent || rest.last_word.empty() || rest.last_word == "*") return true;
    if (game.last_word != "*" && !game.last_word.empty() && game.last_word != rest.last_word)
      game.note({"two results", rest.line, game.last_word + ", and then " + rest.last_word});
    game.last_word = rest.last_word;
    return true;
  }
  const auto numbered =
      std::ranges::find_if(rest.moves, [](const PgnMove& move) { return move.number.has_value(); });
  bool goes_on = false;
  if (numbered == rest.moves.end()) {
    // In a list of bare games, each has a line of its own.
    const bool is_bare = game.tags.all.empty() && !part.last_number;
    // Without numbers, nothing shows that the moves after a blank line begin a game.
    const bool is_unnumbered = !part.last_number && !game.moves.empty();
    goes_on = !has_tags && (is_bare ? next.lines_before == 0 : is_adjacent || is_unnumbered);
  } else if (const PgnNumber number = *numbered->number;
             numbered == rest.moves.begin() && number.value == 1 && !number.is_for_black) {
    goes_on = !has_tags && game.moves.empty() && is_adjacent;
  } else {
    const bool is_next = part.last_number && number.value >= *part.last_number &&
                         number.value - *part.last_number <= 1;
    goes_on = has_tags ? is_next && game.last_word.empty() && rest.tags["FEN"].empty()
                       : is_next || is_adjacent;
  }
  if (!goes_on) return false;
  if (has_tags) {
    game.note({"malformed tag", rest.line, "it stands among the moves"});
  } else {
    game.note(
        {"moves after the result", rest.line,
         "the moves go on after " + game.last_word + "; remove it, or give the next game tags"});
  }
  game.last_word = rest.last_word;
  if (next.last_number) part.last_number = next.last_number;
  return true;
}

std::optional<Parser::Part> Parser::read_part() {
  Part part = {.lines_before = skip_to_game()};
  if (text_.empty()) return std::nullopt;
  const char* const start = text_.begin();
  part.start = start - all_.begin();
  PgnGame& game = part.game;
  game.line = line_at(start);
  bool has_movetext = true;
  if (text_[0] == '[' || starts_with_main_tag(text_)) {
    Header header = take_header(text_);
    game.tags = std::move(header.tags);
    if (game.tags.all.empty()) return part;
    game.fault = std::move(header.fault);
    if (game.fault) game.fault->line = game.line;
    has_movetext = !header.is_whole;
  }
  if (has_movetext) read_movetext(part);
  if (std::string_view(start, text_.begin()).find('\0') != kNowhere)
    game.fault = {"NUL bytes", game.line, "a part of the file is missing"};
  return part;
}

int Parser::skip_to_game() {
  int lines = skip_space(text_);
  while (!text_.empty() && text_[0] != '[' && !starts_with_main_tag(text_)) {
    if (text_[0] == ';' || text_[0] == '%') {
      text_.remove_prefix(kEndsLine.first_in(text_));
    } else if (text_[0] == '{') {
      const size_t end = comment_end();
      text_.remove_prefix(text_.substr(end).starts_with('}') ? end + 1 : 1);
    } else if (text_[0] == '\0') {
      text_.remove_prefix(1);
      lines += 2;
    } else if (starts_with_title(text_)) {
      skip_title(text_);
    } else {
      break;
    }
    lines += skip_space(text_);
  }
  return lines;
}

void Parser::read_movetext(Part& part) {
  PgnGame& game = part.game;
  Movetext state;
  bool starts_line = false;
  while (game.last_word.empty()) {
    std::string_view ahead = text_;
    starts_line =
        skip_space(ahead) > 0 || (text_.begin() > all_.begin() && kEndsLine(text_.begin()[-1]));
    if (ahead.empty() || (ahead[0] == '[' && starts_with_tag(ahead)) ||
        (starts_line && starts_with_main_tag(ahead))) {
      break;
    }
    text_ = ahead;
    const char first = text_[0];
    if (first == '{') {
      add_comment(part, state);
    } else if (first == ';' || (first == '%' && starts_line)) {
      const std::string_view line = first_line_of(text_);
      state.hides_result = ends_with_result(line);
      if (first == ';' && state.depth == 0) state.last_comments.push_back(line.substr(1));
      text_.remove_prefix(line.size());
    } else if (first == '(') {
      if (state.depth++ == 0) state.opened_at = line_at(text_.begin());
      if (state.depth > kMaxPgnNesting) {
        game.note({"nested too deep", state.opened_at,
                   "over " + std::to_string(kMaxPgnNesting) + " levels"});
      }
      text_.remove_prefix(1);
    } else if (first == ')' || first == '}') {
      if (state.depth == 0 && state.follows_move) {
        game.note({"unopened bracket", line_at(text_.begin()),
                   std::string("the moves before the ") + first + " may not be the game's"});
      }
      if (first == ')' && state.depth > 0) --state.depth;
      state.follows_move = false;
      text_.remove_prefix(1);
    } else if (first == '[' && state.depth == 0) {
      game.note(
          {"malformed tag", line_at(text_.begin()), "among the moves, a [ belongs in a {comment}"});
      text_.remove_prefix(1);
    } else if (const std::string_view word = take_word(text_); state.depth == 0) {
      add_word(word, part, state);
    }
  }
  if (state.depth > 0) game.note({"unclosed variation", state.opened_at});
  game.eval_doubt = state.evaluations.finish(game.moves);
  if (!game.last_word.empty()) state.last_comments.push_back(comment_after_result());
  for (const std::string_view comment : state.last_comments) {
    if (comment.empty() || comment.size() > kMaxLastCommentBytes) continue;
    game.last_comment.append(game.last_comment.empty() ? "" : "\n").append(comment);
  }
  game.breaks_off = game.last_word.empty() && (!starts_line || state.number || state.hides_result);
}

void Parser::add_word(std::string_view text, Part& part, Movetext& state) {
  PgnGame& game = part.game;
  Word word = read_word(text);
  const int64_t line = line_at(text.begin());
  if (word.is_unknown) {
    if (!game.fault) game.note(unknown_word(text, line));
    return;
  }
  if (word.number) {
    if (state.number && state.number->value != *word.number && !game.moves.empty()) {
      game.note({"wrong move number", line,
                 "move " + std::to_string(state.number->value) + " has a number but no move"});
    }
    state.number = {*word.number};
    part.last_number = word.number;
  }
  if (word.has_ellipsis && state.number) state.number->is_for_black = true;
  if (!word.move.empty()) {
    if (game.moves.empty()) game.moves.reserve(game.tags.all.empty() ? 8 : 128);
    if (game.moves.size() < kMaxPgnPlies) {
      game.moves.push_back({.text = std::move(word.move),
                            .line = line,
                            .number = state.number,
                            .claims_mate = word.claims_mate});
    } else if (!game.fault) {
      game.note({"too long", line, "over " + std::to_string(kMaxPgnPlies) + " plies"});
    }
    state.number.reset();
    state.follows_move = true;
    state.hides_result = false;
    state.last_comments.clear();
  }
  if (word.result.empty()) return;
  game.last_word = word.result;
  part.result_line = line;
}

void Parser::add_comment(Part& part, Movetext& state) {
  const size_t end = comment_end();
  const bool is_closed = text_.substr(end).starts_with('}');
  const std::string_view comment = text_.substr(1, end - 1);
  if (!is_closed || (comment.find('}') == kNowhere && swallows_moves(comment)))
    part.game.note({"unclosed comment", line_at(text_.begin())});
  text_.remove_prefix(end + (is_closed ? 1 : 0));
  if (state.depth > 0) return;
  state.evaluations.read(comment, part.game.moves);
  state.follows_move = false;
  state.last_comments.push_back(comment);
  if (!part.game.first_clock && !part.game.moves.empty()) part.game.first_clock = clock_in(comment);
}

/// A comment on a later line may instead introduce the next game: after a blank line, or directly
/// before moves.
std::string_view Parser::comment_after_result() const {
  std::string_view text = text_;
  const int lines = skip_space(text);
  if (lines == 0 && text.starts_with(';')) return first_line_of(text).substr(1);
  if (lines > 1 || !text.starts_with('{')) return {};
  const size_t end = text.substr(0, kMaxLastCommentBytes + 2).find('}');
  if (end == kNowhere) return {};
  std::string_view rest = text.substr(end + 1);
  const bool is_own = lines == 0 || skip_space(rest) > 1 || rest.empty() || rest[0] == '[';
  return is_own ? text.substr(1, end - 1) : std::string_view();
}

/// The standard has no nested comments, but people write them. So braces nest where they balance.
size_t Parser::comment_end() {
  const size_t offset = text_.begin() - all_.begin();
  if (offset < unclosed_until_) return unclosed_until_ - offset;
  size_t first_close = kNowhere;
  size_t at = 0;
  for (int64_t depth = 0; at < text_.size(); at += kMattersInComment.first_in(text_.substr(at))) {
    const char byte = text_[at++];
    if (byte == '{') {
      ++depth;
    } else if (byte == '}') {
      if (--depth == 0 || offset < unbalanced_until_) return at - 1;
      first_close = std::min(first_close, at - 1);
    } else {
      std::string_view line = text_.substr(at);
      skip_space(line);
      at = line.begin() - text_.begin();
      if (ends_comment(line)) break;
    }
  }
  (first_close == kNowhere ? unclosed_until_ : unbalanced_until_) = offset + at;
  return std::min(first_close, at);
}

int64_t Parser::line_at(const char* place) {
  // `counted_` runs ahead to the end of the present line, so most calls have nothing to do.
  while (counted_ < place) {
    const std::string_view rest(counted_, all_.end());
    if (kEndsLine(rest[0]) && !rest.starts_with("\r\n")) ++line_;
    counted_ += 1 + kEndsLine.first_in(rest.substr(1));
  }
  return line_;
}

}  // namespace tabiya::chess::pgn
