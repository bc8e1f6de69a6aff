#pragma once

#include <string>
#include <string_view>

namespace tabiya::leela {

/// Returns the seconds of a positive duration such as "90", "1.5s", "20m", "2h30m" or "7d". Any
/// other text is an Error.
double parse_duration(std::string_view text);

/// Formats a duration as in "42s", "3m05s", "2h30m" or "7d04h".
std::string format_duration(double seconds);

}  // namespace tabiya::leela
