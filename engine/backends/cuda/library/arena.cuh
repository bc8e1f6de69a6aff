#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>

namespace tabiya::cuda {

/// Keeps the blocks of device memory that it is given, and hands out the lowest idle one of a size.
/// So a step that repeats gets the same addresses, as a CUDA graph needs.
class Arena {
 public:
  /// `reserve(bytes)` gets a new block.
  std::byte* take(int64_t bytes, const auto& reserve) {
    // There are eight sizes to each doubling, so arrays of varying width share a few blocks.
    const int64_t step = std::max<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8, 256);
    const int64_t size = std::max<int64_t>((bytes + step - 1) / step, 1) * step;
    if (std::set<std::byte*>& idle = idle_[size]; !idle.empty())
      return idle.extract(idle.begin()).value();
    std::byte* const data = reserve(size);
    sizes_[data] = size;
    return data;
  }

  /// Returns false for a block that it did not hand out.
  bool give_back(std::byte* data) {
    const auto found = sizes_.find(data);
    if (found != sizes_.end()) idle_[found->second].insert(data);
    return found != sizes_.end();
  }

  int64_t idle_bytes() const {
    int64_t bytes = 0;
    for (const auto& [size, blocks] : idle_) bytes += size * std::ssize(blocks);
    return bytes;
  }

  /// Gives every idle block to `release`.
  void trim(const auto& release) {
    for (auto& [size, blocks] : idle_) {
      for (std::byte* data : blocks) {
        sizes_.erase(data);
        release(data);
      }
    }
    idle_.clear();
  }

 private:
  std::map<int64_t, std::set<std::byte*>> idle_;
  std::unordered_map<std::byte*, int64_t> sizes_;
};

}  // namespace tabiya::cuda
