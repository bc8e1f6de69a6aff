#include "tabiya/leela/games/pgn/time_control.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "tabiya/leela/util/nearest.h"

namespace tabiya::leela {
namespace {

constexpr double kMaxTagNumber = 1e9;

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<double> take_decimal(std::string_view& text) {
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  if (error != std::errc() || !(number >= 0 && number <= kMaxTagNumber)) return std::nullopt;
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

std::optional<Period> take_period(std::string_view& text, double unit = 1) {
  Period period;
  take(text, "*");  // It marks a sandclock.
  std::optional<double> number = take_decimal(text);
  if (number &&
      (take(text, "/") || take(text, "in") || take(text, "movesin") || take(text, "movein"))) {
    period.moves = *std::exchange(number, take_decimal(text));
  }
  if (!number) return std::nullopt;
  period.seconds = *number * take_unit(text).value_or(unit);
  if (take(text, "/move") || take(text, "permove")) period.moves = 1;
  if (take(text, "+")) {
    const std::optional<double> increment = take_decimal(text);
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

bool has_any_tag(const chess::PgnTags& tags, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return !tags[name].empty(); });
}

/// Servers and the programs that run engines' matches count seconds. Lichess's broadcasts of
/// tournaments have its address too, but name their source or their players' FIDE numbers.
bool was_written_by_its_clock(const chess::PgnGame& game) {
  const chess::PgnTags& tags = game.tags;
  if (has_any_tag(tags, {"WhiteFideId", "BlackFideId", "BroadcastName", "StudyName"})) return false;
  return is_from_chess_com(tags) || tags["Site"].find("lichess.org") != std::string_view::npos ||
         has_any_tag(tags, {"UTCTime", "FICSGamesDBGameNo", "GameDuration", "GameStartTime"}) ||
         std::ranges::any_of(game.moves, [](const chess::PgnMove& move) {
           return move.eval && move.eval->is_from_mover;
         });
}

bool is_from_a_tournament(const chess::PgnTags& tags) {
  const std::string_view round = tags["Round"];
  return has_any_tag(tags, {"WhiteFideId", "BlackFideId", "BroadcastName", "EventDate", "Board"}) ||
         (!round.empty() && round[0] >= '1' && round[0] <= '9');
}

}  // namespace

std::vector<std::string> readings_of(std::string_view tag, const chess::PgnGame& game) {
  constexpr double kMaxMinutes = 150;
  const std::optional<std::string> seconds = standard_time_control(tag);
  if (!seconds) return {};
  std::string_view text = *seconds;
  const std::optional<Period> first = take_period(text);
  if (!first || first->seconds > kMaxMinutes || first->increment != std::floor(first->increment))
    return {*seconds};
  const std::string minutes = standard_time_control(tag, 60).value_or(*seconds);
  if (minutes == *seconds) return {minutes};
  if (game.first_clock)
    return {*game.first_clock > 2 * (first->seconds + first->increment) ? minutes : *seconds};
  if (was_written_by_its_clock(game)) return {*seconds};
  // People do not play under half a minute, or with an increment of a sixth of their time.
  const bool is_odd = first->seconds < 30 || 6 * first->increment >= first->seconds;
  const bool is_tournament = is_from_a_tournament(game.tags);
  if (is_odd != is_tournament) return {*seconds, minutes};
  return {is_odd ? minutes : *seconds};
}

std::optional<std::string> standard_time_control(std::string_view text, double unit) {
  std::string compact = lowered(text);
  std::erase(compact, ' ');
  if (compact == "-") return compact;
  std::string_view rest = compact;
  std::string standard;
  do {
    const std::optional<Period> period = take_period(rest, unit);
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
