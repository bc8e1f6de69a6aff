#include "tabiya/leela/play/selfplay.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "tabiya/chess/ending.h"
#include "tabiya/chess/fen.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/play/background.h"
#include "tabiya/leela/play/engine_options.h"
#include "tabiya/leela/play/game_recorder.h"
#include "tabiya/leela/play/review.h"
#include "tabiya/leela/search/batched_search.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kMaxBookOpenings = 1'000'000;
/// The share of games that never resign, which shows how often a resignation would be wrong.
constexpr double kPlayedOutShare = 0.2;
constexpr double kMillion = 1e6;

double ratio(int64_t sum, int64_t count) {
  return static_cast<double>(sum) / static_cast<double>(count);
}

std::vector<Opening> chess960_openings() {
  std::vector<Opening> openings;
  std::string rank = "bbknnqrr";
  do {
    if ((rank.find('b') + rank.rfind('b')) % 2 == 0 || rank.find('k') < rank.find('r') ||
        rank.find('k') > rank.rfind('r')) {
      continue;
    }
    std::string fen = rank + "/pppppppp/8/8/8/8/PPPPPPPP/";
    for (const char piece : rank) fen += static_cast<char>(piece - 'a' + 'A');
    openings.push_back({chess::parse_fen(fen + " w KQkq - 0 1")});
  } while (std::ranges::next_permutation(rank).found);
  return openings;
}

}  // namespace

void SelfPlayTally::add(const Game& game, double resign_threshold) {
  ++games;
  plies += std::ssize(game);
  draws += game.front().result.q == 0 ? 1 : 0;
  bool may_call = true;
  for (const Record& record : game) {
    if (record.is_placeholder()) continue;
    ++positions;
    policy_kld += std::llround(kMillion * record.policy_kld);
    net_q += std::llround(kMillion * record.orig.q);
    net_q_squares += std::llround(kMillion * record.orig.q * record.orig.q);
    const std::optional<int> call = foreseen_score(record.best, resign_threshold);
    if (!call || &record == &game.back() || !std::exchange(may_call, false)) continue;
    ++played_out;
    wrong_calls += static_cast<float>(*call) == record.result.q ? 0 : 1;
  }
}

double SelfPlayTally::game_length() const { return ratio(plies, games); }
double SelfPlayTally::positions_per_game() const { return ratio(positions, games); }
double SelfPlayTally::draw_share() const { return ratio(draws, games); }
double SelfPlayTally::mean_policy_kld() const { return ratio(policy_kld, positions) / kMillion; }

double SelfPlayTally::value_spread() const {
  const double mean = ratio(net_q, positions) / kMillion;
  return std::sqrt(std::max(ratio(net_q_squares, positions) / kMillion - mean * mean, 0.0));
}

/// One thread's games.
class SelfPlay::Table {
 public:
  Table(const SelfPlay& owner, const Predictor& net, RandomKey key, int64_t seats)
      : owner_(owner),
        format_{net.model().input_format},
        key_(key),
        runner_(net, static_cast<int>(seats)) {
    // These are lc0's defaults for self-play.
    const SearchOptions options = {.cpuct = 1.2F,
                                   .cpuct_factor = 0,
                                   .fpu_reduction = 0,
                                   .policy_temperature = 1,
                                   .temperature = 1,
                                   .noise_epsilon = settings().reviews() ? 0 : 0.25F,
                                   .gumbel = settings().search == SelfPlaySearch::kGumbel,
                                   .gumbel_noise = true,
                                   .min_value_range = settings().min_value_range,
                                   .twofold_draws = false,
                                   .history_fill = HistoryFill::kNo,
                                   .tablebases = owner.tablebases_};
    if (settings().reviews()) reviewer_.emplace(options, settings().nodes, seats);
    for (; seats > 0; --seats) seats_.emplace_back(options, hash_mib_for(move_nodes()) << 20);
  }

  /// Plays until `next_number` gives no more, or until the stop.
  void play(const std::function<std::optional<int64_t>()>& next_number, const Callbacks& callbacks,
            const std::atomic<bool>& stop) {
    const auto hand_over = [&](Reviewer::PlayedGame& game) {
      callbacks.on_game(game.number, game.recorder.finish(game.outcome, format_));
    };
    while (true) {
      std::vector<Search*> searches;
      for (Seat& seat : seats_) {
        if (!seat.number) {
          seat.number = next_number();
          if (seat.number) begin(seat, key_.split(*seat.number));
        }
        if (!seat.number) continue;
        start_search(seat);
        searches.push_back(&seat.search);
      }
      const bool is_review_due = reviewer_ && (searches.empty() || reviewer_->has_enough());
      if (is_review_due && !reviewer_->run(runner_, stop, hand_over)) return;
      if (searches.empty() || !runner_.run(searches, {.stops_when_decided = false, .stop = &stop}))
        return;
      for (Seat& seat : seats_) {
        if (!seat.number) continue;
        const std::optional<GameRecorder::Outcome> outcome = move(seat);
        if (!outcome) continue;
        Reviewer::PlayedGame game = {*seat.number, seat.key,
                                     std::exchange(seat.game, chess::History()),
                                     std::exchange(seat.recorder, {}), *outcome};
        reviewer_ ? reviewer_->add(std::move(game)) : hand_over(game);
        seat.number.reset();
      }
    }
  }

 private:
  struct Seat {
    Seat(const SearchOptions& options, int64_t bytes) : search(options, bytes) {}

    Search search;
    std::optional<int64_t> number;
    RandomKey key{0};
    chess::History game;
    GameRecorder recorder;
    bool may_resign = false;
  };

  const SelfPlaySettings& settings() const { return owner_.settings_; }
  bool is_in_opening(const Seat& seat) const {
    return settings().book.empty() && seat.game.plies() < settings().opening_plies;
  }

