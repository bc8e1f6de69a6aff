#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tabiya::leela {

/// It never changes, or a resumed run would train on its held-out games.
uint64_t splitter_hash(std::string_view sort_key, uint64_t index);

/// One output of a splitter.
struct Share {
  std::vector<uint64_t> weights;
  size_t output = 0;
  uint64_t salt = 0;  ///< Added to the index. A config's splitters have none.
  /// The hash takes the file's folders too, since self-play repeats its names in each.
  bool takes_folders = false;
};

/// Which of a source's `count` games pass through these splitters, one after another.
std::vector<uint32_t> shared_members(std::string_view name, uint32_t count,
                                     const std::vector<Share>& shares);

}  // namespace tabiya::leela
