#pragma once

#include <cstdint>
#include <vector>

#include "tabiya/chess/pgn.h"

namespace tabiya::leela {

/// Orders games by when they were played. A game without a date counts as one of the day of the
/// game before it. Where the tags cannot tell, games keep their order, or reverse it if the dated
/// games mostly come newest first, as a site exports them.
class Chronology {
 public:
  void add(const chess::PgnTags& tags);

  /// Whether any two games have different dates or times.
  bool is_known() const;
  /// Returns the games' indices.
  std::vector<size_t> oldest_first() const;

 private:
  std::vector<int64_t> moments_;  ///< Each as YYYYMMDDhhmmss, or 0 before the first dated game.
};

}  // namespace tabiya::leela
