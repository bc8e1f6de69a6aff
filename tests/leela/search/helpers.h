#pragma once

#include <string>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/play/move_text.h"
#include "tabiya/leela/search/result.h"
#include "tests/leela/small_model.h"

namespace tabiya::testing {

inline leela::Net fresh_net(uint64_t seed = 1) {
  return {small_model(), leela::initial_parameters(small_model(), seed)};
}

/// An empty FEN stands for the start position.
inline chess::History game_of(const std::string& fen, const std::string& moves = "") {
  chess::History game(fen.empty() ? chess::Position::start() : chess::parse_fen(fen));
  leela::play_move_text(game, moves);
  return game;
}

inline std::string played(const leela::SearchResult& result) {
  return chess::to_uci(result.played_move().move);
}

/// Each root move with its visits, best first.
inline std::vector<std::pair<std::string, int64_t>> visits_of(const leela::SearchResult& result) {
  std::vector<std::pair<std::string, int64_t>> visits;
  visits.reserve(result.moves.size());
  for (const leela::RootMove& move : result.moves)
    visits.emplace_back(chess::to_uci(move.move), move.visits);
  return visits;
}

}  // namespace tabiya::testing
