#include "tabiya/leela/util/duration.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {
namespace {

constexpr double kDay = 86400;
constexpr double kMaxDays = 3650;

/// Units come largest first, each at most once. A number alone is in seconds.
std::optional<double> sum_of_units(std::string_view text) {
  constexpr std::string_view kUnits = "dhms";
  constexpr double kSeconds[] = {kDay, 3600, 60, 1};
  double total = 0;
  size_t next_unit = 0;
  for (const char* at = text.begin(); at != text.end(); ++at) {
    double number = 0;
    const auto [end, error] = std::from_chars(at, text.end(), number, std::chars_format::fixed);
    if (error != std::errc{} || number < 0) return std::nullopt;
    if (end == text.end()) return at == text.begin() ? std::optional(number) : std::nullopt;
    const size_t unit = kUnits.find(*end, next_unit);
    if (unit == std::string_view::npos) return std::nullopt;
    total += number * kSeconds[unit];
    next_unit = unit + 1;
    at = end;
  }
  return total;
}

}  // namespace

double parse_duration(std::string_view text) {
  const std::optional<double> seconds = sum_of_units(text);
  if (seconds && *seconds > 0 && *seconds <= kMaxDays * kDay) return *seconds;
  throw Error(fmt::format("\"{}\" is not a duration above 0 and up to {}d", text, kMaxDays),
              "write it as in 90s, 20m, 2h30m or 7d");
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(std::max(seconds, 0.0));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d{:02}h", whole / 86400, whole / 3600 % 24);
}

}  // namespace tabiya::leela
