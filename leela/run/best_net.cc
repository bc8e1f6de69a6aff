#include "tabiya/leela/run/best_net.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/validation.h"

namespace tabiya::leela {
namespace {

/// Returns an empty string if there is no policy loss.
std::string policy_key_of(const Config& config) {
  const std::vector<HeadLossSpec>& losses = config.training.losses.heads;
  const auto policy = std::ranges::find(losses, HeadLossSpec::Kind::kPolicy, &HeadLossSpec::kind);
  return policy == losses.end() ? "" : policy->key;
}

const ValidationSample* selection_of(const Validation& validation) {
  for (const ValidationSample* sample : validation.samples()) {
    if (sample->alias() == kSelectionAlias) return sample;
  }
  // Metrics that are not called held-out lose nothing by a choice on the same games.
  const ValidationSample* reported = validation.reported_sample();
  return reported->provenance() == Provenance::kHeldOut ? nullptr : reported;
}

}  // namespace

double BestNet::MoveMatch::noise() const {
  constexpr double kErrorsForInterval = 1.96;
  return kErrorsForInterval * std::sqrt(best * (1 - best) / static_cast<double>(positions));
}

bool BestNet::is_possible(const Config& config, const Run& run) {
  const ValidationSample* reported = run.validation().reported_sample();
  return reported != nullptr && reported->provenance() != Provenance::kTrainingData &&
         !policy_key_of(config).empty();
}

BestNet::BestNet(std::filesystem::path file, const Config& config, const Run& run,
                 RunListener& listener)
    : file_(std::move(file)),
      run_(run),
      listener_(listener),
      policy_key_(policy_key_of(config)),
      reported_(*run.validation().reported_sample()),
      selection_(selection_of(run.validation())) {
  // At step 0, update() sees the initial weights, and any existing file is from an abandoned start.
  if (run.step() == 0) return;
  const Validation& validation = run.validation();
  if (const auto net = load(config.training.initial_weights, config.model))
    initial_ = validation.score(reported_, net->parameters);
  const std::optional<Net> net = load(file_, config.model);
  if (!net) return;
  best_step_ = net->step;
  best_ = validation.score(reported_, net->parameters);
  const std::optional<Scores> selected = is_chosen() && selection_ != &reported_
                                             ? validation.score(*selection_, net->parameters)
                                             : best_;
  is_unmeasured_ = !best_ || !selected;
  if (selected) lowest_selection_loss_ = selected->terms.at(policy_key_);
}

std::optional<Net> BestNet::load(const std::filesystem::path& file, const ModelSpec& model) const {
  try {
    return load_weights(file, model).net;
  } catch (const Error& error) {
    listener_.warning(std::string("the run is not compared with this net: ") + error.what());
    return std::nullopt;
  }
}

void BestNet::update() {
  const int64_t step = run_.step();
  const Scores* reported = reported_.scores_at(step);
  const Scores* selected = is_chosen() ? selection_->scores_at(step) : reported;
  if (is_unmeasured_ || reported == nullptr || selected == nullptr) return;
  if (std::exchange(considered_step_, step) == step) return;
  if (step == 0) initial_ = *reported;
  const double loss = selected->terms.at(policy_key_);
  // Two nets' losses on one position differ with about this deviation.
  constexpr double kDeviation = 0.4;
  const double noise =
      prefers_later_ ? 2 * kDeviation / std::sqrt(static_cast<double>(selected->positions)) : 0;
  if (!std::isfinite(loss) ||
      (is_chosen() && lowest_selection_loss_ && loss >= *lowest_selection_loss_ + noise))
    return;
  if (!run_.may_export()) return;
  try {
    run_.write_net(file_);
    best_ = *reported;
    lowest_selection_loss_ = std::min(loss, lowest_selection_loss_.value_or(loss));
    best_step_ = step;
    if (!copy_.empty()) run_.write_net(copy_);
  } catch (const Error& error) {
    listener_.warning(std::string("the best net so far is not saved: ") + error.what());
  }
}

std::optional<BestNet::MoveMatch> BestNet::move_match() const {
  if (!best_ || reported_.first_and_last().empty()) return std::nullopt;
  const ValidationSample::Result& last = reported_.first_and_last().back();
  return MoveMatch{
      .provenance = reported_.provenance(),
      .positions = best_->positions,
      .initial = initial_ ? std::optional(initial_->accuracies.at(policy_key_)) : std::nullopt,
      .best = best_->accuracies.at(policy_key_),
      .last = last.scores.accuracies.at(policy_key_),
      .last_step = last.step};
}

}  // namespace tabiya::leela
