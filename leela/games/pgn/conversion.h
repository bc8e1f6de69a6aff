#pragma once

// Converts a PGN game into training records.

#include <array>
#include <variant>
#include <vector>

#include "tabiya/chess/pgn.h"
#include "tabiya/leela/records/policy_index.h"
#include "tabiya/leela/records/record.h"

namespace tabiya::leela {

/// A flag for each colour.
using Sides = std::array<bool, 2>;

struct ConversionOptions {
  /// The sides to train on. The other side's moves become placeholders.
  Sides sides = {true, true};
  int64_t skipped_plies = 0;  ///< This many opening plies become placeholders too.
  bool uses_evals = false;    ///< Take the search value from evaluations, not the result.
  /// Train on the result even if the game was lost on time, by a crash or by an infraction.
  bool uses_forfeit_results = false;
};

struct PlayedRecord {
  /// A V6 record without its policy, which is 1 for the played move and 0 for other legal moves.
  Record record;
  MoveSet legal;
  bool has_eval = false;  ///< An evaluation gave its search value.
};
using PlayedRecords = std::vector<PlayedRecord>;

/// Returns one record per move. The input format is 1, or 2 if only that can name the rooks that
/// may castle.
std::variant<PlayedRecords, chess::PgnFault> to_records(const chess::PgnGame& game,
                                                        const ConversionOptions& options);

}  // namespace tabiya::leela
