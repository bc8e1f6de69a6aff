#include "tabiya/leela/recipes/base_net.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/play/engine.h"
#include "tabiya/leela/play/human.h"
#include "tabiya/leela/recipes/dated_games.h"
#include "tabiya/leela/recipes/joined_net.h"
#include "tabiya/leela/recipes/recorded_games.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::leela {

namespace fs = std::filesystem;

namespace {

struct Candidate {
  fs::path file;
  ModelSpec model;
  std::vector<Decision> decisions;
  double loss = 0;
};

/// Returns the loss of the mean of the nets' logits.
double joined_loss(const std::vector<const Candidate*>& nets) {
  const std::vector<Decision>& first = nets.front()->decisions;
  double loss = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    double played = 0;
    double all = 0;
    for (const Evaluation::Choice& choice : first[i].evaluation.policy) {
      double product = 1;
      for (const Candidate* net : nets)
        product *= std::max(probability_of(choice.move, net->decisions[i].evaluation), 1e-30);
      const double weight = std::pow(product, 1 / static_cast<double>(nets.size()));
      all += weight;
      if (choice.move == first[i].played()) played = weight;
    }
    loss += std::log(all / played);
  }
  return loss / static_cast<double>(first.size());
}

/// Adds the net that helps most, for as long as one is worth the time of its training.
std::vector<fs::path> choose_companions(const Candidate& best, const std::vector<Candidate>& all,
                                        RunListener& listener) {
  constexpr size_t kMaxNets = 3;
  constexpr double kMinGain = 0.003;
  std::vector<const Candidate*> chosen = {&best};
  std::vector<fs::path> files;
  for (double loss = best.loss;
       chosen.size() < kMaxNets && can_join(best.model, std::ssize(chosen) + 1);) {
    const Candidate* next = nullptr;
    loss -= kMinGain;
    for (const Candidate& candidate : all) {
      if (candidate.model != best.model || std::ranges::count(chosen, &candidate) > 0) continue;
      chosen.push_back(&candidate);
      if (const double together = joined_loss(chosen); together < loss) {
        loss = together;
        next = &candidate;
      }
      chosen.pop_back();
    }
    if (next == nullptr) break;
    chosen.push_back(next);
    files.push_back(next->file);
    listener.notice(fmt::format("{} will be trained too: with it, the loss is {:.3f}",
                                next->file.string(), loss));
  }
  return files;
}

}  // namespace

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

BaseNets best_fitting_nets(const std::vector<fs::path>& nets, const fs::path& data, Device device,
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

  std::vector<Candidate> candidates;
  for (const fs::path& file : nets) {
    const Net net = load_player(file, /*needs_value=*/false).net;
    std::vector<Decision> decisions = decisions_of(*predictor_for(net, {.device = device}), games);
    const double loss = mean_loss(decisions);
    listener.notice(fmt::format(
        "{}: loss {:.3f} and move match {:.1f}% on {} positions", file.string(), loss,
        100.0 * static_cast<double>(std::ranges::count_if(decisions, &Decision::matches)) /
            static_cast<double>(decisions.size()),
        decisions.size()));
    candidates.push_back(
        {file, net.model, std::move(decisions), std::isfinite(loss) ? loss : HUGE_VAL});
  }
  const Candidate& best = *std::ranges::min_element(candidates, {}, &Candidate::loss);
  listener.notice("starting from " + best.file.string() + ", which has the lowest loss");
  if (!dated) return {best.file};
  return {best.file, choose_companions(best, candidates, listener)};
}

}  // namespace tabiya::leela
