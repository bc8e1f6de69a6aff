#include "tabiya/leela/play/review.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "tabiya/leela/play/engine_options.h"

namespace tabiya::leela {
namespace {

/// How far a target moves the logits for each unit of value, at a position with kUsualChance.
/// Others move by more or less, so that each counts as much as if all were searched.
constexpr float kStep = 15;
constexpr float kUsualChance = 0.5F;
/// Few candidates with a few visits each find more real mistakes than many with one.
constexpr int64_t kVisitsPerCandidate = 4;

}  // namespace

std::vector<float> review_chances(const Game& records, int score) {
  // These were fitted to the size of the policy's gradient, in 27,000 positions of Maia's games.
  constexpr float kForAnyMove = 0.4F;
  constexpr float kForLastSwing = 1.8F;
  constexpr float kForNextSwing = 3.6F;
  constexpr float kMinChance = 0.05F;
  const int64_t count = std::ssize(records);
  const auto first_movers_value = [&](int64_t index) {
    const int64_t known = std::clamp<int64_t>(index, 0, count - 1);
    const float q = index < count ? records[known].orig.q : static_cast<float>(score);
    return known % 2 == 0 ? q : -q;
  };
  std::vector<float> chances;
  for (int64_t index = 0; index < count; ++index) {
    const auto swing = [&](int plies) {
      return std::abs(first_movers_value(index + plies) - first_movers_value(index));
    };
    float top = 0;
    for (const SparsePolicy::Entry entry : records[index].policy.entries)
      top = std::max(top, float{entry.probability});
    const float doubt = std::sqrt(std::max(top * (1 - top), 0.0F));
    const float stakes =
        kForAnyMove + kForLastSwing * swing(-1) + kForNextSwing * std::max(swing(1), swing(2));
    chances.push_back(std::clamp(doubt * stakes, kMinChance, 1.0F));
  }
  return chances;
}

void set_review_targets(SearchResult& search, float step) {
  // Where every move wins, only this tells a mate from the others.
  constexpr float kMateBonus = 0.1F;
  constexpr float kMaxShift = 20;
  const auto value_of = [](const RootMove& move) {
    return move.value.q + (move.proof == Proof::kWin && move.mate ? kMateBonus : 0);
  };
  float visited_prior = 0;
  float weighted_value = 0;
  for (RootMove& move : search.moves) {
    move.target = std::pow(move.prior, kReviewSoftening);
    if (move.visits == 0) continue;
    visited_prior += move.target;
    weighted_value += move.target * value_of(move);
  }
  float total = 0;
  for (RootMove& move : search.moves) {
    const float advantage = move.visits > 0 ? value_of(move) - weighted_value / visited_prior : 0;
    move.target *= std::exp(std::clamp(step * advantage, -kMaxShift, kMaxShift));
    total += move.target;
  }
  for (RootMove& move : search.moves) move.target /= total;
}

Reviewer::Reviewer(SearchOptions options, int64_t visits, int64_t seats) : visits_(visits) {
  options.gumbel = true;
  options.gumbel_noise = false;
  options.gumbel_candidates =
      std::clamp<int64_t>(visits / kVisitsPerCandidate, 2, options.gumbel_candidates);
  // A policy that repeats a position once will repeat it again.
  options.any_repetition_draws = true;
  for (; seats > 0; --seats) searches_.emplace_back(options, hash_mib_for(visits) << 20);
}

void Reviewer::add(PlayedGame game) {
  PlayedGame& kept = games_.emplace_back(std::move(game));
  const std::vector<float> chances = review_chances(kept.recorder.records(), kept.outcome.score);
  // A game needs one position that is not a placeholder.
  const auto likeliest = std::ranges::max_element(chances) - chances.begin();
  RandomStream draws(kept.key.split("review"));
  for (int record = 0; record < std::ssize(chances); ++record) {
    const float chance = record == likeliest ? 1 : chances[record];
    if (draws.uniform() < chance) {
      picks_.push_back({&kept, record, kUsualChance / chance});
    } else {
      kept.recorder.leave_out(record);
    }
  }
}

bool Reviewer::has_enough() const {
  constexpr size_t kBatches = 4;
  return picks_.size() >= kBatches * searches_.size();
}

bool Reviewer::run(BatchedSearch& runner, const std::atomic<bool>& stop,
                   const std::function<void(PlayedGame&)>& on_game) {
  const auto ply_of = [](const Pick& pick) {
    return pick.game->moves.plies() - static_cast<int>(pick.game->recorder.records().size()) +
           pick.record;
  };
  for (std::span<const Pick> left = picks_; !left.empty();) {
    const std::span picks = left.first(std::min(left.size(), searches_.size()));
    left = left.subspan(picks.size());
    std::vector<Search*> started;
    for (const Pick& pick : picks) {
      chess::History before = pick.game->moves;
      before.undo(before.plies() - ply_of(pick));
      started.emplace_back(&searches_[started.size()])->start(before, {.nodes = visits_ + 1});
    }
    if (!runner.run(started, {.stops_when_decided = false, .stop = &stop})) return false;
    for (size_t i = 0; i < picks.size(); ++i) {
      PlayedGame& game = *picks[i].game;
      SearchResult search = started[i]->result(0);
      search.played =
          std::ranges::find(search.moves, game.moves.move(ply_of(picks[i])), &RootMove::move) -
          search.moves.begin();
      set_review_targets(search, kStep * picks[i].weight);
      game.recorder.revise(picks[i].record, started[i]->game().current(), search);
    }
  }
  for (PlayedGame& game : games_) on_game(game);
  picks_.clear();
  games_.clear();
  return true;
}

}  // namespace tabiya::leela
