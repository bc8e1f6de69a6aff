#include <fmt/core.h>

#include <cerrno>
#include <cstdio>

#include "tabiya/app/play/engine_flags.h"
#include "tabiya/app/play/uci_text.h"
#include "tabiya/leela/play/uci_parser.h"
#include "tabiya/leela/play/words.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::app {
namespace {

using Name = leela::UciCommand::Name;

void say(const std::string& message) { print_result(uci_message(message)); }

/// A line that is too long keeps one byte more than the limit, and loses the rest.
std::optional<std::string> read_line() {
  std::string line;
  int letter = 0;
  while ((letter = std::getchar()) != EOF && letter != '\n') {
    if (line.size() <= leela::kMaxUciLineBytes) line += static_cast<char>(letter);
  }
  if (letter == EOF && line.empty()) return std::nullopt;
  return line;
}

class Session {
 public:
  explicit Session(const leela::EngineOptions& options)
      : host_(options, {std::filesystem::path(program_invocation_name).parent_path(), "."}, say) {}

  /// Returns false for `quit`.
  bool obey(const std::string& bytes) {
    // Some GUIs begin with a byte-order mark. A path that is not UTF-8 must keep its bytes.
    const std::string line = leela::is_utf8(bytes) ? leela::decode_text(bytes) : bytes;
    const leela::UciCommand command = leela::UciCommand::parse(line);
    // After a bad position, a move from the old one would be illegal.
    if (command.name == Name::kPosition) game_.reset();
    try {
      if (bytes.size() > leela::kMaxUciLineBytes) {
        say(fmt::format("a line may have at most {} bytes", leela::kMaxUciLineBytes));
        if (command.name != Name::kGo) return true;
      }
      run(command);
    } catch (const Error& error) {
      say(error.what());
    }
    return command.name != Name::kQuit;
  }

 private:
  void run(const leela::UciCommand& command) {
    switch (command.name) {
      case Name::kNone:
      case Name::kQuit:
        return;
      case Name::kUnknown:
        return say("unknown command: " + leela::excerpt(command.arguments));
      case Name::kUci:
        print_result(uci_identity(host_.options()));
        return;
      case Name::kIsReady:
        host_.prepare();
        print_result("readyok\n");
        return;
      case Name::kSetOption: {
        const auto [name, value] = leela::parse_uci_option(command.arguments);
        return host_.set_option(name, value);
      }
      case Name::kNewGame:
        game_.emplace();
        return host_.new_game();
      case Name::kPosition:
        game_ = leela::parse_uci_position(command.arguments);
        return;
      case Name::kGo:
        return go(command.arguments);
      case Name::kStop:
        return host_.stop();
      case Name::kPonderHit:
        return host_.ponder_hit();
    }
  }

  void go(std::string_view arguments) {
    const chess::Position root = game_ ? game_->current() : chess::Position::start();
    std::vector<std::string> problems;
    const leela::GoRequest request = leela::parse_uci_go(arguments, root, problems);
    if (!game_) problems = {"go: there is no position to search, since the last one was refused"};
    host_.stop();
    std::ranges::for_each(problems, say);
    host_.go(
        game_, request,
        [root, options = host_.options()](const leela::SearchResult& progress) {
          print_result(uci_info(progress, root, options));
        },
        [root, options = host_.options()](const leela::SearchResult& result) {
          print_result(uci_info(result, root, options) + uci_best_move(result, root, options));
        });
  }

  leela::EngineHost host_;
  std::optional<chess::History> game_{std::in_place};
};

struct Uci : Command {
  Text net{*this, "--net", "NET",
           "The net (default: the newest .pb.gz beside the program, or in the working folder)"};
  Switch human{*this, "--human", "Play like the people whom the net imitates, whatever the clock"};
  OptionFlag settings{*this};
  PrecisionFlag precision{*this, leela::Precision::kAuto};
  MachineFlags machine{*this};

  Uci() {
    hide({&json});
    machine.given_seed.help = "Seeds the moves that Temperature draws (default: 0, a new seed)";
  }

  Report run() override {
    leela::EngineOptions options = {.weights_file = net.value_or(""),
                                    .device = machine.devices.open(),
                                    .precision = precision.get(),
                                    .threads = machine.threads.value_or(0),
                                    .seed = machine.given_seed.value_or(0) % (INT32_MAX + 1LL),
                                    .is_human = human};
    settings.apply(options);
    Session session(options);
    for (auto line = read_line(); line && session.obey(*line);) line = read_line();
    return {};
  }
};

}  // namespace

CommandInfo uci_command() {
  return {"uci", "Play a net as a UCI engine, for a chess GUI or lichess-bot",
          "tabiya uci --net net.pb.gz", create<Uci>};
}

}  // namespace tabiya::app
