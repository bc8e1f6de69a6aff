#pragma once

// The work on a leaf that needs no lock on the tree: finding its position, and evaluating it.

#include <optional>
#include <vector>

#include "tabiya/chess/moves.h"
#include "tabiya/leela/infer/batch_evaluator.h"
#include "tabiya/leela/search/search.h"

namespace tabiya::leela {

/// One thread's copy of a search's game, which follows the descents.
class LeafWalker {
 public:
  /// Call it after each Search::start().
  void start(const Search& search);

  /// Goes to the descent's leaf. Returns its result if the rules or the tablebases give one.
  std::optional<LeafResult> walk(const Descent& descent);
  /// The game up to that leaf, and the legal moves there.
  const chess::History& game() const { return game_; }
  const chess::MoveList& moves() const { return moves_; }

 private:
  chess::History game_;
  chess::MoveList moves_;
  int root_ply_ = 0;
  bool twofold_draws_ = false;
  int drawing_repetitions_ = 2;
  const chess::Syzygy* tablebases_ = nullptr;
};

/// One thread's batch of positions for the net.
class LeafBatch {
 public:
  LeafBatch(const Predictor& predictor, int max_size);

  int size() const { return evaluator_.size(); }
  int max_size() const { return evaluator_.max_batch_size(); }
  bool has_moves_left() const { return has_moves_left_; }

  /// `moves` are the legal moves of the game's current position.
  void add(const chess::History& game, const chess::MoveList& moves, HistoryFill fill);
  void run() { evaluator_.run(); }
  /// Throws an Error if the net's outputs for that position are not finite.
  void read(int index, float policy_temperature, NodeEvaluation& evaluation) const;
  void clear();

 private:
  BatchEvaluator evaluator_;
  InputFormat format_;
  bool has_moves_left_;
  std::vector<chess::Move> moves_;  ///< The moves of all positions, one position after another.
  std::vector<size_t> first_moves_;
};

}  // namespace tabiya::leela
