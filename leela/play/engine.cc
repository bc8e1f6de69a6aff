#include "tabiya/leela/play/engine.h"

#include <random>
#include <tuple>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/play/human.h"

namespace tabiya::leela {
namespace {

/// A CPU gains no speed from more, and larger batches weaken a short search.
constexpr int kCpuBatchSize = 8;
constexpr int kGpuBatchSize = 256;
/// One thread gathers a batch while the GPU evaluates the other's.
constexpr int kGpuThreads = 2;

RandomKey key_of(int64_t seed) { return RandomKey(seed != 0 ? seed : std::random_device()()); }

auto resources_of(const EngineOptions& options) {
  return std::tie(options.is_human, options.search, options.threads, options.batch_size,
                  options.hash_mib, options.cache_entries);
}

}  // namespace

LoadedNet load_player(const std::filesystem::path& path, bool needs_value) {
  LoadedNet loaded = load_net(path);
  const ModelSpec& model = loaded.net.model;
  if (!model.policy_heads.empty() && (!needs_value || !model.value_heads.empty())) return loaded;
  throw Error(path.string() + ": the net has no " +
                  (model.policy_heads.empty() ? "policy" : "value") + " head to play with",
              "use another net");
}

std::shared_ptr<const Predictor> predictor_for(const Net& net, const EngineOptions& options) {
  return std::make_shared<const Predictor>(
      net.model, net.parameters,
      PredictorOptions{.device = options.device, .precision = options.precision});
}

Engine::Engine(std::shared_ptr<const Predictor> predictor, const EngineOptions& options)
    : predictor_(std::move(predictor)),
      options_(options),
      seed_key_(key_of(options.seed)),
      game_key_(seed_key_.split(uint64_t{0})) {
  allocate();
}

void Engine::allocate() {
  const bool is_cpu = options_.device == Device{};
  // More threads than cores would only make the batches wait for one another.
  const int64_t threads = options_.threads > 0 ? std::min<int64_t>(options_.threads, usable_cores())
                          : is_cpu             ? usable_cores()
                                               : kGpuThreads;
  const int64_t batch_size = options_.batch_size > 0 ? options_.batch_size
                             : is_cpu                ? kCpuBatchSize
                                                     : kGpuBatchSize;
  const int64_t bytes = options_.hash_mib << 20;
  const int64_t cache_bytes =
      std::min(options_.cache_entries * EvaluationCache::kBytesPerEntry, bytes / 4);
  search_.emplace(options_.search, bytes - cache_bytes);
  ParallelSearch::Options parallel = {.cache_bytes = cache_bytes};
  // Human mode takes one leaf at a time, so that its level is the same on every machine.
  if (!options_.is_human) {
    parallel.threads = static_cast<int>(threads);
    parallel.batch_size = static_cast<int>(batch_size);
  }
  threads_.emplace(*predictor_, parallel);
}

void Engine::set_options(const EngineOptions& options) {
  const EngineOptions old = std::exchange(options_, options);
  if (options.seed != old.seed) game_key_ = (seed_key_ = key_of(options.seed)).split(games_);
  if (resources_of(options) != resources_of(old)) allocate();
}

void Engine::new_game() {
  search_->clear();
  threads_->clear_cache();
  time_ = {};
  game_key_ = seed_key_.split(++games_);
}

SearchResult Engine::search(const chess::History& game, const SearchLimits& limits,
                            const SearchControl& control, const OnProgress& on_progress) {
  const RandomKey key = game_key_.split(game.plies());
  std::optional<double> seconds = limits.seconds;
  if (limits.clock) {
    const double budget = time_.budget(game.current(), *limits.clock,
                                       static_cast<double>(options_.move_overhead_ms) / 1000);
    seconds = std::min(budget, seconds.value_or(budget));
  }
  if (options_.is_human) {
    const HumanSearch human = human_search(options_, game.current());
    search_->set_options(human.options);
    search_->start(game,
                   {.nodes = human.nodes, .moves = limits.moves, .reuses_tree = false, .key = key});
    return threads_->run(*search_, {.seconds = seconds, .smart_pruning_factor = 0}, control,
                         {static_cast<int>(options_.lines), on_progress});
  }
  const int64_t nodes = std::min(limits.nodes.value_or(kMaxSearchNodes),
                                 options_.nodes > 0 ? options_.nodes : kMaxSearchNodes);
  if (options_.search.gumbel && nodes == kMaxSearchNodes)
    throw Error("Gumbel root search needs a limit on the nodes", "set the option Nodes");
  // Whoever analyses, sets no limit, asks for a mate, or names moves with no clock running,
  // wants more than a move.
  const bool is_analysis = options_.is_analysing || options_.lines > 1;
  const bool wants_only_a_move = !limits.is_unlimited() && !limits.mate && !is_analysis &&
                                 (limits.moves.empty() || limits.clock.has_value());
  const StopRules rules = {.seconds = seconds,
                           .depth = limits.depth,
                           .mate = limits.mate,
                           .when_decided = wants_only_a_move,
                           .smart_pruning_factor = is_analysis ? 0 : options_.smart_pruning_factor};
  search_->start(game, {.nodes = nodes, .moves = limits.moves, .key = key});
  SearchResult result =
      threads_->run(*search_, rules, control, {static_cast<int>(options_.lines), on_progress});
  if (limits.clock && !control.is_pondering())
    time_.record(*rules.seconds, control.seconds_on_clock());
  return result;
}

}  // namespace tabiya::leela
