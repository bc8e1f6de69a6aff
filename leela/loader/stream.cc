#include "tabiya/leela/loader/stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <set>
#include <utility>

#include "tabiya/leela/loader/batcher.h"
#include "tabiya/leela/loader/sampler.h"
#include "tabiya/leela/loader/unpacker.h"

namespace tabiya::leela {
namespace {

constexpr uint32_t kNoSource = std::numeric_limits<uint32_t>::max();

void each_game_id(StreamState& state, FunctionRef<void(GameId&)> visit) {
  for (PoolState::Entry& entry : state.pool.games) visit(entry.game);
  for (StageMemory& stage : state.stages) {
    for (Position& position : stage.positions) visit(position.id.game);
  }
}

/// Turns the catalog's ids into the state's own.
void name_sources(StreamState& state, const Catalog& catalog) {
  std::vector<uint32_t> numbers(catalog.size(), kNoSource);
  each_game_id(state, [&](GameId& game) {
    uint32_t& number = numbers[game.source];
    if (number == kNoSource) {
      number = static_cast<uint32_t>(state.sources.size());
      state.sources.push_back(catalog.name(game.source));
    }
    game.source = number;
  });
}

/// The reverse. It drops positions whose source is gone, and returns the number of their games.
int64_t find_sources(StreamState& state, const Catalog& catalog) {
  std::vector<uint32_t> numbers;
  numbers.reserve(state.sources.size());
  for (const std::string& name : state.sources) {
    numbers.push_back(catalog.find(name).value_or(kNoSource));
  }
  std::set<GameId> lost;
  for (StageMemory& stage : state.stages) {
    std::erase_if(stage.positions, [&](const Position& position) {
      if (numbers[position.id.game.source] != kNoSource) return false;
      lost.insert(position.id.game);
      return true;
    });
  }
  each_game_id(state, [&](GameId& game) { game.source = numbers[game.source]; });
  return std::ssize(lost);
}

}  // namespace

struct Stream::Stages {
  Stages(const Catalog& catalog, Window& window, const Chain& chain, const LoaderOptions& options,
         uint64_t stream_seed)
      : seed(stream_seed),
        key(RandomKey(seed).split("loader").split(chain.pool_name)),
        memories(chain.reservoirs.size() + 2),
        pool(catalog, window, chain, key.split("pool"), options),
        unpacker(pool, catalog, chain.rate, key.split("unpacker"), memories.front()),
        batcher(add_samplers(chain), chain.batch_size, memories.back()) {}

  PositionSource& add_samplers(const Chain& chain) {
    PositionSource* last = &unpacker;
    for (size_t i = 0; i < chain.reservoirs.size(); ++i) {
      last = &samplers.emplace_back(*last, chain.reservoirs[i], key.split("sampler").split(i),
                                    memories[i + 1]);
    }
    return *last;
  }

