#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tabiya/leela/search/node.h"

namespace tabiya::leela {

enum class Proof : uint8_t { kNone, kWin, kDraw, kLoss };

/// What a search has found out about one move of the root, for the side that plays it.
struct RootMove {
  chess::Move move = {0, 0};
  int64_t visits = 0;
  int64_t in_flight = 0;
  float prior = 0;  ///< At the policy temperature, and without noise.
  /// The move's share of the training target: of the visits, or of Gumbel's improved policy.
  float target = 0;
  Value value;                 ///< An unvisited move has the root's value.
  std::optional<float> net_q;  ///< The net's own value of the position after the move.
  float exploration = 0;       ///< PUCT's exploration term.
  float score = 0;             ///< PUCT's whole score.
  Proof proof = Proof::kNone;
  /// The moves to a proven mate, negative if the mover is mated. A tablebase's proof has none.
  std::optional<int> mate;
  std::vector<chess::Move> line;  ///< The principal variation, which starts with the move.
};

struct SearchResult {
  /// The moves that may be played, best first. It is empty if the game is over.
  std::vector<RootMove> moves;
  size_t played = 0;  ///< The index of the move to play, which temperature or noise may choose.
  Value value;        ///< The mean over the root's visits.
  std::optional<Value> net_value;  ///< The net's own value of the root, unless the tree was reused.

  int64_t visits = 0;      ///< The root's visits, which include those of a reused tree.
  int64_t new_visits = 0;  ///< The visits of this search alone.
  int depth = 0;           ///< The mean depth of those visits, where the root is at 1.
  int max_depth = 0;
  int64_t table_hits = 0;
  int64_t tree_bytes = 0;

  // Only a ParallelSearch sets these.
  double seconds = 0;
  double net_seconds = 0;  ///< The time in the net, summed over the threads.
  bool is_memory_full = false;

  const RootMove& played_move() const { return moves.at(played); }
};

/// Converts a value to lc0's scale of centipawns.
int centipawns(float q);
/// The chances of a win, a draw and a loss, which add up to 1,000.
std::array<int, 3> wdl_per_mille(Value value);

}  // namespace tabiya::leela
