#include "tabiya/leela/recipes/companions.h"

#include <fmt/core.h>

#include <limits>
#include <utility>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFolderName = "companions";
constexpr const char* kCheckpointsEnding = ".checkpoints";

/// Passes on a companion's warnings, and sums up its steps.
class Progress final : public RunListener {
 public:
  Progress(std::string name, int64_t last_step, RunListener& listener)
      : name_(std::move(name)), last_step_(last_step), listener_(listener) {}

  void warning(const std::string& message) override { listener_.warning(message); }
  void step(const StepEvent& event) override {
    constexpr std::chrono::seconds kInterval(15);
    if (since_notice_ && since_notice_->elapsed() < kInterval) return;
    listener_.notice(fmt::format("training {}: step {}/{}", name_, event.step, last_step_));
    since_notice_.emplace();
  }

 private:
  std::string name_;
  int64_t last_step_;
  RunListener& listener_;
  std::optional<Stopwatch> since_notice_;
};

/// An extended run narrows its window to the latest games. A companion that has not finished the
/// steps before that must still learn them all.
void widen_window_if_behind(Config& config) {
  const std::vector<int64_t> saved = survey_folder(config.training.checkpoint_path).steps;
  const std::vector<RateSchedule::Rule>& rules = config.training.schedule.rules;
  if (rules.empty() || (saved.empty() ? 0 : saved.back()) >= rules.back().starting_step) return;
  for (StageSpec& stage : config.loader.stages) {
    if (auto* pool = std::get_if<PoolSpec>(&stage.kind))
      pool->window = std::numeric_limits<int32_t>::max();
  }
}

}  // namespace

void require_no_companions(const fs::path& out) {
  if (std::error_code missing; !fs::exists(out / kFolderName, missing)) return;
  throw Error((out / kFolderName).string() + ": exists, and a new run would take it for its own",
              "move it away, or use another --out");
}

void store_companions(std::span<const fs::path> nets, const fs::path& out,
                      const OutputOwner& outputs) {
  for (size_t i = 0; i < nets.size(); ++i) {
    outputs.write(out / kFolderName / fmt::format("{}-{}", i + 1, nets[i].filename().string()),
                  read_file(nets[i], kMaxNetBytes));
  }
}

std::vector<fs::path> companions_in(const fs::path& out) {
  std::vector<fs::path> nets;
  if (std::error_code missing; !fs::is_directory(out / kFolderName, missing)) return nets;
  for (const std::string& name : entry_names(out / kFolderName)) {
    if (!name.starts_with('.') && !name.ends_with(kCheckpointsEnding))
      nets.push_back(out / kFolderName / name);
  }
  return nets;
}

Config companion_config(Config config, const fs::path& base) {
  TrainingSpec& training = config.training;
  if (training.teacher && training.teacher->net == training.initial_weights)
    training.teacher->net = base;
  training.initial_weights = base;
  training.checkpoint_path = base.string() + kCheckpointsEnding;
  config.exports = {};
  config.metrics = {};
  return config;
}

Net train_companion(Config config, int64_t step, const RunOptions& options, RunListener& listener) {
  Net net = load_weights(config.training.initial_weights, config.model).net;
  if (step == 0) return net;
  widen_window_if_behind(config);
  Progress progress(short_path(config.training.initial_weights), step, listener);
  Loader loader(config.loader,
                {.seed = options.seed, .threads = thread_count(), .stop = options.stop});
  Run run(config, options, loader.stream(""), progress);
  if (run.train(UntilStep{step}).stopped) throw Interrupted();
  net.parameters = to_device(run.state().parameters, Device{});
  net.step = run.step();
  return net;
}

}  // namespace tabiya::leela
