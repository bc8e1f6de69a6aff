#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/loader/catalog.h"
#include "tabiya/leela/loader/chain.h"
#include "tabiya/leela/loader/game_reader.h"

namespace tabiya::leela {

/// The members of a source that reach the chain's pool, in order.
std::vector<uint32_t> members_in(const Chain& chain, Catalog& catalog, uint32_t source);

/// The newest games of a chain, and which of them have turned out bad. It tells the user of those.
class Window {
 public:
  /// Indexes only the tars that it needs.
  Window(Catalog& catalog, const Chain& chain, const LoaderOptions& options);

  /// In rising order, which has the oldest first.
  const std::vector<GameId>& games() const { return games_; }
  std::optional<size_t> find(GameId game) const;

  /// Notes what reading a game gave.
  void record(size_t index, const GameRead& read);
  /// Counts a game that an earlier run named as bad. It may have been mended, so it is read again.
  void suspect(size_t index);

  bool is_bad(size_t index) const { return is_bad(health_[index]); }
  bool is_worth_reading(size_t index) const { return health_[index] != Health::kDamaged; }
  int64_t bad_games() const { return count(Health::kSuspect) + failed_games(); }

  /// Whether games were good, and now all have failed, some in a way that may pass.
  bool is_out_of_reach() const {
    return had_good_game_ && failed_games() == std::ssize(games_) && count(Health::kUnreadable) > 0;
  }
  /// Says so, once for each outage, and pauses. It may throw Interrupted.
  void wait_for_games();
  /// Throws an Error with the leading cause if there is no game, or reading each has failed.
  void require_usable_game() const;

 private:
  enum class Health : uint8_t { kUnread, kGood, kSuspect, kUnreadable, kDamaged, kKinds };

  static bool is_bad(Health health) { return health >= Health::kSuspect; }
  int64_t count(Health health) const { return counts_[static_cast<size_t>(health)]; }
  int64_t failed_games() const { return count(Health::kUnreadable) + count(Health::kDamaged); }
  void set(size_t index, Health health);
  void name(size_t index, const BadGame& fault);
  void warn_if_many_are_bad();
  const std::string& leading_cause() const;

  const Catalog& catalog_;
  const LoaderOptions& options_;
  std::string pool_name_;
  std::vector<GameId> games_;
  std::vector<Health> health_;
  std::array<int64_t, static_cast<size_t>(Health::kKinds)> counts_{};
  std::map<std::string, int64_t> causes_;
  int64_t named_ = 0;
  bool warned_of_many_ = false;
  bool had_good_game_ = false;
  bool told_of_outage_ = false;
};

}  // namespace tabiya::leela
