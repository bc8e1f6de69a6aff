#pragma once

#include <set>
#include <string>

#include "tabiya/engine/tree/tree.h"

namespace tabiya {
namespace detail {

template <class Node>
void find_statistics(const Node& node, std::set<const Tensor*>& found) {
  [[maybe_unused]] const auto note = [&](const char* /*name*/, const Tensor& leaf) {
    found.insert(&leaf);
  };
  if constexpr (kIs<Node, std::vector>) {
    for (const auto& child : node) find_statistics(child, found);
  } else if constexpr (kIs<Node, std::optional>) {
    if (node) find_statistics(*node, found);
  } else if constexpr (requires { Node::statistics(node, note); }) {
    Node::statistics(node, note);
  } else if constexpr (!std::is_same_v<Node, Tensor>) {
    Node::children(node,
                   [&](const auto& /*name*/, const auto& child) { find_statistics(child, found); });
  }
}

}  // namespace detail

/// Returns the slashed paths of the leaves that a module lists in `statistics`, as a batch norm
/// does. They are state that no gradient reaches and no optimizer updates.
template <class T>
std::set<std::string> statistic_paths(const T& tree) {
  std::set<const Tensor*> statistics;
  detail::find_statistics(tree, statistics);
  std::set<std::string> paths;
  for_each_with_path(tree, [&](const Path& path, const Tensor& leaf) {
    if (statistics.contains(&leaf)) paths.insert(path.slashed());
  });
  return paths;
}

}  // namespace tabiya
