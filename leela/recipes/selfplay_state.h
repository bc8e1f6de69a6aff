#pragma once

// What a self-play run keeps beside its checkpoints, and what it concludes from that.
// ARCHITECTURE.md lists the file among the stored formats.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/play/match_score.h"
#include "tabiya/leela/play/selfplay.h"
#include "tabiya/leela/train/scores.h"

namespace tabiya::leela {

/// A lead over the run's first net, with its 95% interval.
struct Elo {
  double value = 0;
  double low = 0;
  double high = 0;

  /// The lead of a net that has this score against a net with this lead.
  Elo plus(const MatchScore& score) const;
  /// As in "+120 (+95 to +146)".
  std::string text() const;
};

struct SelfPlayRound {
  int64_t step = 0;      ///< The step at which its training ended.
  int64_t net_step = 0;  ///< The step of the newest net that has been exported. 0 is the first net.
  SelfPlayTally games;
  int64_t surplus = 0;  ///< The positions that it played beyond its need, which the next one saves.
  Elo elo;
  /// The number of the round whose net later ones are measured against, or 0 for the first net. A
  /// net that loses nearly every game is no measure, so the reference moves on from time to time.
  int64_t reference = 0;

  /// The values for the metric "selfplay".
  Scalars scalars() const;
};

struct SelfPlayState {
  static constexpr const char* kFileName = "selfplay.json";

  std::string start;  ///< The preset's name, or the checksum of the net that the run started from.
  uint64_t seed = 42;
  SelfPlaySettings settings;
  bool keeps_games = false;
  std::vector<SelfPlayRound> rounds;  ///< The finished ones. They are numbered from 1.

  /// Nothing if the run's folder has no such file. A damaged one, or a newer format, is an Error.
  static std::optional<SelfPlayState> read(const std::filesystem::path& folder);
  void write(const std::filesystem::path& folder) const;

  /// Round 0 stands for the first net.
  SelfPlayRound round(int64_t number) const;
  SelfPlayRound last() const { return round(std::ssize(rounds)); }
  /// Returns the number of the oldest round to train on, after one more round with these games.
  /// The window holds all positions up to `base_positions`, and then grows more slowly than they
  /// do, but never reaches back beyond `max_games`.
  int64_t window_start(const SelfPlayTally& newest, int64_t base_positions,
                       int64_t max_games) const;

  /// Whether the last rounds were nearly all drawn, by a net that finds all positions alike.
  bool has_collapsed() const;
  /// The number of recent rounds over which the net has not gained, or 0 if it has.
  int64_t stalled_rounds() const;
};

}  // namespace tabiya::leela
