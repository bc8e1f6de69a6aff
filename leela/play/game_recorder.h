#pragma once

#include <cstdint>
#include <optional>

#include "tabiya/chess/history.h"
#include "tabiya/leela/records/game.h"
#include "tabiya/leela/records/input_format.h"
#include "tabiya/leela/search/result.h"

namespace tabiya::leela {

/// Turns the searches of one game into version 6 records.
class GameRecorder {
 public:
  // These are bits of a record's invariance_info.
  static constexpr uint8_t kTooLong = 16;
  static constexpr uint8_t kAdjudicated = 32;

  struct Outcome {
    int score = 0;  ///< 1, 0 or -1, for the side that moves in the last record.
    uint8_t flags = 0;
  };

  /// Adds the search of the game's current position, which follows that of the last call. Its
  /// priors must be at a temperature of 1.
  const Record& add(const chess::History& game, const SearchResult& search);
  /// Replaces a record's search by another of the same position, with the same played move.
  void revise(int index, const chess::Position& position, const SearchResult& search);
  /// Makes a record a placeholder, which training skips.
  void leave_out(int index) { records_.at(index).invariance_info |= Record::kPlaceholder; }
  const Game& records() const { return records_; }
  bool is_empty() const { return records_.empty(); }
  /// Returns the records in the net's input format, and is then empty.
  Game finish(Outcome outcome, InputFormat format);

 private:
  Game records_;
};

/// Returns the score that a search's value gives a chance above 1 - `threshold`, if there is one.
std::optional<int> foreseen_score(Record::Value value, double threshold);

}  // namespace tabiya::leela
