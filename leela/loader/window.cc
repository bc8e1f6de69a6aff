#include "tabiya/leela/loader/window.h"

#include <fmt/core.h>

#include <algorithm>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/loader/scan.h"
#include "tabiya/leela/loader/stop.h"

namespace tabiya::leela {
namespace {

constexpr int64_t kMostNamed = 20;
constexpr int64_t kManyPercent = 5;
/// Fewer games than this say too little about a larger window.
constexpr int64_t kFairSample = 2000;

}  // namespace

std::vector<uint32_t> members_in(const Chain& chain, Catalog& catalog, uint32_t source) {
  return shared_members(sort_key(catalog.name(source)), catalog.count_games(source), chain.shares);
}

Window::Window(Catalog& catalog, const Chain& chain, const LoaderOptions& options)
    : catalog_(catalog), options_(options), pool_name_(chain.pool_name) {
  const auto has_room = [&] { return std::ssize(games_) < chain.window; };
  for (uint32_t source = catalog.size(); source > 0 && has_room(); --source) {
    const std::vector<uint32_t> members = members_in(chain, catalog, source - 1);
    for (size_t i = members.size(); i > 0 && has_room(); --i) {
      games_.push_back({source - 1, members[i - 1]});
    }
  }
  std::ranges::reverse(games_);
  games_.shrink_to_fit();
  health_.resize(games_.size(), Health::kUnread);
  counts_[static_cast<size_t>(Health::kUnread)] = std::ssize(games_);
}

std::optional<size_t> Window::find(GameId game) const {
  const auto found = std::ranges::lower_bound(games_, game);
  if (found == games_.end() || *found != game) return std::nullopt;
  return found - games_.begin();
}

void Window::record(size_t index, const GameRead& read) {
  if (!read.fault) {
    if (told_of_outage_) options_.notice(catalog_.folder().string() + ": games can be read again");
    told_of_outage_ = false;
    had_good_game_ = true;
    return set(index, Health::kGood);
  }
  const Health before = health_[index];
  set(index, read.may_recover ? Health::kUnreadable : Health::kDamaged);
  if (before == health_[index]) return;
  ++causes_[read.fault->cause()];
  if (!is_bad(before)) name(index, *read.fault);
  warn_if_many_are_bad();
}

void Window::suspect(size_t index) {
  if (health_[index] == Health::kUnread) set(index, Health::kSuspect);
}

void Window::wait_for_games() {
  if (!told_of_outage_) {
    options_.notice(
        fmt::format("{}: no game can be read any more; trying again until one can. "
                    "The leading cause: {}",
                    catalog_.folder().string(), leading_cause()));
  }
  told_of_outage_ = true;
  pause_before_retry(options_);
}

void Window::require_usable_game() const {
  if (failed_games() < std::ssize(games_)) return;
  const std::string folder = catalog_.folder();
  if (games_.empty()) {
    throw Error(fmt::format("{}: the splitter gives none of its games to the stage \"{}\"", folder,
                            pool_name_),
                "add games, or raise the weight of that share");
  }
  throw Error(fmt::format("{}: no game is usable, of {} in the window. The leading cause: {}",
                          folder, games_.size(), leading_cause()),
              "check that the folder holds lc0's training data, whole and readable");
}

void Window::set(size_t index, Health health) {
  --counts_[static_cast<size_t>(health_[index])];
  ++counts_[static_cast<size_t>(health)];
  health_[index] = health;
}

void Window::name(size_t index, const BadGame& fault) {
  ++named_;
  if (named_ <= kMostNamed) {
    options_.warning(
        fmt::format("{}: {}; the game is skipped", catalog_.describe(games_[index]), fault.what()));
  } else if (named_ == kMostNamed + 1) {
    options_.warning(catalog_.folder().string() + ": further bad games are counted, but not named");
  }
}

void Window::warn_if_many_are_bad() {
  const int64_t size = std::ssize(games_);
  const int64_t sample = std::min(size, std::max(size - count(Health::kUnread), kFairSample));
  // A resumed run starts with all its bad games and none of its good ones.
  const int64_t bad = failed_games();
  if (warned_of_many_ || 100 * bad <= kManyPercent * sample) return;
  warned_of_many_ = true;
  options_.warning(fmt::format("{}: over {}% of the games are bad. The leading cause: {}",
                               catalog_.folder().string(), kManyPercent, leading_cause()));
}

const std::string& Window::leading_cause() const {
  return std::ranges::max_element(causes_, {}, [](const auto& cause) { return cause.second; })
      ->first;
}

}  // namespace tabiya::leela
