#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/run/run.h"
#include "tabiya/leela/run/validation_sample.h"

namespace tabiya::leela {

/// Keeps, in one file, the weights with the lowest policy loss on the selection games. Its reported
/// metrics come from other games, so that the choice cannot bias them. The file is all that it
/// remembers, so a run that resumes measures it again.
class BestNet {
 public:
  /// The share of positions in which a net's first choice is the move that was played.
  struct MoveMatch {
    Provenance provenance = Provenance::kUnverified;
    int64_t positions = 0;
    std::optional<double> initial;
    double best = 0;
    double last = 0;
    int64_t last_step = 0;

    /// Half the width of the best net's 95% interval, assuming independent positions.
    double noise() const;
  };

  /// Whether the run has a policy loss, and games that are kept from training. Run::validate() must
  /// have been called.
  static bool is_possible(const Config& config, const Run& run);
  /// The config has initial weights. The run and the listener must outlive it.
  BestNet(std::filesystem::path file, const Config& config, const Run& run, RunListener& listener);

  /// From now on later weights win unless their loss is higher by more than its noise. A few games
  /// would otherwise often choose weights that have not learned all they can.
  void prefer_later_weights() { prefers_later_ = true; }
  /// From now on the best weights are written to this file too.
  void keep_copy(std::filesystem::path file) { copy_ = std::move(file); }
  /// Considers the run's present weights, if they have been validated, have not been considered
  /// yet, and may be exported.
  void update();

  /// False if there are too few games to choose on. The file then holds the latest sound weights.
  bool is_chosen() const { return selection_ != nullptr; }
  int64_t step() const { return best_step_; }
  /// Returns nothing if no net has been kept and measured.
  std::optional<MoveMatch> move_match() const;

 private:
  std::optional<Net> load(const std::filesystem::path& file, const ModelSpec& model) const;

  std::filesystem::path file_;
  std::filesystem::path copy_;
  const Run& run_;
  RunListener& listener_;
  std::string policy_key_;
  const ValidationSample& reported_;
  const ValidationSample* selection_;
  std::optional<int64_t> considered_step_;
  std::optional<Scores> initial_;  ///< The initial weights' scores on the reported games.
  std::optional<Scores> best_;     ///< The best weights' scores on the reported games.
  std::optional<double> lowest_selection_loss_;
  int64_t best_step_ = 0;
  bool prefers_later_ = false;
  bool is_unmeasured_ = false;  ///< A stop came before the file had its scores.
};

}  // namespace tabiya::leela
