#include "tabiya/leela/loader/state.h"

#include <algorithm>

#include "proto/loader_state.pb.h"

namespace tabiya::leela {
namespace {

constexpr uint32_t kVersion = 1;

/// Whether a message's lists are of one length, and name only sources that the state has.
bool is_whole(const auto& message, int sources, std::initializer_list<int> lengths) {
  return std::ranges::all_of(lengths, [&](int n) { return n == message.source_size(); }) &&
         std::ranges::all_of(message.source(), [&](int64_t source) { return source < sources; });
}

}  // namespace

std::string serialize_state(const StreamState& state) {
  schema::LoaderState message;
  message.set_version(kVersion);
  message.set_seed(state.seed);
  for (const std::string& name : state.sources) message.add_source(name);
  schema::LoaderState::Pool& pool = *message.mutable_pool();
  pool.set_pass(state.pool.pass);
  for (const PoolState::Entry& entry : state.pool.games) {
    pool.add_source(entry.game.source);
    pool.add_member(entry.game.member);
    pool.add_uses(entry.uses);
    pool.add_undrawn(entry.undrawn);
    pool.add_bad(entry.bad);
  }
  for (const StageMemory& memory : state.stages) {
    schema::LoaderState::Stage& stage = *message.add_stage();
    stage.set_draws(memory.draws);
    for (const Position& position : memory.positions) {
      stage.add_source(position.id.game.source);
      stage.add_member(position.id.game.member);
      stage.add_ply(position.id.ply);
    }
  }
  return message.SerializeAsString();
}

std::optional<StreamState> parse_state(const std::string& bytes) {
  schema::LoaderState message;
  if (!message.ParseFromString(bytes) || message.version() != kVersion) return std::nullopt;
  const schema::LoaderState::Pool& pool = message.pool();
  if (!is_whole(pool, message.source_size(),
                {pool.member_size(), pool.uses_size(), pool.undrawn_size(), pool.bad_size()})) {
    return std::nullopt;
  }
  StreamState state = {.seed = message.seed(),
                       .sources = {message.source().begin(), message.source().end()},
                       .pool = {.pass = pool.pass()}};
  state.pool.games.reserve(pool.source_size());
  for (int i = 0; i < pool.source_size(); ++i) {
    state.pool.games.push_back(
        {{pool.source(i), pool.member(i)}, pool.uses(i), pool.undrawn(i), pool.bad(i)});
  }
  for (const schema::LoaderState::Stage& stage : message.stage()) {
    if (!is_whole(stage, message.source_size(), {stage.member_size(), stage.ply_size()})) {
      return std::nullopt;
    }
    StageMemory& memory = state.stages.emplace_back();
    memory.draws = stage.draws();
    memory.positions.reserve(stage.source_size());
    for (int i = 0; i < stage.source_size(); ++i) {
      memory.positions.push_back({.id = {{stage.source(i), stage.member(i)}, stage.ply(i)}});
    }
  }
  return state;
}

}  // namespace tabiya::leela
