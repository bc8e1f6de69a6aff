#include "tabiya/chess/pgn/evaluations.h"

#include <algorithm>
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

}  // namespace

std::optional<double> clock_in(std::string_view comment) {
  constexpr std::string_view kClock = "[%clk";
  const size_t at = comment.find(kClock);
  if (at == kNowhere) return std::nullopt;
  comment.remove_prefix(at + kClock.size());
  skip_space(comment);
  double seconds = 0;
  do {
    const std::optional<double> part = take_number<double>(comment);
    if (!part) return std::nullopt;
    seconds = 60 * seconds + *part;
  } while (take(comment, ':'));
  return seconds;
}

/// Reads the text that follows "[%eval".
void Evaluations::read_eval(std::string_view text, std::vector<PgnMove>& moves) {
  const size_t ply = moves.size() - 1;
  if (!whole_numbers_.empty() && whole_numbers_.back() == ply) whole_numbers_.pop_back();
  moves[ply].eval.reset();
  skip_space(text);
  const bool is_mate = take(text, '#');
  take(text, '+');
  const std::string_view start = text;
  const std::optional<float> number = take_number<float>(text);
  if (!number) return;
  moves[ply].eval = {*number, is_mate};
  if (is_mate) return;
  const bool is_whole = start.substr(0, start.size() - text.size()).find('.') == kNowhere;
  skip_space(text);
  if (!is_whole) {
    has_pawns_ = true;
  } else if (text.starts_with(',')) {
    has_centipawns_ = true;
    moves[ply].eval->number /= kCentipawnsPerPawn;
  } else if (*number != 0) {
    whole_numbers_.push_back(ply);
  }
}

void Evaluations::read(std::string_view comment, std::vector<PgnMove>& moves) {
  constexpr std::string_view kEval = "[%eval";
  constexpr std::string_view kProfile = "[%evp";
  if (moves.empty()) {
    if (const size_t at = comment.find(kProfile); at != kNowhere)
      profile_ = comment.substr(at + kProfile.size());
  } else if (const size_t at = comment.find(kEval); at != kNowhere) {
    read_eval(comment.substr(at + kEval.size(), 32), moves);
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

std::string_view Evaluations::finish(std::vector<PgnMove>& moves) const {
  // cutechess always writes a sign. Programs that do not may score from White's side.
  for (PgnMove& move : moves) {
    if (has_unsigned_score_ && move.eval && move.eval->is_from_mover) move.eval.reset();
  }
  const bool has_unit = settle_whole_numbers(moves);
  apply_profile(moves);
  if (!has_unit) return "its [%eval] has whole numbers, which may be pawns or centipawns";
  return has_unsigned_score_ ? "a score has no sign, so it may be White's or the mover's" : "";
}

/// A program that writes pawns writes fractions too. Without any, a number that would be ten pawns
/// shows centipawns if it comes in the opening, or among several others. One or two small numbers
/// are somebody's note, in pawns.
bool Evaluations::settle_whole_numbers(std::vector<PgnMove>& moves) const {
  constexpr float kDecisivePawns = 10;
  constexpr size_t kOpeningPlies = 20;
  constexpr size_t kSeveral = 3;
  if (has_pawns_ || whole_numbers_.empty()) return true;
  const auto large = std::ranges::find_if(whole_numbers_, [&](size_t ply) {
    return std::abs(moves[ply].eval->number) >= kDecisivePawns;
  });
  const bool has_large = large != whole_numbers_.end();
  const bool has_several = whole_numbers_.size() >= kSeveral;
  if (!has_centipawns_ && !has_large && !has_several) return true;
  const bool are_centipawns =
      has_centipawns_ || (has_large && (has_several || *large < kOpeningPlies));
  for (const size_t ply : whole_numbers_) {
    moves[ply].eval->number /= kCentipawnsPerPawn;
    if (!are_centipawns) moves[ply].eval.reset();
  }
  return are_centipawns;
}

/// A profile has its first and last ply, and then centipawns for the position after each.
void Evaluations::apply_profile(std::vector<PgnMove>& moves) const {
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