  int64_t move_nodes() const { return settings().reviews() ? 1 : settings().nodes; }

  void start_search(Seat& seat) const {
    // Past its opening, a game that is to be reviewed keeps close to the moves that the net would
    // really play.
    constexpr int kVariedPlies = 10;
    constexpr float kLaterTemperature = 0.25F;
    if (reviewer_) {
      SearchOptions options = seat.search.options();
      options.temperature =
          seat.recorder.records().size() < kVariedPlies ? 1 / kReviewSoftening : kLaterTemperature;
      seat.search.set_options(std::move(options));
    }
    const int64_t nodes = is_in_opening(seat) ? 1 : move_nodes();
    const bool adds_root = seat.search.options().gumbel && nodes > 1;
    seat.search.start(seat.game, {.nodes = nodes + (adds_root ? 1 : 0),
                                  .reuses_tree = false,
                                  .key = seat.key.split(seat.game.plies())});
  }

  void begin(Seat& seat, RandomKey key) const {
    const std::vector<Opening> opening = owner_.draw_openings(1, key.split("opening"));
    seat.game = opening.empty() ? chess::History() : opening.front().game();
    seat.key = key;
    seat.may_resign = RandomStream(key.split("resign")).uniform() >= kPlayedOutShare;
  }

  /// Plays the searched move, and returns the outcome if that ends the game.
  std::optional<GameRecorder::Outcome> move(Seat& seat) const {
    const SearchResult search = seat.search.result(0);
    std::optional<int> foreseen;
    if (!is_in_opening(seat))
      foreseen =
          foreseen_score(seat.recorder.add(seat.game, search).best, settings().resign_threshold);
    seat.game.play(search.played_move().move);
    const std::optional<chess::Ending> ending = chess::ending_of(seat.game);
    if (seat.recorder.is_empty()) {
      if (ending) begin(seat, seat.key.split("again"));
      return std::nullopt;
    }
    if (ending) return {{ending->is_mate ? 1 : 0}};
    const chess::Position& position = seat.game.current();
    if (owner_.tablebases_ && position.rule50() == 0) {
      // The result is the opponent's, and halving it makes a draw of a win that comes too late.
      if (const std::optional<int> result = owner_.tablebases_->result(position))
        return {{-*result / 2, GameRecorder::kAdjudicated}};
    }
    if (foreseen && seat.may_resign) return {{*foreseen, GameRecorder::kAdjudicated}};
    if (seat.game.plies() >= kMaxGamePlies)
      return {{0, GameRecorder::kAdjudicated | GameRecorder::kTooLong}};
    return std::nullopt;
  }

  const SelfPlay& owner_;
  InputFormat format_;
  RandomKey key_;
  BatchedSearch runner_;
  std::deque<Seat> seats_;
  std::optional<Reviewer> reviewer_;
};

SelfPlay::SelfPlay(SelfPlaySettings settings, const std::function<void(const std::string&)>& notice)
    : settings_(std::move(settings)) {
  if (settings_.reviews() && settings_.resign_threshold > 0) {
    throw Error("--resign needs a search at every move, and a review has none",
                "remove it, or add --search gumbel");
  }
  if (settings_.chess960) openings_ = chess960_openings();
  if (!settings_.book.empty()) {
    BookOptions options = {.count = kMaxBookOpenings, .encoding = settings_.encoding};
    if (settings_.opening_plies > 0) options.plies = static_cast<int>(settings_.opening_plies);
    openings_ = read_book(settings_.book, options);
    const auto has_moves = [](const Opening& opening) { return !opening.moves.empty(); };
    if (options.plies && notice && std::ranges::none_of(openings_, has_moves))
      notice("--opening-plies has no effect, since the book has positions and no moves");
  }
  EngineOptions engine = {.syzygy_path = settings_.syzygy_paths};
  open_tablebases(engine, notice);
  tablebases_ = engine.search.tablebases;
  if (!tablebases_ && !settings_.syzygy_paths.empty())
    throw Error(settings_.syzygy_paths + ": has no Syzygy tables",
                "name the folder of .rtbw files");
}

std::vector<Opening> SelfPlay::draw_openings(int64_t count, RandomKey key) const {
  std::vector<Opening> drawn;
  for (RandomStream draws(key); !openings_.empty() && std::ssize(drawn) < count;)
    drawn.push_back(openings_[draws.below(openings_.size())]);
  return drawn;
}

void SelfPlay::play(const Predictor& net, RandomKey key, std::span<const int64_t> numbers,
                    const Callbacks& callbacks) const {
  // A CPU is as fast with batches of this size as with larger ones, and a kill then loses less.
  constexpr int64_t kCpuSeats = 16;
  constexpr int64_t kMaxMibPerThread = 1024;
  const int64_t games = std::ssize(numbers);
  if (games == 0) return;
  const bool is_cpu = net.device() == Device{};
  const int64_t full = is_cpu ? kCpuSeats : BatchedSearch::games_at_once(net.device());
  const int64_t threads = std::clamp<int64_t>(is_cpu ? games : 2 * games / full, 1, thread_count());
  const int64_t seats = std::min({full, (games + threads - 1) / threads,
                                  kMaxMibPerThread / hash_mib_for(settings_.nodes) + 1});
  std::atomic<size_t> begun = 0;
  const auto next_number = [&]() -> std::optional<int64_t> {
    const size_t index = begun++;
    return index < numbers.size() ? std::optional(numbers[index]) : std::nullopt;
  };
  run_in_background(
      static_cast<int>(threads),
      [&](const std::atomic<bool>& stop) {
        Table(*this, net, key, seats).play(next_number, callbacks, stop);
      },
      callbacks.goes_on);
}

}  // namespace tabiya::leela
