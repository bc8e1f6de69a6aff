// Speaks UCI to an outside engine, as a GUI does.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/play/engine_process.h"
#include "tabiya/leela/play/player.h"
#include "tabiya/leela/play/words.h"
#include "tabiya/leela/util/nearest.h"
#include "tabiya/leela/util/stopwatch.h"

namespace tabiya::leela {
namespace {

constexpr double kSecondsBetweenStopChecks = 0.1;
/// An engine that is this far past its clock is taken to hang.
constexpr double kGraceSeconds = 1;
constexpr size_t kMaxOptions = 1000;
constexpr const char* kChess960 = "UCI_Chess960";

int64_t milliseconds(double seconds) { return std::llround(1000 * seconds); }

/// The values that an engine says one of its options takes.
struct OptionValues {
  bool is_check = false;
  std::optional<int64_t> min;
  std::optional<int64_t> max;
};

class OutsidePlayer : public Player {
 public:
  OutsidePlayer(const Contestant& engine, double move_timeout, const std::atomic<bool>& stop)
      : engine_(engine), move_timeout_(move_timeout), stop_(stop) {
    try {
      start();
    } catch (const Forfeit& failure) {
      throw Error(fmt::format("{} {} before its first game", engine.name, failure.what()),
                  "check that the command starts a UCI engine");
    }
  }
  ~OutsidePlayer() override {
    if (process_) process_->send("quit");
  }
  OutsidePlayer(const OutsidePlayer&) = delete;
  OutsidePlayer& operator=(const OutsidePlayer&) = delete;

  void begin_game(int /*seat*/, const chess::History& opening) override {
    if (!process_) start();
    const bool is_chess960 = engine_.options.is_chess960 || opening.position(0).needs_chess960();
    if (is_chess960 != is_chess960_) set_option({kChess960, is_chess960 ? "true" : "false"});
    is_chess960_ = is_chess960;
    process_->send("ucinewgame");
    wait_until_ready();
  }

  void choose_moves(std::span<Turn> turns) override {
    Turn& turn = turns.front();
    const chess::Position& position = turn.game->current();
    process_->send(position_command(*turn.game));
    process_->send(go_command(turn));
    const std::string line =
        await("bestmove", turn.clocks ? (*turn.clocks)[position.to_move()].remaining + kGraceSeconds
                                      : move_timeout_);
    if (stop_) return;
    const std::vector<std::string_view> words = words_of(line);
    const std::string move = words.size() > 1 ? excerpt(words[1]) : "";
    try {
      turn.move = chess::parse_uci(move, position);
    } catch (const chess::Error&) {
      throw Forfeit("illegal move", fmt::format("played the illegal move \"{}\" in {}", move,
                                                chess::to_fen(position)));
    }
  }

 private:
  void start() {
    process_.emplace(engine_.command);
    is_chess960_ = false;
    option_names_.clear();
    option_values_.clear();
    process_->send("uci");
    await("uciok", move_timeout_);
    for (const OptionSetting& setting : engine_.settings) set_option(setting);
    wait_until_ready();
  }

  void set_option(const OptionSetting& setting) {
    if (!stop_ && std::ranges::count(option_names_, lowered(setting.name), lowered) == 0) {
      throw Error(fmt::format("{} has no option \"{}\"", engine_.name, setting.name),
                  setting.name == kChess960 ? "use a book of ordinary chess"
                                            : suggestion(setting.name, option_names_));
    }
    process_->send(fmt::format("setoption name {} value {}", setting.name, checked_value(setting)));
  }

  /// Engines ignore a value that they do not take, and would play at another strength than asked.
  std::string checked_value(const OptionSetting& setting) const {
    const auto found = option_values_.find(lowered(setting.name));
    if (found == option_values_.end()) return setting.value;
    const OptionValues& values = found->second;
    std::string wanted;
    if (values.is_check) {
      std::string word = lowered(setting.value);
      if (word == "true" || word == "false") return word;
      wanted = "true or false";
    } else if (values.min && values.max) {
      const std::optional<int64_t> number = whole_number(setting.value);
      if (number && *number >= *values.min && *number <= *values.max)
        return std::to_string(*number);
      wanted = fmt::format("a whole number from {} to {}", *values.min, *values.max);
    } else {
      return setting.value;
    }
    throw Error(fmt::format("{}: {}: \"{}\" is not {}", engine_.name, setting.name,
                            excerpt(setting.value), wanted));
  }

