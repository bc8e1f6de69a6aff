#include "tabiya/leela/loader/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "tabiya/chess/error.h"
#include "tabiya/leela/loader/extractor.h"
#include "tabiya/leela/loader/hold_out.h"
#include "tabiya/leela/loader/join.h"
#include "tabiya/leela/loader/sampler.h"
#include "tabiya/leela/loader/stop.h"
#include "tabiya/leela/loader/unpacker.h"
#include "tabiya/leela/loader/wiring.h"
#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::leela {
namespace {

constexpr std::chrono::milliseconds kSamplePeriod(100);

LoaderOptions completed(LoaderOptions options) {
  options.threads = std::max(options.threads, 1);
  if (!options.notice) options.notice = [](const std::string&) {};
  if (!options.warning) options.warning = [](const std::string&) {};
  if (!options.waiting) options.waiting = options.notice;
  return options;
}

/// A pool must read a game to learn whether a splitter assigns it to the pool by content. So that a
/// small share does not read a huge window, the pool looks at an even sample of it, chosen by name.
void thin_out(Feed& feed, int64_t& window) {
  constexpr double kMinCandidates = 8192;
  constexpr double kMinOwnGames = 200;
  constexpr uint64_t kThinningSalt = uint64_t{1} << 56;
  const double fraction = ContentShare::of(feed.shares).fraction();
  if (fraction == 1 || fraction == 0) return;
  int64_t games = 0;
  feed.catalog.each_source_backwards([&](uint32_t source) {
    games += std::ssize(feed.members(source));
    return window - games;
  });
  const double wanted = std::max(kMinCandidates, kMinOwnGames / fraction);
  // With powers of two, the sample of a folder that has grown is part of the earlier one.
  const uint64_t one_in =
      std::bit_floor(static_cast<uint64_t>(static_cast<double>(std::min(games, window)) / wanted));
  if (one_in < 2) return;
  feed.shares.push_back({.weights = {1, one_in - 1}, .salt = kThinningSalt, .takes_folders = true});
  window /= static_cast<int64_t>(one_in);
}

/// The daemon takes its count of new games from the config's first pool.
bool counts_new_games(const LoaderSpec& spec, size_t pool) {
  return std::ranges::none_of(stages_in_use(spec), [&](size_t stage) {
    return stage < pool && spec.stages[stage].is<PoolSpec>();
  });
}

}  // namespace

Graph::Graph(LoaderSpec spec, LoaderOptions options)
    : spec_(std::move(spec)),
      options_(completed(std::move(options))),
      workers_(options_.threads),
      memories_(spec_.stages.size()) {
  for (const StageSpec& stage : spec_.stages) meters_.push_back(empty_metrics_for(stage));
  for (const size_t stage : stages_in_use(spec_)) {
    if (spec_.stages[stage].is<RescorerSpec>()) open_tables(stage);
    if (const auto* provider = std::get_if<ProviderSpec>(&spec_.stages[stage].kind)) {
      const Catalog& catalog =
          catalogs_.try_emplace(stage, *provider, options_, workers_).first->second;
      count_sources(stage, 0, catalog.size());
    }
  }
}

void Graph::open_tables(size_t stage) {
  const StageSpec& spec = spec_.stages[stage];
  const auto& options = std::get<RescorerSpec>(spec.kind);
  const bool has_told = std::ranges::any_of(rescorers_, [&](const auto& other) {
    return other.second->options().syzygy_paths == options.syzygy_paths &&
           other.second->options().gaviota_paths == options.gaviota_paths;
  });
  try {
    rescorers_[stage] = std::make_shared<const Rescorer>(options, options_.notice, [this] {
      throw_if_stopped(options_);
      sample_if_due();  // A job takes a sample as a sign of life.
    });
  } catch (const chess::Error& error) {
    throw Error(spec.place + ": " + error.what());
  }
  if (has_told) return;
  const Rescorer& rescorer = *rescorers_[stage];
  for (const std::string& line : rescorer.tables_in_use()) options_.notice(line);
  for (const std::string& line : rescorer.missing_tables()) {
    options_.warning(fmt::format("{}: {}; going on without them", spec.place, line));
  }
}

Batcher& Graph::batcher(size_t stage) {
  const StageSpec& spec = spec_.stages[stage];
  return batchers_
      .try_emplace(stage, positions(spec.inputs.front().stage), std::get<BatcherSpec>(spec.kind),
                   memories_[stage], meters_[stage])
      .first->second;
}

GameSource& Graph::games(size_t stage) {
  if (!games_.contains(stage)) {
    games_.emplace(stage, make_games(stage));
    seed(stage, options_.seed);
  }
  return *games_.at(stage);
}

Graph::Origin Graph::origin(size_t unpacker) {
  GameSource& source = games(first_upstream<PoolSpec, ExtractorSpec>(spec_, unpacker));
  const std::vector<Route>& routes = source.reader().plan().routes;
  return {&source, static_cast<size_t>(std::ranges::find(routes, unpacker, &Route::unpacker) -
                                       routes.begin())};
}

