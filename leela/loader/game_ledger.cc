#include "tabiya/leela/loader/game_ledger.h"

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela {
namespace {

constexpr uint64_t kLedgerVersion = 1;
constexpr size_t kMinHashesToMerge = 1024;

/// The trained games' hashes follow it, and then the reserved ones', each in ascending order.
struct Header {
  uint64_t version = kLedgerVersion;
  uint64_t is_complete = 0;
  uint64_t hold_out_rule = 0;
  uint64_t trained = 0;
  uint64_t reserved = 0;
};

}  // namespace

bool GameHashSet::contains(GameHash game) const {
  return recent_.contains(game) || std::ranges::binary_search(sorted_, game);
}

bool GameHashSet::insert(GameHash game) {
  if (contains(game)) return false;
  recent_.insert(game);
  if (recent_.size() > std::max(kMinHashesToMerge, sorted_.size() / 32)) sorted();
  return true;
}

const std::vector<GameHash>& GameHashSet::sorted() {
  const auto added = sorted_.insert(sorted_.end(), recent_.begin(), recent_.end());
  std::sort(added, sorted_.end());
  std::inplace_merge(sorted_.begin(), added, sorted_.end());
  recent_.clear();
  return sorted_;
}

GameLedger::Status GameLedger::status(GameHash game) const {
  if (trained_.contains(game)) return Status::kTrained;
  return is_complete_ || is_reserved(game) ? Status::kNeverTrained : Status::kUnknown;
}

void GameLedger::add_trained(GameHash game) {
  if (is_full()) {
    is_complete_ = is_complete_ && trained_.contains(game);
  } else if (trained_.insert(game) && tracks_additions_) {
    new_trained_.push_back(game);
  }
}

void GameLedger::reserve(GameHash game) {
  if (is_reserved(game) || status(game) != Status::kNeverTrained) return;
  if (is_full()) {
    is_complete_ = false;  // Nothing will keep this game out of training.
    return;
  }
  reserved_.insert(game);
  if (tracks_additions_) new_reserved_.push_back(game);
}

std::vector<GameHash> GameLedger::take_new_trained() { return std::exchange(new_trained_, {}); }
std::vector<GameHash> GameLedger::take_new_reserved() { return std::exchange(new_reserved_, {}); }

std::string GameLedger::serialize() {
  const Header header = {.is_complete = is_complete_ ? 1U : 0U,
                         .hold_out_rule = options_.hold_out_rule,
                         .trained = trained_.size(),
                         .reserved = reserved_.size()};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.reserve(sizeof header + (header.trained + header.reserved) * sizeof(GameHash));
  for (GameHashSet* set : {&trained_, &reserved_}) {
    const std::vector<GameHash>& hashes = set->sorted();
    bytes.append(reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(GameHash));
  }
  return bytes;
}

void GameLedger::restore(std::string_view bytes, const std::string& place) {
  Header header = {.version = 0};
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&header), sizeof header));
  const size_t count = bytes.size() / sizeof(GameHash);
  if (header.version != kLedgerVersion || header.trained > count ||
      header.reserved != count - header.trained) {
    throw Error(
        place + ": the checkpoint's list of games is not in a format that this program reads",
        "use the version of tabiya that wrote it, or a later one");
  }
  const auto take = [&](size_t size) {
    std::vector<GameHash> hashes(size);
    bytes.remove_prefix(
        bytes.copy(reinterpret_cast<char*>(hashes.data()), size * sizeof(GameHash)));
    return GameHashSet(std::move(hashes));
  };
  is_complete_ = header.is_complete != 0 && options_.sees_all_games;
  trained_ = take(header.trained);
  const bool keeps_reservations =
      header.hold_out_rule == options_.hold_out_rule && options_.sees_all_games;
  reserved_ = take(keeps_reservations ? header.reserved : 0);
  if (tracks_additions_) new_reserved_ = reserved_.sorted();
}

}  // namespace tabiya::leela
