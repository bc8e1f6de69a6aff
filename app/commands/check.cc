#include <fmt/core.h>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/run/memory.h"
#include "tabiya/leela/run/run_setup.h"
#include "tabiya/leela/tools/run_tools.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

constexpr int64_t kPositionsToRead = 20'000;

std::string size_text(double bytes) {
  return bytes < 1e9 ? fmt::format("{:.0f} MB", bytes / 1e6)
                     : fmt::format("{:.1f} GB", bytes / 1e9);
}

Report check_folder(const leela::Config& config, LogListener& listener) {
  const std::string& folder = config.training.checkpoint_path;
  const std::optional<int64_t> step = leela::check_run(config, listener);
  if (!step)
    return {fmt::format("run         none yet in {}; `tabiya train` or `tabiya init` starts one\n",
                        folder)};
  return {fmt::format("run         at step {} in {}\n", *step, folder), {{"step", *step}}};
}

Report check_data(const leela::Config& config, const leela::Batches& batches) {
  Report report;
  for (const auto& [alias, port] : config.loader.outputs) {
    int64_t positions = 0;
    batches.each_position_once(alias, [&](const leela::Batch& batch) {
      return (positions += batch.size()) < kPositionsToRead;
    });
    const auto [window, bad, games] = batches.loader()->counts(alias);
    if (positions == 0 && alias.empty())
      throw Error(config.source + ": the loader gives training no position", "add games");
    if (positions == 0) warn(fmt::format("the loader's output \"{}\" has no position", alias));
    report.text +=
        fmt::format("games       {}{} for {}; {} found while reading {}\n",
                    games == window ? "" : "about ", games, alias.empty() ? "training" : alias,
                    leela::count_of(bad, "bad game"), leela::count_of(positions, "position"));
    if (alias.empty()) report.json = {{"games", games}, {"bad_games", bad}};
  }
  return report;
}

Report check_disk(const leela::Config& config, double steps_per_day) {
  const leela::DiskNeeds disk = leela::estimate_disk(config, steps_per_day);
  const auto free = static_cast<double>(leela::free_disk(config.training.checkpoint_path));
  constexpr double kWeek = 7;
  if (disk.kept + kWeek * disk.per_day > free) {
    warn(fmt::format(
        "a week without a pause would fill the disk, which has {} free\n"
        "  fix: set max_to_keep, lengthen the epoch or the metrics' periods, or export to one name",
        size_text(free)));
  }
  return {
      fmt::format("disk        {} kept, and {} more a day at {:.0f} steps a day; {} is free\n",
                  size_text(disk.kept), size_text(disk.per_day), steps_per_day, size_text(free)),
      {{"disk_bytes", static_cast<int64_t>(disk.kept)},
       {"disk_bytes_per_day", static_cast<int64_t>(disk.per_day)},
       {"free_disk_bytes", static_cast<int64_t>(free)},
       {"steps_per_day", steps_per_day}}};
}

struct Check : ConfigCommand {
  Switch no_upload{*this, "--no-upload", "Check as if the config had no upload_training_run"};

  Report run() override {
    constexpr double kSecondsPerDay = 86400;
    machine.apply();
    leela::Config config = config_flags.read();
    if (no_upload) config.exports.upload.reset();
    const Device device = machine.devices.follow(config);
    const int64_t parameters = count_parameters(leela::parameter_outline(config.model));
    Report report = {fmt::format("parameters  {}\n", parameters), {{"parameters", parameters}}};
    report.append(check_folder(config, listener));
    const leela::Batches batches({}, config.loader, {.seed = machine.seed()}, listener);
    report.append(check_data(config, batches));

    const int64_t free = leela::free_memory();
    const leela::MemoryNeeds needs = leela::require_memory(config, device, batches, {}, free);
    const auto text = [](int64_t bytes) { return size_text(static_cast<double>(bytes)); };
    report.append({fmt::format("memory      about {}, and {} more while saving; {} is free\n",
                               text(needs.least()), text(needs.snapshot), text(free)),
                   {{"memory_bytes", needs.least()},
                    {"saving_memory_bytes", needs.snapshot},
                    {"free_memory_bytes", free}}});
    config.model.compute_dtype = machine.devices.announce(config.model.compute_dtype);
    report.append(check_disk(
        config, kSecondsPerDay * leela::estimate_steps_per_second(config, device, batches.size())));
    report.text += config.source + " is ready to train\n";
    return report;
  }
};

}  // namespace

CommandInfo check_command() {
  return {"check", "Check a config, its run and its games, and estimate the memory and the disk",
          "tabiya check --config run.textproto", create<Check>};
}

}  // namespace tabiya::app
