#include "tabiya/leela/games/pgn/time_control.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "tabiya/leela/util/nearest.h"

namespace tabiya::leela {
namespace {

constexpr double kMaxNumber = 1e9;

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<double> take_number(std::string_view& text) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc() || !(number >= 0 && number <= kMaxNumber)) return std::nullopt;
  text = {end, text.end()};
  return number;
}

/// Removes a unit, and returns its seconds.
std::optional<double> take_unit(std::string_view& text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"day", 86400}, {"d", 86400}, {"hour", 3600}, {"hr", 3600},  {"h", 3600},
      {"minute", 60}, {"min", 60},  {"m", 60},      {"second", 1}, {"sec", 1},
      {"s", 1},       {"''", 1},    {"'", 60},      {"\"", 1}};
  for (const auto& [name, seconds] : kUnits) {
    if (!take(text, name)) continue;
    take(text, "s");
    return seconds;
  }
  return std::nullopt;
}

struct Period {
  double moves = 0;  ///< It is 0 if the period is for the rest of the game.
  double seconds = 0;
  double increment = 0;
};

std::optional<Period> take_period(std::string_view& text) {
  Period period;
  take(text, "*");  // It marks a sandclock.
  std::optional<double> number = take_number(text);
  if (number &&
      (take(text, "/") || take(text, "in") || take(text, "movesin") || take(text, "movein"))) {
    period.moves = *std::exchange(number, take_number(text));
  }
  if (!number) return std::nullopt;
  period.seconds = *number * take_unit(text).value_or(1);
  if (take(text, "/move") || take(text, "permove")) period.moves = 1;
  if (take(text, "+")) {
    const std::optional<double> increment = take_number(text);
    if (!increment) return std::nullopt;
    period.increment = *increment * take_unit(text).value_or(1);
    for (const std::string_view filler : {"/move", "permove", "increment", "inc"})
      take(text, filler);
  }
  return period.seconds + period.increment > 0 ? std::optional(period) : std::nullopt;
}

bool is_from_chess_com(const chess::PgnTags& tags) {
  return !tags["CurrentPosition"].empty() ||
         lowered(tags["Site"]).find("chess.com") != std::string::npos ||
         tags["Link"].find("chess.com") != std::string_view::npos;
}

}  // namespace

std::optional<std::string> standard_time_control(std::string_view text) {
  std::string compact = lowered(text);
  std::erase(compact, ' ');
  if (compact == "-") return compact;
  std::string_view rest = compact;
  std::string standard;
  do {
    const std::optional<Period> period = take_period(rest);
    // A colon between bare numbers belongs to a clock's reading, as in 1:30:00.
    if (!period || (period->moves == 0 && period->increment == 0 && rest.starts_with(':')))
      return std::nullopt;
    if (!standard.empty()) standard += ':';
    if (period->moves > 0) standard += fmt::format("{}/", period->moves);
    standard += fmt::format("{}", period->seconds);
    if (period->increment > 0) standard += fmt::format("+{}", period->increment);
  } while (take(rest, ":"));
  return rest.empty() ? std::optional(standard) : std::nullopt;
}

const std::vector<std::string>& time_category_names() {
  static const std::vector<std::string> names = {"ultrabullet", "bullet",    "blitz",
                                                 "rapid",       "classical", "correspondence"};
  return names;
}

/// The category depends on the seconds that a side has for 40 moves. Only the first period counts.
std::string_view time_category_of(std::string_view control, const chess::PgnTags& tags) {
  using Limits = std::array<double, 5>;
  constexpr Limits kLichess = {30, 180, 480, 1500, 21600};
  constexpr Limits kChessCom = {0, 180, 600, 21600, 21600};
  constexpr double kMoves = 40;
  const std::optional<Period> period = take_period(control);
  if (!period) return time_category_names().back();
  const double seconds = period->seconds * (period->moves > 0 ? kMoves / period->moves : 1) +
                         kMoves * period->increment;
  const Limits& limits = is_from_chess_com(tags) ? kChessCom : kLichess;
  return time_category_names()[std::ranges::upper_bound(limits, seconds) - limits.begin()];
}

}  // namespace tabiya::leela
