#pragma once

// Splits the lines of UCI, EPD and puzzle files, and reads their numbers.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tabiya::leela {

std::string_view trimmed(std::string_view text);
/// The words are views of `text`.
std::vector<std::string_view> words_of(std::string_view text);
/// The text from the start of `first` to the end of `last`, which are views of one text.
std::string_view text_between(std::string_view first, std::string_view last);
/// As much of a text as a message should quote.
std::string excerpt(std::string_view text);

/// Nothing unless the whole text is a finite number.
std::optional<double> real_number(std::string_view text);
/// Also takes a number such as 1e6 or 20.0. One that is past 1e18 counts as that.
std::optional<int64_t> whole_number(std::string_view text);

}  // namespace tabiya::leela
