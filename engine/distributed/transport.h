#pragma once

// The seam between the engine and the MPI library, which it loads only under a launcher.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/engine/tensor/dtype.h"

namespace tabiya::distributed {

/// A sign of life.
struct Pulse {
  int from = 0;
  bool wants_stop = false;
};

/// Every rank makes the same calls in the same order, but for those on pulses, which a second
/// thread makes. A failure is a std::runtime_error. Destroying it waits for all ranks.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Announces this rank at its first call, and is true once all have. It never waits, while the
  /// calls below spin until they are done.
  virtual bool all_have_come() = 0;
  /// From rank 0.
  virtual void broadcast(std::string& bytes) = 0;
  /// Rank 0 gets everybody's, and the others nothing.
  virtual std::vector<std::string> gather(std::string_view bytes) = 0;
  /// Each gets its own of rank 0's.
  virtual std::string scatter(std::span<const std::string> all) = 0;
  /// In place, of f32 or bf16. All get the same bits.
  virtual void sum(std::byte* data, int64_t count, DType dtype) = 0;

  /// It is dropped if the last one to that rank is still on its way.
  virtual void send_pulse(int to, bool wants_stop) = 0;
  virtual std::optional<Pulse> next_pulse() = 0;
};

/// What the library exports, under the name kOpenSymbol. The number changes with this file.
using Open = Transport* (*)();
inline constexpr const char* kOpenSymbol = "tabiya_mpi_1";

}  // namespace tabiya::distributed
