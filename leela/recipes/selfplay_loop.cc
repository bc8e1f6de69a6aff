#include "tabiya/leela/recipes/selfplay_loop.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tabiya/leela/play/match.h"
#include "tabiya/leela/run/metrics/metric_log.h"
#include "tabiya/leela/run/run_setup.h"
#include "tabiya/leela/util/folders.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMetricName = "selfplay";
/// The window holds all games until there are this many rounds: 50,000 positions on a small CPU.
constexpr int64_t kBaseWindowRounds = 6;
/// The last match, and that of a new reference, are this many times as long as a round's.
constexpr int64_t kLongMatch = 5;
/// With a higher score against the reference, the new net takes its place.
constexpr double kMaxReferenceScore = 0.9;

/// Every round opens the data and resumes the run. Only the first shows the notices of that, and no
/// warning is shown twice.
class RoundListener final : public RunListener {
 public:
  explicit RoundListener(RunListener& listener) : listener_(listener) {}

  void notice(const std::string& message) override {
    if (shows_notices) listener_.notice(message);
  }
  void warning(const std::string& message) override {
    if (warnings_.insert(message).second) listener_.warning(message);
  }
  void step(const StepEvent& event) override { listener_.step(event); }
  void measured(const std::string& metric, int64_t step, const Scalars& values) override {
    listener_.measured(metric, step, values);
  }

  bool shows_notices = true;

 private:
  RunListener& listener_;
  std::set<std::string> warnings_;
};

class Loop {
 public:
  Loop(SelfPlayFolder& folder, const SelfPlayGoal& goal, RunOptions options, const RankJob& job,
       SelfPlayListener& listener)
      : folder_(folder), goal_(goal), options_(std::move(options)), job_(job), listener_(listener) {
    options_.seed = state_.seed;
    options_.publishes = true;  // A stop in mid-round then exports no net.
  }

  SelfPlayResult run() {
    maker_.prepare(state_.settings);
    folder_.begin(listener_);
    const fs::path metrics = config_.metrics.folder.empty() ? folder_.path() / "checkpoints/metrics"
                                                            : fs::path(config_.metrics.folder);
    MetricLog log(metrics / kMetricName);
    log.cut_after(state_.last().step,
                  unused_subfolder(folder_.path() / "checkpoints/trash/metrics") / kMetricName);
    while (number() <= goal_.rounds.value_or(number()) && !is_stopped() && seconds_left() > 0) {
      SelfPlayRound round = state_.last();
      if (!play(round) || !train(round) || !measure(round)) break;
      // A record that the state does not cover is cut at the next start, so it is written first.
      log.append(round.step, round.scalars());
      folder_.add(round);
      listener_.round_ended(state_);
      warn_of_trouble();
    }
    return finish();
  }

 private:
  int64_t number() const { return std::ssize(state_.rounds) + 1; }
  bool is_stopped() const { return options_.stop != nullptr && *options_.stop; }
  /// It leaves time for the last matches.
  double seconds_left() const {
    return goal_.seconds.value_or(GameOrder().seconds) - watch_.elapsed().count() -
           seconds_per_match_game_ * static_cast<double>(kLongMatch * match_games()) -
           seconds_per_visit_ * visits_per_search_game() *
               static_cast<double>(search_match_games());
  }
  int64_t search_match_nodes() const { return std::max<int64_t>(state_.settings.nodes, 32); }
  double visits_per_search_game() const {
    const double plies = state_.rounds.empty() ? kTypicalPlies : state_.last().games.game_length();
    return plies * static_cast<double>(search_match_nodes());
  }
  /// The match with a search takes at most a tenth of the visits that this call's games took.
  int64_t search_match_games() const {
    constexpr double kMinPairs = 20;
    constexpr double kMaxPairs = 500;
    const double pairs = new_visits_ / 20 / visits_per_search_game();
    return pairs < kMinPairs ? 0 : 2 * static_cast<int64_t>(std::min(pairs, kMaxPairs));
  }
  /// A round's match has 200 games, or fewer if they would take a twentieth of its time.
  int64_t match_games() const {
    return 2 * std::clamp<int64_t>(positions_per_round() / 80, 2, 100);
  }
  int64_t positions_per_round() const {
    const auto trained = config_.training.steps_per_epoch * config_.loader.batch_size();
    return std::llround(
        std::ceil(static_cast<double>(trained) / double{config_.training.max_uses_per_position}));
  }

