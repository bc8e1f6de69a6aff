#pragma once

#include <filesystem>
#include <string>

#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {

/// The name of the net that a self-play run starts from, in its folder.
inline constexpr const char* kFirstNetName = "first.pb.gz";

struct SelfPlayPlan {
  ModelSpec model;
  bool starts_from_zero = false;
  bool reviews = false;  ///< As SelfPlaySettings has it.
  std::filesystem::path out;
  Device device;
  int threads = 1;
  int ranks = 1;
  std::optional<int64_t> batch_size;  ///< If absent, it is sized to the machine.
};

/// Returns the config of a self-play run, in which each epoch is one round.
std::string selfplay_config_text(const SelfPlayPlan& plan);

/// Returns random weights whose policy is nearly even and whose values are nearly 0, so that the
/// first games follow the search and not the net's noise.
Net neutral_net(const ModelSpec& model, uint64_t seed);

}  // namespace tabiya::leela
