#include "tabiya/leela/games/rescoring/rescorer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/games/rescoring/steps.h"
#include "tabiya/leela/util/cache.h"

namespace tabiya::leela {
namespace {

void fill_plies_left(Game& game) {
  for (size_t ply = 0; ply < game.size(); ++ply) {
    if (game[ply].result.m == 0) game[ply].result.m = static_cast<float>(game.size() - ply);
  }
}

int last_ply_before_tables(const chess::History& history, const chess::Syzygy* syzygy) {
  for (int ply = 1; syzygy != nullptr && ply <= history.plies(); ++ply) {
    if (syzygy->covers(history.position(ply))) return ply - 1;
  }
  return history.plies();
}

}  // namespace

bool is_deblundered(const Game& game) {
  for (size_t ply = 0; ply < game.size(); ++ply) {
    const auto [q, d, m] = game[ply].result;
    if ((q != 0 && q != 1 && q != -1) || (d > 0 && d < 1)) return true;
    // Deblundering a missed mate leaves whole numbers: the search's values, which the next record
    // contradicts.
    const Record::Value& best = game[ply].best;
    if (m > 0 && q == best.q && d == best.d && m == best.m && ply + 1 < game.size() &&
        game[ply + 1].result.q != -q) {
      return true;
    }
  }
  return false;
}

Rescorer::Rescorer(RescoreOptions options, std::function<void(const std::string&)> notice,
                   std::function<void()> poll)
    : options_(std::move(options)) {
  const chess::TableVerification verification = {.cache = sound_tables_cache(),
                                                 .threads = usable_cores(),
                                                 .notice = std::move(notice),
                                                 .poll = std::move(poll)};
  tables_ = {chess::Syzygy::open(options_.syzygy_paths, verification),
             chess::Gaviota::open(options_.gaviota_paths, verification)};
}

std::vector<std::string> Rescorer::tables_in_use() const {
  std::vector<std::string> lines;
  if (tables_.syzygy) {
    lines.push_back(fmt::format("rescoring with the Syzygy tables of up to {} pieces in {}",
                                tables_.syzygy->max_pieces(), options_.syzygy_paths));
  }
  if (tables_.gaviota) {
    lines.push_back("rescoring with the Gaviota tables in " + options_.gaviota_paths);
  }
  return lines;
}

std::vector<std::string> Rescorer::missing_tables() const {
  std::vector<std::string> lines;
  std::vector<std::string> lack_syzygy = chess::Syzygy::empty_folders(options_.syzygy_paths);
  if (!tables_.syzygy && !options_.syzygy_paths.empty()) lack_syzygy = {options_.syzygy_paths};
  lines.reserve(lack_syzygy.size());
  for (const std::string& folder : lack_syzygy) {
    lines.push_back("no Syzygy tables (*.rtbw) are directly in " + folder);
  }
  if (tables_.syzygy && options_.policy_boost != 0 && !tables_.syzygy->has_distances()) {
    lines.push_back("no Syzygy distances (*.rtbz), which the boost needs, are directly in " +
                    options_.syzygy_paths);
  }
  for (const std::string& folder : chess::Gaviota::empty_folders(options_.gaviota_paths)) {
    lines.push_back("no Gaviota tables (*.gtb.cp4) are directly in " + folder);
  }
  return lines;
}

void Rescorer::improve(Game& game, const Replay& replayed, const Wanted& wanted) const {
  const chess::History& history = replayed.history;
  reshape_policy(game, history, tables_, options_, wanted);
  const bool keeps_outcomes = is_deblundered(game);
  fill_plies_left(game);
  if (!keeps_outcomes) {
    correct_outcomes(game, history, tables_, wanted);
    if (options_.deblunder && game.back().visits > 0) {
      deblunder(game, last_ply_before_tables(history, tables_.syzygy.get()), *options_.deblunder);
    }
  }
  if (options_.input_format) convert_format(game, replayed, {*options_.input_format});
}

void Rescorer::add_v7_fields(Game& game) const {
  if (game.front().version != 6) return;
  const auto played = [&](size_t ply) {
    return ply < game.size() ? game[ply].played_idx : Record::kNoMove;
  };
  const float decay = options_.short_term_decay;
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

}  // namespace tabiya::leela
