#pragma once

// Calls that outlive their tensors, as a dry run hands them to the probe.

#include <cstdint>
#include <deque>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tabiya/engine/backends/cuda/gpu.h"

namespace tabiya::cuda {

/// A copy of a call that owns the tables which the call points to.
class StoredCall {
 public:
  explicit StoredCall(const Call& call, int64_t times = 1, bool strict = false);
  StoredCall(const StoredCall&) = delete;
  StoredCall& operator=(const StoredCall&) = delete;

  const Call& call() const { return call_; }
  /// Gives each of the operands that cost_of() lists a new address.
  void bind(std::span<std::byte* const> addresses);

  int64_t times_in_step;
  bool strict_f32;

 private:
  friend std::string serialize_calls(const std::deque<StoredCall>& calls);

  Call call_;
  std::vector<std::vector<std::byte>> tables_;
};

/// The calls are stored as raw bytes, so only programs with the same gpu.h can exchange them.
std::string serialize_calls(const std::deque<StoredCall>& calls);
/// Throws an Error for a file that is damaged, or that another version wrote.
std::deque<StoredCall> read_calls(const std::filesystem::path& file);

}  // namespace tabiya::cuda
