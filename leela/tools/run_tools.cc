#include "tabiya/leela/tools/run_tools.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/cycle.h"
#include "tabiya/leela/run/export.h"
#include "tabiya/leela/run/ledger.h"
#include "tabiya/leela/run/metrics/measures.h"
#include "tabiya/leela/run/metrics/metric_log.h"
#include "tabiya/leela/run/metrics/strength.h"
#include "tabiya/leela/run/password.h"
#include "tabiya/leela/run/resume.h"
#include "tabiya/leela/run/run_outputs.h"
#include "tabiya/leela/run/run_setup.h"
#include "tabiya/leela/train/batch_file.h"
#include "tabiya/leela/train/trainer.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/nearest.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {
namespace {

struct BackfilledMetric {
  MetricSpec spec;
  std::vector<Batch> batches;
  MetricLog log;
  std::map<int64_t, Scalars> records;
};

BackfilledMetric metric_named(const std::string& name, const Config& config, RunOutputs& outputs) {
  std::vector<std::string> known;
  for (const MetricSpec& spec : config.metrics.metrics) {
    if (spec.source != MetricSpec::Source::kBatchFile) continue;
    known.push_back(spec.name);
    if (spec.name != name) continue;
    const std::filesystem::path folder = std::filesystem::path(config.metrics.folder) / name;
    BackfilledMetric metric = {spec, load_batch_file(spec.input, config.model.input_format),
                               MetricLog(folder)};
    outputs.claim_metrics(folder);
    return metric;
  }
  throw Error(fmt::format("{}: has no metric \"{}\" with an npz_filename", config.source, name),
              known.empty() ? "add one" : suggestion(name, known));
}

std::vector<MigrationRule> rules_of(const MigrationOptions& options) {
  return options.rules_file ? load_migration_rules(*options.rules_file)
                            : std::vector<MigrationRule>();
}

}  // namespace

std::optional<int64_t> check_run(const Config& config, RunListener& listener) {
  const std::string& folder = config.training.checkpoint_path;
  if (folder.empty())
    throw Error(config.source + ": names no checkpoint folder", "set training.checkpoint.path");
  check_before_run(config, listener);
  require_a_counter(config);
  const auto latest = load_latest_checkpoint(folder, CheckpointParts::kAll, listener);
  require_writable(folder);
  if (!config.metrics.folder.empty()) require_writable(config.metrics.folder);
  for (const MetricSpec& metric : config.metrics.metrics) {
    if (metric.source == MetricSpec::Source::kBatchFile)
      load_batch_file(metric.input, config.model.input_format);
    StrengthMetric::open(metric);
  }
  if (config.exports.upload && upload_password(config.source).empty()) {
    listener.warning(
        "the daemon cannot upload without a password\n  fix: set UPLOAD_PWD, in the environment or "
        "in .env");
  }
  if (!latest) {
    first_parameters(config, 0, listener);
    return std::nullopt;
  }
  require_same_model(config, *latest);
  return latest->state.step;
}

Net load_output_weights(const Config& config, RunListener& listener) {
  const auto latest = peek_latest_checkpoint(config.training.checkpoint_path);
  const bool averaged = config.exports.outputs_swa && latest && latest->state.average_count > 0;
  if (config.exports.outputs_swa && !averaged)
    listener.notice("no weights have been averaged, so --output gets the plain ones");
  return load_latest_weights(config, averaged ? WeightsCopy::kAverage : WeightsCopy::kTrained,
                             listener);
}

RunMigration::RunMigration(const Config& config, std::optional<int64_t> step,
                           const MigrationOptions& options, bool locks, RunListener& listener)
    : config_(config), listener_(listener), rules_(rules_of(options)), adds_new_(options.adds_new) {
  require_checkpoint(config);
  const std::string& folder = config.training.checkpoint_path;
  if (locks) writer_.emplace(folder);
  migration_.emplace(config,
                     step ? load_checkpoint(folder, *step, CheckpointParts::kAll)
                          : load_latest_checkpoint(folder, CheckpointParts::kAll, listener).value(),
                     options.seed);
}

Checkpoint RunMigration::apply(std::optional<int64_t> new_step) const {
  Checkpoint result = migration_->apply(rules_, adds_new_);
  const int64_t shift = new_step.value_or(result.state.step) - result.state.step;
  result.state.optimizer_lag += shift;
  result.state.schedule_lag += shift;
  result.state.step += shift;
  return result;
}

