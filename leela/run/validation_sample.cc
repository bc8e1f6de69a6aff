#include "tabiya/leela/run/validation_sample.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/model/parameters.h"

namespace tabiya::leela {

int64_t sample_size(const Config& config, bool is_thorough) {
  constexpr int64_t kMinPositions = 64;
  constexpr int64_t kMaxPositions = 16384;
  constexpr int64_t kFlopsOfASecond = 400'000'000'000;
  if (is_thorough || config.loader.stages.empty()) return kMaxPositions;
  // The sample takes about a second, or longer if that is still little beside an epoch.
  const int64_t cheap = kFlopsOfASecond / training_flops_per_position(config.model);
  const int64_t steps = config.training.steps_per_epoch;
  const int64_t epoch = std::min(steps, end_of(config.training.schedule).value_or(steps)) *
                        config.loader.batch_size();
  return std::clamp(std::max(cheap, epoch / 8), kMinPositions, kMaxPositions);
}

const char* label_of(Provenance provenance) {
  return provenance == Provenance::kHeldOut      ? "held-out"
         : provenance == Provenance::kUnverified ? "validation"
                                                 : "training-data";
}

ValidationSample::ValidationSample(const Config& config, std::string alias, int64_t max_positions)
    : alias_(std::move(alias)),
      label_has_alias_(config.loader.outputs.size() > 2 && alias_ != kHeldOutAlias),
      max_positions_(max_positions) {}

void ValidationSample::read(const OtherOutputs& outputs, RunListener& listener) {
  std::vector<Batch> batches;
  int64_t positions = 0;
  const GameTally tally = outputs.each_once(alias_, [&](const Batch& batch) {
    batches.push_back(batch.slice(0, std::min(batch.size(), max_positions_ - positions)));
    positions += batches.back().size();
    return positions < max_positions_;
  });
  if (positions == 0) throw Error(why_empty(tally));
  batches_ = std::move(batches);
  provenance_ = tally.provenance();
  if (const std::string caveat = caveat_of(tally); !caveat.empty())
    listener.notice(fmt::format("the loader's output \"{}\": {}", alias_, caveat));
  listener.notice(fmt::format("{} metrics are means over {} positions", label(), positions));
}

std::string ValidationSample::label() const {
  return label_of(provenance_) + (label_has_alias_ ? " " + alias_ : "");
}

std::string ValidationSample::describe(const Scores& scores) const {
  std::string text = fmt::format("{} loss {:.4f}", label(), scores.loss);
  for (const auto& [key, loss] : scores.terms) {
    if (!key.starts_with("policy/") && !key.starts_with("value/")) continue;
    text += fmt::format("  {} {:.4f}", key, loss);
    if (scores.accuracies.contains(key))
      text += fmt::format(" ({:.1f}% right)", 100 * scores.accuracies.at(key));
  }
  return text;
}

void ValidationSample::add(Result result) {
  if (!lowest_ || result.scores.loss < lowest_->scores.loss) lowest_ = result;
  if (first_and_last_.size() == 2) first_and_last_.pop_back();
  first_and_last_.push_back(std::move(result));
}

const Scores* ValidationSample::scores_at(int64_t step) const {
  const bool has_step = !first_and_last_.empty() && first_and_last_.back().step == step;
  return has_step ? &first_and_last_.back().scores : nullptr;
}

std::optional<int64_t> ValidationSample::better_step() const {
  constexpr double kNoise = 1.02;
  if (!lowest_ || provenance_ == Provenance::kTrainingData) return std::nullopt;
  const bool has_risen = first_and_last_.back().scores.loss > kNoise * lowest_->scores.loss;
  return has_risen ? std::optional(lowest_->step) : std::nullopt;
}

}  // namespace tabiya::leela
