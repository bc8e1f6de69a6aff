#pragma once

#include <concepts>
#include <string>

namespace tabiya::leela {

/// Returns "1 game" or "2 games". The noun's plural must end in a plain s.
inline std::string count_of(std::integral auto count, const std::string& noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

}  // namespace tabiya::leela
