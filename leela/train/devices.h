#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tabiya/engine/tensor/device.h"
#include "tabiya/leela/config/config.h"

namespace tabiya::leela {

/// Whether `auto` takes a usable GPU. Turn it on once the CUDA backend has passed its checks on
/// one; CONTRIBUTING.md lists the pages to change then.
inline constexpr bool kAutoTakesGpu = false;

/// The devices that a user asks for.
struct DeviceChoice {
  enum class Kind : uint8_t { kAuto, kCpu, kCuda };

  Kind kind = Kind::kAuto;
  std::vector<int> indices;  ///< With none, kCuda stands for all GPUs.

  /// Reads "auto", "cpu", "cuda", "cuda:N" or "cuda:N,M". Any other text is an Error.
  static DeviceChoice parse(const std::string& text);
  /// The GPUs of the config's `gpu`, or nothing if it names none that this machine has.
  static std::optional<DeviceChoice> from_config(const Config& config);

  std::string text() const;
  /// The indices of the GPUs. One that is asked for and cannot be used is an Error.
  std::vector<int> gpus() const;
  /// The first device, for work that uses only one.
  Device device() const;
  /// Returns the part of a rank among the `ranks` of one host.
  DeviceChoice for_rank(int rank, int ranks) const;
};

}  // namespace tabiya::leela
