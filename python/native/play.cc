#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "python/native/bindings.h"
#include "python/native/lines.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/play/match.h"
#include "tabiya/leela/play/puzzles.h"
#include "tabiya/leela/util/usage_error.h"

namespace tabiya::python {
namespace {

using Settings = std::vector<std::pair<std::string, std::string>>;
/// A net's path or uci:COMMAND, and its options.
using Player = std::pair<std::string, Settings>;

/// Lets Ctrl-C end work that runs without the GIL.
void check_signals() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Returns what `read` makes of an argument. Its Error becomes a ValueError.
auto argument(const auto& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw std::invalid_argument(text_of(error.what()).c_str());
  }
}

std::function<void(const std::string&)> passing_to(const nb::callable& warn) {
  return [&warn](const std::string& line) {
    const nb::gil_scoped_acquire locked;
    warn(text_of(line));
  };
}

leela::Contestant contestant_of(const Player& player, const leela::ContestantDefaults& defaults) {
  std::vector<leela::OptionSetting> settings;
  settings.reserve(player.second.size());
  for (const auto& setting : player.second) {
    settings.push_back(argument(
        [&] { return leela::OptionSetting::parse(setting.first + '=' + setting.second); }));
  }
  try {
    return unlocked([&] { return leela::Contestant::load(player.first, settings, defaults); });
  } catch (const leela::UsageError& error) {
    throw std::invalid_argument(text_of(error.what()).c_str());
  }
}

nb::list texts_of(const std::vector<chess::Move>& moves, chess::Position position) {
  nb::list texts;
  for (const chess::Move move : moves) {
    texts.append(chess::to_standard_uci(move, position));
    position = position.after(move);
  }
  return texts;
}

class Engine {
 public:
  Engine(const std::string& path, const Settings& settings, std::optional<int> gpu,
         const nb::callable& warn) {
    // Every move gets its line.
    leela::EngineOptions options = {.device = device_of(gpu), .lines = 500};
    for (const auto& setting : settings)
      argument([&] { leela::set_option(options, setting.first, setting.second); });
    unlocked([&] {
      const leela::LoadedNet loaded = leela::load_player(path, /*needs_value=*/true);
      std::ranges::for_each(loaded.warnings, passing_to(warn));
      leela::open_tablebases(options, passing_to(warn));
      engine_.emplace(leela::predictor_for(loaded.net, options), options);
    });
  }

  void new_game() {
    unlocked([&] {
      const std::lock_guard lock(mutex_);
      engine_->new_game();
    });
  }

  /// Returns the index of the move to play, the nodes, the depth, the seconds and the moves.
  nb::tuple search(const Line& line, std::optional<int64_t> nodes, std::optional<double> seconds) {
    const chess::History game = game_of(line);
    const leela::SearchResult result = unlocked([&] {
      const std::lock_guard lock(mutex_);
      return engine_->search(game, {.nodes = nodes, .seconds = seconds}, leela::SearchControl(),
                             [](const leela::SearchResult&) { check_signals(); });
    });
    nb::list moves;
    for (const leela::RootMove& move : result.moves) {
      moves.append(nb::make_tuple(chess::to_standard_uci(move.move, game.current()), move.visits,
                                  move.prior, move.value.q, move.value.d, move.mate,
                                  texts_of(move.line, game.current())));
    }
    return nb::make_tuple(result.played, result.visits, result.depth, result.seconds, moves);
  }

 private:
  std::mutex mutex_;
  std::optional<leela::Engine> engine_;
};

/// Returns the wins, draws and losses, the score, the Elo and its interval, whether the SPRT has
/// passed, and the games as PGN.
nb::tuple match(const std::array<Player, 2>& players, int64_t games, int64_t nodes,
                const std::optional<std::string>& time_control,
                const std::optional<std::string>& book, std::optional<int> opening_plies,
                const std::optional<std::string>& sprt, uint64_t seed, std::optional<int> gpu,
                const nb::callable& warn) {
  leela::MatchOptions options = {.games = games, .seed = seed};
  if (time_control)
    options.time_control = argument([&] { return leela::TimeControl::parse(*time_control); });
  if (sprt) options.sprt = argument([&] { return leela::Sprt::parse(*sprt); });
  options.opening_plies = opening_plies.value_or(options.opening_plies);
  if (book)
    options.book =
        unlocked([&] { return leela::read_book(*book, {opening_plies, games / 2, seed}); });
  const leela::ContestantDefaults defaults = {.nodes = nodes,
                                              .has_clock = time_control.has_value(),
                                              .device = device_of(gpu),
                                              .on_warning = passing_to(warn)};
  const leela::Contestant first = contestant_of(players[0], defaults);
  const leela::Contestant second = contestant_of(players[1], defaults);
  std::string pgn;
  int64_t played = 0;
  options.on_game = [&](const leela::PlayedGame& game) {
    pgn += game.pgn(++played, {first.name, second.name});
    if (!game.forfeit.empty()) defaults.on_warning(game.forfeit + ", and forfeits");
  };
  options.on_progress = [](const leela::MatchScore&, int64_t) { check_signals(); };
  const leela::MatchScore score =
      unlocked([&] { return leela::play_match(first, second, options); });
  const auto [low, high] = score.interval();
  const auto verdict = options.sprt ? options.sprt->verdict(score) : std::nullopt;
  return nb::make_tuple(
      score.wins(), score.draws(), score.losses(), score.share(), score.elo(score.share()),
      score.elo(low), score.elo(high),
      verdict ? std::optional(verdict == leela::Sprt::Verdict::kElo1) : std::nullopt, text_of(pgn));
}

nb::tuple tuple_of(const leela::PuzzleScore& score) {
  const auto rating = score.rating();
  if (!rating) return nb::make_tuple(score.puzzles(), score.solved());
  return nb::make_tuple(score.puzzles(), score.solved(), rating->value, rating->low, rating->high);
}

/// Returns the whole score, and the scores by theme.
nb::tuple puzzles(const Player& player, const std::vector<std::string>& files, int64_t nodes,
                  std::optional<int64_t> limit, std::optional<int> gpu, const nb::callable& warn) {
  const leela::Contestant solver = contestant_of(
      player, {.nodes = nodes, .device = device_of(gpu), .on_warning = passing_to(warn)});
  const leela::PuzzleResults results = unlocked([&] {
    return leela::solve_puzzles(
        solver, leela::read_puzzles(files, limit),
        {.on_progress = [](int64_t) { check_signals(); }, .on_warning = passing_to(warn)});
  });
  const nb::dict themes;
  for (const auto& [name, score] : results.themes) themes[text_of(name)] = tuple_of(score);
  return nb::make_tuple(tuple_of(results.score), themes);
}

}  // namespace

void bind_play(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<const std::string&, const Settings&, std::optional<int>, const nb::callable&>())
      .def("new_game", &Engine::new_game)
      .def("search", &Engine::search);
  module.def("match", match);
  module.def("puzzles", puzzles);
}

}  // namespace tabiya::python