/// Keys depend on no name but the pool's, so that renaming another stage changes no batch.
void Graph::seed(size_t stage, uint64_t seed) {
  const size_t source = first_upstream<PoolSpec, ExtractorSpec>(spec_, stage);
  const RandomKey key = RandomKey(seed).split("loader").split(spec_.stages[source].name);
  if (stage == source) return games_.at(stage)->seed(key);
  const auto samplers_before = std::ranges::count_if(spec_.stages_to(stage), [&](size_t other) {
    return other != stage && spec_.stages[other].is<SamplerSpec>();
  });
  memories_[stage].key = key.split("sampler").split(samplers_before);
}

bool Graph::is_kept_apart(const std::string& alias) {
  const auto [entry, is_new] = kept_apart_.try_emplace(alias);
  if (is_new) entry->second = leela::is_kept_apart(spec_, alias);
  return entry->second;
}

LedgerSide Graph::ledger_side(size_t stage) {
  if (options_.ledger == nullptr) return LedgerSide::kNeither;
  if (feeds(spec_, stage, "")) return LedgerSide::kTraining;
  const bool validates = std::ranges::any_of(spec_.outputs, [&](const auto& output) {
    return feeds(spec_, stage, output.first) && is_kept_apart(output.first);
  });
  return validates ? LedgerSide::kValidation : LedgerSide::kNeither;
}

GameReader::Plan Graph::plan_for(size_t stage) {
  GameReader::Plan plan = {.look_ahead = look_ahead_for(spec_, stage, options_.threads),
                           .input_format = spec_.input_format,
                           .share = ContentShare::of(shares_before(spec_, stage)),
                           .side = ledger_side(stage)};
  if (!spec_.teacher.empty() && feeds(spec_, stage, "")) {
    const uint32_t format = input_format_of_net(spec_.teacher);
    if (format != plan.input_format) plan.twin_format = format;
  }
  for (const size_t last : stages_behind(spec_, stage)) {
    const auto* unpacker = std::get_if<UnpackerSpec>(&spec_.stages[last].kind);
    if (unpacker == nullptr) continue;
    if (std::ranges::count(spec_.stages[stage].cache_inputs, last, &Port::stage) > 0) {
      plan.caching_route = plan.routes.size();
    }
    Route& route =
        plan.routes.emplace_back(Route{.picker = std::make_shared<Picker>(*unpacker),
                                       .unpacker = static_cast<uint32_t>(last),
                                       .uses_old_ply_counts = unpacker->uses_old_ply_counts});
    for (const size_t step : spec_.stages_to(last)) {
      if (spec_.stages[step].is<RescorerSpec>()) route.rescorers.push_back(rescorers_.at(step));
      if (spec_.stages[step].is<RescorerSpec, UnpackerSpec>())
        route.meters.push_back(&meters_[step]);
    }
  }
  if (const auto* pool = std::get_if<PoolSpec>(&spec_.stages[stage].kind)) {
    if (pool->hanse) plan.weights = pool->hanse->weights;
    plan.load = &meters_[stage].loads.at("chunk_loading");
  }
  return plan;
}

std::unique_ptr<GameSource> Graph::make_games(size_t stage) {
  GameSource::Parts parts = {.feed = {catalogs_.at(first_upstream<ProviderSpec>(spec_, stage)),
                                      shares_before(spec_, stage)},
                             .plan = plan_for(stage),
                             .meter = meters_[stage],
                             .workers = workers_,
                             .options = options_,
                             .tick = [this] { sample_if_due(); }};
  const auto* spec = std::get_if<PoolSpec>(&spec_.stages[stage].kind);
  if (spec == nullptr) {
    std::optional<Extractor::Backlog> backlog;
    if (const auto queue = dropping_queue_for(spec_, stage)) {
      const auto [owner, output] = queue->port;
      backlog = {queue->size, queue->counts_sources,
                 spec_.stages[owner].outputs[output].overflow == QueueSpec::Overflow::kKeepNewest,
                 &meters_[owner].queues[output]};
    }
    return std::make_unique<Extractor>(std::move(parts), backlog);
  }

  Pool::Options options = {.spec = *spec};
  if (spec_.outputs.contains("") && !feeds(spec_, stage, "") && !counts_new_games(spec_, stage))
    thin_out(parts.feed, options.spec.window);
  for (const size_t later : stages_behind(spec_, stage)) {
    const auto* sampler = std::get_if<SamplerSpec>(&spec_.stages[later].kind);
    if (sampler != nullptr) options.reservoirs += sampler->reservoir;
  }
  for (const Port offers : spec_.stages[stage].cache_inputs) {
    options.prefetch = std::get<UnpackerSpec>(spec_.stages[offers.stage].kind).prefetch.value();
  }
  auto pool = std::make_unique<Pool>(std::move(parts), options);
  pools_[stage] = pool.get();
  if (has_started_) pool->start();
  return pool;
}

