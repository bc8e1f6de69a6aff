#include "tabiya/chess/history.h"

#include <algorithm>

namespace tabiya::chess {

bool History::extends(const History& earlier) const {
  if (plies() < earlier.plies() || position(0) != earlier.position(0)) return false;
  return std::equal(earlier.entries_.begin(), earlier.entries_.end(), entries_.begin(),
                    [](const Entry& a, const Entry& b) { return a.move == b.move; });
}

void History::play(Move move) {
  Entry next{.position = current().after(move), .move = move};
  const int ply = plies() + 1;
  // No position from before a capture or a pawn move can repeat.
  const int oldest = std::max(ply - next.position.rule50(), 0);
  for (int earlier = ply - 4; earlier >= oldest; earlier -= 2) {
    if (!entries_[earlier].position.repeats(next.position)) continue;
    next.repetitions = entries_[earlier].repetitions + 1;
    next.repetition_distance = ply - earlier;
    break;
  }
  entries_.push_back(next);
}

}  // namespace tabiya::chess
