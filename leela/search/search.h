#pragma once

#include <optional>
#include <vector>

#include "tabiya/chess/history.h"
#include "tabiya/leela/search/gumbel.h"
#include "tabiya/leela/search/options.h"
#include "tabiya/leela/search/result.h"
#include "tabiya/leela/search/root_moves.h"
#include "tabiya/leela/search/tree.h"

namespace tabiya::leela {

inline constexpr int64_t kMaxSearchNodes = 1'000'000'000;

/// What one search is asked to do.
struct SearchRequest {
  /// The limit on the root's visits, of which its own evaluation is the first. Gumbel root search
  /// plans for exactly this many.
  int64_t nodes = kMaxSearchNodes;
  std::vector<chess::Move> moves;  ///< If there are any, only these legal moves are searched.
  /// Keeps the subtree of the last search, if the game has gone on from there. A search with noise,
  /// and Gumbel root search, always start afresh.
  bool reuses_tree = true;
  RandomKey key{0};  ///< For the noise, and for the move that a temperature draws.
};

/// One descent from the root.
struct Descent {
  enum class End : uint8_t {
    kNewLeaf,    ///< The caller must finish() the descent.
    kBackedUp,   ///< It reached the end of a game, and is done.
    kCollision,  ///< It reached a leaf that already waits. The caller must cancel() it.
  };

  std::vector<Node*> path;
  int count = 1;  ///< A collision stands for this many equal descents.
};

/// A leaf's exact result, which needs no net.
struct LeafResult {
  NodeState state = NodeState::kDrawn;
  int distance = 0;  ///< As Node has it.
};

/// The search of one game's positions: the tree, and the rules for growing it. It evaluates nothing
/// and has no lock. A ParallelSearch runs one on many threads, and a BatchedSearch runs many on
/// one.
class Search {
 public:
  Search(SearchOptions options, int64_t max_bytes);

  const SearchOptions& options() const { return options_; }
  /// Takes effect at the next start(), which should then not reuse the tree.
  void set_options(SearchOptions options) { options_ = std::move(options); }

  /// Begins a search of the game's current position. No descent may be in flight.
  void start(const chess::History& game, const SearchRequest& request);
  /// Forgets the tree, and with it any descent in flight.
  void clear();

  const chess::History& game() const { return game_; }
  /// The tables to probe at the leaves, or null.
  const chess::Syzygy* tablebases() const;
  int64_t visits() const { return tree_.root().visits; }
  int64_t new_visits() const { return new_visits_; }
  int depth() const;
  int max_depth() const { return max_depth_; }

  /// Whether there is a move to play, or none to find. Until then the search must not be stopped.
  bool has_answer() const { return is_game_over_ || visits() > 0; }
  /// Whether the node limit and the memory allow another descent, beside those in flight.
  bool can_descend();
  bool is_memory_full();
  /// Whether more visits cannot change the move: there is a proven win, or at most one move that is
  /// not proven to lose, or every move is proven.
  bool is_decided() const;
  bool is_every_move_proven() const;
  /// The moves to the shortest proven mate by the side to move.
  std::optional<int> mate() const;
  /// By how many visits the best move leads all others that are not proven to lose.
  int64_t lead() const;
  /// Needs has_answer(), and a game that is not over.
  chess::Move best_move() const { return best_child().move; }

  /// `has_moves_left` says whether the net has that head. A collision counts for at most
  /// `max_collisions`.
  Descent::End descend(Descent& descent, bool has_moves_left, int max_collisions = 1);
  void finish(const Descent& descent, const NodeEvaluation& evaluation);
  void finish(const Descent& descent, LeafResult result);
  void cancel(const Descent& collision);

  /// Needs has_answer(). The first `lines` moves, and the one to play, get a whole variation.
  SearchResult result(int lines = 1) const;

 private:
  void move_root_to(const chess::History& game);
  void prepare_root();
  void count_visit(const Descent& descent);
  const Node& best_child() const;

  SearchOptions options_;
  Tree tree_;
  chess::History game_;
  SearchRequest request_;
  RootMoves root_moves_;
  bool is_game_over_ = false;
  bool has_moves_left_ = false;
  std::optional<GumbelRoot> gumbel_;
  std::vector<float> root_priors_;  ///< Without noise, in the order of the root's children.
  std::optional<Value> net_value_;

  int pending_leaves_ = 0;
  int64_t new_visits_ = 0;
  int64_t depth_sum_ = 0;
  int max_depth_ = 0;
  int64_t table_hits_ = 0;
};

}  // namespace tabiya::leela
