#include "tabiya/leela/games/pgn/chronology.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "tabiya/leela/games/pgn/filter.h"

namespace tabiya::leela {
namespace {

/// Reads a time such as 9:42 or 09:42:09 as hhmmss. What is missing counts as 0.
int time_of_day(std::string_view text) {
  int time = 0;
  for (int part = 0; part < 3; ++part) {
    unsigned number = 0;
    const char* end = std::from_chars(text.begin(), text.end(), number).ptr;
    time = 100 * time + static_cast<int>(std::min(number, 99U));
    text = end != text.end() && *end == ':' ? std::string_view(end + 1, text.end()) : "";
  }
  return time;
}

std::optional<int64_t> moment_of(const chess::PgnTags& tags) {
  constexpr int64_t kDay = 1'000'000;
  if (const auto days = parse_days(tags["UTCDate"]); days && !tags["UTCTime"].empty())
    return days->first * kDay + time_of_day(tags["UTCTime"]);
  const std::optional<Days> days = days_of_game(tags);
  if (!days) return std::nullopt;
  return days->first * kDay + time_of_day(tags[tags["Time"].empty() ? "UTCTime" : "Time"]);
}

}  // namespace

void Chronology::add(const chess::PgnTags& tags) {
  moments_.push_back(moment_of(tags).value_or(moments_.empty() ? 0 : moments_.back()));
}

bool Chronology::is_known() const {
  return std::ranges::adjacent_find(moments_, std::not_equal_to()) != moments_.end();
}

std::vector<size_t> Chronology::oldest_first() const {
  int64_t descents = 0;
  for (size_t i = 1; i < moments_.size(); ++i)
    descents += (moments_[i] < moments_[i - 1] ? 1 : 0) - (moments_[i] > moments_[i - 1] ? 1 : 0);
  std::vector<size_t> order(moments_.size());
  std::iota(order.begin(), order.end(), 0);
  if (descents > 0) std::ranges::reverse(order);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return moments_[index]; });
  return order;
}

}  // namespace tabiya::leela
