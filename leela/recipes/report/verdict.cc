#include "tabiya/leela/recipes/report/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/leela/recipes/dated_games.h"
#include "tabiya/leela/recipes/preset.h"
#include "tabiya/leela/recipes/selfplay_folder.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::leela {
namespace {

/// A loss has changed if it has moved by more than this factor.
constexpr double kNoise = 1.02;

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

/// The last value of a tag, with its 95% interval.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;
};

const Series* series_of(const RunFacts& facts, const std::string& tag) {
  for (const Curve& curve : facts.curves) {
    if (curve.tags.contains(tag)) return &curve.tags.at(tag);
  }
  return nullptr;
}

std::optional<Estimate> estimate_of(const RunFacts& facts, const std::string& tag) {
  const Series* value = series_of(facts, tag);
  const Series* low = series_of(facts, tag + "_low");
  const Series* high = series_of(facts, tag + "_high");
  if (value == nullptr || low == nullptr || high == nullptr) return std::nullopt;
  return Estimate{value->last(), low->last(), high->last()};
}

/// The curve by which the run is judged, with its loss and its policy's accuracy.
struct MainCurve {
  const Curve* curve = nullptr;
  const Series* loss = nullptr;
  const Series* accuracy = nullptr;

  std::string loss_name() const {
    return curve->is_training ? "training loss" : curve->label + " loss";
  }
};

/// Held-out games count most, and training batches least.
MainCurve main_curve(const RunFacts& facts) {
  const auto rank = [](const Curve& curve) {
    return curve.is_training ? 0 : !curve.is_held_out ? 1 : curve.label != "held-out" ? 2 : 3;
  };
  MainCurve best;
  for (const Curve& curve : facts.curves) {
    const Series* loss = curve.find(curve.tags.contains("loss") ? "loss" : "Policy Loss");
    if (loss != nullptr && (best.curve == nullptr || rank(curve) > rank(*best.curve)))
      best = {&curve, loss, curve.find("accuracies/policy/")};
  }
  return best;
}

const PhaseResult* whole_games(const RunFacts& facts) {
  if (!facts.personal) return nullptr;
  const std::vector<PhaseResult>& phases = facts.personal->phases;
  const auto all = std::ranges::find(phases, "all", &PhaseResult::name);
  return all == phases.end() ? nullptr : &*all;
}

void judge_personal(const PhaseResult& all, bool is_base_net, Verdict& verdict) {
  const PairedMeans& match = all.move_match;
  verdict.text = fmt::format(
      "The net picks the move that was played in {} of {} held-out positions, against {} before "
      "training. {}",
      percent(match.after), grouped(all.positions), percent(match.before),
      is_base_net           ? "Training has not helped, so it has the base net's weights."
      : match.gain_low > 0  ? "The gain is too large to be chance."
      : match.gain_high < 0 ? "That is worse than the base net."
                            : "The difference may be chance; more games would tell.");
  verdict.is_warning = match.gain_low <= 0;
  verdict.figures.push_back({"Move match", percent(match.after), "from " + percent(match.before)});
  verdict.figures.push_back(
      {"Gain in points", fmt::format("{:+.1f}", 100 * (match.after - match.before)),
       fmt::format("{:+.1f} to {:+.1f} (95%)", 100 * match.gain_low, 100 * match.gain_high)});
}

void judge_selfplay(const Estimate& elo, Verdict& verdict) {
  verdict.text = fmt::format(
      "After the last round, the net is rated {:+.0f} Elo against the first one, with no search "
      "(95% interval: {:+.0f} to {:+.0f}). {}",
      elo.value, elo.low, elo.high,
      elo.low > 0    ? "It has become stronger."
      : elo.high < 0 ? "It has become weaker."
                     : "The difference may be chance; more rounds would tell.");
  verdict.is_warning = elo.low <= 0;
}