  void wait_until_ready() {
    process_->send("isready");
    await("readyok", move_timeout_);
  }

  /// Returns the next line that starts with `answer`, or an empty one after a stop.
  std::string await(std::string_view answer, double seconds) {
    const Stopwatch watch;
    while (!stop_) {
      const double left = seconds - watch.elapsed().count();
      const std::optional<std::string> line =
          process_->receive(std::min(left, kSecondsBetweenStopChecks));
      const std::vector<std::string_view> words = words_of(line ? *line : std::string_view());
      if (!words.empty() && words.front() == answer) return *line;
      if (words.size() > 2 && words[0] == "option" && words[1] == "name") note_option(words);
      if (!line && process_->has_ended()) {
        const std::string error = process_->last_error();
        process_.reset();
        throw Forfeit("crash", error.empty() ? "crashed" : "crashed with \"" + error + '"');
      }
      if (left <= 0) {
        process_.reset();
        throw Forfeit("hang", fmt::format("sent no {} within {:.1f} seconds", answer, seconds));
      }
    }
    return "";
  }

  void note_option(const std::vector<std::string_view>& words) {
    const auto type = std::find(words.begin() + 3, words.end(), "type");
    if (option_names_.size() >= kMaxOptions) return;
    option_names_.emplace_back(text_between(words[2], *(type - 1)));
    const auto word_after = [&](std::string_view key) {
      const auto word = std::find(type, words.end(), key);
      return words.end() - word > 1 ? word[1] : std::string_view();
    };
    OptionValues& values = option_values_[lowered(option_names_.back())];
    values.is_check = word_after("type") == "check";
    if (word_after("type") != "spin") return;
    values.min = whole_number(word_after("min"));
    values.max = whole_number(word_after("max"));
  }

  std::string position_command(const chess::History& game) const {
    std::string text = game.position(0) == chess::Position::start()
                           ? "position startpos"
                           : "position fen " + chess::to_fen(game.position(0));
    if (game.plies() > 0) text += " moves";
    for (int ply = 0; ply < game.plies(); ++ply) {
      text += ' ';
      text += is_chess960_ ? chess::to_uci(game.move(ply))
                           : chess::to_standard_uci(game.move(ply), game.position(ply));
    }
    return text;
  }

  std::string go_command(const Turn& turn) const {
    std::string text = "go";
    if (turn.clocks) {
      const auto& [white, black] = *turn.clocks;
      // Some engines take a clock of 0 for no clock.
      text += fmt::format(" wtime {} btime {} winc {} binc {}",
                          std::max<int64_t>(milliseconds(white.remaining), 1),
                          std::max<int64_t>(milliseconds(black.remaining), 1),
                          milliseconds(white.increment), milliseconds(black.increment));
      if (const auto moves = (*turn.clocks)[turn.game->current().to_move()].moves_to_go)
        text += fmt::format(" movestogo {}", *moves);
    }
    if (engine_.options.nodes > 0) text += fmt::format(" nodes {}", engine_.options.nodes);
    return text;
  }

  const Contestant& engine_;
  double move_timeout_;
  const std::atomic<bool>& stop_;
  std::optional<EngineProcess> process_;
  std::vector<std::string> option_names_;
  std::map<std::string, OptionValues> option_values_;  ///< By the name in lower case.
  bool is_chess960_ = false;
};

}  // namespace

std::unique_ptr<Player> outside_player(const Contestant& engine, double move_timeout,
                                       const std::atomic<bool>& stop) {
  return std::make_unique<OutsidePlayer>(engine, move_timeout, stop);
}

}  // namespace tabiya::leela