std::filesystem::path RunMigration::store(const Checkpoint& result, const std::string& folder,
                                          bool overwrites) {
  if (!writer_) writer_.emplace(folder);
  const std::vector<int64_t> steps = writer_->steps();
  const int64_t step = result.state.step;
  // A new folder that goes on from the run's latest step may take over its nets and metrics. One
  // that branches off earlier is a new run, which owns neither.
  const bool is_successor =
      steps.empty() && step >= survey_folder(config_.training.checkpoint_path).steps.back();
  Config target = config_;
  target.training.checkpoint_path = folder;
  RunLedger ledger(target);
  if (steps.empty() || steps.back() < step) {
    writer_->save(result);
  } else if (overwrites) {
    listener_.notice(fmt::format("moved the checkpoints from step {} on to {}", step,
                                 writer_->replace(result, step).string()));
  } else {
    throw Error(fmt::format("{}: has a checkpoint of step {} already", folder, steps.back()),
                "name another folder, or add --overwrite to move it to trash/ there");
  }
  ledger.note_checkpoint();
  if (is_successor) RunLedger(config_).copy_to(folder);
  return std::filesystem::path(folder) / std::to_string(step);
}

std::vector<int64_t> backfill_metrics(Config config, const BackfillOptions& options,
                                      RunListener& listener) {
  const MigrationOptions& migration = options.migration;
  const std::vector<MigrationRule> rules = rules_of(migration);
  std::vector<BackfilledMetric> metrics;
  require_checkpoint(config);
  RunOutputs outputs(config);
  for (const std::string& name : std::set(options.metrics.begin(), options.metrics.end())) {
    metrics.push_back(metric_named(name, config, outputs));
  }
  const std::string& folder = config.training.checkpoint_path;
  std::vector<int64_t> steps = survey_folder(folder).steps;
  std::erase_if(
      steps, [&](int64_t step) { return step < options.first_step || step > options.last_step; });
  if (steps.empty()) throw Error(folder + ": no checkpoint is in that range of steps", "widen it");

  config.model.compute_dtype = effective_dtype(config.model.compute_dtype, options.device);
  for (const int64_t step : steps) {
    Checkpoint saved = load_checkpoint(folder, step, CheckpointParts::kAll);
    // Later checkpoints may have been made after the migration.
    if (const auto changes = model_changes(config, saved); !changes.empty()) {
      if (!migration.rules_file && !migration.adds_new) {
        throw Error(fmt::format("{}: the checkpoint of step {} has another model: {}", folder, step,
                                changes.front()),
                    "fit it with --add-new or --migration-config, or leave it out with --min-step");
      }
      saved = Migration(config, saved, migration.seed).apply(rules, migration.adds_new);
    }
    for (BackfilledMetric& metric : metrics) {
      const bool averaged = metric.spec.use_swa && !saved.state.average.empty();
      const Scalars values =
          measure_losses(config, averaged ? saved.state.average : saved.state.parameters,
                         metric.batches, options.device);
      metric.records[step] = values;
      listener.notice(
          fmt::format("step {}  {} loss {:.4f}", step, metric.spec.name, values.at("loss")));
    }
  }
  outputs.begin(listener);
  for (BackfilledMetric& metric : metrics) metric.log.merge(metric.records);
  return steps;
}

StepTimes time_steps(const Config& config, const std::function<Batch()>& next_batch,
                     const TimingOptions& options) {
  const Stopwatch watch;
  const auto now = [&] { return watch.elapsed().count(); };
  ModelSpec model = config.model;
  model.compute_dtype = effective_dtype(model.compute_dtype, options.device);
  Trainer trainer(model, config.training, {.parameters = initial_parameters(model, options.seed)},
                  options.device);
  // The few overflows of f16 do not move the median.
  const auto check = [&](const StepResult& result) {
    if (!options.refuses_skipped_steps || !result.skipped || result.overflowed) return;
    throw Error(fmt::format("the gradient of {} is not finite at step {}",
                            result.first_bad_parameter, trainer.step_count()),
                "lower the config's learning rate");
  };
  // As in a run, a GPU is one step ahead of the host.
  const auto timed_step = [&] {
    const double start = now();
    if (const auto before = trainer.step_ahead(next_batch())) check(*before);
    return now() - start;
  };

  const double warm_at = now() + options.warm_up_seconds;
  check(trainer.step(next_batch()));
  StepTimes times = {.first_step = now()};
  if (options.device.kind != Device::Kind::kCpu) timed_step();  // It has no step to wait for.
  while (now() < warm_at) timed_step();

  if (options.after_warm_up) options.after_warm_up();
  const double end = now() + options.seconds;
  while (times.seconds.size() < options.min_steps || now() < end)
    times.seconds.push_back(timed_step());
  check(trainer.finish());
  std::ranges::sort(times.seconds);
  return times;
}

double estimate_steps_per_second(const Config& config, Device device, int64_t batch_size) {
  constexpr int64_t kFlopsForEachThread = 50'000'000'000;
  const int64_t cheap =
      kFlopsForEachThread * thread_count() / training_flops_per_position(config.model);
  const int64_t least = config.model.batch_multiple();
  const int64_t size = device.kind == Device::Kind::kCpu
                           ? std::min(std::max(cheap / least * least, least), batch_size)
                           : batch_size;
  const Batch batch = synthetic_batch(size, 0);
  const double seconds =
      time_steps(config, [&] { return Batch(batch); }, {.device = device}).median();
  return static_cast<double>(size) / static_cast<double>(batch_size) / seconds;
}

}  // namespace tabiya::leela
