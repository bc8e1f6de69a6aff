#include "tabiya/leela/records/rescore.h"

#include <algorithm>

namespace tabiya::leela {
namespace {

void fill_plies_left(Game& game) {
  for (size_t ply = 0; ply < game.size(); ++ply) {
    if (game[ply].result.m == 0) game[ply].result.m = static_cast<float>(game.size() - ply);
  }
}

void fill_v7_fields(Game& game, float decay) {
  const auto played = [&](size_t ply) {
    return ply < game.size() ? game[ply].played_idx : Record::kNoMove;
  };
  float q = game.back().root.q;
  float d = game.back().root.d;
  for (size_t ply = game.size(); ply-- > 0;) {
    Record& record = game[ply];
    if (ply + 1 < game.size()) {
      q = decay * -q + (1 - decay) * record.root.q;
      d = decay * d + (1 - decay) * record.root.d;
    }
    record.q_st = q;
    record.d_st = std::max(d, 0.0F);
    record.opp_played_idx = played(ply + 1);
    record.next_played_idx = played(ply + 2);
    record.version = 7;
  }
}

}  // namespace

void rescore(Game& game, const RescoreOptions& options) {
  fill_plies_left(game);
  if (!game.empty() && game.front().version == 6) fill_v7_fields(game, options.short_term_decay);
}

}  // namespace tabiya::leela
