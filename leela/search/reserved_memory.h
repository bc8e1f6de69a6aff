#pragma once

#include <cstddef>
#include <cstdint>

namespace tabiya::leela {

/// Zeroed bytes that take no memory until they are touched. All but the first 2 MiB ask for huge
/// pages, which save a large tree most of its page faults and TLB misses, and cost a small one
/// nothing.
class ReservedMemory {
 public:
  /// Throws std::bad_alloc if the address space is refused.
  explicit ReservedMemory(int64_t bytes);
  ~ReservedMemory();
  ReservedMemory(const ReservedMemory&) = delete;
  ReservedMemory& operator=(const ReservedMemory&) = delete;

  /// It is aligned to a page.
  std::byte* data() const { return data_; }

 private:
  size_t size_;
  std::byte* data_;
};

}  // namespace tabiya::leela
