#include "tabiya/leela/games/pgn/filter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

namespace tabiya::leela {
namespace {

/// Takes the number that the text starts with.
std::optional<int> take_number(std::string_view& text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || number < 0) return std::nullopt;
  text = {end, text.end()};
  return number;
}

std::string_view without_zero_increment(std::string_view control) {
  return control.ends_with("+0") ? control.substr(0, control.size() - 2) : control;
}

bool has_rating_in(std::string_view tag, const GameFilterSpec& spec) {
  if (!spec.min_rating && !spec.max_rating) return true;
  const std::optional<int> rating = take_number(tag);
  return rating && *rating >= spec.min_rating.value_or(0) &&
         *rating <= spec.max_rating.value_or(*rating);
}

bool has_date_in(const chess::PgnTags& tags, const GameFilterSpec& spec) {
  if (!spec.first_day && !spec.last_day) return true;
  std::optional<Days> days = parse_days(tags["Date"]);
  if (!days) days = parse_days(tags["UTCDate"]);
  return days && days->first >= spec.first_day.value_or(0) &&
         days->last <= spec.last_day.value_or(days->last);
}

}  // namespace

std::optional<Days> parse_days(std::string_view text) {
  const std::optional<int> year = take_number(text);
  if (!year || *year < 1000 || *year > 9999) return std::nullopt;
  Days days = {*year, *year};
  for (const int most : {12, 31}) {
    if (text.find_first_of(".-/") == 0) text.remove_prefix(1);
    const std::optional<int> part = take_number(text);
    if (part && (*part < 1 || *part > most)) return std::nullopt;
    if (!part && text.starts_with("??")) text.remove_prefix(2);
    days = {100 * days.first + part.value_or(1), 100 * days.last + part.value_or(most)};
  }
  return text.empty() ? std::optional(days) : std::nullopt;
}

const std::vector<std::string>& pace_names() {
  static const std::vector<std::string> names = {"ultrabullet", "bullet",    "blitz",
                                                 "rapid",       "classical", "correspondence"};
  return names;
}

/// The category depends on the seconds that a side has for 40 moves. Only the first period counts.
std::string_view pace_of(std::string_view time_control) {
  constexpr std::array kLimits = {30, 180, 480, 1500, 21600};
  constexpr int64_t kMoves = 40;
  if (time_control == "-") return pace_names().back();
  std::optional<int> base = take_number(time_control);
  int64_t moves = kMoves;
  if (base && time_control.starts_with('/')) {
    time_control.remove_prefix(1);
    moves = std::max(*std::exchange(base, take_number(time_control)), 1);
  }
  if (!base) return {};
  time_control = time_control.substr(0, time_control.find(':'));
  time_control.remove_prefix(std::min(time_control.find('+'), time_control.size()));
  time_control.remove_prefix(time_control.empty() ? 0 : 1);
  const int64_t seconds = *base * kMoves / moves + kMoves * take_number(time_control).value_or(0);
  return pace_names()[std::ranges::upper_bound(kLimits, seconds) - kLimits.begin()];
}

GameFilter::GameFilter(GameFilterSpec spec) : spec_(std::move(spec)) {
  for (const std::string& name : spec_.players)
    players_.push_back({name, folded_name(name), NearestNames(name)});
}

std::variant<Sides, std::string> GameFilter::choose(const chess::PgnTags& tags) {
  const Sides sides = {is_wanted(tags["White"]), is_wanted(tags["Black"])};
  if (!sides[0] && !sides[1]) return "other players";
  if ((sides[0] && !has_rating_in(tags["WhiteElo"], spec_)) ||
      (sides[1] && !has_rating_in(tags["BlackElo"], spec_))) {
    return "other rating";
  }
  const auto is_control = [&](const std::string& wanted) {
    return without_zero_increment(wanted) == without_zero_increment(tags["TimeControl"]) ||
           wanted == pace_of(tags["TimeControl"]);
  };
  if (!spec_.time_controls.empty() && std::ranges::none_of(spec_.time_controls, is_control))
    return "other time control";
  if (!has_date_in(tags, spec_)) return "other date";
  return sides;
}

bool GameFilter::is_wanted(std::string_view name) {
  if (players_.empty()) return true;
  const std::string folded = folded_name(name);
  bool is_found = false;
  for (Wanted& player : players_) {
    if (player.folded == folded) {
      is_found = true;
      player.nearest.reset();
    }
    if (player.nearest) player.nearest->offer(name);
  }
  return is_found;
}

std::vector<std::string> GameFilter::absent_players() const {
  std::vector<std::string> lines;
  for (const Wanted& player : players_) {
    if (!player.nearest) continue;
    const std::vector<std::string> names = player.nearest->names();
    lines.push_back(fmt::format("no game has the player \"{}\"\n  fix: {}", player.name,
                                names.empty()
                                    ? "the games name no players, so leave out --player"
                                    : fmt::format("give the whole name; the nearest are \"{}\"",
                                                  fmt::join(names, "\", \""))));
  }
  return lines;
}

}  // namespace tabiya::leela
