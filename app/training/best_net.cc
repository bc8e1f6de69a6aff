#include "tabiya/app/training/best_net.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/leela/netfile/weights_file.h"

namespace tabiya::app {

BestNet::BestNet(std::filesystem::path file, const leela::Config& config, const HeldOut& held_out,
                 const leela::Run& run)
    : file_(std::move(file)), has_only_initial_(run.step() == 0) {
  for (const leela::HeadLossSpec& loss : config.training.losses.heads) {
    if (loss.kind == leela::HeadLossSpec::Kind::kPolicy && key_.empty()) key_ = loss.key;
  }
  // At step 0, offer() gets the initial weights, and a file is that of an abandoned start.
  if (run.step() == 0) return;
  const auto load = [&](const std::filesystem::path& path) -> std::optional<leela::Net> {
    try {
      return leela::load_weights(path, config.model).net;
    } catch (const Error& error) {
      warn(std::string("the run is not compared with this net: ") + error.what());
      return std::nullopt;
    }
  };
  if (const auto net = load(config.training.initial_weights))
    initial_ = held_out.score(run, net->parameters);
  if (const auto net = load(file_)) {
    best_ = held_out.score(run, net->parameters);
    best_step_ = net->step;
    is_unmeasured_ = !best_;
  }
}

void BestNet::offer(const leela::Run& run, const leela::Scores& scores) {
  if (key_.empty() || is_unmeasured_) return;
  has_only_initial_ = run.step() == 0;
  if (has_only_initial_) initial_ = scores;
  const double loss = scores.terms.at(key_);
  if (!std::isfinite(loss) || (best_ && loss >= best_->terms.at(key_))) return;
  try {
    leela::save_weights(file_, {run.model(), run.state().parameters, run.step()});
    best_ = scores;
    best_step_ = run.step();
  } catch (const Error& error) {
    warn(std::string("the best net so far is not saved: ") + error.what());
  }
}

bool BestNet::add_to(Report& report) const {
  constexpr double kErrorsForInterval = 1.96;
  if (!best_ || key_.empty()) return false;
  const double after = best_->accuracies.at(key_);
  const double noise =
      kErrorsForInterval * std::sqrt(after * (1 - after) / static_cast<double>(best_->positions));
  Json::Object match = {{"after", after}, {"noise", noise}, {"positions", best_->positions}};
  std::string before;
  if (initial_) {
    before = fmt::format("{:.1f}% before, ", 100 * initial_->accuracies.at(key_));
    match.push_back({"before", initial_->accuracies.at(key_)});
  }
  const std::string text =
      has_only_initial_
          ? fmt::format(
                "Move match on {} held-out positions: {:.1f}% before (±{:.1f})\n"
                "No trained weights have been measured yet, so the best net is the first\n",
                best_->positions, 100 * after, 100 * noise)
          : fmt::format(
                "Move match on {} held-out positions: {}{:.1f}% after (each ±{:.1f})\n"
                "The best net is that of step {}{}\n",
                best_->positions, before, 100 * after, 100 * noise, best_step_,
                best_step_ == 0 ? ": no later one that was measured is better" : "");
  report.append({text, {{"move_match", match}, {"best_step", best_step_}}});
  return true;
}

}  // namespace tabiya::app
