#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/loader/game_tally.h"
#include "tabiya/leela/loader/metrics.h"
#include "tabiya/leela/records/batch_source.h"
#include "tabiya/leela/spec/loader_spec.h"

namespace tabiya::leela {

class GameLedger;

struct LoaderOptions {
  uint64_t seed = 42;
  int threads = 1;     ///< Threads that read ahead. Batches do not depend on their number.
  bool watch = false;  ///< Take up files that arrive later.
  /// With no games to give, wait for some to arrive. Otherwise that is an Error.
  bool wait_for_games = false;
  /// A folder that caches tar indexes. If empty, none are kept.
  std::filesystem::path index_cache;
  /// Once it is true, a call that is waiting for games throws Interrupted.
  const std::atomic<bool>* stop = nullptr;
  /// The run's record of its games, which must outlive the loader. With it, training skips the
  /// games that other outputs have used, and those outputs skip the games that were trained on.
  GameLedger* ledger = nullptr;
  /// Called on the caller's thread, as when a game is skipped. Messages hold raw file names.
  std::function<void(const std::string&)> notice;
  std::function<void(const std::string&)> warning;
  /// Gets the notice that the loader waits for games. Without it, `notice` does.
  std::function<void(const std::string&)> waiting;
  /// Called after each metrics sample, even while a reservoir fills. During a prefetch, that is on
  /// the thread which draws the batch.
  std::function<void(const MetricsHistory&)> sampled;
  /// The Loader sets this for its stages, which ask it in place of `stop`. They are idle if they
  /// have no game to read.
  std::function<bool(bool is_idle)> gives_up;
};

/// The user's folder for LoaderOptions::index_cache. Empty if there is no home.
std::filesystem::path tar_index_cache();

struct LoaderCounts {
  int64_t games = 0;      ///< The games in the window.
  int64_t bad_games = 0;  ///< How many of those have been found unusable so far.
  /// An estimate of the output's own games. Behind a splitter that splits by content, the window
  /// also holds those of the other shares.
  int64_t own_games = 0;
};

/// A pool counts the games that have come since its anchor, which is a file's name. An empty
/// request only asks, and during a prefetch it is answered at once, as of when that began.
struct AnchorRequest {
  /// Moves the anchor to the newest name and zeroes the count. The reply has the previous count.
  bool reset = false;
  /// Sets the anchor without changing the count. If set before start(), it decides which of the
  /// initial games count as new.
  std::optional<std::string> anchor;
};

struct AnchorReply {
  std::string stage;
  std::string anchor;
  int64_t games_since_anchor = 0;
};

/// Turns the games in a config's folders into batches. The constructor scans the folders and opens
/// the tables, and throws an Error that names a folder that is missing or has no games. The first
/// use of an output indexes its tars. Either may throw Interrupted. Use it from one thread.
class Loader {
 public:
  Loader(const LoaderSpec& spec, const LoaderOptions& options);
  Loader(Loader&&) noexcept;
  ~Loader();

  /// Makes the pools start counting new games. stream() also calls it.
  void start();

  /// The stream of one of the spec's outputs; training reads "". It lives as long as the loader.
  /// Unless it shares a pool or an extractor with others, it does not depend on how much is taken
  /// from them. next() throws an Error with the leading cause if no game is usable, unless games
  /// were good before and may come back: then it waits.
  BatchSource& stream(const std::string& alias);

  /// The training stream, for a run: its state holds those of all outputs. It can prefetch. The
  /// loader's other functions then wait for that draw, and nothing else may use the ledger.
  BatchSource& run_stream();
  /// Ends a prefetch and drops its batch, so that the ledger may be destroyed before the loader.
  void cancel_prefetch();

  /// Returns an output's next batch, or nothing if it would have to wait for games.
  std::optional<Batch> try_next(const std::string& alias);

  /// Returns why try_next() gave nothing, or nothing if games may become readable again without new
  /// files.
  std::optional<Error> shortage(const std::string& alias) const;

  /// Calls `visit` with every position of that output's games exactly once, in a fixed order, in
  /// batches of at most the output's size, until it returns false. It leaves the stream alone.
  /// With a ledger, it reserves the games of an output that is kept apart from training, and gives
  /// only one copy of each.
  GameTally each_position_once(const std::string& alias,
                               const std::function<bool(const Batch&)>& visit);

  LoaderCounts counts(const std::string& alias) const;

  /// About how many positions training has gained since the anchors were set.
  double new_positions();

  /// Returns one reply from each pool that leads to an output, in the config's order.
  std::vector<AnchorReply> control(const AnchorRequest& request);

  /// Returns the metrics so far. Samples are taken ten times a second, while the loader is called.
  const MetricsHistory& metrics();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace tabiya::leela
