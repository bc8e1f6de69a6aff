#include "tabiya/leela/games/pgn/seen_games.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "tabiya/leela/games/pgn/filter.h"
#include "tabiya/leela/games/pgn/names.h"

namespace tabiya::leela {
namespace {

constexpr size_t kMinPliesOfAUniqueGame = 40;
constexpr uint64_t kFree = 0;

uint64_t hash_of(const auto& items, uint64_t seed) {
  return XXH3_64bits_withSeed(items.data(), items.size() * sizeof items[0], seed);
}

}  // namespace

GameIdentity identity_of(const chess::PgnTags& tags, const PlayedRecords& records) {
  std::vector<uint16_t> moves;
  moves.reserve(records.size());
  for (const PlayedRecord& played : records) moves.push_back(played.record.played_idx);
  const Record& first = records.at(0).record;
  GameIdentity identity = {
      hash_of(moves, hash_of(first.planes, static_cast<uint64_t>(first.result.q + 1)))};
  const std::optional<Days> days = days_of_game(tags);
  if (records.size() >= kMinPliesOfAUniqueGame) {
    identity.details.emplace_back();
    if (days && days->first == days->last) identity.details[0] = days->first;
  } else if (days) {
    identity.key = hash_of(std::array{days->first, days->last}, identity.key);
    const std::string_view address = tags[tags["Link"].empty() ? "Site" : "Link"];
    identity.details.resize(2);
    if (!tags["UTCTime"].empty()) identity.details[0] = hash_of(tags["UTCTime"], 0);
    if (address.starts_with("http")) identity.details[1] = hash_of(address, 0);
  } else {
    for (const std::string_view name : {tags["White"], tags["Black"]})
      identity.key = hash_of(folded_name(name.substr(0, name.find(','))), identity.key);
  }
  return identity;
}

bool SeenGames::add(const GameIdentity& game) {
  // A game is stored under each combination of its details and "any". So one that has a detail
  // looks for that value and for "absent", and one that lacks it looks for "any".
  constexpr uint64_t kAny = 0;
  constexpr uint64_t kAbsent = 1;
  const auto extended = [](const std::vector<uint64_t>& hashes, std::array<uint64_t, 2> choices) {
    std::vector<uint64_t> all;
    for (const uint64_t hash : hashes) {
      for (const uint64_t choice : choices) all.push_back(hash_of(std::array{choice}, hash));
    }
    return all;
  };
  std::vector<uint64_t> stored = {game.key};
  std::vector<uint64_t> sought = {game.key};
  for (const std::optional<uint64_t>& detail : game.details) {
    stored = extended(stored, {detail.value_or(kAbsent), kAny});
    sought = extended(sought, {detail.value_or(kAny), detail ? kAbsent : kAny});
  }
  if (std::ranges::any_of(sought, [&](uint64_t hash) { return slot_for(hash) != kFree; }))
    return false;
  for (const uint64_t hash : stored) insert(hash);
  return true;
}

void SeenGames::insert(uint64_t hash) {
  if (4 * count_ >= 3 * slots_.size()) {
    for (const uint64_t old : std::exchange(slots_, std::vector<uint64_t>(2 * slots_.size()))) {
      if (old != kFree) slot_for(old) = old;
    }
  }
  if (std::exchange(slot_for(hash), hash) == kFree) ++count_;
}

uint64_t& SeenGames::slot_for(uint64_t hash) {
  size_t at = hash % slots_.size();
  while (slots_[at] != kFree && slots_[at] != hash) at = (at + 1) % slots_.size();
  return slots_[at];
}

}  // namespace tabiya::leela
