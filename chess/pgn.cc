#include "tabiya/chess/pgn.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "tabiya/chess/error.h"

namespace tabiya::chess {
namespace {

constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
constexpr auto kNowhere = std::string_view::npos;

/// A set of bytes with constant-time lookup.
class ByteSet {
 public:
  constexpr explicit ByteSet(std::string_view bytes) {
    for (const char byte : bytes) holds_[static_cast<unsigned char>(byte)] = true;
  }
  constexpr bool operator()(char byte) const { return holds_[static_cast<unsigned char>(byte)]; }
  /// The index of the first byte that is in the set, or the text's size if there is none.
  size_t first_in(std::string_view text) const {
    return std::ranges::find_if(text, std::ref(*this)) - text.begin();
  }

 private:
  std::array<bool, 256> holds_{};
};

constexpr ByteSet kEndsWord(" \t\r\n\f\v\x1a{}()[];$*\xA0");
constexpr ByteSet kEndsLine("\r\n");
constexpr ByteSet kMattersInComment("}[\r\n");
constexpr ByteSet kNamesPromotion("QRBN");
constexpr ByteSet kSpellsMove("0123456789abcdefghijklmnopqrstuvwxyzOZ@");

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::string_view without_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

struct TagText {
  std::string_view name;
  std::string_view value;  ///< Still escaped.
  size_t length = 0;
};

/// The tag that `text` starts with. A quote ends its value only before the bracket, since programs
/// forget to escape the others.
std::optional<TagText> tag_at(std::string_view text) {
  text = text.substr(0, kEndsLine.first_in(text.substr(0, kLongestPgnToken)));
  const std::string_view inside = without_blanks(text.substr(1));
  const std::string_view name = inside.substr(0, inside.find_first_of(" \t\""));
  const std::string_view value = without_blanks(inside.substr(name.size()));
  if (name.empty() || name.starts_with('%') || !value.starts_with('"')) return std::nullopt;
  for (size_t end = value.find('"', 1); end != kNowhere; end = value.find('"', end + 1)) {
    const std::string_view after = without_blanks(value.substr(end + 1));
    if (!after.starts_with(']')) continue;
    const std::string_view rest = without_blanks(after.substr(1));
    if (value[end - 1] == '\\' && !rest.empty() && !rest.starts_with('[')) continue;
    return TagText{name, value.substr(1, end - 1), text.size() - after.size() + 1};
  }
  return std::nullopt;
}

std::string unescaped(std::string_view value) {
  if (value.find('\\') == kNowhere) return std::string(value);
  std::string text;
  for (size_t i = 0; i < value.size(); ++i) {
    if (value.substr(i).starts_with("\\\\") || value.substr(i).starts_with("\\\"")) ++i;
    text += value[i];
  }
  return text;
}

/// Parses the text that follows "[%eval".
std::optional<PgnEval> eval_at(std::string_view text) {
  text = without_blanks(text);
  PgnEval eval = {.is_mate = text.starts_with('#')};
  if (eval.is_mate) text.remove_prefix(1);
  if (text.starts_with('+')) text.remove_prefix(1);
  const bool is_number = std::from_chars(text.begin(), text.end(), eval.number).ec == std::errc();
  return is_number && std::isfinite(eval.number) ? std::optional(eval) : std::nullopt;
}

/// The result in its standard spelling, or empty if the word is not a result.
std::string_view result_of(std::string_view word) {
  if (word.empty() || (!is_digit(word[0]) && word[0] != '*' && !word.starts_with("½"))) return {};
  if (word == "1-0" || word == "1–0") return "1-0";
  if (word == "0-1" || word == "0–1") return "0-1";
  for (const std::string_view draw : {"1/2-1/2", "1/2–1/2", "1/2", "½-½", "½–½", "0.5-0.5"}) {
    if (word == draw) return "1/2-1/2";
  }
  return word == "*" ? "*" : "";
}

/// The move in a word. It is empty if the word is only a move number or an annotation, such as
/// "12...", "+-" or "e.p.".
std::string_view move_in(std::string_view word) {
  if (word == "--" || word == "0000") return word;
  const size_t digits = std::ranges::find_if_not(word, is_digit) - word.begin();
  std::string_view rest = word.substr(digits);
  if (rest.empty()) return rest;
  if (!rest.starts_with('.') && !rest.starts_with("…")) rest = word;
  while (rest.starts_with('.') || rest.starts_with("…"))
    rest.remove_prefix(rest[0] == '.' ? 1 : std::string_view("…").size());
  if (rest == "--") return rest;
  const bool is_mark = kSpellsMove.first_in(rest) == rest.size() || rest == "e.p." || rest == "ep";
  return is_mark ? "" : rest;
}

/// Recognizes a promotion such as "a8(Q)". Elsewhere, "(N)" marks a novelty.
bool has_bracketed_promotion(std::string_view word, std::string_view after) {
  return (word.ends_with('1') || word.ends_with('8')) && after.size() >= 3 && after[0] == '(' &&
         kNamesPromotion(after[1]) && after[2] == ')' && result_of(word).empty();
}

void note_fault(PgnGame& game, PgnFault fault) {
  if (!game.fault) game.fault = std::move(fault);
}

/// Returns true if the word ends the game.
bool add_word(std::string_view word, int64_t line, PgnGame& game) {
  game.last_word = result_of(word);
  if (!game.last_word.empty()) return true;
  const std::string_view move = move_in(word);
  if (move.empty()) return false;
  if (game.moves.size() < kMaxPgnPlies) {
    constexpr size_t kLongestMove = 40;
    game.moves.push_back({std::string(move.substr(0, kLongestMove)), line});
  } else {
    note_fault(game, {"too long", line, "over " + std::to_string(kMaxPgnPlies) + " plies"});
  }
  return false;
}

/// Recognizes text between games, such as a title or a rule: it has no tag, and names no square.
bool is_other_text(const PgnGame& game) {
  const auto is_square = [](char file, char rank) {
    return file >= 'a' && file <= 'h' && rank >= '1' && rank <= '8';
  };
  return game.tags.all.empty() && !game.fault &&
         std::ranges::all_of(game.moves, [&](const PgnMove& move) {
           return std::ranges::adjacent_find(move.text, is_square) == move.text.end();
         });
}

}  // namespace

std::string_view PgnTags::operator[](std::string_view name) const {
  const auto found = std::ranges::find_if(all, [&](const auto& tag) { return tag.first == name; });
  return found == all.end() ? std::string_view() : found->second;
}

std::string_view PgnGame::result() const {
  const std::string_view tagged = result_of(tags["Result"]);
  if (!tagged.empty() && tagged != "*") return tagged;
  return last_word.empty() ? std::string_view("*") : last_word;
}

std::optional<PgnGame> PgnReader::next() {
  std::optional<PgnGame> game = read_game();
  while (game && is_other_text(*game)) game = read_game();
  if (game) game->number = ++games_;
  return game;
}

std::optional<PgnGame> PgnReader::read_game() {
  PgnGame game;
  bool has_movetext = false;
  int64_t depth = 0;
  int64_t opened_at = 0;
  for (bool goes_on = true; goes_on;) {
    const std::string_view text = ahead();
    if (text.empty()) break;
    if (game.tags.all.empty() && !has_movetext) game.line = line_;
    const char first = text.front();
    if (kEndsLine(first)) {
      pass_line_end();
    } else if (first == ';' || first == '%') {
      pass_rest_of_line();
    } else if (first == '[') {
      goes_on = read_tag(game, has_movetext);
    } else if (first == '{') {
      const int64_t line = line_;
      if (read_comment(depth == 0 && !game.moves.empty() ? &game.moves.back() : nullptr)) continue;
      goes_on = game.tags.all.empty() && !has_movetext;
      if (!goes_on) note_fault(game, {"unclosed comment", line});
    } else if (first == '(' || first == ')') {
      if (first == '(' && depth == 0) opened_at = line_;
      depth = std::max<int64_t>(depth + (first == '(' ? 1 : -1), 0);
      if (depth > kMaxPgnNesting)
        note_fault(
            game, {"nested too deep", line_, "over " + std::to_string(kMaxPgnNesting) + " levels"});
      ++at_;
    } else if (const std::string_view word = read_word(); !word.empty()) {
      has_movetext = true;
      word_line_ = line_;
      goes_on = depth > 0 || !add_word(word, line_, game);
    }
  }
  if (game.tags.all.empty() && !has_movetext && !game.fault) return std::nullopt;
  if (depth > 0) note_fault(game, {"unclosed variation", opened_at});
  if (!game.last_word.empty() && game.last_word != "*" && game.last_word != game.result()) {
    note_fault(game, {"two results", line_,
                      std::string(game.result()) + " in the tag, and " + game.last_word +
                          " after the moves"});
  }
  return game;
}

void PgnReader::refill() {
  buffer_.erase(0, std::exchange(at_, 0));
  while (buffer_.size() <= kLongestPgnToken && !has_ended_) {
    const std::string_view piece = source_();
    has_ended_ = piece.empty();
    if (games_ == 0 && line_ == 1 && piece.substr(0, kLongestPgnToken).find('\0') != kNowhere) {
      throw Error("has NUL bytes, so it is UTF-16, an archive or not PGN",
                  "unpack a .zip or .tar first, and save text as UTF-8");
    }
    buffer_ += piece;
  }
}

void PgnReader::pass_line_end() {
  at_ += ahead().starts_with("\r\n") ? 2 : 1;
  ++line_;
}

void PgnReader::pass_rest_of_line() {
  for (std::string_view text = ahead(); !text.empty() && !kEndsLine(text[0]); text = ahead())
    at_ += kEndsLine.first_in(text);
}

bool PgnReader::read_tag(PgnGame& game, bool has_movetext) {
  const std::optional<TagText> tag = tag_at(ahead());
  if (!tag) {
    // A line that starts with [ may begin the next game, which must not silently lose a FEN tag.
    if (has_movetext && line_ != word_line_ && !ahead().starts_with("[%")) return false;
    note_fault(game, {"malformed tag", line_,
                      has_movetext ? "among the moves, a [ belongs in a {comment}"
                                   : "write it as in [White \"Name\"]"});
    pass_rest_of_line();
    return true;
  }
  auto& tags = game.tags.all;
  const bool begins_game = !tags.empty() && tag->name == tags.front().first;
  if (has_movetext || begins_game) return false;
  std::string value = unescaped(tag->value);
  if (tag->name == "White" || tag->name == "Black") {
    if (const std::string_view first = game.tags[tag->name]; !first.empty() && first != value) {
      note_fault(game, {"two players for one side", line_,
                        "if the tags above are a game with no moves, end it with a *"});
    }
  }
  if (tags.size() < kMaxPgnTags) {
    tags.emplace_back(tag->name, std::move(value));
  } else {
    note_fault(game, {"too long", line_, "over " + std::to_string(kMaxPgnTags) + " tags"});
  }
  at_ += tag->length;
  return true;
}

bool PgnReader::read_comment(PgnMove* move) {
  constexpr std::string_view kEval = "[%eval";
  for (++at_;;) {
    at_ += kMattersInComment.first_in(ahead());
    const std::string_view text = ahead();
    if (text.empty()) return false;
    if (kEndsLine(text[0])) {
      pass_line_end();
      const std::optional<TagText> tag = ahead().starts_with('[') ? tag_at(ahead()) : std::nullopt;
      if (tag && (tag->name == "Event" || tag->name == "White")) return false;
      continue;
    }
    if (move != nullptr && text.starts_with(kEval))
      move->eval = eval_at(text.substr(kEval.size(), 32));
    ++at_;
    if (text[0] == '}') return true;
  }
}

/// Returns an empty word for a blank, a stray bracket or the $ of a NAG, whose digits are then
/// taken for a move number.
std::string_view PgnReader::read_word() {
  const std::string_view text = ahead().substr(0, kLongestPgnToken);
  if (kEndsWord(text[0])) {
    ++at_;
    return text[0] == '*' ? "*" : "";
  }
  std::string_view word = text.substr(0, kEndsWord.first_in(text));
  if (has_bracketed_promotion(word, text.substr(word.size())))
    word = text.substr(0, word.size() + 3);
  at_ += word.size();
  if (text.substr(word.size() - 1).starts_with(kNoBreakSpace)) word.remove_suffix(1);
  return word;
}

}  // namespace tabiya::chess