PositionSource& Graph::positions(size_t stage) {
  if (positions_.contains(stage)) return *positions_.at(stage);
  const StageSpec& spec = spec_.stages[stage];
  std::unique_ptr<PositionSource> made;
  if (spec.is<UnpackerSpec>()) {
    const auto [source, route] = origin(stage);
    made = std::make_unique<Unpacker>(*source, route, memories_[stage], meters_[stage]);
  } else if (const auto* sampler = std::get_if<SamplerSpec>(&spec.kind)) {
    made = std::make_unique<Sampler>(positions(spec.inputs.front().stage), sampler->reservoir,
                                     memories_[stage], meters_[stage]);
    seed(stage, options_.seed);
  } else {
    std::vector<PositionSource*> inputs;
    inputs.reserve(spec.inputs.size());
    for (const Port input : spec.inputs) inputs.push_back(&positions(input.stage));
    made = std::make_unique<Join>(std::move(inputs), memories_[stage], meters_[stage]);
  }
  return *(positions_[stage] = std::move(made));
}

void Graph::start() {
  has_started_ = true;
  for (const auto& [stage, pool] : pools_) pool->start();
}

void Graph::poll() {
  for (auto& [provider, catalog] : catalogs_) {
    const uint32_t known = catalog.size();
    const FolderNews news = catalog.refresh();
    if (news.empty()) continue;
    count_sources(provider, known, catalog.size());
    for (const auto& [stage, source] : games_) {
      if (&source->feed().catalog == &catalog) source->update(news);
    }
  }
  sample_if_due();
}

bool Graph::has_news() const {
  return std::ranges::any_of(catalogs_, [](const auto& entry) { return entry.second.has_news(); });
}

std::vector<AnchorReply> Graph::control(const AnchorRequest& request) {
  for (const size_t stage : stages_in_use(spec_)) {
    if (spec_.stages[stage].is<PoolSpec>()) games(stage);
  }
  poll();
  return ask_pools(request);
}

std::vector<AnchorReply> Graph::ask_pools(const AnchorRequest& request) {
  std::vector<AnchorReply> replies;
  for (const auto& [stage, pool] : pools_) {
    replies.push_back(pool->control(request));
    replies.back().stage = spec_.stages[stage].name;
  }
  return replies;
}

const MetricsHistory& Graph::metrics() {
  poll();
  sample_metrics();
  return history_;
}

void Graph::count_sources(size_t provider, uint32_t first, uint32_t end) {
  const Catalog& catalog = catalogs_.at(provider);
  for (const size_t stage : stages_behind(spec_, provider)) {
    const StageSpec& spec = spec_.stages[stage];
    if (!spec.is<SourceLoaderSpec, SplitterSpec>()) continue;
    if (spec.is<SourceLoaderSpec>() && end > 0) {
      meters_[stage].last_chunk_key = sort_key(catalog.name(end - 1));
    }
    for (size_t output = 0; output < spec.outputs.size(); ++output) {
      std::vector<Share> shares = shares_before(spec_, stage);
      if (const auto* splitter = std::get_if<SplitterSpec>(&spec.kind)) {
        shares.push_back(
            {.weights = splitter->weights, .output = output, .by_content = splitter->by_content});
      }
      for (uint32_t source = first; source < end; ++source) {
        const std::string& name = catalog.name(source);
        if (is_tar(name) || !shared_members(name, 1, shares).empty()) {
          meters_[stage].queues[output].pass();
        }
      }
    }
  }
}

void Graph::sample_if_due() {
  if (Clock::now() - sampled_at_ >= kSamplePeriod) sample_metrics();
}

void Graph::sample_metrics() {
  const Clock::time_point now = Clock::now();
  const double seconds =
      std::chrono::duration<double>(now - std::exchange(sampled_at_, now)).count();
  for (auto& [provider, catalog] : catalogs_) {
    const Catalog::Tally tally = catalog.take_tally();
    meters_[provider].queues.front().pass(tally.files);
    meters_[provider].loads.at("load").load_seconds += tally.scan_seconds;
    const std::vector<size_t> readers = spec_.readers_of({provider, 0});
    if (readers.empty()) continue;
    StageMetrics& loader = meters_[readers.front()];
    loader.counts.at("skipped_files") += tally.skipped_files;
    loader.loads.at("load").load_seconds += tally.index_seconds;
  }
  for (const auto& [stage, source] : games_) source->measure();
  for (size_t stage = 0; stage < meters_.size(); ++stage) {
    const bool is_parallel = spec_.stages[stage].is<RescorerSpec, UnpackerSpec>();
    for (auto& [name, load] : meters_[stage].loads) {
      load.total_seconds =
          seconds * (is_parallel || name == "chunk_loading" ? options_.threads : 1);
    }
    // The other stages hand each item straight on.
    for (QueueMetric& queue : meters_[stage].queues) {
      if (queue.fullness.count == 0) queue.fullness.add(0);
    }
  }
  history_.add({seconds, meters_});
  for (StageMetrics& meter : meters_) meter.clear();
  if (options_.sampled) options_.sampled(history_);
}

}  // namespace tabiya::leela
