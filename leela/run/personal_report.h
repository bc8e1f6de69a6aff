#pragma once

// What a run on people's games has measured, as its folder stores it. docs/formats.md has the
// format.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tabiya::leela {

inline constexpr const char* kPersonalReportName = "personal.json";
/// The net that a run from another net delivers.
inline constexpr const char* kBestNetName = "best.pb.gz";

/// A mean over the held-out positions, for the base net and for the trained one.
struct PairedMeans {
  double before = 0;
  double after = 0;
  /// The 95% interval of `after - before`, paired over games.
  double gain_low = 0;
  double gain_high = 0;
};

struct PhaseResult {
  std::string name;  ///< "all", "opening", "from_ply_10" or "from_ply_30".
  int64_t positions = 0;
  PairedMeans move_match;  ///< From 0 to 1.
  PairedMeans loss;        ///< The played move's cross-entropy.

  /// Returns the name for people, as in "From ply 10".
  std::string label() const;
};

/// One of the player's commonest lines. Its last move is the player's.
struct RepertoireLine {
  std::vector<std::string> moves;  ///< In UCI, from the ordinary start.
  std::string text;                ///< As in "1. e4 e5 2. Nf3 f5".
  int64_t games = 0;               ///< The games that reached the position before the last move.
  double share = 0;                ///< The share of those in which the player made that move.
  double before = 0;               ///< The base net's probability of it.
  double after = 0;                ///< The delivered net's.
};

struct PersonalReport {
  std::string base;  ///< The base net's path.
  int64_t step = 0;  ///< The run's step when this was measured.
  int64_t best_step = 0;
  /// The trained weights' share in the delivered net, which blends them with the base net's.
  double trained_share = 1;
  double measured_share = 1;  ///< Their share in the net that `phases` measure.
  int64_t nets = 1;           ///< The nets that are joined in it: the run's own, and companions.
  int64_t games = 0;          ///< All games, including those that were held out.
  int64_t held_out_games = 0;
  /// After it was measured, the delivered net has also learned the games that were held out.
  bool learned_held_out = false;
  std::string checksum;             ///< That of the delivered net's file.
  std::vector<PhaseResult> phases;  ///< A phase with too few games to measure is left out.
  std::vector<RepertoireLine> repertoire;
  double temperature = 1;  ///< Human mode's, after the opening.
  int64_t nodes = 1;       ///< Human mode's, after the opening.
  /// The bot's mean loss for each move as a multiple of the player's, as the base net judges them.
  /// It is absent if the bot searches.
  std::optional<double> error_ratio;
  bool is_too_weak = false;  ///< The player is probably beyond what human mode can reach.

  /// Returns nothing if the folder has no report. Throws an Error if it is damaged or too new.
  static std::optional<PersonalReport> read(const std::filesystem::path& folder);
  /// Returns the contents of the file.
  std::string json() const;
};

}  // namespace tabiya::leela
