#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tabiya::leela {

/// The candidate that `word` most likely is a slip for, or "" if none is close. Case is ignored.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace tabiya::leela
