#include "tabiya/leela/recipes/personal_net.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/recipes/companions.h"
#include "tabiya/leela/recipes/comparison.h"
#include "tabiya/leela/recipes/human_fit.h"
#include "tabiya/leela/recipes/joined_net.h"
#include "tabiya/leela/recipes/preset.h"

namespace tabiya::leela {
namespace {

/// A blend with the base net takes back what training has overfitted, and little of what it has
/// learned.
double usual_trained_share(int64_t games) { return games < 250 ? 0.7 : 0.8; }

constexpr int64_t kRepertoireGames = 1000;

/// The run's own net, or a companion.
struct Member {
  TrainingSpec training;
  Net base;
  Net trained;
};
using Members = std::vector<Member>;

/// Blends each member with its base net, and joins them.
Net blend(std::span<const Member> members, double share) {
  std::vector<Net> nets;
  for (const Member& member : members) {
    for (auto& [path, tensor] : nets.emplace_back(member.trained).parameters)
      tensor = share * tensor + (1 - share) * member.base.parameters.at(path);
  }
  return joined_net(nets);
}

int64_t positions_in(const RecordedGames& games) {
  int64_t positions = 0;
  for (const RecordedGame& game : games) positions += std::ssize(game.plies);
  return positions;
}

class Finishing {
 public:
  Finishing(const Config& config, const DatedGames& games, const FinishingOptions& options,
            RunListener& listener)
      : config_(config),
        games_(games),
        options_(options),
        listener_(listener),
        base_(load_weights(config.training.initial_weights, config.model).net),
        held_out_(read_recorded_games(games.held_out_files(), games.count)),
        selection_(read_recorded_games(games.selection_files(), games.count)) {}

  PersonalNet finish(const Net& trained) const {
    Members members = with_companions(trained);
    listener_.notice(fmt::format("measuring the net on the newest {} game{}", held_out_.size(),
                                 held_out_.size() == 1 ? "" : "s"));
    const bool has_helped = trained.step > 0;
    double share = has_helped ? trained_share(std::span(members).first(1)) : 0;
    drop_harmful_companions(members, share);
    Net net = blend(members, share);
    const Predictor base = predictor(base_);
    std::vector<Decision> unseen = decisions(net, held_out_);
    PersonalReport report = {
        .base = config_.training.initial_weights,
        .best_step = trained.step,
        .measured_share = share,
        .nets = std::ssize(members),
        .games = games_.count,
        .held_out_games = std::ssize(held_out_),
        .phases = compare_by_phase(decisions_of(base, held_out_, options_.run.stop), unseen)};

    std::ranges::move(decisions(net, selection_), std::back_inserter(unseen));
    // The measurement is over, so from here on all the unseen games may choose.
    for (const double lower : {0.55, 0.3, 0.15}) {
      if (lower >= share) continue;
      Net closer = blend(members, lower);
      std::vector<Decision> others = decisions(closer, held_out_);
      std::ranges::move(decisions(closer, selection_), std::back_inserter(others));
      if (!(mean_loss(others) < mean_loss(unseen))) break;
      share = lower;
      net = std::move(closer);
      unseen = std::move(others);
    }
    report.trained_share = share;
    const HumanFit human = fit_human_level(unseen, predictor(net), base, options_.run.stop);
    report.temperature = human.temperature;
    report.nodes = human.nodes;
    report.error_ratio = human.error_ratio;
    report.is_too_weak = human.is_too_weak;

    if (has_helped) {
      for (Member& member : members) train_on_newest(member);
      Net further = blend(members, share);
      // It has seen these games, so only weights that have diverged can do worse on them.
      const auto check = std::span(held_out_).first(std::min<size_t>(held_out_.size(), 30));
      report.learned_held_out =
          mean_loss(decisions(further, check)) <= mean_loss(decisions(net, check));
      if (report.learned_held_out) net = std::move(further);
    }
    net.human_level = {static_cast<float>(human.temperature), human.nodes};
    report.repertoire = repertoire_of(recent_games(), base, predictor(net));
    return {std::move(net), std::move(report)};
  }

 private:
  Predictor predictor(const Net& net) const {
    return {
        net.model, net.parameters, {.device = options_.run.device, .precision = Precision::kAuto}};
  }

  std::vector<Decision> decisions(const Net& net, std::span<const RecordedGame> games) const {
    return decisions_of(predictor(net), games, options_.run.stop);
  }

  Members with_companions(const Net& trained) const {
    Members members = {{config_.training, base_, trained}};
    for (const std::filesystem::path& file : options_.companions) {
      if (!can_join(config_.model, std::ssize(members) + 1)) {
        throw Error(file.string() + ": cannot be joined with the run's other nets",
                    "move it out of that folder");
      }
      RunOptions options = options_.run;
      if (options.time_limit) *options.time_limit -= options_.start.elapsed();
      const Config config = companion_config(config_, file);
      const Net base = load_weights(file, config.model).net;
      members.push_back(
          {config.training, base, train_companion(config, base, trained.step, options, listener_)});
    }
    return members;
  }

