#pragma once

#include <functional>

#include "tabiya/engine/distributed/group.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/run/ranks/fingerprint.h"

namespace tabiya::leela {

/// Callbacks for what a rank sets up by itself. They are called in this order, and may throw.
struct FollowerSetup {
  struct Description {
    Config config;
    Fingerprint fingerprint;
    Device device;
  };
  struct Data {
    BatchSource* batches = nullptr;  ///< This rank's part.
    Loader* loader = nullptr;        ///< Null for a file.
  };

  std::function<Description(const std::string& leaders_config)> describe;
  /// `options` gives the seed, the ledger and whether to wait for games.
  std::function<Data(const Config& config, const LoaderOptions& options)> open;
  /// Plays this rank's share of some games. A self-play run calls it, and then the others, in each
  /// round.
  std::function<void(const std::string& games)> play;
};

/// Obeys rank 0's Leader until it ends. It writes no file. It throws only what fails within a step,
/// where the other ranks cannot be told.
void follow(distributed::Group& group, const FollowerSetup& setup);

}  // namespace tabiya::leela
