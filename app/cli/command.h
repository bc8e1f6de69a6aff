#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/app/cli/flags.h"
#include "tabiya/app/cli/terminal.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/train/listener.h"
#include "tabiya/leela/util/usage_error.h"

namespace tabiya::app {

using Json = nlohmann::ordered_json;
using leela::UsageError;

/// Returns one line of printable ASCII, without its line feed. A number that is not finite is null.
std::string json_line(const Json& json);

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// Quotes a CSV field where needed, and keeps a spreadsheet from taking it for a formula.
std::string csv_text(std::string_view text);

/// A command's result. One of the two goes to stdout.
struct Report {
  std::string text;  ///< Whole lines.
  Json json = Json::object();

  Report& append(const Report& more);
};

/// Thrown to end the program with a status, when another process has said all there is to say.
struct Exit {
  int status = 0;
};

/// Shows notices and warnings on stderr.
class LogListener : public leela::RunListener {
 public:
  void notice(const std::string& message) override { log(message); }
  void warning(const std::string& message) override { warn(message); }
};

/// A command declares its flags as members. run() is called once they have their values.
class Command {
 public:
  virtual ~Command() = default;
  virtual Report run() = 0;

  /// The owner of all that the command writes. It follows --overwrite.
  leela::OutputOwner& outputs();
  /// Removes flags that could have no effect here, and those that need them.
  void hide(const std::vector<const Flag*>& hidden);

  std::vector<Flag*> flags;
  Switch json{*this, "--json", "Print the result as one JSON object"};
  LogListener listener;
  bool is_upstream =
      false;  ///< It was started under the name of one of lczero-training's programs.
  std::vector<std::function<void()>> before_run;

 private:
  std::optional<leela::OutputOwner> outputs_;
};

struct CommandInfo {
  std::string name;  ///< As in "train" or "data sample".
  std::string summary;
  std::string example;
  std::function<std::unique_ptr<Command>()> make;
  /// The help leaves out upstream's programs, and a link of such a name runs one.
  bool is_upstream = false;
};

template <class T>
std::unique_ptr<Command> create() {
  return std::make_unique<T>();
}

/// Returns the commands in the order of the help, and then upstream's programs.
std::vector<CommandInfo> all_commands();

/// Runs the command that the program is named after or that `words` ask for, or returns the help or
/// the version. A mistake is a UsageError.
Report dispatch(const std::string& program, std::vector<std::string> words);

}  // namespace tabiya::app
