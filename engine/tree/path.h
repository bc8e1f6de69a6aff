#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

namespace tabiya {

/// The way from a tree's root to one of its nodes: keys and list indices. The root's is empty.
struct Path {
  using Segment = std::variant<std::string, size_t>;
  std::vector<Segment> segments;

  /// As in "layers/2/kernel", for files and selectors.
  std::string slashed() const;
  /// As in "layers[2].kernel", for messages.
  std::string dotted() const;

  friend bool operator==(const Path&, const Path&) = default;
};

}  // namespace tabiya
