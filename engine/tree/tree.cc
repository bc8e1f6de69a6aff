#include "tabiya/engine/tree/tree.h"

#include "tabiya/engine/tensor/check.h"

namespace tabiya {

std::vector<std::string> differences(const NamedTensors& expected, const NamedTensors& found) {
  std::vector<std::string> lines;
  for (const auto& [name, tensor] : expected) {
    const auto match = found.find(name);
    if (match == found.end()) {
      lines.push_back(fmt::format("{}: missing; expected {}", name, tensor.shape()));
    } else if (match->second.shape() != tensor.shape()) {
      lines.push_back(
          fmt::format("{}: expected {}, found {}", name, tensor.shape(), match->second.shape()));
    }
  }
  for (const auto& [name, tensor] : found) {
    if (!expected.contains(name)) {
      lines.push_back(fmt::format("{}: not expected; found {}", name, tensor.shape()));
    }
  }
  return lines;
}

namespace detail {

void require_leaf_count(size_t expected, size_t found) {
  require(expected == found, "rebuild: the structure has {} leaves, found {}", expected, found);
}

void require_same_leaves(const std::vector<std::pair<Path, Tensor>>& a,
                         const std::vector<std::pair<Path, Tensor>>& b) {
  const auto leaf_at = [](const auto& leaves, size_t i) {
    if (i == leaves.size()) return std::string("no more leaves");
    return fmt::format("{} at \"{}\"", leaves[i].second, leaves[i].first.dotted());
  };
  for (size_t i = 0; i < std::max(a.size(), b.size()); ++i) {
    if (i == a.size() || i == b.size() || a[i].first != b[i].first ||
        a[i].second.dtype() != b[i].second.dtype()) {
      throw std::invalid_argument(fmt::format(
          "tree_map: the first tree has {} where the second has {}", leaf_at(a, i), leaf_at(b, i)));
    }
  }
}

void require_no_differences(const NamedTensors& expected, const NamedTensors& found) {
  std::string list;
  for (const std::string& line : differences(expected, found)) list.append("\n  ").append(line);
  require(list.empty(), "rebuild_named: the tensors do not fit the tree:{}", list);
}

void refuse_repeated_name(const Path& path) {
  throw std::invalid_argument(
      fmt::format("named_leaves: two leaves have the name \"{}\"", path.slashed()));
}

}  // namespace detail
}  // namespace tabiya