  /// The games are ordered by the mean length of earlier ones, and more follow if they fall short.
  bool play(SelfPlayRound& round) {
    constexpr double kMargin = 1.1;
    constexpr int64_t kMinGames = 2;
    const int64_t wanted =
        positions_per_round() - std::min(round.surplus, positions_per_round() / 2);
    double length = round.games.games > 0 ? round.games.positions_per_game() : kTypicalPlies;
    const Stopwatch watch;
    order_ = folder_.order_for(number());
    for (round.games = {}; round.games.positions < wanted;
         length = round.games.positions_per_game()) {
      const auto missing = static_cast<double>(wanted - round.games.positions);
      order_.first = order_.end;
      order_.end +=
          std::max<int64_t>(std::llround(kMargin * missing / length), kMinGames * job_.ranks());
      order_.seconds = seconds_left();
      if (!maker_.make(order_, round.games)) return false;
    }
    const auto visits = static_cast<double>(round.games.positions * state_.settings.nodes);
    seconds_per_visit_ = watch.elapsed().count() / visits;
    new_visits_ += visits;
    round.surplus = round.games.positions - wanted;
    folder_.retire_games_before(window_start(round));
    return true;
  }

  int64_t window_start(const SelfPlayRound& round) const {
    // A review's targets are steps from the policy that played, so old ones would pull the net
    // back.
    if (state_.settings.reviews()) return number() - 1;
    const StageSpec* pool = config_.loader.stage_before<PoolSpec>("");
    return state_.window_start(round.games, kBaseWindowRounds * positions_per_round(),
                               pool != nullptr ? std::get<PoolSpec>(pool->kind).window : INT64_MAX);
  }

  bool train(SelfPlayRound& round) try {
    RunOptions options = options_;
    const RunData data(
        config_, options, std::nullopt,
        {.stop = options.stop, .sampled = std::bind_front(&SelfPlayListener::sampled, &listener_)},
        job_, round_listener_);
    if (goal_.seconds) options.time_limit = std::chrono::duration<double>(seconds_left());
    Run run(config_, options, data.source(), round_listener_);
    listener_.training(run);
    // The epoch may have ended before a stop, and then at most its export is pending. After a
    // damaged checkpoint, an earlier epoch has to be trained again first.
    const auto is_trained = [&] { return run.step() > round.step && run.step_in_epoch() == 0; };
    if (is_trained()) run.train(MoreSteps{0});
    while (!is_trained() && !run.train(FinishEpoch{}).stopped) {
    }
    listener_.measuring();
    round_listener_.shows_notices = false;
    if (!is_trained()) return false;
    round.step = run.step();
    // The export gate may have held the net back, and then the previous one plays again.
    if (std::error_code ignored; fs::exists(folder_.net_of(round.step), ignored))
      round.net_step = round.step;
    return true;
  } catch (const Interrupted&) {
    return false;
  }

  /// Plays a round's net against an earlier round's. It gives nothing after a stop.
  std::optional<MatchScore> match(const SelfPlayRound& round, int64_t opponent, int64_t nodes,
                                  int64_t games, const char* purpose) {
    if (job_.group != nullptr) job_.group->excuse();
    const ContestantDefaults defaults = {
        .nodes = nodes, .device = options_.device, .precision = state_.settings.precision};
    const auto player = [&](int64_t step) {
      return Contestant::load(folder_.net_of(step), {}, defaults);
    };
    const RandomKey key = RandomKey(state_.seed).split(purpose).split(round.step);
    const MatchScore score =
        play_match(player(round.net_step), player(state_.round(opponent).net_step),
                   {.games = games,
                    .book = maker_.prepare(state_.settings).draw_openings(games / 2, key),
                    .seed = key.bits(),
                    .stop = options_.stop});
    return score.games() == games ? std::optional(score) : std::nullopt;
  }

