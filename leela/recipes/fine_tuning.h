#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/recipes/personal_net.h"
#include "tabiya/leela/run/best_net.h"
#include "tabiya/leela/run/outputs.h"

namespace tabiya::leela {

inline constexpr const char* kLichessBotConfigName = "lichess-bot.yml";

/// Follows a run that starts from a net, and delivers its best net. For people's games that is a
/// personal net, with its report and a config for lichess-bot.
class FineTuning {
 public:
  struct Outcome {
    std::filesystem::path net;
    BestNet::MoveMatch move_match;
    int64_t step = 0;  ///< The run's.
    int64_t best_step = 0;
    bool is_chosen = false;  ///< As BestNet::is_chosen().
    std::optional<PersonalReport> personal;
    /// If an extended run has not been finished, `net` is still the one that this describes.
    std::optional<PersonalReport> earlier;
  };

  /// The nets that such a run writes into `out`, besides its exports.
  static std::vector<std::filesystem::path> nets_in(const std::filesystem::path& out);

  /// The config must outlive it.
  FineTuning(const Config& config, std::filesystem::path out);

  bool is_personal() const { return games_.has_value(); }

  // Call these in this order, with a run that lives from begin() to end().

  void prepare(RunOptions& options);
  /// The run has been validated.
  void begin(const Run& run, RunListener& listener);
  void after_step();
  void end(const Run& run, const TrainSummary& summary);
  /// Returns nothing if the run has no best net. A personal net that is up to date is left alone,
  /// and that of a run that was stopped is left for a later call. `engine` is the program that
  /// lichess-bot is to start.
  std::optional<Outcome> deliver(const std::filesystem::path& engine, OutputOwner& outputs,
                                 RunListener& listener);

 private:
  bool is_current(const PersonalReport& report) const;

  const Config& config_;
  std::filesystem::path out_;
  std::optional<DatedGames> games_;
  std::optional<PersonalReport> report_;
  FinishingOptions finishing_;
  std::optional<BestNet> best_;
  TrainSummary summary_;
  std::optional<Outcome> outcome_;
};

/// Returns lc0's flags for what human mode does, each after a space.
std::string lc0_human_flags(double temperature);

}  // namespace tabiya::leela
