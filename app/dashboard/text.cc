#include "tabiya/app/dashboard/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cwchar>

#include "tabiya/leela/util/text.h"

namespace tabiya::app {
namespace {

int columns_of(const leela::Character& character) {
  const int columns = wcwidth(static_cast<wchar_t>(character.code.value_or('?')));
  return columns < 0 ? 1 : columns;
}

std::string repeated(const char* text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

}  // namespace

int width_of(const std::string& text) {
  int width = 0;
  for (std::string_view left = text; !left.empty();)
    width += columns_of(leela::take_character(left));
  return width;
}

int width_of(const Line& line) {
  int width = 0;
  for (const Piece& piece : line) width += width_of(piece.text);
  return width;
}

std::vector<std::string> wrapped(const std::string& text, int width) {
  std::vector<std::string> rows(1);
  int used = 0;
  for (std::string_view left = text; !left.empty();) {
    const leela::Character character = leela::take_character(left);
    const int columns = columns_of(character);
    if (used + columns > width && used > 0) {
      rows.emplace_back();
      used = 0;
    }
    rows.back() += character.bytes;
    used += columns;
  }
  return rows;
}

std::string rate_text(double rate) {
  if (rate < 999.5)
    return fmt::format("{:.{}f}", rate, rate < 9.95 && rate != std::floor(rate) ? 1 : 0);
  const char* unit = "kMGT";
  for (rate /= 1000; rate >= 999.95 && unit[1] != 0; rate /= 1000) ++unit;
  return fmt::format("{:.1f}{}", rate, *unit);
}

std::string total_text(int64_t total) {
  std::string text = std::to_string(total);
  for (auto at = std::ssize(text) - 3; total >= 10'000 && at > 0; at -= 3) text.insert(at, "'");
  return text;
}

std::string time_text(double seconds) {
  if (!(seconds > 0)) return "--";
  const auto whole = static_cast<int64_t>(std::min(seconds, 1e15));
  std::string text = fmt::format("{:02}:{:02}", whole / 60 % 60, whole % 60);
  if (whole >= 3600) text = fmt::format("{:02}:{}", whole / 3600 % 24, text);
  return whole >= 86400 ? fmt::format("{}d {}", whole / 86400, text) : text;
}

Line bar(double value, double total, int width) {
  if (width <= 0) return {};
  const int before = total > 0 ? 0 : static_cast<int>(std::fmod(value, width));
  const int filled = total > 0 ? static_cast<int>(std::lround(width * std::min(value / total, 1.0)))
                               : static_cast<int>(value > 0);
  return {{repeated("─", before), Style::kDim},
          {repeated("━", filled), Style::kGreen},
          {repeated("─", width - before - filled), Style::kDim}};
}

}  // namespace tabiya::app