void judge_loss(const MainCurve& main, Verdict& verdict) {
  const Series& loss = *main.loss;
  if (loss.steps.size() == 1) {
    verdict.text = fmt::format("The {} is {:.3f} at step {}. It has been measured only once.",
                               main.loss_name(), loss.last(), grouped(loss.steps[0]));
    return;
  }
  const bool has_fallen = loss.last() < loss.first();
  verdict.text = fmt::format("The {} {} from {:.3f} to {:.3f}", main.loss_name(),
                             has_fallen ? "fell" : "went", loss.first(), loss.last());
  if (main.curve->is_training) {
    verdict.text +=
        ". No other games were measured, so that does not show how well the net generalizes.";
    return;
  }
  if (main.accuracy != nullptr) {
    verdict.text += fmt::format(
        ", and the net now picks the target move in {} of positions, against {} at the start",
        percent(main.accuracy->last()), percent(main.accuracy->first()));
  }
  verdict.text += '.';
  const auto lowest = std::ranges::min_element(loss.values);
  const int64_t lowest_step = loss.steps[lowest - loss.values.begin()];
  verdict.is_warning = !has_fallen || loss.last() > kNoise * *lowest;
  if (lowest == loss.values.begin()) {
    verdict.text += " Training has not lowered the loss.";
  } else if (verdict.is_warning) {
    verdict.text += fmt::format(
        " The loss was lower at step {} ({:.3f}), so the net needs more games rather than more "
        "steps.",
        grouped(lowest_step), *lowest);
  }
}

void add_figures(const RunFacts& facts, const MainCurve& main, Verdict& verdict) {
  std::vector<Verdict::Figure>& figures = verdict.figures;
  for (const auto& [tag, label] : {std::pair("selfplay/elo", "Elo against the first net"),
                                   std::pair("elo", "Elo in matches")}) {
    if (const auto elo = estimate_of(facts, tag)) {
      figures.push_back({label, fmt::format("{:+.0f}", elo->value),
                         fmt::format("{:+.0f} to {:+.0f} (95%)", elo->low, elo->high)});
    }
  }
  if (const auto rating = estimate_of(facts, "rating")) {
    figures.push_back({"Puzzle rating", fmt::format("{:.0f}", rating->value),
                       fmt::format("{:.0f} to {:.0f} (95%)", rating->low, rating->high)});
  }
  if (const Series* draws = series_of(facts, "selfplay/draw_share")) {
    figures.push_back(
        {"Draws in self-play", percent(draws->last()), "from " + percent(draws->first())});
  } else if (main.curve != nullptr && whole_games(facts) == nullptr) {
    // Self-play's games change, and a personal run does not deliver the net of its last step.
    figures.push_back({main.loss_name(), fmt::format("{:.3f}", main.loss->last()),
                       fmt::format("from {:.3f}", main.loss->first())});
    if (main.accuracy != nullptr && !main.curve->is_training) {
      figures.push_back({"Policy accuracy", percent(main.accuracy->last()),
                         "from " + percent(main.accuracy->first())});
    }
  }
  const LoaderSpec& loader = facts.run.config.loader;
  figures.push_back(
      {"Steps", grouped(facts.step),
       loader.stages.empty() ? "" : grouped(loader.batch_size()) + " positions each"});
  if (const Series* speed = series_of(facts, "positions_per_s")) {
    std::vector<double> values = speed->values;
    std::ranges::sort(values);
    figures.push_back(
        {"Positions a second", grouped(std::llround(values[values.size() / 2])), "median"});
  }
}

/// The arguments that go on with the run, if that can be told from its files.
std::optional<std::string> train_arguments(const RunFacts& facts) {
  const StoredRun& run = facts.run;
  if (!run.is_preset) {
    if (run.path == run.folder) return std::nullopt;
    return "train --config " + shell_word(run.path);
  }
  const Config& config = run.config;
  if (has_selfplay_run(run.folder)) {
    return fmt::format("train --from {} --selfplay --out {} --time 1h",
                       shell_word(config.training.initial_weights), shell_word(run.folder));
  }
  const StageSpec* files =
      config.loader.stages.empty() ? nullptr : config.loader.stage_before<ProviderSpec>("");
  const bool is_known =
      config.name == kFineTuning || std::ranges::count(preset_names(), config.name) > 0;
  if (files == nullptr || !is_known) return std::nullopt;
  return fmt::format(
      "train {} --data {} --out {}",
      config.name == kFineTuning ? "--from " + shell_word(config.training.initial_weights)
                                 : "--preset " + shell_word(config.name),
      shell_word(std::get<ProviderSpec>(files->kind).directory), shell_word(run.folder));
}

}  // namespace

