#include "tabiya/app/training/held_out.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/app/cli/clock.h"
#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/training/batches.h"
#include "tabiya/leela/model/parameters.h"

namespace tabiya::app {
namespace {

constexpr int64_t kMostPositions = 16384;

/// About a second's work, or more where that is little beside an epoch, or beside a schedule that
/// ends sooner. It depends on the config alone, so that a resumed run's figures compare with the
/// earlier ones.
int64_t sample_size(const leela::Config& config) {
  constexpr int64_t kCheapFlops = 400'000'000'000;
  const int64_t cheap = kCheapFlops / leela::training_flops_per_position(config.model);
  const int64_t steps = config.training.steps_per_epoch;
  const int64_t epoch = std::min(steps, leela::end_of(config.training.schedule).value_or(steps)) *
                        config.loader.batch_size();
  return std::clamp<int64_t>(std::max(cheap, epoch / 8), 64, kMostPositions);
}

std::string text_of(const leela::Scores& scores) {
  std::string text = fmt::format("loss {:.4f}", scores.loss);
  for (const auto& [key, loss] : scores.terms) {
    if (!key.starts_with("policy/") && !key.starts_with("value/")) continue;
    text += fmt::format("  {} {:.4f}", key, loss);
    if (scores.accuracies.contains(key))
      text += fmt::format(" ({:.1f}% right)", 100 * scores.accuracies.at(key));
  }
  return text;
}

}  // namespace

HeldOut::HeldOut(const leela::Config& config, leela::Loader* loader, const std::atomic<bool>& stop,
                 bool is_thorough)
    : losses_(config.training.losses), stop_(stop) {
  if (loader == nullptr) return;
  for (const auto& [alias, port] : config.loader.outputs) {
    if (alias.empty()) continue;
    Sample sample = {.alias = alias,
                     .label = is_held_out(config.loader, alias) ? "held-out" : "training-data"};
    if (config.loader.outputs.size() > 2) sample.label += " " + alias;
    const int64_t wanted = is_thorough ? kMostPositions : sample_size(config);
    int64_t positions = 0;
    std::string cause = "it has no games";
    try {
      loader->each_position_once(alias, [&](const leela::Batch& batch) {
        sample.batches.push_back(batch.slice(0, std::min(batch.size(), wanted - positions)));
        positions += sample.batches.back().size();
        return positions < wanted;
      });
    } catch (const leela::Interrupted&) {
      return;
    } catch (const Error& error) {
      cause = error.what();
    }
    if (positions == 0) {
      warn(fmt::format("the loader's output \"{}\" is not measured: {}", alias, cause));
      continue;
    }
    log(fmt::format("{} figures are means over {} positions", sample.label, positions));
    samples_.push_back(std::move(sample));
  }
}

std::optional<leela::Scores> HeldOut::measure(const leela::Run& run) {
  if (samples_.empty() || measured_step_ == run.step()) return std::nullopt;
  const double start = seconds_since_start();
  const leela::Evaluator evaluator(run.model(), losses_, run.state().parameters, run.device());
  for (Sample& sample : samples_) {
    const std::optional<leela::Scores> scores = score(evaluator, sample);
    if (!scores) return std::nullopt;
    Figures figures = {run.step(), *scores};
    log(fmt::format("step {}  {} {}", figures.step, sample.label, text_of(figures.scores)));
    if (sample.ends.size() == 2) sample.ends.pop_back();
    sample.ends.push_back(std::move(figures));
  }
  measured_step_ = run.step();
  const double now = seconds_since_start();
  due_at_ = now + std::max(20 * (now - start), std::clamp(now / 10, 10.0, 600.0));
  const Figures& last = samples_[0].ends.back();
  if (!least_ || last.scores.loss < least_->scores.loss) least_ = last;
  return last.scores;
}

std::optional<int64_t> HeldOut::better_step() const {
  constexpr double kNoise = 1.02;
  if (!least_ || !has_held_out_games()) return std::nullopt;
  const bool has_risen = samples_[0].ends.back().scores.loss > kNoise * least_->scores.loss;
  return has_risen ? std::optional(least_->step) : std::nullopt;
}

bool HeldOut::is_due() const { return seconds_since_start() >= due_at_; }

bool HeldOut::has_held_out_games() const {
  return !samples_.empty() && samples_[0].label.starts_with("held-out");
}

std::optional<leela::Scores> HeldOut::score(const leela::Run& run,
                                            const NamedTensors& parameters) const {
  return score(leela::Evaluator(run.model(), losses_, parameters, run.device()), samples_.at(0));
}

std::optional<leela::Scores> HeldOut::score(const leela::Evaluator& evaluator,
                                            const Sample& sample) const {
  leela::Scores scores;
  for (const leela::Batch& batch : sample.batches) {
    if (stop_) return std::nullopt;
    scores.merge(evaluator.score(batch));
  }
  return scores;
}

void HeldOut::add_to(Report& report) const {
  Json::Object outputs;
  for (const Sample& sample : samples_) {
    Json::Array list;
    for (const auto& [step, scores] : sample.ends) {
      report.text +=
          fmt::format("Step {:<{}}  {} {}\n", step, std::to_string(sample.ends.back().step).size(),
                      sample.label, text_of(scores));
      list.emplace_back(Json::Object{{"step", step},
                                     {"positions", scores.positions},
                                     {"loss", scores.loss},
                                     {"unweighted_losses", scores.terms},
                                     {"accuracies", scores.accuracies}});
    }
    outputs.push_back({sample.alias, std::move(list)});
  }
  if (!outputs.empty()) report.json.push_back({"measured", std::move(outputs)});
}

}  // namespace tabiya::app
