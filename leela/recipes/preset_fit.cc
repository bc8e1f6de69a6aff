#include "tabiya/leela/recipes/preset_fit.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/loader/scan.h"
#include "tabiya/leela/run/step_pipeline.h"
#include "tabiya/leela/tools/all_games.h"
#include "tabiya/leela/tools/run_tools.h"
#include "tabiya/leela/train/trainer.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {
namespace {

/// A first look at a folder.
struct Trial {
  /// It warns only if it fails, since otherwise the run's own loader names the same bad games.
  Trial(const std::filesystem::path& folder, int64_t batch_size, RunListener& listener) {
    try {
      spec = all_games_in(folder, batch_size, {}, listener);
      rescores = spec.stage_before<RescorerSpec>("") != nullptr;
      loader = std::make_unique<Loader>(
          spec,
          LoaderOptions{
              .threads = thread_count(),
              .index_cache = tar_index_cache(),
              .notice = [&listener](const std::string& message) { listener.notice(message); },
              .warning = [this](const std::string& message) { warnings.push_back(message); }});
      values = loader->stream("").next().values.to_vector<float>();
    } catch (const Error&) {
      for (const std::string& warning : warnings) listener.warning(warning);
      throw;
    }
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  LoaderSpec newest_games(int64_t count) const {
    LoaderSpec newest = spec;
    for (StageSpec& stage : newest.stages) {
      if (stage.is<PoolSpec>()) stage.kind = PoolSpec{count};
    }
    return newest;
  }

  LoaderSpec spec;
  bool rescores = true;
  std::vector<std::string> warnings;
  std::unique_ptr<Loader> loader;
  std::vector<float> values;  ///< The first batch's value targets: [n, 6, 3].
};

/// V3 records have none, and read as 0.
bool has_search_values(const std::vector<float>& values) {
  constexpr size_t kRow = 3;
  constexpr size_t kBestRow = static_cast<size_t>(ValueType::kBest) * kRow;
  for (size_t q = kBestRow; q < values.size(); q += kValueRows * kRow) {
    if (values[q] != 0 || values[q + 1] != 0) return true;
  }
  return false;
}

bool all_shares_have_games(const LoaderSpec& spec) {
  try {
    Loader loader(spec, {.threads = thread_count(), .index_cache = tar_index_cache()});
    return std::ranges::all_of(spec.outputs, [&](const auto& output) {
      bool has_position = false;
      loader.each_position_once(output.first, [&](const Batch&) {
        has_position = true;
        return false;
      });
      return has_position;
    });
  } catch (const Error&) {
    return false;  // The folder as a whole has been read, so one share is empty or all bad.
  }
}

/// Estimates the trainable positions per game from the newest games. One player's games have far
/// fewer than lc0's.
int64_t positions_per_game(const Trial& trial, int64_t games) {
  constexpr int64_t kSample = 1000;
  Loader loader(trial.newest_games(kSample),
                {.threads = thread_count(), .index_cache = tar_index_cache()});
  int64_t positions = 0;
  loader.each_position_once("", [&](const Batch& batch) {
    positions += batch.size();
    return true;
  });
  return std::max<int64_t>(positions / std::min(games, kSample), 1);
}

}  // namespace

DType fastest_dtype(Device device) {
  if (effective_dtype(DType::kBF16, device) == DType::kBF16) return DType::kBF16;
  return effective_dtype(DType::kF16, device);
}

void fit_to_games(PresetPlan& plan, const ConfigOverrides& overrides, RunListener& listener) {
  const ReusedScans scans;
  const Trial trial(plan.data, plan.batch_size, listener);
  // With this many games, the chance that the hash holds out no game is too small to look into.
  constexpr int64_t kManyGames = 10'000;
  plan.games = trial.loader->counts("").games;
  if (plan.start) plan.positions_per_game = positions_per_game(trial, plan.games);
  plan.rescores = trial.rescores;
  plan.has_search_values = has_search_values(trial.values);
  const auto fits = [&] {
    return plan.games >= kManyGames || all_shares_have_games(preset_config(plan, overrides).loader);
  };
  plan.has_selection_set = plan.start.has_value();
  if (plan.has_selection_set && fits()) return;
  plan.has_selection_set = false;
  plan.holds_out = fits();
}

void require_games(const std::filesystem::path& folder, RunListener& listener) {
  const Trial trial(folder, 1, listener);
}

int64_t steps_within(double seconds, double used, const Config& config, const LoaderSpec& games,
                     Device device) {
  constexpr double kShareForSteps = 0.95;  // The rest goes to saving and validation.
  const Stopwatch watch;
  Loader loader(games, {.threads = thread_count(), .index_cache = tar_index_cache()});
  BatchSource& batches = loader.run_stream();
  batches.next();
  const double filling = watch.elapsed().count();  // The run fills its own reservoir again.

  const auto next_batch = [&, prefetches = prefetch_pays(config.model, device)] {
    Batch batch = batches.next();
    if (prefetches) batches.prefetch(device);
    return batch;
  };
  const std::vector<double> steps =
      time_steps(config, next_batch, {.device = device, .seconds = std::min(seconds / 30, 20.0)})
          .seconds;
  const double mean = std::reduce(steps.begin(), steps.end()) / static_cast<double>(steps.size());
  const double fit = kShareForSteps * (seconds - used - watch.elapsed().count() - filling) / mean;
  return static_cast<int64_t>(std::clamp<double>(fit, 1, kMaxPresetSteps));
}

}  // namespace tabiya::leela
