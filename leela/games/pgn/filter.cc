#include "tabiya/leela/games/pgn/filter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "tabiya/leela/games/pgn/time_control.h"

namespace tabiya::leela {
namespace {

/// Takes the number that the text starts with.
std::optional<int> take_number(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || number < 0) return std::nullopt;
  text = {end, text.end()};
  return number;
}

/// The later of two verdicts wins.
enum class Verdict : uint8_t { kFits, kAmbiguous, kUnknown, kOther };

Verdict verdict_of(bool fits) { return fits ? Verdict::kFits : Verdict::kOther; }

Verdict judge_rating(std::string_view tag, const GameFilterSpec& spec) {
  if (!spec.min_rating && !spec.max_rating) return Verdict::kFits;
  const int rating = take_number(tag).value_or(0);
  if (rating == 0) return Verdict::kUnknown;
  return verdict_of(rating >= spec.min_rating.value_or(0) &&
                    rating <= spec.max_rating.value_or(rating));
}

Verdict judge_time_control(const chess::PgnGame& game, const char* own_tag,
                           const GameFilterSpec& spec) {
  if (spec.time_controls.empty()) return Verdict::kFits;
  std::string_view tag = game.tags[own_tag];
  if (!standard_time_control(tag)) tag = game.tags["TimeControl"];
  const std::optional<std::string> as_written = standard_time_control(tag);
  if (!as_written) return Verdict::kUnknown;
  const auto is_wanted = [&](std::string_view name) {
    return std::ranges::find(spec.time_controls, name) != spec.time_controls.end();
  };
  if (is_wanted(*as_written)) return Verdict::kFits;
  const std::vector<std::string> readings = readings_of(tag, game);
  const int64_t fitting = std::ranges::count_if(readings, [&](const std::string& control) {
    return is_wanted(control) || is_wanted(time_category_of(control, game.tags));
  });
  if (fitting == 0) return Verdict::kOther;
  return fitting == std::ssize(readings) ? Verdict::kFits : Verdict::kAmbiguous;
}

Verdict judge_date(const chess::PgnTags& tags, const GameFilterSpec& spec) {
  if (!spec.first_day && !spec.last_day) return Verdict::kFits;
  const std::optional<Days> days = days_of_game(tags);
  if (!days) return Verdict::kUnknown;
  const int first = spec.first_day.value_or(days->first);
  const int last = spec.last_day.value_or(days->last);
  if (days->last < first || days->first > last) return Verdict::kOther;
  return days->first >= first && days->last <= last ? Verdict::kFits : Verdict::kUnknown;
}

Verdict judge_termination(const chess::PgnGame& game, const GameFilterSpec& spec) {
  if (spec.terminations.empty()) return Verdict::kFits;
  const Termination termination = termination_of(game);
  if (std::ranges::count(spec.terminations, termination) > 0) return Verdict::kFits;
  return termination == Termination::kUnknown ? Verdict::kUnknown : Verdict::kOther;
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

std::optional<Days> days_of_game(const chess::PgnTags& tags) {
  const std::optional<Days> local = parse_days(tags["Date"]);
  if (local && local->first == local->last) return local;
  const std::optional<Days> universal = parse_days(tags["UTCDate"]);
  return universal ? universal : local;
}

GameFilter::GameFilter(GameFilterSpec spec) : spec_(std::move(spec)) {
  for (const std::string& name : spec_.players)
    players_.push_back({name, spellings_of(name), NearestNames(name)});
}

std::variant<Sides, std::string> GameFilter::choose(const chess::PgnGame& game) {
  const chess::PgnTags& tags = game.tags;
  const Sides sides = {is_wanted(tags["White"]), is_wanted(tags["Black"])};
  if (!sides[0] && !sides[1]) {
    const auto is_named = [](std::string_view name) { return !name.empty() && name != "?"; };
    return is_named(tags["White"]) && is_named(tags["Black"]) ? "other players" : "unknown players";
  }
  const auto of_both = [&](Verdict white, Verdict black) {
    return std::max(sides[0] ? white : Verdict::kFits, sides[1] ? black : Verdict::kFits);
  };
  const std::pair<const char*, Verdict> verdicts[] = {
      {"rating",
       of_both(judge_rating(tags["WhiteElo"], spec_), judge_rating(tags["BlackElo"], spec_))},
      {"time control", of_both(judge_time_control(game, "WhiteTimeControl", spec_),
                               judge_time_control(game, "BlackTimeControl", spec_))},
      {"date", judge_date(tags, spec_)},
      {"termination", judge_termination(game, spec_)}};
  const auto& [limit, verdict] =
      *std::ranges::max_element(verdicts, {}, [](const auto& entry) { return entry.second; });
  if (verdict == Verdict::kFits) return sides;
  if (verdict == Verdict::kAmbiguous) return std::string(kAmbiguousTimeControl);
  return std::string(verdict == Verdict::kOther ? "other " : "unknown ") + limit;
}

void GameFilter::merge(const GameFilter& copy) {
  for (size_t i = 0; i < players_.size(); ++i) {
    std::optional<NearestNames>& nearest = players_[i].nearest;
    if (!copy.players_[i].nearest) nearest.reset();
    if (!nearest) continue;
    for (const std::string& name : copy.players_[i].nearest->names()) nearest->offer(name);
  }
}

bool GameFilter::is_wanted(std::string_view name) {
  if (players_.empty()) return true;
  const std::string folded = folded_name(name);
  bool is_found = false;
  for (Wanted& player : players_) {
    if (std::ranges::binary_search(player.spellings, folded)) {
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