std::string grouped(int64_t count) {
  std::string text = std::to_string(count);
  for (int64_t at = std::ssize(text) - 3; at > (count < 0 ? 1 : 0); at -= 3) text.insert(at, ",");
  return text;
}

Verdict verdict_of(const RunFacts& facts) {
  Verdict verdict;
  const std::string program = program_word(/*from_any_folder=*/true) + ' ';
  const std::optional<int64_t> end = end_of(facts.run.config.training.schedule);
  const bool is_trained = end && facts.step >= *end;
  const bool awaits_blend = is_trained && facts.run.is_preset && !facts.personal &&
                            !facts.has_diverged && DatedGames::of(facts.run.config.loader);
  const bool is_finished = is_trained && !awaits_blend;
  verdict.status =
      fmt::format("{} step {}{}",
                  facts.is_live ? "Training, at"
                  : is_finished ? "Finished at"
                                : "At",
                  grouped(facts.step), end && !is_trained ? " of " + grouped(*end) : "");
  const MainCurve main = main_curve(facts);
  if (facts.has_diverged) {
    verdict.text =
        "The weights have diverged, and were not exported. The learning rate is probably too high.";
    verdict.is_warning = true;
    if (facts.run.is_preset || facts.run.path != facts.run.folder) {
      verdict.commands.push_back(
          {"Find a learning rate that works", program + "tune-lr --config " +
                                                  shell_word(facts.run.config.source) +
                                                  " --start-lr 1e-5 --num-steps 700"});
    }
  } else if (const PhaseResult* all = whole_games(facts)) {
    judge_personal(*all, facts.personal->trained_share == 0, verdict);
  } else if (const auto elo = estimate_of(facts, "selfplay/elo")) {
    judge_selfplay(*elo, verdict);
  } else if (main.curve != nullptr) {
    judge_loss(main, verdict);
  } else {
    verdict.text = "The run has recorded no loss, so there is nothing to judge it by.";
  }
  if (awaits_blend) verdict.text += " The net is yet to be blended with its base and measured.";
  add_figures(facts, main, verdict);

  if (facts.has_net)
    verdict.commands.push_back({"Play the net", program + "play " + shell_word(facts.run.path)});
  const std::optional<std::string> train = train_arguments(facts);
  if (train && !facts.is_live && !is_finished && !facts.has_diverged) {
    verdict.commands.insert(end ? verdict.commands.begin() : verdict.commands.end(),
                            {end ? "Finish the run" : "Train further", program + *train});
  }
  return verdict;
}

std::string comparison_of(const std::vector<RunFacts>& runs,
                          const std::vector<std::string>& names) {
  std::vector<std::pair<double, size_t>> ratings;
  std::vector<std::pair<double, size_t>> losses;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (const auto rating = estimate_of(runs[i], "rating")) ratings.emplace_back(-rating->value, i);
    const MainCurve main = main_curve(runs[i]);
    if (main.curve != nullptr && main.loss_name() == "held-out loss")
      losses.emplace_back(main.loss->last(), i);
  }
  std::ranges::sort(ratings);
  std::ranges::sort(losses);
  if (ratings.size() == runs.size()) {
    const Estimate best = estimate_of(runs[ratings[0].second], "rating").value_or(Estimate());
    const Estimate next = estimate_of(runs[ratings[1].second], "rating").value_or(Estimate());
    const bool is_clear =
        best.value - next.value > std::hypot(best.value - best.low, next.high - next.value);
    return fmt::format("{} has the highest puzzle rating, {:.0f}, against {:.0f} for {}.{}",
                       names[ratings[0].second], best.value, next.value, names[ratings[1].second],
                       is_clear ? "" : " The difference may be chance; a match would tell.");
  }
  if (losses.size() < runs.size())
    return "These runs share no puzzle rating or held-out loss, so only a match can rank their "
           "nets.";
  return fmt::format(
      "{} has the lowest held-out loss, {:.3f}, against {:.3f} for {}. Losses compare only on the "
      "same games and targets, and a match tells which net is stronger.",
      names[losses[0].second], losses[0].first, losses[1].first, names[losses[1].second]);
}

}  // namespace tabiya::leela
