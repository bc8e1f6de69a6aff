#include "tabiya/leela/games/pgn/conversion.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tabiya/chess/pgn_play.h"
#include "tabiya/leela/games/pgn/termination.h"
#include "tabiya/leela/records/replay.h"

namespace tabiya::leela {
namespace {

using chess::PgnFault;
using chess::PgnGame;
using chess::Position;

/// A rescorer rejects a higher 50-move count.
constexpr int kMaxRule50 = 100;

/// Returns the expected result for the side that the evaluation is from, by Lichess's curve of
/// winning chances.
float expected_result(chess::PgnEval eval) {
  constexpr float kPerPawn = 0.368208F;
  if (eval.is_mate) return std::signbit(eval.number) ? -1 : 1;
  return std::tanh(kPerPawn * eval.number / 2);
}

/// Takes the search's values from the evaluations around the move, if there are any.
bool set_evaluations(Record& record, const PgnGame& game, size_t ply) {
  const float side = mover_of(record) == chess::kWhite ? 1 : -1;
  // An engine's evaluation gives no draw probability, so the remainder follows the game's result.
  const auto value_of = [&](size_t move) -> std::optional<Record::Value> {
    const std::optional<chess::PgnEval>& eval = game.moves[move].eval;
    if (!eval) return std::nullopt;
    const float sign = !eval->is_from_mover ? side : move == ply ? 1 : -1;
    const float q = sign * expected_result(*eval);
    return Record::Value{q, record.result.d * (1 - std::abs(q)), record.result.m};
  };
  const std::optional<Record::Value> after = value_of(ply);
  const bool is_own_search = after && game.moves[ply].eval->is_from_mover;
  const std::optional<Record::Value> before =
      ply > 0 && !is_own_search ? value_of(ply - 1) : std::nullopt;
  if (!before && !after) return false;
  record.best = before ? *before : *after;
  record.played = after ? *after : *before;
  return true;
}

void set_values(PlayedRecords& records, const PgnGame& game, const chess::PlayedPgn& played,
                const ConversionOptions& options) {
  constexpr float kUnknown = std::numeric_limits<float>::quiet_NaN();
  const bool trusts_result =
      options.uses_forfeit_results || played.ends_on_the_board || !is_forfeit(termination_of(game));
  for (size_t ply = 0; ply < records.size(); ++ply) {
    Record& record = records[ply].record;
    record.result = {.d = 1, .m = static_cast<float>(records.size() - ply)};
    if (played.result != "1/2-1/2") {
      const bool wins = (played.result == "1-0") == (mover_of(record) == chess::kWhite);
      record.result = {wins ? 1.0F : -1.0F, 0, record.result.m};
    }
    record.best = record.played = record.result;
    records[ply].has_eval = options.uses_evals && set_evaluations(record, game, ply);
    record.root = record.best;
    record.orig = {kUnknown, kUnknown, kUnknown};
    if (!trusts_result)
      record.dummy = records[ply].has_eval ? Record::kForfeitWithEval : Record::kForfeit;
  }
}

}  // namespace

std::variant<PlayedRecords, PgnFault> to_records(const PgnGame& game,
                                                 const ConversionOptions& options) {
  PlayedRecords records;
  records.reserve(game.moves.size());
  const auto add_record = [&](const chess::History& history, chess::Move move,
                              const chess::MoveList& legal) {
    const int ply = history.plies();
    const Position& position = history.current();
    PlayedRecord& added = records.emplace_back();
    Record& record = added.record;
    if (ply == 0) {
      encode_position(history, ply, plain_format_for(position), record);
    } else {
      encode_after(records[ply - 1].record, history, record);
    }
    record.rule50_count = std::min(position.rule50(), kMaxRule50);
    record.visits = 1;
    record.played_idx = record.best_idx = policy_index(move, position.to_move());
    added.legal = policy_indices(legal, position.to_move());
    if (!options.sides[position.to_move()] || ply < options.skipped_plies)
      record.invariance_info |= Record::kPlaceholder;
  };
  const auto outcome = chess::play_pgn(game, add_record);
  if (const auto* fault = std::get_if<PgnFault>(&outcome)) return *fault;
  const auto& played = std::get<chess::PlayedPgn>(outcome);
  if (records.empty()) return PgnFault{"no moves", game.line};
  if (played.result == "*") return PgnFault{"no result", game.line};
  set_values(records, game, played, options);
  return records;
}

}  // namespace tabiya::leela
