#include "tabiya/leela/run/validation.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/run/metrics/measures.h"
#include "tabiya/leela/run/reports.h"
#include "tabiya/leela/train/batch_file.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kTestPositionsPerGame = 10;

Histograms histograms_of(const NamedTensors& weights) {
  Histograms histograms;
  for (const auto& [path, tensor] : weights)
    histograms[path] = Histogram::of(tensor.to_vector<float>());
  return histograms;
}

/// Runs may share a folder of metrics, so the name starts with the config's.
std::string sample_curve_name(const Config& config, const std::string& alias) {
  std::string name = (config.name.empty() ? "" : config.name + "-") + alias + "-sample";
  std::ranges::replace(name, '/', '_');
  while (std::ranges::count(config.metrics.metrics, name, &MetricSpec::name) > 0) name += '_';
  return name;
}

}  // namespace

Validation::Validation(const Config& config, const RunOptions& options, RunListener& listener)
    : config_(config), options_(options), listener_(listener) {
  if (options.other_outputs.each_once) add_samples();
  for (const MetricSpec& metric : config.metrics.metrics) {
    Check check = {.schedule = MeasureSchedule::of(metric),
                   .curves = {{metric.name, metric.use_swa}}};
    if (metric.source == MetricSpec::Source::kBatchFile) {
      check.file = load_batch_file(metric.input, config.model.input_format);
    } else if (metric.source == MetricSpec::Source::kLoaderOutput) {
      check.positions = Positions::kNextBatch;
      check.alias = metric.input;
    } else {
      continue;
    }
    checks_.push_back(std::move(check));
  }
  if (config.metrics.reports && options.other_outputs.next)
    add_tensorflow_checks(*config.metrics.reports);
}

void Validation::add_samples() {
  const int64_t size = sample_size(config_, options_.chooses_best_net);
  // A forward pass costs a third of a step's, so this keeps to a twentieth of the run's time.
  const int64_t positions = size * (std::ssize(config_.loader.outputs) - 1);
  for (const auto& [alias, port] : config_.loader.outputs) {
    if (alias.empty()) continue;
    const MeasureSchedule schedule = {
        .period =
            options_.chooses_best_net ? 0 : 20 * positions / (3 * config_.loader.batch_size()) + 1,
        .after_epoch = options_.chooses_best_net || options_.publishes};
    checks_.push_back({Positions::kSample, alias, schedule, {{sample_curve_name(config_, alias)}}});
    samples_.try_emplace(alias, config_, alias, size);
  }
}

void Validation::add_tensorflow_checks(const ReportsSpec& spec) {
  const bool averages = config_.training.swa.has_value();
  const auto curve = [&](const char* set, bool use_swa) {
    return Curve{fmt::format("{}{}-{}", config_.name, use_swa ? "-swa" : "", set), use_swa};
  };
  if (config_.loader.outputs.contains("test")) {
    checks_.push_back({Positions::kTestDraw, "test", {spec.test_steps}, {curve("test", false)}});
    if (averages) checks_.back().curves.push_back(curve("test", true));
  }
  if (config_.loader.outputs.contains("validation")) {
    checks_.push_back({Positions::kWholeBatches,
                       "validation",
                       {spec.validation_steps},
                       {curve("validation", averages)}});
  }
}

std::vector<std::string> Validation::curves() const {
  std::vector<std::string> names;
  for (const Check& check : checks_) {
    for (const Curve& curve : check.curves) names.push_back(curve.name);
  }
  return names;
}

bool Validation::starts_at_step_0(const std::string& curve) const {
  return std::ranges::any_of(checks_, [&](const Check& check) {
    return check.positions == Positions::kSample && check.curves[0].name == curve;
  });
}

Validation::Records Validation::begin(const TrainingState& state) {
  Records records = sampled_step_ ? Records() : measure_samples(state);
  // The TensorFlow trainer tests before an epoch's first step, and records that as the step's own.
  // A test reserves games, so it must not depend on whether the run was restarted there.
  const int64_t first = state.step + 1;
  for (const Check& check : checks_) {
    if (check.positions == Positions::kTestDraw && state.step_in_epoch == 0 &&
        !is_due(check, first, 1)) {
      run(check, first, state, records);
    }
  }
  return records;
}

Validation::Records Validation::after(const StepEvent& event, State state) {
  Records records;
  for (const Check& check : checks_) {
    if (!is_due(check, event.step, event.step_in_epoch)) continue;
    if (check.positions == Positions::kSample) sampled_step_ = event.step;
    run(check, event.step, state(), records);
  }
  return records;
}

bool Validation::reads_games_after(int64_t step, int64_t step_in_epoch) const {
  return std::ranges::any_of(checks_, [&](const Check& check) {
    const bool has_positions =
        check.positions == Positions::kBatchFile ||
        (check.positions == Positions::kSample && !samples_.at(check.alias).batches().empty());
    return !has_positions && is_due(check, step, step_in_epoch);
  });
}

Validation::Records Validation::measure_samples(const TrainingState& state) {
  if (sampled_step_ == state.step) return {};
  const bool resumes = !sampled_step_ && state.step > 0;
  sampled_step_ = state.step;
  Records records;
  for (const Check& check : checks_) {
    if (check.positions == Positions::kSample) run(check, state.step, state, records);
  }
  // The start that saved this step has recorded it.
  return resumes ? Records() : records;
}

std::vector<const ValidationSample*> Validation::samples() const {
  std::vector<const ValidationSample*> found;
  for (const auto& [alias, sample] : samples_) {
    if (!sample.batches().empty()) found.push_back(&sample);
  }
  return found;
}

