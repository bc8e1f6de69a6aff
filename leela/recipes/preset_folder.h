#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/config/edit.h"
#include "tabiya/leela/games/pgn/import.h"
#include "tabiya/leela/recipes/pgn_origin.h"
#include "tabiya/leela/recipes/preset.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/run/ranks/job.h"
#include "tabiya/leela/run/run.h"

namespace tabiya::leela {

struct PresetRequest {
  std::string name;
  std::optional<std::filesystem::path> from;  ///< The net to fine-tune.
  /// If there are several, a new run chooses `from` among these, and a stored one keeps its own.
  std::vector<std::filesystem::path> candidates;
  std::filesystem::path data;
  bool awaits_pgn = false;  ///< The games are yet to be converted into `data`.
  std::filesystem::path out;
  std::optional<int64_t> steps;  ///< The length of the whole run.
  std::optional<double> seconds;
  std::optional<int64_t> max_steps;   ///< A cap on the steps that `seconds` gives.
  std::optional<int64_t> batch_size;  ///< For a new config. Absent: sized to the machine.
  ConfigOverrides overrides;
  Device device;
  RankJob job;
  std::optional<std::filesystem::path> teacher;
  /// Returns how much of `seconds` has passed already.
  std::function<double()> seconds_used = [] { return 0.0; };
  /// The caller sets it when the program has been suspended, and a timing is then repeated.
  std::atomic<bool>* was_paused = nullptr;
};

/// The folder of a preset's run, with its config. Changes to that stay in memory until store(), so
/// that a command that is refused leaves the file alone.
class PresetFolder {
 public:
  /// Locks the folder, and refuses all that can be refused without the games.
  PresetFolder(PresetRequest request, OutputOwner& outputs, RunListener& listener);

  /// Returns the folder of games that a stored config names.
  std::optional<std::filesystem::path> stored_data() const;
  /// Reads the games, and makes the config or brings it in line with the request.
  void prepare();

  const Config& config() const { return config_; }
  /// Returns how far the request trains. An older run that has a last step gets the request's
  /// seconds as a time limit in `options`. A new one gets a pacer, which changes this folder's
  /// config.
  Goal goal(RunOptions& options);

  /// Writes and reports the changes, if there are any. The caller holds the run's lock.
  void store() const;

 private:
  std::optional<std::string> read() const;
  Config parsed(const std::string& text) const;
  void parse() { config_ = parsed(text_); }
  void check_belongs() const;
  void check_outputs() const;
  std::optional<DirectoryEdit> with_requested_data() const;
  PresetPlan new_plan(std::optional<int64_t> batch_size) const;
  double training_seconds() const;
  int64_t timed_steps(const PresetPlan& plan);
  const Config* move_end(int64_t from, int64_t to);
  void plan_run();
  void follow_data();
  void follow_new_games();
  void add_decay(int64_t last_step);
  void lengthen(int64_t steps);
  int64_t last_saved_step() const;
  int64_t last_planned_step() const;

  OutputOwner& outputs_;
  RunListener& listener_;
  std::filesystem::path file_;
  PresetRequest request_;  ///< Its paths are resolved.
  std::optional<std::string> stored_;
  std::string text_;
  ConfigOverrides overrides_;
  Config config_;
  std::vector<std::string> changes_;
  std::vector<std::filesystem::path> new_companions_;
  std::optional<int64_t> timed_end_;  ///< The last step that this call has fitted to the time.
  double seconds_lost_ = 0;           ///< The time before a timing that a pause made it repeat.
};

/// Returns the flag's path as a config will name it. It is a UsageError if none can.
std::filesystem::path path_for_config(const char* flag, const std::filesystem::path& given);

/// Whether the folder has a preset's config or checkpoints.
bool has_preset_run(const std::filesystem::path& out);

/// Converts PGN into the request's folder of data, whole or not at all. Games that an earlier call
/// converted with the same `origin` are used again, and then there are no counts to return. Other
/// games are replaced only if that call wrote them, and either no run has begun with them or the
/// new games include them all and extend a personal run.
std::optional<ImportCounts> provide_pgn_games(
    const ImportSpec& spec, const PgnOrigin& origin, const PresetRequest& request,
    OutputOwner& outputs, RunListener& listener,
    const std::function<void(const ImportCounts&)>& progress);

/// Removes the games `names` that a command has just written into the request's folder of data,
/// unless a run has begun with them.
void remove_unused_games(const PresetRequest& request, const std::vector<std::string>& names,
                         OutputOwner& outputs);

}  // namespace tabiya::leela