  uint64_t seed;
  RandomKey key;
  std::vector<StageMemory> memories;  ///< The unpacker's, each sampler's, and the batcher's.
  Pool pool;
  Unpacker unpacker;
  std::deque<Sampler> samplers;
  Batcher batcher;
};

Stream::Stream(Catalog& catalog, Chain chain, const LoaderOptions& options)
    : catalog_(catalog),
      chain_(std::move(chain)),
      options_(options),
      window_(catalog, chain_, options),
      stages_(std::make_unique<Stages>(catalog, window_, chain_, options, options.seed)) {}

Stream::~Stream() = default;

Batch Stream::next() {
  if (lacks_records_) read_held_games();
  return stages_->batcher.next();
}

std::string Stream::state() const {
  StreamState state = {
      .seed = stages_->seed, .pool = stages_->pool.state(), .stages = stages_->memories};
  name_sources(state, catalog_);
  return serialize_state(state);
}

bool Stream::restore(const std::string& bytes) {
  std::optional<StreamState> state = parse_state(bytes);
  if (!state || state->stages.size() != stages_->memories.size()) return false;
  for (size_t i = 0; i < chain_.reservoirs.size(); ++i) {
    std::vector<Position>& slots = state->stages[i + 1].positions;
    if (std::ssize(slots) > chain_.reservoirs[i]) slots.resize(chain_.reservoirs[i]);
  }
  const int64_t lost = find_sources(*state, catalog_);
  if (std::ranges::none_of(state->pool.games, [&](const PoolState::Entry& entry) {
        return window_.find(entry.game).has_value();
      })) {
    return false;
  }

  stages_ = std::make_unique<Stages>(catalog_, window_, chain_, options_, state->seed);
  stages_->pool.restore(state->pool);
  std::ranges::move(state->stages, stages_->memories.begin());
  state.reset();
  lost_games_ = lost;
  lacks_records_ = true;
  read_held_games();
  return true;
}

void Stream::read_held_games() {
  std::vector<Position*> wanted;
  for (StageMemory& memory : stages_->memories) {
    for (Position& position : memory.positions) {
      if (!position.record) wanted.push_back(&position);
    }
  }
  std::ranges::sort(wanted, {}, &Position::id);
  const auto game_of = [](const Position* position) { return position->id.game; };

  // A game that has left the window still counts, but not one that now is another share's.
  std::vector<GameId> games;
  std::vector<uint32_t> members;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const GameId game = game_of(wanted[i]);
    if (i > 0 && game == game_of(wanted[i - 1])) continue;
    if (i == 0 || game.source != game_of(wanted[i - 1]).source) {
      members = members_in(chain_, catalog_, game.source);
    }
    if (std::ranges::binary_search(members, game.member)) games.push_back(game);
  }

  GameReader(catalog_, chain_.rescorers, options_)
      .read_each(games, [&](GameId id, const GameRead& read) {
        if (!read.game) return true;
        const Draw draw = {.id = id, .game = read.game};
        Position last;
        for (Position* position : std::ranges::equal_range(wanted, id, {}, game_of)) {
          const uint32_t ply = position->id.ply;
          if (ply >= read.game->size() || (*read.game)[ply].is_placeholder()) continue;
          if (!last.record || last.id != position->id) last = draw.position(ply);
          position->record = last.record;
        }
        return true;
      });

  std::set<GameId> lost;
  for (const Position* position : wanted) {
    if (!position->record) lost.insert(game_of(position));
  }
  for (StageMemory& memory : stages_->memories) {
    std::erase_if(memory.positions, [](const Position& position) { return !position.record; });
  }
  lacks_records_ = false;
  if (const int64_t count = lost_games_ + std::ssize(lost); count > 0) {
    options_.notice(fmt::format(
        "{}: games that are gone since the checkpoint: {}. Others replace their waiting positions",
        catalog_.folder().string(), count));
  }
}

void Stream::each_position_once(const std::function<bool(const Batch&)>& visit) {
  std::vector<Position> gathered;
  bool wanted = true;
  const auto hand_over = [&] {
    wanted = visit(make_batch(gathered));
    gathered.clear();
  };
  GameReader(catalog_, chain_.rescorers, options_)
      .read_each(window_.games(), [&](GameId id, const GameRead& read) {
        window_.record(window_.find(id).value(), read);
        const Draw draw = {.id = id, .game = read.game, .stays_in_memory = true};
        for (uint32_t ply = 0; wanted && read.game && ply < read.game->size(); ++ply) {
          if (!(*read.game)[ply].is_placeholder()) gathered.push_back(draw.position(ply));
          if (std::ssize(gathered) == chain_.batch_size) hand_over();
        }
        return wanted;
      });
  if (!gathered.empty()) hand_over();
  // A small share of a good folder may well have no good game.
  if (chain_.shares.empty()) window_.require_usable_game();
}

LoaderCounts Stream::counts() const {
  return {.games = std::ssize(window_.games()), .bad_games = window_.bad_games()};
}

}  // namespace tabiya::leela
