#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "tabiya/leela/config/loader_spec.h"
#include "tabiya/leela/train/batch_source.h"

namespace tabiya::leela {

struct LoaderOptions {
  uint64_t seed = 42;
  int threads = 1;  ///< That read ahead. The batches do not depend on it.
  /// Once it is true, a call that is waiting for games throws Interrupted.
  const std::atomic<bool>* stop = nullptr;
  /// Called on the caller's thread, as when a game is skipped. Messages hold raw file names.
  std::function<void(const std::string&)> notice;
  std::function<void(const std::string&)> warning;
};

struct LoaderCounts {
  int64_t games = 0;      ///< In the window.
  int64_t bad_games = 0;  ///< Of those, the ones found to be unusable so far.
};

/// The games of a config's folders, as batches. Making it scans the folders, and throws an Error
/// that names one that is missing or has no games. The first use of an output indexes its tars.
/// Either may throw Interrupted. Use it from one thread.
class Loader {
 public:
  Loader(const LoaderSpec& spec, const LoaderOptions& options);
  ~Loader();

  /// The stream of one of the spec's outputs; training reads "". It lives as long as the loader,
  /// and does not depend on how much is taken from the others. next() throws an Error with the
  /// leading cause if no game is usable, unless games were good before and may come back: then it
  /// waits.
  BatchSource& stream(const std::string& alias);

  /// Calls `visit` with every position of that output's games exactly once, in a fixed order, in
  /// batches of at most the output's size, until it returns false. It leaves the stream alone.
  void each_position_once(const std::string& alias, const std::function<bool(const Batch&)>& visit);

  LoaderCounts counts(const std::string& alias) const;

 private:
  class Graph;
  std::unique_ptr<Graph> graph_;
};

}  // namespace tabiya::leela
