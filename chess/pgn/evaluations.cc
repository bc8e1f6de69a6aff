#include "tabiya/chess/pgn/evaluations.h"

#include <charconv>
#include <cmath>

#include "tabiya/chess/pgn/words.h"

namespace tabiya::chess::pgn {
namespace {

constexpr float kCentipawnsPerPawn = 100;

bool take(std::string_view& text, char wanted) {
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

template <class Number>
std::optional<Number> take_number(std::string_view& text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  text = {end, text.end()};
  return number;
}

/// Parses the text that follows "[%eval".
std::optional<PgnEval> eval_at(std::string_view text) {
  skip_space(text);
  const bool is_mate = take(text, '#');
  take(text, '+');
  const std::string_view start = text;
  std::optional<float> number = take_number<float>(text);
  if (!number) return std::nullopt;
  const bool is_whole = start.substr(0, start.size() - text.size()).find('.') == kNowhere;
  skip_space(text);
  if (!is_mate && is_whole && text.starts_with(',')) *number /= kCentipawnsPerPawn;
  return PgnEval{*number, is_mate};
}

}  // namespace

void Evaluations::read(std::string_view comment, std::vector<PgnMove>& moves) {
  constexpr std::string_view kEval = "[%eval";
  constexpr std::string_view kProfile = "[%evp";
  if (moves.empty()) {
    if (const size_t at = comment.find(kProfile); at != kNowhere)
      profile_ = comment.substr(at + kProfile.size());
  } else if (const size_t at = comment.find(kEval); at != kNowhere) {
    moves.back().eval = eval_at(comment.substr(at + kEval.size(), 32));
  } else if (!moves.back().eval) {
    read_search_score(comment, moves.back());
  }
}

/// The score comes first, or after the expected reply in brackets. A depth follows it, as in
/// "+0.31/18" or, with the selective depth, "+0.31 18/25".
void Evaluations::read_search_score(std::string_view comment, PgnMove& move) {
  skip_space(comment);
  if (comment.starts_with('(')) comment.remove_prefix(comment.find(')') + 1);
  skip_space(comment);
  const bool is_negative = take(comment, '-');
  const bool has_sign = is_negative || take(comment, '+');
  const bool is_mate = take(comment, 'M') || take(comment, '#');
  const size_t digits = kDigit.span_of(comment);
  if (digits == 0 || (!is_mate && !comment.substr(digits).starts_with('.'))) return;
  const std::optional<float> number = take_number<float>(comment);
  if (take(comment, ' ')) comment.remove_prefix(kDigit.span_of(comment));
  if (!number || !take(comment, '/') || kDigit.span_of(comment) == 0) return;
  has_unsigned_score_ = has_unsigned_score_ || (!has_sign && !is_mate && *number != 0);
  move.eval = {is_negative ? -*number : *number, is_mate, /*is_from_mover=*/true};
}

void Evaluations::finish(std::vector<PgnMove>& moves) const {
  // cutechess always writes a sign. Programs that do not may score from White's side.
  for (PgnMove& move : moves) {
    if (has_unsigned_score_ && move.eval && move.eval->is_from_mover) move.eval.reset();
  }
  // A profile has its first and last ply, and then centipawns for the position after each.
  constexpr int kAbsent = 32767;
  std::vector<int> numbers;
  std::string_view text = profile_;
  do {
    skip_space(text);
    const std::optional<int> number = take_number<int>(text);
    if (!number) return;
    numbers.push_back(*number);
    skip_space(text);
  } while (take(text, ','));
  if (numbers.size() < 3 || numbers[0] < 0 || numbers[1] > std::ssize(moves) ||
      std::ssize(numbers) != int64_t{numbers[1]} - numbers[0] + 3) {
    return;
  }
  for (int ply = std::max(numbers[0], 1); ply <= numbers[1]; ++ply) {
    const int centipawns = numbers[2 + ply - numbers[0]];
    if (!moves[ply - 1].eval && centipawns != kAbsent)
      moves[ply - 1].eval = {static_cast<float>(centipawns) / kCentipawnsPerPawn};
  }
}

}  // namespace tabiya::chess::pgn
