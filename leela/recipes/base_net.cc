#include "tabiya/leela/recipes/base_net.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/play/engine.h"
#include "tabiya/leela/play/human.h"
#include "tabiya/leela/recipes/dated_games.h"
#include "tabiya/leela/recipes/recorded_games.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::leela {

namespace fs = std::filesystem;

std::vector<fs::path> find_nets(const std::vector<std::string>& paths) {
  std::vector<fs::path> nets;
  for (const std::string& path : paths) {
    if (std::error_code missing; !fs::is_directory(path, missing)) {
      nets.emplace_back(path);
      continue;
    }
    const size_t before = nets.size();
    for (const std::string& name : entry_names(path)) {
      const bool is_net =
          has_ending(name, ".pb.gz") || has_ending(name, ".pb") || has_ending(name, ".txt.gz");
      if (is_net && !name.starts_with('.')) nets.push_back(fs::path(path) / name);
    }
    if (nets.size() == before)
      throw Error(path + ": the folder has no net", "name a .pb.gz file, or a folder of them");
  }
  return nets;
}

fs::path best_fitting_net(const std::vector<fs::path>& nets, const fs::path& data, Device device,
                          RunListener& listener) {
  constexpr int64_t kGames = 150;
  const auto ignore = [](const std::string&) {};
  const std::optional<DatedGames> dated = DatedGames::in(data);
  RecordedGames games = read_recorded_games(
      dated ? dated->training_files() : find_inputs({data}, {.notice = ignore, .warning = ignore}),
      kGames);
  RecordedGames after_opening = games;
  for (RecordedGame& game : after_opening) {
    std::erase_if(game.plies,
                  [&](int ply) { return game_ply(game.history.position(ply)) < kOpeningPlies; });
  }
  const auto has_moves = [](const RecordedGame& game) { return !game.plies.empty(); };
  if (std::ranges::any_of(after_opening, has_moves)) games = std::move(after_opening);
  if (std::ranges::none_of(games, has_moves))
    throw Error(data.string() + ": has no whole game to compare the nets on", "name one net");

  std::vector<double> losses;
  for (const fs::path& file : nets) {
    const Net net = load_player(file, /*needs_value=*/false).net;
    const std::vector<Decision> decisions =
        decisions_of(*predictor_for(net, {.device = device}), games);
    const double loss = mean_loss(decisions);
    losses.push_back(std::isfinite(loss) ? loss : HUGE_VAL);
    listener.notice(fmt::format(
        "{}: loss {:.3f} and move match {:.1f}% on {} positions", file.string(), loss,
        100.0 * static_cast<double>(std::ranges::count_if(decisions, &Decision::matches)) /
            static_cast<double>(decisions.size()),
        decisions.size()));
  }
  const fs::path& best = nets[std::ranges::min_element(losses) - losses.begin()];
  listener.notice("starting from " + best.string() + ", which has the lowest loss");
  return best;
}

}  // namespace tabiya::leela