  void drop_harmful_companions(Members& members, double share) const {
    if (members.size() == 1) return;
    const std::optional<PhaseResult> result =
        compare(decisions(blend(std::span(members).first(1), share), selection_),
                decisions(blend(members, share), selection_), kAllPlies);
    if (!result || result->loss.gain_low <= 0) return;
    listener_.notice("the companions make the net worse, and are left out");
    members.resize(1);
  }

  /// A few games are too noisy to choose on, so another share must be clearly better after the
  /// opening. A higher one must be so in late play, which is where training does harm.
  double trained_share(std::span<const Member> members) const {
    double best = usual_trained_share(games_.count);
    if (selection_.size() < 2) return best;
    std::vector<Decision> to_beat = decisions(blend(members, best), selection_);
    for (const double share : {1.0, 0.55}) {
      std::vector<Decision> other = decisions(blend(members, share), selection_);
      std::optional<PhaseResult> result =
          compare(to_beat, other, share > best ? kLatePlay : kAfterOpening);
      if (!result) result = compare(to_beat, other, kAllPlies);
      if (!result || !(result->loss.gain_high < 0)) continue;
      best = share;
      to_beat = std::move(other);
    }
    return best;
  }

  /// Returns the run's loader, with every output set up for training.
  LoaderSpec final_loader() const {
    LoaderSpec loader = config_.loader;
    const auto batcher = std::get<BatcherSpec>(loader.stage_before<BatcherSpec>("")->kind);
    for (const auto& [alias, port] : loader.outputs) {
      for (const size_t index : loader.stages_to(port.stage)) {
        auto& kind = loader.stages[index].kind;
        if (auto* own = std::get_if<BatcherSpec>(&kind)) *own = batcher;
        if (auto* pool = std::get_if<PoolSpec>(&kind)) pool->window = games_.count;
        // A reservoir that holds several passes would give some positions far more often.
        if (auto* sampler = std::get_if<SamplerSpec>(&kind); sampler != nullptr && !alias.empty()) {
          sampler->reservoir =
              positions_in(alias == kSelectionAlias ? selection_ : held_out_) / 4 + 1;
        }
      }
    }
    return loader;
  }

  /// Every third batch is from the older games, which would otherwise be forgotten. The run itself
  /// never learns the newest games, so that they can still measure it once it is extended.
  void train_on_newest(Member& member) const {
    Net& net = member.trained;
    constexpr double kPasses = 2;
    constexpr double kShareOfPeakRate = 0.6;
    const int64_t held_out = positions_in(held_out_);
    const int64_t positions = held_out + positions_in(selection_);
    const auto steps =
        static_cast<int64_t>(2 + std::min(1.5 * kPasses * static_cast<double>(positions) /
                                              static_cast<double>(config_.loader.batch_size()),
                                          kFinalTrainingShare * static_cast<double>(net.step)));
    listener_.notice(fmt::format(
        "teaching {} the newest games too, in {} more steps",
        std::filesystem::path(member.training.initial_weights).filename().string(), steps));

    TrainingSpec training = member.training;
    training.schedule = decay_schedule(kShareOfPeakRate * peak_of(training.schedule), steps);
    training.swa.reset();
    ModelSpec model = config_.model;
    model.compute_dtype = effective_dtype(model.compute_dtype, options_.run.device);
    Trainer trainer(model, training, {.parameters = net.parameters}, options_.run.device);
    Loader loader(final_loader(), {.seed = options_.run.seed + 1, .threads = thread_count()});
    for (int64_t step = 0, due = 0; step < steps; ++step) {
      if (options_.run.stop != nullptr && *options_.run.stop) throw Interrupted();
      const char* alias = "";
      if (step % 3 != 0) {
        due += held_out;
        alias = due > 0 ? kHeldOutAlias : kSelectionAlias;
        if (due > 0) due -= positions;
      }
      trainer.step(loader.stream(alias).next());
    }
    net.parameters = to_device(trainer.state().parameters, Device{});
  }

  RecordedGames recent_games() const {
    RecordedGames games = read_recorded_games(games_.training_files(), kRepertoireGames);
    for (const RecordedGames* more : {&selection_, &held_out_})
      games.insert(games.end(), more->begin(), more->end());
    return games;
  }

  const Config& config_;
  const DatedGames& games_;
  const FinishingOptions& options_;
  RunListener& listener_;
  Net base_;
  RecordedGames held_out_;
  RecordedGames selection_;
};

}  // namespace

PersonalNet finish_personal_net(const Config& config, const DatedGames& games, const Net& trained,
                                const FinishingOptions& options, RunListener& listener) {
  return Finishing(config, games, options, listener).finish(trained);
}

}  // namespace tabiya::leela
