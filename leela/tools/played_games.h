#pragma once

// Fills a folder with self-play games. Each is one file, which appears whole or not at all, so a
// stopped call goes on where it was.

#include <atomic>
#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "tabiya/leela/play/selfplay.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/run/ranks/job.h"

namespace tabiya::leela {

void to_json(nlohmann::json& json, const SelfPlaySettings& settings);
void from_json(const nlohmann::json& json, SelfPlaySettings& settings);

/// The games from `first` to before `end`.
struct GameOrder {
  std::string net;
  SelfPlaySettings settings;
  uint64_t seed = 42;
  std::string folder;
  std::string prefix = "game-";  ///< A file's name is this, the game's number and ".gz".
  int64_t first = 0;
  int64_t end = 0;
  double seconds = 1e18;  ///< The games in flight are dropped after this time.

  std::filesystem::path file_of(int64_t number) const;
};

class GameMaker {
 public:
  struct Options {
    Device device;
    RankJob job;  ///< Each rank plays its share, and writes into the same folder.
    const std::atomic<bool>* stop = nullptr;
    /// Called several times a second, with the games of the order that this rank has seen so far,
    /// and the positions that it has played for it.
    std::function<void(int64_t games, int64_t new_positions)> on_progress;
  };

  GameMaker(Options options, RunListener& listener)
      : options_(std::move(options)), listener_(listener) {}

  /// Throws an Error if the settings' book or tablebases cannot be read.
  const SelfPlay& prepare(const SelfPlaySettings& settings);
  /// Plays the order's games that are missing, and adds all that exist to `tally`. Returns false if
  /// a stop or the time has left some unplayed.
  bool make(const GameOrder& order, SelfPlayTally& tally);
  /// For a rank other than 0: plays its share of an order that make() has sent.
  void obey(const std::string& sent);

  /// The positions that this rank has played.
  int64_t new_positions() const { return new_positions_; }

 private:
  /// Returns the numbers of the games that it has played and added to `tally`.
  std::vector<int64_t> play_share(const GameOrder& order, SelfPlayTally& tally, bool& was_stopped);

  Options options_;
  RunListener& listener_;
  std::optional<SelfPlay> selfplay_;
  int64_t new_positions_ = 0;
};

/// Locks the order's folder, and notes there which net, settings and seed its games come from.
/// Throws an Error if it holds games of these names that come from others.
void claim_game_folder(const GameOrder& order, OutputOwner& outputs);
/// Whether claim_game_folder() has noted this net there, and no other games have been added.
bool holds_games_of(const std::filesystem::path& folder, const std::filesystem::path& net);

}  // namespace tabiya::leela
