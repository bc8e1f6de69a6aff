#pragma once

// Configs for people who write none. A preset has the model and the peak learning rate of the file
// of its name in configs/, and the rest is fitted to the games, the machine and the length of the
// run.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/engine/tensor/dtype.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/recipes/dated_games.h"

namespace tabiya::leela {

/// A schedule holds its steps in 31 bits.
inline constexpr int64_t kMaxPresetSteps = 2'000'000'000;

/// The name of the config in a preset's folder.
inline constexpr const char* kPresetConfigName = "config.textproto";

std::vector<std::string> preset_names();

/// The name of the preset that fine-tunes a given net.
inline constexpr const char* kFineTuning = "fine-tuned";

struct PresetPlan {
  struct Start {
    std::filesystem::path net;
    ModelSpec model;
  };

  std::string name;            ///< One of preset_names(), or kFineTuning.
  std::optional<Start> start;  ///< For kFineTuning.
  /// With `start`, such games make a personal net. Their folder then says which are held out.
  std::optional<DatedGames> dated;
  int64_t positions_per_game = 100;
  std::filesystem::path data;
  std::filesystem::path out;
  int64_t games = 1;
  bool holds_out = false;          ///< Some games go to a second output, "held_out".
  bool has_selection_set = false;  ///< Further ones go to "selection", to choose the best net on.
  bool has_search_values = true;   ///< V3 games have no search values.
  bool rescores = true;  ///< Shuffled positions do not form games, so a rescorer would reject them.
  int64_t batch_size = 1;
  DType dtype = DType::kF32;
  int64_t steps = 1;
  std::optional<std::filesystem::path> teacher;  ///< Its outputs replace the games' targets.
  bool has_teachers_games = false;  ///< The games' search values are a teacher's outputs already.
  std::optional<float> learning_rate;  ///< The peak, in place of the preset's own.

  int64_t positions() const { return games * positions_per_game; }
};

/// Returns a batch size that keeps that many threads busy.
int64_t preset_batch_size(const PresetPlan& plan, int threads);
/// Returns a batch size that keeps a GPU busy, as long as the plan's games still make many batches.
int64_t preset_gpu_batch_size(const PresetPlan& plan);
/// Returns the length of a run that is given none: a few passes over the plan's games.
int64_t preset_default_steps(const PresetPlan& plan);

Config preset_config(const PresetPlan& plan, const ConfigOverrides& overrides = {});
/// Returns that config as the file of a preset's folder.
std::string preset_config_text(const PresetPlan& plan, const ConfigOverrides& overrides = {});

/// Lays a Config::text out for people to edit.
std::string editable_text(const std::string& text);

/// Returns a line for each field in which `config` is far from what `plan` would give.
std::vector<std::string> large_differences(const Config& config, const PresetPlan& plan);

float peak_of(const RateSchedule& schedule);
/// Returns the presets' schedule: a warm-up to `peak`, and a decay to 0 at `steps`.
RateSchedule decay_schedule(double peak, int64_t steps);

/// Returns `text`, whose schedule is `schedule`, with one more line: a last rule that warms up to
/// the same peak learning rate from step `from`, and decays to 0 at `to`. Returns nothing if the
/// text has no rule.
std::optional<std::string> with_further_decay(const std::string& text, const RateSchedule& schedule,
                                              int64_t from, int64_t to);

/// Whether the schedule has only linear transitions, as the presets' have.
bool is_piecewise_linear(const RateSchedule& schedule);
/// Returns `text`, whose schedule is such a one and ends after step `from`, with one more line: a
/// last rule that stretches or shrinks the rest of the schedule to end at `to`.
std::string with_moved_end(const std::string& text, const RateSchedule& schedule, int64_t from,
                           int64_t to);

}  // namespace tabiya::leela