  std::optional<MatchScore> policy_match(const SelfPlayRound& round, int64_t games,
                                         const char* purpose) {
    const Stopwatch watch;
    const std::optional<MatchScore> score = match(round, round.reference, 1, games, purpose);
    seconds_per_match_game_ = watch.elapsed().count() / static_cast<double>(games);
    return score;
  }

  /// A policy can gain while the net loses with a search, so the policy's Elo is not enough.
  std::optional<Elo> search_elo() {
    const int64_t games = search_match_games();
    if (games == 0 || state_.rounds.empty() || is_stopped()) return std::nullopt;
    listener_.notice(fmt::format("playing the first net in {} games with a search", games));
    const std::optional<MatchScore> score =
        match(state_.last(), 0, search_match_nodes(), games, "search");
    if (!score) return std::nullopt;
    const Elo elo = Elo().plus(*score);
    if (elo.high < 0) {
      listener_.warning(
          "with a search, the net plays worse than the first net\n"
          "  fix: use it without a search, or keep the first net");
    }
    return elo;
  }

  bool measure(SelfPlayRound& round) {
    std::optional<MatchScore> score = policy_match(round, match_games(), "round");
    const bool becomes_reference = score && score->share() > kMaxReferenceScore;
    // All later figures rest on this one, which must not be the lucky match that chose it.
    if (becomes_reference) score = policy_match(round, kLongMatch * match_games(), "reference");
    if (!score) return false;
    round.elo = state_.round(round.reference).elo.plus(*score);
    if (becomes_reference) round.reference = number();
    return true;
  }

  void warn_of_trouble() {
    const bool has_collapsed = state_.has_collapsed();
    if (!std::exchange(told_of_collapse_, has_collapsed) && has_collapsed) {
      listener_.warning(
          "play has collapsed into draws, and the net finds all positions alike, so it learns "
          "little\n"
          "  fix: start from a trained net, or from a --book of positions that one side can win");
    }
    const int64_t stalled = state_.stalled_rounds();
    if (stalled == 0 || has_collapsed || number() < quiet_until_) return;
    quiet_until_ = number() + stalled;
    listener_.warning(fmt::format(
        "the net has not gained in the last {} rounds\n"
        "  fix: repeat the command with --nodes {}, or lower the learning rate in {}",
        stalled, std::min(2 * state_.settings.nodes, kMaxSelfPlayNodes), config_.source));
  }

  SelfPlayResult finish() {
    const SelfPlayRound last = state_.last();
    std::optional<MatchScore> score;
    if (!is_stopped() && last.reference < std::ssize(state_.rounds))
      score = policy_match(last, kLongMatch * match_games(), "end");
    const std::optional<Elo> with_search = search_elo();
    return {is_stopped(), score ? state_.round(last.reference).elo.plus(*score) : last.elo,
            with_search, search_match_nodes(), goal_.rounds && number() > *goal_.rounds};
  }

  SelfPlayFolder& folder_;
  const SelfPlayState& state_ = folder_.state;
  const Config& config_ = folder_.config();
  SelfPlayGoal goal_;
  RunOptions options_;
  RankJob job_;
  SelfPlayListener& listener_;
  RoundListener round_listener_{listener_};
  GameOrder order_;
  GameMaker maker_{{options_.device, job_, options_.stop,
                    [this](int64_t games, int64_t /*positions*/) {
                      listener_.playing(number(),
                                        std::min(order_.first + games * job_.ranks(), order_.end),
                                        order_.end);
                    }},
                   listener_};
  Stopwatch watch_;
  double seconds_per_match_game_ = 0;
  double seconds_per_visit_ = 0;
  double new_visits_ = 0;
  bool told_of_collapse_ = false;
  int64_t quiet_until_ = 0;
};

}  // namespace

SelfPlayResult run_selfplay(SelfPlayFolder& folder, const SelfPlayGoal& goal,
                            const RunOptions& options, const RankJob& job,
                            SelfPlayListener& listener) {
  return Loop(folder, goal, options, job, listener).run();
}

}  // namespace tabiya::leela
