#include "tabiya/leela/loader/game_tally.h"

#include <fmt/core.h>

namespace tabiya::leela {

std::string caveat_of(const GameTally& tally) {
  if (!tally.is_kept_apart) return "";
  std::string text;
  if (tally.left_out > 0) {
    text = fmt::format("games that are left out because the run has trained on them: {}",
                       tally.left_out);
  }
  if (tally.provenance() != Provenance::kUnverified) return text;
  return text + (text.empty() ? "" : "; ") +
         "there is no complete record of the games that these weights were trained on, so the "
         "metrics may include some of them";
}

std::string why_empty(const GameTally& tally) {
  return tally.left_out > 0 && tally.is_kept_apart ? "the run has trained on all of its games, as "
                                                     "happens when files are renamed or copied"
                                                   : "it has no games";
}

}  // namespace tabiya::leela
