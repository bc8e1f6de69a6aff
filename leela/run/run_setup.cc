#include "tabiya/leela/run/run_setup.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/loader/hold_out.h"
#include "tabiya/leela/run/game_history.h"
#include "tabiya/leela/run/gate.h"
#include "tabiya/leela/run/ranks/leader.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::leela {
namespace {

std::string games_found(const Config& config, const Loader& loader, int ranks) {
  const LoaderCounts counts = loader.counts("");
  const bool reads_on = config.loader.stage_before<ExtractorSpec>("") != nullptr;
  const std::string found =
      fmt::format("found {}{}", reads_on ? "at least " : "", count_of(counts.games, "game"));
  const std::string whose = ranks > 1 ? " (rank 0's part)" : "";
  return counts.own_games == counts.games ? found + " to train on" + whose
                                          : fmt::format("{}{}, of which about {} are for training",
                                                        found, whose, counts.own_games);
}

}  // namespace

Batches::Batches(const std::optional<std::string>& file, const LoaderSpec& spec,
                 LoaderOptions options, RunListener& listener, const RankShare& share,
                 distributed::Group* group) {
  if (file) {
    file_ = load_batch_file(*file, spec.input_format);
    size_ = share.part_of(file_.front().size()).second;
    cycle_ = share.parts_of(cycle_batches(file_));
    return;
  }
  if (spec.stages.empty()) {
    throw Error("the config has no data_loader, so there are no games to read",
                "add one, as in configs/tiny.textproto, or give --batches FILE");
  }
  size_ = share.part_of(spec.batch_size()).second;
  options.threads = thread_count();
  options.watch = true;
  options.index_cache = tar_index_cache();
  options.notice = std::bind_front(&RunListener::notice, &listener);
  options.warning = std::bind_front(&RunListener::warning, &listener);
  // Other ranks' notices are not shown, but this one holds up the whole job.
  options.waiting = share.rank > 0 ? options.warning : options.notice;
  if (group != nullptr) options.stop = &group->overdue_stop();
  options.sampled = [group, tell = options.sampled](const MetricsHistory& metrics) {
    if (group != nullptr) group->touch();  // Waiting for games is no stall.
    if (tell) tell(metrics);
  };
  loader_ = std::make_unique<Loader>(share.loader_of(spec), options);
}

GameTally Batches::each_position_once(const std::string& alias,
                                      const std::function<bool(const Batch&)>& visit) const {
  if (loader_) return loader_->each_position_once(alias, visit);
  for (const Batch& batch : file_) {
    if (!visit(batch)) break;
  }
  return {};
}

const ProviderSpec& provider_of(const LoaderSpec& spec, const std::string& alias) {
  return std::get<ProviderSpec>(spec.stage_before<ProviderSpec>(alias)->kind);
}

void check_before_run(const Config& config, RunListener& listener) {
  require_playable(config);
  const auto saved = peek_latest_checkpoint(config.training.checkpoint_path);
  RunOutputs(config).claim_all(saved ? saved->state.step : 0);
  listener.warn_of(config.training_warnings);
  for (const auto& [alias, port] : config.loader.outputs) {
    if (alias.empty() || is_kept_apart(config.loader, alias)) continue;
    listener.warning(
        fmt::format("{}: the loader's output \"{}\" has games that are trained on, so its metrics "
                    "flatter the net\n"
                    "  fix: give it a folder of its own, or a share of {}",
                    config.source, alias,
                    config.metrics.reports ? "dataset.input" : "a chunk_source_splitter"));
  }
}

MemoryNeeds require_memory(const Config& config, Device device, const Batches& batches,
                           const RankJob& job, int64_t free_bytes) {
  const int64_t games = batches.loader() == nullptr ? 0 : batches.loader()->counts("").games;
  Config own = config;
  if (games > 0) own.loader = job.share(config).loader_of(config.loader);
  const MemoryNeeds needs = estimate_memory(own, device, thread_count(), batches.size(), games);
  require_memory(config, needs, free_bytes);
  return needs;
}

void warn_of_zero_rate(const Config& config, std::optional<int64_t> last_step, int64_t step,
                       RunListener& listener) {
  const RateSchedule& schedule = config.training.schedule;
  const std::optional<int64_t> end = end_of(schedule);
  if (schedule.rules.empty() || !end || (last_step && *last_step <= std::max(*end, step))) return;
  listener.warning(
      fmt::format("{}: the learning rate is 0 from step {} on, so nothing is learned after it\n"
                  "  fix: stop there with --until, or add an lr_schedule that starts there",
                  config.source, *end));
}

RunData::RunData(const Config& config, RunOptions& options,
                 const std::optional<std::string>& batch_file, LoaderOptions loading,
                 const RankJob& job, RunListener& listener) {
  const auto saved = peek_latest_checkpoint(config.training.checkpoint_path);
  ledger_ = game_ledger_for_run(config.loader, saved, /*reads_games=*/!batch_file);
  if (!ledger_ && splits_by_content(config.loader)) {
    listener.notice(
        "the run began with a split by file name, and keeps it; a new run would split by content");
  }
  loading.seed = saved ? saved->seed : options.seed;
  loading.ledger = options.game_ledger = ledger_.get();
  const auto open = [&]() -> BatchSource& {
    batches_.emplace(batch_file, loader_for_run(config.loader, loading.ledger), loading, listener,
                     job.share(config), job.group);
    BatchSource& stream = batches_->run_stream();
    if (!batch_file) listener.notice(games_found(config, *batches_->loader(), job.ranks()));
    return stream;
  };
  if (job.leader == nullptr) {
    if (config.training.all_reduce_dtype != DType::kF32)
      listener.notice("training.all_reduce_in_bf16 has no effect on a single process");
    source_ = &open();
  } else {
    job.leader->compare(config, job.fingerprint(config));
    job.leader->open(loading.seed, loading.wait_for_games, /*is_shared=*/batch_file.has_value(),
                     loading.ledger, open);
    source_ = job.leader;
    options.ranks = *job.leader;
  }

  const int64_t free = free_memory() / job.ranks_on_host();
  const MemoryNeeds needs = require_memory(config, options.device, *batches_, job, free);
  // The estimate is rough, and the kernel's answer to a wrong one is to kill the run.
  options.saves_in_background = needs.least() + needs.snapshot <= free - free / 4;
  if (!options.saves_in_background)
    listener.notice("training will pause for each save, since memory is short");
  if (Loader* loader = batches_->loader()) {
    options.other_outputs = {
        .next = [loader](const std::string& alias) { return loader->try_next(alias); },
        .games = [loader](const std::string& alias) { return loader->counts(alias).own_games; },
        .each_once = std::bind_front(&Loader::each_position_once, loader)};
  }
}

}  // namespace tabiya::leela
