#include "tabiya/leela/play/words.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tabiya::leela {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trimmed(text); !text.empty(); text = trimmed(text.substr(words.back().size())))
    words.push_back(text.substr(0, text.find_first_of(kSpace)));
  return words;
}

std::string_view text_between(std::string_view first, std::string_view last) {
  return {first.begin(), last.end()};
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxLength = 80;
  return text.size() <= kMaxLength ? std::string(text)
                                   : std::string(text.substr(0, kMaxLength)) + "...";
}

std::optional<double> real_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const char* const last = text.end();
  const auto [end, error] = std::from_chars(text.begin(), last, number);
  if (error != std::errc{} || end != last || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::optional<int64_t> whole_number(std::string_view text) {
  const std::optional<double> number = real_number(text);
  if (!number || *number != std::floor(*number)) return std::nullopt;
  return static_cast<int64_t>(std::clamp(*number, -1e18, 1e18));
}

}  // namespace tabiya::leela
