#include "tabiya/leela/run/reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/leela/metrics/report_tags.h"
#include "tabiya/leela/train/batch_source.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kTestPositionsPerGame = 10;

double norm_of(const Tensor& x) { return std::sqrt(sum(square(x)).item<double>()); }

Histograms histograms_of(const NamedTensors& weights) {
  Histograms histograms;
  for (const auto& [path, tensor] : weights)
    histograms[path] = Histogram::of(tensor.to_vector<float>());
  return histograms;
}

}  // namespace

Reports::Reports(const Config& config, Device device, const OtherOutputs& outputs,
                 RunListener& listener)
    : config_(config),
      spec_(config.metrics.reports.value()),
      device_(device),
      outputs_(outputs),
      listener_(listener) {}

std::vector<std::string> Reports::names() const {
  const bool averages = config_.training.swa.has_value();
  std::vector<std::string> all = {config_.name + "-train"};
  if (has_output("test")) all.push_back(config_.name + "-test");
  if (has_output("test") && averages) all.push_back(config_.name + "-swa-test");
  if (has_output("validation"))
    all.push_back(config_.name + (averages ? "-swa-validation" : "-validation"));
  return all;
}

Reports::Records Reports::begin(const TrainingState& state) {
  const int64_t first = state.step + 1;
  if (is_due(spec_.train_steps, first, state.step_in_epoch + 1)) before_step_ = state.parameters;
  Records records;
  // It is recorded as the first step's, which must not come twice.
  if (state.step_in_epoch == 0 && !is_due(spec_.test_steps, first, 1)) test(first, state, records);
  return records;
}

Reports::Records Reports::after(const StepEvent& event, State state) {
  const auto is_now = [&](int64_t period) {
    return is_due(period, event.step, event.step_in_epoch);
  };
  since_report_.merge(event.result.scores);
  figures_.rate = event.result.rate;
  Records records;
  if (is_now(spec_.train_steps))
    records[config_.name + "-train"] = report(event, state().parameters);
  if (is_now(spec_.test_steps)) test(event.step, state(), records);
  if (is_now(spec_.validation_steps)) validate(event.step, state(), records);
  const int64_t done_in_epoch = event.result.ended_epoch ? 0 : event.step_in_epoch;
  if (is_due(spec_.train_steps, event.step + 1, done_in_epoch + 1))
    before_step_ = state().parameters;
  return records;
}

bool Reports::has_output(const char* alias) const {
  return outputs_.next && config_.loader.outputs.contains(alias);
}

bool Reports::is_due(int64_t period, int64_t step, int64_t step_in_epoch) const {
  return (period > 0 && step % period == 0) || step_in_epoch >= config_.training.steps_per_epoch;
}

MetricRecord Reports::report(const StepEvent& event, const NamedTensors& parameters) {
  MetricRecord record = {.step = event.step,
                         .values = training_tags(config_, std::exchange(since_report_, {}))};
  record.values["LR"] = event.result.rate;
  record.values["Gradient norm"] = event.result.gradient_norm;
  std::vector<float> exponents;
  for (const auto& [path, before] : std::exchange(before_step_, {})) {
    const double size = norm_of(before);
    if (size == 0 || BatchNorm::is_statistic(path)) continue;
    const double ratio = norm_of(parameters.at(path) - before) / size;
    record.values["update_ratios/" + path] = ratio;
    exponents.push_back(static_cast<float>(std::log10(ratio)));
  }
  record.histograms["update_ratios_log10"] = Histogram::of(exponents);
  return record;
}

/// Both sets of weights meet the same positions.
void Reports::test(int64_t step, const TrainingState& state, Records& records) {
  if (!has_output("test")) return;
  std::vector<std::pair<std::string, const NamedTensors*>> sets = {{"-test", &state.parameters}};
  if (config_.training.swa) sets.emplace_back("-swa-test", &state.average);
  std::vector<Evaluator> evaluators;
  evaluators.reserve(sets.size());
  for (const auto& [ending, weights] : sets)
    evaluators.emplace_back(config_.model, config_.training.losses, *weights, device_);
  std::vector<Scores> scores(sets.size());
  const bool has_measured = attempt("test", [&] {
    const int64_t wanted =
        spec_.test_positions.value_or(kTestPositionsPerGame * outputs_.games("test")) /
        std::ssize(sets);
    for (std::optional<Batch> batch; (batch = outputs_.next("test"));) {
      for (size_t i = 0; i < sets.size(); ++i)
        scores[i].merge(test_scores(config_, evaluators[i], *batch));
      if (scores[0].positions + batch->size() > wanted) break;
    }
    return scores[0].positions;
  });
  for (size_t i = 0; has_measured && i < sets.size(); ++i) {
    records[config_.name + sets[i].first] = {.step = step,
                                             .values = test_tags(config_, scores[i]),
                                             .histograms = histograms_of(*sets[i].second)};
  }
  if (!has_measured) return;
  const Scalars& tags = records.at(config_.name + "-test").values;
  figures_.test = {tags.at("MSE Loss"), tags.at("Policy Loss"), tags.at("Policy Accuracy")};
}

void Reports::validate(int64_t step, const TrainingState& state, Records& records) {
  if (!has_output("validation")) return;
  const bool averages = config_.training.swa.has_value();
  const Evaluator evaluator(config_.model, config_.training.losses,
                            averages ? state.average : state.parameters, device_);
  const int64_t whole = config_.loader.batch_size("validation");
  Scores scores;
  const bool has_measured = attempt("validation", [&] {
    outputs_.each_once("validation", [&](const Batch& batch) {
      if (batch.size() == whole) scores.merge(test_scores(config_, evaluator, batch));
      return true;
    });
    return scores.positions;
  });
  if (!has_measured) return;
  records[config_.name + (averages ? "-swa-validation" : "-validation")] = {
      .step = step, .values = test_tags(config_, scores)};
}

bool Reports::attempt(const std::string& alias, FunctionRef<int64_t()> measure) {
  std::string cause = "it has too few positions for a batch";
  try {
    if (measure() > 0) return true;
  } catch (const Interrupted&) {
    return false;
  } catch (const Error& error) {
    cause = error.what();
  }
  if (std::ranges::count(warned_of_, alias) > 0) return false;
  warned_of_.push_back(alias);
  listener_.warning(fmt::format("the {} set is not measured: {}", alias, cause));
  return false;
}

}  // namespace tabiya::leela
