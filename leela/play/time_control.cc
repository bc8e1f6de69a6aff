#include "tabiya/leela/play/time_control.h"

#include <fmt/core.h>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/play/words.h"

namespace tabiya::leela {

TimeControl TimeControl::parse(std::string_view text) {
  constexpr double kMaxNumber = 1e6;
  const Error refusal(fmt::format("\"{}\" is not a time control", excerpt(text)),
                      "write seconds and increment, as in 10+0.1, or 40/60 for 40 moves a minute");
  const auto number = [&](std::string_view part) {
    const double value = real_number(trimmed(part)).value_or(-1);
    if (value < 0 || value > kMaxNumber) throw Error(refusal);
    return value;
  };
  /// Removes a number and its separator from the front of the text, if the separator is there.
  const auto take_before = [&](char separator) -> std::optional<double> {
    const size_t end = text.find(separator);
    if (end == std::string_view::npos) return std::nullopt;
    const double value = number(text.substr(0, end));
    text.remove_prefix(end + 1);
    return value;
  };
  TimeControl control;
  const std::optional<double> moves = take_before('/');
  if (moves) control.moves = static_cast<int>(*moves);
  control.base = 60 * take_before(':').value_or(0);
  const std::optional<double> before_increment = take_before('+');
  control.base += before_increment ? *before_increment : number(text);
  if (before_increment) control.increment = number(text);
  if (control.base <= 0 || (moves && (*moves < 1 || *moves != *control.moves)))
    throw Error(refusal);
  return control;
}

bool TimeControl::charge(GameClock& clock, double seconds) const {
  if (seconds > clock.remaining) return false;
  clock.remaining += increment - seconds;
  if (moves && --*clock.moves_to_go == 0) {
    clock.remaining += base;
    clock.moves_to_go = moves;
  }
  return true;
}

}  // namespace tabiya::leela
