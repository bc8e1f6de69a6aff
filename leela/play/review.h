#pragma once

// Games that the policy plays alone are cheap. A review then searches those of their positions
// where the net is likeliest to learn something, and the others become placeholders.

#include <atomic>
#include <deque>
#include <functional>
#include <vector>

#include "tabiya/leela/play/game_recorder.h"
#include "tabiya/leela/search/batched_search.h"

namespace tabiya::leela {

/// A net is trained on a review's targets at this temperature, since a search does better with soft
/// priors. The review undoes it, or each round would soften the policy further.
inline constexpr float kReviewSoftening = 1.6F;

/// Returns each record's chance of a search, from the net's own policies and values. `score` is the
/// result for the side that moves in the last one.
std::vector<float> review_chances(const Game& records, int score);

/// Sets the moves' targets to their sharpened priors times exp(`step` * advantage), where a move's
/// advantage is its value less the policy's mean. A move without visits has none.
void set_review_targets(SearchResult& search, float step);

/// Reviews one thread's games, with the searches of several in a batch.
class Reviewer {
 public:
  struct PlayedGame {
    int64_t number = 0;
    RandomKey key{0};
    chess::History moves;  ///< The records are those of its last moves.
    GameRecorder recorder;
    GameRecorder::Outcome outcome;
  };

  /// Each search has `visits` after its root's evaluation. Of `options` it keeps those about the
  /// game's rules and the net's input.
  Reviewer(SearchOptions options, int64_t visits, int64_t seats);

  void add(PlayedGame game);
  /// Whether enough searches are pending to fill the batches.
  bool has_enough() const;
  /// Reviews all games that have been added, and passes each on. Returns false after a stop.
  bool run(BatchedSearch& runner, const std::atomic<bool>& stop,
           const std::function<void(PlayedGame&)>& on_game);

 private:
  struct Pick {
    PlayedGame* game;
    int record;
    float weight;
  };

  int64_t visits_;
  std::deque<Search> searches_;
  std::deque<PlayedGame> games_;
  std::vector<Pick> picks_;
};

}  // namespace tabiya::leela