const ValidationSample* Validation::reported_sample() const {
  for (const ValidationSample* sample : samples()) {
    if (sample->alias() != kSelectionAlias) return sample;
  }
  return nullptr;
}

std::optional<Scores> Validation::score(const ValidationSample& sample,
                                        const NamedTensors& parameters) const {
  const Evaluator evaluator(config_.model, config_.training.losses, parameters, options_.device);
  Scores scores;
  try {
    each_batch(sample, [&](const Batch& batch) { scores.merge(evaluator.score(batch)); });
  } catch (const Interrupted&) {
    return std::nullopt;
  }
  return scores;
}

bool Validation::is_due(const Check& check, int64_t step, int64_t step_in_epoch) const {
  MeasureSchedule schedule = check.schedule;
  if (check.positions == Positions::kSample && schedule.period > 0) {
    // A long run's curve needs fewer points.
    const auto spacing =
        static_cast<uint64_t>(std::clamp<int64_t>(step / schedule.period / 16, 1, 16));
    schedule.period *= static_cast<int64_t>(std::bit_floor(spacing));
  }
  return schedule.is_due(config_, step, step_in_epoch);
}

void Validation::run(const Check& check, int64_t step, const TrainingState& state,
                     Records& records) {
  const auto weights_of = [&](const Curve& curve) -> const NamedTensors& {
    return curve.use_swa ? state.average : state.parameters;
  };
  std::vector<Evaluator> evaluators;
  evaluators.reserve(check.curves.size());
  for (const Curve& curve : check.curves)
    evaluators.emplace_back(config_.model, config_.training.losses, weights_of(curve),
                            options_.device);
  std::vector<Scores> scores(evaluators.size());
  try {
    each_batch(check, step, [&](const Batch& batch) {
      for (size_t i = 0; i < scores.size(); ++i) {
        scores[i].merge(check.has_tensorflow_tags() ? test_scores(config_, evaluators[i], batch)
                                                    : evaluators[i].score(batch));
      }
    });
    if (scores[0].positions == 0) throw Error("it has too few positions for a batch");
    troubles_.erase(check.alias);
  } catch (const Interrupted&) {
    return;
  } catch (const Error& error) {
    return warn(check.alias, fmt::format("the loader's output \"{}\" is not measured: {}",
                                         check.alias, error.what()));
  }

  for (size_t i = 0; i < scores.size(); ++i) {
    MetricRecord& record = records[check.curves[i].name];
    record.step = step;
    record.values =
        check.has_tensorflow_tags() ? test_tags(config_, scores[i]) : scalars_of(scores[i]);
    if (check.positions == Positions::kTestDraw)
      record.histograms = histograms_of(weights_of(check.curves[i]));
  }
  Scalars& tags = records.at(check.curves[0].name).values;
  if (check.positions == Positions::kTestDraw)
    test_figures_ = {tags.at("MSE Loss"), tags.at("Policy Loss"), tags.at("Policy Accuracy")};
  if (check.positions != Positions::kSample) return;
  ValidationSample& sample = samples_.at(check.alias);
  tags["is_held_out"] = sample.provenance() == Provenance::kHeldOut ? 1 : 0;
  sample.add({step, scores[0]});
  listener_.notice(fmt::format("step {}  {}", step, sample.describe(scores[0])));
}

void Validation::each_batch(const Check& check, int64_t step, Visit visit) {
  const OtherOutputs& outputs = options_.other_outputs;
  switch (check.positions) {
    case Positions::kBatchFile:
      for (const Batch& batch : check.file) visit(batch);
      return;
    case Positions::kNextBatch:
      return visit(next_batch(check.alias, step));
    case Positions::kTestDraw: {
      int64_t wanted = config_.metrics.reports->test_positions.value_or(
                           kTestPositionsPerGame * outputs.games(check.alias)) /
                       std::ssize(check.curves);
      while (const std::optional<Batch> batch = outputs.next(check.alias)) {
        visit(*batch);
        wanted -= batch->size();
        if (wanted < batch->size()) break;
      }
      return;
    }
    case Positions::kWholeBatches:
      outputs.each_once(check.alias, [&](const Batch& batch) {
        if (batch.size() == config_.loader.batch_size(check.alias)) visit(batch);
        return true;
      });
      return;
    case Positions::kSample:
      ValidationSample& sample = samples_.at(check.alias);
      if (sample.batches().empty()) sample.read(outputs, listener_);
      return each_batch(sample, visit);
  }
}

void Validation::each_batch(const ValidationSample& sample, Visit visit) const {
  for (const Batch& batch : sample.batches()) {
    if (options_.stop != nullptr && *options_.stop) throw Interrupted();
    visit(batch);
  }
}

const Batch& Validation::next_batch(const std::string& alias, int64_t step) {
  LatestBatch& latest = latest_batches_[alias];
  if (std::exchange(latest.step, step) == step) {
    if (!latest.batch) throw Error("it has no games to give");
    return *latest.batch;
  }
  const auto& next = options_.other_outputs.next;
  const std::string topic = "repeats " + alias;
  try {
    std::optional<Batch> batch = next ? next(alias) : std::nullopt;
    if (!batch) throw Error(next ? "it has no games to give" : "the run reads no games");
    latest.batch = std::move(batch);
    troubles_.erase(topic);
  } catch (const Error& error) {
    if (!latest.batch) throw;
    warn(topic, fmt::format("the loader's output \"{}\" has no new batch, so its metrics use the "
                            "last one again: {}",
                            alias, error.what()));
  }
  return *latest.batch;
}

void Validation::warn(const std::string& topic, const std::string& message) {
  if (troubles_.insert(topic).second) listener_.warning(message);
}

}  // namespace tabiya::leela
