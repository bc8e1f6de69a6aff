#include "tabiya/leela/recipes/companions.h"

#include <fmt/core.h>

#include <limits>
#include <map>
#include <string_view>
#include <utility>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/netfile/layers.h"
#include "tabiya/leela/util/checksum.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFolderName = "companions";
constexpr const char* kCheckpointsEnding = ".checkpoints";

std::string checkpoints_of(const fs::path& base) { return base.string() + kCheckpointsEnding; }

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
  const std::vector<RateSchedule::Rule>& rules = config.training.schedule.rules;
  if (rules.empty() ||
      latest_step_in(config.training.checkpoint_path) >= rules.back().starting_step)
    return;
  for (StageSpec& stage : config.loader.stages) {
    if (auto* pool = std::get_if<PoolSpec>(&stage.kind))
      pool->window = std::numeric_limits<int32_t>::max();
  }
}

}  // namespace

void store_companions(std::span<const fs::path> nets, const fs::path& out,
                      const OutputOwner& outputs) {
  std::map<fs::path, fs::path> sources;
  for (size_t i = 0; i < nets.size(); ++i)
    sources[out / kFolderName / fmt::format("{}-{}", i + 1, nets[i].filename().string())] = nets[i];
  // The same command may have been stopped before it wrote the config.
  for (const fs::path& copy : companions_in(out)) {
    if (!sources.contains(copy) || file_checksum(copy) != file_checksum(sources[copy])) {
      throw Error(copy.string() + ": exists, and the new run would take it for a companion",
                  "move it away, or use another --out");
    }
    sources.erase(copy);
  }
  for (const auto& [copy, source] : sources) outputs.write(copy, read_file(source, kMaxNetBytes));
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

void rewind_companions(const fs::path& out, int64_t step, RunListener& listener) {
  for (const fs::path& base : companions_in(out)) {
    if (latest_step_in(checkpoints_of(base)) <= step) continue;
    const fs::path trash = CheckpointWriter(checkpoints_of(base)).move_to_trash(step + 1);
    listener.notice(fmt::format("moved a companion's checkpoints after step {} to {}", step,
                                short_path(trash)));
  }
}

Config companion_config(Config config, const fs::path& base) {
  TrainingSpec& training = config.training;
  if (training.teacher && training.teacher->net == training.initial_weights)
    training.teacher->net = base;
  training.initial_weights = base;
  training.checkpoint_path = checkpoints_of(base);
  config.exports = {};
  config.metrics = {};
  return config;
}

Net train_companion(Config config, Net net, int64_t step, const RunOptions& options,
                    RunListener& listener) {
  if (step == 0) return net;
  widen_window_if_behind(config);
  const std::string name = short_path(config.training.initial_weights);
  Progress progress(name, step, listener);
  Loader loader(config.loader,
                {.seed = options.seed, .threads = thread_count(), .stop = options.stop});
  try {
    Run run(config, options, loader.stream(""), progress);
    if (run.train(UntilStep{step}).stopped) throw Interrupted();
    net.parameters = to_device(run.state().parameters, Device{});
    net.step = run.step();
  } catch (const Error& error) {
    // The run's own advice would name the config, and so set back the main run.
    const std::string_view message = error.what();
    throw Error(fmt::format("the companion {}: {}", name, message.substr(0, message.find('\n'))),
                "fix the cause and repeat the command, or delete that net to do without it");
  }
  return net;
}

}  // namespace tabiya::leela
