#include "tabiya/leela/run/reports.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tabiya/engine/ops/reduce.h"
#include "tabiya/engine/ops/softmax.h"
#include "tabiya/leela/model/losses.h"

namespace tabiya::leela {
namespace {

double norm_of(const Tensor& x) { return std::sqrt(sum(square(x)).item<double>()); }

using Kind = HeadLossSpec::Kind;

constexpr const char* kTestTags[] = {"Policy Accuracy", "Policy Entropy", "Policy UL",
                                     "Value Accuracy", "Moves Left Mean Error"};

/// Returns null if there is none.
const HeadLossSpec* first_term(const Config& config, Kind kind, bool is_squared = false) {
  const std::vector<HeadLossSpec>& terms = config.training.losses.heads;
  const auto found = std::ranges::find_if(terms, [&](const HeadLossSpec& term) {
    return term.kind == kind && term.squared_error == is_squared;
  });
  return found == terms.end() ? nullptr : &*found;
}

Scalars loss_tags(const Config& config, const Scores& scores) {
  const auto loss = [&](Kind kind, bool is_squared = false) {
    const HeadLossSpec* term = first_term(config, kind, is_squared);
    return term == nullptr ? 0 : scores.terms.at(term->key);
  };
  return {{"Policy Loss", loss(Kind::kPolicy)},
          {"Value Loss", loss(Kind::kValue)},
          {"Moves Left Loss", loss(Kind::kMovesLeft)},
          {"MSE Loss", loss(Kind::kValue, /*is_squared=*/true) / 4}};
}

/// Illegal moves count unless the loss masks them.
void add_policy_figures(const HeadLossSpec& term, const Outputs& outputs, const Batch& batch,
                        Dict<Tensor>& figures) {
  constexpr float kMasked = -1e10;
  const Tensor stored = batch.probabilities();
  const Tensor legal = less_equal(0, stored);
  Tensor logits = outputs.policy.at(term.head);
  if (term.mask_illegal_moves) logits = where(legal, logits, kMasked);
  const Tensor logs = log_softmax(logits);
  const Tensor hits = equal(argmax(logits, 1), argmax(where(legal, stored, 0), 1));
  figures.insert("Policy Accuracy", 100 * cast(hits, DType::kF32));
  figures.insert("Policy Entropy", -sum(exp(logs) * logs, 1));
  figures.insert("Policy UL", -sum(where(legal, logs, 0), 1) / sum(cast(legal, DType::kF32), 1));
}

}  // namespace

void Reports::begin(const TrainingState& state) {
  if (schedule_.is_due(config_, state.step + 1, state.step_in_epoch + 1))
    before_step_ = state.parameters;
}

std::optional<MetricRecord> Reports::after(const StepEvent& event,
                                           FunctionRef<TrainingState()> state) {
  since_report_.merge(event.result.scores);
  rate_ = event.result.rate;
  std::optional<MetricRecord> record;
  if (schedule_.is_due(config_, event.step, event.step_in_epoch))
    record = report(event, state().parameters);
  const int64_t done_in_epoch = event.result.ended_epoch ? 0 : event.step_in_epoch;
  if (schedule_.is_due(config_, event.step + 1, done_in_epoch + 1))
    before_step_ = state().parameters;
  return record;
}

MetricRecord Reports::report(const StepEvent& event, const NamedTensors& parameters) {
  MetricRecord record = {.step = event.step,
                         .values = training_tags(config_, std::exchange(since_report_, {}))};
  record.values["LR"] = event.result.rate;
  record.values["Gradient norm"] = event.result.gradient_norm;
  std::vector<float> exponents;
  const std::set<std::string> statistics =
      Network::create(config_.model, std::nullopt).statistics();
  for (const auto& [path, before] : std::exchange(before_step_, {})) {
    const double size = norm_of(before);
    if (size == 0 || statistics.contains(path)) continue;
    const double ratio = norm_of(parameters.at(path) - before) / size;
    record.values["update_ratios/" + path] = ratio;
    exponents.push_back(static_cast<float>(std::log10(ratio)));
  }
  record.histograms["update_ratios_log10"] = Histogram::of(exponents);
  return record;
}

Scalars training_tags(const Config& config, const Scores& scores) {
  Scalars tags = loss_tags(config, scores);
  const std::vector<L2LossSpec>& penalties = config.training.losses.l2;
  tags["Reg term"] = penalties.empty() ? 0 : kRegTermFactor * scores.terms.at(penalties[0].key);
  tags["Total Loss"] = scores.loss;
  return tags;
}

Scores test_scores(const Config& config, const Evaluator& evaluator, const Batch& batch) {
  // Hits under a term's own key are averaged over the positions that have its target.
  const HeadLossSpec* const value = first_term(config, Kind::kValue);
  const HeadLossSpec* const moves_left = first_term(config, Kind::kMovesLeft);
  Scores scores = evaluator.score(batch, [&](const Outputs& outputs, const Batch& shard) {
    Dict<Tensor> figures;
    if (const HeadLossSpec* term = first_term(config, Kind::kPolicy))
      add_policy_figures(*term, outputs, shard, figures);
    if (value != nullptr)
      figures.insert(value->key, 100 * position_hits({*value}, outputs, shard).at(value->key));
    if (moves_left != nullptr) {
      const Tensor plies =
          pick(pick(shard.values, 1, static_cast<int64_t>(moves_left->value_type)), 1, 2);
      const Tensor miss = abs(pick(outputs.movesleft.at(moves_left->head), 1, 0) - plies);
      figures.insert(moves_left->key, where(equal(plies, plies), miss, 0));
    }
    return figures;
  });
  for (const auto& [term, tag] :
       {std::pair(value, "Value Accuracy"), std::pair(moves_left, "Moves Left Mean Error")}) {
    if (term != nullptr) scores.accuracies[tag] = scores.accuracies.extract(term->key).mapped();
  }
  return scores;
}

Scalars test_tags(const Config& config, const Scores& scores) {
  Scalars tags = loss_tags(config, scores);
  for (const char* tag : kTestTags)
    tags[tag] = scores.accuracies.contains(tag) ? scores.accuracies.at(tag) : 0;
  return tags;
}

}  // namespace tabiya::leela
